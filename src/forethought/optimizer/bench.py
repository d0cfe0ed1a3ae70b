"""Runs one version of a workflow on some examples, and measures each."""

import asyncio
import math
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from forethought.budget import Budget, total
from forethought.errors import BudgetSpent, InputError, Refused
from forethought.model import Message, Prompt
from forethought.optimizer.examples import Example
from forethought.optimizer.meter import Amount, CostUnit, Meter, Purpose, cost
from forethought.optimizer.scoring import Assessment, Evaluator
from forethought.runtime import Runtime
from forethought.sampler import Sampler, confirm, rehearse, together
from forethought.sampler.timing import Pace, Timeline
from forethought.settings import Settings
from forethought.workflows.definition import Workflow
from forethought.workflows.execution import WorkflowResult
from forethought.workflows.saved import Setup
from forethought.workflows.steps import StepRunner, runners_of
from forethought.workflows.unedited.execution import AnsweredCall, ProgramExecution, execution_of
from forethought.workflows.unedited.program import Program

T = TypeVar("T")

NOTHING = Amount()


@dataclass(frozen=True, slots=True)
class ScoredExample:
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
    measure: ScoredExample
    output: WorkflowResult | None
    calls: Sequence[Mapping[str, Any]]
    feedback: str = ""


@dataclass
class Bench:
    runtime: Runtime
    evaluator: Evaluator
    meter: Meter
    unit: CostUnit
    concurrency: int
    sizes: Mapping[str, int | None] = field(default_factory=dict)  # each model's parameters

    def __post_init__(self) -> None:
        self._paces: dict[str, Pace] = {}
        self._served: dict[str, str] = {}  # the whole search is held to the same models
        self._called, self._called_to_score = set[str](), set[str]()

    @property
    def evaluator_steps(self) -> list[str]:
        """The steps that only the evaluator has called so far."""
        return sorted(self._called_to_score - self._called)

    def sampler(self, purpose: Purpose, held: Amount, settings: Settings) -> Sampler:
        self.runtime.models(settings).load()
        return self.runtime.sampler(settings, budget=self.meter.budget(purpose, held), served=self._served)

    def wait(self, work: Awaitable[T], held: Amount = NOTHING) -> T:
        """Raises `BudgetSpent` when the time is up."""
        seconds = self.meter.left(held).seconds

        async def in_time() -> T:
            try:
                return await asyncio.wait_for(work, None if math.isinf(seconds) else seconds)
            except TimeoutError:
                raise BudgetSpent("The time is up.") from None

        return self.runtime.loop.run(in_time())

    def observe(self, program: Program, examples: Sequence[Example]) -> list[list[AnsweredCall]]:
        """The calls that a program makes on each example, as it is written. It may fail on some, but not on all."""
        budget, errors = self.meter.budget("workflow", NOTHING), list[InputError]()

        async def calls(example: Example) -> list[AnsweredCall]:
            with self.runtime.sampler(budget=budget, served=self._served) as sampler:
                execution = ProgramExecution(program, {}, self.runtime.settings, partial(_step, sampler, []))
                try:
                    await execution.run(example.inputs)
                except InputError as error:
                    errors.append(error)
            return execution.answered

        found: list[list[AnsweredCall]] = []
        while batch := examples[len(found) : len(found) + self.concurrency]:
            found += self.wait(together(map(calls, batch)))
            if len(errors) == len(found) >= min(len(examples), 8):
                raise InputError(f"It fails on every example. {errors[0]}")
        return found

    def marks(self, outputs: Sequence[tuple[Example, str]]) -> list[float | None]:
        """The evaluator's scores for texts that no workflow wrote."""
        budget, blank = self.meter.budget("judge", NOTHING), ScoredExample(0, 0, 0, 0)
        scoring = (
            self._score(example, Attempt(blank, WorkflowResult(text, ()), ()), budget) for example, text in outputs
        )
        return [attempt.measure.score for attempt in self.wait(together(scoring))]

    def run(
        self, workflow: Workflow, setups: Mapping[str, Setup], examples: Sequence[Example], held: Amount = NOTHING
    ) -> list[Attempt]:
        """Raises `BudgetSpent` rather than pass a cap, or eat into what is `held` back of it."""
        runners = runners_of(workflow, setups, self.runtime.settings)
        for runner in runners.values():
            if not runner.setup.skip:
                self.runtime.models(runner.settings).load()  # now, so that it is no sample's latency
        return self.wait(self._run(workflow, runners, examples, held), held)

    def confirm(self, workflow: Workflow, models: Sequence[Settings], examples: Sequence[Example]) -> dict[str, str]:
        """Settle which models the servers that the store knows have now. Gives those that are not their first."""
        runtime, budget = self.runtime, self.meter.budget("workflow", NOTHING)
        if not (store := runtime.store):
            return {}
        prompt = Prompt((Message("user", "\n".join(map(str, examples[0].inputs.values()))),))
        for settings in models:
            sampler = runtime.sampler(settings, budget=budget)
            runtime.loop.run(confirm(sampler, prompt, sampler.info.sampling))
        runners, before = runners_of(workflow, {}, runtime.settings), store.variants()

        async def reuse(example: Example) -> None:
            # Once one step's model has changed, the later steps can be reached only by drawing its samples.
            sampler = runtime.sampler(budget=budget, stored_only=store.variants() == before)
            await execution_of(workflow, runners, runtime.settings, partial(_step, sampler, [])).run(example.inputs)

        if any(server.unproven for server in store.served.values()):
            runtime.loop.run(rehearse(store, (partial(reuse, example) for example in examples)))
        self._served |= {identity: server.name for identity, server in store.served.items() if server.name}
        return store.variants()

    async def _run(
        self, workflow: Workflow, runners: Mapping[str, StepRunner], examples: Sequence[Example], held: Amount
    ) -> list[Attempt]:
        budget = self.meter.budget("workflow", held)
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

        attempts = await together(map(attempt, examples))
        # Afterwards, so that a judge on the same model does not slow the workflow.
        budget = self.meter.budget("judge", held)
        return await together(map(score, examples, attempts))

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
            execution = execution_of(workflow, runners, self.runtime.settings, partial(_step, sampler, steps))
            try:
                output = await execution.run(example.inputs)
            except (InputError, Refused) as failure:
                error = str(failure)
        measure = ScoredExample(
            score=0.0,
            cost=sum(cost(self.unit, step, self.sizes) for step in steps),
            latency=timeline.latest,
            tokens=total(sampler.usage),
            money=sampler.span.bill.money or 0.0,
            error=error,
        )
        self._called.update(step.span.name for step in steps)
        return Attempt(measure, output, execution.calls)

    async def _score(self, example: Example, attempt: Attempt, budget: Budget) -> Attempt:
        if attempt.output is None:
            return attempt
        steps, found = list[Sampler](), Assessment(None)
        with self.runtime.sampler(budget=budget, served=self._served) as sampler, suppress(Refused):
            found = await self.evaluator.score(example, attempt.output, partial(_step, sampler, steps))
        self._called_to_score.update(step.span.name for step in steps)
        money = attempt.measure.money + (sampler.span.bill.money or 0.0)
        measure = replace(attempt.measure, score=found.score, judge_tokens=total(sampler.usage), money=money)
        return replace(attempt, measure=measure, feedback=found.feedback)


def _step(parent: Sampler, steps: list[Sampler], settings: Settings, name: str) -> Sampler:
    steps.append(parent.child(settings, settings.seed, name))
    return steps[-1]
