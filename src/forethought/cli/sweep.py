"""`forethought sweep`: every combination of branch counts, strategies, policies, tasks and seeds."""

from pathlib import Path
from typing import Annotated, Any

import typer

from forethought.cli.batch import BatchFlags, show_estimate, with_job
from forethought.cli.options import Json, Policies, StorePath, with_settings
from forethought.cli.output import note, print_json

Several = list[str] | None


@with_settings(without=("strategy", "branches", "seed"))
@with_job()
def sweep(
    tasks: Annotated[list[str], typer.Argument(metavar="TASK_OR_FILE...", help="Benchmarks or files.")],
    *,
    branches: Annotated[
        Several, typer.Option(metavar="N,N", help="Sizes of a vote, and the most that adaptive draws.")
    ] = None,
    strategies: Annotated[
        Several,
        typer.Option(
            "--strategy",
            "--strategies",
            metavar="A,B",
            help="Default: adaptive, given --policy; else vote, given --branches.",
        ),
    ] = None,
    policy: Policies = None,
    seeds: Annotated[Several, typer.Option("--seed", "--seeds", metavar="N,N", help="Default: 0.")] = None,
    output: Annotated[Path | None, typer.Option(help="Also write the runs' figures here: .json or .csv.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw accuracy against tokens here: .png, .svg or .pdf.")] = None,
    job: BatchFlags,
    store: StorePath = None,
    as_json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Run every combination. They share samples, so votes of 16, 32 and 64 cost 64 a problem."""
    from forethought.evaluation.sweep import sweep as run_all

    grid: dict[str, Any] = {"branches": branches, "strategies": strategies, "policy": policy, "seeds": seeds}
    swept = run_all(tasks, output=output, plot=plot, store=store, **grid | job.keywords(), **settings)
    if swept.estimate:
        show_estimate(swept.estimate, as_json)
        return
    if as_json:
        print_json(swept.to_dict())
    else:
        _print_sweep(swept.to_dict()["runs"])
    for path in filter(None, (output, plot)):
        note(f"Wrote {path}.")


def _print_sweep(runs: list[dict[str, Any]]) -> None:
    from forethought.cli.tables import difference, number, print_table, share

    rows = [["Run", "Task", "Name", "Seed", "Accuracy (95%)", "Versus the first", "Branches", "Tokens"]]
    for overview in runs:
        run, metrics = overview["run"], overview["metrics"]
        rows.append(
            [
                *map(str, (run["id"], run["task"], overview["name"], run["seed"])),
                share(metrics["accuracy"], metrics["accuracy_interval"]),
                difference(overview["versus_first"]),
                number(metrics["mean_branches"]),
                number(metrics["mean_tokens"]),
            ]
        )
    print_table(rows)
    added = [overview["this_command"] for overview in runs]
    new, reused = (sum(part[name] for part in added) for name in ("new_samples", "reused_samples"))
    generated = sum(part["spent"]["generated_tokens"] for part in added)
    money = "" if added[0]["money"] is None else f", costing {sum(part['money'] for part in added):,.4f}"
    print(f"Samples: {new:,} new ({generated:,} generated tokens{money}), {reused:,} reused from the store.")
    for overview in runs:
        for text in overview["notes"]:
            print(f"{overview['run']['id']}: {text}")
