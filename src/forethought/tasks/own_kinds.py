"""The rows of a user's file whose answers are labels, JSON, tool calls or text."""

import ast
import logging
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from forethought.answers import Kind
from forethought.answers.json_values import dumps, loads
from forethought.answers.kinds import Wrapped
from forethought.answers.structured import NO_CALL, Json, Label, ToolCalls, calls_in, calls_text
from forethought.answers.texts import Text
from forethought.errors import InputError, suggest
from forethought.tasks.answer_spec import AnswerSpec
from forethought.tasks.columns import Row, find_column, text_of
from forethought.tasks.golds import read_golds
from forethought.tasks.tables import typed

GOLD = ("tool_calls", "calls", "category", "intent", "class")  # beside the usual names


def listed(rows: Sequence[Row], *usual: str) -> list[list[Any]]:
    """Each row's list of objects, such as its tools. A column that has none is about something else."""
    column = find_column(rows, usual)
    cells = [_objects(row[column]) if column else [] for row in rows]
    for number, (row, cell) in enumerate(zip(rows, cells, strict=True) if column and any(cells) else (), 1):
        if not cell and row[column or ""] not in ("", [], "[]"):
            raise InputError(f"Data row {number} has no JSON list of objects under {column!r}, as others do. Mend it.")
    return cells


def _objects(cell: Any) -> list[Any]:
    with suppress(ValueError):
        value = loads(_as_json(cell)) if isinstance(cell, str) else typed(cell)
        if isinstance(value, list) and all(isinstance(item, dict) for item in value):
            return value
    return []


def _as_json(text: str) -> str:
    """pandas saves a list or a dictionary as Python writes it. Any other text stays as it is."""
    with suppress(ValueError):
        loads(text)
        return text
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return dumps(ast.literal_eval(text)) if text.startswith(("[", "{")) else text
    return text


def _labels_among(cells: Sequence[Any]) -> list[str]:
    """Golds that differ only in letter case, spacing or a full stop are one label, spelt as most of them are."""
    counts, labels = Counter(filter(None, map(text_of, cells))), dict[str, str]()
    for text in sorted(counts, key=lambda text: (-counts[text], len(text))):
        plain = " ".join(unicodedata.normalize("NFKC", text).casefold().removesuffix(".").split())
        if (label := labels.setdefault(plain, text)) != text:
            logging.getLogger("forethought").warning("%r counts as %r. To keep both, give --labels.", text, label)
    return [*labels.values()]


def kinds_and_golds(
    rows: Sequence[Row], column: str | None, tools: Sequence[list[Any]], spec: AnswerSpec
) -> Iterator[tuple[Kind, str]]:
    """Each row's kind of answer, and its gold in the form that the kind grades by."""
    cells = [row[column] if column else "" for row in rows]
    labels = _labels_among(cells) if spec.takes_labels_from_golds else []
    # In a file about tools, a row without any is right to call none.
    shared = spec.answer_kind(golds=labels) or ToolCalls(())
    for number, (cell, own) in enumerate(zip(cells, tools, strict=True), 1):
        try:
            kind = (own and spec.answer_kind(own, labels)) or shared
            yield kind, cell_text(cell) if spec.grader else _gold(cell, kind)
        except InputError as error:
            raise InputError(f"Data row {number}: {error}") from None


def maths_golds(rows: list[Row], column: str | None, options: Sequence[Sequence[str]], spec: AnswerSpec) -> list[str]:
    """The user's grader is given a gold that is a list or an object as JSON."""
    if column is None:
        return [""] * len(rows)
    if spec.grader and not any(options) and not all(isinstance(row[column], str) for row in rows):
        return [cell_text(row[column]) for row in rows]
    if not any(options) and all(isinstance(row[column], dict) for row in rows):
        raise InputError(f"The answers under {column!r} are objects. To score them, add --kind json or --schema.")
    return read_golds(rows, column, options)


def cell_text(cell: Any) -> str:
    """Lists and objects become JSON."""
    return str(cell.strip()) if isinstance(cell, str) else dumps(typed(cell))


def _gold(cell: Any, kind: Kind) -> str:
    """One that no answer of the kind could equal is refused."""
    text = cell_text(cell)
    if not text or isinstance(kind, Wrapped):
        return text
    if isinstance(kind, Label):
        if (label := kind.read(text_of(cell)).value) is None:
            raise InputError(f"The answer {text[:80]!r} is not one of the labels. {suggest(text, kind.labels)}")
        return label
    if isinstance(kind, ToolCalls):
        with suppress(ValueError):
            return calls_text(calls) if (calls := calls_in(_as_json(text))) else NO_CALL
        if kind.otherwise:
            return _gold(cell, kind.otherwise)
        if text.casefold() not in (NO_CALL, "none"):
            raise InputError(f'The answer {text[:80]!r} is no call. Write [{{"name": ..., "arguments": ...}}] or [].')
        return NO_CALL
    if isinstance(kind, Json):
        try:
            return dumps(loads(_as_json(text)))
        except ValueError as error:
            raise InputError(f"The answer {text[:80]!r} is not JSON ({error}). Mend it.") from None
    return _as_json(text) if isinstance(kind, Text) else text
