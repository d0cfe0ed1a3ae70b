"""A warm process that forks one child for each program and clears up after it.

It never sees a program or a result, so no child inherits anything from an earlier one. Standard input is a socket
on which the caller sends one lifeline, itself a socket, for each child that it wants. When a lifeline closes, its
child is killed. When standard input closes, as it does however the caller dies, they all are.
"""

import gc
import importlib
import os
import re
import resource
import selectors
import shutil
import signal
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

from forethought.sandbox import child, landlock, seccomp, syscalls
from forethought.sandbox.conventions import solve_it
from forethought.sandbox.execution import execute
from forethought.sandbox.result import ATTACHED, ProgramJob

# SymPy imports much of itself, and fills its caches, on first use.
_WARM_UP = """
import calendar, cmath, dateutil.parser, dateutil.relativedelta, heapq, statistics, string, _strptime
x, y = symbols("x y")
n = Symbol("n", positive=True)
np.random.seed(0)
ans = [
    solve(Eq(2 * x + 3, 7), x), solve([x + y - 3, x - y - 1.5], [x, y]), solve(x**2 - 2), solve_it(6 / n - 1.2, n),
    simplify((x**2 - 1) / (x - 1)), Rational(1, 3), Fraction(1, 3), np.arange(3).mean(),
]
"""
# Python rewrites a function's bytecode during its first calls. Done here, that copies no page in a child.
_REHEARSAL = "from sympy import Symbol, solve\nx = Symbol('x')\nans = solve({} * x - 54, x)[0]"
_REHEARSALS = 12
_MADV_COLLAPSE = 25


@dataclass(frozen=True)
class _Child:
    pid: int
    scratch: str
    attached: str | None


class _LibraryFinder:
    """Finds the packages that a program may read. Any other is then missing, as optional imports expect."""

    def __init__(self, origins: dict[str, str]) -> None:
        self._origins = origins

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        # A search of the folder round the package would leave the names of its other files in memory.
        return spec_from_file_location(name, self._origins[name]) if name in self._origins else None


def serve(workspace: str, origins: dict[str, str], readable: list[str], attaches: bool) -> None:
    """If it `attaches`, each child gets a folder that it can only read, and pandas is loaded ahead."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # A service manager may signal every process at once. Outliving the caller lets this one clear up.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.umask(0o077)
    children: dict[socket.socket, _Child] = {}
    try:
        _warm_up(origins, attaches)
        _fork_on_demand(workspace, children, landlock.reading(readable), attaches)
    finally:
        for lifeline, orphan in children.items():
            _bury(orphan, lifeline)
        shutil.rmtree(workspace, ignore_errors=True)


def _fork_on_demand(
    workspace: str, children: dict[socket.socket, _Child], rules: landlock.Rules, attaches: bool
) -> None:
    own_pid, own_bytes = os.getpid(), _mapped_bytes()
    control = socket.socket(fileno=0)
    # Unlike epoll, poll holds no descriptor for a child to inherit.
    selector = selectors.PollSelector()
    selector.register(control, selectors.EVENT_READ)
    while True:
        ready = {key.fileobj for key, _ in selector.select()}
        if control in ready:
            mode, descriptors, _, _ = socket.recv_fds(control, 1, 1)
            if not mode:
                return
            lifeline = socket.socket(fileno=descriptors[0])
            scratch = f"{workspace}/{os.urandom(8).hex()}"
            os.mkdir(scratch)  # noqa: PTH102 - each object touched after a fork costs the copy of a page
            if attached := scratch + ATTACHED if attaches else None:
                os.mkdir(attached)  # noqa: PTH102
            if not (pid := os.fork()):
                try:
                    for other in children:
                        other.close()
                    child.live(lifeline, scratch, attached, own_pid, own_bytes, None if mode == b"u" else rules)
                finally:
                    os._exit(0)
            children[lifeline] = _Child(pid, scratch, attached)
            selector.register(lifeline, selectors.EVENT_READ)
        for lifeline in [each for each in children if each in ready]:
            selector.unregister(lifeline)
            _bury(children.pop(lifeline), lifeline)


def _warm_up(origins: dict[str, str], attaches: bool) -> None:
    sys.meta_path.append(_LibraryFinder(origins))
    if attaches and "pandas" in origins:
        importlib.import_module("pandas")
    vars(importlib.import_module("sympy"))["solve_it"] = solve_it
    sys.set_int_max_str_digits(0)
    reply = execute(ProgramJob(_WARM_UP, timeout=0, memory=0))
    if reply.startswith(b'{"error"'):
        sys.exit(reply.decode())
    for number in range(_REHEARSALS):
        execute(ProgramJob(_REHEARSAL.format(number + 2), timeout=0, memory=0))
    if syscalls.supported():
        with suppress(OSError):
            landlock.version()
        seccomp.compile_filter()
    sys.dont_write_bytecode = True
    os.environ.pop("LD_LIBRARY_PATH", None)
    # A collection in a child would otherwise touch, and so copy, every page.
    gc.collect()
    gc.freeze()
    if syscalls.supported():
        _use_huge_pages()


def _use_huge_pages() -> None:
    """Forking and exiting cost by the page, so merge this process's heap into large ones. Linux 6.1 and later can."""
    for start, end in re.findall(rb"(?m)^(\w+)-(\w+) rw-p \w+ 00:00 ", Path("/proc/self/maps").read_bytes()):
        with suppress(OSError):
            syscalls.call("madvise", int(start, 16), int(end, 16) - int(start, 16), _MADV_COLLAPSE)


def _mapped_bytes() -> int | None:
    """A program's memory comes on top of this. Only Linux tells it, and only Linux enforces the limit."""
    if sys.platform != "linux":
        return None
    return int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize()


def _bury(dead: _Child, lifeline: socket.socket) -> None:
    """End a child, remove its files, and tell the caller how it ended."""
    os.kill(dead.pid, signal.SIGKILL)
    with suppress(OSError):
        os.killpg(dead.pid, signal.SIGKILL)  # An unconfined program can have children.
    _, status = os.waitpid(dead.pid, 0)
    try:
        os.rmdir(dead.scratch)  # noqa: PTH106 - most are empty, and rmtree costs far more
    except OSError:
        shutil.rmtree(dead.scratch, ignore_errors=True)
    if dead.attached:
        shutil.rmtree(dead.attached, ignore_errors=True)
    with lifeline, suppress(OSError):
        lifeline.sendall(b"%d" % os.waitstatus_to_exitcode(status))
