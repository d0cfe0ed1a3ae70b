"""Runs a job in Monty, an interpreter for a subset of Python that has no way to reach files, sockets or processes."""

from contextlib import suppress
from typing import Any

from pydantic_monty import (
    CollectString,
    Monty,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySession,
    MontySyntaxError,
    ResourceLimits,
)

from forethought.sandbox.conventions import assumed_imports, last_line, pick_answer
from forethought.sandbox.finding import find_program
from forethought.sandbox.result import (
    KEPT_OUTPUT_CHARS,
    MAX_PRINTED_BYTES,
    MIB,
    Job,
    ProgramFailed,
    ProgramResult,
    describe_exception,
)
from forethought.sandbox.values import read_reply, write_answer, write_error


def run_monty(job: Job) -> ProgramResult:
    printed = CollectString(MAX_PRINTED_BYTES)
    limits = ResourceLimits(
        max_feed_duration_secs=job.timeout, max_total_sleep_secs=job.timeout, max_memory=job.memory * MIB
    )
    try:
        # A worker starts in milliseconds, so each program gets its own.
        with Monty(max_processes=1) as pool, pool.checkout(limits=limits) as session:
            reply = write_answer(_run(job.code, session, printed))
    except ProgramFailed as failure:
        reply = write_error(str(failure))
    except MontyError as error:
        reply = write_error(_describe(error, job))
    return read_reply(reply, printed.output[:KEPT_OUTPUT_CHARS])


def _run(code: str, session: MontySession, printed: CollectString) -> Any:
    def evaluate(source: str) -> Any:
        try:
            return session.feed_run(source, print_callback=printed)
        except MontyRuntimeError as error:
            if source.isidentifier() and isinstance(error.exception(), NameError):
                raise NameError(source) from None
            raise

    for statement in assumed_imports(code):
        # Monty lacks most libraries. A program that does need one fails at its own line.
        with suppress(MontyRuntimeError):
            session.feed_run(statement)
    code = code.encode(errors="replace").decode()
    try:
        last_expression = session.feed_run(code, print_callback=printed)
    except MontySyntaxError:
        code = find_program(code) or code
        last_expression = session.feed_run(code, print_callback=printed)
    return pick_answer(code, evaluate, last_expression, lambda: last_line(printed.output))


def _describe(error: MontyError, job: Job) -> str:
    if isinstance(error, MontyCrashedError):
        return job.exceeded("time") if error.timed_out else f"The program crashed: {error}."
    cause = error.exception()
    if isinstance(cause, TimeoutError):
        return job.exceeded("time")
    if isinstance(cause, MemoryError):
        return job.exceeded("output" if f"> {MAX_PRINTED_BYTES} " in str(cause) else "memory")
    frames = error.traceback() if isinstance(error, MontyRuntimeError | MontySyntaxError) else []
    message = str(cause)
    if isinstance(cause, ImportError | NotImplementedError):
        message += "; this ran in Monty, which has only a part of Python"
    return describe_exception(type(cause).__name__, message, frames[-1].line if frames else None)
