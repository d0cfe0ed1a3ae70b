"""`forethought report`: stored runs as one page."""

from pathlib import Path
from typing import Annotated

import typer

from forethought.cli.options import Json, StorePath
from forethought.cli.output import console, plain, print_json


def report(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN]...", help="Run ids, labels, or latest. Default: every run."),
    ] = None,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="The page to write.")],
    figures: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write each figure to this folder.")] = None,
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", metavar="FORMAT", help="Of the figures: png (the default), svg or pdf. Repeatable."),
    ] = None,
    store: StorePath = None,
    as_json: Json = False,
) -> None:
    """Write stored runs as one self-contained HTML page."""
    from rich.progress import Progress

    from forethought.evaluation.runs import report_runs

    errors = console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Writing")
        written = report_runs(
            runs or (),
            output=output,
            figures=figures,
            formats=formats or (),
            store=store,
            progress=lambda total: bar.update(task, total=total, advance=1),
        )
    if as_json:
        print_json(written.to_dict())
    else:
        for path in (written.path, *written.figures):
            print(plain(path))
