"""Rewriting a step's instruction from its failures, after GEPA (Agrawal et al., 2025).

As there, a parent is drawn from the versions that are best on some example, a model reflects on three of its failures,
and the rewrite is kept if it does better on the same batch. Here it then becomes one more choice of the search.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from forethought.errors import InputError, Refused
from forethought.optimizer.bench import Attempt, Bench
from forethought.optimizer.examples import Example
from forethought.optimizer.frontier import scores
from forethought.optimizer.journal import Trial
from forethought.optimizer.meter import Amount
from forethought.records import Question
from forethought.settings import Settings
from forethought.strategies.draws.draw import sampling_for
from forethought.strategies.prompts import Template
from forethought.workflows.definition import BRACES, FIELD, Workflow
from forethought.workflows.saved import Setup

FAILURES = 3  # that the model is shown
BATCH, MOST_EXAMPLES = 8, 24  # training examples are run in batches until there are enough failures
GOOD = 0.9  # of the top score. Anything less is a failure
EXCERPT = 1500  # characters of one text of a failure
LONGEST = 600  # tokens that a rewrite may add

_REFLECTING = """A program gives a language model the instruction below, and some of its results were poor.

<instruction>
{instruction}
</instruction>

{failures}

Work out what these failures have in common, and write a better instruction. Add the rules and the facts that would \
have prevented them, and that will help with other inputs too. Keep every field in braces, and all that is said about \
the form of the reply, word for word. Reply with the new instruction alone, between <instruction> and </instruction>."""
_WRAPPED = re.compile(r"<instruction>(.*?)(?:</instruction>|\Z)|\A\s*```\w*\n(.*)```\s*\Z", re.DOTALL)
# Quoted words, brackets and markers, a list of options, a scale, a heading in capitals, or words that ask for a form.
_FORM = re.compile(
    r"""["`{}<>\[\]]|(?<!\w)'\w|(,[^,]+){3}|(?-i:\b[A-Z]{2,}:)|\b(json|xml|yaml|csv|format|one of|yes or no)\b"""
    r"|[#*=|~]{2}|,[^,]+ or |\b\d+ ?(to|and|-) ?\d+\b|\b(first|last|final|new|own) line\b|\bfollowed by\b"
    r"|\b(end|finish|begin|start) with\b|\b(one|single) (word|line|number|integer|letter|label|sentence)\b"
    r"|\b(only|just) the\b|\b(number|label|letter|answer) (only|alone)\b"
    r"|\b(reply|respond|answer|return|output|say)\b.{0,80}\bor\b|\b(reply|respond) (with|as)\b|^[-*•] \S+( \S+){0,2}$"
    r"|\b(reply|respond|answer|return|output|give|write) (only|just|in)\b|\b(true/false|yes/no)\b"
    r"|\b(per line|separated?|markdown|bullet\w*|nothing else|no (explanation|other text))\b",
    re.IGNORECASE,
)
_HEADING = r"[^{}\n]*:[ \t]*"
_ITEM = r"[ \t]*(?:(?:\d+[.)]|[-*•]) )?[\w/'-]+(?: [\w/'-]+){0,2}(?:(?::| -) [^{}\n]+)?$"  # it may have a description
# Lines that stand or fall together: the labels to choose from, or what follows a heading that names a format.
_BLOCK = re.compile(
    rf"^(?=.*\b[Ff]ormat\b){_HEADING}(?:\n[^{{}}\n]+$)+|^(?:{_HEADING}\n)?{_ITEM}(?:\n{_ITEM})+", re.MULTILINE
)


def parent_among(trials: Sequence[Trial], draw: random.Random) -> Trial:
    """A complete trial, as likely as the number of validation examples on which none does better."""
    complete = [trial for trial in trials if trial.status == "complete"]
    table = [scores(trial.measures) for trial in complete]
    best = [max(column) for column in zip(*table, strict=True)]
    wins = [[score >= most for score, most in zip(row, best, strict=True)] for row in table]
    # One that is best only where another is too, and in fewer places, has nothing of its own to pass on.
    beaten = [any(other != row and all(map(bool.__ge__, other, row)) for other in wins) for row in wins]
    return draw.choices(complete, [0 if out else sum(row) for row, out in zip(wins, beaten, strict=True)])[0]


class Reflector:
    def __init__(self, settings: Settings, workflow: Workflow, bench: Bench) -> None:
        self.settings, self._workflow, self._bench = settings, workflow, bench

    def rewrite(
        self, name: str, setups: dict[str, Setup], train: Sequence[Example], top: float, index: int, held: Amount
    ) -> str | None:
        """A wording for this step that does better than the one in `setups` on some of `train`, or `None`."""
        attempts: list[Attempt] = []
        failures: list[Attempt] = []
        while len(failures) < FAILURES and (batch := train[:MOST_EXAMPLES][len(attempts) : len(attempts) + BATCH]):
            attempts += self._bench.run(self._workflow, setups, batch, held)
            reached = (attempt for attempt in attempts if any(call["step"] == name for call in attempt.calls))
            failures = [one for one in reached if one.measure.score is not None and one.measure.score < GOOD * top]
        if not failures:
            return None
        written = self._workflow.steps[name].wording
        present = setups[name].instruction or written
        worst = sorted(failures, key=lambda attempt: attempt.measure.score or 0)[:FAILURES]
        shown = "\n\n".join(_described(attempt, name, number) for number, attempt in enumerate(worst, 1))
        reply = self._ask(_REFLECTING.format(instruction=present, failures=shown), present, index, held)
        if (wording := preserving(written, reply)) in (None, present, written):
            return None
        changed = setups | {name: setups[name].model_copy(update={"instruction": wording})}
        again = self._bench.run(self._workflow, changed, train[: len(attempts)], held)
        before, after = (sum(scores([attempt.measure for attempt in some])) for some in (attempts, again))
        return wording if after > before else None

    def _ask(self, text: str, present: str, index: int, held: Amount) -> str:
        """The instruction in the model's reply, or "" if it gave none that is whole."""
        bench = self._bench
        with bench.sampler("reflection", held, self.settings) as sampler:
            sampling = sampling_for(self.settings, sampler.info)
            if not sampler.info.thinks:
                sampling = replace(sampling, max_tokens=LONGEST + len(present) // 3)
            prompt = Template.bare(sampler.info.chats, None).prompt(Question(text))
            try:
                sample = bench.wait(sampler.sample(prompt, sampling, index), held)
            except (InputError, Refused):  # too long for it
                return ""
        found = [*_WRAPPED.finditer(sample.text)]
        return "" if sample.finish != "stop" else (found[-1][1] or found[-1][2] or "") if found else sample.text


def preserving(written: str, rewrite: str) -> str | None:
    """The rewrite, and what it lost of the fields and the reply's form. `None` if it is empty or adds a field."""
    fields = set(BRACES.findall(written))
    if not (rewrite := rewrite.strip()) or set(FIELD.findall(rewrite)) - fields:
        return None
    sentences = _sentences(written)
    pieces = [piece.strip() for one in sentences for piece in FIELD.split(one)[::2]]
    # Beside a field, a few words are its heading or its quotation marks.
    of_form = [one for one in pieces if _FORM.search(one) and (one in sentences or len(one.split()) > 2)]
    groups = [of_form, *(_sentences(block[0]) for block in _BLOCK.finditer(written))]
    lost = [one for one in sentences if set(BRACES.findall(one)) - set(BRACES.findall(rewrite))]
    lost += [one for group in groups if not all(one in rewrite for one in group) for one in group]
    parts = (part for one in sentences for part in ([one] if one in lost else map(str.strip, FIELD.split(one)[::2])))
    return "\n\n".join(filter(None, [rewrite, "\n".join(part for part in parts if part in lost)]))


def _sentences(text: str) -> list[str]:
    return [one.strip() for one in re.split(r"\n|(?<=\D[.!?])\s+(?=[A-Z{])", text) if one.strip()]


def _described(attempt: Attempt, name: str, number: int) -> str:
    call = next(call for call in reversed(attempt.calls) if call["step"] == name)
    result = attempt.output.text if attempt.output else ""
    parts = {
        "Input": call["prompt"],
        "The model's reply": call.get("reply") or str(call.get("tool_calls", "")),
        "The program's final result": result != call.get("reply") and result,
        "Score": f"{attempt.measure.score:.3g}",
        "Feedback": attempt.measure.error or attempt.feedback,
    }
    return "\n".join([f"Failure {number}", *(f"{what}: {_excerpt(text)}" for what, text in parts.items() if text)])


def _excerpt(text: str) -> str:
    return text if len(text) <= EXCERPT else f"{text[: EXCERPT // 2]} [...] {text[-EXCERPT // 2 :]}"
