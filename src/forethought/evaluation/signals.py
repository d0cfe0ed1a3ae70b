"""`forethought.signals`: every problem's prefill signals, with no sampling."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from forethought.config import resolve
from forethought.errors import InputError
from forethought.evaluation.batch import Batch
from forethought.evaluation.export import TableFile, signal_rows
from forethought.evaluation.summary import FORMAT_VERSION, RunHeading, heading
from forethought.files import Location, check_outputs, guarded, listed
from forethought.model import Model
from forethought.report.typed import Typed
from forethought.strategies import check_settings


class ProblemSignals(Typed):
    id: str
    question: str
    signals: dict[str, float]
    error: str | None


class SignalTable(Typed):
    run: RunHeading  # the first task's
    runs: list[RunHeading]
    results: list[ProblemSignals] = Field(repr=False)  # with several tasks, each also has its `task`
    config: dict[str, Any] = Field(repr=False)
    path: str | None


@guarded()
def signals(
    tasks: Location | Sequence[Location],
    model: Location | Model | None = None,
    *,
    limit: int | None = None,
    output: Location | None = None,
    **settings: Any,
) -> SignalTable:
    """Read the difficulty signals of one task or several. Settings are named as the command's flags are.

    `signal` adds your own: a function of the question and its prefill, `FILE.py:name`, or a list of those.
    """
    batch = Batch.of(model, limit=limit, **settings)
    chosen = resolve({**batch.settings, "strategy": "signals"})
    check_settings(chosen)
    table = TableFile(Path(output)) if output else None
    if batch.dry_run or not (loaded := [batch.load(task) for task in listed(tasks)]):
        raise InputError("signals needs a task, and has no dry run. Give a benchmark's name or a file.")
    with batch.lab(chosen) as lab:
        experiments = [lab.prepare(task, chosen) for task in loaded]
        check_outputs()
        outcomes = [lab.run(experiment) for experiment in experiments]
        runs = [outcome.run for outcome in outcomes]

        def rows(*, hidden: bool) -> list[dict[str, Any]]:
            return [
                ({"task": run.task} if len(runs) > 1 else {}) | row
                for run in runs
                for row in signal_rows(lab.store.results(run.id), hidden=hidden)
            ]

        if table:
            table.write_rows(rows(hidden=True))
        results = rows(hidden=False)
    for run in (outcome.run for outcome in outcomes if outcome.cap):
        batch.reporter.note(
            f"The cap ended the run after {run.done:,} of {run.planned:,} problems. Run it again to continue."
        )
    if errors := [row["error"] for row in results if row["error"]]:
        batch.reporter.note(f"{len(errors):,} failed, the first with: {errors[0]}")
    about = {"format_version": FORMAT_VERSION, "config": runs[0].settings, "path": table and str(table.path)}
    return SignalTable.model_validate(
        about | {"run": heading(runs[0]), "runs": [*map(heading, runs)], "results": results}
    )
