"""Carries orders out on one model, which all requests share."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from forethought.budget import Budget
from forethought.errors import BudgetSpent
from forethought.runtime import Runtime
from forethought.sampler import Observer, Sampler
from forethought.server.metrics import Metrics
from forethought.server.offers import REQUEST_TOKENS, Limits, Offers
from forethought.server.refusals import Refusal
from forethought.server.routing import Order
from forethought.server.traces import Traces

TURNED_AWAY = 2**18  # bytes for the traces of requests that were not let in

T = TypeVar("T")


class Service:
    def __init__(self, offers: Offers, runtime: Runtime, limits: Limits) -> None:
        self.offers, self.runtime, self.limits = offers, runtime, limits
        self.metrics = Metrics()
        self.traces = Traces(runtime.settings.store, limits.traces)
        self.turned_away = Traces(None, TURNED_AWAY)  # apart, so that a stranger cannot push the others out
        self._jobs: set[asyncio.Task[Any]] = set()
        self._admitted = 0
        self.metrics.in_progress.set_function(lambda: self._admitted)

    def admit(self) -> None:
        """Take a place in the queue, which `release` gives back."""
        if self._admitted >= self.limits.queue:
            message = f"The queue is full, with {self.limits.queue:,} requests. Try again shortly."
            raise Refusal(429, "queue_full", message, headers={"Retry-After": "1"})
        self._admitted += 1

    def release(self) -> None:
        self._admitted -= 1

    def sampler(self, order: Order, observer: Observer) -> Sampler:
        budget = self.budget(lambda: self.runtime.model.count(order.chat.prompt))
        return self.runtime.sampler(
            seed=order.seed, observer=observer, budget=budget, token_limit=self.limits.tokens, changes=order.changes
        )

    def budget(self, prompt_tokens: Callable[[], int]) -> Budget:
        tokens = self.limits.request or REQUEST_TOKENS + (prompt_tokens() if self.offers.remote else 0)
        # Half, so that a request on which a remote model stalls leaves room for any other.
        return Budget(tokens, within=self.runtime.budget, at_once=max(self.runtime.model.info.concurrency // 2, 1))

    def start(self, name: str, sampler: Sampler, work: Callable[[], Awaitable[T]]) -> asyncio.Task[T]:
        """`name` is the offer's."""
        job = asyncio.create_task(self._work(name, sampler, work))
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        return job

    def abandon(self) -> None:
        for job in self._jobs:
            if not job.cancelling():
                job.cancel()

    async def aclose(self) -> None:
        await self.runtime.models.aclose()
        self.traces.close()
        self.turned_away.close()

    async def _work(self, name: str, sampler: Sampler, work: Callable[[], Awaitable[T]]) -> T:
        try:
            with sampler:
                return await work()
        except BudgetSpent:
            most = self.limits.request or REQUEST_TOKENS
            message = f"This request needs more than the server's limit of {most:,} tokens for one."
            raise Refusal(400, "limit_exceeded", f"{message} Shorten it, or ask for less.") from None
        finally:
            self.metrics.spend(name, sampler.spent)
