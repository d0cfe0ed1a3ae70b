"""Where a command's words go: results to stdout, progress and notes to stderr."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_STDOUT: ContextVar[TextIO | None] = ContextVar("stdout", default=None)  # the real one, while others are kept from it


def console(*, stderr: bool = False) -> "Console":
    """A console on which text is never read as markup."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: str) -> str:
    """A user's or a model's text without the control characters that a terminal would obey."""
    return _CONTROL.sub("", text)


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


@contextmanager
def only_json() -> Iterator[None]:
    """What a user's own code prints meanwhile, such as a verifier, goes to stderr and leaves the JSON whole."""
    kept = _STDOUT.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _STDOUT.reset(kept)


def json_stream() -> TextIO:
    return _STDOUT.get() or sys.stdout


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False), file=json_stream())
