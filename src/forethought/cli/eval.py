"""`forethought eval`: one strategy on a benchmark or a file."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forethought.cli.options import Json, StorePath, with_settings
from forethought.cli.output import note, print_json

if TYPE_CHECKING:
    from forethought.experiments.estimate import Estimate

Limit = Annotated[int | None, typer.Option(metavar="N", help="Only the first N problems.")]
MaxTotalTokens = Annotated[int | None, typer.Option(help="The most tokens to spend newly, prompts included.")]
MaxCost = Annotated[float | None, typer.Option(help="The most money to spend newly. Needs the two prices.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Estimate tokens, time and money, and spend nothing.")]
DataDir = Annotated[Path | None, typer.Option(help="A folder of the benchmark's published files, in place of the hub.")]
Split = Annotated[str | None, typer.Option(help="A benchmark's split. Default: the one usually reported.")]
Column = Annotated[str | None, typer.Option(metavar="NAME", help="The column's name in your file, if it is unusual.")]


@with_settings()
def evaluate(
    task: Annotated[str, typer.Argument(metavar="TASK_OR_FILE", help="A name from `forethought tasks`, or a file.")],
    *,
    limit: Limit = None,
    output: Annotated[Path | None, typer.Option(help="Also write the run here: .json, .csv or .jsonl.")] = None,
    max_total_tokens: MaxTotalTokens = None,
    max_cost: MaxCost = None,
    dry_run: DryRun = False,
    data_dir: DataDir = None,
    split: Split = None,
    question_column: Column = None,
    answer_column: Column = None,
    choices_column: Column = None,
    id_column: Column = None,
    store: StorePath = None,
    as_json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Run a benchmark or a file of problems. The same command run again continues where it stopped."""
    from forethought.cli.progress import ProgressBar
    from forethought.cli.tables import print_run
    from forethought.config import resolve
    from forethought.experiments.evaluation import destination_for
    from forethought.experiments.export import write_json
    from forethought.experiments.lab import Lab, Limits
    from forethought.experiments.summary import outcome_overview
    from forethought.strategies import check_strategy
    from forethought.tasks import load_task

    chosen, limits = resolve({**settings, "store": store}), Limits(limit, max_total_tokens, max_cost)
    check_strategy(chosen)
    destination = destination_for(output, chosen, task)
    problems = load_task(
        task,
        data_dir=data_dir,
        split=split,
        question_column=question_column,
        answer_column=answer_column,
        choices_column=choices_column,
        id_column=id_column,
    )
    with Lab(chosen, limits, ProgressBar(), dry=dry_run) as lab:
        experiment = lab.prepare(problems, chosen)
        if dry_run:
            show_estimate(lab.estimate([experiment]), as_json)
            return
        outcome = lab.run(experiment)
        overview = outcome_overview(lab.store, outcome)
        if destination:
            destination.write(lab.store, overview)
        if as_json:
            note(f"Samples: {outcome.new_samples:,} new, {outcome.reused_samples:,} reused from the store.")
            for text in overview["notes"]:
                note(text)
            write_json(sys.stdout, overview, lab.store.results(outcome.run.id))
        else:
            print_run(overview)


def show_estimate(estimate: "Estimate", as_json: bool) -> None:
    from dataclasses import asdict

    from forethought.cli.tables import print_estimate

    if as_json:
        print_json({"estimate": asdict(estimate)})
    else:
        print_estimate(asdict(estimate))
