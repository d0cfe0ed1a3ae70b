"""`forethought replay`: policies over recorded samples."""

from pathlib import Path
from typing import Annotated, Any

import typer

from forethought.cli.answers import GraderSpec, KeySpec, KindName, Tolerance
from forethought.cli.escalation import print_escalation
from forethought.cli.options import Json, Policies, StorePath, with_settings
from forethought.cli.output import note, print_json
from forethought.cli.tables import difference, number, print_table, share

_COUNTS = ("branches", "min_branches", "default_branches", "allocate_only")


@with_settings(
    only=("settle_threshold", "question_tokens", "draw", "allocator", "signal", "seed", "exit_patience", *_COUNTS)
)
def replay(
    pools: Annotated[list[str], typer.Argument(metavar="POOL...", help='Pool files, or runs by id or "latest".')],
    *,
    policy: Policies = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Each policy's name in tables and legends. Repeatable.")
    ] = None,
    max_branches: Annotated[int | None, typer.Option(help="The most samples a problem. Default: 40.")] = None,
    shuffles: Annotated[int, typer.Option(help="Orders of each problem's samples. 0 is the stored order.")] = 20,
    plot: Annotated[Path | None, typer.Option(help="Draw the policies' frontiers here: .png, .svg or .pdf.")] = None,
    escalate_to: Annotated[
        str | None, typer.Option(metavar="POOL", help="Score a cascade from the pool's model to this one's.")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="Write that cascade's calibration here, as JSON.")] = None,
    kind: KindName = None,
    key: KeySpec = None,
    tolerance: Tolerance = None,
    grader: GraderSpec = None,
    store: StorePath = None,
    as_json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Score policies on recorded samples, with no model."""
    from forethought.replays import command

    options: dict[str, Any] = {
        "policy": policy,
        "label": label or (),
        "max_branches": max_branches,
        "shuffles": shuffles,
    }
    options |= {"kind": kind, "key": key, "tolerance": tolerance, "grader": grader}
    options |= {"escalate_to": escalate_to, "output": output}
    scores = command.replay(pools, plot=plot, store=store, **options, **settings).to_dict()
    for text in scores["notes"]:
        note(text)
    if as_json:
        print_json(scores)
        return
    if escalate_to:
        print_escalation(scores)
        return
    if len(scores["policies"]) == 1:
        _print(scores)
    if plot or len(scores["policies"]) > 1:
        _print_policies(scores)
    if plot:
        note(f"Wrote {plot}.")


def _print_policies(scores: dict[str, Any]) -> None:
    points = [point for curve in scores.get("frontiers", {"": scores["policies"]}).values() for point in curve]
    vote = scores["versus_vote"]
    print(
        "\n"
        * (len(scores["policies"]) == 1)
        + f"On {scores['problems']:,} problems, the full vote scores {share(vote['accuracy'])} "
        f"from {number(vote['mean_branches'])} samples. Intervals are paired, and 95%."
    )
    rows = [["Policy", "Accuracy", "Branches", "Tokens", "Against the full vote", f"Against {scores['name']}"]]
    for point in points:
        costs = number(point["mean_branches"]), number(point["mean_tokens"])
        against = (difference(point[name]) for name in ("versus_vote", "versus_first"))
        rows.append([point["name"], share(point["accuracy"]), *costs, *against])
    print_table(rows)


def _print(scores: dict[str, Any]) -> None:
    def saving(versus: dict[str, Any]) -> str:
        return f"{versus['times_fewer_tokens']:.1f}×" if versus["times_fewer_tokens"] else "-"

    if len(scores["pools"]) > 1:
        rows = [["Pool", "Problems", "Accuracy", "Full vote", "Branches", "Tokens", "Saving"]]
        for pool in scores["pools"]:
            versus, costs = pool["versus_vote"], (number(pool["mean_branches"]), number(pool["mean_tokens"]))
            shares = share(pool["accuracy"]), share(versus["accuracy"])
            rows.append([pool["name"], f"{pool['problems']:,}", *shares, *costs, saving(versus)])
        print_table(rows)
        print()
    versus, order = scores["versus_vote"], f"{scores['shuffles']} shuffles" if scores["shuffles"] else "stored order"
    gap = f", {difference(versus)}" if versus["interval"] else ""
    facts = {
        "Policy": f"{scores['name']} over {scores['draw']}, on {scores['problems']:,} problems, {order}",
        "Run": scores["status"] and f"{scores['status']}, {scores['failed']:,} failed",
        "Accuracy": share(scores["accuracy"], scores["accuracy_interval"]),
        "Full vote": f"{share(versus['accuracy'])} from {number(versus['mean_branches'])} samples",
        "Against it": f"{saving(versus)} fewer tokens{gap}" if scores["mean_tokens"] else gap[2:],
        "Branches": f"{number(scores['mean_branches'])} a problem, in {number(scores['mean_rounds'])} rounds",
        "Tokens": scores["mean_tokens"]
        and f"{number(scores['mean_tokens'])} generated, {number(scores['mean_sequential_tokens'])} in sequence",
        "Prompt": scores["mean_prompt_tokens"]
        and f"{number(scores['mean_prompt_tokens'])}, or {number(scores['mean_uncached_prompt_tokens'])} with no cache",
        "Stopped": ", ".join(f"{reason} {part:.1%}" for reason, part in scores["stop_reasons"].items()),
    }
    print_table([name, fact] for name, fact in facts.items() if fact)
