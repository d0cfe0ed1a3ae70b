"""Finds the samples and the signals that a calibration is asked for, and joins them by question."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from forethought.calibration.examples import identity
from forethought.errors import InputError
from forethought.model import Prefill
from forethought.policies.features import Signals
from forethought.policies.fitted import Subject
from forethought.replays.pools import Pool, Recorded, from_run, graded_by, read_pool, subject_of, worst_status
from forethought.store import Store, StoredRun
from forethought.tasks import AnswerSpec
from forethought.tasks.benchmarks import find_benchmark

SIGNALS = "signals"


@dataclass(frozen=True, slots=True)
class Joined:
    names: tuple[str, ...]  # of the tasks or pools
    runs: tuple[str, ...]
    subject: Subject
    problems: tuple[Recorded, ...]  # no question twice
    status: str | None = None  # of the votes' runs


@dataclass(frozen=True)
class Finder:
    """A source is a pool file, a stored run, or a task, which stands for its largest vote."""

    store: Store
    note: Callable[[str], None]
    model: str | None = None
    branches: int | None = None
    signals_runs: Sequence[str] = ()  # otherwise each vote takes the latest that suits it
    signals: Signals = field(default_factory=dict)
    spec: AnswerSpec = field(default_factory=AnswerSpec)  # how the samples are grouped and graded, if not as recorded

    def join(self, sources: Sequence[str]) -> Joined:
        pools = [self._with_signals(source, self._find(source)) for source in sources]
        for source, pool in zip(sources, pools, strict=True):
            refuse_unlike(sources[0], pools[0].subject, source, pool.subject)
        distinct: dict[str, Recorded] = {}
        for problem in sorted((problem for pool in pools for problem in pool.problems), key=lambda p: p.failed):
            distinct.setdefault(identity(problem), problem)
        if repeats := sum(len(pool.problems) for pool in pools) - len(distinct):
            self.note(f"{repeats:,} problems repeat an earlier question, and are left out.")
        signalled = any(problem.prefill.signals for problem in distinct.values())
        kept = [problem for problem in distinct.values() if problem.prefill.signals or problem.failed or not signalled]
        if len(kept) < len(distinct):
            self.note(f"{len(distinct) - len(kept):,} problems have no signals, and are left out.")
        return Joined(
            tuple(pool.name for pool in pools),
            tuple(run for pool in pools for run in pool.runs),
            pools[0].subject if all(pool.subject.model for pool in pools) else Subject(),
            tuple(problem.with_signals(self.signals) for problem in kept),
            worst_status(pools),
        )

    def _with_signals(self, source: str, pool: Pool) -> Pool:
        """The pool with the prefills of a `signals` run, if there is one for it."""
        if pool.adaptive:
            raise InputError(f"{source} is of an adaptive run. Calibrate on a fixed vote: `eval --branches 16`.")
        for text in pool.notes():
            self.note(text)
        if not (dumps := self._dumps(pool)):
            return pool
        dump, prefills, used = dumps[0], self._prefills(dumps[0]), [dumps[0].id]
        for other in dumps[1:]:  # which may hold other signals of the user's
            known, theirs = {name for each in prefills.values() for name in each.signals}, self._prefills(other)
            for key in prefills.keys() & theirs.keys():
                if added := {name: value for name, value in theirs[key].signals.items() if name not in known}:
                    prefills[key] = replace(prefills[key], signals={**prefills[key].signals, **added})
                    used += [other.id] * (other.id not in used)
        shared = [p for p in pool.problems if p.failed or identity(p) in prefills]
        problems = tuple(p if p.failed else replace(p, prefill=prefills[identity(p)]) for p in shared)
        if not problems:
            raise InputError(f"{source} and the signals of run {dump.id} share no problem. Name others with --signals.")
        if lost := len(pool.problems) - len(problems):
            self.note(f"{lost:,} problems of {source} are not in the signals of run {dump.id}, and are left out.")
        return replace(pool, problems=problems, subject=subject_of(dump), runs=(*pool.runs, *used))

    def _prefills(self, dump: StoredRun) -> dict[str, Prefill]:
        problems = from_run(dump, self.store.results(dump.id)).problems
        return {identity(problem): problem.prefill for problem in reversed(problems) if not problem.failed}

    def _pool(self, run: StoredRun) -> Pool:
        return replace(graded_by(self.spec, from_run(run, self.store.results(run.id))), name=run.task)

    def _find(self, source: str) -> Pool:
        path, tasks = Path(source).expanduser(), {run.task for run in self.store.runs()}
        if path.is_file():
            try:
                return read_pool(path, spec=self.spec)
            except InputError:  # it may be the file of problems that was given to `eval`
                if (task := Path(path.name.removesuffix(".gz")).stem) not in tasks:
                    raise
                return self._latest_vote(task)
        if source in tasks:
            return self._latest_vote(source)
        if benchmark := find_benchmark(source):
            return self._latest_vote(benchmark.name)
        if path.suffix and not source.startswith("latest"):
            return read_pool(path, spec=self.spec)
        if not _is_vote(run := self.store.find(source)):
            raise InputError(
                f"Run {run.id} is {run.strategy}, and a calibration needs a fixed vote. Name the run of "
                f"`forethought eval {run.task} --branches 16`, or just the task."
            )
        return self._pool(run)

    def _latest_vote(self, task: str) -> Pool:
        votes = [run for run in self.store.runs() if run.task == task and _is_vote(run) and run.done]
        votes = [run for run in votes if self.model in (None, run.model)]
        votes = [run for run in votes if _width(run) > 1] or votes
        alike = [run for run in votes if not subject_of(run).conflict(subject_of(votes[0]))]
        votes = [run for run in alike if _width(run) >= (self.branches or 1)]
        if not votes:
            model = f" --model {self.model}" if self.model else ""
            raise InputError(
                f"{self.store.path} has no such vote on {task}. "
                f"Run `forethought eval {task}{model} --branches {self.branches or 16}` first."
            )
        exact = [run for run in votes if _width(run) == self.branches]
        return self._pool(exact[0] if exact else max(votes, key=lambda run: run.done * _width(run)))

    def _dumps(self, pool: Pool) -> list[StoredRun]:
        """The run of `signals` for this pool, and then those that differ from it only in the user's own signals."""
        # Signals may be read under other decoding settings than the vote's, or from the bare analysis prompt.
        thinking = {name: value for name, value in pool.subject.settings.items() if name == "thinking"}
        wording = pool.subject.model_copy(update={"settings": thinking})
        named = [self.store.find(ref) for ref in self.signals_runs]
        if others := [run for run in named if run.strategy != SIGNALS]:
            raise InputError(f"Run {others[0].id} is {others[0].strategy}. Give --signals a run of `signals`.")
        if named:
            dumps = [run for run in named if pool.runs and run.task == pool.name] or named[:1]
            refuse_unlike(pool.name, wording, f"run {dumps[0].id}", subject_of(dumps[0]))
        else:
            stored = self.store.runs() if pool.runs else []
            found = [run for run in stored if (run.strategy, run.task) == (SIGNALS, pool.name) and run.done]
            dumps = [run for run in found if not wording.conflict(subject_of(run))]
            if found and not dumps:
                self.note(
                    f"The signals of run {found[0].id} are not used: the vote has "
                    f"{wording.conflict(subject_of(found[0]))} as that run has. Run `signals` with the vote's settings."
                )
        return [run for run in dumps if subject_of(run) == subject_of(dumps[0])]


def refuse_unlike(name: str, subject: Subject, other_name: str, other: Subject) -> None:
    if conflict := subject.conflict(other):
        raise InputError(f"{name} has {conflict} as {other_name} has. A calibration is of one model and one prompt.")


def _is_vote(run: StoredRun) -> bool:
    """An adaptive run stops where its samples agree, so its success rates are biased."""
    return run.settings.get("adaptive_branching") is False


def _width(run: StoredRun) -> int:
    return int(run.settings["max_branches"])
