"""The model writes a program and the sandbox computes the answer: PAL (Gao et al., 2022), PoT (Chen et al., 2022).

The papers run programs in their own process. PoT lowers the odds of `#` in zero-shot prompts; we ban it.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase
from textwrap import indent
from typing import Annotated, Literal

from pydantic import Field

from forethought.answers import Maths
from forethought.errors import InputError
from forethought.model import ModelInfo, Prompt, Sample
from forethought.records import Branch, ProgramTrace, Question
from forethought.sampler import Sampler
from forethought.sandbox import arun_program, find_program, require_package, sandbox_identity
from forethought.settings import Options, Settings, setting
from forethought.settings.declaring import AnyCase, OneOrMany
from forethought.strategies.draws.chain import Direct
from forethought.strategies.draws.draw import Draw, can_begin, extended, pick_exemplars
from forethought.strategies.prompts import Template

QUOTED_CHARACTERS = 400  # of an error or a result, when it is shown to the model

FENCE = "```"
OPEN_FENCE = "```python\n"
_PAL_CHAT = "{question}\n\nWrite a Python function solution() that works out the answer and returns it."
_PAL_BASE = "Question: {question}\nA Python function solution() that returns the answer:"
_POT_CHAT = "{question}\n\nWrite Python code that works out the answer and stores it in the variable ans."
_POT_BASE = "Question: {question}\nPython code that stores the answer in ans:"
# With no exemplars, nothing else shows the model what a program should look like.
_POT_UNGUIDED = (
    "{question}\n\nWrite a short Python script that works out the answer, one named quantity to a line. "
    "Use SymPy for any equation, and read no input. Store the final answer in the variable ans."
)

_TABLES = "Each table is already a pandas DataFrame of that name."
_FILES = "Each file is in the working folder."
_PACKAGES = "You may import {names}."
_NO_FILES = (
    "Programs cannot read tables or files in the Monty sandbox. Use --sandbox kernel on Linux 5.13 or later, "
    "or --sandbox unconfined if you trust the programs."
)

_REPAIR = "That program fails with this error:\n{error}\nCorrect it, and give the whole program again."
_CHOOSE = "{question}\n\nA calculation gives {result}. Give the letter of the option that is closest to this result."


class ProgramOptions(Options):
    title, place = "Programs", 30
    advice = "It is for programs: --strategy pal or pot, or a vote with --draw pal, pot or mixed."

    repair: bool = setting(False, "Show a failed program's error to the model, and let it try once more.")
    sandbox: Annotated[Literal["auto", "kernel", "monty", "unconfined"], AnyCase] = setting(
        "auto", "Where programs run. unconfined is unsafe."
    )
    program_timeout: Annotated[float, Field(gt=0, le=86_400)] = setting(5.0, "Seconds that a program may run.")
    allow_package: Annotated[tuple[str, ...], OneOrMany] = setting(
        (), "A further installed package that programs may import. Repeatable."
    )


class Pal(Draw):
    """A function whose names and comments carry the reasoning."""

    name = "pal"
    options = (*Draw.options, ProgramOptions)
    usual_shots = 4

    def prepare(self) -> None:
        self.require(lambda example: example.program.strip(), "has no program", "a `program`")
        info, opening = self.info, OPEN_FENCE if can_begin(self.info) else ""
        self._template = Template(self.wording.prompt or self._instruction(), info.chats, self.wording.system, opening)
        self.stop_at(*self._template.stop)
        if opening:  # only a reply that was begun inside a fence is known to end at the next one
            self.stop_at(FENCE)
        self._options = self.settings[ProgramOptions]
        self._chooser = Direct(_for_choosing(self.settings, info), info, None)
        # A missing sandbox or package raises here, before any token is spent.
        self._in_monty = sandbox_identity(self._options.sandbox).startswith("monty")
        for package in self._options.allow_package:
            require_package(package, self._options.sandbox)

    def _instruction(self) -> str:
        return _PAL_CHAT if self.info.chats else _PAL_BASE

    def restyle(self, program: str) -> str:
        """This method's form of a built-in program."""
        body, _, result = program.rpartition("ans = ")
        return "def solution():\n" + indent(f"{body}return {result}", "    ")

    def _shots(self, question: Question) -> list[tuple[str, str]]:
        exemplars = pick_exemplars(self.exemplars, question, self.shots)
        builtin = self.exemplars is None
        return [(e.question, fenced(self.restyle(e.program) if builtin else e.program)) for e in exemplars]

    def prompt(self, question: Question) -> Prompt:
        return self._template_for(question).prompt(question, self._shots(question))

    def _template_for(self, question: Question) -> Template:
        """After each question, it says what a program will find."""
        if question.attachments and self._in_monty:
            raise InputError(_NO_FILES)
        found = [_TABLES if each.layout else _FILES for each in question.attachments]
        if packages := self._options.allow_package:
            found.append(_PACKAGES.format(names=", ".join(packages)))
        asked = "{question}\n\n" + " ".join(dict.fromkeys(found)) if found else "{question}"
        return replace(self._template, text=self._template.text.replace("{question}", asked))

    async def read(self, sampler: Sampler, question: Question, index: int, sample: Sample) -> Branch:
        text = whole_reply(self._template.opening, sample)
        branch = replace(self.unread(sample), text=text)
        return await self.execute(sampler, question, index, branch, program_in(text, sample))

    async def execute(
        self, sampler: Sampler, question: Question, index: int, branch: Branch, code: str | None
    ) -> Branch:
        """Give the branch the answer that `code` computes."""
        branch = await self._run(question, branch, code)
        if self._options.repair and branch.programs and branch.value is None:
            branch = await self._repair(sampler, question, index, branch)
        if question.choices and branch.value is not None:
            branch = await self._choose(sampler, question, index, branch, branch.value)
        return branch

    async def _run(self, question: Question, branch: Branch, code: str | None) -> Branch:
        if code is None:
            return replace(branch, abstained="truncated" if branch.finish == "length" else "no program")
        options, attachments = self._options, question.attachments
        result = await arun_program(
            code,
            timeout=options.program_timeout,
            sandbox=options.sandbox,
            attachments=attachments,
            packages=options.allow_package,
        )
        result.require_supported()
        value = None if result.error else result.text or None
        error = result.error or (None if value else "The program gives no result.")
        programs = (*branch.programs, ProgramTrace(code, result.output, error))
        return replace(branch, value=value, abstained="program failed" if error else None, programs=programs)

    async def _repair(self, sampler: Sampler, question: Question, index: int, branch: Branch) -> Branch:
        failed = branch.programs[-1]
        complaint = _REPAIR.format(error=str(failed.error)[-QUOTED_CHARACTERS:])
        attempt = (question.with_options, fenced(failed.code))
        prompt = self._template_for(question).prompt(
            Question(complaint, history=question.history), self._shots(question), [attempt]
        )
        if not sampler.fits(prompt):
            return branch
        sample = await sampler.sample(prompt, self.sampling, index)
        text = whole_reply(self._template.opening, sample)
        code = program_in(text, sample)
        return await self._run(question, extended(branch, f"{complaint}\n\n{text}", sample), code)

    async def _choose(self, sampler: Sampler, question: Question, index: int, branch: Branch, result: str) -> Branch:
        if letter := await plain_option(result, question.choices):
            return replace(branch, value=letter)
        shown = result[:QUOTED_CHARACTERS]
        asked = replace(question, text=_CHOOSE.format(question=question.text, result=shown))
        prompt = self._chooser.prompt(asked)
        if not sampler.fits(prompt):
            return replace(branch, value=None, abstained="no option chosen")
        sample = await sampler.sample(prompt, self._chooser.sampling, index)
        chosen = await self._chooser.read(sampler, asked, index, sample)
        branch = extended(branch, f"The program gives {shown}. {chosen.text}", sample)
        return replace(branch, value=chosen.value, abstained=None if chosen.value else "no option chosen")


class Pot(Pal):
    """A script without comments, which leaves its answer in `ans`."""

    name = "pot"

    def prepare(self) -> None:
        super().prepare()
        if self.shots == 0 and self.info.bans_text:
            # Unguided, a model does its arithmetic in comments and leaves the interpreter nothing to do.
            self.sampling = replace(self.sampling, banned=(*self.sampling.banned, "#"))

    def _instruction(self) -> str:
        if not self.info.chats:
            return _POT_BASE
        return _POT_UNGUIDED if self.shots == 0 else _POT_CHAT

    def restyle(self, program: str) -> str:
        return re.sub(r"(?m)^#.*\n", "", program)


async def plain_option(result: str, choices: Sequence[str]) -> str | None:
    """The letter of the one option that a result equals, or that it names by letter."""
    own, *others = await Maths().group([result, *choices])
    letters = ascii_uppercase[: len(choices)]
    equal = [letter for letter, other in zip(letters, others, strict=True) if other == own]
    matches = equal or [letter for letter in letters if result.strip("() ") == letter]
    return matches[0] if len(matches) == 1 else None


def fenced(code: str) -> str:
    return code.strip() if code.lstrip().startswith(FENCE) else f"{OPEN_FENCE}{code.rstrip()}\n```"


def whole_reply(opening: str, sample: Sample) -> str:
    """The reply, with the fence that it was begun with and the one that it was stopped at."""
    if opening and sample.finish == "stop" and FENCE not in sample.text:
        return fenced(sample.text)
    return opening + sample.reply


def program_in(text: str, sample: Sample) -> str | None:
    """Half a program may run and give a wrong answer, so a reply that was cut short must hold a closed block."""
    if sample.finish == "length":
        *closed, _ = text.split(FENCE)
        text = FENCE.join([*closed[: len(closed) // 2 * 2], ""])
    return find_program(text.strip())


def _for_choosing(settings: Settings, info: ModelInfo) -> Settings:
    """The user's prompt and stops are meant for programs. A reply of one letter is greedy and needs little room."""
    brief = {"temperature": 0.0, "max_tokens": None} if can_begin(info) else {}
    return settings.changed(prompt=None, num_fewshot=0, stop=(), stop_regex=None, force_answer=False, **brief)
