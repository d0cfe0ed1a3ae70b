"""Whether a request in plain text has an answer to vote on. Its shape and its first reply tell, in any language."""

import json
import re
from contextlib import suppress
from unicodedata import east_asian_width

from forethought.answers.extraction import is_marked
from forethought.answers.open import EDGE, NUMBER, QUESTION, SHORT_REPLY, edges, numbers_of_sum
from forethought.records import Branch

SHORT_ANSWER = 40  # characters, of which a Chinese, Japanese or Korean one counts as two

_MEASURE = re.compile(r"\d++-(?=[^\W\d])")  # the 4 of "a 4-line poem"
_LATEX = re.compile(r"(?<![\w:])\\(?:[a-z]{3,}\{|[(\[])|(?<![\w$])\$[^$\s](?:[^$\n]{0,200}[^$\s])?\$(?![\w$])")
_OPTIONS = re.compile(r"^\(?A[).] .*\n+\(?B[).] ", re.MULTILINE)


def is_problem(asked: str) -> bool:
    """Whether it has lettered options or LaTeX, or is a sum with a question mark."""
    text = _read(asked)
    if "```" in text:
        return False
    is_sum = QUESTION.search(text) and numbers_of_sum(text) is not None
    return bool(is_sum or _OPTIONS.search(text) or _LATEX.search(text))


def longest_answer(asked: str) -> int | None:
    """The length past which a streamed reply is taken for prose, and sent on. Working on numbers may have any."""
    if NUMBER.search(text := _read(asked)) or is_problem(asked):
        return None
    return SHORT_REPLY if QUESTION.search(text) else SHORT_ANSWER


def is_prose(value: str) -> bool:
    return not _is_few_words(value) and 2 * sum(map(str.isalpha, value)) > len(value) and not _LATEX.search(value)


def has_answer(asked: str, reply: Branch) -> bool:
    """Whether a reply, once read, is an answer that others could agree with, and not free text."""
    text, value = reply.text.strip(), reply.value
    if value is None or QUESTION.match(text, len(text) - 1):
        return False
    with suppress(ValueError, RecursionError):
        if value.startswith(("{", "[")) and isinstance(json.loads(value), dict | list):
            return True
    if _is_few_words(text) and "\n" not in text and not text.endswith(("!", "！")):
        return True
    return "```" not in text and not is_prose(value) and (is_marked(text) or _concludes(asked, text, value))


def _concludes(asked: str, text: str, value: str) -> bool:
    """Whether a reply was written to arrive at this value, and does not merely end in it."""
    is_short = len(text) <= SHORT_REPLY and text.count("\n") < 2
    given, is_question = NUMBER.findall(_read(asked)), QUESTION.search(_read(asked))
    if not NUMBER.search(value):
        return bool(is_short and is_question and not value.islower() and value != text)
    if any(value in after[: len(value) + 3] for after in text[-EDGE:].split("=")[1:]):
        return bool(given or is_question)
    return value not in given and is_problem(asked) and (is_short or not set(given).isdisjoint(NUMBER.findall(text)))


def _is_few_words(text: str) -> bool:
    return len(text) <= SHORT_ANSWER and sum(1 + (east_asian_width(each) == "W") for each in text) <= SHORT_ANSWER


def _read(asked: str) -> str:
    return _MEASURE.sub("", edges(asked))
