"""Sending requests to a backend. Every attempt reserves before it is sent, and is counted however it ends."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from forethought.budget import Demand
from forethought.errors import BackendError
from forethought.model import Chunk, FailedAttempt, Request, Sample, Stream, Usage
from forethought.sampler.costs import billed
from forethought.sampler.spans import RoundSpan

if TYPE_CHECKING:
    from forethought.sampler.sampler import Sampler


class Attempts:
    """Draws requests that differ only in their seeds, and asks again for those that fail for a passing reason.

    `hear` is given each chunk, and returns true to end that sample early. `deliver` is given each sample that is whole
    or was ended so. Its counts include what earlier attempts at it lost.
    """

    def __init__(
        self,
        sampler: "Sampler",
        prompt_key: str,
        deliver: Callable[[int, Sample], object],
        hear: Callable[[int, Chunk], bool] | None = None,
        span: RoundSpan | None = None,
    ) -> None:
        self.abandoned: list[Sample] = []  # cancelled before anything could be read from them
        self.lost: dict[int, Usage] = {}  # by the attempts at each sample that has not been delivered
        self._sampler, self._prompt_key, self._deliver, self._hear = sampler, prompt_key, deliver, hear
        self._span = span
        self._waiting: dict[int, Request] = {}
        self._cut: set[int] = set()
        self._began = self._not_before = 0.0
        self._fewest_tokens = 0

    async def draw(self, requests: Mapping[int, Request]) -> None:
        sampler, self._waiting, self._began = self._sampler, dict(requests), 0.0
        first = next(iter(requests.values()))
        count = partial(sampler.model.count, first.prompt)
        while self._waiting:
            if (pause := self._not_before - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            most, local = first.sampling.max_tokens, sampler.info.caches_prompts
            demand = Demand(sampler.span.account, count, most, len(self._waiting), local, self._fewest_tokens)
            async with sampler.budget.reserve(demand) as (samples, limit):
                self._began = self._began or time.monotonic()
                await self._attempt(sorted(self._waiting)[:samples], limit)

    async def _attempt(self, indices: list[int], limit: int) -> None:
        requests = [self._waiting[index] for index in indices]
        if limit < requests[0].sampling.max_tokens:
            sampling = replace(requests[0].sampling, max_tokens=limit)
            requests = [replace(request, sampling=sampling) for request in requests]
        streams = dict(zip(indices, self._sampler.model.stream(requests), strict=True))
        running, news = dict(streams), asyncio.Event()
        ended = [index for index, stream in streams.items() if stream.ended]

        def end(index: int) -> None:
            ended.append(index)
            news.set()

        for index, stream in streams.items():
            stream.on_end = partial(end, index)
            if self._hear:
                stream.listener = partial(self._listen, index, stream)
        try:
            while running:
                if not ended:
                    await news.wait()
                now = {index: running.pop(index) for index in ended}
                ended.clear()
                news.clear()
                if errors := self._take_all(now, len(streams), limit):
                    raise errors[0]
        finally:
            try:
                for stream in running.values():  # all at once, since a server stops a call and not one of its choices
                    stream.abort()
                for stream in running.values():
                    await stream.aclose()
            finally:
                self._count({index: stream.outcome for index, stream in streams.items()})
            self._take_all(running, len(streams), limit)

    def _take_all(self, streams: Mapping[int, Stream], asked: int, limit: int) -> list[Exception]:
        """Samples that ended together are committed together. Returns the errors that end the round."""
        errors, store = [], self._sampler.store
        with store.batch() if store and len(streams) > 1 else nullcontext():
            for index, stream in streams.items():
                try:
                    self._take(index, stream, asked, limit)
                except Exception as error:
                    errors.append(error)
        return errors

    def _listen(self, index: int, stream: Stream, chunk: Chunk) -> None:
        if self._hear and self._hear(index, chunk) and index not in self._cut:
            self._cut.add(index)
            asyncio.get_running_loop().call_soon(stream.abort)  # not from within the backend's own call

    def _take(self, index: int, stream: Stream, asked: int, limit: int) -> None:
        outcome, request = stream.outcome, self._waiting[index]
        if isinstance(outcome, FailedAttempt):
            self._lose(index, outcome.usage)
            if outcome.retry_in is None:
                raise outcome.error
            self._waiting[index] = replace(request, failures=request.failures + 1)
            self._not_before = max(self._not_before, time.monotonic() + outcome.retry_in)
        elif not isinstance(outcome, Sample):
            raise outcome or AssertionError("The stream has not ended.")
        elif outcome.finish == "cancelled" and index not in self._cut:
            self.abandoned.append(outcome)
            raise BackendError("The model was closed before it had finished.", fatal=True)
        elif outcome.finish == "length" and limit < request.sampling.max_tokens:
            # A cap lowered its limit. A sample that ends below that is the one that was asked for, but this one is not.
            self._lose(index, billed([outcome]))
            self._fewest_tokens = 2 * limit
        else:
            del self._waiting[index]
            seconds = time.monotonic() - self._began if outcome.seconds is None else outcome.seconds
            sample = replace(outcome, seconds=seconds, asked=asked)
            if lost := self.lost.pop(index, None):
                tokens, estimated = sample.lost_tokens + lost.generated_tokens, sample.estimated or lost.estimated
                sample = replace(sample, lost_tokens=tokens, lost_prompt_tokens=lost.prompt_tokens, estimated=estimated)
            self._deliver(index, sample)

    def _lose(self, index: int, usage: Usage) -> None:
        self.lost[index] = self.lost.get(index, Usage()) + _wasted(usage)
        self._cut.discard(index)
        if self._hear:
            self._hear(index, Chunk("", 0, anew=True))

    def _count(self, outcomes: Mapping[int, Sample | Exception | None]) -> None:
        samples = [outcome for outcome in outcomes.values() if isinstance(outcome, Sample)]
        usage = billed(samples, shared=self._sampler.info.caches_prompts)
        for index, outcome in outcomes.items():
            if isinstance(outcome, FailedAttempt):
                self._sampler.spend(None, _wasted(outcome.usage), self._span)
                outcome.on_refund = partial(self._refund, index)
        self._sampler.spend(self._prompt_key, usage, self._span, sum(sample.generated_tokens > 0 for sample in samples))

    def _refund(self, index: int, tokens: int) -> None:
        less = _wasted(Usage(generated_tokens=-tokens))
        self._sampler.spend(None, less, self._span)
        if index in self.lost:
            self.lost[index] += less


def _wasted(usage: Usage) -> Usage:
    return replace(usage, cancelled_tokens=usage.generated_tokens)
