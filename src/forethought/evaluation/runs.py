"""The `runs` and `report` commands, as Python functions. A run is named by its id, its label, or as "latest"."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import Field

from forethought.errors import InputError
from forethought.evaluation.export import Destination, TableFile, protect_sources, signal_rows, table_format
from forethought.evaluation.summary import RunHeading, RunOverview, heading, overview
from forethought.files import Location, guarded, several
from forethought.report.metrics import compare_outcomes, outcomes, score
from forethought.report.study import names_of_runs
from forethought.report.typed import Paired, Typed
from forethought.store import Store


class RunList(Typed):
    store: str
    runs: list[RunHeading]


class RunDifference(Paired):
    """Run `a` minus run `b`."""

    a: str
    b: str
    problems: int
    accuracy_a: float
    accuracy_b: float
    only_a: int  # problems that it alone got right
    only_b: int
    p_value: float
    token_difference: float


class RunComparison(RunDifference):
    """The first run minus the last, and in `differences` each of the runs minus the last."""

    differences: list[RunDifference] = Field(repr=False)
    names: dict[str, str]  # by id
    notes: list[str]


class Exported(Typed):
    run: str
    path: str


class Deleted(Typed):
    deleted: list[str]
    deleted_samples: int


class WrittenReport(Typed):
    path: str
    runs: list[str]
    figures: list[str]


def list_runs(*, store: Location | None = None) -> RunList:
    """The stored runs, the latest first."""
    with _open(store) as opened:
        return RunList(store=str(opened.path), runs=[RunHeading(**heading(run)) for run in opened.runs()])


def show_run(run: str = "latest", *, store: Location | None = None) -> RunOverview:
    """A run's metrics and settings."""
    with _open(store) as opened:
        return RunOverview(**overview(opened, opened.find(run)))


def compare_runs(runs: Sequence[str], *, store: Location | None = None) -> RunComparison:
    """Each run minus the last, on the problems that all of them have."""
    if len(several(runs)) < 2:
        raise InputError("A comparison needs two runs or more. The last is the one that the others are set against.")
    with _open(store) as opened:
        found = [opened.find(run) for run in runs]
        graded = [outcomes(map(score, opened.results(run.id))) for run in found]
    if not (common := {key: value for key, value in graded[-1].items() if all(key in each for each in graded)}):
        ids = " and ".join(run.id for run in found)
        raise InputError(f"Runs {ids} have no graded problem in common. Compare runs of the same task.")
    differences = [
        {"a": run.id, "b": found[-1].id, **compare_outcomes(own, common)}
        for run, own in zip(found[:-1], graded, strict=False)
    ]
    notes = [
        f"Run {run.id} is incomplete ({run.status}), so its problems may lean towards quick ones."
        for run in found
        if run.done < run.planned
    ]
    return RunComparison.model_validate(
        differences[0] | {"differences": differences, "names": names_of_runs(found), "notes": notes}
    )


@guarded()
def export_run(
    run: str = "latest", *, output: Location, format: str | None = None, store: Location | None = None
) -> Exported:
    """Write a run as JSON, as CSV, or as a pool of samples; and a run of `signals` as a table of them."""
    path = Path(output).expanduser()
    with _open(store) as opened:
        found = opened.find(run)
        protect_sources(opened, found, path)
        if found.strategy == "signals" and table_format(path, format):
            TableFile(path, format).write_rows(signal_rows(opened.results(found.id)))
        else:
            Destination(path, format).write(opened, overview(opened, found))
    return Exported(run=found.id, path=str(path))


def delete_runs(runs: str | Sequence[str], *, samples: bool = False, store: Location | None = None) -> Deleted:
    """Their samples stay, to be reused, unless `samples` is true."""
    with _open(store) as opened:
        ids = list(dict.fromkeys(opened.find(run).id for run in several(runs)))
        return Deleted(deleted=ids, deleted_samples=sum(opened.delete(run_id, samples=samples) for run_id in ids))


@guarded()
def report_runs(
    runs: str | Sequence[str] = (),
    *,
    output: Location,
    figures: Location | None = None,
    formats: str | Sequence[str] = (),
    store: Location | None = None,
    progress: Callable[[int], object] = lambda total: None,
) -> WrittenReport:
    """Write these runs, or all, as one HTML page. `progress` is called after each problem, with how many there are."""
    from forethought.report.page import write_report

    if formats and not figures:
        raise InputError("--format is the format of the exported figures. Name a folder for them with --figures.")
    page = Path(output).expanduser().absolute()
    with _open(store) as opened:
        if not (stored := [run for run in opened.runs() if run.strategy != "signals"]):
            problem = "has no runs with answers" if opened.path.exists() else "does not exist"
            raise InputError(
                f"The store {opened.path} {problem}. Run `forethought eval`, or name another with --store."
            )
        chosen = [opened.find(ref) for ref in several(runs)] or sorted(stored, key=lambda run: run.created)
        if dumps := [run for run in chosen if run.strategy == "signals"]:
            raise InputError(f"Run {dumps[0].id} holds signals and no answers. `forethought calibrate` reports on it.")
        chosen = list({run.id: run for run in chosen}.values())
        for run in chosen:
            protect_sources(opened, run, page)
        total = sum(run.done for run in chosen)
        exported = write_report(
            opened,
            chosen,
            page,
            figures=Path(figures).expanduser().absolute() if figures else None,
            formats=[name.lower() for name in several(formats) or ["png"]],
            advance=lambda: progress(total),
        )
    return WrittenReport(path=str(page), runs=[run.id for run in chosen], figures=list(map(str, exported)))


def _open(store: Location | None) -> Store:
    return Store(Path(store) if store else None, create=False)
