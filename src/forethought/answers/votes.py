"""Which answers vote together."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from forethought.answers import symbolic
from forethought.answers.forms import Form, read
from forethought.answers.matching import Algebra, Matcher, off_loop_if_slow
from forethought.answers.quantities import Quantity


@lru_cache(maxsize=65536)
def _same(a: str, b: str, algebra: Algebra) -> bool:
    try:
        return Matcher(algebra).same(read(a), read(b))
    except symbolic.TimedOut:
        return False


def same(a: str, b: str) -> bool:
    """Whether two values are one answer. Symmetric, and false after a time-out. It may block for the worker."""
    return _same(a, b, symbolic.equal)


def _joins(value: str, members: list[str], algebra: Algebra) -> bool:
    if not _same(value, members[0], algebra):
        return False
    # 25% is the same as both 25 and 0.25, which must not vote together through it.
    quantities = [member for member in members[1:] if isinstance(read(member), Quantity)]
    return not isinstance(read(value), Quantity) or all(_same(value, other, algebra) for other in quantities)


def _representatives(values: Sequence[str | None], algebra: Algebra) -> list[str | None]:
    groups: list[list[str]] = []
    by_form: dict[Form, list[str]] = {}
    first: dict[str, str] = {}
    for value in dict.fromkeys(value for value in values if value is not None):
        form = read(value)
        members = by_form.get(form)
        if members is None:
            members = by_form[form] = next((group for group in groups if _joins(value, group, algebra)), [])
            if not members:
                groups.append(members)
            members.append(value)
        first[value] = members[0]
    return [None if value is None else first[value] for value in values]


async def group(values: Sequence[str | None]) -> list[str | None]:
    """For each value, the first of those that it votes with. Later values never regroup earlier ones."""
    return await off_loop_if_slow(lambda algebra: _representatives(values, algebra))


async def tally(values: Sequence[str | None]) -> dict[str, int]:
    """The votes for each answer, most first, and ties in the order first seen. None does not vote."""
    return dict(Counter(value for value in await group(values) if value is not None).most_common())
