"""Keeps confined children waiting for jobs. The zygote starts on first use, and again if it dies."""

import atexit
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from forethought.errors import ForethoughtError
from forethought.sandbox.packages import Libraries
from forethought.sandbox.result import BOOTSTRAP

_SERVE = f"{BOOTSTRAP}import json; from forethought.sandbox.zygote import serve; serve(*map(json.loads, arguments))"
_START_SECONDS = 120
# Forking and confining cost more than most programs do, so they are done ahead.
_SPARES = 2


class CannotConfine(Exception):
    """This system cannot start or confine a child."""


class _Zygote:
    def __init__(self, libraries: Libraries, attaches: bool) -> None:
        environment = {
            **{name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ},
            **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
            "PYTHONHASHSEED": "0",
        }
        options = ["-S", "-P", "-X", "utf8", "-W", "ignore", "-c", _SERVE]
        self._workspace = tempfile.mkdtemp(prefix="forethought-")
        arguments = self._workspace, libraries.origins, libraries.readable, attaches
        self._spares: deque[socket.socket] = deque()
        self._control, far_end = _socket_pair()
        with far_end:
            # A session of its own keeps it from the terminal, and from Ctrl-C.
            self._process = subprocess.Popen(
                [sys.executable, *options, *map(json.dumps, arguments)],
                stdin=far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env=environment,
                start_new_session=True,
            )

    def take(self, confined: bool) -> socket.socket:
        """The lifeline of a child that has run nothing."""
        if not confined:
            return self._order(b"u")
        while len(self._spares) <= _SPARES:
            self._spares.append(self._order(b"c"))
        return self._spares.popleft()

    def _order(self, mode: bytes) -> socket.socket:
        lifeline, far_end = _socket_pair()
        # If the zygote is dead, the lifeline reads as closed.
        with far_end, suppress(OSError):
            socket.send_fds(self._control, [mode], [far_end.fileno()])
        return lifeline

    def release(self) -> None:
        for connection in (self._control, *self._spares):
            connection.close()
        self._process.poll()  # In a forked copy of the caller, this finds that there is nothing to wait for.

    def close(self) -> str:
        """Wait for the zygote to clear up and leave. Returns the last line of its errors."""
        self.release()
        errors = self._process.communicate()[1]
        shutil.rmtree(self._workspace, ignore_errors=True)
        return errors.decode(errors="replace").strip().rpartition("\n")[2]


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    near, far = socket.socketpair()
    near.settimeout(_START_SECONDS)
    far.setblocking(True)
    return near, far


def _receive(lifeline: socket.socket) -> tuple[str, list[int]]:
    """A child's scratch folder and its descriptors, if it has lived to send them."""
    try:
        message, descriptors, _, _ = socket.recv_fds(lifeline, 4096, 4)
    except OSError:
        return "", []
    if message and not descriptors:
        raise CannotConfine(f"the kernel refused ({message.decode()})")
    return os.fsdecode(message), descriptors


def end(lifeline: socket.socket) -> int | None:
    """Have the zygote kill a child and remove its files. Returns its exit code, or None if the zygote is dead."""
    with suppress(OSError):
        lifeline.shutdown(socket.SHUT_WR)
        if status := lifeline.recv(16):
            return int(status)
    return None


def _has_reader(pipe: int) -> bool:
    poll = select.poll()
    poll.register(pipe, select.POLLERR)
    return not poll.poll(0)


class Zygotes:
    def __init__(self, libraries: Libraries, attaches: bool) -> None:
        self._setup = libraries, attaches
        self._zygote: _Zygote | None = None
        self._reset()
        atexit.register(self._close)
        os.register_at_fork(after_in_child=self._reset)

    @contextmanager
    def child(self, *, confined: bool) -> Iterator[tuple[socket.socket, str, list[int]]]:
        """A process that waits for its job: its lifeline, its folder, and pipes for the job, output and reply.

        A fourth descriptor, if there is one, is the listener for its disk meter. Leaving the block ends the process.
        """
        cause = "its process died"
        for _ in range(_SPARES + 2):
            with self._slots:
                with self._lock:
                    zygote = self._zygote = self._zygote or _Zygote(*self._setup)
                    lifeline = zygote.take(confined)
                descriptors: list[int] = []
                try:
                    scratch, descriptors = _receive(lifeline)
                    if descriptors and _has_reader(descriptors[0]):
                        yield lifeline, scratch, descriptors
                        return
                    if descriptors and end(lifeline) is not None:
                        continue  # Only this child was killed. A new zygote would cost the programs now running.
                finally:
                    # Closing is not enough while a forked copy of the caller holds the same socket.
                    with lifeline, suppress(OSError):
                        lifeline.shutdown(socket.SHUT_WR)
                    for descriptor in descriptors:
                        os.close(descriptor)
            with self._lock:
                if self._zygote is zygote:
                    cause = self._close() or cause
        raise ForethoughtError(
            f"The sandbox could not start: {cause}. Check that {sys.executable} can import NumPy and SymPy."
        )

    def _reset(self) -> None:
        """A forked copy of the caller must let go of the zygote, or that would outlive the original."""
        if self._zygote:
            self._zygote.release()
        self._zygote = None
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(max(4, os.cpu_count() or 1))

    def _close(self) -> str:
        zygote, self._zygote = self._zygote, None
        return zygote.close() if zygote else ""
