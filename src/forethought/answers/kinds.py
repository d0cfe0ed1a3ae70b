"""Kinds of answer. Each knows how to find its answer in a reply, which answers vote together, and which is right."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from string import ascii_uppercase as LETTERS
from typing import Any, ClassVar

from forethought.answers import symbolic
from forethought.answers.choices import option_texts, position_of
from forethought.answers.extraction import Extraction, read_reply
from forethought.answers.grading import Verdict, agrade
from forethought.answers.matching import Matcher
from forethought.answers.votes import labels
from forethought.model import Prompt, ToolCall


class Kind(ABC):
    """A kind of answer. It must be hashable, so a frozen dataclass suits."""

    name: ClassVar[str]

    @property
    def options(self) -> tuple[str, ...]:
        """The options to show with the question, if it has any."""
        return ()

    @property
    def whole_reply(self) -> bool:
        """Whether the reply as a whole is the answer, so that the model is asked for no working and no program."""
        return False

    def votable(self, stated: Sequence[str | None] = ()) -> bool:
        """Whether a vote can tell anything, given the answers so far. If it cannot at first, one reply is drawn."""
        return True

    def constrain(self, prompt: Prompt) -> Prompt:
        """The prompt with the format or the tools that the reply is held to."""
        return prompt

    def instruction(self, shown: str, *, sees_format: bool) -> str:
        """What a model must be told of the form of its reply, when it is `shown` this text already."""
        return ""

    @abstractmethod
    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        """The answer in a reply, without the model's thinking, or the reason why it has none."""

    def read_sample(self, text: str, calls: Sequence[ToolCall], *, truncated: bool = False) -> Extraction:
        """`read`, where it is known which tools the model called."""
        return self.read(text, truncated=truncated)

    async def group(self, stated: Sequence[str | None]) -> list[str | None]:
        """For each answer, the label of the group that it votes in. None does not vote.

        The order of the answers makes no difference, but a further answer may change the groups of earlier ones.
        """
        return list(stated)

    def consensus(self, votes: Mapping[str, int]) -> str | None:
        """The winner, where answers can agree in part. `None` leaves it to the count."""
        return None

    async def grade(self, stated: str | None, gold: str, *, tolerance: float = 0.0) -> Verdict:
        """Whether the answer is the gold one. `tolerance` is relative to a gold number."""
        given, wanted = await self.group([stated, self.read(gold).stated])
        return Verdict(given is not None and given == wanted)

    def parse(self, value: str) -> Any:
        """The answer as a Python value."""
        return value


@dataclass(frozen=True)
class Maths(Kind):
    """A number, a quantity, a formula, a date or a few words."""

    name: ClassVar[str] = "maths"

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        return read_reply(reply, truncated=truncated)

    async def group(self, stated: Sequence[str | None]) -> list[str | None]:
        return await labels(stated)

    async def grade(self, stated: str | None, gold: str, *, tolerance: float = 0.0) -> Verdict:
        return await agrade(stated, gold, tolerance=tolerance)


@dataclass(frozen=True)
class Choice(Kind):
    """One of the options, which is known by its letter."""

    options: tuple[str, ...] = ()
    name: ClassVar[str] = "choice"

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        return read_reply(reply, self.options, truncated=truncated)

    async def group(self, stated: Sequence[str | None]) -> list[str | None]:
        letters = {text: await self._letter(text) for text in set(stated) if text is not None}
        unlisted = iter(await labels([text for text in stated if text is None or not letters[text]]))
        return [(text and letters[text]) or next(unlisted) for text in stated]

    async def _letter(self, text: str) -> str | None:
        with suppress(symbolic.TimedOut):
            position = await symbolic.adecide(lambda: position_of(text, option_texts(self.options), Matcher().accepts))
            return None if position is None else LETTERS[position]
        return None

    async def grade(self, stated: str | None, gold: str, *, tolerance: float = 0.0) -> Verdict:
        return await agrade(stated, gold, self.options, tolerance=tolerance)


@dataclass(frozen=True)
class Wrapped(Kind):
    """Is as its `inner` kind in all that a subclass does not change."""

    inner: Kind

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def options(self) -> tuple[str, ...]:
        return self.inner.options

    @property
    def whole_reply(self) -> bool:
        return self.inner.whole_reply

    def votable(self, stated: Sequence[str | None] = ()) -> bool:
        return self.inner.votable(stated)

    def constrain(self, prompt: Prompt) -> Prompt:
        return self.inner.constrain(prompt)

    def instruction(self, shown: str, *, sees_format: bool) -> str:
        return self.inner.instruction(shown, sees_format=sees_format)

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        return self.inner.read(reply, truncated=truncated)

    def read_sample(self, text: str, calls: Sequence[ToolCall], *, truncated: bool = False) -> Extraction:
        return self.inner.read_sample(text, calls, truncated=truncated)

    def consensus(self, votes: Mapping[str, int]) -> str | None:
        return self.inner.consensus(votes)

    def parse(self, value: str) -> Any:
        return self.inner.parse(value)
