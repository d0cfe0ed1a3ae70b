"""The kind of answer for a request that does not say what it wants, and may be a sum, a letter or a poem.

Only the shape of the request and the replies themselves decide, so that it works alike in any language.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate, permutations
from math import isclose

import regex

from forethought.answers.extraction import Extraction, is_marked, read_reply
from forethought.answers.forms import Words, read
from forethought.answers.grading import as_number
from forethought.answers.json_values import dumps, loads
from forethought.answers.kinds import Maths
from forethought.answers.texts import plain_words
from forethought.answers.votes import labels

SHORT_REPLY = 200  # characters
EDGE = 1500  # characters at each end of a request that are read
_OWN_WORDS = 4  # beside the request's, in a sentence that only gives its answer
_OPERANDS = 6  # the last numbers of a request and its reply, from which a result may follow

NUMBER = re.compile(r"\d++(?:[.,]\d++)*+")
QUESTION = re.compile(r"[?？؟¿՞፧\u037e]|(?<=[ά-ώ]) ?;")  # Greek's mark is typed as a semicolon
_SUM = re.compile(r"\d ?[+*^×÷=] ?\(?[\da-z]|\d[a-z] ?[-+=]|\d [-x/] \d|\\[a-z]{3,}\{|\\[(\[]")
_WORKING = re.compile(r"\d[^\n=]{0,30}?(?:[-+*/^×÷%]| x |\\[a-z]+)[^\n=]{0,30}?\d[^\n=]{0,30}= ?\W{0,3}\d")
_RESULT = re.compile(r"\d[^\n=]{0,60}=")  # unlike a setting or an assignment
_WORD = regex.compile(r"\p{Han}{1,2}|[^\W\d_\p{Han}]+")
_FENCE = re.compile(r"\A```\w*\n|\n```\Z")


def edges(asked: str) -> str:
    return asked if len(asked) <= 2 * EDGE else f"{asked[:EDGE]} {asked[-EDGE:]}"


@lru_cache(maxsize=16)  # the server asks about one request several times
def numbers_of_sum(text: str) -> frozenset[str] | None:
    """The numbers that a request's `edges` give, if it has a formula, or a question mark and two numbers."""
    numbers = NUMBER.findall(text)
    return frozenset(numbers) if (len(numbers) > 1 and QUESTION.search(text)) or _SUM.search(text) else None


def _quoted(stated: str | None) -> str | None:
    """The reply, if all of it was taken as the statement."""
    return stated[1:-1] if stated and stated[0] + stated[-1] == "“”" else None


def _is_long(reply: str) -> bool:
    return len(reply) > SHORT_REPLY or reply.count("\n") > 1


def _is_worked_out(stated: str, text: str) -> bool:
    """Whether a value follows in one step from the numbers before it, as in "9 eggs at $2 each make $18"."""
    if (value := as_number(stated)) is None or abs(value) > 1e300:
        return False
    numbers: list[float] = []
    for number in NUMBER.findall(text[-EDGE:])[-_OPERANDS - 1 : -1]:
        with suppress(ValueError):
            numbers.append(float(number.replace(",", "")))
    results = [each for a, b in permutations(numbers, 2) if b for each in (a + b, a - b, a * b, a / b)]
    totals = [*accumulate(reversed(numbers))][2:]
    return value not in (0, 1) and any(isclose(result, value) for result in results + totals)


def _as_json(reply: str) -> str | None:
    with suppress(ValueError):
        value = loads(_FENCE.sub("", reply))
        if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(v, dict | str) for v in value)):
            return dumps(value)
    return None


@dataclass(frozen=True)
class Open(Maths):
    """As maths where a reply marks its answer, works it out, or says no more than it.

    Any other reply may only happen to end in a number, so it states its whole text, in quotation marks.
    """

    asked: str = field(default="", repr=False)

    @cached_property
    def _numbers(self) -> frozenset[str] | None:
        return numbers_of_sum(edges(self.asked))

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        found, reply = read_reply(reply, truncated=truncated), reply.strip()
        is_sum = self._numbers is not None
        if not is_sum and re.fullmatch(r"0\d+", found.stated or ""):  # a code, such as 02134
            return Extraction(found.stated, stated=f"“{found.stated if is_marked(reply) else reply}”")
        if truncated or (found.value is not None and is_marked(reply)):
            return found
        if as_json := _as_json(reply):
            return Extraction(as_json, stated=f"“{as_json}”")
        if self._is_working(found, reply):
            return found
        if _is_long(reply) and not is_sum:
            return Extraction(reply, stated=f"“{reply}”")
        if found.stated is None or (not _is_long(reply) and self._is_answer(found, reply)):
            return found
        return Extraction(found.value, stated=f"“{reply}”")

    def _is_working(self, found: Extraction, reply: str) -> bool:
        """Whether a reply calculates. One that ends in a program only holds numbers."""
        if self._numbers is None:
            return "```" not in reply and bool(_WORKING.search(reply[-EDGE:]))
        equates = "=" in reply and (_SUM.search(edges(self.asked)) or _RESULT.search(edges(reply)))
        return not reply.endswith("```") and bool(
            equates or _is_worked_out(found.stated or "", f"{self.asked} {reply}")
        )

    def _is_answer(self, found: Extraction, reply: str) -> bool:
        """Whether a short reply is there to give the value that it ends in."""
        stated = found.stated or ""
        if isinstance(read(stated), Words) or plain_words(stated) == plain_words(reply) or read(reply) == read(stated):
            return True
        if self._numbers is None or found.value in self._numbers:
            return False
        asked = edges(self.asked).casefold()
        return sum(word not in asked for word in {*_WORD.findall(reply.casefold())}) <= _OWN_WORDS

    async def group(self, stated: Sequence[str | None]) -> list[str | None]:
        """Whole replies agree with those of the same words, and with an answer that another marks or works out."""
        votes = await labels([None if _quoted(text) else text for text in stated])
        wholes = sorted({whole for whole in map(_quoted, stated) if whole})
        values = {whole: self.read(whole).value or whole for whole in wholes}
        wordings = {whole: whole if _as_json(whole) else plain_words(whole) for whole in wholes}
        rivals = Counter(value for value, _ in {(values[whole], wordings[whole]) for whole in wholes})
        first: dict[str, str] = {}
        found: dict[str | None, str] = {}
        for whole, value in values.items():
            found[whole] = first.setdefault(wordings[whole], value if value in votes or rivals[value] == 1 else whole)
        return [found.get(_quoted(text), vote) for text, vote in zip(stated, votes, strict=True)]

    def votable(self, stated: Sequence[str | None] = ()) -> bool:
        """Not once every reply has turned out to be free text."""
        wholes = map(_quoted, stated)
        return not stated or self._numbers is not None or not all(w and _is_long(w) and not _as_json(w) for w in wholes)
