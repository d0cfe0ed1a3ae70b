"""Answers in words: a short one, a long one, and one that the user's own function compares."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar

from forethought.answers.abstention import EMPTY, TRUNCATED
from forethought.answers.extraction import Extraction
from forethought.answers.grading import Verdict
from forethought.answers.json_values import loads
from forethought.answers.kinds import Kind, Wrapped
from forethought.errors import InputError
from forethought.model import ToolCall

_ARTICLE = re.compile(r"\A(?:the|an?) (?=\w\w)")
_LEAD = re.compile(r"(?i)\A\**(?:the answer is\b:?|answer\**:)\** *(?=\S)")
# Marks that are part of a number or a name stay: those of -3, 3.5, 1/2 and C#.
_KEPT = re.compile(r"(?<!\w)[-.](?=\d)|(?<=\d)[-.,/:](?=\d)|(?<=\w)[#%]")


def plain_words(text: str) -> str:
    """A text without its letter case, its punctuation and an article before it."""
    text = unicodedata.normalize("NFKC", text).casefold()
    marks = (unicodedata.category(c)[0] == "P" and not _KEPT.match(text, place) for place, c in enumerate(text))
    spaced = "".join((" " if c not in ".'’" else "") if mark else c for c, mark in zip(text, marks, strict=True))
    return _ARTICLE.sub("", " ".join(spaced.replace("`", " ").split())) or text.strip()


@dataclass(frozen=True)
class Whole(Kind):
    """Any reply, which agrees only with its very text."""

    name: ClassVar[str] = "reply"
    whole_reply = True

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        if truncated or not (text := reply.strip()):
            return Extraction(None, TRUNCATED if truncated else EMPTY)
        return Extraction(text, stated=text)


@dataclass(frozen=True)
class Text(Whole):
    """A few words, such as a name. Letter case, punctuation and an article before them make no difference."""

    name: ClassVar[str] = "text"

    def instruction(self, shown: str, *, sees_format: bool) -> str:
        return "Reply with the answer alone, in as few words as you can."

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        return super().read(_LEAD.sub("", reply.strip()), truncated=truncated)

    async def group(self, stated: Sequence[str | None]) -> list[str | None]:
        counts = Counter(text for text in stated if text is not None)
        first: dict[str, str] = {}
        spellings = sorted(counts, key=lambda text: (-counts[text], len(text), text))
        found: dict[str | None, str] = {text: first.setdefault(plain_words(text), text) for text in spellings}
        return [found.get(text) for text in stated]

    async def grade(self, stated: str | None, gold: str, *, tolerance: float = 0.0) -> Verdict:
        """The gold may be a JSON list of right answers."""
        golds = [gold]
        with suppress(ValueError):
            golds += map(str, listed) if isinstance(listed := loads(gold), list) else ()
        return Verdict(stated is not None and plain_words(stated) in map(plain_words, golds))


@dataclass(frozen=True)
class Prose(Whole):
    """Free text, which cannot be voted on. It gets one reply, or with `central` the one most like the others."""

    central: bool = False
    name: ClassVar[str] = "prose"

    def votable(self, stated: Sequence[str | None] = ()) -> bool:
        return self.central

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        """Half of an essay is still of use, unless it would compete with whole ones."""
        return super().read(reply, truncated=truncated and (self.central or not reply.strip()))

    def consensus(self, votes: Mapping[str, int]) -> str | None:
        """Minimum Bayes risk (Eikema and Aziz, 2020), by the overlap of runs of characters, which suits any script."""
        runs = {text: {text[i : i + 4].casefold() for i in range(max(len(text) - 3, 1))} for text in votes}

        def likeness(text: str) -> float:
            own = runs[text]
            return sum(count * len(own & runs[other]) / len(own | runs[other]) for other, count in votes.items())

        return max(votes, key=likeness, default=None)


@dataclass(frozen=True)
class Keyed(Wrapped):
    """Replies agree where the user's function gives equal values for them. One for which it gives None abstains."""

    key: Callable[[str], Any]

    @cached_property
    def _key(self) -> Callable[[str], Any]:
        """A key may be slow, as one that runs a query is, and every round of a vote asks for it again."""
        return lru_cache(maxsize=4096)(self.key)

    def votable(self, stated: Sequence[str | None] = ()) -> bool:
        return True

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        return self._keyed(self.inner.read(reply, truncated=truncated))

    def read_sample(self, text: str, calls: Sequence[ToolCall], *, truncated: bool = False) -> Extraction:
        return self._keyed(self.inner.read_sample(text, calls, truncated=truncated))

    def _keyed(self, found: Extraction) -> Extraction:
        try:
            # A key that == cannot compare, such as an array, fails here and not amid the count.
            if found.value is None or ((key := self._key(found.value)) is not None and key == key):
                return Extraction(found.value, found.abstained, found.value)
        except Exception as error:  # most often, the reply is not in the form that the key expects
            if isinstance(error, InputError) and not error.__cause__:  # it hung, and would hold up every reply
                raise
            return Extraction(None, f"key raised {error!r:.300}")
        return Extraction(None, "key gave None")

    async def group(self, stated: Sequence[str | None]) -> list[str | None]:
        """A group is known by its first reply. Keys need not be hashable."""
        texts = [text for text in stated if text is not None]
        keys = [self._key(text) for text in texts]
        return [None if text is None else texts[keys.index(keys[texts.index(text)])] for text in stated]

    async def grade(self, stated: str | None, gold: str, *, tolerance: float = 0.0) -> Verdict:
        """The gold may be a right reply, or the key of one."""
        if stated is None or self._keyed(Extraction(stated)).value is None:
            return Verdict(False)
        return Verdict(True) if str(self._key(stated)) == gold else await super().grade(stated, gold)

    def parse(self, value: str) -> Any:
        return self._key(value) if self.inner == Whole() else self.inner.parse(value)
