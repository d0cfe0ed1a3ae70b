"""An event loop on a thread of its own, so that blocking calls work anywhere, a notebook's running loop included."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from forethought.errors import BackendError

T = TypeVar("T")


class Loop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="forethought-loop", daemon=True)
        self._thread.start()

    def run(self, job: Coroutine[Any, Any, T]) -> T:
        """Wait for `job`. Ctrl-C cancels it; `close` waits for it to clean up."""
        future = self.submit(job)
        try:
            return future.result()
        except concurrent.futures.CancelledError:
            raise BackendError("The model was closed before it had finished.", fatal=True) from None
        finally:
            future.cancel()

    async def arun(self, job: Coroutine[Any, Any, T]) -> T:
        """Await `job` from another loop. Cancelling the caller cancels it."""
        return await asyncio.wrap_future(self.submit(job))

    def close(self, last: Coroutine[Any, Any, object] | None = None, then: Callable[[], object] | None = None) -> None:
        """Let cancelled jobs clean up, await `last`, cancel what is left, call `then`, and stop."""
        asyncio.run_coroutine_threadsafe(self._wind_down(last, then), self._loop)
        # The garbage collector may close its owner from any of our own threads, which must not wait for themselves.
        if not threading.current_thread().name.startswith("forethought-"):
            self._thread.join()

    def submit(self, job: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        if not self._thread.is_alive():
            job.close()
            raise BackendError("The model was opened before this process forked. Open another.", fatal=True)
        return asyncio.run_coroutine_threadsafe(job, self._loop)

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.close()

    async def _wind_down(self, last: Coroutine[Any, Any, object] | None, then: Callable[[], object] | None) -> None:
        try:
            if cancelled := [task for task in asyncio.all_tasks() if task.cancelling()]:
                await asyncio.wait(cancelled, timeout=10)
            if last:
                await last
            if others := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in others:
                    task.cancel()
                await asyncio.wait(others, timeout=1)
            await self._loop.shutdown_asyncgens()
            if then:
                then()
        finally:
            self._loop.stop()
