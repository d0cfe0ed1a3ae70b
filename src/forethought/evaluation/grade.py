"""`forethought.grade`: replies that were made elsewhere, read and graded as a run's are."""

from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import Field

from forethought import tasks, thinking
from forethought.answers import Kind
from forethought.errors import InputError, suggest
from forethought.files import Location
from forethought.loop import Loop
from forethought.records import kind_for
from forethought.report.typed import Typed
from forethought.tasks import ANSWER_OPTIONS, AnswerSpec, own_kinds


class GradedReply(Typed):
    answer: str | None
    gold: str
    correct: bool
    timed_out: bool
    abstained: str | None  # why it has no answer


class GradeSummary(Typed):
    total: int
    correct: int
    accuracy: float
    abstained: int
    timed_out: int


class Grades(Typed):
    results: list[GradedReply] = Field(repr=False)
    summary: GradeSummary


def grade(
    file: Location,
    *,
    response_column: str | None = None,
    gold_column: str | None = None,
    choices_column: str | None = None,
    **answers: Any,
) -> Grades:
    """Compare the answer in each reply of a file with the gold one. The options are the command's flags."""
    if unknown := sorted(answers.keys() - ANSWER_OPTIONS):
        raise InputError(f"grade has no option {unknown[0]!r}. {suggest(unknown[0], ANSWER_OPTIONS)}")
    spec = AnswerSpec(**answers)
    rows = _read(Path(file).expanduser(), response_column, gold_column, choices_column, spec)
    with closing(Loop()) as loop:
        results = [loop.run(_graded(response, spec.graded(kind), gold)) for response, kind, gold in rows]
    correct = sum(result.correct for result in results)
    summary = GradeSummary(
        total=len(results),
        correct=correct,
        accuracy=correct / len(results),
        abstained=sum(bool(result.abstained) and not result.timed_out for result in results),
        timed_out=sum(result.timed_out for result in results),
    )
    return Grades(results=results, summary=summary)


def _read(
    file: Path, response_column: str | None, gold_column: str | None, choices_column: str | None, spec: AnswerSpec
) -> list[tuple[str, Kind, str]]:
    """Each row's reply, kind of answer and gold."""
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


async def _graded(response: str, kind: Kind, gold: str) -> GradedReply:
    reply = thinking.reply_in(response)
    found = kind.read(reply, truncated=not reply and thinking.unclosed(response))
    verdict = await kind.grade(found.stated, gold)
    timed_out = verdict.timed_out or found.timed_out
    return GradedReply(
        answer=found.value, gold=gold, correct=verdict.correct, timed_out=timed_out, abstained=found.abstained
    )
