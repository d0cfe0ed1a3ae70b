"""Calls of a user's code. One that raises, exits or hangs becomes an `InputError` that names their file and line.

Python cannot interrupt a thread that waits, so the code runs on a thread of its own, which the caller can give up on.
"""

import asyncio
import ctypes
import inspect
import math
import os
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import copy_context
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

from forethought.errors import BackendError, BudgetSpent, InputError

T = TypeVar("T")

QUICK = 30.0  # seconds, for code that only computes: a grader, a policy
SLOW = 120.0  # for code that may load a model, or ask one
TIMEOUT = "FORETHOUGHT_CODE_TIMEOUT"  # replaces both

_LOOK_EVERY, _QUEUED = 0.1, 2.0  # seconds
_last_hang: list[Any] = []  # when it was found, the function, and the message
_PACKAGE = Path(__file__).resolve().parents[1]
_STANDARD = Path(sysconfig.get_path("stdlib")).resolve()


class UserCodeError(InputError):
    """A fault in a user's code. It ends a run: counting its problem as wrong would blame the model."""


def call(who: str, function: Callable[..., T], *args: Any, seconds: float = QUICK) -> T:
    """`function(*args)`, for no longer than `seconds`. `who` opens any message, as in "The grader mine.py:same"."""
    thread = threading.current_thread()
    if not isinstance(thread, _Watched):
        # Problems that were queued behind a call that hung should not each wait as long again.
        if _last_hang and time.monotonic() - _last_hang[0] < _QUEUED and _last_hang[1] == function:
            raise UserCodeError(_last_hang[2])
        return supervised(lambda: call(who, function, *args, seconds=seconds))
    outer, thread.calling = thread.calling, (who, function, time.monotonic(), seconds)
    try:
        return function(*args)
    except _NOT_ITS_FAULT:
        raise
    except BaseException as error:  # even sys.exit's, or pytest.fail's
        raise UserCodeError(str(explained(error, who))) from error
    finally:
        thread.calling = outer


async def acall(
    who: str, function: Callable[..., Any], *args: Any, seconds: float = SLOW, active: Callable[[], float] = lambda: 0.0
) -> Any:
    """`call`, while the event loop goes on. The function may be async.

    `active` gives the last moment, by `time.monotonic`, at which it waited for a model. The limit counts from then.
    """
    thread = _Watched(lambda: call(who, function, *args, seconds=seconds))
    outcome = asyncio.wrap_future(thread.outcome)
    try:
        while not (await asyncio.wait([outcome], timeout=_LOOK_EVERY))[0]:
            thread.check(active())
    finally:
        outcome.cancel()
    result = outcome.result()
    return await _awaited(who, result, _limit(seconds), active) if inspect.isawaitable(result) else result


def supervised(work: Callable[[], T]) -> T:
    """Do work of any length that makes many `call`s. They share one thread, so that each costs next to nothing."""
    if isinstance(threading.current_thread(), _Watched):
        return work()
    thread = _Watched(work)
    try:
        while not wait([thread.outcome], _LOOK_EVERY).done:
            thread.check()
    except BaseException:
        thread.interrupt()
        raise
    result: T = thread.outcome.result()
    return result


@contextmanager
def blaming(who: str) -> Iterator[None]:
    """Round code of the user's that has no time limit, so that its errors are `explained`."""
    try:
        yield
    except Exception as error:
        raise explained(error, who) from error


def explained(error: BaseException, who: str) -> InputError:
    """An error in a user's code, with the line that it came from in place of a traceback."""
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return InputError(f"{who} failed{_where(traceback.extract_tb(error.__traceback__))}: {cause}")


class _Interrupted(BaseException):
    """Ends the thread of a call that was given up on."""


# The failures of a model that the code asked, and the ways in which it is stopped from outside.
_NOT_ITS_FAULT = BackendError, BudgetSpent, asyncio.CancelledError, KeyboardInterrupt, GeneratorExit, _Interrupted


class _Watched(threading.Thread):
    def __init__(self, work: Callable[[], Any]) -> None:
        super().__init__(name="forethought-user-code", daemon=True)
        self.calling: tuple[str, object, float, float] | None = None  # who, what, since when, and its limit
        self.outcome: Future[Any] = Future()
        self.outcome.set_running_or_notify_cancel()
        self._work, self._caller = work, copy_context()
        self.start()

    def run(self) -> None:
        try:
            self.outcome.set_result(self._caller.run(self._work))
        except BaseException as error:
            self.outcome.set_exception(error)

    def check(self, active: float = 0.0) -> None:
        if (calling := self.calling) is None:
            return
        who, function, since, seconds = calling
        if time.monotonic() - max(since, active) > (limit := _limit(seconds)):
            frame = sys._current_frames().get(self.ident or 0)
            stack = [*reversed(traceback.extract_stack(frame))] if frame else []
            inside = [*takewhile(lambda each: each.filename != __file__, stack)]
            self.interrupt()
            error = _hung(who, inside[::-1], limit)
            _last_hang[:] = time.monotonic(), function, str(error)
            raise error

    def interrupt(self) -> None:
        """Or an endless loop would hold a core for as long as a server or a notebook lives."""
        if not self.outcome.done():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self.ident or 0), ctypes.py_object(_Interrupted))


async def _awaited(who: str, result: Awaitable[Any], limit: float, active: Callable[[], float]) -> Any:
    began, loop = time.monotonic(), asyncio.get_running_loop()
    next_look: asyncio.TimerHandle

    def look() -> None:
        nonlocal next_look
        if time.monotonic() - max(began, active()) > limit:
            timer.reschedule(loop.time())
        else:
            next_look = loop.call_later(_LOOK_EVERY, look)

    next_look = loop.call_later(_LOOK_EVERY, look)
    try:
        async with asyncio.timeout(None) as timer:
            return await result
    except _NOT_ITS_FAULT:
        raise
    except BaseException as error:
        if timer.expired():
            raise _hung(who, traceback.extract_tb((error.__cause__ or error).__traceback__), limit) from None
        raise UserCodeError(str(explained(error, who))) from error
    finally:
        next_look.cancel()


def _limit(seconds: float) -> float:
    try:
        return float(os.environ.get(TIMEOUT) or seconds) or math.inf
    except ValueError:
        raise InputError(f"{TIMEOUT} is {os.environ[TIMEOUT]!r}. Set it to a number of seconds.") from None


def _hung(who: str, stack: Sequence[traceback.FrameSummary], limit: float) -> UserCodeError:
    return UserCodeError(
        f"{who} was still running{_where(stack)} after {limit:g} seconds. "
        f"If it needs longer, set {TIMEOUT} to a number of seconds, or to 0 for no limit."
    )


def _where(stack: Sequence[traceback.FrameSummary]) -> str:
    """The last line that ran in the first file that is neither ours nor Python's."""
    theirs = [frame for frame in stack if _is_theirs(frame.filename)]
    last = next((frame for frame in reversed(theirs) if frame.filename == theirs[0].filename), None)
    return f" at {Path(last.filename).name}, line {last.lineno}" if last else ""


def _is_theirs(filename: str) -> bool:
    path = Path(filename).resolve()
    standard = path.is_relative_to(_STANDARD) and "site-packages" not in path.parts
    return not (standard or path.is_relative_to(_PACKAGE) or filename.startswith("<frozen"))
