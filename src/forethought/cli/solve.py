"""`forethought solve`: one question."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from forethought.cli.answers import AnswerFlags, KeySpec, KindName, LabelList, SchemaFile, Tolerance, ToolsFile
from forethought.cli.options import Json, with_settings
from forethought.cli.output import note, print_json
from forethought.errors import InputError
from forethought.files import check_outputs, guarded


def _several(metavar: str, about: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"{about} Repeatable.")


@with_settings()
@guarded()
def solve(
    question: Annotated[str | None, typer.Argument(help="The question, or - to read it from standard input.")] = None,
    *,
    choice: Annotated[list[str] | None, _several("TEXT", "An option of a multiple choice.")] = None,
    table: Annotated[list[str] | None, _several("[NAME=]FILE", "A table that the question's programs read.")] = None,
    file: Annotated[list[str] | None, _several("[NAME=]FILE", "A file that its programs may read.")] = None,
    inputs: Annotated[list[str] | None, _several("NAME=VALUE", "An input of a workflow.", "--input")] = None,
    kind: KindName = None,
    labels: LabelList = None,
    schema: SchemaFile = None,
    tools: ToolsFile = None,
    key: KeySpec = None,
    tolerance: Tolerance = None,
    tree: Annotated[list[Path] | None, _several("FILE", "Write a search's tree here: .svg or .json.")] = None,
    as_json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Answer one question, with as many branches as it needs."""
    from forethought.cli.live import LiveVote, print_answer
    from forethought.reasoner import Reasoner, asker
    from forethought.report.tree import TreeFile

    # All of this is refused before a model is opened.
    output = AnswerFlags(kind=kind, labels=labels, schema=schema, tools=tools, key=key).spec().answer_kind()
    ask = asker(choice or (), output, tolerance=tolerance, tables=table or None, files=file or None)
    asked = ask(_asked(question, inputs or []))
    files = [TreeFile(path) for path in tree or ()]
    with Reasoner(**settings) as reasoner:
        if files and reasoner.strategy.name != "tree":
            raise InputError(
                f"--tree writes a search's tree, but the strategy is {reasoner.strategy.name}. Add --strategy tree."
            )
        reasoner.load(asked)
        check_outputs()
        for text in reasoner.notes:
            note(text)
        with LiveVote() as live:
            answer = reasoner.solve(asked, observer=live)
    for text in answer.notes:
        note(text)
    if as_json:
        print_json(answer.to_dict())
    else:
        print_answer(answer)
    for each in files:
        each.write_tree(answer.trace["tree"])


def _asked(question: str | None, inputs: list[str]) -> str | dict[str, str]:
    if question is not None and inputs:
        raise InputError("There is both a question and --input. Give the question as an --input too, by its name.")
    if question is not None:
        return sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape") if question == "-" else question
    if not inputs:
        raise InputError('There is no question. Give it in quotes, as in: forethought solve "What is 6 times 7?"')
    named: dict[str, str] = {}
    for name, equals, value in (each.partition("=") for each in inputs):
        if not (name and equals) or name in named:
            raise InputError(f"--input {name[:80]} is repeated or has no value. Give each once, as NAME=VALUE.")
        named[name] = value
    return named
