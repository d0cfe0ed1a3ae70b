"""Works through an experiment's problems, and stores each result as it comes.

Resuming is replaying: every problem is solved by the same code each time, from stored samples where there are any.
So a result is never older than the code that reads and grades answers.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import psutil

from forethought.answers import Verdict
from forethought.answers.abstention import TIMED_OUT
from forethought.answers.votes import standing_for
from forethought.budget import Budget
from forethought.errors import BackendError, BudgetSpent, ForethoughtError, InputError, ModelSwapped
from forethought.evaluation.experiment import Experiment
from forethought.evaluation.progress import Progress, Reporter
from forethought.model import Usage
from forethought.records import Answer
from forethought.runtime import Runtime
from forethought.sampler import NotStored, Observer, Sampler, SampleSpan, Span
from forethought.store import Result, Status, Store, StoredRun, StoreError
from forethought.tasks import Problem
from forethought.usercode import UserCodeError

SURPLUS = 1.25  # samples asked for, as a multiple of those that keep the model busy, so that it never waits for us
FAILURES_IN_A_ROW = 10
TICK = 0.2  # seconds between reports of progress


class _Load(Observer):
    """Counts the samples that one problem is waiting for, and those that were drawn for it."""

    def __init__(self, expected: int, changed: Callable[[], None]) -> None:
        self.drawn = self.tokens = self._open = 0
        self._expected, self._changed = expected, changed

    @property
    def waiting(self) -> int:
        """At least 1, since a problem that is between rounds will soon ask for more."""
        return max(self._expected, self._open, 1)

    def started(self, span: Span) -> None:
        if isinstance(span, SampleSpan):
            self._expected, self._open = 0, self._open + 1

    def ended(self, span: Span) -> None:
        if isinstance(span, SampleSpan):
            self._open -= 1
            if span.sample and not span.reused:
                self.drawn, self.tokens = self.drawn + 1, self.tokens + span.sample.generated_tokens
            self._changed()


class Runner:
    """One command's work on one run: `replay`, then `solve` what is left, `check`, and `finish` whatever happened.

    `budget` counts this work alone.
    """

    def __init__(
        self, experiment: Experiment, run: StoredRun, runtime: Runtime, store: Store, budget: Budget, reporter: Reporter
    ) -> None:
        self.next = 0  # the position of the first problem that has not been started
        self.reused = 0  # samples
        self.drawn = 0
        self.cap: BudgetSpent | None = None
        self.first_failure: Exception | None = None
        self._experiment, self._run = experiment, run
        self._runtime, self._store, self._budget, self._reporter = runtime, store, budget, reporter
        self._counts: Counter[str] = Counter()
        self._variants = store.variants()  # which are part of the run's key
        self._served: dict[str, str] = {}  # shared by all its problems, so that they are held to the same models
        self._last_checks: set[Callable[[], None]] = set()
        self._tokens = 0  # newly generated for the problems that are no longer in flight
        self._flight: dict[asyncio.Task[None], tuple[Sampler, _Load]] = {}
        self._changed = asyncio.Event()
        self._failed: set[int] = set()
        self._failed_before = store.failures(run.id)
        self._process = psutil.Process()
        self._peak_memory = run.peak_memory
        self._seconds = run.seconds
        self._clock: float | None = None  # when `_seconds` was last brought up to date, while it runs
        self._reported = 0.0

    async def replay(self) -> None:
        """Take problems in order for as long as the store has all their samples."""
        # Going over what the run already holds adds nothing to its duration.
        self._clock = None if self._run.done else time.monotonic()
        with suppress(NotStored):
            while self.next < len(self._experiment.problems):
                sampler = self._sampler(None)
                await self._attempt(self.next, sampler)
                self.reused += sampler.reused
                self.next += 1
                self._report(replaying=True)
                await asyncio.sleep(0)  # lets Ctrl-C in
        self._save("unfinished")
        self._clock = None

    async def solve(self) -> None:
        """Keep the model busy until no problem is left, or the cap is reached."""
        self._clock = time.monotonic()
        while True:
            self._changed.clear()
            for task in [task for task in self._flight if task.done()]:
                self._retire(task)
                task.result()
            self._admit()
            self._report(replaying=False)
            if not self._flight:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK):
                    await self._changed.wait()

    def check(self) -> None:
        """Raise for a fault that only the whole run can show, such as a verifier that never gave a score."""
        for check in self._last_checks:
            check()

    async def finish(self, status: Status) -> None:
        """Stop the problems in flight, count what they spent, and record how the run ended."""
        tasks = list(self._flight)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for task in tasks:
            self._retire(task)
        self._save(status)

    def _admit(self) -> None:
        room = self._runtime.model.info.concurrency * SURPLUS - sum(load.waiting for _, load in self._flight.values())
        while room > 0 and self.next < len(self._experiment.problems) and not self.cap:
            load = _Load(self._experiment.strategy.first_round, self._changed.set)
            sampler = self._sampler(load)
            task = asyncio.create_task(self._attempt_under_cap(self.next, sampler))
            task.add_done_callback(lambda _: self._changed.set())
            self._flight[task] = sampler, load
            self.next += 1
            room -= load.waiting

    def _retire(self, task: asyncio.Task[None]) -> None:
        sampler, load = self._flight.pop(task)
        self._tokens += sampler.spent.generated_tokens
        self.reused += sampler.reused
        self.drawn += load.drawn

    def _sampler(self, load: _Load | None) -> Sampler:
        """Without a `load` to count its draws, it only reuses."""
        shared = {"budget": self._budget, "served": self._served, "last_checks": self._last_checks}
        return self._runtime.sampler(None, seed=self._experiment.seed, observer=load, stored_only=not load, **shared)

    async def _attempt_under_cap(self, position: int, sampler: Sampler) -> None:
        try:
            await self._attempt(position, sampler)
        except BudgetSpent as cap:
            self.cap = self.cap or cap

    async def _attempt(self, position: int, sampler: Sampler) -> None:
        problem, started = self._experiment.problems[position], time.monotonic()
        result = Result(
            position=position,
            id=problem.id,
            question=problem.question.text,
            context=problem.question.context,
            choices=problem.question.choices,
            gold=problem.gold,
            difficulty=problem.difficulty,
            correct=None if problem.gold is None else False,
        )
        try:
            with sampler:
                answer = await self._experiment.strategy(sampler, problem.question)
            result = await self._graded(replace(result, seconds=time.monotonic() - started), problem, answer)
        except Exception as error:
            if _ends_the_run(error):
                raise
            self._keep(replace(result, error=describe(error), seconds=time.monotonic() - started), sampler)
            self._note_failure(position, error)
        else:
            self._keep(result, sampler)

    async def _graded(self, result: Result, problem: Problem, answer: Answer) -> Result:
        """The answer is scored as the first branch that gave it stated it, so that 40 cm is not 40 m."""
        result = replace(result, answer=answer)
        stated = [branch.stated or branch.value for branch in answer.branches]
        task = self._experiment.task
        verdicts = {text: verdict for text in dict.fromkeys(stated) if (verdict := await task.score(problem, text))}
        if not verdicts:
            return result
        if task.trusts_check and not task.answers.grader:
            passed = [text for text, branch in zip(stated, answer.branches, strict=True) if text and branch.verified]
            verdicts |= dict.fromkeys(passed, Verdict(True))
        final = Verdict(False)
        if answer.value is not None:
            final = verdicts[stated[standing_for(answer.value, answer.votes, stated)]]
        each = tuple(verdicts[text].correct for text in stated)
        unread = answer.value is None and any(branch.abstained == TIMED_OUT for branch in answer.branches)
        return replace(result, correct=final.correct, timed_out=final.timed_out or unread, branch_correct=each)

    def _keep(self, result: Result, sampler: Sampler) -> None:
        if self._store.variants() != self._variants:
            raise ModelSwapped("A server changed its model while this was running. Try again.", fatal=True)
        bill = self._run.to_store(sampler.span.bill)
        result = replace(result, usage=sampler.usage, bill=bill, spent=sampler.spent, reused=sampler.reused)
        if result.spent == Usage():
            self._store.put_result(self._run.id, result, sampler.keys)
        else:
            with self._store.batch():  # so that after a kill the run's spending still covers its results
                self._save("unfinished")
                self._store.put_result(self._run.id, result, sampler.keys)
        self._counts.update(
            done=1, failed=result.answer is None, graded=result.correct is not None, correct=bool(result.correct)
        )

    def _note_failure(self, position: int, error: Exception) -> None:
        """Stop where neighbours fail alike, which points at the backend.

        They are neighbours in the task, not in time, since failures tend to come back sooner than answers. Problems
        that failed in an earlier command do not count, so that running it again always gets further.
        """
        self.first_failure = self.first_failure or error
        if isinstance(error, InputError) or position in self._failed_before:
            return
        self._failed.add(position)
        for start in range(position - FAILURES_IN_A_ROW + 1, position + 1):
            if self._failed.issuperset(range(start, start + FAILURES_IN_A_ROW)):
                raise BackendError(f"{FAILURES_IN_A_ROW} problems in a row failed. {describe(error)}", fatal=True)

    def _report(self, *, replaying: bool) -> None:
        counts, spec = self._counts, self._experiment.spec
        if time.monotonic() - self._reported < TICK and counts["done"] < spec.planned:
            return
        self._reported = time.monotonic()
        self._peak_memory = max(self._peak_memory, self._process.memory_info().rss)
        self._save("unfinished")
        done, failed, graded, correct = (counts[name] for name in ("done", "failed", "graded", "correct"))
        tokens = self._tokens + sum(load.tokens for _, load in self._flight.values())
        label = f"{spec.task} {spec.strategy}"
        self._reporter.update(Progress(label, spec.planned, done, failed, graded, correct, tokens, replaying))

    def _save(self, status: Status) -> None:
        if self._clock is not None:
            now = time.monotonic()
            self._seconds += now - self._clock
            self._clock = now
        self._store.update_run(self._run, status, self._seconds, self._peak_memory, self._budget.bill)


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, ForethoughtError) else f"{type(error).__name__}: {error}"


def _ends_the_run(error: Exception) -> bool:
    fatal = isinstance(error, BackendError) and error.fatal
    return fatal or isinstance(error, NotStored | BudgetSpent | StoreError | UserCodeError)
