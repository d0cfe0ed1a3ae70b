"""Rules that look at the vote after each round, and ask for another or stop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol


@dataclass(frozen=True, slots=True)
class More:
    count: int


@dataclass(frozen=True, slots=True)
class Stop:
    reason: str


class Policy(Protocol):
    @property
    def most(self) -> int:
        """The most branches that it ever draws."""

    def decide(self, signals: Mapping[str, float], votes: Mapping[str, int], drawn: int) -> More | Stop:
        """`votes` has the leader first. `drawn` counts abstainers too."""


@dataclass(frozen=True, slots=True)
class Fixed:
    most: int
    reason: str = "fixed"

    def decide(self, signals: Mapping[str, float], votes: Mapping[str, int], drawn: int) -> More | Stop:
        return Stop(self.reason) if drawn else More(self.most)


@dataclass(frozen=True, slots=True)
class Adaptive:
    """Allocate a first round, then draw until the Beta rule (Aggarwal et al., 2023) calls the vote settled.

    The paper draws one sample at a time. Here a round is the fewest votes that could end the matter if all went to
    the leader, which stops at the same sample with less waiting. It also stops once the leader cannot be caught.
    """

    allocate: Callable[[Mapping[str, float]], int]
    least: int
    most: int
    threshold: float = 0.95
    allocate_only: bool = False

    def decide(self, signals: Mapping[str, float], votes: Mapping[str, int], drawn: int) -> More | Stop:
        if not drawn:
            return More(min(max(self.allocate(signals), self.least), self.most))
        if self.allocate_only:
            return Stop("allocated")
        leader, second, *_ = (*votes.values(), 0, 0)
        extra = 0
        while not (reason := self._reason(leader + extra, second, self.most - drawn - extra)):
            extra += 1
        return More(extra) if extra else Stop(reason)

    def _reason(self, leader: int, second: int, left: int) -> str | None:
        if leader_probability(leader, second) >= self.threshold:
            return "settled"
        if left <= 0:
            return "max_branches"
        return "unbeatable" if leader - second > left else None


@lru_cache(maxsize=65536)
def leader_probability(leader: int, second: int) -> float:
    """P(Beta(leader + 1, second + 1) > 1/2), which is the chance of at most `leader` heads in leader + second + 1."""
    flips = leader + second + 1
    ways, more_heads = 1, 0
    for tails in range(second + 1):
        more_heads += ways
        ways = ways * (flips - tails) // (tails + 1)
    return 1 - more_heads / (1 << flips)
