"""A model as the judge of an output, and the test that it must pass before a search relies on it."""

import json
import math
import random
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from forethought.answers import Maths
from forethought.errors import InputError
from forethought.model import Prompt, Sample, Sampling
from forethought.records import Question
from forethought.sampler import Sampler
from forethought.scorers import Candidate, NoScore, Scorer
from forethought.settings import Settings
from forethought.strategies.draws.draw import can_begin, sampling_for
from forethought.strategies.prompts import Template

TOP_MARK = 10
ALTERNATIVES = 20  # tokens whose probabilities are read at the mark. No provider gives more
WORTH_ASKING = 0.01  # the chance of an unwritten 1 from which a further call asks whether it would have become 10

_MARKING = (
    "Mark an attempt at a problem against the reference solution. Do not solve the problem yourself. "
    "Give 10 if the attempt reaches the reference's final answer by sound steps, and 0 if nothing in it is right. "
    "An attempt with another final answer, or with none, gets at most 4."
)
_FORM = 'Reply with one JSON object: {"score": <a whole number from 0 to 10>}'
_OPENING = '{"score":'
_OBJECT = re.compile(r'\{\s*"')
_AT_THE_MARK = re.compile(r'"score"\s*:\s*(?=\d)')
_NUMBER = re.compile(r"\d{1,18}")
# Without worked examples a small model gives full marks to anything: a problem, its reference, an attempt, the mark.
_WORKED = (
    ("What is 15% of 80?", "0.15 * 80 = 12. The answer is 12.", "80 / 15 is about 5.3. The answer is 5.3.", 0),
    ("Solve 4x = 2.", "Divide by 4. The answer is 1/2.", "x = 2 / 4. The answer is 0.5.", 10),
    ("How many edges has a cube?", "3 * 4 = 12. The answer is 12.", "4 + 4 + 4. The answer is 12.", 10),
    ("Find 2^5 - 1.", "32 - 1 = 31. The answer is 31.", "2^5 = 32, and 32 - 1 = 33. The answer is 33.", 0),
)


class MarkingJudge(Scorer):
    """Its score is a mark from 0 to 10, divided by 10. Where log-probabilities are given, it is the expected mark."""

    settings: Settings

    def __init__(self, settings: Settings, rubric: str | None = None) -> None:
        self.name, self.settings, self.rubric = f"judge {settings.model}", settings, rubric

    async def score(self, sampler: Sampler, candidate: Candidate) -> float:
        """Where the backend allows it, the JSON object is begun for the judge and ended after the number."""
        opening = _OPENING if can_begin(sampler.info) else ""
        sampling = replace(sampling_for(self.settings, sampler.info), logprobs=ALTERNATIVES)
        if opening:
            sampling = replace(sampling, max_tokens=8, stop=("}", ",", "\n"))
        worked = _WORKED if opening and not self.rubric else ()
        shots = [(self._asked(*texts), f"{_OPENING} {mark}}}") for *texts, mark in worked]
        asked = Question(self._asked(candidate.question.text, candidate.reference, candidate.text))
        prompt = Template("{question}", sampler.info.chats, None, opening).prompt(asked, shots)
        try:
            sample = await sampler.sample(prompt, sampling)
        except InputError as error:  # too long for the judge
            raise NoScore(str(error)) from None
        if (mark := read_mark(f"{opening}{sample.text}}}" if opening else sample.text)) is None:
            raise NoScore(f"The judge's reply holds no mark: {sample.text!r:.80}")
        return await _expected(sampler, prompt, sampling, sample, mark) / TOP_MARK

    def _asked(self, problem: str, reference: str | None, attempt: str) -> str:
        if self.rubric:
            shown = reference and f"Reference:\n{reference}"
            parts = [
                f"Mark an output by this rubric.\n{self.rubric}",
                f"Input:\n{problem}",
                shown,
                f"Output:\n{attempt}",
            ]
        else:
            wanted, given = (Maths().read(text).stated for text in (reference or "", attempt))
            ends = f"The reference's final answer: {wanted}\nThe attempt's final answer: {given or 'not stated'}"
            parts = [_MARKING, f"Problem:\n{problem}", f"Reference solution:\n{reference}", f"Attempt:\n{attempt}"]
            parts.append(wanted and ends)
        return "\n\n".join(filter(None, [*parts, _FORM]))


def read_mark(reply: str) -> float | None:
    """The score of the last JSON object in the reply that has one, if it is a number from 0 to 10."""
    for start in reversed([found.start() for found in _OBJECT.finditer(reply)][-20:]):
        with suppress(ValueError, RecursionError):
            found = json.JSONDecoder().raw_decode(reply, start)[0]
            if "score" in found:
                score = found["score"]
                return float(score) if type(score) in (int, float) and 0 <= score <= TOP_MARK else None
    return None


async def _expected(sampler: Sampler, prompt: Prompt, sampling: Sampling, sample: Sample, mark: float) -> float:
    """The mean of the marks that the judge might have written, or its own mark if their chances are unknown."""
    written = prompt.prefix + "".join(token.text for token in sample.logprobs)
    if not (found := [*_AT_THE_MARK.finditer(written)]) or not mark.is_integer():
        return mark
    place, before = 0, prompt.prefix
    while len(before + sample.logprobs[place].text) <= found[-1].end():
        place, before = place + 1, before + sample.logprobs[place].text
    chances = _chances(sample, place)
    if 1 in chances and TOP_MARK not in chances:  # many tokenizers write 10 as two tokens, so a 1 may begin it
        if mark in (1, TOP_MARK):
            goes_on = _chances(sample, place + 1).get(0, float(mark == TOP_MARK))
        elif prompt.prefix and chances[1] > WORTH_ASKING:
            further = await sampler.sample(
                replace(prompt, prefix=f"{_OPENING} 1"), replace(sampling, max_tokens=1, stop=())
            )
            goes_on = _chances(further, 0).get(0, 0.0)
        else:
            goes_on = float(mark > TOP_MARK / 2)
        chances |= {1: chances[1] * (1 - goes_on), TOP_MARK: chances[1] * goes_on}
    # A server's figures that leave out the very mark which was written say nothing of it.
    return sum(n * chance for n, chance in chances.items()) / sum(chances.values()) if chances.get(int(mark)) else mark


def _chances(sample: Sample, place: int) -> dict[int, float]:
    """Of each mark, as the token at this place."""
    chances: dict[int, float] = {}
    for token, logprob in sample.logprobs[place].top if place < len(sample.logprobs) else ():
        if re.fullmatch(r" ?([0-9]|10)", token):
            chances[int(token)] = chances.get(int(token), 0.0) + math.exp(logprob)
    return chances


def corruptions(reference: str, others: Sequence[str], by_rubric: bool) -> Iterator[tuple[str, str]]:
    """Outputs that a judge must mark below the reference itself, each with what was done to it."""
    answer = Maths().read(reference).value
    if other := next(
        (one for one in others if one != reference and (not answer or Maths().read(one).value != answer)), None
    ):
        yield "the references of other examples", other
    if by_rubric:  # which may have no concern with the answer
        words = reference.split()
        if len(set(words)) > 3:
            yield (
                "references with half their words, in disorder",
                " ".join(random.Random(0).sample(words, len(words) // 2)),
            )
    elif answer and (numbers := _NUMBER.findall(answer)):
        wrong = re.sub(rf"(?<!\d){numbers[-1]}(?!\d)", str(int(numbers[-1]) + 3), reference)
        if wrong != reference:
            yield "references with a wrong final answer", wrong
