"""Keeps packed weights in the user's cache folder, so that a later start maps them and packs nothing."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
from filelock import FileLock
from platformdirs import user_cache_path

from forethought.engine.hardware import GIB
from forethought.errors import InputError

FORMAT = 1  # raise it when a layer's block is laid out or rounded in another way
LEAST_BYTES = GIB // 2  # fewer are packed in about a second
LIMIT = "FORETHOUGHT_KEPT_WEIGHTS_GIB"


class KeptWeights:
    """One file of blocks of 32-bit words, end to end. `identity` is all else that their contents depend on."""

    def __init__(self, identity: object, sizes: Sequence[int]) -> None:
        name = hashlib.sha256(repr((FORMAT, identity, sizes)).encode()).hexdigest()[:40]
        self._path = user_cache_path("forethought") / "weights" / f"{name}.packed"
        self._sizes, self._bytes = list(sizes), 4 * sum(sizes)
        try:
            self._limit = float(os.environ.get(LIMIT) or 16) * GIB
        except ValueError:
            raise InputError(f"{LIMIT} is {os.environ[LIMIT]!r}. Give a number of GiB, or 0 to keep none.") from None

    def read(self) -> Sequence[torch.Tensor] | None:
        with suppress(OSError, RuntimeError):  # torch raises the latter if the file has just been removed
            if self._path.stat().st_size == self._bytes <= self._limit:
                words = torch.from_file(str(self._path), size=self._bytes // 4, dtype=torch.int32)
                with suppress(OSError):
                    os.utime(self._path)  # the files that were used longest ago are the first to go
                return words.split_with_sizes(self._sizes)
        return None

    def write(self, blocks: Sequence[torch.Tensor]) -> None:
        """Does nothing where the disk is short of room or cannot be written, or another process is writing."""
        if not LEAST_BYTES <= self._bytes <= self._limit:
            return
        folder, part = self._path.parent, self._path.with_name("part")
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(folder / "lock", timeout=0):
                if self.read():  # another process has just written it
                    return
                _trim(folder, self._limit - self._bytes)
                try:
                    if shutil.disk_usage(folder).free > 3 * self._bytes:
                        _write_through(part, blocks)
                        part.replace(self._path)
                finally:
                    part.unlink(missing_ok=True)


def _trim(folder: Path, room: float) -> None:
    for path in sorted(folder.glob("*.packed"), key=lambda path: -path.stat().st_mtime_ns):
        if (room := room - path.stat().st_size) < 0:
            path.unlink()


def _write_through(path: Path, blocks: Sequence[torch.Tensor]) -> None:
    with path.open("wb") as file:
        file.writelines(block.numpy().data for block in blocks)
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave a file of zeros, which would be read as weights
