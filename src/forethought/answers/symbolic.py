"""Symbolic equality, asked of a worker process, because SymPy can compute for ever and cannot be interrupted."""

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from forethought.errors import ForethoughtError


class TimedOut(Exception):
    """The comparison was given up, at its limit of time, memory or size."""


class _Worker:
    """Starts on first use, and serves one thread at a time."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: object) -> bool | None:
        with self._lock:
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                reply = self._exchange(json.dumps(request))
            except BaseException:
                # After Ctrl-C, the reply that is on its way would be taken for the next request's.
                self.stop()
                raise
            if not reply:
                self.stop()
            return {"true": True, "false": False}.get(reply)

    def _start(self) -> None:
        self.stop()
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OMP_NUM_THREADS": "1"},
            start_new_session=True,  # out of the reach of the terminal's Ctrl-C
        )
        if self._exchange(json.dumps([["1", "1"], 0])) != "true":
            raise ForethoughtError(
                "The process that compares symbolic answers did not start. "
                f"See why with: {sys.executable} -c 'import math_verify'"
            )

    def _exchange(self, line: str) -> str:
        """The reply, which is empty if the worker has died."""
        assert self._process and self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(line.encode() + b"\n")
            self._process.stdin.flush()
        return self._process.stdout.readline().decode().strip()

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            # Leaving the block closes the pipes, which ends the worker's own child too.
            with suppress(BrokenPipeError), process:
                process.kill()


_worker = _Worker()
atexit.register(_worker.stop)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_worker.forget)


@lru_cache(maxsize=16384)
def _ask(expressions: tuple[str, ...], tolerance: float) -> bool | None:
    return _worker.ask([expressions, tolerance])


def equal(a: str, b: str, tolerance: float) -> bool:
    """Whether two LaTeX expressions are equal. `tolerance` is relative to `b`, and applies where both are numbers."""
    # Each is first evaluated alone, so that a power tower costs its second once, and not once for every rival.
    if _ask((a,), 0) is None or _ask((b,), 0) is None or (verdict := _ask((a, b), tolerance)) is None:
        raise TimedOut
    return verdict
