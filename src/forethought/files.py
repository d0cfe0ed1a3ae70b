"""Writes every output file: whole or not at all, and never over a file that the same command reads.

No reader has to declare its files. Inside `guarded()`, Python's audit events tell us of each file and database that is
opened, by our code, a library or the user's workflow. Imported modules count too, whenever they were imported.
"""

import os
import secrets
import site
import stat
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

from forethought.errors import InputError

Location = str | os.PathLike[str]

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), Path(__file__).parent)
_NOT_THE_USERS = tuple(f"{folder}{os.sep}" for folder in (*_LIBRARIES, "/proc", "/sys"))
_SIDE_FILES = ("", "-wal", "-shm", "-journal", "-locks")  # of a store; the last is a folder


@dataclass
class _Command:
    read: set[str] = field(default_factory=set)
    databases: set[str] = field(default_factory=set)  # with their side files, which may not exist yet
    outputs: list["Output"] = field(default_factory=list)


# A context variable, so that calls in other threads, and later ones, do not see this one's files.
_command: ContextVar[_Command] = ContextVar("forethought_command")


@contextmanager
def guarded() -> Iterator[None]:
    """One command or call, as a block or a decorator. What a nested block reads counts only within that block."""
    _listen()
    token = _command.set(_Command())
    try:
        yield
    finally:
        _command.reset(token)


def several(given: Location | Iterable[Location] | None) -> list[str]:
    """What may be one name or a list of them, as a list."""
    return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given or ())]


def listed(given: Location | Iterable[Location] | None) -> list[str]:
    """The same, where names may also be joined by commas. The name of a file that exists is never split."""
    parts = ([name] if os.path.exists(name) else name.split(",") for name in several(given))  # noqa: PTH110
    return list(dict.fromkeys(name.strip() for names in parts for name in names if name.strip()))


def protect(paths: Iterable[str | Path]) -> None:
    """Count files as inputs of this command although it does not open them."""
    _current().read.update(str(Path(path).absolute()) for path in paths)


def inputs() -> list[str]:
    """The user's files that this command has read so far."""
    return sorted(filter(os.path.isfile, filter(is_users, _read())))


def is_users(path: str) -> bool:
    """False for the files of Python and its libraries."""
    return not path.startswith(_NOT_THE_USERS) and not path.endswith(".pyc")


def check_outputs() -> None:
    """Check this command's outputs again. Call it when the inputs have been read, and before tokens are spent."""
    for output in _current().outputs:
        output.refuse_input()


class Output:
    """A file to write later. Making one checks that it can be written, so that no work ends with nowhere to go."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._target = Path(os.path.realpath(self.path))  # a symbolic link stays, and its target is replaced
        with explained(self.path):
            self.refuse_input()
            if self.path.exists() and not self.path.is_file():
                raise InputError(f"{self.path} is a folder or a device. Give a file's name.")
            with suppress(FileNotFoundError):  # renaming would replace even a read-only file
                os.close(os.open(self._target, os.O_WRONLY))
            self._target.parent.mkdir(parents=True, exist_ok=True)
            with self._draft():
                _current().outputs.append(self)

    def refuse_input(self) -> None:
        databases, identity = _current().databases, _identity(str(self._target))
        is_read = identity is not None and identity in map(_identity, _read() | databases)
        if is_read or {str(self._target), str(self._target.parent)} & databases:
            raise InputError(f"{self.path} is also an input of this command. Choose another path.")

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """An earlier file stays whole until the new one is."""
        with explained(self.path), self._draft() as draft:
            with draft.open("wb") as file:
                yield file
            self.refuse_input()
            draft.replace(self._target)

    def write(self, content: str | bytes) -> None:
        with self.open() as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        """An empty file beside the target. It has the target's mode from the start, as its content may be private."""
        draft = self._target.with_name(f".forethought-{secrets.token_hex(4)}.part")
        mode = stat.S_IMODE(self._target.stat().st_mode) if self._target.exists() else None
        draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
        try:
            if mode is not None:
                draft.chmod(mode)
            yield draft
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def _current() -> _Command:
    return _command.get(None) or _Command()


def _read() -> set[str]:
    # Asking a lazy module for an attribute in the usual way would load it.
    modules = [module for module in list(sys.modules.values()) if issubclass(type(module), ModuleType)]
    sources = (object.__getattribute__(module, "__dict__").get("__file__") for module in modules)
    return _current().read | {source for source in sources if isinstance(source, str)}


def _identity(path: str) -> tuple[int, int] | None:
    """The same for every name and link of a file."""
    try:
        status = os.stat(path)  # noqa: PTH116 (there are thousands, and making a Path is slow)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


@cache
def _listen() -> None:
    sys.addaudithook(_heard)


def _heard(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "sqlite3.connect") or not (command := _command.get(None)):
        return
    with suppress(TypeError, ValueError, OSError):  # a file descriptor, or a name that opening will refuse
        path = Path(os.fsdecode(arguments[0])).absolute()
        if event != "open":
            command.databases.update(os.path.realpath(path) + ending for ending in _SIDE_FILES)
        elif not arguments[2] & os.O_WRONLY:
            command.read.add(str(path))
