"""Carries orders out on one model, which all requests share."""

import asyncio
from dataclasses import replace

from forethought.budget import Budget
from forethought.errors import BudgetSpent, InputError
from forethought.runtime import Runtime
from forethought.sampler import Observer, Sampler
from forethought.server.metrics import Metrics
from forethought.server.offers import Limits, Offers
from forethought.server.refusals import Refusal
from forethought.server.routing import Delivery, Order, carry_out
from forethought.server.traces import Traces

TURNED_AWAY = 2**18  # bytes for the traces of requests that were not let in


class Service:
    def __init__(self, offers: Offers, runtime: Runtime, limits: Limits) -> None:
        self.offers, self.runtime, self.limits = offers, runtime, limits
        self.metrics = Metrics()
        self.traces = Traces(runtime.settings.store, limits.traces)
        self.turned_away = Traces(None, TURNED_AWAY)  # apart, so that a stranger cannot push the others out
        self._jobs: set[asyncio.Task[Delivery]] = set()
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
        # Half, so that a request on which a remote model stalls leaves room for any other.
        at_once = max(self.runtime.model.info.concurrency // 2, 1)
        budget = Budget(self.limits.request, within=self.runtime.budget, at_once=at_once)
        limit, changes = self.limits.tokens, order.chat.changes
        return self.runtime.sampler(
            seed=order.seed, observer=observer, budget=budget, token_limit=limit, changes=changes
        )

    def start(self, order: Order, sampler: Sampler) -> asyncio.Task[Delivery]:
        job = asyncio.create_task(self._work(order, sampler))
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

    async def _work(self, order: Order, sampler: Sampler) -> Delivery:
        try:
            with sampler:
                delivery = await carry_out(order, sampler)
        except BudgetSpent:
            message = f"This request needs more than the server's limit of {self.limits.request:,} tokens for one."
            raise Refusal(400, "limit_exceeded", f"{message} Ask for fewer branches, or a shorter reply.") from None
        except InputError as error:
            if order.verbatim and not isinstance(error.__cause__, InputError | None):
                # The operator's own code raised it. That is no fault of the client's, and its words may hold secrets.
                raise RuntimeError(error) from error
            raise
        finally:
            self.metrics.spend(order.name, sampler.spent)
        return replace(delivery, answer=replace(delivery.answer, usage=sampler.usage))
