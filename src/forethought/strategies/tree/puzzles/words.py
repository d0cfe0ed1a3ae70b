"""Any word problem, in free-form steps. No check exists, so the model judges the finished paths too."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from forethought.errors import InputError
from forethought.records import Exemplar, Question
from forethought.settings import PromptOptions, Settings
from forethought.strategies.draws.chain import CONCLUSION
from forethought.strategies.draws.draw import pick_exemplars
from forethought.strategies.tree.options import TreeOptions
from forethought.strategies.tree.puzzle import Ask, Puzzle

SHOTS = 2
STEP_TOKENS = 160

_SOLVE = 'Solve the last problem in short steps, one to a line. End with "The answer is" and the final answer.'
_LIST = "{problem}\n\nThe steps so far:\n{steps}\n\nList {count} different steps that could come next, one to a line."
_LIST_ENDS = ' A step that completes the solution says "The answer is" and the final answer.'
_VERDICT = "Is this work right, and on the way to the correct answer (sure, likely or impossible)?\nVerdict:"
_CONCLUDES = re.compile(r"(?i)\banswer is\b(?!:?\s*$)|\banswer\W{0,3}:\s*\S|\\boxed|####")
_STEP_END = r"[.\d)\]$%] *\n"  # a heading or a line that ends in a colon is not yet a step


@dataclass(frozen=True, slots=True)
class Work:
    steps: tuple[str, ...] = ()
    ended: bool = False


class WordProblem(Puzzle[Work]):
    beam = 3
    proposals = 3
    propose_by = "samples"
    max_depth = 10
    honours = ("exemplars", "num_fewshot")

    @classmethod
    def pose(cls, question: Question, settings: Settings, exemplars: Sequence[Exemplar] | None) -> Self:
        return cls(question, settings, exemplars)

    def __init__(self, question: Question, settings: Settings, exemplars: Sequence[Exemplar] | None) -> None:
        if question.kind.whole_reply:
            raise InputError(
                f"A tree search cannot give a {question.kind.name} answer. Use the strategy vote or adaptive."
            )
        self.goal, self.kind = question.with_options, question.kind
        self._depth = settings[TreeOptions].max_depth or self.max_depth
        shots = pick_exemplars(exemplars, question, settings[PromptOptions].num_fewshot, SHOTS)
        # Every ask begins with these words and then the path, so a child is computed from where its parent ended.
        self._request = "\n\n".join([_SOLVE, *map(_worked, shots), f"Problem: {self.goal}"])

    def start(self) -> Work:
        return Work()

    def propose(self, state: Work, count: int) -> Ask:
        so_far = _lines(state.steps)
        if self._must_conclude(state):
            return Ask(self._request, so_far + CONCLUSION, 48, (), r"\S *\n|\S\.\s", True, True, "the final answer")
        if count > 1:
            request = _LIST.format(problem=self.goal, steps=self.show(state) or "None yet.", count=count)
            return Ask(request + _LIST_ENDS, "1.", STEP_TOKENS * count)
        stop = ("\nProblem:",)
        return Ask(self._request, so_far, STEP_TOKENS, stop, _STEP_END, whole=True, wants="the next step only")

    def apply(self, state: Work, step: str) -> Work:
        step = step.strip()
        if self._must_conclude(state) and step and not _CONCLUDES.search(step):
            step = f"{CONCLUSION} {step}"
        if step in state.steps:
            raise ValueError("it repeats an earlier step")
        if not (step or state.steps):
            raise ValueError("the reply is empty")
        if not step:
            return Work(state.steps, ended=True)
        return Work((*state.steps, step), ended=bool(_CONCLUDES.search(step)))

    def judge(self, state: Work) -> Ask:
        return Ask(self._request, _lines(state.steps) + _VERDICT)

    def finished(self, state: Work) -> bool:
        return state.ended

    def answer(self, state: Work) -> str | None:
        return self.kind.read(self.show(state)).value if state.ended else None

    def show(self, state: Work) -> str:
        return "\n".join(state.steps)

    def reasoning(self, state: Work) -> str:
        return self.show(state)

    def _must_conclude(self, state: Work) -> bool:
        return len(state.steps) + 1 >= self._depth


def _lines(steps: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in ("Steps:", *steps))


def _worked(exemplar: Exemplar) -> str:
    steps = exemplar.reasoning.strip().splitlines()
    if exemplar.answer and not _CONCLUDES.search(exemplar.reasoning):
        steps.append(f"{CONCLUSION} {exemplar.answer}.")
    return f"Problem: {exemplar.question}\n{_lines(steps)}".rstrip()
