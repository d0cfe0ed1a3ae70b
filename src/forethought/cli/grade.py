"""`forethought grade`: score replies that were made elsewhere."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forethought.cli.answers import GraderSpec, KeySpec, KindName, LabelList, SchemaFile, Tolerance, ToolsFile
from forethought.cli.options import Json
from forethought.cli.output import console, plain, print_json
from forethought.errors import InputError

if TYPE_CHECKING:
    from forethought.answers import Kind
    from forethought.tasks import AnswerSpec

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
    import asyncio

    from forethought.tasks import AnswerSpec

    spec = AnswerSpec(kind=kind, labels=labels, schema=schema, tools=tools, key=key, tolerance=tolerance, grader=grader)
    rows = _read(file, response_column, gold_column, choices_column, spec)
    with asyncio.Runner() as runner:
        results = [runner.run(_result(response, spec.graded(each), gold)) for response, each, gold in rows]
    correct = sum(result["correct"] for result in results)
    summary = {
        "total": len(results),
        "correct": correct,
        "accuracy": correct / len(results),
        "abstained": sum(bool(result["abstained"]) and not result["timed_out"] for result in results),
        "timed_out": sum(result["timed_out"] for result in results),
    }
    if as_json:
        print_json({"results": results, "summary": summary})
    else:
        _print_table(results, summary)


def _read(
    file: Path, response_column: str | None, gold_column: str | None, choices_column: str | None, spec: "AnswerSpec"
) -> list[tuple[str, "Kind", str]]:
    """Each row's reply, kind of answer and gold."""
    from forethought import tasks
    from forethought.records import kind_for
    from forethought.tasks import own_kinds

    rows = tasks.read_table(file, (response_column, gold_column, choices_column))
    response = tasks.require_column(rows, tasks.RESPONSE, response_column, "--response-column")
    others = [{name: cell for name, cell in rows[0].items() if name != response}]
    gold = tasks.require_column(others, (*tasks.GOLD, *own_kinds.GOLD), gold_column, "--gold-column")
    tools = own_kinds.listed(rows, "tools", "functions")
    if is_own_kind := spec.names_a_kind or any(tools):
        answers = [*own_kinds.kinds_and_golds(rows, gold, tools, spec)]
    else:
        choices = tasks.find_column(rows, tasks.CHOICES, choices_column)
        options = [tasks.read_choices(row[choices]) if choices else () for row in rows]
        answers = [*zip(map(kind_for, options), own_kinds.maths_golds(rows, gold, options, spec), strict=True)]
    for number, (row, (_, wanted)) in enumerate(zip(rows, answers, strict=True), 1):
        if isinstance(row[response], list) and not is_own_kind:
            raise InputError(f"Data row {number} of {file} has a list under {response!r}. Give each reply its own row.")
        if not wanted:
            raise InputError(f"Data row {number} of {file} has nothing under {gold!r}. Fill it in, or remove the row.")
    as_text = own_kinds.cell_text if is_own_kind else tasks.text_of
    return [(as_text(row[response]), *answer) for row, answer in zip(rows, answers, strict=True)]


async def _result(response: str, kind: "Kind", gold: str) -> dict[str, Any]:
    from forethought import thinking

    reply = thinking.split(response)[1]
    found = kind.read(reply, truncated=not reply and thinking.unclosed(response))
    verdict = await kind.grade(found.stated, gold)
    return {
        "answer": found.value,
        "gold": gold,
        "correct": verdict.correct,
        "timed_out": verdict.timed_out or found.timed_out,
        "abstained": found.abstained,
    }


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
