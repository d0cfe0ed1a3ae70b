"""The policies that read a verifier's scores. A vote weighs its odds, so that a right minority can win."""

import math
from dataclasses import dataclass

from forethought.policies.ballots import Ballot, Poll
from forethought.policies.margin import Margin
from forethought.policies.policy import More, Stop
from forethought.policies.stopping import Fixed

SUREST = 1e-12  # no chance is nearer to 0 or 1 than this, so that rejected answers still vote among themselves
TRIES = 7  # branches that are drawn before it is accepted that the verifier gives no score


def odds(ballot: Ballot) -> float:
    """Those of a ballot without a score are even."""
    chance = 0.5 if ballot.score is None else min(max(ballot.score, SUREST), 1 - SUREST)
    return chance / (1 - chance)


@dataclass(frozen=True, kw_only=True)
class Weighted(Fixed):
    """A weighted vote (Li et al., 2023). It adds up odds, where the paper adds up chances."""

    name = "weighted"

    power: float = 1.0  # of the odds. A higher one trusts the verifier more, and the count less

    def weigh(self, ballot: Ballot) -> float:
        return math.pow(odds(ballot), self.power)


@dataclass(frozen=True, kw_only=True)
class BestOfN(Fixed):
    """The answer of the best-scored branch (Cobbe et al., 2021). Among equals, the commonest."""

    name = "best-of-n"

    def choose(self, poll: Poll) -> str | None:
        ranks = ((0.5 if b.score is None else b.score, poll.votes[b.value], b.value) for b in poll.ballots if b.value)
        return max(ranks, key=lambda rank: rank[:2], default=(0, 0, None))[2]


@dataclass(frozen=True, kw_only=True)
class Scored(Margin):
    """A sure verdict on the leader ends the sampling. Short of one, it needs the usual margin in weighted votes.

    A vote that the verifier doubts counts for less than one, so agreement among doubted answers settles little.
    """

    name = "scored"

    power: float = 1.0  # as for a weighted vote

    def weigh(self, ballot: Ballot) -> float:
        return math.pow(odds(ballot), self.power)

    def decide(self, poll: Poll) -> More | Stop:
        if (drawn := len(poll.ballots)) < TRIES and not any(b.value and b.score is not None for b in poll.ballots):
            return More(min(drawn + 1, TRIES - drawn))
        return Stop("verified") if self._is_sure(poll) else self.by_margin(poll, least_unit=1.0)

    def _is_sure(self, poll: Poll) -> bool:
        return any(b.value and (b.score or 0) >= self.threshold and b.value == poll.leader for b in poll.ballots)


@dataclass(frozen=True, kw_only=True)
class Probed(Scored):
    """Doubted answers that agree do settle the vote. A probe's low scores mostly mean that the question is hard.

    A question that the probe does not read is decided as `Margin` would.
    """

    name = "probed"

    def weigh(self, ballot: Ballot) -> float:
        return Margin.weigh(self, ballot) if ballot.score is None else super().weigh(ballot)

    def decide(self, poll: Poll) -> More | Stop:
        if not poll.ballots:
            return More(1)
        return Stop("confident") if self._is_sure(poll) else self.by_margin(poll)


SCORED = (Scored, Probed, Weighted, BestOfN)
