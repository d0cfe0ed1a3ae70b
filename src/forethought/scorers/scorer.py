"""What every scorer is: an asynchronous function from a reply to its chance of being right."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from forethought.answers import Kind
from forethought.errors import BackendError, ForethoughtError
from forethought.model import Sample
from forethought.records import Question
from forethought.sampler import Sampler
from forethought.settings import Settings


@dataclass(frozen=True, slots=True)
class Candidate:
    """A reply to be scored, or the steps so far of one."""

    question: Question
    text: str  # without the model's thinking. Steps are on lines of their own
    sample: Sample | None = None  # that it was read from, where there is just one
    reference: str | None = None  # a right solution. Only an evaluator has one, and never a strategy

    @property
    def conversation(self) -> str:
        """The question with its options, among any other messages, for a scorer that is shown it as one text."""
        question = self.question
        before, after = ([f"{m.role}: {m.content}" for m in part] for part in (question.history, question.after))
        return "\n\n".join([*before, question.with_options, *after])


class NoScore(ForethoughtError):
    """A scorer could not score this candidate. It may yet score others."""


class NeverScored(BackendError):
    """A scorer has failed on every candidate so far."""


class Scorer(ABC):
    """A subclass gives its `name` and `score`. The rest are traits."""

    name: str  # for people
    id: str = ""  # changes whenever its scores could, so that runs and calibrations are told apart
    stored: bool = False  # its `id` and a candidate's texts decide the score, which is worth keeping in the store
    stepwise: bool = False  # it can score a solution that is not finished
    layers: tuple[int, ...] = ()  # whose pooled hidden states it needs on a candidate's sample
    kind: Kind | None = None  # of answer, where it is for replies that are not read as a chain's are
    tokens: int = 0  # that it generates for one score, for which a question's budget leaves room
    settings: Settings | None = None  # of the model that it asks, where that is not the one being scored

    def sampler(self, parent: Sampler) -> Sampler:
        """The step that counts what one score costs. What a client asks of its own reply, such as a bias, stays out."""
        return parent.child(self.settings, name="verifier", inherits=False)

    def reads(self, question: Question) -> bool:
        """If not, a vote on this question goes without it."""
        return True

    @abstractmethod
    async def score(self, sampler: Sampler, candidate: Candidate) -> float:
        """From 0 to 1. Whatever tokens it spends, it spends through `sampler`. It may raise `NoScore`."""
