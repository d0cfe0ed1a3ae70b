"""Decides which files a program can open: libraries and its attachments to read, and one folder to write."""

import os
import struct
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from forethought.sandbox.syscalls import call

Rules = dict[str, int]  # the rights to each path

_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/usr/share/zoneinfo")

_WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_DIR, _REMOVE_FILE = (1 << bit for bit in range(1, 6))
_MAKE_DIR, _MAKE_FILE, _REFER, _TRUNCATE = 1 << 7, 1 << 8, 1 << 13, 1 << 14
_READ = _READ_FILE | _READ_DIR
_WRITE = _WRITE_FILE | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE | _REFER | _TRUNCATE


@cache
def version() -> int:
    """The kernel's version of Landlock. Raises OSError if it has none."""
    return call("landlock_create_ruleset", 0, 0, 1)


def reading(paths: Iterable[str]) -> Rules:
    """Rules that let these files and folders be read, and Python's own."""
    every = [*map(Path, (*_SYSTEM, *paths, sysconfig.get_path("stdlib"))), Path(sys.base_exec_prefix, sys.platlibdir)]
    rules = {str(path): _READ if path.is_dir() else _READ_FILE for path in every if os.access(path, os.F_OK)}
    return rules | {os.devnull: _READ_FILE | _WRITE_FILE}


def restrict(rules: Rules, scratch: str, attached: str | None) -> None:
    """Deny this process every other file, for good. It also loses the right to inspect other processes."""
    known_rights = (1 << {1: 13, 2: 14}.get(version(), 15)) - 1
    ruleset = call("landlock_create_ruleset", struct.pack("Q", known_rights), 8)
    for path, rights in (rules | {scratch: _READ | _WRITE} | ({attached: _READ} if attached else {})).items():
        descriptor = os.open(path, os.O_PATH)
        call("landlock_add_rule", ruleset, 1, struct.pack("=Qi", rights & known_rights, descriptor))
        os.close(descriptor)
    call("landlock_restrict_self", ruleset)
    os.close(ruleset)
