"""What a sampler tells its observer: a question holds steps, a step holds rounds, and a round holds samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from forethought.budget import Account, Bill
from forethought.model import Chunk, Prefill, Prompt, Sample, Sampling, Usage
from forethought.records import Branch


@dataclass(slots=True, eq=False)
class Span:
    parent: "Span | None"


@dataclass(slots=True, eq=False)
class StepSpan(Span):
    """The work of one sampler, its children's included. The figures grow until the span ends."""

    account: Account
    name: str = ""
    bill: Bill = field(default_factory=Bill)  # its own cost, whether its samples were new or stored
    spent: Bill = field(default_factory=Bill)  # what was newly bought
    reused: int = 0  # samples that came from the store


class QuestionSpan(StepSpan):
    """The outermost step."""

    __slots__ = ()


@dataclass(slots=True, eq=False)
class RoundSpan(Span):
    """Samples of one prompt that were asked for together, or its prefill."""

    parent: StepSpan
    prompt: Prompt
    sampling: Sampling
    samples: Sequence["SampleSpan"] = ()  # until it has ended
    prefill: Prefill | None = None  # once it has ended
    usage: Usage = field(default_factory=Usage)  # its part of its step's own cost


@dataclass(slots=True, eq=False)
class SampleSpan(Span):
    parent: RoundSpan
    index: int
    branch: int | None = None  # its number in a vote, in launch order
    reused: bool = False  # it came from the store
    sample: Sample | None = None  # once it has ended, unless it failed or was abandoned


class Observer:
    """Follows a sampler and its children, on the event loop. This one ignores everything."""

    live = False  # whether `wrote` and `voted` are wanted, which take time to prepare

    def started(self, span: Span) -> None:
        pass

    def ended(self, span: Span) -> None:
        pass

    def wrote(self, span: SampleSpan, chunk: Chunk) -> None:
        pass

    def voted(self, step: StepSpan, number: int, branch: Branch, votes: Mapping[str, int]) -> None:
        """A vote has read its branch with this number. `votes` is the count so far."""

    def grew(self, step: StepSpan, states: int, depth: int, tokens: int) -> None:
        """A search has added to its tree."""
