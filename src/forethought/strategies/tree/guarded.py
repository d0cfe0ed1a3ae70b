"""A user's puzzle, whose every fault is told with its own file and line."""

import logging
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

from forethought.errors import InputError
from forethought.strategies.tree.puzzle import REJECTIONS, Ask, Judgement, Puzzle
from forethought.usercode import acall, as_bool, call, wrong_result

_TRAITS = ("goal", "kind", "search", "beam", "proposals", "propose_by", "max_depth", "keeps_failures")
_ASK = "text or an Ask"
_STATE = "a state that can be hashed, such as a string or a tuple"
_JUDGEMENT = "a finite number, or a question for the model"

_told: set[tuple[type, str, type]] = set()  # each puzzle, method and error that was warned of


def guarded(puzzle: Puzzle[Any]) -> Puzzle[Any]:
    """Our own puzzles go without, since each guarded call starts a thread."""
    return puzzle if is_ours(type(puzzle)) else Guarded(puzzle)


def is_ours(puzzle: type) -> bool:
    return puzzle.__module__.startswith("forethought.")


class Guarded(Puzzle[Any]):
    def __init__(self, puzzle: Puzzle[Any]) -> None:
        self._puzzle, self._who = puzzle, f"The puzzle {type(puzzle).__name__}"
        for name in _TRAITS:
            setattr(self, name, getattr(puzzle, name))
        for name, member in vars(Puzzle).items():
            if callable(member) and name[0] != "_" and not callable(getattr(puzzle, name)):
                raise InputError(f"{self._who} sets self.{name}, which hides its method {name}(). Rename that value.")

    def defines(self, method: str) -> bool:
        return self._puzzle.defines(method)

    async def rehearse(self) -> None:
        """Find what can be found before a token is spent. No search judges the start, so a judge may refuse it."""
        start = self.start()
        self.show(start)
        try:
            await self.judge(start)
        except InputError as error:
            if not isinstance(error.__cause__, REJECTIONS):
                raise

    def start(self) -> Any:
        return self._call("start", _STATE, _is_state)

    def propose(self, state: Any, count: int) -> Any:
        return self._call("propose", _ASK, _is_ask, state, count)

    def apply(self, state: Any, step: str) -> Any:
        return self._rejecting("apply", lambda result: result is None or _is_state(result), state, step)

    async def judge(self, state: Any) -> Judgement:
        return await self._acall("judge", _JUDGEMENT, _is_judgement, state)  # type: ignore[no-any-return]

    async def deliberate(self, state: Any) -> Judgement:
        name = "deliberate" if self.defines("deliberate") else "judge"
        return await self._acall(name, _JUDGEMENT, _is_judgement, state)  # type: ignore[no-any-return]

    def finished(self, state: Any) -> bool:
        return bool(self._call("finished", "True or False", _is_bool, state))

    async def check(self, state: Any) -> bool | None:
        verdict = await self._acall("check", "True, False or None", lambda v: v is None or _is_bool(v), state)
        return None if verdict is None else bool(verdict)

    def answer(self, state: Any) -> Any:
        return self._call("answer", "text or None", _is_text_or_none, state)

    def show(self, state: Any) -> Any:
        return self._call("show", "text", lambda text: isinstance(text, str), state)

    def reasoning(self, state: Any) -> Any:
        return self._call("reasoning", "text or None", _is_text_or_none, state)

    def moves(self, state: Any) -> Iterable[str]:
        moves = self._call(
            "moves", "a list of steps", lambda m: isinstance(m, Iterable) and not isinstance(m, str), state
        )
        listed: list[str] = call(f"{self._who}'s moves", list, moves)  # a generator runs only now
        self._checked("moves", "steps as text", lambda steps: all(isinstance(step, str) for step in steps), listed)
        return listed

    def attempt(self, *, reasoned: bool) -> Any:
        ask = call(f"{self._who}'s attempt", lambda: self._puzzle.attempt(reasoned=reasoned))
        return self._checked("attempt", _ASK, _is_ask, ask)

    def read(self, reply: str) -> Any:
        # The usual way of reading calls only the methods above, each of which is then guarded.
        return self._rejecting("read", _is_state, reply) if self.defines("read") else super().read(reply)

    def agreement(self, a: str, b: str) -> Any:
        return self._call("agreement", "a number", _is_number, a, b)

    def gold_for(self, given: str | None) -> Any:
        return self._call("gold_for", "text or None", _is_text_or_none, given)

    async def grade(self, answer: str, gold: str) -> bool:
        return bool(await self._acall("grade", "True or False", _is_bool, answer, gold))

    def _call(self, name: str, returns: str, suits: Callable[[Any], bool], *args: Any) -> Any:
        return self._checked(name, returns, suits, call(f"{self._who}'s {name}", getattr(self._puzzle, name), *args))

    async def _acall(self, name: str, returns: str, suits: Callable[[Any], bool], *args: Any) -> Any:
        result = await acall(f"{self._who}'s {name}", getattr(self._puzzle, name), *args)
        return self._checked(name, returns, suits, result)

    def _rejecting(self, name: str, suits: Callable[[Any], bool], *args: Any) -> Any:
        """For a method that raises to say that the model's words are wrong, which is no fault of its own."""
        try:
            return self._call(name, _STATE, suits, *args)
        except InputError as error:
            if not isinstance(cause := error.__cause__, REJECTIONS):
                raise
            # Other than a ValueError, it may as well be a slip, which would pass for a model that solves nothing.
            if not isinstance(cause, ValueError) and (sort := (type(self._puzzle), name, type(cause))) not in _told:
                _told.add(sort)
                logging.getLogger(__name__).warning("%s. Such an error rejects the model's step.", error)
            raise cause from None

    def _checked(self, name: str, returns: str, suits: Callable[[Any], bool], result: Any) -> Any:
        with suppress(TypeError, ValueError):
            if suits(result):
                return result
        raise wrong_result(f"{self._who}'s {name}", getattr(self._puzzle, name), result, returns)


def _is_state(state: Any) -> bool:
    return state is not None and isinstance(state, Hashable) and isinstance(hash(state), int)


def _is_ask(ask: Any) -> bool:
    return isinstance(ask, Ask | str)


def _is_bool(value: Any) -> bool:
    return isinstance(as_bool(value), bool)


def _is_number(value: Any) -> bool:
    return math.isfinite(value) if isinstance(value, Real) else _is_bool(value)


def _is_text_or_none(text: Any) -> bool:
    return text is None or isinstance(text, str)


def _is_judgement(given: Any) -> bool:
    return _is_ask(given) or (all(map(_is_ask, given)) if isinstance(given, Sequence) else _is_number(given))
