"""What a policy sees. It is the same live and in replay, and never holds a gold answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import fsum
from typing import Protocol

from forethought.model import Prefill
from forethought.records import Branch

STRIDE = 16  # tokens to one figure of a sample's certainty


@dataclass(frozen=True, slots=True)
class Ballot:
    """One sample that has ended."""

    value: str | None  # equal answers are equal strings; `None` abstains
    kind: str = "cot"
    tokens: int = 0  # generated; 0 where a pool does not say
    logprob: float | None = None  # the mean over its tokens
    certainty: tuple[float, ...] = ()  # DeepConf's token confidence, averaged over every `STRIDE` tokens
    # From an allocator that is calibrated for them:
    trust: float | None = None  # the chance that it is right
    weight: float | None = None  # its worth beside the question's other votes, about 1
    verified: bool = False  # it passed a puzzle's exact check
    score: float | None = None  # a verifier's chance that it is right
    score_tokens: int = 0  # that the verifier generated for it
    text: str = ""  # the reply, without its thinking; "" where a pool does not hold it


@dataclass(frozen=True, slots=True)
class Prior:
    """What is believed before any sample is drawn."""

    success: float | None = None  # the chance that one sample is right
    branches: int | None = None


class Allocator(Protocol):
    @property
    def reads_hidden(self) -> bool:
        return False

    def prior(self, question: str, prefill: Prefill) -> Prior: ...

    def appraise(self, ballot: Ballot, prior: Prior) -> Ballot:
        """The ballot with its trust and its weight, as far as those are calibrated."""
        return ballot


class Poll:
    """A question's ballots so far, in launch order: finishing order would favour short answers in a tie."""

    __slots__ = ("ballots", "most", "prior", "question", "signals", "tokens", "verified", "votes", "weights")

    def __init__(self, prior: Prior, signals: Mapping[str, float], question: str = "", most: int = 0) -> None:
        self.question = question
        self.most = most  # the most branches that may be drawn
        self.prior = prior
        self.signals = signals
        self.ballots: list[Ballot] = []
        self.tokens = 0
        self.verified = False
        # Both are in the order in which the answers were first given.
        self.votes: dict[str, int] = {}
        self.weights: dict[str, float] = {}

    def add(self, ballot: Ballot, weight: float = 1.0) -> None:
        self.ballots.append(ballot)
        self.tokens += ballot.tokens + ballot.score_tokens
        self.verified |= ballot.verified
        if (value := ballot.value) is not None:
            self.votes[value] = self.votes.get(value, 0) + 1
            self.weights[value] = self.weights.get(value, 0.0) + weight

    @property
    def leader(self) -> str | None:
        return max(self.weights, key=self.weights.__getitem__, default=None)

    @property
    def top_two(self) -> tuple[float, float]:
        """The weights of the leader and of the runner-up."""
        *_, second, first = 0.0, 0.0, *sorted(self.weights.values())
        return first, second


def ballot_of(branch: Branch, vote: str | None) -> Ballot:
    return Ballot(
        vote,
        branch.kind,
        branch.generated_tokens,
        branch.mean_logprob,
        branch.certainty,
        verified=bool(branch.verified),
        score=branch.score,
        score_tokens=branch.score_tokens,
        text=branch.reply,
    )


def appraised(ballot: Ballot, allocator: Allocator | None, prior: Prior) -> Ballot:
    return allocator.appraise(ballot, prior) if allocator and ballot.value is not None else ballot


def certainty(top20: Sequence[float]) -> tuple[float, ...]:
    """From each token's mean top-20 log-probability. It is rounded here, so that a pool repeats a live decision."""
    parts = [top20[start : start + STRIDE] for start in range(0, len(top20), STRIDE)]
    return tuple([round(-fsum(part) / len(part), 2) for part in parts])
