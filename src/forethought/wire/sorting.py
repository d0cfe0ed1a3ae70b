"""Whether a request in plain text has an answer to vote on. Its shape and its first reply tell, in any language."""

import json
import re
from contextlib import suppress

from forethought.answers.extraction import is_marked
from forethought.records import Branch

EDGE = 1500  # characters at each end of a request that are read
SHORT_ANSWER, SHORT_REPLY = 40, 200  # characters

_NUMBER = re.compile(r"\d++(?:[.,]\d+)*+(?!-[^\W\d])")  # not the 4 of "a 4-line poem"
_QUESTION = re.compile("[?？؟]")
_LATEX = re.compile(r"(?<![\w:])\\(?:[a-z]{3,}\{|[(\[])|(?<![\w$])\$[^$\s](?:[^$\n]{0,200}[^$\s])?\$(?![\w$])")
_SUM = re.compile(r"\d ?[+*/^×÷=] ?\(?\d|\d [-x] \d")
_OPTIONS = re.compile(r"^\(?A[).] .*\n+\(?B[).] ", re.MULTILINE)


def is_problem(asked: str) -> bool:
    """Whether it has lettered options, a formula, or a question mark with two numbers."""
    text = _edges(asked)
    if "```" in text:
        return False
    if _OPTIONS.search(text) or _LATEX.search(text):
        return True
    return bool(_QUESTION.search(text) and (len(_NUMBER.findall(text)) > 1 or _SUM.search(text)))


def longest_answer(asked: str) -> int | None:
    """The length past which a streamed reply is taken for prose, and sent on. Working on numbers may have any."""
    text = _edges(asked)
    if is_problem(text) or _NUMBER.search(text):
        return None
    return SHORT_REPLY if _QUESTION.search(text) else SHORT_ANSWER


def is_prose(value: str) -> bool:
    return len(value) > SHORT_ANSWER and 2 * sum(map(str.isalpha, value)) > len(value) and not _LATEX.search(value)


def has_answer(asked: str, reply: Branch) -> bool:
    """Whether a reply, once read, is an answer that others could agree with, and not free text."""
    text, value = reply.text.strip(), reply.value
    if value is None or text.endswith(("?", "？", "؟")):
        return False
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(value), dict):
            return True
    if len(text) <= SHORT_ANSWER and "\n" not in text and not text.endswith(("!", "！")):
        return True
    return "```" not in text and not is_prose(value) and (is_marked(text) or _concludes(_edges(asked), text, value))


def _concludes(asked: str, text: str, value: str) -> bool:
    """Whether a reply was written to arrive at this value, and does not merely end in it."""
    is_short = len(text) <= SHORT_REPLY and text.count("\n") < 2
    if not _NUMBER.search(value):
        return bool(is_short and _QUESTION.search(asked) and not value.islower() and value != text)
    given = _NUMBER.findall(asked)
    if re.search(rf"=\W{{0,3}}{re.escape(value)}", text[-EDGE:]):
        return bool(given or _QUESTION.search(asked))
    return value not in given and is_problem(asked) and (is_short or not set(given).isdisjoint(_NUMBER.findall(text)))


def _edges(text: str) -> str:
    return f"{text[:EDGE]} {text[-EDGE:]}" if len(text) > 2 * EDGE else text
