"""Whether an answer is the gold one."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from forethought.answers import symbolic
from forethought.answers.choices import option_forms, position_of
from forethought.answers.extraction import gold_answer
from forethought.answers.forms import Equation, read
from forethought.answers.matching import Algebra, Matcher, off_loop_if_slow
from forethought.answers.notation import squeeze
from forethought.answers.quantities import Quantity


@dataclass(frozen=True)
class Verdict:
    """With `timed_out`, the comparison was given up: the answer is not known to be wrong."""

    correct: bool
    timed_out: bool = False


def _is_correct(value: str, gold: str, choices: Sequence[str], matcher: Matcher) -> bool:
    if squeeze(value) == squeeze(gold):
        return True
    given, wanted = read(value), read(gold)
    if choices:
        options = option_forms(choices)
        chosen, right = position_of(value, options), position_of(gold, options)
        if chosen is not None and right is not None:
            return options[chosen] == options[right]
        given = given if chosen is None else options[chosen]
        wanted = wanted if right is None else options[right]
    return matcher.accepts(given, wanted)


def _verdict(value: str | None, gold: str, choices: Sequence[str], tolerance: float, algebra: Algebra) -> Verdict:
    try:
        return Verdict(bool(value and _is_correct(value, gold_answer(gold), choices, Matcher(algebra, tolerance))))
    except symbolic.TimedOut:
        return Verdict(False, timed_out=True)


def grade(value: str | None, gold: str, choices: Sequence[str] = (), *, tolerance: float = 0.0) -> Verdict:
    """Compare an extracted value with the gold: a value, a worked solution, or an option's letter or text.

    `tolerance` is relative to the gold number.
    """
    return _verdict(value, gold, choices, tolerance, symbolic.equal)


async def agrade(value: str | None, gold: str, choices: Sequence[str] = (), *, tolerance: float = 0.0) -> Verdict:
    """`grade`, with any symbolic work kept off the event loop."""
    return await off_loop_if_slow(lambda algebra: _verdict(value, gold, choices, tolerance, algebra))


def as_number(value: str) -> Fraction | None:
    """The exact number that a value denotes. Currency, units and a percent sign are ignored; "million" is not."""
    form = read(value)
    if isinstance(form, Equation) and form.is_assignment:
        form = form.right
    return form.amount * max(form.scale, Fraction(1)) if isinstance(form, Quantity) else None
