"""What every policy is: a pure function from a poll to the next step."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from forethought.policies.ballots import Ballot, Poll, Prior
from forethought.policies.cuts import Cut


@dataclass(frozen=True, slots=True)
class More:
    """A round: these branches are drawn at once."""

    count: int
    cut: Cut | None = None


@dataclass(frozen=True, slots=True)
class Stop:
    reason: str


@dataclass(frozen=True, kw_only=True)
class Policy(ABC):
    """A policy writes `decide`. `step`, which live runs and replay both call, holds it to the user's limits."""

    name: ClassVar[str]
    adapts: ClassVar[bool] = True  # whether the number of branches depends on the question
    reads_certainty: ClassVar[bool] = False
    draw: ClassVar[str] = "cot"  # what it samples unless it is told otherwise
    dial: ClassVar[tuple[str, Sequence[float]] | None] = None  # the option that trades cost for accuracy, and its range

    most: int
    least: int = 1
    tokens: int | None = None  # the most that a question's branches may generate
    allocates: bool = False  # whether the first round is at least the prior's count
    default: int = 3  # the count where the prior has none

    @property
    def varies(self) -> bool:
        return self.adapts and self.least < self.most

    @property
    def id(self) -> str | None:
        """What tells its runs apart, beyond the settings."""
        return f"{self.name}, allocating" if self.allocates else None

    @property
    def first_round(self) -> int:
        """As far as is known without a question's signals."""
        step = self.step(Poll(Prior(), {}, most=self.most))
        return step.count if isinstance(step, More) else 1

    def option(self, name: str) -> object:
        """The value of one of its options, such as its dial."""
        return getattr(self, name, None)

    @abstractmethod
    def decide(self, poll: Poll) -> More | Stop: ...

    def for_draws(self, kinds: Sequence[str]) -> "Policy":
        """Itself, suited to these kinds of sample. It refuses those that it cannot work with."""
        return self

    def weigh(self, ballot: Ballot) -> float:
        return 1.0

    def choose(self, poll: Poll) -> str | None:
        return poll.leader

    def step(self, poll: Poll) -> More | Stop:
        drawn, step = len(poll.ballots), self.decide(poll)
        if not drawn:
            asked = (poll.prior.branches or self.default) if self.allocates else 1
            if (least := max(self.least, asked)) > (step.count if isinstance(step, More) else 0):
                step = More(least)
        if self.adapts and drawn >= self.least == self.most:
            return Stop("fixed")
        if self.adapts and drawn >= self.least and poll.verified:
            return Stop("verified")
        if isinstance(step, Stop):
            lacks_majority = step.reason == "settled" and 2 * poll.votes.get(self.choose(poll) or "", 0) <= drawn
            return Stop("plurality") if lacks_majority else step
        if drawn >= self.most:
            return Stop("max_branches")
        if drawn + step.count > self.most:
            step = More(self.most - drawn, step.cut)
        return step if self.tokens is None else self._afford(step, poll, self.tokens - poll.tokens)

    def _afford(self, step: More, poll: Poll, left: int) -> More | Stop:
        """The branches of a round share what is left equally, and each is cut at its share."""
        if not poll.ballots:
            count = min(self.least, left)  # how long a branch is, is not yet known
        elif left * len(poll.ballots) < poll.tokens:
            return Stop("budget")
        else:
            count = min(step.count, max(left // max(1, *(ballot.tokens for ballot in poll.ballots)), 1))
        cut = step.cut or Cut()
        return More(count, replace(cut, limit=min(left // count, cut.limit or left)))
