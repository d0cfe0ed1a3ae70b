"""The flags that say what kind of answer there is, and how it is graded."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from forethought.tasks import AnswerSpec


def _flag(metavar: str, about: str) -> Any:
    return typer.Option(metavar=metavar, help=about, rich_help_panel="Answers")


KindName = Annotated[
    str | None,
    _flag("NAME", "maths, text (a few words), json, prose (one reply), central, or label (those of the gold answers)."),
]
LabelList = Annotated[str | None, _flag("A,B|FILE", "The answer is one of these labels. A file has one a line.")]
SchemaFile = Annotated[str | None, _flag("FILE", "The answer is JSON that fits this JSON Schema.")]
ToolsFile = Annotated[str | None, _flag("FILE", "The answer is calls of these tools: a JSON list in OpenAI's form.")]
KeySpec = Annotated[str | None, _flag("FILE.py:f", "Replies agree where f(reply) is equal.")]
Tolerance = Annotated[float | None, _flag("X", "Numbers within this share of each other are equal. 0.01 is 1%.")]
GraderSpec = Annotated[str | None, _flag("FILE.py:f", "An answer is right where f(answer, gold) is true.")]


@dataclass(frozen=True, kw_only=True)
class AnswerFlags:
    """Each field is a flag."""

    kind: KindName = None
    labels: LabelList = None
    schema: SchemaFile = None
    tools: ToolsFile = None
    key: KeySpec = None
    tolerance: Tolerance = None
    grader: GraderSpec = None

    def spec(self) -> "AnswerSpec":
        from forethought.tasks import AnswerSpec

        return AnswerSpec(**{flag.name: getattr(self, flag.name) for flag in fields(AnswerFlags)})
