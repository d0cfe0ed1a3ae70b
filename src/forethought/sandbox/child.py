"""The life of one program's process: shed every right, take the job, run it, reply."""

import ctypes
import fcntl
import io
import json
import math
import os
import random
import resource
import signal
import socket
import struct
import sys
from contextlib import suppress

from forethought.sandbox import landlock, seccomp
from forethought.sandbox.execution import execute
from forethought.sandbox.landlock import Rules
from forethought.sandbox.result import MAX_DISK_BYTES, ProgramJob
from forethought.sandbox.seccomp import REPLY_DESCRIPTOR
from forethought.sandbox.syscalls import call, supported
from forethought.sandbox.values import write_error

_SET_PDEATHSIG, _SET_DUMPABLE, _SET_NO_NEW_PRIVS = 1, 4, 38
_CAP_DAC_READ_SEARCH = 1 << 2
_MAX_OPEN_FILES = 64


def live(
    lifeline: socket.socket, scratch: str, attached: str | None, zygote: int, own_bytes: int | None, rules: Rules | None
) -> None:
    """Send the caller its ends of the pipes, or else the reason why the kernel refused. Then run its job.

    Without `rules`, it is not confined.
    """
    os.setsid()
    os.chdir(scratch)
    os.environ.update(HOME=scratch, TMPDIR=scratch)
    # The lifeline may sit where the reply pipe is about to go.
    with lifeline:
        moved = fcntl.fcntl(lifeline, fcntl.F_DUPFD, REPLY_DESCRIPTOR + 1)
    lifeline = socket.socket(fileno=moved)
    far_ends = _connect_pipes()
    try:
        if supported():
            call("prctl", _SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != zygote:
            return  # It died before the line above, and nobody would be left to end the program.
        if rules:
            far_ends += _confine(rules, scratch, attached)
    except OSError as error:
        lifeline.sendall(str(error).encode())
        return
    socket.send_fds(lifeline, [os.fsencode(scratch)], far_ends)
    # With the listener in hand, a program could admit its own writes.
    for descriptor in {lifeline.detach(), *far_ends}:
        os.close(descriptor)

    random.seed(0)
    job = ProgramJob(**json.loads(sys.stdin.buffer.readline()))
    sys.stdin = io.StringIO()
    reply = write_error(job.exceeded("memory"))  # made now, since even the handling of that error can run out of room
    _limit(job, own_bytes)
    with suppress(MemoryError, SystemError):
        reply = execute(job)
    while reply:
        reply = reply[os.write(REPLY_DESCRIPTOR, reply) :]


def _connect_pipes() -> list[int]:
    """Put the job on descriptor 0, the output on 1 and 2, and the reply on 3. Returns the other ends."""
    os.dup2(0, REPLY_DESCRIPTOR)  # Keeps the pipes below off this number.
    job, output, reply = os.pipe(), os.pipe(), os.pipe()
    for target, source in enumerate([job[0], output[1], output[1], reply[1]]):
        os.dup2(source, target)
    for source in (job[0], output[1], reply[1]):
        os.close(source)
    return [job[1], output[0], reply[0]]


def _confine(rules: Rules, scratch: str, attached: str | None) -> list[int]:
    call("prctl", _SET_NO_NEW_PRIVS, 1)
    call("prctl", _SET_DUMPABLE, 0)
    _drop_capabilities()
    landlock.restrict(rules, scratch, attached)
    listener = seccomp.restrict()
    return [] if listener is None else [listener]


def _drop_capabilities() -> None:
    """Root keeps only the right to read past file modes, within Landlock's rules: Python may be another user's."""
    header, held = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
    call("capget", header, held)
    kept = struct.unpack_from("I", held)[0] & _CAP_DAC_READ_SEARCH
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def _limit(job: ProgramJob, own_bytes: int | None) -> None:
    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_FSIZE: MAX_DISK_BYTES,
        resource.RLIMIT_NOFILE: _MAX_OPEN_FILES,
        # The caller keeps the time. This ends a busy program while the caller is suspended.
        resource.RLIMIT_CPU: math.ceil(job.seconds) + 1,
    }
    if own_bytes is not None:
        limits[resource.RLIMIT_AS] = own_bytes + job.room
    for kind, wanted in limits.items():
        ceiling = resource.getrlimit(kind)[1]
        value = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(kind, (value, value))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
