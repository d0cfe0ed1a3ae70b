"""Any file of rows as a list of dictionaries, with every value kept as the text that its author wrote."""

import csv
import datetime
import gzip
import io
import json
import math
import re
import warnings
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

from forethought.answers.json_values import loads
from forethought.errors import InputError
from forethought.tasks import columns
from forethought.tasks.columns import Row, holds_options, name_key
from forethought.tasks.golds import has_decimal_commas, with_decimal_point

Grid = list[list[str]]
Names = set[str]  # the keys of the column names that mark a header

_USUAL = (*columns.QUESTION, *columns.GOLD, *columns.RESPONSE, *columns.CHOICES, "messages")
_NOT_NUMBERS = set(map(name_key, (*columns.QUESTION, *columns.CHOICES, *columns.ID)))
_NOT_GOLD = _NOT_NUMBERS.union(map(name_key, columns.RESPONSE))
_ALSO_READ = set(map(name_key, (*columns.ANSWER, *columns.CONTEXT, *columns.REASONING, *columns.PROGRAM)))
UNCOMPUTED = "\0"  # before the place of a formula that has no value; a workbook's own text cannot hold it
_TOTALS = re.compile(r"(?i)(?:(?:grand )?totals?|sum|average):? *\t(?:[\d\s.,%$€£()-]|\0\w++)+")  # cells between tabs
_HEADER_WITHIN = 30  # rows
_LARGEST_CELL = 2**31 - 1


def read_table(path: str | Path, named: Iterable[str | None] = ()) -> list[Row]:
    """The rows of a file in order, without the empty ones. There is at least one, and each has every column.

    A cell is text, or lists and objects of text; a missing one is "". The header is found by the usual names of
    columns, and by those that the user has `named`.
    """
    path = Path(path).expanduser()
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        data = path.read_bytes()
        if suffix not in _READERS:
            raise InputError(f"its name does not tell its format. End it with one of {', '.join(_READERS)}.")
        if path.suffix.lower() == ".gz":
            data = gzip.decompress(data)
        rows = _READERS[suffix](data, {name_key(name) for name in (*_USUAL, *named) if name})
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"Cannot read {path}: it is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"Cannot read {path}: it is nested too deeply. Give it one flat object a row.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. Check the file.") from None
    rows = [row for row in rows if any(row.values())]
    if not rows:
        raise InputError(f"{path} has no rows of data. Add some below a header that names the columns.")
    blank = {column: "" for row in rows for column in row}
    return [blank | row for row in rows]


class _Scalar(str):
    """A cell that was a number, true, false or null in its file, and not text."""

    __slots__ = ()


def typed(cell: Any) -> Any:
    """A cell with the types that it had in its file."""
    match cell:
        case _Scalar():
            return loads(cell or "null")
        case list():
            return [typed(item) for item in cell]
        case dict():
            return {key: typed(item) for key, item in cell.items()}
    return cell


def as_cell(value: Any) -> Any:
    """A typed value as the text that a spreadsheet would show."""
    match value:
        case str():
            return value
        case None:
            return _Scalar()
        case bool() | int():
            return _Scalar(str(value).lower())
        case float():
            return _Scalar("" if math.isnan(value) else f"{value:.0f}" if value.is_integer() else f"{value:.15g}")
        case datetime.datetime():
            return str(value).removesuffix(" 00:00:00")
        case list() | tuple():
            return [as_cell(item) for item in value]
        case dict():
            return {str(key): as_cell(item) for key, item in value.items()}
    return str(value)


def _text(data: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()


def _header(grid: Grid, names: Names) -> tuple[int, int, int]:
    """How many known names the likeliest header has, how many names in all, and its index."""
    top = grid[:_HEADER_WITHIN] or [[]]
    known = [len(names.intersection(map(name_key, row))) for row in top]
    filled = [sum(map(bool, row)) for row in top]
    index = known.index(max(known)) if any(known) else filled.index(max(filled))
    return known[index], filled[index], index


def _below_header(grid: Grid, names: Names) -> list[Row]:
    if not grid:
        return []
    *_, start = _header(grid, names)
    header = [name.strip() for name in grid[start]]
    keys = [name_key(name) for name in header]
    if twice := next((key for key in sorted(names) if keys.count(key) > 1), None):
        raise InputError(f"two columns are called {header[keys.index(twice)]!r}. Rename one.")
    rows = []
    for number, cells in enumerate(grid[start + 1 :], start + 2):
        if extra := next((cell for cell in cells[len(header) :] if cell.strip()), None):
            raise InputError(
                f"row {number} has more cells than the header ({', '.join(header)[:80]}), from {extra[:40]!r} on. "
                "Put double quotes around a cell that holds the separator, and name every column."
            )
        # Files that were joined end to end repeat their header, and pasted ones bring rules and fences.
        if cells != grid[start] and any(cell.strip().strip("-`") for cell in cells):
            rows.append({name: cell for name, cell in zip(header, cells, strict=False) if name})
    return rows[:-1] if rows and _TOTALS.fullmatch("\t".join(rows[-1].values()).strip()) else rows


def _with_decimal_points(rows: list[Row], names: Names, separator: str) -> list[Row]:
    """A row with options is left as it is: its answer names one of them as it is written."""
    golds = names.union(map(name_key, (*columns.ANSWER, "a"))) - _NOT_GOLD
    plain = [row for row in rows if not any(cell and holds_options(name) for name, cell in row.items())]
    answers = [cell.strip() for row in plain for name, cell in row.items() if name_key(name) in golds]
    if has_decimal_commas(answers, separator):
        for row in plain:
            row |= {name: with_decimal_point(cell) for name, cell in row.items() if name_key(name) not in _NOT_NUMBERS}
    return rows


def _delimited(data: bytes, names: Names, separators: str = ",;\t|") -> list[Row]:
    """The separator is the one that splits the header into known names, or else into the most."""
    csv.field_size_limit(_LARGEST_CELL)
    text = _text(data)

    def split(separator: str, strict: bool = False) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)

    separator = max(separators, key=lambda s: _header(list(islice(split(s), _HEADER_WITHIN)), names)[:2])
    grid: Grid = []
    try:
        grid.extend(split(separator, strict=True))
    except csv.Error:
        raise InputError(
            f"row {len(grid) + 1} has a double quote that does not close at the end of its cell. "
            'Put the whole cell in double quotes, and write each one inside it as "".'
        ) from None
    return _with_decimal_points(_below_header(grid, names), names, separator)


def _workbook(data: bytes, names: Names) -> list[Row]:
    try:
        sheets = visible_sheets(data)
    # A damaged workbook fails in the zip, XML or style reader, each with errors of its own.
    except Exception as error:
        raise InputError(f"it is not a workbook that can be opened ({error}). Save it again as .xlsx.") from None
    known = {name: _header(grid, names)[0] for name, grid in sheets.items()}
    best = [name for name in sheets if known[name] == max(known.values())]
    if len(best) > 1 and known[best[0]]:
        raise InputError(f"the sheets {', '.join(map(repr, best))} all hold a table. Save one as a file of its own.")
    rows = _below_header(sheets[best[0]] if best else [], names)
    uncomputed = [(row, name) for row in rows for name in row if row[name].startswith(UNCOMPUTED)]
    for row, name in uncomputed:
        if name_key(name) in names | _ALSO_READ or columns.OPTION.fullmatch(name_key(name)) or holds_options(name):
            raise InputError(
                f"the formula in cell {row[name][1:]} has no saved value. "
                "Open the file in a spreadsheet program and save it."
            )
        row[name] = ""
    return _with_decimal_points(rows, names, separator="")


def visible_sheets(data: bytes) -> dict[str, Grid]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    # Programs that write formulas without computing them leave no value, or leave 0 and ask for a calculation.
    zero_is_no_value = b'fullCalcOnLoad="1"' in ZipFile(io.BytesIO(data)).read("xl/workbook.xml")

    def text(saved: Any, typed: Any) -> str:
        if typed.data_type == "f" and saved.data_type == "n" and saved.value in (None, 0 if zero_is_no_value else None):
            return f"{UNCOMPUTED}{typed.coordinate}"
        return str(unescape(as_cell(saved.value)))

    sheets = {}
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
        books = [load_workbook(io.BytesIO(data), read_only=True, data_only=only).worksheets for only in (True, False)]
        for saved, typed in zip(*books, strict=True):
            if saved.sheet_state == "visible":
                saved.reset_dimensions()  # some programs state a wrong size
                typed.reset_dimensions()
                sheets[saved.title] = [list(map(text, *cells)) for cells in zip(saved.rows, typed.rows, strict=True)]
    return sheets


def _parquet(data: bytes, names: Names) -> list[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read()
    except pa.ArrowException as error:
        raise InputError(f"it is not a whole Parquet file ({error}). Write it again.") from None
    # Widened to a Python float, a 32-bit 0.1 would read 0.100000001490116.
    schema = pa.schema(f.with_type(pa.string()) if f.type == pa.float32() else f for f in table.schema)
    return [as_cell(row) for row in table.cast(schema).to_pylist()]


def _json(data: bytes, names: Names) -> list[Row]:
    """One document or one a line: published files are often named for the other."""
    text, documents, end = _text(data), [], 0
    decoder = json.JSONDecoder(parse_int=_Scalar, parse_float=_Scalar, parse_constant=float, strict=False)
    next_document = re.compile(r"\S").search
    while start := next_document(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(f"line {error.lineno}, column {error.colno} is not JSON ({error.msg}). Mend it.") from None
        documents.append(document)
    return _records(as_cell(documents[0] if len(documents) == 1 else documents), names)


def _yaml(data: bytes, names: Names) -> list[Row]:
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_scalar(self, node: Any) -> str:
            """Only what JSON too would take for a number or a truth value is one, so 02134 and NO stay text."""
            is_json = node.style is None and re.fullmatch(r"true|false|null|-?(0|[1-9]\d*)(\.\d+)?", node.value)
            return _Scalar(node.value) if is_json else str(node.value)

    text = _text(data)
    try:
        # A few lines of aliases can stand for gigabytes.
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.BaseLoader)):
            raise InputError("it uses a YAML alias (*name). Write the value out.")
        return _records(yaml.load(text, Loader) or [], names)
    except yaml.YAMLError as error:
        raise InputError(f"it is not YAML ({' '.join(str(error).split())}). Mend it.") from None


def _xml(data: bytes, names: Names) -> list[Row]:
    """ASDiv's layout."""
    try:
        problems = ElementTree.fromstring(data).iter("Problem")
    except ElementTree.ParseError as error:
        raise InputError(f"it is not XML ({error}). Mend it.") from None
    return [problem.attrib | {child.tag: child.text or "" for child in problem} for problem in problems]


def _records(document: Any, names: Names) -> list[Row]:
    rows = _unwrapped(document, names) if isinstance(document, dict) else document
    if isinstance(rows, list) and rows and all(map(_is_crossword, rows)):
        return [{"clues": clues, "letters": letters} for clues, letters in rows]
    if not _is_rows(rows):
        raise InputError('it is not a list of objects. Write each row as {"question": ..., "answer": ...}.')
    return list(rows)


def _unwrapped(document: Row, names: Names) -> Any:
    """The rows of an object that is one row, holds a list of rows, or holds columns as a data frame writes them."""
    known = [value for key, value in document.items() if name_key(key) in names]
    tables = [value for value in document.values() if value and _is_rows(value)]
    is_conversation = any(value in tables and all("role" in turn for turn in value) for value in known)
    if is_conversation or any(isinstance(value, str) for value in known):
        return [document]
    if len(tables) == 1:
        # BIG-bench states once what every question of a task refers to.
        context = {"task_prefix": document["task_prefix"]} if "task_prefix" in document else {}
        return [context | row for row in tables[0]]
    if not known:
        return list(document.values()) if _is_rows(list(document.values())) else [document]
    rows: dict[Any, Row] = {}
    for name, column in document.items():
        if not isinstance(column, str):
            for index, cell in column.items() if isinstance(column, dict) else enumerate(column):
                rows.setdefault(index, {})[name] = cell
    return list(rows.values())


def _is_crossword(row: Any) -> bool:
    """The mini crosswords are published as bare pairs of lists."""
    return isinstance(row, list) and [isinstance(part, list) and len(part) for part in row] == [10, 25]


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)


_READERS: dict[str, Callable[[bytes, Names], list[Row]]] = {
    ".csv": _delimited,
    ".tsv": partial(_delimited, separators="\t,;|"),
    ".txt": partial(_delimited, separators="\t,;|"),
    ".json": _json,
    ".jsonl": _json,
    ".ndjson": _json,
    ".parquet": _parquet,
    ".xlsx": _workbook,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".xml": _xml,
}
