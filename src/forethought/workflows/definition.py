"""What a user writes: steps, the function that calls them, and how to score and to search it."""

import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from forethought.answers import Kind
from forethought.errors import InputError, suggest
from forethought.records import Answer, Question
from forethought.workflows.saved import Setup, step_settings

F = TypeVar("F", bound=Callable[..., Any])
ModelChoice = str | Mapping[str, Any]

# How a step reaches the run that it is part of. It is set only while a workflow's function is running.
CALLER: ContextVar[Callable[["Step", str], Any]] = ContextVar("forethought_caller")

_NAME = re.compile(r"\w[\w -]{0,59}")
BRACES = re.compile(r"\{([^\W\d]\w*)\}")
FIELD = re.compile(r"(?<![\w}^\\])" + BRACES.pattern)  # the braces of \frac{a}{b} and x^{n} are not fields


class Reply(str):
    """What a step gives: its text, which also knows the short answer in it."""

    answer: Answer
    kind: Kind  # by which `answer` was read

    @property
    def value(self) -> str | None:
        """The answer that the text states, the vote chose or the program computed; `None` without one."""
        return self.answer.value

    @property
    def thinking(self) -> str:
        return (self.answer.winner or self.answer.branches[0]).thinking

    @property
    def is_cut_off(self) -> bool:
        return self.value is None and all(branch.finish == "length" for branch in self.answer.branches)


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    """One use of a model. Call it with its prompt's fields, and await the call in an `async` workflow."""

    name: str
    prompt: str
    system: str | None
    instruction: str | None
    answers: bool
    optional: bool
    original: Setup

    def __call__(self, /, **fields: object) -> Any:
        if (caller := CALLER.get(None)) is None:
            raise InputError(
                f"Step {self.name!r} was called outside a run of its workflow. Run the file with --strategy or "
                "`forethought optimize`. For steps at once, use an async function and asyncio.gather, not threads."
            )
        return caller(self, self._fill(fields))

    @property
    def wording(self) -> str:
        """What the optimiser may rewrite: its instruction, or without one its system message."""
        return self.instruction or self.system or ""

    def says_wording(self, settings: Mapping[str, Any]) -> bool:
        """Whether the model is told `wording` under these settings. A strategy has an instruction of its own."""
        return "strategy" not in settings or bool(self.system and not self.instruction)

    def reworded(self, wording: str | None) -> "Step":
        if wording is None:
            return self
        return (
            replace(self, system=wording)
            if self.system and not self.instruction
            else replace(self, instruction=wording)
        )

    def _fill(self, fields: Mapping[str, object]) -> str:
        known = BRACES.findall(self.prompt)
        if unknown := [name for name in fields if name not in known]:
            raise InputError(f"The prompt of step {self.name!r} has no {{{unknown[0]}}}. {suggest(unknown[0], known)}")
        if missing := [name for name in FIELD.findall(self.prompt) if name not in fields]:
            raise InputError(f"Step {self.name!r} was called without {missing[0]}=, which its prompt needs.")
        return BRACES.sub(lambda found: str(fields.get(found[1], found[0])), self.prompt).strip()


@dataclass(frozen=True, slots=True)
class Exact:
    gold: str


@dataclass(frozen=True, slots=True)
class Judge:
    reference: str | None
    settings: Mapping[str, Any]
    rubric: str | None = field(default=None, repr=False)


class Workflow:
    """Holds a function, the model steps that it calls, and what the optimiser needs to improve it."""

    def __init__(self, name: str) -> None:
        self.name = _checked(name, "workflow")
        self.steps: dict[str, Step] = {}
        self.function: Callable[..., Any] | None = None
        self.loader: Callable[[], Any] | None = None
        self.scorer: Callable[..., Any] | Exact | Judge | None = None
        self.choices: dict[str | None, dict[str, list[Any]]] = {}  # by step; `None` is every step

    def step(
        self,
        name: str,
        prompt: str,
        *,
        system: str | None = None,
        instruction: str | None = None,
        answers: bool = False,
        optional: bool = False,
        **settings: Any,
    ) -> Step:
        """Declare a step. `prompt` holds {fields}, and `settings` are its own model, sampling or strategy.

        `instruction` follows the prompt, unless a strategy puts its own there. With `answers`, the step ends in a
        short answer, so the optimiser may make it a vote or a program. An `optional` one may be left out, and gives "".
        """
        if _checked(name, "step") in self.steps:
            raise InputError(f"{self.name} has two steps called {name!r}. Rename one.")
        original = Setup(settings=step_settings(settings))
        self.steps[name] = Step(
            name, prompt, system, instruction, answers or "strategy" in settings, optional, original
        )
        return self.steps[name]

    def main(self, function: F) -> F:
        """Register the workflow's function. Its parameters are filled from an example's fields of the same names."""
        self.function = function
        return function

    def data(self, loader: F) -> F:
        """Register a function that returns the examples: train, validation (or `None`) and test."""
        self.loader = loader
        return loader

    def evaluator(self, function: F) -> F:
        """Register a function that scores `output`, given any of an example's fields. Higher is better, from 0.

        It may call steps, and may return a pair: the score, and words that say what was wrong.
        """
        self.scorer = function
        return function

    def exact(self, gold: str) -> None:
        """Score 1 where the output's answer equals the one in this field, and otherwise 0."""
        self.scorer = Exact(gold)

    def judge(self, reference: str | None = None, *, rubric: str | None = None, **settings: Any) -> None:
        """Have a model mark the output from 0 to 10: against the field `reference`, by a `rubric`, or both."""
        if not (reference or (isinstance(rubric, str) and rubric.strip())):
            raise InputError(
                "A judge needs something to mark by. Give it a reference field, a rubric in words, or both."
            )
        self.scorer = Judge(reference, step_settings(settings), rubric)

    def search(
        self,
        step: str | None = None,
        *,
        models: Sequence[ModelChoice] | None = None,
        strategies: Sequence[ModelChoice] | None = None,
        reasoning: Sequence[str] | None = None,
        demonstrations: Sequence[int] | None = None,
    ) -> None:
        """Say what the optimiser may try at one step, or at all. The step as it was written is always a choice."""
        if step is not None and step not in self.steps:
            raise InputError(f"{self.name} has no step {step!r}. {suggest(step, self.steps)}")
        given = {"models": models, "strategies": strategies, "reasoning": reasoning, "demonstrations": demonstrations}
        for name, values in given.items():
            if values is not None:
                if not isinstance(values, list | tuple):
                    raise InputError(f"{name} cannot be {values!r}: it should be a list of choices.")
                self.choices.setdefault(step, {})[name] = list(values)

    @property
    def entry(self) -> Callable[..., Any]:
        if self.function is None or not self.steps:
            raise InputError(f"Workflow {self.name} needs a step from .step(), and a function marked with @....main.")
        return self.function

    @property
    def original(self) -> dict[str, Setup]:
        return {name: step.original for name, step in self.steps.items()}


def parameters(function: Callable[..., Any]) -> dict[str, bool]:
    """A function's named parameters, and whether each must be given."""
    found = inspect.signature(function).parameters.values()
    return {p.name: p.default is p.empty for p in found if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}


def needed_inputs(workflow: Workflow) -> list[str]:
    """Its parameters that have no default, or else its first."""
    named = parameters(workflow.entry)
    if not named:
        raise InputError(f"Workflow {workflow.name} takes nothing. Give its function a parameter for the question.")
    return [name for name, required in named.items() if required] or list(named)[:1]


def inputs_in(question: Question, workflow: Workflow) -> dict[str, Any]:
    """A workflow with several inputs takes them by name, or from a question that is a JSON object."""
    needed, given = needed_inputs(workflow), question.inputs
    if not given and len(needed) == 1:
        return {needed[0]: question.with_options}
    with suppress(ValueError, RecursionError):
        given = given or json.loads(question.text)
    if not (given and isinstance(given, Mapping)):
        example = json.dumps(dict.fromkeys(needed, "..."))
        raise InputError(f"Workflow {workflow.name} takes {', '.join(needed)}. Give them by name, as in {example}.")
    named = parameters(workflow.entry)
    if unknown := [str(name) for name in given if name not in named]:
        raise InputError(f"Workflow {workflow.name} has no input {unknown[0]!r:.80}. {suggest(unknown[0], named)}")
    if missing := [name for name, required in named.items() if required and name not in given]:
        raise InputError(f"Workflow {workflow.name} also needs {', '.join(missing)}. Give every input by name.")
    return dict(given)


def as_text(inputs: Mapping[str, Any]) -> str:
    """Inputs as a model is shown them."""
    return "\n".join(f"{name}: {value}" if len(inputs) > 1 else str(value) for name, value in inputs.items())


def _checked(name: str, kind: str) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise InputError(f"A {kind} cannot be called {name!r}. Use up to 60 letters, digits, spaces and dashes.")
    return name
