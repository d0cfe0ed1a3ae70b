"""`forethought tasks`: the benchmarks that `eval` knows by name."""

from forethought.cli.options import Json
from forethought.cli.output import console, print_json


def tasks(as_json: Json = False) -> None:
    """List the benchmarks: where each comes from, and how it is scored."""
    from rich.table import Column, Table

    from forethought.tasks.benchmarks import BENCHMARKS

    listing = []
    table = Table(
        Column("Name", no_wrap=True),
        *(Column(title, overflow="fold") for title in ("Hub id", "File in --data-dir", "Scoring")),
        box=None,
        pad_edge=False,
    )
    for benchmark in BENCHMARKS:
        split = next(iter(benchmark.splits.values()))
        hub_id = split.hub.id if split.hub else None
        files = [f"{benchmark.folder}/{name}" for name in split.files]
        table.add_row(benchmark.name, hub_id or "(folder only)", files[0], benchmark.rule)
        listing.append(
            {
                "name": benchmark.name,
                "hub_id": hub_id,
                "files": files,
                "splits": list(benchmark.splits),
                "scoring": benchmark.rule,
            }
        )
    if as_json:
        print_json({"tasks": listing})
    else:
        console().print(table)
