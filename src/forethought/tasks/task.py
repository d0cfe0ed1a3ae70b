"""A task is a list of problems and the rule that scores an answer to one."""

import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from forethought.answers import Verdict
from forethought.errors import InputError
from forethought.records import Exemplar, Question


@dataclass(frozen=True, slots=True)
class Problem:
    id: str
    question: Question
    gold: str | None = None
    difficulty: float | None = None
    parts: tuple[str, ...] = ()  # of a gold answer that has several, all of which must be given
    tolerance: float = 0.0  # the absolute error that a number may have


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

    async def score(self, problem: Problem, value: str | None) -> Verdict | None:
        """Whether `value` is right by this task's convention, or None for a problem without a gold answer."""
        if problem.gold is None:
            return None
        return Verdict(False) if value is None else await self.scorer(value, problem.gold, problem)

    def exemplars(self, count: int, seed: int) -> list[Exemplar] | None:
        """A seeded sample of the training split, or None where there is none."""
        training = self.load_training()
        if not training:
            return None
        if count > len(training):
            raise InputError(
                f"{count} worked examples were asked for, but {self.name} has {len(training)}. Lower --num-fewshot."
            )
        return random.Random(seed).sample(training, count)
