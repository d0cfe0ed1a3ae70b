"""A program to run, the limits on it, and what came of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from forethought.errors import InputError

MIB = 1 << 20
MAX_CODE_CHARS = 1_000_000
MAX_PRINTED_BYTES = MIB
MAX_VALUE_BYTES = MIB
MAX_DISK_BYTES = 64 * MIB
MAX_FILES = 256
KEPT_OUTPUT_CHARS = 65_536
KEPT_ERROR_CHARS = 1_000
ATTACHED = ".attached"  # after the name of a scratch folder, that of the read-only one beside it

# How a process of the sandbox starts. Empty stand-ins for the packages keep the rest of Forethought out of it.
BOOTSTRAP = f"""
import sys, types
arguments, sys.argv[1:] = sys.argv[1:], []
for name, path in zip(("forethought.sandbox", "forethought"), {[str(each) for each in Path(__file__).parents[:2]]!a}):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [path]
"""

Limit = Literal["time", "memory", "output", "disk"]


@dataclass(frozen=True)
class ProgramResult:
    """What a program computed. A failure has an `error`, and neither `value` nor `text`."""

    value: Any = None
    """The answer, as plain data."""
    output: str = ""
    """The start of what the program printed."""
    error: str | None = None
    """The limit that was hit, or the exception and its line."""
    text: str | None = None
    """The answer as a string to vote with. None also where it is empty or not finite."""
    unsupported: bool = False
    """Whether the `error` is the sandbox's and not the program's, which may well be right."""

    def require_supported(self) -> Self:
        """This result, unless it says nothing about the program. That must not count as a wrong answer."""
        if self.unsupported:
            raise InputError(self.error)
        return self


@dataclass(frozen=True)
class ProgramJob:
    code: str
    timeout: float
    memory: int
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)  # the fields of each one's `Layout`, by its name
    attached_bytes: int = 0

    @property
    def seconds(self) -> float:
        """Its time, and that of reading its attachments."""
        return self.timeout + self.attached_bytes / (4 * MIB)

    @property
    def room(self) -> int:
        """Its memory in bytes, and that of holding its attachments. A short cell grows many times as a string."""
        return self.memory * MIB + 32 * self.attached_bytes

    def exceeded(self, limit: Limit) -> str:
        reasons = {
            "time": f"timeout after {self.timeout:g} s",
            "memory": f"it needed more than {self.memory} MiB",
            "output": f"it printed more than {MAX_PRINTED_BYTES // MIB} MiB",
            "disk": f"it wrote more than {MAX_DISK_BYTES // MIB} MiB or {MAX_FILES} files",
        }
        return f"The program hit the {limit} limit: {reasons[limit]}."


class ProgramFailed(Exception):
    """Carries the whole text of a result's `error`."""


def kept_output(printed: bytes | bytearray) -> str:
    return printed[: 4 * KEPT_OUTPUT_CHARS].decode(errors="replace")[:KEPT_OUTPUT_CHARS]


def describe_exception(kind: str, message: str, line: int | None) -> str:
    summary = f"{kind}: {message}" if message else kind
    if len(summary) > KEPT_ERROR_CHARS - 100:
        summary = summary[: KEPT_ERROR_CHARS - 100] + "..."
    return f"{summary} (line {line})" if line else summary
