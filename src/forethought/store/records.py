"""What the store knows of a run, and of each problem in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from forethought.budget import Account, Bill, Prices
from forethought.model import Usage
from forethought.records import Answer

# "unfinished" is a run that is still going, or was killed. "stopped" is one that an error ended.
Status = Literal["unfinished", "finished", "capped", "interrupted", "stopped"]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunSpec:
    """One strategy on one task with one model."""

    task: str
    strategy: str  # a label for people, such as "vote-8"
    model: str
    planned: int  # how many of the task's problems were asked for, counted from the first
    task_size: int
    settings: Mapping[str, Any] = field(default_factory=dict)  # with the model's defaults filled in
    identity: Mapping[str, str] = field(default_factory=dict)  # the model's
    versions: Mapping[str, str] = field(default_factory=dict)  # of Python and the libraries
    prices: Prices | None = None  # of `model`
    inputs: Sequence[str] = ()  # the user's files that it was made from; never exported
    label: str | None = None  # the user's own name for it

    def itemised(self, usage: Usage, bill: Bill) -> Bill:
        """Usage for each model. Work on the run's model alone has no stored bill, and follows the latest prices."""
        return bill or Bill({Account(self.model, self.prices): usage})

    def to_store(self, bill: Bill) -> Bill:
        return bill if bill.keys() - {Account(self.model, self.prices)} else Bill()


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredRun(RunSpec):
    """A run so far. Time, memory and spending cover every command that worked on it."""

    id: str
    created: str = ""  # ISO 8601, in UTC
    updated: str = ""
    status: Status = "finished"
    seconds: float = 0.0  # on the clock, without loading the model
    peak_memory: int = 0  # bytes resident in the process
    spent: Usage = field(default_factory=Usage)  # newly, so without what came from the store
    bill: Bill = field(default_factory=Bill)  # `spent` for each model; see `itemised`
    done: int = 0  # problems with a result, failed ones included
    failed: int = 0
    graded: int = 0  # those of `done` with a gold answer
    correct: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """One problem's outcome. A failed problem has an `error` and no `answer`."""

    position: int = 0  # in the task, from 0
    id: str
    question: str
    context: str = ""  # what came with the question, such as a table or earlier messages
    choices: tuple[str, ...] = ()
    gold: str | None = None
    difficulty: float | None = None
    answer: Answer | None = None
    correct: bool | None = None  # `None` without a gold answer; false for a failed problem that has one
    branch_correct: tuple[bool, ...] = ()  # under the task's scorer; empty without a gold answer
    timed_out: bool = False  # the grader gave up on the final answer
    error: str | None = None
    usage: Usage = field(default_factory=Usage)  # the strategy's own cost
    bill: Bill = field(default_factory=Bill)  # the same for each model; see `RunSpec.itemised`
    spent: Usage = field(default_factory=Usage)  # the part of it that was new when the problem was solved
    reused: int = 0  # samples that were in the store by then
    seconds: float = 0.0  # from its start to its answer, beside the other problems in flight

    @property
    def groups(self) -> Sequence[str | None]:
        """The answer that each branch's vote went to; `None` abstains."""
        return self.answer.votes if self.answer else ()
