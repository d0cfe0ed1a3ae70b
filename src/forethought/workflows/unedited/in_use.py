"""A deployed program, which runs on its caller's thread, in its caller's event loop, and with no time limit."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from forethought.workflows.unedited.execution import ProgramExecution
from forethought.workflows.unedited.intercept import await_heard, call_heard

_END = object()


def called(execution: ProgramExecution, function: Callable[[], Any]) -> Any:
    """What the function returns. If that is a coroutine or a generator, the run lasts until it has finished."""
    with ExitStack() as run:
        run.callback(execution.end)
        return _continued(execution, call_heard(execution, function), run)


def _continued(execution: ProgramExecution, result: Any, run: ExitStack) -> Any:
    if inspect.iscoroutine(result):
        return _awaited(execution, result, run.pop_all())
    if inspect.isgenerator(result):
        return _pieces(execution, result, run.pop_all())
    if inspect.isasyncgen(result):
        return _awaited_pieces(execution, result, run.pop_all())
    return result


async def _awaited(execution: ProgramExecution, result: Awaitable[Any], run: ExitStack) -> Any:
    with run:
        return _continued(execution, await await_heard(execution, result), run)


def _pieces(execution: ProgramExecution, pieces: Any, run: ExitStack) -> Generator[Any, Any, Any]:
    sent = None
    with run, closing(pieces):
        while True:
            try:
                sent = yield call_heard(execution, partial(pieces.send, sent))
            except StopIteration as end:
                return end.value


async def _awaited_pieces(
    execution: ProgramExecution, pieces: AsyncIterator[Any], run: ExitStack
) -> AsyncIterator[Any]:
    with run:
        while (piece := await await_heard(execution, anext(pieces, _END))) is not _END:
            yield piece
