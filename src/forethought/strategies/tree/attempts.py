"""A puzzle's baselines, as draws for the vote: whole attempts, under the same check as the search has."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from forethought.answers import Kind
from forethought.model import Prompt, Sample, Sampling
from forethought.records import Branch, Question
from forethought.sampler import Sampler
from forethought.settings import Settings
from forethought.strategies.draws.draw import Draw
from forethought.strategies.tree.asking import worded
from forethought.strategies.tree.puzzle import REJECTIONS, as_ask, awaited
from forethought.strategies.tree.puzzles import task_of
from forethought.usercode import UserCodeError

POSED = 64  # puzzles that are kept


class PuzzleAttempt(Draw, listed=False):
    """The answer at once."""

    name = "direct"
    has_signals = False

    def prepare(self) -> None:
        self._task = task_of(self.settings)
        # Making a user's puzzle may load a dictionary, and every branch needs it.
        self._pose = lru_cache(POSED)(partial(self._task.pose, settings=self.settings, exemplars=self.exemplars))

    @classmethod
    def honours(cls, settings: Settings) -> set[str]:
        return {"search_tokens", *task_of(settings).honours}

    def opening(self, question: Question) -> tuple[Prompt, Sampling]:
        ask = as_ask(self._pose(question).attempt(reasoned=self.name == "cot"))
        return worded(ask, question, self.settings, self.info)

    def prompt(self, question: Question) -> Prompt:
        return self.opening(question)[0]

    async def read(self, sampler: Sampler, question: Question, index: int, sample: Sample) -> Branch:
        puzzle, branch = self._pose(question), self.unread(sample)
        try:
            state = puzzle.read(sample.reply)
        except UserCodeError:
            raise
        except REJECTIONS as error:
            return replace(branch, abstained="cut off" if sample.finish == "length" else str(error))
        right = await awaited(puzzle.check(state))
        if sample.finish == "length" and not right:
            return replace(branch, abstained="cut off", verified=right)
        if right is False and not puzzle.keeps_failures:
            return replace(branch, abstained="fails the check", verified=False)
        return replace(branch, value=puzzle.answer(state), verified=right)

    def kind_of(self, question: Question) -> Kind:
        return self._pose(question).kind

    def consensus(self, question: Question, votes: Mapping[str, int]) -> str | None:
        puzzle = self._pose(question)
        if not puzzle.defines("agreement"):
            return None
        return max(votes, key=lambda a: sum(puzzle.agreement(a, b) * n for b, n in votes.items()), default=None)

    def trace(self, branches: Sequence[Branch]) -> Mapping[str, Any]:
        return {"task": self._task.name, "verified": any(branch.verified for branch in branches)}


class ReasonedAttempt(PuzzleAttempt, listed=False):
    name = "cot"


ATTEMPTS: dict[str, type[Draw]] = {draw.name: draw for draw in (ReasonedAttempt, PuzzleAttempt)}
