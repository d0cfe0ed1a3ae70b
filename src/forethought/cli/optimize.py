"""`forethought optimize` and `forethought inspect`: finding a workflow's frontier, and reading one of its points."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any

import typer

from forethought.cli.answers import GraderSpec, Tolerance
from forethought.cli.batch import Column
from forethought.cli.options import Json, StorePath, with_settings
from forethought.cli.output import plain, print_json
from forethought.cli.sweep import Several
from forethought.files import listed


@with_settings(
    without=(
        "strategy",
        "draw",
        "branches",
        "task",
        "Prompt",
        "Routing",
        "Cheap model",
        "Cascade",
        "Early exit",
        "allocator",
        "signal",
    )
)
def optimize(
    workflow: Annotated[
        str, typer.Argument(metavar="WORKFLOW", help="FILE.py:function, a workflow's file, or model-solve. It is run.")
    ],
    *,
    models: Annotated[
        Several, typer.Option(metavar="A,B", help="Other models to try at each step: names, or entries of --config.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="TASK_OR_FILE", help="A file of examples, a benchmark, or FILE.py:loader.")
    ] = None,
    evaluator: Annotated[
        str | None, typer.Option(metavar="NAME", help="exact, judge or FILE.py:function. Default with --data: exact.")
    ] = None,
    judge: Annotated[str | None, typer.Option(metavar="MODEL", help="Have this model mark the outputs.")] = None,
    rubric: Annotated[str | None, typer.Option(metavar="TEXT", help="What the judge is to mark by.")] = None,
    reflect: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Have this model rewrite instructions from their failures.")
    ] = None,
    tolerance: Tolerance = None,
    grader: GraderSpec = None,
    question_column: Column = None,
    answer_column: Column = None,
    data_dir: Annotated[Path | None, typer.Option(help="A folder of the benchmark's published files.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Only the first N test examples.")] = None,
    preset: Annotated[str, typer.Option(help="light (20 trials), medium (60) or heavy (160).")] = "light",
    trials: Annotated[int | None, typer.Option(help="The number of trials, in place of the preset's.")] = None,
    min_quality: Annotated[float | None, typer.Option(help="The lowest mean score that a point may have.")] = None,
    max_total_tokens: Annotated[int | None, typer.Option(help="The most tokens to spend newly, in all.")] = None,
    max_cost: Annotated[float | None, typer.Option(help="The most money to spend newly. Needs prices.")] = None,
    max_seconds: Annotated[float | None, typer.Option(help="The most time to take.")] = None,
    controls: Annotated[Several, typer.Option(metavar="A,B", help="Plain strategies to score on test too.")] = None,
    concurrency: Annotated[int, typer.Option(help="Examples in flight, at which latency is measured.")] = 8,
    output: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: NAME-frontier.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Start over, replacing the folder's search.")] = False,
    store: StorePath = None,
    as_json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Find better, cheaper and faster versions of your program or workflow. The same command run again continues."""
    from forethought import optimizer
    from forethought.cli.frontier import LiveFrontier, print_frontier

    with redirect_stdout(sys.stderr), LiveFrontier() as live:  # the workflow's own code may print
        result = optimizer.optimize(
            workflow,
            models=listed(models),
            data=data,
            data_dir=data_dir,
            question_column=question_column,
            answer_column=answer_column,
            evaluator=evaluator,
            judge=judge,
            rubric=rubric,
            reflect=reflect,
            tolerance=tolerance,
            grader=grader,
            limit=limit,
            preset=preset,
            trials=trials,
            min_quality=min_quality,
            max_total_tokens=max_total_tokens,
            max_cost=max_cost,
            max_seconds=max_seconds,
            controls=listed(controls),
            concurrency=concurrency,
            output=output,
            force=force,
            store=store,
            _follower=live,
            **settings,
        )
    if as_json:
        print_json(dict(result.summary))
    else:
        print_frontier(result.summary)


def inspect(
    point: Annotated[Path, typer.Argument(metavar="POINT", help="A file that `forethought optimize` saved.")],
    *,
    as_json: Json = False,
) -> None:
    """Show what a saved workflow changed at each step, and what using it would run or reach. It runs nothing."""
    from forethought.optimizer.changes import inspect_point

    found = inspect_point(point).to_dict()
    if as_json:
        print_json(found)
        return
    lines = [f"Workflow: {found['workflow']}"]
    if shared := sorted(found["settings"].items()):
        lines.append("Settings: " + ", ".join(f"{name} {value}" for name, value in shared))
    for split, figures in found["measured"].items():
        said = "quality {quality:g}, cost {cost:g} ({unit}), latency {latency:g} s, over {examples} examples"
        lines.append(f"On {split}: {said.format(**figures, unit=found['cost_unit'])}")
    for step in found["steps"]:
        lines.append(f"\nStep {step['name']}" + ": left out" * step["skipped"])
        for what, value in step["setup"].items():
            lines.append(f"  {what}: {value}" + (f"  (was {step['was'][what]})" if what in step["was"] else ""))
        if step["instruction"]:
            lines += [
                "  Its instruction was rewritten:",
                *(f"    {line}" for line in step["instruction"]["difference"]),
            ]
        for number, one in enumerate(step["demonstrations"], 1):
            lines += [
                f"  Demonstration {number}",
                indent(one["prompt"], "    > ", bool),
                indent(one["reply"], "    < ", bool),
            ]
    # Last, so that nothing in the file can push it off the screen.
    needs = [
        f"It would {n['action']}: {'trusted' if n['trusted'] else 'needs --trust-workflow'}." for n in found["needs"]
    ]
    print(
        plain(
            "\n".join(
                [*lines, "", *found["mismatches"], *(needs or ["It runs no code of its own, and names no server."])]
            )
        )
    )
