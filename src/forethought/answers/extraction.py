"""Finding the answer that a reply commits to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from forethought.answers.abstention import EMPTY, NOT_FOUND, TIMED_OUT, TRUNCATED, Abstains
from forethought.answers.choices import chosen, option_forms
from forethought.answers.conclusions import ENDING, closing_sentences, conclusion
from forethought.answers.forms import MAX_DEPTH, Equation, Expression, read
from forethought.answers.markers import WITHDRAWAL, Mark, labelled, last_box
from forethought.answers.notation import split_outside_brackets
from forethought.answers.quantities import Quantity, bare_quantity, read_quantity
from forethought.answers.statements import is_sentence, is_wordy, refuse_second_guess, stated_value
from forethought.answers.units import split_unit

_THINKING = "think|thinking|thought|reasoning|scratchpad"
_OPENS_THINKING = re.compile(rf"<(?:{_THINKING})>|\[THINK\]|<\|channel\|>analysis", re.IGNORECASE)
_CLOSES_THINKING = re.compile(rf"</(?:{_THINKING})>|\[/THINK\]|<\|channel\|>final<\|message\|>", re.IGNORECASE)
_NOISE = re.compile(r"<<[^<>\n]{1,200}>>|<\|\w{1,30}\|>|</?(?:s|b|strong|em|p|output|solution)>")
_TERMINAL_CODES = re.compile(r"\x1b\[[\d;]*[A-Za-z]|\0")
_ANY_MARKER = re.compile(r"nswer|####|\\boxed|\nA:")
_NEXT_QUESTION = re.compile(r"\n(?:Q|Question|Problem):")


@dataclass(frozen=True)
class Extraction:
    value: str | None
    abstained: str | None = None
    stated: str | None = None  # the value with its unit or its variable: "40 cm", where `value` is "40"

    @property
    def timed_out(self) -> bool:
        return self.abstained == TIMED_OUT


def extract(text: str, choices: Sequence[str] = (), *, truncated: bool = False) -> Extraction:
    """The answer in a model's reply, or the reason why it has none. With `choices`, the answer is a letter."""
    if truncated:
        return Extraction(None, TRUNCATED)
    try:
        reply = _reply(text)
        if choices:
            letter = chosen(reply, option_forms(choices))
            return Extraction(letter, stated=letter)
        stated = _marked(reply) or conclusion(closing_sentences(reply))
        if stated.count("{") - stated.count("}") > MAX_DEPTH:
            raise Abstains(NOT_FOUND)
        return Extraction(_bare(stated), stated=stated)
    except Abstains as reason:
        return Extraction(None, TIMED_OUT if text.count("{") - text.count("}") > MAX_DEPTH else str(reason))


@lru_cache(maxsize=1024)
def gold_answer(gold: str) -> str:
    """The gold itself, or its marked answer if it is a worked solution."""
    if "####" in gold or "\\boxed" in gold or "\n" in gold or "answer is" in gold:
        try:
            return _marked(_NOISE.sub("", gold)) or gold
        except Abstains:
            pass
    return gold


def _reply(text: str) -> str:
    """What the model says to the user: not its thinking, nor a further question that it goes on to invent."""
    if "\x1b" in text or "\0" in text:
        text = _TERMINAL_CODES.sub("", text)
    if "<" in text or "THINK]" in text:
        *thinking, text = _CLOSES_THINKING.split(text)
        if thinking and not text.strip() and len(before := _OPENS_THINKING.split(thinking[0])) > 1:
            text = before[0]
        if _OPENS_THINKING.search(text) and "<answer>" not in text:
            raise Abstains(TRUNCATED)
        text = _NOISE.sub("", text)
    if (question := _NEXT_QUESTION.search(text)) and _ANY_MARKER.search(text, 0, question.start()):
        text = text[: question.start()]
    if not text.strip():
        raise Abstains(EMPTY)
    return text.strip()


def _marked(reply: str) -> str | None:
    """The last answer that is marked as one and not taken back."""
    box = last_box(reply)
    for mark in labelled(reply):
        if box and mark.start < box.end:
            break
        value = _labelled_value(mark, reply)
        # After a box, "the answer is about 0.33" and "the answer is a prime" are remarks on it.
        if value and not (box and (is_wordy(value) or re.match(r"\W*(?:about|approx|roughly)", mark.text))):
            return _unless_withdrawn(value, mark, reply)
    return _unless_withdrawn(box.text, box, reply) if box else None


def _labelled_value(mark: Mark, reply: str) -> str | None:
    if mark.text.endswith("?") and re.search(r"\d", mark.text):
        return None
    value = stated_value(mark.text)
    if value is None or not is_wordy(value):
        return value
    rest = reply[mark.end :].strip()
    if not rest and is_sentence(value):
        return conclusion(closing_sentences(mark.text))
    # A label that is followed by a paragraph opens the working. It does not give the result.
    is_working = is_sentence(value) or (len(value.split()) > 3 and re.search(r"\d", rest))
    return None if is_working else value


def _unless_withdrawn(value: str, mark: Mark, reply: str) -> str:
    afterwards = (reply[mark.end :] if mark.exact else mark.text + reply[mark.end :])[-ENDING:]
    if len(afterwards) < 12:
        return value
    refuse_second_guess(value, afterwards)
    if withdrawal := WITHDRAWAL.search(afterwards):
        correction = conclusion(closing_sentences(afterwards[withdrawal.start() :]))
        if is_wordy(correction) and not is_wordy(value):
            raise Abstains(NOT_FOUND)
        return correction
    return value


def _bare(stated: str) -> str:
    if stated.isdecimal():
        return stated
    form = read(stated)
    if (
        isinstance(form, Equation)
        and isinstance(form.right, Quantity)
        and (form.is_assignment or stated.count("=") > 1)
    ):
        form = form.right
    result = split_outside_brackets(stated, "=")[-1]
    if isinstance(form, Quantity) and read_quantity(result):
        return bare_quantity(result)
    amount = split_unit(result)[0]
    # The degree sign of "\cos 15°" is no unit of the whole.
    return amount if isinstance(form, Expression) and read(amount) == Expression(form.latex) else stated
