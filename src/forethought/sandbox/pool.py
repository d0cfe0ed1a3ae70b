"""Starts the zygote on first use, and again if it has died or this process has forked."""

import atexit
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forethought.errors import ForethoughtError
from forethought.sandbox.landlock import PACKAGES, locate

# The empty stand-in keeps the rest of Forethought out of the zygote, whose size sets the cost of a fork.
_BOOTSTRAP = """
import sys, types
sys.modules["forethought"] = types.ModuleType("forethought")
sys.modules["forethought"].__path__ = [sys.argv[1]]
sys.path += sys.argv[2:]
del sys.argv[1:]
from forethought.sandbox.zygote import serve
serve()
"""
_START_SECONDS = 120


class _Zygote:
    def __init__(self) -> None:
        import_path = dict.fromkeys(str(package.parent) for package in map(locate, PACKAGES) if package)
        environment = {
            **{name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ},
            **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
            "PYTHONHASHSEED": "0",
            "TMPDIR": tempfile.gettempdir(),
        }
        options = ["-S", "-P", "-X", "utf8", "-W", "ignore", "-c", _BOOTSTRAP]
        self.control, far_end = _socket_pair()
        with far_end:
            # A session of its own keeps it from the terminal, and from Ctrl-C.
            self.process = subprocess.Popen(
                [sys.executable, *options, str(Path(__file__).parents[1]), *import_path],
                stdin=far_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env=environment,
                start_new_session=True,
            )

    def close(self) -> str:
        """Wait for the zygote to clear up and leave. Returns the last line of its errors."""
        self.control.close()
        return self.process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    near, far = socket.socketpair()
    near.settimeout(_START_SECONDS)
    far.setblocking(True)
    return near, far


class Refused(Exception):
    """The kernel would not confine a child."""


class Pool:
    def __init__(self) -> None:
        self._zygote: _Zygote | None = None
        self._reset()
        atexit.register(self._close)
        os.register_at_fork(after_in_child=self._reset)

    @contextmanager
    def child(self, *, confined: bool) -> Iterator[tuple[socket.socket, list[int]]]:
        """A new process that waits for its job: its lifeline, and its pipes for the job, the output and the reply.

        A fourth descriptor, if there is one, is the listener for its disk meter. Leaving the block ends the process.
        """
        with self._slots:
            lifeline, descriptors = self._fork(confined)
            try:
                yield lifeline, descriptors
            finally:
                lifeline.close()
                for descriptor in descriptors:
                    os.close(descriptor)

    def _fork(self, confined: bool) -> tuple[socket.socket, list[int]]:
        for _ in range(2):
            with self._lock:
                zygote = self._zygote = self._zygote or _Zygote()
            lifeline, far_end = _socket_pair()
            try:
                with far_end:
                    socket.send_fds(zygote.control, [b"c" if confined else b"u"], [far_end.fileno()])
                message, descriptors, _, _ = socket.recv_fds(lifeline, 1000, 4)
            except OSError as error:
                message, descriptors, cause = b"", [], str(error)
            else:
                cause = "it ended without a word"
            if descriptors:
                return lifeline, descriptors
            lifeline.close()
            if message:
                raise Refused(message.decode())
            with self._lock:
                if self._zygote is zygote:
                    self._zygote = None
                    cause = zygote.close() or cause
        raise ForethoughtError(
            f"The sandbox could not start: {cause}. Check that {sys.executable} can import NumPy and SymPy, "
            f"and write to {tempfile.gettempdir()}."
        )

    def _reset(self) -> None:
        """A forked copy of the caller must let go of the zygote, or that would outlive the original."""
        if self._zygote:
            self._zygote.control.close()
            self._zygote.process.poll()  # Finds that it is not this process's child.
        self._zygote = None
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(max(4, os.cpu_count() or 1))

    def _close(self) -> None:
        if self._zygote:
            self._zygote.close()
            self._zygote = None
