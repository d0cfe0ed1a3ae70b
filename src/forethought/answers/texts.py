"""Answers in words: a short one, a long one, and one that the user's own function compares."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar

from forethought.answers.abstention import EMPTY, TRUNCATED
from forethought.answers.extraction import Extraction
from forethought.answers.grading import Verdict
from forethought.answers.kinds import Kind
from forethought.model import Prompt, ToolCall

_ARTICLE = re.compile(r"\A(?:the|an?) (?=\w\w)")
# Marks that are part of a number or a name stay: those of -3, 3.5, 1/2 and C#.
_KEPT = re.compile(r"(?<!\w)[-.](?=\d)|(?<=\d)[-.,/:](?=\d)|(?<=\w)[#%]")


def plain_words(text: str) -> str:
    """A text without its letter case, its punctuation and an article before it."""
    text = unicodedata.normalize("NFKC", text).casefold()
    marks = (unicodedata.category(c)[0] == "P" and not _KEPT.match(text, place) for place, c in enumerate(text))
    spaced = "".join((" " if c not in ".'’" else "") if mark else c for c, mark in zip(text, marks, strict=True))
    return _ARTICLE.sub("", " ".join(spaced.replace("`", " ").split())) or text.strip()


def _whole(reply: str, truncated: bool) -> Extraction:
    if truncated or not (text := reply.strip()):
        return Extraction(None, TRUNCATED if truncated else EMPTY)
    return Extraction(text, stated=text)


@dataclass(frozen=True)
class Text(Kind):
    """A few words, such as a name. Letter case, punctuation and an article before them make no difference."""

    name: ClassVar[str] = "text"
    whole_reply = True

    def instruction(self, shown: str, *, sees_format: bool) -> str:
        return "Reply with the answer alone, in as few words as you can."

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        return _whole(reply, truncated)

    async def group(self, stated: Sequence[str | None]) -> list[str | None]:
        counts = Counter(text for text in stated if text is not None)
        first: dict[str, str] = {}
        spellings = sorted(counts, key=lambda text: (-counts[text], len(text), text))
        found: dict[str | None, str] = {text: first.setdefault(plain_words(text), text) for text in spellings}
        return [found.get(text) for text in stated]


@dataclass(frozen=True)
class Prose(Kind):
    """Free text, which cannot be voted on. It gets one reply, or with `central` the one most like the others."""

    central: bool = False
    name: ClassVar[str] = "prose"
    whole_reply = True

    def votable(self, stated: Sequence[str | None] = ()) -> bool:
        return self.central

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        """Half of an essay is still of use."""
        return _whole(reply, truncated and not reply.strip())

    def consensus(self, votes: Mapping[str, int]) -> str | None:
        """Minimum Bayes risk (Eikema and Aziz, 2020), by the overlap of runs of characters, which suits any script."""
        runs = {text: {text[i : i + 4].casefold() for i in range(max(len(text) - 3, 1))} for text in votes}

        def likeness(text: str) -> float:
            own = runs[text]
            return sum(count * len(own & runs[other]) / len(own | runs[other]) for other, count in votes.items())

        return max(votes, key=likeness, default=None)


@dataclass(frozen=True)
class Keyed(Kind):
    """Replies agree where the user's function gives equal values for them. One for which it gives None abstains."""

    key: Callable[[str], Any]
    inner: Kind | None = None  # the form that a reply must have besides
    name: ClassVar[str] = "key"
    whole_reply = True

    @cached_property
    def _key(self) -> Callable[[str], Any]:
        """A key may be slow, as one that runs a query is, and every round of a vote asks for it again."""
        return lru_cache(maxsize=4096)(self.key)

    def constrain(self, prompt: Prompt) -> Prompt:
        return self.inner.constrain(prompt) if self.inner else prompt

    def instruction(self, shown: str, *, sees_format: bool) -> str:
        return self.inner.instruction(shown, sees_format=sees_format) if self.inner else ""

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        return self._keyed(self.inner.read(reply, truncated=truncated) if self.inner else _whole(reply, truncated))

    def read_sample(self, text: str, calls: Sequence[ToolCall], *, truncated: bool = False) -> Extraction:
        if self.inner:
            return self._keyed(self.inner.read_sample(text, calls, truncated=truncated))
        return self.read(text, truncated=truncated)

    def _keyed(self, found: Extraction) -> Extraction:
        try:
            if found.value is None or self._key(found.value) is not None:
                return found
        except Exception as error:  # most often, the reply is not in the form that the key expects
            return Extraction(None, f"key raised {type(error).__name__}: {str(error)[:200]}")
        return Extraction(None, "key gave None")

    async def group(self, stated: Sequence[str | None]) -> list[str | None]:
        """A group is known by its first reply. Keys need not be hashable."""
        texts = [text for text in stated if text is not None]
        keys = [self._key(text) for text in texts]
        return [None if text is None else texts[keys.index(keys[texts.index(text)])] for text in stated]

    async def grade(self, stated: str | None, gold: str, *, tolerance: float = 0.0) -> Verdict:
        """The gold may be a right reply, or the key of one."""
        if stated is None or (value := self.read(stated).value) is None:
            return Verdict(False)
        return Verdict(True) if str(self._key(value)) == gold else await super().grade(value, gold)

    def parse(self, value: str) -> Any:
        return self.inner.parse(value) if self.inner else self._key(value)
