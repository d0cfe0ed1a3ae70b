"""The user's own function as a scorer."""

import asyncio
import inspect
import reprlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from forethought.errors import InputError
from forethought.loop import in_thread
from forethought.sampler import Sampler
from forethought.scorers.scorer import Candidate, NoScore, Scorer
from forethought.usercode import explained

AT_ONCE = 16  # calls. The time of one that waits for its turn does not count


class FunctionScorer(Scorer):
    """`function(question, reply)` gives a boolean or a chance, and may be async. With an `id`, scores are stored."""

    def __init__(self, name: str, function: Callable[[str, str], Any], timeout: float, id: str = "") -> None:
        try:
            with suppress(ValueError):  # some built-in functions have no signature
                inspect.signature(function).bind("", "")
        except TypeError:
            raise InputError(
                f"The verifier {name} must be a function of two texts: `def f(question, reply)`."
            ) from None
        self.name, self.id, self.stored = name, id or name, bool(id)
        self.stepwise = bool(getattr(function, "stepwise", False))
        self._function, self._timeout, self._turns = function, timeout, asyncio.Semaphore(AT_ONCE)

    async def score(self, sampler: Sampler, candidate: Candidate) -> float:
        async with self._turns:
            call = asyncio.ensure_future(self._call(candidate))
            try:
                # `wait_for` would go on waiting for a function that ignores being cancelled.
                await asyncio.wait([call], timeout=self._timeout)
            finally:
                late = call.cancel()
        if late:
            raise NoScore(f"It gave nothing within {self._timeout:g} seconds, which is verifier_timeout.")
        if call.cancelled():
            raise NoScore("It was cancelled.")
        given = call.result()
        with suppress(TypeError, ValueError, OverflowError, RuntimeError):
            if not isinstance(given, str | bytes) and 0 <= float(given) <= 1:
                return float(given)
        raise NoScore(f"It gave {reprlib.repr(given)}, and should give True, False or a chance from 0 to 1.")

    async def _call(self, candidate: Candidate) -> Any:
        try:
            given = await in_thread(lambda: self._function(candidate.question.with_options, candidate.text))
            return await given if inspect.isawaitable(given) else given
        except (Exception, SystemExit) as error:
            raise NoScore(str(explained(error, "It"))) from error
