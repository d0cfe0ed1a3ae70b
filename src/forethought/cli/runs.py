"""`forethought runs`: what is in the store."""

from pathlib import Path
from typing import Annotated

import typer

from forethought.cli.options import Json, StorePath
from forethought.cli.output import note, print_json
from forethought.cli.tables import difference, print_run, print_table, share

app = typer.Typer(help="List, show, compare, export and delete stored runs.", rich_markup_mode=None)

Ref = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's id or its start, a label, latest, or latest:STRATEGY:TASK.")
]


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, store: StorePath = None, as_json: Json = False) -> None:
    if context.invoked_subcommand is None:
        list_runs(store, as_json)
    else:  # flags that came before the subcommand hold for it
        context.default_map = {context.invoked_subcommand: {"store": store, "as_json": as_json}}


@app.command("list")
def list_runs(store: StorePath = None, as_json: Json = False) -> None:
    """List the runs, the latest first."""
    from forethought.evaluation import runs
    from forethought.evaluation.summary import local_time

    listing = runs.list_runs(store=store).to_dict()
    if as_json:
        print_json(listing)
    elif not listing["runs"]:
        note(f"There are no runs in {listing['store']}. `forethought eval` makes one.")
    else:
        optional = [name for name in ("policy", "label") if any(run[name] for run in listing["runs"])]
        names = ["status", "task", "strategy", "seed", "model", *optional]
        rows = [["Run", "Updated", "Problems", "Accuracy", *map(str.title, names)]]
        for run in listing["runs"]:
            problems = f"{run['done']}/{run['planned']}" + (f", {run['failed']} failed" if run["failed"] else "")
            rest = ("" if run[name] is None else str(run[name]) for name in names)
            rows.append([run["id"], local_time(run["updated"])[:-3], problems, share(run["accuracy"]), *rest])
        print_table(rows)


@app.command()
def show(run: Ref = "latest", store: StorePath = None, as_json: Json = False) -> None:
    """Show a run's metrics. The JSON also has its settings, model revision and library versions."""
    from forethought.evaluation.runs import show_run

    (print_json if as_json else print_run)(show_run(run, store=store).to_dict())


@app.command()
def compare(
    runs: Annotated[list[str], typer.Argument(metavar="RUN RUN...", help="Ids or labels. The last is the baseline.")],
    store: StorePath = None,
    as_json: Json = False,
) -> None:
    """Show each run minus the last, on the problems that all of them have."""
    from forethought.evaluation.runs import compare_runs

    found = compare_runs(runs, store=store)
    for text in found.notes:
        note(text)
    if as_json:
        print_json(found.to_dict())
        return
    print(f"{found.problems:,} problems in common. Each run minus the last, with a paired 95% interval.")
    rows = [["Run", "Name", "Accuracy", "Difference", "p", "Gained", "Lost", "Generated tokens a problem"]]
    for each in found.differences:
        paired = difference(each.to_dict()), f"{each.p_value:.3g}", f"{each.only_a:,}", f"{each.only_b:,}"
        rows.append([each.a, found.names[each.a], share(each.accuracy_a), *paired, f"{each.token_difference:+,.1f}"])
    print_table([*rows, [found.b, found.names[found.b], share(found.accuracy_b), *"-----"]])


@app.command()
def export(
    run: Ref = "latest",
    *,
    output: Annotated[Path, typer.Option(help="The file to write. A name that ends in .gz is compressed.")],
    form: Annotated[
        str | None, typer.Option("--format", help="json, csv, pool or, for signals, parquet. Default: by the name.")
    ] = None,
    store: StorePath = None,
    as_json: Json = False,
) -> None:
    """Write a run as JSON, as CSV, or as a pool of samples; and a run of `signals` as a table of them."""
    from forethought.evaluation.runs import export_run

    exported = export_run(run, output=output, format=form, store=store)
    if as_json:
        print_json(exported.to_dict())
    else:
        note(f"Wrote run {exported.run} to {exported.path}.")


@app.command()
def delete(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="The runs to delete.")],
    samples: Annotated[bool, typer.Option("--samples", help="Also delete the samples that no other run uses.")] = False,
    store: StorePath = None,
    as_json: Json = False,
) -> None:
    """Delete runs. Their samples stay, to be reused, unless --samples is given."""
    from forethought.evaluation.runs import delete_runs

    gone = delete_runs(runs, samples=samples, store=store)
    if as_json:
        print_json(gone.to_dict())
    else:
        rest = f" and {gone.deleted_samples:,} samples." if samples else ". The samples are kept."
        note(f"Deleted {', '.join(gone.deleted)}{rest}")
