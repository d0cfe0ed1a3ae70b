"""What a problem must say about itself for a tree search to work on it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

from forethought.answers import Kind, Maths
from forethought.errors import InputError
from forethought.records import Exemplar, Question
from forethought.settings import Settings
from forethought.usercode import UserCodeError

State = TypeVar("State", bound=Hashable)
T = TypeVar("T")

REJECTIONS = (ValueError, ArithmeticError, LookupError)  # what `apply` and `read` raise for words that are no step
ANY_SOLUTION = "any solution that passes the check"

_BULLET = re.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")
_HEADING = re.compile(r"(?i)\bsolution\W{0,2}:|\banswer(?: is|\W{0,2}:)")
_AT_ONCE = "{problem}\n\nStart: {start}\n\nGive every step of a whole solution, one to a line, and nothing else."
_REASONED = (
    "{problem}\n\nStart: {start}\n\n"
    'Think it through. Then write "Solution:" and every step of a whole solution, one to a line.'
)


@dataclass(frozen=True, slots=True)
class Ask:
    """Words for the model: a request, and the start of its reply.

    A model that thinks first, or whose reply cannot be begun for it, is shown the opening and asked to continue it.
    The limits and `greedy` then do not apply.
    """

    request: str
    opening: str = ""
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    stop_regex: str | None = None
    greedy: bool = False  # unless the user gives a temperature
    whole: bool = False  # the reply is one step, however many lines it has
    wants: str = "what comes next"  # said to a model whose reply is not begun


Judgement = float | Ask | str | Sequence[Ask | str]


@dataclass(frozen=True)
class Solution(Maths):
    """A puzzle's kind of answer. These are compared as text, since every right one of a Game of 24 equals 24."""

    name: ClassVar[str] = "solution"

    async def group(self, stated: Sequence[str | None]) -> list[str | None]:
        return list(stated)


class Puzzle(ABC, Generic[State]):
    """A problem for a tree search. States are hashable, and equal ones are merged."""

    goal = ""  # the problem in words, for whole attempts and for a vote among candidates
    kind: Kind = Solution()

    # Defaults for the settings of the same names. `propose_by` is that of `propose`.
    search = "beam"
    beam = 5
    proposals = 8
    propose_by = "list"
    max_depth = 8

    keeps_failures = False  # whether an answer that fails the check is still better than none
    honours: ClassVar[tuple[str, ...]] = ()  # the further settings that `pose` reads

    @classmethod
    def pose(cls, question: Question, settings: Settings, exemplars: Sequence[Exemplar] | None) -> Self:
        """The puzzle that a question states."""
        return cls(question.text)  # type: ignore[call-arg]

    @abstractmethod
    def start(self) -> State: ...

    @abstractmethod
    def propose(self, state: State, count: int) -> Ask | str:
        """Ask for `count` next steps, one to a line."""

    @abstractmethod
    def apply(self, state: State, step: str) -> State | None:
        """The state after a step that the model wrote. To reject the step, give `None` or raise `ValueError`."""

    @abstractmethod
    def judge(self, state: State) -> Judgement | Awaitable[Judgement]:
        """A number, which is higher for a better state, or a question for the model. It may be `async`.

        The model answers sure, likely or impossible. Several questions must all hold. `False` is impossible too.
        """

    @abstractmethod
    def finished(self, state: State) -> bool: ...

    def check(self, state: State) -> bool | Awaitable[bool | None] | None:
        """Whether a finished state is right, where that can be known exactly. It may be `async`."""
        return None

    def answer(self, state: State) -> str | None:
        """What the state gives as an answer. A search that finishes nothing offers its best unfinished state."""
        return self.show(state) if self.finished(state) else None

    def show(self, state: State) -> str:
        return str(state)

    def reasoning(self, state: State) -> str | None:
        """The way to the state in words, where its steps as the model wrote them would not do."""
        return None

    def deliberate(self, state: State) -> Judgement | Awaitable[Judgement]:
        """As `judge`, for sampled evaluations, which have room to reason before their verdict."""
        return self.judge(state)

    def moves(self, state: State) -> Iterable[str]:
        """Every legal step, for a search in which code proposes and the model only judges."""
        raise InputError("This task cannot list its moves, so propose cannot be 'enumerate'. Use list or samples.")

    def attempt(self, *, reasoned: bool) -> Ask | str:
        """Ask for a whole solution in one reply, as the baselines do."""
        start = self.start()
        problem = self.goal or as_ask(self.propose(start, 1)).request
        return (_REASONED if reasoned else _AT_ONCE).format(problem=problem, start=self.show(start))

    def read(self, reply: str) -> State:
        """The state that a whole attempt comes to. Raises `ValueError` if there is none.

        As in a search, what is no legal step is passed over. Steps may also share a line, between arrows or commas.
        """
        for text in dict.fromkeys([_HEADING.split(reply)[-1], reply]):
            state = self.start()
            for line in lines_of(text):
                parts = [part.strip(" *`.") for part in re.split(r"-+>|=>|→|[,;:]", line)]
                for step in parts if self._step(state, line) is None else [line]:
                    if self.finished(state):
                        return state
                    after = self._step(state, step)
                    state = state if after is None else after
            if self.finished(state):
                return state
        raise ValueError("its legal steps do not finish the puzzle")

    def agreement(self, a: str, b: str) -> float:
        """How far one answer supports another in a vote."""
        return a == b

    def gold_for(self, given: str | None) -> str | None:
        """What `eval` grades against, given the answer in its file. With `None`, the problem is not graded."""
        return given or (ANY_SOLUTION if self.defines("check") else None)

    def grade(self, answer: str, gold: str) -> bool | Awaitable[bool]:
        """Whether `eval` counts an answer as right. Unless this is overridden, so is one that passed `check`."""
        return self._equals(answer, gold)

    def defines(self, method: str) -> bool:
        return overrides(type(self), method)

    async def _equals(self, answer: str, gold: str) -> bool:
        return (await self.kind.grade(answer, gold)).correct

    def _step(self, state: State, step: str) -> State | None:
        try:
            return self.apply(state, step)
        except UserCodeError:
            raise
        except REJECTIONS:
            return None


def overrides(puzzle: type[Puzzle[Any]], method: str) -> bool:
    return getattr(puzzle, method) is not getattr(Puzzle, method)


def as_ask(ask: Ask | str) -> Ask:
    return Ask(ask) if isinstance(ask, str) else ask


async def awaited(result: T | Awaitable[T]) -> T:
    """For the methods that a puzzle may make `async`."""
    return await result if isinstance(result, Awaitable) else result


def lines_of(text: str) -> list[str]:
    """The lines that say something, without their bullets or numbers."""
    return [_BULLET.sub("", line.strip()) for line in text.split("\n") if line.strip()]
