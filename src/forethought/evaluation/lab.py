"""A model, a store and a budget, shared by the experiments of one command."""

import importlib.util
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from forethought.backends import Models
from forethought.budget import Account, Bill, Budget, prices_of
from forethought.errors import BackendError, InputError, ModelSwapped
from forethought.evaluation.estimate import Estimate, estimate
from forethought.evaluation.experiment import Experiment, prepare
from forethought.evaluation.progress import Reporter
from forethought.evaluation.runner import Runner, describe
from forethought.model import Model, ModelInfo, Usage
from forethought.runtime import Runtime
from forethought.sampler import NotStored, digest, rehearse
from forethought.sampler.timing import Pace, Timeline
from forethought.settings import ModelOptions, Settings
from forethought.store import Status, Store, StoredRun, StoreError
from forethought.tasks import Problem, Task


@dataclass(frozen=True, slots=True)
class Caps:
    problems: int | None = None  # of each task, from its first
    tokens: int | None = None  # newly spent by the whole command, prompts included
    money: float | None = None

    def __post_init__(self) -> None:
        _check_count("limit", self.problems)
        _check_count("max_total_tokens", self.tokens)
        if self.money is not None and not (isinstance(self.money, int | float) and 0 < self.money < math.inf):
            raise InputError(f"max_cost cannot be {self.money!r}: it should be a number above 0.")


@dataclass(frozen=True, slots=True)
class Workers:
    """Replicas of the model on Ray. With neither field, the model runs in this process."""

    count: int | None = None
    address: str | None = None

    def __post_init__(self) -> None:
        _check_count("workers", self.count)
        if self and not importlib.util.find_spec("ray"):
            raise InputError("Ray is not installed. Install Forethought's ray extra: pip install '.[ray]'.")

    def __bool__(self) -> bool:
        return bool(self.count or self.address)


def _check_count(name: str, count: int | None) -> None:
    if count is not None and (not isinstance(count, int) or count < 1):
        raise InputError(f"{name} cannot be {count!r}: it should be a whole number of at least 1.")


@dataclass(frozen=True, slots=True)
class RunOutcome:
    """A run, and what this command added to it."""

    run: StoredRun
    bill: Bill
    reused_samples: int
    new_samples: int
    cap: str | None  # why the cap ended it, and what to do

    @property
    def spent(self) -> Usage:
        return self.bill.usage


class Lab:
    """It closes the model, whoever opened it. With `dry`, a store that does not exist is not made."""

    def __init__(
        self,
        settings: Settings,
        limits: Caps,
        reporter: Reporter,
        model: Model | None = None,
        *,
        dry: bool = False,
        workers: Workers | None = None,
        label: str | None = None,
    ) -> None:
        self._limits, self._reporter, self._label = limits, reporter, label
        self._said: set[str] = set()
        budget = Budget(limits.tokens, limits.money)
        budget.check(Account(model.info.name if model else settings.model, prices_of(settings)))

        def models(options: ModelOptions, main: Model | None) -> Models:
            if not workers:
                return Models(options, main)
            from forethought.backends.replicas import ReplicatedModels

            return ReplicatedModels(options, main, workers.count, workers.address, reporter.note)

        self._runtime = Runtime(settings, model, budget=budget, store=partial(Store, create=not dry), models=models)
        assert self._runtime.store
        self.store, self._model, self._loop = self._runtime.store, self._runtime.model, self._runtime.loop

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._runtime.close()

    @property
    def info(self) -> ModelInfo:
        return self._model.info

    def prepare(self, task: Task, settings: Settings) -> Experiment:
        experiment = prepare(task, self._limits.problems, settings, self._runtime.models)
        for other in experiment.strategy.other_models:
            self._runtime.budget.check(Account(other.model, prices_of(other)))
        self._say(*self.info.notes, *experiment.strategy.notes)
        if all(problem.gold is None for problem in experiment.task.problems):
            self._say(f"{task.source} has no gold answers, so nothing is scored. To name them, use --answer-column.")
        return experiment

    def estimate(self, experiments: Sequence[Experiment]) -> Estimate:
        return self._loop.run(estimate(experiments, self._runtime, self.store))

    def run(self, experiment: Experiment) -> RunOutcome:
        """Start the experiment's run, or continue it. Each model that has been behind a server has runs of its own."""
        budget = Budget(within=self._runtime.budget)
        jobs = (partial(self._reuse, experiment, problem, budget) for problem in experiment.problems)
        self._loop.run(rehearse(self.store, jobs))
        while True:
            try:
                return self._run(self._as_served(experiment), budget)
            except ModelSwapped:
                if any(served.swapped for served in self.store.served.values()):
                    raise
                # Otherwise the model had changed before this command began, so its run starts now.

    def latencies(self, experiment: Experiment) -> list[float]:
        """The seconds that each stored problem took, or would have taken if it had found no sample in the store."""
        paces: dict[str, Pace] = {}
        timelines = []
        for problem in experiment.problems:
            timeline = Timeline(paces)
            with suppress(NotStored, BackendError, InputError):  # it failed, or the cap left it out
                self._loop.run(self._reuse(experiment, problem, self._runtime.budget, timeline))
                timelines.append(timeline)
        return [timeline.latest for timeline in timelines if not timeline.untimed]

    async def _reuse(
        self, experiment: Experiment, problem: Problem, budget: Budget, observer: Timeline | None = None
    ) -> None:
        sampler = self._runtime.sampler(seed=experiment.seed, budget=budget, observer=observer, stored_only=True)
        await experiment.strategy(sampler, problem.question)

    def _as_served(self, experiment: Experiment) -> Experiment:
        self._runtime.sampler()  # which looks its server up in the store
        if not (variants := self.store.variants()):
            return experiment
        spec = replace(
            experiment.spec, identity={**experiment.spec.identity, "served_by": ", ".join(variants.values())}
        )
        return replace(experiment, key=digest(experiment.key, variants), spec=spec)

    def _run(self, experiment: Experiment, budget: Budget) -> RunOutcome:
        with self._alone(experiment):
            run = self.store.open_run(experiment.key, replace(experiment.spec, label=self._label))
            runner = Runner(experiment, run, self._runtime, self.store, budget, self._reporter)
            try:
                self._work(runner, experiment)
            except BaseException as error:
                with suppress(StoreError):  # the first error is the one to report
                    self._finish(runner, "interrupted" if isinstance(error, KeyboardInterrupt) else "stopped")
                with suppress(StoreError):
                    self._keep_or_forget(self.store.find(run.id), error)
                raise
            self._finish(runner, "capped" if runner.cap else "finished")
            run = self.store.find(run.id)
        if (failure := runner.first_failure) and run.failed == run.planned:
            kind = InputError if isinstance(failure, InputError) else BackendError
            raise kind(f"Every problem failed. {describe(failure)}") from failure
        return RunOutcome(run, budget.bill, runner.reused, runner.drawn, str(runner.cap) if runner.cap else None)

    def _work(self, runner: Runner, experiment: Experiment) -> None:
        self._loop.run(runner.replay())
        if runner.next < len(experiment.problems):
            self._reporter.pause()
            self._model.load()
            self._loop.run(runner.solve())
        runner.check()

    def _finish(self, runner: Runner, status: Status) -> None:
        try:
            self._loop.run(runner.finish(status))
        finally:
            self._reporter.pause()

    @contextmanager
    def _alone(self, experiment: Experiment) -> Iterator[None]:
        """Two processes on one run would write over each other's records, so the second waits."""
        lock = self.store.lock(experiment.key)
        try:
            lock.acquire(timeout=0)
        except TimeoutError:
            self._reporter.note("Another command is working on this very run. Waiting for it, to reuse its samples.")
            lock.acquire()
        except OSError as error:
            raise StoreError(f"Cannot make {lock.lock_file}: {error.strerror}. Choose another --store.") from None
        try:
            yield
        finally:
            lock.release()

    def _keep_or_forget(self, run: StoredRun, error: BaseException) -> None:
        """A run that got nowhere, as under a mistyped model or key, should not become the latest one."""
        if not run.done and (run.spent == Usage() or isinstance(error, ModelSwapped)):
            self.store.delete(run.id)
        elif not isinstance(error, ModelSwapped):
            self._reporter.note(
                f"Run {run.id} ended early, with {run.done - run.failed:,} of {run.planned:,} problems solved. "
                "Every stored sample is kept, and the same command continues from them."
            )

    def _say(self, *notes: str) -> None:
        for text in notes:
            if text not in self._said:
                self._said.add(text)
                self._reporter.note(text)
