"""When a branch may stop thinking, judged by the answers that it was made to give on the way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Protocol

from forethought.records import Probe


class ExitRule(Protocol):
    def gap(self, probes: Sequence[Probe]) -> int | None:
        """The fewest tokens of thinking from the last of these probes to the next. `None` takes no more."""

    def exits(self, probes: Sequence[Probe]) -> bool:
        """Whether the thinking ends at the last of them."""


@dataclass(frozen=True, kw_only=True)
class Steady:
    """Exit once the last probe leaves little doubt. If the one before agrees, their doubts multiply.

    So a steady answer needs less confidence than a new one. A long run of them counts as two, since a model repeats
    its guesses. Probes grow rarer, so as to stay a small part of the cost.

    With `patience`, it also exits once an answer has held for that many tokens, however unsure. That costs accuracy
    (benchmarks/early_exit.py), but less if a guess is left out: a model repeats one for as long as it has no better.
    """

    confidence: float = 0.999
    patience: int | None = None
    guessing: int = 2000  # an answer that was given within this many tokens may be a guess
    first_gap: int = 128

    def gap(self, probes: Sequence[Probe]) -> int:
        return max(self.first_gap, probes[-1].at // 8 if probes else 0)

    def exits(self, probes: Sequence[Probe]) -> bool:
        last = probes[-1]
        if last.value is None:
            return False
        held = list(takewhile(lambda probe: probe.value == last.value, reversed(probes)))
        if 1 - math.prod(1 - (probe.confidence or 0) for probe in held[:2]) >= self.confidence:
            return True
        guessed = any(probe.value == last.value for probe in probes if probe.at <= self.guessing)
        return self.patience is not None and last.at - held[-1].at >= self.patience and not guessed


@dataclass(frozen=True, kw_only=True)
class Confident:
    """DEER's rule (Yang et al., 2025): exit at the first confident probe, and give up probing after ten."""

    confidence: float = 0.95
    tries: int = 10

    def gap(self, probes: Sequence[Probe]) -> int | None:
        return 0 if len(probes) < self.tries else None

    def exits(self, probes: Sequence[Probe]) -> bool:
        return (probes[-1].confidence or 0) > self.confidence


def follow(rule: ExitRule, recorded: Sequence[Probe]) -> tuple[list[Probe], bool]:
    """Those of a whole trace's probes that the rule would have taken, and whether it exits at the last of them."""
    taken: list[Probe] = []
    for probe in recorded:
        gap = rule.gap(taken)
        if gap is not None and probe.at >= (taken[-1].at if taken else 0) + gap:
            taken.append(probe)
            if rule.exits(taken):
                return taken, True
    return taken, False
