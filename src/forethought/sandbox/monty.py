"""Runs a job in Monty, an interpreter for a subset of Python that has no way to reach files, sockets or processes.

Monty's client hangs after a fork, so it lives in a short-lived process of its own, which calls `drive`.
"""

import json
import os
import re
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

from pydantic_monty import (
    Monty,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySession,
    MontySyntaxError,
    ResourceLimits,
)

from forethought.sandbox.conventions import assumed_imports, last_line, pick_answer
from forethought.sandbox.gaps import is_gap
from forethought.sandbox.lines import split_lines
from forethought.sandbox.result import (
    MAX_PRINTED_BYTES,
    MIB,
    Limit,
    ProgramFailed,
    ProgramJob,
    describe_exception,
)
from forethought.sandbox.values import write_answer, write_error


class _Guard:
    """Collects the output, and kills the worker at a limit that Monty would report late or not at all."""

    def __init__(self) -> None:
        self.worker_pid: int | None = None
        self.limit: Limit | None = None
        self.printed = bytearray()

    def collect(self, _stream: str, text: str) -> None:
        if not self.limit:
            self.printed += text.encode()
        if len(self.printed) > MAX_PRINTED_BYTES:
            self.stop("output")

    def stop(self, limit: Limit) -> None:
        if self.worker_pid and not self.limit:
            self.limit = limit
            with suppress(OSError):
                os.kill(self.worker_pid, signal.SIGTERM)


def drive() -> None:
    """Read a job from standard input. Write the reply, then what the program printed.

    If Monty cannot run the program, exit with the cause instead.
    """
    job, guard = ProgramJob(**json.load(sys.stdin)), _Guard()
    # The worker's own clock ends it if this process is killed.
    limits = ResourceLimits(
        max_feed_duration_secs=job.timeout, max_total_sleep_secs=job.timeout, max_memory=job.memory * MIB
    )
    clock = threading.Timer(job.timeout, guard.stop, ["time"])
    try:
        with Monty(max_processes=1) as pool, pool.checkout(limits=limits) as session:
            guard.worker_pid = session.worker_pid
            clock.start()
            answer = _run(job.code, session, guard)
        reply = write_answer(answer)
    except ProgramFailed as failure:
        reply = write_error(str(failure))
    except MontyError as error:
        reply = write_error(job.exceeded(guard.limit) if guard.limit else _describe(error, job))
    finally:
        clock.cancel()
    sys.stdout.buffer.write((write_error(job.exceeded(guard.limit)) if guard.limit else reply) + guard.printed)


def _run(code: str, session: MontySession, guard: _Guard) -> Any:
    def evaluate(source: str) -> Any:
        try:
            return session.feed_run(source, print_callback=guard.collect)
        except MontyRuntimeError as error:
            if source.isidentifier() and isinstance(error.exception(), NameError):
                raise NameError(source) from None
            raise

    session.feed_run("import random\nrandom.seed(0)")
    for statement in assumed_imports(code):
        # Monty lacks most libraries. A program that does need one fails at its own line.
        with suppress(MontyRuntimeError):
            session.feed_run(statement)
    code = code.encode(errors="replace").decode()
    if re.search(r"\bexcept\b", code):
        _check_imports(code, session)
    last_expression = session.feed_run(code, print_callback=guard.collect)
    return pick_answer(code, evaluate, last_expression, lambda: last_line(guard.printed.decode()))


def _check_imports(code: str, session: MontySession) -> None:
    """A program that catches errors could hide a missing library, and go on to a wrong answer."""
    lines = [line.code for line in split_lines(code)]
    used = re.findall(r"(?<![\w.])(\w++)[.(]", "\n".join(lines))
    own = re.findall(r"\b(?:def|class) (\w+)", code)
    imports = [line for line in lines if line.startswith(("import ", "from "))]
    for statement in [*imports, *assumed_imports(" ".join({*used} - {*own}))]:
        try:
            session.feed_run(statement)
        except MontyRuntimeError as error:
            if is_gap(error.exception(), code, statement):
                sys.exit(str(error))


def _describe(error: MontyError, job: ProgramJob) -> str:
    """The program's own error. One that is Monty's ends this process."""
    if isinstance(error, MontyCrashedError) and error.timed_out:
        return job.exceeded("time")
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        sys.exit(str(error))
    cause, frames = error.exception(), error.traceback()
    line = frames[-1].line if frames else None
    description = describe_exception(type(cause).__name__, str(cause), line)
    failed_line = "".join(job.code.split("\n")[line - 1 : line]) if line else ""
    if is_gap(cause, job.code, failed_line):
        sys.exit(description)
    if isinstance(cause, TimeoutError | MemoryError):
        return job.exceeded("time" if isinstance(cause, TimeoutError) else "memory")
    return description
