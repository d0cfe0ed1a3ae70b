"""Checks a request to run a program, and chooses the sandbox for it."""

import asyncio
import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Literal, get_args

from forethought.errors import InputError, suggest
from forethought.sandbox import landlock, syscalls
from forethought.sandbox.attachments import Attachment
from forethought.sandbox.finding import find_program
from forethought.sandbox.pool import CannotConfine
from forethought.sandbox.result import BOOTSTRAP, MAX_CODE_CHARS, ProgramJob, ProgramResult, kept_output
from forethought.sandbox.values import read_reply

Sandbox = Literal["auto", "kernel", "monty", "unconfined"]

_MAX_TIMEOUT = 86_400
_MAX_MEMORY = 1 << 20
_DRIVE_MONTY = f"{BOOTSTRAP}sys.path[:] = arguments; from forethought.sandbox.monty import drive; drive()"
_NOT_PYTHON = re.compile(r"(?:Syntax|Indentation|Tab)Error: (?!.*\(<)")  # as against a failed `eval` in the program
_BEYOND_MONTY = (
    "The Monty sandbox has only a part of Python, and cannot run this program: {cause}. For all of Python, use "
    "--sandbox kernel on Linux 5.13 or later with Landlock, or --sandbox unconfined if you trust "
    "the programs."
)


def run_program(
    code: str,
    *,
    timeout: float = 5.0,
    memory: int = 512,
    sandbox: Sandbox = "auto",
    attachments: Sequence[Attachment] = (),
    packages: Sequence[str] = (),
) -> ProgramResult:
    """Run untrusted Python for at most `timeout` seconds, in at most `memory` MiB.

    Whatever the program does, the outcome is a result: a failure is in its `error`. `sandbox="auto"` is real CPython
    confined by the kernel where that is on offer, and otherwise Monty. It is never `"unconfined"`. The program can
    read the `attachments`, and import the installed `packages` beside the usual ones.
    """
    return _run(ProgramJob(code, timeout, memory), _Place(sandbox, attachments, packages))


async def arun_program(
    code: str,
    *,
    timeout: float = 5.0,
    memory: int = 512,
    sandbox: Sandbox = "auto",
    attachments: Sequence[Attachment] = (),
    packages: Sequence[str] = (),
) -> ProgramResult:
    """`run_program` off the event loop. Cancelling it ends the program, except in Monty, where the timeout does."""
    place = _Place(sandbox, attachments, packages)
    try:
        return await asyncio.to_thread(_run, ProgramJob(code, timeout, memory), place)
    finally:
        place.cancelled.set()


def sandbox_identity(sandbox: Sandbox = "auto") -> str:
    """What the setting means on this machine: "kernel", "unconfined", or Monty with its version, as in "monty 1.7".

    Results from two identities cannot be mixed. This starts the sandbox, and raises `InputError` if it is unavailable.
    """
    if _run_cpython(ProgramJob("ans = 0", timeout=60, memory=512), _Place(sandbox)):
        return "kernel" if sandbox == "auto" else sandbox
    return "monty " + ".".join(version("pydantic-monty").split(".")[:2])


def require_package(name: str, sandbox: Sandbox = "auto") -> None:
    """Raise `InputError` unless a program that is allowed this package can import it."""
    if not name.isidentifier():
        raise InputError(f"{name!r} is not a package's name. Give the name that `import` takes, such as sklearn.")
    if error := run_program(f"import {name}\nans = 0", timeout=120, sandbox=sandbox, packages=[name]).error:
        raise InputError(f"Programs cannot import {name} in the sandbox. {error}")


async def failure_of(code: str, tests: str, sandbox: Sandbox = "auto", timeout: float = 5.0) -> str | None:
    """Why `code` fails its tests in the sandbox, or `None` if it passes them.

    Raises `InputError` if the sandbox cannot run it.
    """
    # Code that exits early, or that sets `ans` itself, must not look as if it had reached the end of the tests.
    token = "passed" + hashlib.blake2b(ascii((code, tests)).encode(), digest_size=8).hexdigest()
    result = await arun_program(f"{code}\n\n{tests}\nans = {token!r}\n", timeout=timeout, sandbox=sandbox)
    result.require_supported()
    return None if result.value == token else result.error or "The program ended before its tests did."


@dataclass(frozen=True)
class _Place:
    """Where a program runs, and what it finds there."""

    sandbox: Sandbox
    attachments: Sequence[Attachment] = ()
    packages: Sequence[str] = ()
    cancelled: threading.Event = field(default_factory=threading.Event)


def _run(job: ProgramJob, place: _Place) -> ProgramResult:
    _check(job, place.sandbox)
    if len(job.code) > MAX_CODE_CHARS:
        return ProgramResult(error=f"The program has {len(job.code):,} characters; the limit is {MAX_CODE_CHARS:,}.")
    tables = {each.name: vars(each.layout) for each in place.attachments if each.layout}
    job = replace(job, tables=tables, attached_bytes=sum(len(each.content) for each in place.attachments))
    result = _run_cpython(job, place) or _run_monty(job, place)
    if _NOT_PYTHON.match(result.error or "") and (code := find_program(job.code)) and code != job.code:
        job = replace(job, code=code)
        return _run_cpython(job, place) or _run_monty(job, place)
    return result


def _run_cpython(job: ProgramJob, place: _Place) -> ProgramResult | None:
    """The result, or None where the job is Monty's to run."""
    sandbox = place.sandbox
    if sandbox == "monty":
        return None
    confined = sandbox != "unconfined"
    try:
        if not hasattr(os, "fork"):
            raise CannotConfine("this system cannot fork")
        if confined:
            _require_landlock()
        from forethought.sandbox.forked import run_forked  # It imports what only Unix has.

        files = {each.file: each.content for each in place.attachments}
        return run_forked(job, files, tuple(sorted(place.packages)), place.cancelled, confined=confined)
    except CannotConfine as refusal:
        if sandbox == "auto":
            return None
        raise InputError(f"sandbox={sandbox!r} is not available here: {refusal}. Use 'auto' or 'monty'.") from None


def _require_landlock() -> None:
    if not syscalls.supported():
        raise CannotConfine("it needs Linux on x86-64 or AArch64")
    try:
        landlock.version()
    except OSError as error:
        raise CannotConfine(f"the kernel offers no Landlock ({error.strerror})") from None


def _run_monty(job: ProgramJob, place: _Place) -> ProgramResult:
    if place.attachments or place.packages:
        return ProgramResult(error=_BEYOND_MONTY.format(cause="it has no tables, files or packages"), unsupported=True)
    command = [sys.executable, "-P", "-c", _DRIVE_MONTY, *map(str, sys.path)]
    driver = subprocess.run(command, input=json.dumps(vars(job)).encode(), capture_output=True, start_new_session=True)
    if driver.returncode:
        cause = driver.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {driver.returncode}"
        return ProgramResult(error=_BEYOND_MONTY.format(cause=cause), unsupported=True)
    reply, _, printed = driver.stdout.partition(b"\n")
    return read_reply(reply, kept_output(printed))


def _check(job: ProgramJob, sandbox: str) -> None:
    if not isinstance(job.code, str):
        raise InputError(f"code is of type {type(job.code).__name__}. Pass the program's source as a string.")
    if not (isinstance(job.timeout, int | float) and 0 < job.timeout <= _MAX_TIMEOUT):
        raise InputError(f"timeout={job.timeout!r} is out of range. Give seconds, above 0 and up to {_MAX_TIMEOUT:,}.")
    if not (isinstance(job.memory, int) and 0 < job.memory <= _MAX_MEMORY):
        raise InputError(f"memory={job.memory!r} is out of range. Give whole MiB, from 1 to {_MAX_MEMORY:,}.")
    if sandbox not in get_args(Sandbox):
        raise InputError(f"There is no sandbox named {sandbox!r}. {suggest(str(sandbox), get_args(Sandbox))}")
