"""The columns of a table that comes with a question: from a file, a data frame or rows."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any

from forethought.errors import InputError
from forethought.tasks.cells import Column, is_statement, read_columns
from forethought.tasks.tables import UNCOMPUTED, as_cell, visible_sheets

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".json", ".jsonl")
WHOLE_ROWS = 30  # a longer table is never shown whole

_TOTAL = re.compile(r"(?i)(?:(?:grand )?totals?|sum):?")

Grid = Sequence[Sequence[str]]


def columns_in(content: bytes, suffix: str) -> list[Column]:
    """Those of a file, whose format `suffix` tells."""
    if suffix not in SUFFIXES:
        raise InputError(f"its name does not tell a table's format. End it with one of {', '.join(SUFFIXES)}.")
    if suffix == ".xlsx":
        return _below_header(_sheet(content))
    if suffix == ".parquet":
        import pandas as pd

        return columns_of(pd.read_parquet(io.BytesIO(content)))
    text = content.decode("utf-8-sig")
    if suffix == ".jsonl":
        return columns_of([json.loads(line) for line in text.split("\n") if line.strip()])
    return columns_of(json.loads(text)) if suffix == ".json" else columns_in_text(text)


def columns_in_text(text: str) -> list[Column]:
    """The separator is the one that splits the most of the first rows alike."""

    def split(separator: str, strict: bool = False) -> Any:
        return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)

    def regularity(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in islice(split(separator), 30) if len(row) > 1)
        return max(((times, width) for width, times in widths.items()), default=(0, 0))

    separator = max(",;\t|", key=regularity)
    return _below_header(list(split(separator, strict=True)), separator)


def columns_of(table: Any) -> list[Column]:
    """Those of a pandas DataFrame, of rows that are dictionaries or lists, or of a dictionary of columns."""
    if hasattr(table, "reset_index"):
        return _of_frame(table)
    if isinstance(table, Mapping) and all(isinstance(cells, list | tuple) for cells in table.values()):
        table = [list(table), *zip_longest(*table.values())]
    elif isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table):
        names = list(dict.fromkeys(name for row in table for name in row))
        table = [names, *([row.get(name) for name in names] for row in table)]
    if not isinstance(table, list | tuple) or not all(isinstance(row, list | tuple) for row in table):
        raise InputError("it is not a table. Give a file's path, a DataFrame, or a list of rows.")
    return _below_header([[str(as_cell(cell)) for cell in row] for row in table])


def _of_frame(frame: Any) -> list[Column]:
    import pandas as pd

    counts_rows = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    frame = pd.DataFrame(frame).rename_axis([name or "" for name in frame.index.names])
    frame = frame.reset_index(drop=counts_rows, allow_duplicates=True)
    columns, texts = {}, set()
    for name, (_, cells) in zip(_distinct([str(name) for name in frame]), frame.items(), strict=True):
        if isinstance(cells.dtype, pd.DatetimeTZDtype):
            cells = cells.dt.tz_localize(None)
        columns[name] = cells.astype(str).where(cells.notna(), "").tolist()
        texts |= {name} if pd.api.types.infer_dtype(cells) == "string" else set()
    # Its maker has chosen the types: 10115 in a column of text is a postcode.
    read = {column.name: column for column in read_columns({n: c for n, c in columns.items() if n not in texts})}
    return [read.get(name) or Column(name, "text", cells) for name, cells in columns.items()]


def _sheet(content: bytes) -> Grid:
    try:
        sheets = {name: grid for name, grid in visible_sheets(content).items() if any(map(any, grid))}
    except Exception as error:  # of the zip, XML or style reader, each with its own
        raise InputError(f"it is not a workbook that can be opened ({error}). Save it again as .xlsx.") from None
    tables = [name for name, grid in sheets.items() if any(sum(map(bool, row)) > 1 for row in grid)] or list(sheets)
    if len(tables) > 1:
        raise InputError(f"the sheets {', '.join(map(repr, tables))} all hold a table. Save each as a file of its own.")
    grid = sheets[tables[0]] if tables else []
    if place := next((cell[1:] for row in grid for cell in row if cell.startswith(UNCOMPUTED)), None):
        raise InputError(f"the formula in cell {place} has no saved value. Open the file in a spreadsheet and save it.")
    return grid


def _below_header(grid: Grid, separator: str = ",") -> list[Column]:
    """Without titles, notes, rules, rows of signs, empty rows and columns, and the header's repetitions."""
    rows = [[cell.strip() for cell in row] for row in grid]
    used = sorted({place for row in rows for place, cell in enumerate(row) if cell})
    rows = [[row[place] if place < len(row) else "" for place in used] for row in rows]
    while rows and len(used) > 1 and _is_title(rows[0]):
        del rows[0]
    # Notes stand below a gap.
    end = len(rows)
    while end and len(used) > 1 and not any(rows[end - 1][1:]):
        end -= 1
    end = next((row for row in range(end, len(rows)) if not any(rows[row])), len(rows))
    header, *body = [row for row in rows[:end] if "".join(row).strip("-:=`$€£¥%()")] or [[]]
    body = [row for row in body if row != header]
    cells = [(name, each) for name, *each in zip(header, *body, strict=True) if name or any(each)]
    if not body:
        raise InputError("it has no rows of data. Add some below a header that names the columns.")
    if stray := next((next(filter(None, each)) for name, each in cells[1:] if not name), None):
        raise InputError(
            f"the column that holds {stray[:40]!r} has no name. Name every column in one row, "
            "and put double quotes round a cell that holds the separator."
        )
    names = _distinct([" ".join(name.split()) for name, _ in cells])
    columns = dict(zip(names, (each for _, each in cells), strict=True))
    if not cells[0][0] and cells[0][1] == [*map(str, range(len(body)))]:
        del columns[""]  # the row numbers that a data frame saves
    if len(body) > 1 and _TOTAL.fullmatch(body[-1][0]):
        # Among records, a last row of totals would be counted twice. In a statement, it is a line like any other.
        records = read_columns({name: each[:-1] for name, each in columns.items()}, separator)
        if len(body) > WHOLE_ROWS or not is_statement(records):
            return records
    return read_columns(dict(columns), separator)


def _is_title(row: Sequence[str]) -> bool:
    filled = sum(map(bool, row))
    if all(row[1:]):
        return False
    return filled < 2 or (filled == 2 and (len(row) > 3 or row[0].endswith(":")))


def _distinct(names: list[str]) -> list[str]:
    if twice := next((name for name, times in Counter(names).items() if times > 1), None):
        raise InputError(f"two columns are called {twice!r}. Rename one.")
    return names
