"""The default policy: stop once the leader's weighted margin is as wide as the question calls for.

docs/topics/policies.md gives the reason for each term, and benchmarks/pools.py tunes and checks the constants.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from forethought.policies.ballots import Ballot, Poll
from forethought.policies.cuts import Cut
from forethought.policies.policy import More, Policy, Stop
from forethought.policies.stopping import THRESHOLDS

# Among one question's chains, those below the first length and those above the second are wrong more often.
TERSE, RAMBLING = 200, 4000
# A question whose chains are on average outside these lengths needs a wider margin.
USUAL = (110, 10_000)
# A branch this many times the mean length, and beyond this many tokens, is cut.
RUNAWAY, NEVER_CUT = 4, 1024
SHARPNESS = 2  # the power of its mean token probability that a vote weighs
HOPE = 0.05  # where a sample is less likely than this to be right, fewer are tried


@dataclass(frozen=True, kw_only=True)
class Margin(Policy):
    name = "margin"
    dial = ("threshold", THRESHOLDS)

    threshold: float = 0.95
    # Margins, in votes of the question's mean weight, at a threshold of 0.95.
    usual: float = 1.7
    unusual: float = 2.3
    dissent: float = 1.5  # added for the square root of the runner-up's votes
    plain: bool = False  # short of a calibration, every vote counts alike, whatever its length or its confidence

    def for_draws(self, kinds: Sequence[str]) -> Policy:
        """A program's length and confidence cannot be compared with a chain's."""
        return replace(self, plain=True) if len(kinds) > 1 else self

    @cached_property
    def _scale(self) -> float:
        return math.log(self.threshold / (1 - self.threshold)) / math.log(19)

    def weigh(self, ballot: Ballot) -> float:
        if ballot.weight is not None:
            return ballot.weight
        if self.plain:
            return 1.0
        brevity = min(RAMBLING / (ballot.tokens or 1), 1.0)
        if ballot.logprob is not None:
            return brevity * math.exp(SHARPNESS * min(max(ballot.logprob, -10), 0))
        terse = ballot.kind == "cot" and 0 < ballot.tokens < TERSE
        return math.pow(max(ballot.tokens / TERSE, 0.25), 1.5) if terse else brevity

    def decide(self, poll: Poll) -> More | Stop:
        drawn, success = len(poll.ballots), poll.prior.success
        if not drawn and success is not None and success >= self.threshold:
            return More(1)
        if drawn == 1 and poll.votes and (poll.ballots[0].trust or success or 0) >= self.threshold:
            return Stop("confident")
        return self.by_margin(poll)

    def by_margin(self, poll: Poll, least_unit: float = 0.0) -> More | Stop:
        """The margin is counted in votes of the question's mean weight, or of `least_unit` if that is more."""
        drawn, (first, second) = len(poll.ballots), poll.top_two
        unit = max(sum(poll.weights.values()) / sum(poll.votes.values()), least_unit) if first else 1.0
        length = poll.tokens / drawn if drawn else 0
        odd = not self.plain and length and not USUAL[0] <= length <= USUAL[1]
        lead = (first - second) / unit
        wanted = self._scale * ((self.unusual if odd else self.usual) + self.dissent * math.sqrt(second / unit))

        # The margin that is wanted falls to nothing at the horizon, since fewer votes are left to overturn it. A round
        # is the fewest votes that would reach it if all went to the leader, so none is drawn that could not matter.
        horizon = self._horizon(poll, length)
        count = math.ceil((wanted * (1 - drawn / horizon) - lead) / (1 + wanted / horizon) - 1e-9)
        if count > 0 and drawn < horizon:
            return More(count, Cut(round(max(RUNAWAY * length, NEVER_CUT))) if length else None)
        if lead >= wanted or drawn < horizon:
            return Stop("settled")
        return Stop("max_branches" if drawn >= self.most else "gave_up")

    def _horizon(self, poll: Poll, length: float) -> float:
        """The most branches that are worth drawing, or can be paid for."""
        horizon: float = self.most
        hope = poll.prior.success
        if hope is not None:
            if trusts := [ballot.trust for ballot in poll.ballots if ballot.trust is not None]:
                hope = sum(trusts) / len(trusts)
            horizon = min(horizon, max(horizon * self._scale * hope / HOPE, 2))
        if self.tokens and length:
            # One beyond the last that fits, so that it is the budget which is named as the reason.
            horizon = min(horizon, self.tokens // length + 1)
        return horizon
