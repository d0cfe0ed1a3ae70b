"""The flags that commands share. A setting's flag is made from its declaration, when the command is called."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import nullcontext
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperCommand

from forethought.cli.output import only_json
from forethought.errors import InputError

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
StorePath = Annotated[
    Path | None, typer.Option("--store", metavar="PATH", help="The store. Default: one in your data folder.")
]
Policies = Annotated[
    list[str] | None,
    typer.Option(
        "--policy",
        metavar="POLICY",
        help="margin, beta, esc and so on, or FILE.py:function:k=4. Several values, as in k=2,3,4, turn its dial. "
        "Repeatable.",
    ),
]
Command = Callable[..., None]

COMMON = "Common options"


def with_settings(*, only: Collection[str] = (), without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command the flags of the settings, or of the groups, that are named. It gets those given as `settings`."""

    def decorate(command: Command) -> Command:
        own = [each for name, each in inspect.signature(command).parameters.items() if name != "settings"]
        own.append(inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context))

        @functools.wraps(command)
        def wrapper(context: typer.Context, **arguments: Any) -> None:
            with only_json() if arguments.get("as_json") else nullcontext():
                command(**arguments, settings=context.meta["settings"])

        wrapper.__dict__ |= {"__signature__": inspect.Signature(own), "flags": (only, without)}
        return wrapper

    return decorate


class GroupedCommand(TyperCommand):
    """Adds the settings' flags, which takes importing the strategies, and shows them in groups."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        chosen = getattr(self.callback, "flags", None)
        flags = _flags([param.name for param in self.params], *chosen) if chosen else []
        self.params += flags
        single = {
            flag
            for param in self.params
            if not param.multiple and not getattr(param, "is_flag", 1)
            for flag in param.opts
        }
        typed = Counter(argument.partition("=")[0] for argument in takewhile("--".__ne__, args))
        if twice := [flag for flag, times in typed.items() if times > 1 and flag in single]:
            raise InputError(f"{twice[0]} is given twice, and takes one value. Keep one.")
        rest = super().parse_args(ctx, args)
        values = {flag.name: ctx.params.pop(flag.name) for flag in flags}
        ctx.meta["settings"] = {name: value for name, value in values.items() if value not in (None, [], ())}
        return rest

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], COMMON: [], "Options": []}
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                title = getattr(param, "rich_help_panel", None) or f"{param.param_type_name.title()}s"
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def _flags(taken: Collection[str | None], only: Collection[str], without: Collection[str]) -> list[Any]:
    """A flag that is not given is `None`, so that it never overrides the settings file."""
    from forethought.settings import Trait, declared

    about = "A YAML file of settings. Flags override it."
    options = {"config": Annotated[str | None, typer.Option(metavar="FILE", help=about, rich_help_panel=COMMON)]}
    names: dict[str, set[str]] = {"config": {"config", "Model"}}
    for name, (group, each) in declared().items():
        kind, metavar = _kind(group.model_fields[name].annotation)
        section = COMMON if Trait.COMMON in each.traits else group.title
        options[name] = Annotated[
            kind | None, typer.Option(metavar=metavar, help=each.described, rich_help_panel=section)
        ]
        names[name] = {name, group.title}

    def command(**_: Any) -> None: ...

    command.__dict__["__signature__"] = inspect.Signature(
        [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
            for name, option in options.items()
            if name not in taken and names[name].isdisjoint(without) and not (only and names[name].isdisjoint(only))
        ]
    )
    app = typer.Typer(add_completion=False)
    app.command()(command)
    return typer.main.get_command(app).params


def _kind(annotation: Any) -> tuple[Any, str | None]:
    """The type that a flag's text is read as, and what --help shows for it. The group itself validates the value."""
    if get_origin(annotation) is tuple:
        return list[str], "TEXT"
    if not (parts := get_args(annotation)):
        shown = {int: "N", float: "X", str: "TEXT", Path: "FILE", bool: None}
        return annotation, shown[annotation]
    return (str, "|".join(parts)) if isinstance(parts[0], str) else _kind(parts[0])
