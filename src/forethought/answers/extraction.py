"""Finding the answer that a reply commits to."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from forethought import thinking
from forethought.answers.abstention import EMPTY, NOT_FOUND, TIMED_OUT, TRUNCATED, Abstains
from forethought.answers.choices import chosen, option_texts
from forethought.answers.conclusions import ENDING, closing_sentences, conclusion, refuse_conditional
from forethought.answers.forms import MAX_DEPTH, Expression, read, unnamed
from forethought.answers.languages import in_english
from forethought.answers.markers import WITHDRAWAL, Mark, labelled, last_box
from forethought.answers.notation import split_outside_brackets
from forethought.answers.quantities import Quantity, bare_quantity, read_quantity
from forethought.answers.statements import is_sentence, is_wordy, refuse_second_guess, stated_value
from forethought.answers.units import split_unit

_NOISE = re.compile(
    r"<<[^<>\n]{1,200}>>|<[|｜][\w▁]{1,30}[|｜]>|\x1b\[[\d;]*[A-Za-z]|\0|\[/INST\]|\[EOS\]"
    r"|</?(?:s|b|strong|em|p|output|solution|[be]os|pad|unk|eo[dt]|end_of_\w+|\w+:eos|turn\|)>"
)
_NEXT_TURN = re.compile(
    r"(?:<\|(?:im_start|start|start_header_id)\|>|<start_of_turn>|<\|turn>)user|<[|｜][Uu]ser[|｜]>|\[INST\]"
    r"|<\|endoftext\|>|\n\W{0,6}+(?:(?:User|USER|Human|Instruction)\**:|user\n)"
)
_NEXT_QUESTION = re.compile(
    r"(?:\n\W{0,6}+|\. \**)(?=[AEHINPQTYepq])(?:(?:Now,? )?"
    r"(?:[Yy]our turn|(?:[Tt]ry|Here's|Here is) (?:this|another|a new|a similar) (?:one|problem|question|exercise)\b)"
    r"|(?:(?:Next|New|Another) )?(?:Q|Input|Example(?= \d)|(?i:question|problem|exercise))"
    r"(?: ?#?\d+\b[.)]?)?(?:\**:|(?<=\d[.)])|[*\]]*\n))"
)
_ANSWERED = re.compile(r"(?i:answer)(?: is|\W{0,3}:)|#### ?\S*\d|\\boxed|\nA:|^\W*[A-J]\W*$")
_CONCLUDED = re.compile(r"\d[^\n?]{0,60}\.\W*$")
_GIVENS = re.compile(r"(?im)^\W{0,6}(?:given|known)\b[\w ]{0,20}\**:.*+(?:\n[ \t]*[-*•].*+)*+\s*\Z")
_STEP = re.compile(r"\bStep (\d+)\b")
# The commonest last line of all, which leaves nothing for the slower rules to decide.
_PLAIN = re.compile(r"(?:####|A:|Answer:|The answer is) (-?\d+(?:\.\d+)?)\.?")
_EXPLAINED = re.compile(r"[^\n:]{1,40}\n\W*(?:Explanation|Reasoning|Reason|Why|Working|Solution)\W{0,2}:")


@dataclass(frozen=True)
class Extraction:
    value: str | None
    abstained: str | None = None
    stated: str | None = None  # the value with its unit or its variable: "40 cm", where `value` is "40"

    @property
    def timed_out(self) -> bool:
        return self.abstained == TIMED_OUT


def extract(text: str, choices: Sequence[str] = (), *, truncated: bool = False) -> Extraction:
    """The answer in all that a model wrote, or the reason why it has none. With `choices`, the answer is a letter."""
    reply = thinking.reply_in(text)
    return read_reply(reply, choices, truncated=truncated or (not reply and thinking.unclosed(text)))


def read_reply(text: str, choices: Sequence[str] = (), *, truncated: bool = False) -> Extraction:
    """`extract`, for a reply whose thinking has been set aside already."""
    if truncated:
        return Extraction(None, TRUNCATED)
    try:
        reply = _reply(text)
        refuse_conditional(reply)
        if choices:
            letter = chosen(reply, option_texts(choices))
            return Extraction(letter, stated=letter)
        stated = _marked(reply) or conclusion(closing_sentences(reply))
        if stated.count("{") - stated.count("}") > MAX_DEPTH:
            raise Abstains(NOT_FOUND)
        return Extraction(bare(stated), stated=stated)
    except Abstains as reason:
        return Extraction(None, TIMED_OUT if text.count("{") - text.count("}") > MAX_DEPTH else str(reason))


def is_marked(text: str) -> bool:
    """Whether a reply boxes or labels its answer, which a label before a sentence with a number in it does not."""
    with suppress(Abstains):
        if (stated := _marked(reply := _reply(text))) is not None:
            if reply.removesuffix(".").endswith(f"answer is {stated}"):  # the commonest ending needs no second search
                return True
            marks = iter(() if last_box(reply) else filter(None, (stated_value(mark.text) for mark in labelled(reply))))
            first = next(marks, "")
            return first == stated or not is_sentence(first) or stated in marks
    return False


@lru_cache(maxsize=1024)
def gold_answer(gold: str) -> str:
    """The gold itself, or its marked answer if it is a worked solution."""
    if "####" in gold or "\\boxed" in gold or "\n" in gold or "answer is" in gold:
        with suppress(Abstains):
            return _marked(_NOISE.sub("", gold)) or gold
    return in_english(gold) if len(gold) < ENDING else gold


@lru_cache(maxsize=16)  # `is_marked` asks again about the reply that was just read
def _reply(text: str) -> str:
    """What the model says in answer, without a further question or turn that it goes on to invent."""
    text = in_english(_NOISE.sub("", _NEXT_TURN.split(text, maxsplit=1)[0]).strip() or _NOISE.sub("", text)).strip()
    if not text:
        raise Abstains(EMPTY)
    for question in islice(_NEXT_QUESTION.finditer(text), 3):
        before, after = text[: question.start() + 1], text[question.end() :]
        if _ANSWERED.search(before) or (_CONCLUDED.search(before) and not _restates(before, after)):
            return before.strip()
    return f"Answer: {text}" if _EXPLAINED.match(text) and not is_sentence(text.partition("\n")[0]) else text


def _restates(before: str, after: str) -> bool:
    """Whether the question between these is the one being solved: it follows what is given, or the steps go on."""
    step = _STEP.search(after)
    return bool(_GIVENS.search(before[-2000:]) or (step and step[1] != "1"))


@lru_cache(maxsize=16)
def _marked(reply: str) -> str | None:
    """The last answer that is marked as one and not taken back."""
    if plain := _PLAIN.fullmatch(reply, reply.rfind("\n") + 1):
        return plain[1]
    box = last_box(reply)
    for mark in labelled(reply, box.end if box else 0):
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


@lru_cache(maxsize=8192)
def bare(stated: str) -> str:
    """An answer without its unit or its variable."""
    if stated.isdecimal():
        return stated
    form, result = read(stated), split_outside_brackets(stated, "=")[-1]
    if isinstance(unnamed(form), Quantity) and read_quantity(result):
        return bare_quantity(result)
    amount = split_unit(result)[0]
    # The degree sign of "\cos 15°" is no unit of the whole.
    return amount if isinstance(form, Expression) and read(amount) == Expression(form.latex) else stated
