"""The user's own function as a scorer."""

import asyncio

from forethought.sampler import Sampler
from forethought.scorers.scorer import Candidate, NoScore, Scorer
from forethought.usercode import as_number, load_function, split_options
from forethought.usercode.loading import GIVEN

AT_ONCE = 16  # calls. The time that one waits for its turn does not count against its limit


class FunctionScorer(Scorer):
    """`function(question, reply)` gives a boolean or a chance, and may be async."""

    def __init__(self, source: str) -> None:
        returns = "True, False or a chance from 0 to 1"
        self._function = own = load_function(source, "verifier", ("question", "reply"), _as_chance, returns)
        self.name, self.id = own.name, own.id
        self.stored = (
            split_options(source)[0] not in GIVEN
        )  # a function in a running program may read anything that it holds
        self.stepwise = bool(getattr(getattr(own.function, "func", own.function), "stepwise", False))
        self._turns = asyncio.Semaphore(AT_ONCE)

    async def score(self, sampler: Sampler, candidate: Candidate) -> float:
        async with self._turns:
            try:
                return await self._function.acall(candidate.question.with_options, candidate.text)
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                raise NoScore(f"{self._function.who} awaited something that was cancelled.") from None


def _as_chance(result: object) -> float:
    if not 0 <= (chance := as_number(result)) <= 1:
        raise ValueError
    return chance
