"""Gives a question the user's tables and files, and writes what the model is shown of them."""

import csv
import io
import keyword
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from forethought.errors import InputError
from forethought.records import Question
from forethought.sandbox.attachments import Attachment, Layout
from forethought.sandbox.result import MIB
from forethought.tasks.cells import Column, is_statement
from forethought.tasks.columns import Row, find_column
from forethought.tasks.grids import WHOLE_ROWS, columns_in, columns_in_text, columns_of
from forethought.tasks.task import Problem

Location = str | os.PathLike[str]
Files = Location | Sequence[Location] | Mapping[str, Location]  # a path may be written NAME=PATH
Tables = Any  # as `Files`, where a DataFrame or a list of rows may stand for a path

MAX_BYTES = 100 * MIB  # of one table or file
WHOLE_CHARACTERS = 4000  # within this and WHOLE_ROWS, the model is shown all of it
SHOWN_ROWS, SHOWN_CHARACTERS = 5, 100  # otherwise, this many rows, and this much of each cell or line


def attach(question: Question, tables: Tables = None, files: Files | None = None) -> Question:
    """The question with copies of these tables and files, which are read now."""
    return _with(question, _read_all(tables, files))


def attach_to_problems(
    problems: Sequence[Problem], rows: Sequence[Row], path: Path | None, tables: Tables, files: Files | None
) -> list[Problem]:
    """Each problem with the `tables` and `files` that all share, and those that its row in the file at `path` names."""
    shared = _read_all(tables, files)
    own: list[list[Attachment]] = [[] for _ in problems]
    for usual, read in ((("table", "tables"), _table), (("files", "attachments", "attachment"), _file)):
        column = find_column(rows, usual) if rows else None
        # A column of such a name may also be a remark, such as the database table that a question is about.
        if path and column and any(_holds_data(row[column]) for row in rows):
            beside = cache(partial(_beside, path.parent, read))
            for number, (row, found) in enumerate(zip(rows, own, strict=True), 1):
                try:
                    found += _in_cell(row[column], beside, read)
                except InputError as error:
                    raise InputError(f"Data row {number}, under {column!r}: {error}") from None
    pairs = zip(problems, own, strict=True)
    return [replace(problem, question=_with(problem.question, [*shared, *found])) for problem, found in pairs]


def _with(question: Question, attachments: Sequence[Attachment]) -> Question:
    if not attachments:
        return question
    attachments = (*question.attachments, *attachments)
    names = [each.file.casefold() for each in attachments]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"Two tables or files would be called {twice}. Name one of them, as in NAME=PATH.")
    layouts = [each.layout for each in attachments if each.layout]
    topic = "statements" if all(layout.labelled for layout in layouts) else "tables"
    return replace(question, attachments=attachments, topic=topic if layouts else "files")


def _read_all(tables: Tables, files: Files | None) -> list[Attachment]:
    return [*(_table(*each) for each in _named(tables)), *(_file(*each) for each in _named(files))]


def _named(given: Any) -> Iterator[tuple[str | None, Any]]:
    if isinstance(given, Mapping):
        yield from ((str(name), source) for name, source in given.items())
    elif isinstance(given, list | tuple) and not any(isinstance(each, Mapping | list | tuple) for each in given):
        yield from (pair for each in given for pair in _named(each))
    elif isinstance(given, str) and (named := re.fullmatch(r"([\w.-]+)=(.+)", given)) and not Path(given).exists():
        yield named[1], named[2]
    elif given is not None:
        yield None, given


Reader = Callable[[str | None, Any], Attachment]


def _holds_data(cell: Any) -> bool:
    return bool(cell) and (not isinstance(cell, str) or "\n" in cell.strip() or bool(re.search(r"\.\w+\s*$", cell)))


def _in_cell(cell: Any, beside: Reader, read: Reader) -> list[Attachment]:
    """A cell names files, with semicolons between them, or holds a table itself."""
    if isinstance(cell, str):
        if "\n" in cell.strip() and read is _table:
            return [_table(None, io.StringIO(cell))]
        cell = [part.strip() for part in re.split("[;\n]", cell) if part.strip()]
    return [(beside if isinstance(source, str) else read)(name, source) for name, source in _named(cell)]


def _beside(folder: Path, read: Reader, name: str | None, source: str) -> Attachment:
    """A file of problems may come from someone else, who must not have a private file shown to the model."""
    path = folder / source
    if not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
        raise InputError(f"{source} is outside the folder of the problems. Copy it there, or give it as a flag.")
    return read(name, path)


def _content(source: Any) -> tuple[Path, bytes]:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A file is given by its path, not as a {type(source).__name__}.")
    path = Path(source).expanduser()
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise InputError(f"{path} is a folder or a device. Name each file.")
        if size > MAX_BYTES:
            raise InputError(f"{path} has {size / MIB:,.0f} MiB, and the limit is {MAX_BYTES // MIB}. Give a part.")
        return path, path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _file(name: str | None, source: Any) -> Attachment:
    path, content = _content(source)
    name = name or path.name
    if name != Path(name).name or name == "..":
        raise InputError(f"A file cannot be called {name!r}. Give it a name without a folder.")
    text = content[: 4 * WHOLE_CHARACTERS + 4].decode("utf-8-sig", "replace")
    if "\0" in text or "\ufffd" in text[:-1]:
        return Attachment(name, content, f"File {name}, which is not text.")
    lines = text.splitlines()
    if len(lines) <= WHOLE_ROWS and len(text) <= WHOLE_CHARACTERS:
        return Attachment(name, content, "\n".join([f"File {name}:", *lines]), whole=True)
    shown = map(_shortened, lines[:SHOWN_ROWS])
    return Attachment(name, content, "\n".join([f"File {name}, of which this is only the start:", *shown]))


def _table(name: str | None, source: Any) -> Attachment:
    if name and (not name.isidentifier() or keyword.iskeyword(name)):
        raise InputError(f"A table cannot be called {name!r}, as programs use its name. Use letters, digits and _.")
    path, content = _content(source) if isinstance(source, str | os.PathLike) else (None, b"")
    try:
        if path:
            columns = columns_in(content, path.suffix.lower())
        else:
            columns = columns_in_text(source.read()) if isinstance(source, io.StringIO) else columns_of(source)
    except UnicodeDecodeError:
        raise InputError(f"Cannot read {path}: it is not UTF-8 text. Save it as UTF-8.") from None
    except InputError as error:
        raise InputError(f"Cannot read {path or name or 'the table'}: {error}") from None
    except (ValueError, OSError, RecursionError, csv.Error) as error:
        raise InputError(f"Cannot read {path or name or 'the table'}: {error}. Mend it, or save it again.") from None
    return _as_attachment(name or _variable(path.stem if path else "table"), columns)


def _variable(stem: str) -> str:
    name = re.sub(r"\W+", "_", stem.lower()).strip("_")
    return name if name.isidentifier() and not keyword.iskeyword(name) else re.sub(r"(?a)\W", "", f"table_{name}")


def _as_attachment(name: str, columns: list[Column]) -> Attachment:
    if not (columns and columns[0].cells):
        raise InputError(f"The table {name} is empty. Give it some rows.")
    rows = list(zip(*(column.cells for column in columns), strict=True))
    whole = len(rows) <= WHOLE_ROWS and sum(len(cell) for row in rows for cell in row) <= WHOLE_CHARACTERS
    labelled = whole and is_statement(columns)
    if not (labelled or columns[0].name):
        columns = [replace(columns[0], name="label"), *columns[1:]]
    file = io.StringIO()
    csv.writer(file).writerows([[column.name for column in columns], *rows])
    content = file.getvalue().encode(errors="replace")
    if len(content) > MAX_BYTES:
        raise InputError(f"The table {name} has more than the limit of {MAX_BYTES // MIB} MiB. Give a part.")
    layout = Layout(tuple(column.type for column in columns), labelled, unnamed=not columns[0].name)
    return Attachment(name, content, _view(name, columns, whole, labelled), whole, layout)


def _view(name: str, columns: list[Column], whole: bool, labelled: bool) -> str:
    """A long table's view holds no count of rows, so that it costs the same however long the table is."""

    def line(cells: Iterator[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    shown = str if whole else _shortened
    lines = [f"Table `{name}`{'' if whole else ', of which these are only the first rows'}:"]
    lines.append(line(column.name for column in columns))
    for row in range(len(columns[0].cells))[: None if whole else SHOWN_ROWS]:
        lines.append(line(shown(column.cells[row]) + "%" * (row in column.percents) for column in columns))
    if not labelled:
        lines.append("Types: " + ", ".join(f"{c.type} in {c.unit}" if c.unit else c.type for c in columns))
    elif percentages := [column.name for column in columns if column.unit == "%"]:
        lines.append(f"In percent: {', '.join(percentages)}")
    return "\n".join(lines)


def _shortened(text: str) -> str:
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:SHOWN_CHARACTERS]}..."
