"""`forethought signals`: every problem's prefill signals, with no sampling."""

from pathlib import Path
from typing import Annotated, Any

import typer

from forethought.cli.batch import BatchFlags, with_job
from forethought.cli.options import Json, StorePath, with_settings
from forethought.cli.output import note, plain, print_json

_READING = ("draw", "seed", "temperature", "top_p", "top_k", "analysis_prompt", "content_steps", "signal")


@with_settings(only=("Model", "Prompt", "trust_workflow", *_READING))
@with_job(without=("dry_run",))
def signals(
    tasks: Annotated[list[str], typer.Argument(metavar="TASK_OR_FILE...", help="Benchmarks or files.")],
    *,
    output: Annotated[Path | None, typer.Option(help="Also write a row a problem here: .csv or .parquet.")] = None,
    job: BatchFlags,
    store: StorePath = None,
    as_json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Read each problem's difficulty signals, and sample nothing. The same command run again continues."""
    from forethought.evaluation.signals import signals as read

    table = read(tasks, output=output, store=store, **job.keywords(), **settings)
    if as_json:
        print_json(table.to_dict())
        return
    for run in table.runs:
        print(plain(f"Run {run.id} ({run.status}): {run.done - run.failed:,} problems of {run.task} with {run.model}"))
    _print_spread([row.signals for row in table.results])
    if table.path:
        note(f"Wrote {table.path}.")


def _print_spread(rows: list[dict[str, float]]) -> None:
    from forethought.cli.tables import print_table
    from forethought.report.statistics import quantile

    lines = [["Signal", "Least", "Median", "Most"]]
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row[name] for row in rows if name in row]
        lines.append([name, *(f"{quantile(values, share):.5g}" for share in (0, 0.5, 1))])
    print_table(lines)
