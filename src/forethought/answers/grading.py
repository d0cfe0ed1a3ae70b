"""Whether an answer is the gold one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from forethought.answers import symbolic
from forethought.answers.choices import option_texts, position_of
from forethought.answers.extraction import gold_answer
from forethought.answers.forms import read, unnamed
from forethought.answers.matching import Matcher
from forethought.answers.notation import squeeze
from forethought.answers.quantities import Quantity
from forethought.answers.units import conversion

_PERCENTAGE = re.compile(r"(?i)\d(?:\.(\d+))?\W{0,3}(?:%|per ?cent)")


@dataclass(frozen=True)
class Verdict:
    """With `timed_out`, the comparison was given up: the answer is not known to be wrong."""

    correct: bool
    timed_out: bool = False


def _rounds_to(value: str, gold: str) -> bool:
    """Whether the value is the gold's percentage before it was rounded: 7.9677 or 0.079677 for 7.97%."""
    given, wanted, written = unnamed(read(value)), read(gold), _PERCENTAGE.search(gold)
    if not (written and isinstance(given, Quantity) and isinstance(wanted, Quantity) and given.scale <= 1):
        return False
    half = Fraction(1, 2 * 10 ** len(written[1] or ""))
    for amount in (given.amount, given.amount * 100 * given.scale):
        error = abs(amount) - abs(wanted.amount)
        # A whole percentage may well be exact. So it takes only a near value that looks unrounded: 33.33, not 33.4.
        is_unrounded = written[1] or ((amount * 10).denominator > 1 and abs(error) * 10 <= abs(wanted.amount))
        if amount * wanted.amount > 0 and -half <= error < half and is_unrounded:
            return conversion(given.unit, wanted.unit) is not None
    return False


def _verdict(value: str | None, gold: str, choices: Sequence[str], tolerance: float) -> Verdict:
    if not value:
        return Verdict(False)
    options, matcher = option_texts(choices), Matcher(tolerance)
    gold = gold if gold in choices else gold_answer(gold)
    try:
        chosen = position_of(value, options, matcher.accepts) if options else None
        if options and (right := position_of(gold, options)) is not None:
            return Verdict(chosen == right)
        value = value if chosen is None else options[chosen]
        is_right = squeeze(value) == squeeze(gold) or matcher.accepts(read(value), read(gold))
        return Verdict(is_right or _rounds_to(value, gold))
    except symbolic.TimedOut:
        return Verdict(False, timed_out=True)


def grade(value: str | None, gold: str, choices: Sequence[str] = (), *, tolerance: float = 0.0) -> Verdict:
    """Compare an extracted value with the gold: a value, a worked solution, or an option's letter or text.

    `tolerance` is relative to the gold number.
    """
    return symbolic.decide(lambda: _verdict(value, gold, choices, tolerance))


async def agrade(value: str | None, gold: str, choices: Sequence[str] = (), *, tolerance: float = 0.0) -> Verdict:
    """`grade`, with any symbolic work kept off the event loop."""
    return await symbolic.adecide(lambda: _verdict(value, gold, choices, tolerance))


def as_number(value: str) -> Fraction | None:
    """The exact number that a value denotes. Currency, units and a percent sign are ignored; "million" is not."""
    form = unnamed(read(value))
    return form.amount * max(form.scale, Fraction(1)) if isinstance(form, Quantity) else None
