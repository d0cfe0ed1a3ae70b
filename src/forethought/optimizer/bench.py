"""Runs one version of a workflow on some examples, and measures each."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from forethought.budget import Budget, total
from forethought.errors import BudgetSpent, InputError, Refused
from forethought.model import Message, Prompt
from forethought.optimizer.examples import Example
from forethought.optimizer.meter import Amount, CostUnit, Meter, cost
from forethought.optimizer.scoring import Evaluator
from forethought.runtime import Runtime
from forethought.sampler import Sampler, confirm, rehearse, together
from forethought.sampler.timing import Pace, Timeline
from forethought.settings import Settings
from forethought.workflows.definition import Workflow
from forethought.workflows.execution import Execution
from forethought.workflows.saved import Setup
from forethought.workflows.steps import StepRunner

NOTHING = Amount()


@dataclass(frozen=True, slots=True)
class Measure:
    """One example's outcome. Every figure is what it would be if no sample were stored."""

    score: float | None  # `None` where the evaluator failed
    cost: float
    latency: float
    tokens: int  # the workflow's
    judge_tokens: int = 0
    money: float = 0.0  # the judge's included. It is read only under a cap in money, where every model has prices
    error: str | None = None  # why the workflow failed, which scores 0


@dataclass(frozen=True, slots=True)
class Attempt:
    measure: Measure
    output: Any
    calls: Sequence[Mapping[str, Any]]


@dataclass
class Bench:
    runtime: Runtime
    evaluator: Evaluator
    meter: Meter
    unit: CostUnit
    concurrency: int

    def __post_init__(self) -> None:
        self._paces: dict[str, Pace] = {}
        self._served: dict[str, str] = {}  # the whole search is held to the same models

    def run(
        self, workflow: Workflow, setups: Mapping[str, Setup], examples: Sequence[Example], held: Amount = NOTHING
    ) -> list[Attempt]:
        """Raises `BudgetSpent` rather than pass a cap, or eat into what is `held` back of it."""
        runners = self._runners(workflow, setups)
        for runner in runners.values():
            if not runner.setup.skip:
                self.runtime.models(runner.settings).load()  # now, so that it is no sample's latency
        return self.runtime.loop.run(self._run(workflow, runners, examples, held))

    def confirm(self, workflow: Workflow, models: Sequence[Settings], examples: Sequence[Example]) -> dict[str, str]:
        """Settle which models the servers that the store knows have now. Gives those that are not their first."""
        runtime, budget = self.runtime, self.meter.budget("workflow", NOTHING)
        if not (store := runtime.store):
            return {}
        prompt = Prompt((Message("user", "\n".join(map(str, examples[0].inputs.values()))),))
        for settings in models:
            sampler = runtime.sampler(settings, budget=budget)
            runtime.loop.run(confirm(sampler, prompt, sampler.info.sampling))
        runners, before = self._runners(workflow, workflow.original), store.variants()

        async def reuse(example: Example) -> None:
            # Once one step's model has changed, the later steps can be reached only by drawing its samples.
            sampler = runtime.sampler(budget=budget, stored_only=store.variants() == before)
            await Execution(workflow, runners, partial(_step, sampler, [])).run(example.inputs)

        if any(server.unproven for server in store.served.values()):
            runtime.loop.run(rehearse(store, (partial(reuse, example) for example in examples)))
        self._served |= {identity: server.name for identity, server in store.served.items() if server.name}
        return store.variants()

    def _runners(self, workflow: Workflow, setups: Mapping[str, Setup]) -> dict[str, StepRunner]:
        return {name: StepRunner(workflow.steps[name], setups[name], self.runtime.settings) for name in setups}

    async def _run(
        self, workflow: Workflow, runners: Mapping[str, StepRunner], examples: Sequence[Example], held: Amount
    ) -> list[Attempt]:
        budget, seconds = self.meter.budget("workflow", held), self.meter.left(held).seconds
        slots, timing = asyncio.Semaphore(self.concurrency), asyncio.Lock()

        async def attempt(example: Example) -> Attempt:
            async with slots:
                first = await self._attempt(workflow, runners, example, timeline := Timeline(self._paces), budget)
            if not timeline.untimed:
                return first
            async with timing:
                await self._attempt(workflow, runners, example, timeline := Timeline(self._paces), budget)
                if timeline.untimed:  # its models are timed once, by doing without the store
                    await self._attempt(workflow, runners, example, Timeline(self._paces), budget, store=None)
                return await self._attempt(workflow, runners, example, Timeline(self._paces), budget)

        async def score(example: Example, attempt: Attempt) -> Attempt:
            async with slots:
                return await self._score(example, attempt, budget)

        try:
            async with asyncio.timeout(None if math.isinf(seconds) else seconds):
                attempts = await together(map(attempt, examples))
                # Afterwards, so that a judge on the same model does not slow the workflow.
                budget = self.meter.budget("judge", held)
                return await together(map(score, examples, attempts))
        except TimeoutError:
            raise BudgetSpent("The time is up.") from None

    async def _attempt(
        self,
        workflow: Workflow,
        runners: Mapping[str, StepRunner],
        example: Example,
        timeline: Timeline,
        budget: Budget,
        **options: Any,
    ) -> Attempt:
        steps, output, error = list[Sampler](), None, None
        with self.runtime.sampler(budget=budget, observer=timeline, served=self._served, **options) as sampler:
            execution = Execution(workflow, runners, partial(_step, sampler, steps))
            try:
                output = await execution.run(example.inputs)
            except (InputError, Refused) as failure:
                error = str(failure)
        measure = Measure(
            score=0.0,
            cost=sum(cost(self.unit, step) for step in steps),
            latency=timeline.latest,
            tokens=total(sampler.usage),
            money=sampler.span.bill.money or 0.0,
            error=error,
        )
        return Attempt(measure, output, execution.calls)

    async def _score(self, example: Example, attempt: Attempt, budget: Budget) -> Attempt:
        if attempt.measure.error is not None:
            return attempt
        score = None
        with self.runtime.sampler(budget=budget, served=self._served) as sampler, suppress(Refused):
            score = await self.evaluator.score(example, attempt.output, partial(_step, sampler, []))
        money = attempt.measure.money + (sampler.span.bill.money or 0.0)
        return replace(
            attempt, measure=replace(attempt.measure, score=score, judge_tokens=total(sampler.usage), money=money)
        )


def _step(parent: Sampler, steps: list[Sampler], settings: Settings, name: str = "judge") -> Sampler:
    steps.append(parent.child(settings, settings.seed, name))
    return steps[-1]
