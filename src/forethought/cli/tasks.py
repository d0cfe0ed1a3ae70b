"""`forethought tasks`: the benchmarks that `eval` knows by name."""

from forethought.cli.options import Json
from forethought.cli.output import console, print_json


def tasks(as_json: Json = False) -> None:
    """List the benchmarks: where each comes from, and how it is scored."""
    from rich.table import Column, Table

    from forethought.evaluation.catalogue import list_tasks

    listing = list_tasks()
    if as_json:
        print_json(listing.to_dict())
        return
    table = Table(
        Column("Name", no_wrap=True),
        *(Column(title, overflow="fold") for title in ("Hub id", "File in --data-dir", "Scoring")),
        box=None,
        pad_edge=False,
    )
    for task in listing.tasks:
        table.add_row(task.name, task.hub_id or "(folder only)", task.files[0], task.scoring)
    console().print(table)
