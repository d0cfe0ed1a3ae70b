"""The flags of the commands that work through whole tasks: which problems, under what caps, and where."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forethought.cli.answers import AnswerFlags
from forethought.cli.output import print_json

if TYPE_CHECKING:
    from forethought.tasks import Task

Column = Annotated[str | None, typer.Option(metavar="NAME", help="The column's name in your file, if it is unusual.")]


@dataclass(frozen=True, kw_only=True)
class BatchFlags(AnswerFlags):
    """Each field is a flag."""

    limit: Annotated[int | None, typer.Option(metavar="N", help="Only the first N problems. -1 is all.")] = None
    label: Annotated[str | None, typer.Option(metavar="TEXT", help="The run's name in lists, reports and legends.")] = (
        None
    )
    max_total_tokens: Annotated[int | None, typer.Option(help="The most new tokens to spend, with prompts.")] = None
    max_cost: Annotated[float | None, typer.Option(help="The most money to spend newly. Needs the two prices.")] = None
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the tokens, time and money.")] = False
    data_dir: Annotated[Path | None, typer.Option(help="Read the benchmark from this folder, not the hub.")] = None
    split: Annotated[str | None, typer.Option(help="A benchmark's split. Default: the one usually reported.")] = None
    question_column: Column = None
    answer_column: Column = None
    choices_column: Column = None
    id_column: Column = None
    tables: Annotated[
        list[str] | None,
        typer.Option("--table", metavar="[NAME=]FILE", help="A table that every problem's programs read. Repeatable."),
    ] = None
    files: Annotated[
        list[str] | None,
        typer.Option("--file", metavar="[NAME=]FILE", help="A file that every problem's programs read. Repeatable."),
    ] = None
    workers: Annotated[int | None, typer.Option(metavar="N", help="Run N replicas of the model on Ray.")] = None
    ray_address: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster: HOST:PORT, auto, or local (the default).")
    ] = None

    def load(self, task: str) -> "Task":
        from forethought.evaluation.batch import Batch

        return Batch.of(None, **vars(self)).load(task)

    def keywords(self) -> dict[str, Any]:
        """For the command's Python function, with a progress bar."""
        from forethought.cli.progress import ProgressBar

        return vars(self) | {"reporter": ProgressBar()}


def with_job(*, without: Collection[str] = ()) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Put the flags of `BatchFlags` in the place of a command's `job` parameter. It goes below `with_settings`."""
    flags = [flag for flag in inspect.signature(BatchFlags).parameters.values() if flag.name not in without]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            job = BatchFlags(**{flag.name: arguments.pop(flag.name) for flag in flags})
            command(**arguments, job=job)

        own = inspect.signature(command).parameters.values()
        parameters = [each for parameter in own for each in (flags if parameter.name == "job" else [parameter])]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return wrapper

    return decorate


def show_estimate(estimate: Mapping[str, Any], as_json: bool) -> None:
    from forethought.cli.tables import print_estimate

    if as_json:
        print_json({"estimate": estimate})
    else:
        print_estimate(dict(estimate))
