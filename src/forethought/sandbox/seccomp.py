"""Decides which system calls a program can make, and meters those that use the disk."""

import ctypes
import errno
import fcntl
import os
import struct
from contextlib import suppress
from functools import cache

from forethought.sandbox import syscalls
from forethought.sandbox.result import MAX_DISK_BYTES, MAX_FILES

REPLY_DESCRIPTOR = 3

_LOAD, _AND, _IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_ALLOW, _ASK, _FAIL, _KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
_DENY = _FAIL | errno.EPERM
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_ALL_BITS = 0xFFFFFFFF
_BLOCK_BYTES = 4096

# (argument, mask, value, verdict): the verdict holds if `argument & mask == value`.
_Case = tuple[int, int, int, int]


def _cases(metered: int) -> dict[str, list[_Case]]:
    """The calls whose verdict depends on their arguments. The first match decides; with none, the call is denied."""

    def otherwise(verdict: int) -> _Case:
        return (0, 0, 0, verdict)

    def one_of(argument: int, *values: int) -> list[_Case]:
        return [(argument, _ALL_BITS, value, _ALLOW) for value in values]

    def opening(flags: int) -> list[_Case]:
        return [
            # Landlock overlooks an access mode of 3 and, before Linux 6.2, truncation by a reader.
            (flags, os.O_ACCMODE, os.O_ACCMODE, _DENY),
            (flags, os.O_ACCMODE | os.O_TRUNC, os.O_TRUNC, _DENY),
            (flags, os.O_CREAT | (os.O_TMPFILE & ~os.O_DIRECTORY), 0, _ALLOW),
            otherwise(metered),
        ]

    def standard(descriptor: int, verdict: int) -> _Case:
        return (descriptor, _ALL_BITS & ~REPLY_DESCRIPTOR, 0, verdict)

    return {
        "open": opening(1),
        "openat": opening(2),
        # A folder that its owner cannot enter could not be cleared away.
        "mkdir": [(1, 0o700, 0o700, metered)],
        "mkdirat": [(2, 0o700, 0o700, metered)],
        # Descriptors 0 to 3 are pipes and go unmetered, so no file may take their place.
        "write": [standard(0, _ALLOW), otherwise(metered)],
        "pwrite64": [otherwise(metered)],
        "close": [standard(0, _DENY), otherwise(_ALLOW)],
        "dup2": [standard(1, _DENY), otherwise(_ALLOW)],
        "dup3": [standard(1, _DENY), otherwise(_ALLOW)],
        # MAP_SHARED would write to a file behind the meter's back.
        "mmap": [(3, 1, 0, _ALLOW)],
        "madvise": one_of(2, 4, 8, 14),  # DONTNEED, FREE, HUGEPAGE
        # The other commands take locks and send signals.
        "fcntl": one_of(1, fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_DUPFD_CLOEXEC),
        "ioctl": one_of(1, 0x5401, 0x5451),  # TCGETS, FIOCLEX
        "prlimit64": one_of(0, 0),
    }


def _instruction(operation: int, operand: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, if_true, if_false, operand)


@cache
def compile_filter(metered: int = _ASK) -> ctypes.Array[ctypes.c_char]:
    """A BPF program over `struct seccomp_data`: the call's number at 0, architecture at 4, arguments from 16."""
    bodies = {name: [_instruction(_RETURN, _ALLOW)] for name in syscalls.HARMLESS}
    for name, cases in _cases(metered).items():
        bodies[name] = []
        for argument, mask, value, verdict in cases:
            bodies[name] += [_instruction(_LOAD, 16 + 8 * argument), _instruction(_AND, mask)]
            bodies[name] += [_instruction(_IF_EQUAL, value, if_false=1), _instruction(_RETURN, verdict)]
        bodies[name].append(_instruction(_RETURN, _DENY))

    program = [_instruction(_LOAD, 4), _instruction(_IF_EQUAL, syscalls.architecture(), if_true=1)]
    program += [_instruction(_RETURN, _KILL), _instruction(_LOAD, 0)]
    for name, body in bodies.items():
        if (number := syscalls.number(name)) is not None:
            program += [_instruction(_IF_EQUAL, number, if_false=len(body)), *body]
    code = b"".join([*program, _instruction(_RETURN, _DENY)])
    return ctypes.create_string_buffer(code, len(code))


def restrict() -> int | None:
    """Deny this process every other system call, for good. Returns the descriptor that a `DiskMeter` listens on."""

    def install(program: ctypes.Array[ctypes.c_char], flags: int) -> int:
        return syscalls.call("seccomp", 1, flags, struct.pack("HP", len(program) // 8, ctypes.addressof(program)))

    try:
        return install(compile_filter(), 8)  # SECCOMP_FILTER_FLAG_NEW_LISTENER
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
    # A process can have one listener, and some container managers take it. With no meter there is no writing.
    install(compile_filter(_FAIL | errno.EROFS), 0)
    return None


class DiskMeter:
    """Counts a program's files and bytes. The kernel holds each such call until it is admitted here."""

    def __init__(self, listener: int) -> None:
        self._listener = listener
        self._files = 0
        self._bytes = 0

    @property
    def used(self) -> bool:
        return self._files > 0

    def admit(self) -> bool:
        """Let the waiting call go ahead, unless it would pass a limit."""
        # The call vanishes if a signal interrupts it.
        with suppress(FileNotFoundError, InterruptedError):
            notice = fcntl.ioctl(self._listener, _RECEIVE, bytes(80))
            identifier, number, size = struct.unpack_from("=Q8xi28xQ", notice)
            if number in (syscalls.number("write"), syscalls.number("pwrite64")):
                # Even one byte can take up a block.
                self._bytes += max(size, _BLOCK_BYTES)
            else:
                self._files += 1
            if self._files > MAX_FILES or self._bytes > MAX_DISK_BYTES:
                return False
            fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", identifier, 0, 0, _CONTINUE))
        return True
