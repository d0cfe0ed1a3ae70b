"""Writes a file whole or not at all."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from forethought.errors import InputError


def write(path: Path, pieces: Iterable[bytes]) -> None:
    """An earlier file stays whole until the new one is."""
    partial = path.with_name(f".{secrets.token_hex(4)}.partial")
    with explained(path):
        try:
            with partial.open("wb") as file:
                file.writelines(pieces)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Choose another path.") from None
