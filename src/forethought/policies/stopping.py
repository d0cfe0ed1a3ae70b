"""The rules that count votes: a fixed number, an allocated number, and three from the literature."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from forethought.errors import InputError
from forethought.policies.ballots import Poll
from forethought.policies.policy import More, Policy, Stop

PROGRAMS = frozenset({"pal", "pot", "least-to-most-pal"})
THRESHOLDS = (0.6, 0.75, 0.85, 0.9, 0.95, 0.98, 0.99, 0.999)  # that a plot of the trade-off tries


@dataclass(frozen=True, kw_only=True)
class Fixed(Policy):
    """Self-consistency (Wang et al., 2023)."""

    name = "fixed"
    adapts = False

    reason: str = "fixed"

    def decide(self, poll: Poll) -> More | Stop:
        left = self.most - len(poll.ballots)
        return More(left) if left else Stop(self.reason)


@dataclass(frozen=True, kw_only=True)
class Allocated(Policy):
    """The prefill alone decides the count."""

    name = "allocated"

    def decide(self, poll: Poll) -> More | Stop:
        left = min(poll.prior.branches or self.default, self.most) - len(poll.ballots)
        return More(left) if left > 0 else Stop("allocated")


@dataclass(frozen=True, kw_only=True)
class Verified(Policy):
    """Double the number of tries at a puzzle until one passes its check."""

    name = "verified"

    def decide(self, poll: Poll) -> More | Stop:
        return More(max(len(poll.ballots), 1))


@dataclass(frozen=True, kw_only=True)
class Beta(Policy):
    """Adaptive-Consistency (Aggarwal et al., 2023): stop once the leader is probably the commoner of the top two.

    The paper draws one sample at a time. Here a round is the fewest votes that could end the matter if all went to
    the leader, which stops at the same sample with less waiting.
    """

    name = "beta"
    dial = ("threshold", THRESHOLDS)

    threshold: float = 0.95

    def decide(self, poll: Poll) -> More | Stop:
        first, second = poll.top_two
        count = _votes_to_settle(int(first), int(second), self.threshold)
        return More(count) if count else Stop("settled")


@dataclass(frozen=True, kw_only=True)
class Esc(Policy):
    """Early-stopping self-consistency (Li et al., 2024): draw windows, until one is unanimous. Failing that, vote."""

    name = "esc"
    dial = ("window", (2, 3, 5, 8))

    window: int = 5

    def decide(self, poll: Poll) -> More | Stop:
        return Stop("settled") if self._unanimous(poll) else More(self.window - len(poll.ballots) % self.window)

    def choose(self, poll: Poll) -> str | None:
        return poll.ballots[-1].value if self._unanimous(poll) else poll.leader

    def _unanimous(self, poll: Poll) -> bool:
        last = {ballot.value for ballot in poll.ballots[-self.window :]}
        return len(poll.ballots) % self.window == 0 and len(last) == 1 and None not in last


@dataclass(frozen=True, kw_only=True)
class Agreement(Policy):
    """Draw a chain and a program at a time, until some chain and some program give one answer. Failing that, vote."""

    name = "agreement"
    draw = "mixed"

    def for_draws(self, kinds: Sequence[str]) -> Policy:
        if len({kind in PROGRAMS for kind in kinds}) < 2:
            raise InputError("The policy agreement needs both chains and programs. Give it --draw mixed.")
        return self

    def decide(self, poll: Poll) -> More | Stop:
        return Stop("agreed") if _agreed(poll) else More(2 - len(poll.ballots) % 2)

    def choose(self, poll: Poll) -> str | None:
        return max(_agreed(poll), key=poll.votes.__getitem__, default=poll.leader)


def _agreed(poll: Poll) -> list[str]:
    given = {(ballot.value, ballot.kind in PROGRAMS) for ballot in poll.ballots}
    return [value for value in poll.votes if (value, True) in given and (value, False) in given]


@lru_cache(maxsize=65536)
def _votes_to_settle(leader: int, second: int, threshold: float) -> int:
    extra = 0
    while leader_probability(leader + extra, second) < threshold:
        extra += 1
    return extra


@lru_cache(maxsize=65536)
def leader_probability(leader: int, second: int) -> float:
    """P(Beta(leader + 1, second + 1) > 1/2), which is the chance of at most `leader` heads in leader + second + 1."""
    flips = leader + second + 1
    ways, more_heads = 1, 0
    for tails in range(second + 1):
        more_heads += ways
        ways = ways * (flips - tails) // (tails + 1)
    return 1 - more_heads / (1 << flips)
