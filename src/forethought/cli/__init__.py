"""The `forethought` command. A command's module imports what is slow inside its function, to keep `--help` quick."""

import gc
import sys

import typer

from forethought.cli import grade, report, runs, solve, sweep, tasks
from forethought.cli.calibrate import calibrate
from forethought.cli.eval import evaluate
from forethought.cli.optimize import inspect, optimize
from forethought.cli.output import note
from forethought.cli.replay import replay
from forethought.cli.serve import serve
from forethought.cli.signals import signals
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


@app.callback()
def _commands() -> None:
    """Keeps each command a named one."""


app.command("solve")(solve.solve)
app.command("report")(report.report)
app.command("eval")(evaluate)
app.command("sweep")(sweep.sweep)
app.command("replay")(replay)
app.command("signals")(signals)
app.command("calibrate")(calibrate)
app.command("optimize")(optimize)
app.command("inspect")(inspect)
app.add_typer(runs.app, name="runs")
app.command("tasks")(tasks.tasks)
app.command("serve")(serve)
app.command("grade")(grade.grade)


def main() -> None:
    gc.set_threshold(50_000)  # importing torch makes millions of objects, and no garbage worth looking for
    try:
        app()
    except ForethoughtError as error:
        note(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
