"""`forethought.evaluate`: one strategy on one task, from Python."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from forethought.evaluation.batch import Batch
from forethought.evaluation.experiment import task_and_settings
from forethought.evaluation.export import Destination, write_json
from forethought.evaluation.pacing import cap_for, run_within
from forethought.evaluation.summary import outcome_overview, row
from forethought.files import Location, check_outputs, guarded
from forethought.model import Model, Usage
from forethought.store import Store


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """How a run went. A dry run has the status "estimated", an `estimate` and nothing else."""

    status: str  # "finished", "capped" or "estimated"
    run_id: str | None = None
    accuracy: float | None = None  # `None` without gold answers
    spent: Usage = field(default_factory=Usage)  # newly, by this call
    reused_samples: int = 0
    metrics: Mapping[str, Any] = field(default_factory=dict, repr=False)
    estimate: Mapping[str, Any] | None = None
    overview: Mapping[str, Any] = field(default_factory=dict, repr=False)  # the JSON of `eval`, but for its results
    _store: Path | None = field(default=None, repr=False)

    def results(self) -> Iterator[dict[str, Any]]:
        """Each problem's entry, as in the JSON that `eval` writes. They are read from the store."""
        if self.run_id:
            with Store(self._store, create=False) as store:
                yield from map(row, store.results(self.run_id))

    def write_json(self, file: TextIO) -> None:
        """What `eval --json` prints."""
        with Store(self._store, create=False) as store:
            write_json(file, dict(self.overview), store.results(self.run_id or ""))


@guarded()
def evaluate(
    task_or_file: Location,
    model: Location | Model | None = None,
    *,
    limit: int | None = None,
    max_total_tokens: int | None = None,
    max_cost: float | None = None,
    run_tokens: int | None = None,
    output: Location | None = None,
    label: str | None = None,
    dry_run: bool = False,
    workers: int | None = None,
    ray_address: str | None = None,
    **settings: Any,
) -> Evaluation:
    """Run a benchmark, or a file of problems. Settings are named as the flags of `forethought eval` are.

    Every sample is stored as it finishes, and the same call made again continues from them.
    """
    caps: dict[str, Any] = {
        "limit": limit,
        "max_total_tokens": cap_for(run_tokens, max_total_tokens),
        "max_cost": max_cost,
    }
    batch = Batch.of(model, label=label, dry_run=dry_run, workers=workers, ray_address=ray_address, **caps | settings)
    destination = None if output is None else Destination(output)
    task, chosen = task_and_settings(partial(batch.load, task_or_file), batch.settings)
    with batch.lab(chosen) as lab:
        experiment = lab.prepare(task, chosen)
        check_outputs()
        if dry_run:
            return Evaluation(status="estimated", estimate=asdict(lab.estimate([experiment])))
        outcome = run_within(lab, task, chosen, run_tokens) if run_tokens else lab.run(experiment)
        overview = outcome_overview(lab.store, outcome)
        if destination:
            destination.write(lab.store, overview)
    batch.reporter.conclude(overview["notes"])
    return Evaluation(
        status=outcome.run.status,
        run_id=outcome.run.id,
        accuracy=overview["metrics"]["accuracy"],
        spent=outcome.spent,
        reused_samples=outcome.reused_samples,
        metrics=overview["metrics"],
        overview=overview,
        _store=lab.store.path.absolute(),
    )
