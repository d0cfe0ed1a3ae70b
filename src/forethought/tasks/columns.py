"""What users call their columns, and how they fill a cell of choices."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from string import ascii_uppercase as LETTERS
from typing import Any

from forethought.errors import InputError

Row = dict[str, Any]

# Where a file has two of these, the earlier name wins.
QUESTION = (
    *("question", "problem", "prompt", "input", "query", "question_text", "instruction", "questions", "text", "q"),
    *("puzzle", "puzzles"),
)
GOLD = (
    *("gold", "gold_answer", "ground_truth", "correct_answer", "expected_answer", "final_answer", "answer"),
    *("answer_key", "target", "expected", "expected_output", "reference", "gt", "label", "answers", "correct"),
)
CHOICES = ("choices", "options", "answer_choices")
RESPONSE = ("response", "completion", "model_output", "output", "generation", "prediction", "reply")
CONTEXT = ("context", "body", "passage", "task_prefix")
REASONING = ("reasoning", "solution", "rationale", "explanation")
PROGRAM = ("program", "code")
ID = ("id", "unique_id", "question_id", "problem_id", "uid")
DIFFICULTY = ("difficulty", "level")

_QUOTED = "|".join(rf"{quote}(?:[^{quote}\\]|\\.)*{quote}" for quote in "'\"")


def name_key(name: str) -> str:
    """A name without the letter case, spaces and punctuation that people vary."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def find_column(rows: Sequence[Row], usual: Iterable[str], given: str | None = None) -> str | None:
    """The column called `given`, which must exist, or else the first of the `usual` names that the rows have."""
    if given in rows[0]:
        return given
    columns = {name_key(column): column for column in reversed(rows[0])}
    if given is None:
        return next((columns[key] for key in map(name_key, usual) if key in columns), None)
    if name_key(given) not in columns:
        raise InputError(f"There is no column {given!r}. Name one of: {_listed(rows[0])}.")
    return columns[name_key(given)]


def require_column(rows: Sequence[Row], usual: Sequence[str], given: str | None = None, flag: str = "") -> str:
    """As `find_column`, for a column that is needed. `flag` is the option that names it."""
    column = find_column(rows, usual, given)
    if column is None:
        fix = f"Call one {usual[0]!r} in the header" + (f", or name it with {flag}" if flag else "")
        raise InputError(f"There is no {usual[0]} column among: {_listed(rows[0])}. {fix}.")
    return column


def _listed(columns: Iterable[str]) -> str:
    return ", ".join(repr(column[:40]) for column in list(columns)[:20])


def text_of(cell: Any) -> str:
    """A cell as one text, with commas between the items of a list."""
    if isinstance(cell, dict):
        raise InputError(
            f"A cell holds an object (keys: {_listed(cell)}), not text. Give its text a column of its own."
        )
    return ", ".join(map(text_of, cell)) if isinstance(cell, list) else str(cell).strip()


def read_choices(cell: Any) -> tuple[str, ...]:
    """The options in a cell, without their letters. An empty cell has none."""
    if isinstance(cell, dict):
        cell = cell.get("text", list(cell.values()))
    items = [text_of(item) for item in (cell if isinstance(cell, list) else _split(cell.strip()))]
    if len(items) > len(LETTERS):
        raise InputError(f"A question has {len(items)} choices, from {items[0][:40]!r} on. The most is {len(LETTERS)}.")
    labelled = [re.match(rf"(?is)\(?{letter}[).:]\s*(.+)", item) for letter, item in zip(LETTERS, items, strict=False)]
    # A lone label could be part of the option, as in "A. Lincoln".
    return tuple(match[1] for match in labelled if match) if all(labelled) else tuple(items)


def with_choices(question: str, choices: Sequence[str]) -> str:
    """A question with its options below it, as a worked example holds them."""
    return question + "".join(f"\n({letter}) {choice}" for letter, choice in zip(LETTERS, choices, strict=False))


def _split(text: str) -> list[Any]:
    if text.startswith("[") and text.endswith("]") and not re.search(r"\] *[|;\n]\s*\[", text):
        return _list_items(text)
    if items := _between_labels(text):
        return items
    for separator in ("\n", "|", ";", ", ", ","):
        if separator in text:
            return [item for item in text.split(separator) if item.strip()]
    return [text] if text else []


def _list_items(text: str) -> list[Any]:
    """The items of a list as JSON, Python or NumPy writes it."""
    with suppress(ValueError, RecursionError):
        return list(json.loads(text, parse_int=str, parse_float=str))
    # One at a time: NumPy puts no commas between them, and Python would join them into one.
    with suppress(ValueError, SyntaxError):
        if re.fullmatch(rf"\[\s*(?:(?:{_QUOTED})[\s,]*)+\]", text):
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, text)]
    raise InputError(f"The choices {text[:60]!r} are not a well-formed list. Write them as JSON, or with | between.")


def _between_labels(text: str) -> list[str]:
    """The options of "A) 1, B) 2" or "(a) 1 (b) 2"."""
    labels: list[re.Match[str]] = []
    for label in re.finditer(r"(?<![^\s,;|])\(?([A-Za-z])[).:]", text):
        if ord(label[1].upper()) - ord("A") == len(labels):
            labels.append(label)
    if len(labels) < 2 or labels[0].start():
        return []
    ends = [label.start() for label in labels[1:]] + [len(text)]
    return [text[label.start() : end].rstrip(" \t\n,;|") for label, end in zip(labels, ends, strict=True)]
