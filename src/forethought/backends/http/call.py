"""One call to the server: the requests that share it, and what each of them is told at its end."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from forethought.backends.http.choice import IncomingChoice
from forethought.backends.http.dialect import Dialect
from forethought.backends.http.meter import apportion
from forethought.backends.http.prompts import label_in
from forethought.backends.http.response import Response
from forethought.model import FailedAttempt, Request, Sample, Stream, Usage


class Pending:
    """A request and its stream. It moves to another call if the server gives fewer choices than were asked for."""

    call: "Call"

    def __init__(self, request: Request) -> None:
        self.request = request
        self.stream = Stream(self.abort)
        self.sent: tuple[Response, IncomingChoice] | None = None

    def abort(self) -> None:
        """A server cannot stop one choice of several, so one that was sent ends with its call, and is counted then."""
        if self.sent:
            reply, choice = self.sent
            choice.aborted = True
            reply.on_abort()
        else:
            self.stream.finish(Sample("", "cancelled", 0, 0))
            if not self.call.waiting:
                self.call.task.cancel()


class Call:
    task: asyncio.Task[None]

    def __init__(self, requests: Sequence[Pending], dialect: Dialect) -> None:
        self.dialect = dialect
        self._requests = requests
        for pending in requests:
            pending.call, pending.sent = self, None

    @property
    def waiting(self) -> list[Pending]:
        return [pending for pending in self._requests if pending.call is self and not pending.stream.ended]

    def withdraw(self) -> None:
        """The server turned the call away, so its requests are as if they had never been sent."""
        for pending in self.waiting:
            sent, pending.sent = pending.sent, None
            if sent and sent[1].aborted:
                pending.stream.finish(Sample("", "cancelled", 0, 0))

    def deliver(self, reply: Response, bill: Usage, tokens: Sequence[int]) -> None:
        """Finish each request that the reply has a sample for. `tokens` are each choice's share of the bill."""
        parts = zip(self._sent(), reply.choices, tokens, apportion(bill.reasoning_tokens, tokens), strict=True)
        served = [part for part in parts if part[1].begun or part[1].aborted]
        for pending, choice, generated, reasoning in served:
            sample = choice.sample(generated, counted=not bill.estimated)
            if (label := label_in(sample.text, reply.prompt)) != sample.text:
                sample = replace(sample, text=label, offsets=())
            sample = replace(
                sample,
                prompt_tokens=bill.prompt_tokens,
                cached_tokens=bill.cached_tokens,
                reasoning_tokens=reasoning,
                sharers=len(served),
                served_by=reply.served_by,
                fingerprint=reply.fingerprint,
            )
            pending.stream.finish(sample)

    def fail(self, error: Exception, bill: Usage, retry_in: float | None) -> list[FailedAttempt]:
        """A broken call is dropped whole, because keeping the choices that had ended would favour short samples."""
        waiting = self.waiting
        totals = (bill.prompt_tokens, bill.generated_tokens, bill.cached_tokens, bill.reasoning_tokens)
        columns = (apportion(total, [1] * len(waiting)) for total in totals)
        failures = [
            FailedAttempt(error, Usage(prompt, generated, generated, bill.estimated, cached, reasoning), retry_in)
            for prompt, generated, cached, reasoning in zip(*columns, strict=True)
        ]
        for pending, failure in zip(waiting, failures, strict=True):
            pending.stream.fail(error if retry_in is None and bill == Usage() else failure)
        return failures

    def _sent(self) -> list[Pending]:
        return [pending for pending in self.waiting if pending.sent]
