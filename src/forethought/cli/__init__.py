"""The `forethought` command. A command's module imports what is slow inside its function, to keep `--help` quick."""

import gc
import sys
from typing import Annotated

import typer

from forethought import extras
from forethought.cli import runs
from forethought.cli.calibrate import calibrate
from forethought.cli.compare import compare
from forethought.cli.eval import evaluate
from forethought.cli.grade import grade
from forethought.cli.optimize import inspect, optimize
from forethought.cli.options import GroupedCommand
from forethought.cli.output import note
from forethought.cli.probe import probe
from forethought.cli.reliability import reliability
from forethought.cli.replay import replay
from forethought.cli.report import report
from forethought.cli.serve import serve
from forethought.cli.signals import signals
from forethought.cli.solve import solve
from forethought.cli.sweep import sweep
from forethought.cli.tasks import tasks
from forethought.errors import ForethoughtError, InputError

app = typer.Typer(
    help="More right answers per token from any language model.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Rich's tracebacks print local variables, and one of those may be an API key.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _version(asked: bool) -> None:
    if asked:
        print(f"forethought {extras.version()}")
        raise typer.Exit


@app.callback()
def _commands(
    _: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Keeps each command a named one."""


for command in (
    solve,
    evaluate,
    compare,
    sweep,
    replay,
    signals,
    calibrate,
    probe,
    reliability,
    optimize,
    inspect,
    report,
    tasks,
    serve,
    grade,
):
    app.command("eval" if command is evaluate else None, cls=GroupedCommand)(command)
app.add_typer(runs.app, name="runs")


def main() -> None:
    gc.set_threshold(50_000)  # importing torch makes millions of objects, and no garbage worth looking for
    try:
        app()
    except ModuleNotFoundError as error:
        if (explained := extras.explain(error)) is None:
            raise
        note(f"Error: {explained}")
        sys.exit(2)
    except ForethoughtError as error:
        note(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
