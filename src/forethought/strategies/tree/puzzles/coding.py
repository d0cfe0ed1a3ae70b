"""Coding challenges: plan in steps, write the code, and run the challenge's own examples in the sandbox."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from forethought.errors import InputError
from forethought.records import Exemplar, Question
from forethought.sandbox import failure_of
from forethought.settings import PromptOptions, Settings
from forethought.strategies.draws.draw import pick_exemplars
from forethought.strategies.draws.program import ProgramOptions
from forethought.strategies.tree.options import TreeOptions
from forethought.strategies.tree.puzzle import Ask, Puzzle
from forethought.strategies.tree.puzzles.source import find_code, find_examples, find_stub, runs_an_assert

STEP_TOKENS = 80
TEST_SECONDS = 20.0  # for all the hidden tests of a problem

_PLAN = "Plan a solution to the last challenge in numbered steps, one short sentence each. Then write it in Python."
_WRITE = "Solve the last challenge in Python."
_LIST = "{challenge}\n\nThe plan so far:\n{steps}\n\nList {count} different steps that could come next, one to a line."
_VERDICT = "Will this {what} solve the challenge (sure, likely or impossible)?\nVerdict:"
_FENCE = "```python\n"
_CODE_ENDS = ("\n```", "\nif __name__")


@dataclass(frozen=True, slots=True)
class Draft:
    steps: tuple[str, ...] = ()  # none once there is code, so that the same code from two plans is one state
    code: str | None = None


class Challenge(Puzzle[Draft]):
    """All levels but the last are steps of the plan."""

    beam = 2
    proposals = 3
    propose_by = "samples"
    max_depth = 4
    keeps_failures = True  # an example in the challenge may itself be wrong
    honours = ("exemplars", "num_fewshot", "sandbox", "program_timeout")

    @classmethod
    def pose(cls, question: Question, settings: Settings, exemplars: Sequence[Exemplar] | None) -> Self:
        return cls(question, settings, exemplars)

    def __init__(self, question: Question, settings: Settings, exemplars: Sequence[Exemplar] | None) -> None:
        self._settings, self._stub = settings, find_stub(question.text)
        self._examples = find_examples(question.text, self._stub.name if self._stub else None)
        self.goal = f"Challenge:\n{_FENCE}{question.text}\n```" if self._stub else f"Challenge:\n{question.text}"
        shots = pick_exemplars(exemplars, question, settings[PromptOptions].num_fewshot) if exemplars else []
        self._problem = "\n\n".join([*map(_worked, shots), self.goal])
        self._request = f"{_PLAN}\n\n{self._problem}"

    def start(self) -> Draft:
        return Draft()

    def propose(self, state: Draft, count: int) -> Ask:
        if self._planned(state):
            return self._write(self._request, _plan(state.steps))
        if count > 1:
            request = _LIST.format(challenge=self.goal, steps="\n".join(state.steps) or "None yet.", count=count)
            return Ask(request, "1.", STEP_TOKENS * count)
        return Ask(self._request, f"{_plan(state.steps)}{len(state.steps) + 1}.", STEP_TOKENS)

    def apply(self, state: Draft, step: str) -> Draft:
        if self._planned(state):
            return self.read(step)
        if step in state.steps or step.startswith("```") or " " not in step:
            raise ValueError("not a new step of a plan")
        return Draft((*state.steps, step))

    def judge(self, state: Draft) -> Ask:
        if state.code is None:
            return Ask(self._request, _plan(state.steps) + _VERDICT.format(what="plan"))
        return Ask(self._request, f"{_FENCE}{state.code}\n```\n{_VERDICT.format(what='code')}")

    def finished(self, state: Draft) -> bool:
        return state.code is not None

    async def check(self, state: Draft) -> bool | None:
        if not self._examples or state.code is None:
            return None
        settings, tests = self._settings[ProgramOptions], "\n".join(self._examples)
        return await failure_of(state.code, tests, settings.sandbox, settings.program_timeout) is None

    def answer(self, state: Draft) -> str | None:
        return state.code

    def show(self, state: Draft) -> str:
        return state.code or "\n".join(state.steps)

    def attempt(self, *, reasoned: bool) -> Ask:
        if reasoned:
            return Ask(self._request, "Plan:\n1.", stop_regex=r"(?s)```.*?\n```", wants="the plan and the code")
        return self._write(f"{_WRITE}\n\n{self._problem}", "")

    def read(self, reply: str) -> Draft:
        return Draft(code=find_code(reply, self._stub))

    def gold_for(self, given: str | None) -> str | None:
        if given and not runs_an_assert(given):
            # Run as tests, a model solution or an uncalled test function would pass any code at all.
            raise InputError(
                "Its answer has no assert that would run. Give its hidden tests there as assert lines, "
                "or name them with --answer-column."
            )
        return given

    async def grade(self, answer: str, gold: str) -> bool:
        return await failure_of(answer, gold, self._settings[ProgramOptions].sandbox, TEST_SECONDS) is None

    def _planned(self, state: Draft) -> bool:
        return len(state.steps) + 1 >= (self._settings[TreeOptions].max_depth or self.max_depth)

    def _write(self, request: str, plan: str) -> Ask:
        """The stub is written out for the model, which would otherwise spend its tokens on copying the docstring."""
        opening = plan + _FENCE + (self._stub.text if self._stub else "")
        stop = (*_CODE_ENDS, "\nprint(", "\nassert ") if self._stub else _CODE_ENDS[:1]
        return Ask(request, opening, stop=stop, whole=True, wants="the whole code in one fenced block")


def _plan(steps: Sequence[str]) -> str:
    return "Plan:\n" + "".join(f"{number}. {step}\n" for number, step in enumerate(steps, 1))


def _worked(exemplar: Exemplar) -> str:
    plan = _plan(exemplar.reasoning.splitlines()) if exemplar.reasoning else ""
    return f"Challenge:\n{exemplar.question}\n{plan}{_FENCE}{exemplar.program or exemplar.answer}\n```"
