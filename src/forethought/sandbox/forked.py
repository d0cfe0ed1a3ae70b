"""Runs a job in real CPython, in a child of the zygote, and holds it to its limits from outside."""

import json
import os
import select
import signal
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from forethought.sandbox.packages import libraries
from forethought.sandbox.pool import Zygotes, end
from forethought.sandbox.result import (
    ATTACHED,
    MAX_PRINTED_BYTES,
    MAX_VALUE_BYTES,
    Limit,
    ProgramJob,
    ProgramResult,
    kept_output,
)
from forethought.sandbox.seccomp import DiskMeter
from forethought.sandbox.values import read_reply

_CANCEL_CHECK_SECONDS = 0.05
_PIPE_BYTES = 1 << 16

_pools: dict[tuple[tuple[str, ...], bool], Zygotes] = {}


def run_forked(
    job: ProgramJob,
    files: Mapping[str, bytes],
    packages: tuple[str, ...],
    cancelled: threading.Event,
    *,
    confined: bool,
) -> ProgramResult:
    # A child is confined before its job is known, so each set of rights has a zygote of its own.
    rights = packages, bool(files)
    pool = _pools.get(rights) or _pools.setdefault(rights, Zygotes(libraries(packages), bool(files)))
    with pool.child(confined=confined) as (lifeline, scratch, (job_pipe, *descriptors)):
        for name, content in files.items():
            copy = Path(scratch + ATTACHED, name)
            copy.write_bytes(content)
            Path(scratch, name).symlink_to(copy)
        watch = _Watch(*descriptors)
        _send(job, job_pipe)
        limit = watch.until_reply(time.monotonic() + job.seconds, cancelled)
        # Teardown takes longer than most programs do, so one that replied and wrote no file is not waited for.
        tidy = watch.reply and not limit and watch.meter and not watch.meter.used
        exit_code = 0 if tidy else end(lifeline)
    if exit_code is None:
        exit_code = -signal.SIGKILL  # The zygote was killed, and its children die with it.
    output = kept_output(watch.printed)
    if exit_code == -signal.SIGXFSZ:
        limit = "disk"
    if limit:
        return ProgramResult(output=output, error=job.exceeded(limit))
    if watch.reply:
        return read_reply(bytes(watch.reply), output)
    how = (
        f"crashed: {signal.strsignal(-exit_code)}" if exit_code < 0 else f"exited with status {exit_code} and no answer"
    )
    return ProgramResult(output=output, error=f"The program {how}.")


def _send(job: ProgramJob, pipe: int) -> None:
    with suppress(BrokenPipeError), open(pipe, "wb", closefd=False) as stream:
        stream.write(json.dumps(vars(job)).encode() + b"\n")


class _Watch:
    """Collects what a child sends."""

    def __init__(self, output: int, reply: int, listener: int | None = None) -> None:
        self.printed, self.reply = bytearray(), bytearray()
        self._buffers = {output: self.printed, reply: self.reply}
        self._reply_pipe = reply
        self.meter = None if listener is None else DiskMeter(listener)
        self._poll = select.poll()
        for descriptor in (output, reply, listener):
            if descriptor is not None:
                self._poll.register(descriptor, select.POLLIN)

    def until_reply(self, deadline: float, cancelled: threading.Event) -> Limit | None:
        """Wait until the child has replied or died, and its output is in. Returns the limit that it hit first."""
        over = False
        while not cancelled.is_set():
            left = deadline - time.monotonic()
            events = self._poll.poll(0 if over else 1000 * min(max(left, 0), _CANCEL_CHECK_SECONDS))
            if over and (not events or left <= 0):
                return None
            for descriptor, event in events:
                if descriptor in self._buffers and (data := os.read(descriptor, _PIPE_BYTES)):
                    self._buffers[descriptor] += data
                    over = over or self.reply.endswith(b"\n")
                elif descriptor not in self._buffers and self.meter and event & select.POLLIN:
                    if not self.meter.admit():
                        return "disk"
                else:
                    self._poll.unregister(descriptor)
                    over = over or descriptor == self._reply_pipe
            if len(self.printed) > MAX_PRINTED_BYTES or len(self.reply) > MAX_VALUE_BYTES:
                return "output"
            if left <= 0 and not over:
                break
        return "time"
