"""`forethought eval`: one strategy on a benchmark or a file."""

from pathlib import Path
from typing import Annotated, Any

import typer

from forethought.cli.batch import BatchFlags, show_estimate, with_job
from forethought.cli.options import Json, StorePath, with_settings
from forethought.cli.output import json_stream, note


@with_settings()
@with_job()
def evaluate(
    source: Annotated[str, typer.Argument(metavar="TASK_OR_FILE", help="A name from `forethought tasks`, or a file.")],
    *,
    output: Annotated[Path | None, typer.Option(help="Also write the run here: .json, .csv or .jsonl.")] = None,
    run_tokens: Annotated[
        int | None, typer.Option(help="A budget, prompts included: adaptive is as sure as it can be within it.")
    ] = None,
    job: BatchFlags,
    store: StorePath = None,
    as_json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Run a benchmark or a file of problems. The same command run again continues where it stopped."""
    from forethought import evaluation
    from forethought.cli.tables import print_run

    run = evaluation.evaluate(source, output=output, run_tokens=run_tokens, store=store, **job.keywords(), **settings)
    if run.estimate:
        show_estimate(run.estimate, as_json)
    elif as_json:
        new = run.overview["this_command"]["new_samples"]
        note(f"Samples: {new:,} new, {run.reused_samples:,} reused from the store.")
        for text in run.overview["notes"]:
            note(text)
        run.write_json(json_stream())
    else:
        print_run(dict(run.overview))
