"""`forethought grade`: score replies that were made elsewhere."""

from pathlib import Path
from typing import Annotated, Any

import typer

from forethought.cli.answers import GraderSpec, KeySpec, KindName, LabelList, SchemaFile, Tolerance, ToolsFile
from forethought.cli.options import Json
from forethought.cli.output import console, plain, print_json

_SHOWN = 60  # characters of a cell in the table


def grade(
    file: Annotated[Path, typer.Argument(help="Rows of response, gold and, if there are any, choices.")],
    *,
    response_column: Annotated[str | None, typer.Option(help="The column of replies.")] = None,
    gold_column: Annotated[str | None, typer.Option(help="The column of right answers.")] = None,
    choices_column: Annotated[str | None, typer.Option(help="The column of options.")] = None,
    kind: KindName = None,
    labels: LabelList = None,
    schema: SchemaFile = None,
    tools: ToolsFile = None,
    key: KeySpec = None,
    tolerance: Tolerance = None,
    grader: GraderSpec = None,
    as_json: Json = False,
) -> None:
    """Find the answer in each reply of a file, and compare it with the gold one."""
    options = {name: value for name, value in locals().items() if name != "as_json"}
    from forethought.evaluation.grade import grade as grade_file

    grades = grade_file(**options).to_dict()
    if as_json:
        print_json(grades)
    else:
        _print_table(**grades)


def _print_table(results: list[dict[str, Any]], summary: dict[str, Any]) -> None:
    from rich.table import Table

    def cell(text: str) -> str:
        text = " ".join(plain(text).split())
        return text if len(text) <= _SHOWN else "…" + text[-_SHOWN:]

    table = Table("Row", "Answer", "Gold", "Verdict", box=None, pad_edge=False)
    for number, result in enumerate(results, 1):
        verdict = "timed out" if result["timed_out"] else result["abstained"] or "wrong"
        table.add_row(
            str(number), cell(result["answer"] or ""), cell(result["gold"]), "right" if result["correct"] else verdict
        )
    out = console()
    out.print(table)
    out.print(
        "\n{correct} of {total} right ({accuracy:.1%}); {abstained} gave no answer; {timed_out} timed out.".format(
            **summary
        )
    )
