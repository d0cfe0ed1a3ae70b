"""Whether a cheap rung's answer stands, or the question goes up to a dearer one. Live runs and replay both ask here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from forethought.policies.ballots import Ballot, Poll
from forethought.policies.cuts import Cut
from forethought.policies.policy import More, Policy, Stop
from forethought.policies.stopping import PROGRAMS

USUAL_THRESHOLD = 0.95
USUAL_SUPPORT = 3  # what that threshold asks for: three chains, or a chain and a program
ROOM = 4  # replies that a rung may take, however little support it asks for
QUICK = Cut(1024)  # a reply without thinking that runs longer has met a hard question, or a loop
DOUBT = 0.5  # a verifier doubts a reply whose chance it puts below this


@dataclass(frozen=True, kw_only=True)
class SecondOpinion(Policy):
    """Keep an answer that independent replies confirm, and give up as soon as that is out of reach.

    An answer's support is its votes, and one more if both a chain and a program gave it, since those seldom make the
    same mistake (Yue et al., 2024). Each reply that differs, has no answer or is doubted by a verifier asks for the
    whole support over again.
    """

    name = "second-opinion"

    threshold: float = USUAL_THRESHOLD
    kinds: tuple[str, ...] = ("cot",)  # of sample, which take turns
    cut: Cut | None = None

    @classmethod
    def over(cls, kinds: Sequence[str], threshold: float, cut: Cut | None = None) -> "SecondOpinion":
        return cls(most=max(ROOM, math.ceil(support_for(threshold))), threshold=threshold, kinds=tuple(kinds), cut=cut)

    @staticmethod
    def is_sure(stop_reason: str) -> bool:
        return stop_reason == "agreed"

    def weigh(self, ballot: Ballot) -> float:
        """A doubted answer still beats none, where the rung above fails."""
        return 1e-3 if doubts(ballot.score) else 1.0

    def decide(self, poll: Poll) -> More | Stop:
        leader, drawn = poll.leader, len(poll.ballots)
        backers = [b.kind for b in poll.ballots if b.value is not None and b.value == leader and not doubts(b.score)]
        wanted = support_for(self.threshold) * (1 + drawn - len(backers))
        # A round is the fewest replies that would be enough if all agreed.
        for count in range(self.most - drawn + 1):
            coming = [self.kinds[number % len(self.kinds)] for number in range(drawn, drawn + count)]
            if _support([*backers, *coming]) >= wanted:
                return More(count, self.cut) if count else Stop("agreed")
        return Stop("doubted" if any(doubts(b.score) for b in poll.ballots) else "unsure")


def stands_alone(threshold: float, score: float | None, *, confirmed: bool) -> bool:
    """Whether one branch that thought is enough. Above the usual threshold, a quick reply must have `confirmed` it."""
    return not doubts(score) and (confirmed or threshold <= USUAL_THRESHOLD)


def support_for(threshold: float) -> float:
    """It grows with the threshold's log-odds. It is rounded so that 0.95 asks for 3, and not for a hair more."""
    return round(USUAL_SUPPORT * _log_odds(threshold) / _log_odds(USUAL_THRESHOLD), 6) or 1e-6


def doubts(score: float | None) -> bool:
    return score is not None and score < DOUBT


def _support(kinds: Sequence[str]) -> int:
    return len(kinds) + (len({kind in PROGRAMS for kind in kinds}) == 2)


def _log_odds(chance: float) -> float:
    return math.log(chance / (1 - chance))
