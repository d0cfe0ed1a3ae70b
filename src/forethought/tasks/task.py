"""A task is a list of problems and the rule that scores an answer to one."""

import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from forethought.answers import Verdict
from forethought.answers.texts import Whole
from forethought.errors import InputError
from forethought.records import QUESTION_LIMIT, Exemplar, Question
from forethought.tasks.answer_spec import AnswerSpec


@dataclass(frozen=True, slots=True)
class Problem:
    id: str
    question: Question
    gold: str | None = None
    difficulty: float | None = None
    parts: tuple[str, ...] = ()  # of a gold answer that has several
    tolerance: float = 0.0  # the absolute error that a number may have
    solution: str = ""  # as published, for use as a worked example


# Given an answer, the gold one and their problem.
Scorer = Callable[[str, str, Problem], Awaitable[Verdict]]


@dataclass(frozen=True)
class Task:
    name: str
    problems: Sequence[Problem] = field(repr=False)
    source: str  # a hub id or a file
    scorer: Scorer = field(repr=False)
    load_training: Callable[[], list[Exemplar]] = field(default=list, repr=False)
    kind: str | None = None  # of puzzle, as the `task` setting names it
    is_training: bool = False  # whether the problems are the training split
    reorder: Callable[[int], Sequence[Problem]] | None = field(default=None, repr=False)  # given a seed
    trusts_check: bool = False  # an answer that passed its puzzle's exact check is right
    answers: AnswerSpec = field(default_factory=AnswerSpec, repr=False)  # what the user said about them

    def __post_init__(self) -> None:
        for problem in self.problems:
            check_length(problem.question, f"Problem {problem.id} of {self.source}")

    def shuffled(self, seed: int) -> "Task":
        """With the options in the seed's order, where the file keeps the right one apart from the wrong ones."""
        return replace(self, problems=self.reorder(seed)) if self.reorder else self

    async def score(self, problem: Problem, value: str | None) -> Verdict | None:
        """Whether `value` is right by this task's convention, or None for a problem without a gold answer."""
        if problem.gold is None:
            return None
        if value is None:
            return Verdict(False)
        # A puzzle's solution goes to a grader as it stands, and not as the number that it comes to.
        kind = self.answers.graded(Whole()) if self.kind else problem.question.kind
        if self.answers.grader:
            return await kind.grade(value, problem.gold)
        verdict = await self.scorer(value, problem.gold, problem)
        if self.answers.tolerance and not (verdict.correct or verdict.timed_out):  # not every scorer asks the kind
            return await kind.grade(value, problem.gold)
        return verdict

    def exemplars(self, count: int, seed: int) -> list[Exemplar] | None:
        """A seeded sample of the training split, or None where there is none.

        On the training split itself the sample has one to spare, since a problem is never shown as its own example.
        """
        training, spare = self.load_training(), int(self.is_training)
        if not training:
            return None
        if spare:
            training = list({tuple(exemplar.question.casefold().split()): exemplar for exemplar in training}.values())
        if count > (most := len(training) - spare):
            raise InputError(
                f"{count} worked examples were asked for, but {self.name} has {most}. Lower --num-fewshot."
            )
        return random.Random(seed).sample(training, count + spare)


def check_length(question: Question, where: str) -> None:
    if (length := sum(map(len, (question.text, *question.choices)))) > QUESTION_LIMIT:
        raise InputError(
            f"{where} has {length:,} characters, and the limit is {QUESTION_LIMIT:,}. Shorten or remove it."
        )
