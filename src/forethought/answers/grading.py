"""Comparing answers with each other and with the gold one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Verdict:
    correct: bool
    timed_out: bool = False


def as_number(value: str) -> Fraction | None:
    try:
        return Fraction(value.strip(" $%").replace(",", ""))
    except (ValueError, ZeroDivisionError):
        return None


def same(a: str, b: str) -> bool:
    return a.casefold() == b.casefold() or (as_number(a) is not None and as_number(a) == as_number(b))


def grade(value: str | None, gold: str, choices: Sequence[str] = (), *, tolerance: float = 0.0) -> Verdict:
    return Verdict(value is not None and same(value, gold))


async def agrade(value: str | None, gold: str, choices: Sequence[str] = (), *, tolerance: float = 0.0) -> Verdict:
    return grade(value, gold, choices, tolerance=tolerance)


async def group(values: Sequence[str | None]) -> list[str | None]:
    return [None if v is None else next(w for w in values if w is not None and same(v, w)) for v in values]


async def tally(values: Sequence[str | None]) -> dict[str, int]:
    return dict(Counter(v for v in await group(values) if v is not None).most_common())
