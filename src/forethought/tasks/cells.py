"""Reads a table's columns as numbers, dates, booleans or text, whichever way a spreadsheet has spelt them."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time

from forethought.errors import InputError
from forethought.sandbox.attachments import ColumnType

_MISSING = re.compile(r"(?i)[$€£¥]? ?[-–—]* ?%?|n/?a|nan|null|none|#[\w/]+[!?]?")
_AMOUNT = re.compile(
    r"(?P<before>[-−+( $€£¥]*+)(?P<digits>[\d.,'’\s]*\d)(?P<exponent>[eE][-+]?\d{1,3})?(?P<after>[-)%$€£¥\s]*+)"
)
# A whole number with a zero in front, or too long to calculate with, is a code.
_FORMS = {
    mark: re.compile(rf"(?:[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{3}})+|[1-9]\d{{0,17}}|0|)(?:[{mark}]\d+)?")
    for mark, group in ((".", ","), (",", "."))
}
_DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y")
_NAMED_DAYS = ("%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_DATES = [day + clock for day in (*_DAYS, *_NAMED_DAYS) for clock in ("", " %H:%M", " %H:%M:%S")]


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    cells: Sequence[str]  # in the one spelling that programs read. A missing one is ""
    unit: str = ""  # the sign that all its numbers had
    percents: frozenset[int] = frozenset()  # the rows that had %, where not all did


def read_columns(columns: dict[str, Sequence[str]], separator: str = ",") -> list[Column]:
    """A column is text unless every cell that is not missing is of one other type."""
    values = {name: {cell for cell in set(cells) if not _MISSING.fullmatch(cell)} for name, cells in columns.items()}
    amounts = {name: _amounts(each) for name, each in values.items()}
    marks = {name: _possible_marks(each) for name, each in amounts.items()}
    evident = {each[0] for each in marks.values() if len(each) == 1}
    read = []
    for name, cells in columns.items():
        if marks[name]:
            mark = marks[name][0] if len(marks[name]) == 1 else _likely_mark(name, amounts[name], evident, separator)
            read.append(_numbers(name, cells, amounts[name], mark))
        elif values[name] and {cell.lower() for cell in values[name]} <= {"true", "false"}:
            read.append(Column(name, "boolean", [cell.title() if cell in values[name] else "" for cell in cells]))
        elif dates := _dates(values[name]):
            read.append(Column(name, "date", [dates.get(cell, "") for cell in cells]))
        else:
            read.append(Column(name, "text", cells))
            _warn_of_stray_text(name, values[name])
    return read


def is_statement(columns: Sequence[Column]) -> bool:
    """Whether it is laid out as a financial statement is: a label of its own for each row, and then numbers."""
    labels, *others = columns
    distinct = labels.type == "text" and len({*labels.cells} - {""}) == len(labels.cells)
    return distinct and bool(others) and all(column.type in ("integer", "number") for column in others)


def _warn_of_stray_text(name: str, values: set[str]) -> None:
    """A program that adds up text joins it, and raises no error."""
    stray = [value for value in values if not _AMOUNT.fullmatch(value)]
    if 0 < len(stray) < len(values) / 2:
        logging.getLogger(__name__).warning(
            "The column %r is read as text, since it holds %r among its numbers.", name, min(stray)[:40]
        )


def _amounts(values: set[str]) -> dict[str, re.Match[str]]:
    """Nothing, unless all are amounts, and in at most one currency."""
    found = {}
    for value in values:
        if not (amount := _AMOUNT.fullmatch(unicodedata.normalize("NFKC", value))):
            return {}
        found[value] = amount
    return found if len(set("".join(values)) & set("$€£¥")) < 2 else {}


def _possible_marks(amounts: dict[str, re.Match[str]]) -> list[str]:
    """The decimal marks with which every amount can be read."""
    return [
        mark for mark, form in _FORMS.items() if amounts and all(form.fullmatch(a["digits"]) for a in amounts.values())
    ]


def _likely_mark(name: str, amounts: dict[str, re.Match[str]], evident: set[str], separator: str) -> str:
    """1,250 reads both ways. Spreadsheets that write a decimal comma save with semicolons."""
    unclear = min((value for value, amount in amounts.items() if re.search("[.,]", amount["digits"])), default=None)
    if len(evident) == 1:
        return next(iter(evident))
    if unclear and (evident or separator == ";"):
        raise InputError(
            f"it is not clear whether {unclear!r} under {name!r} has decimals or thousands. "
            "Write decimals with a point and thousands with no mark, and save with commas between cells."
        )
    return "."


def _numbers(name: str, cells: Sequence[str], amounts: dict[str, re.Match[str]], mark: str) -> Column:
    spelling = str.maketrans({".": None, ",": None, "'": None, "’": None, mark: "."})
    plain = {}
    for value, amount in amounts.items():
        negative = not {"-", "−", "("}.isdisjoint(amount["before"] + amount["after"])  # accounts use brackets
        plain[value] = (
            "-" * negative + "".join(amount["digits"].translate(spelling).split()) + (amount["exponent"] or "")
        )
    whole = all(number.lstrip("-").isdigit() for number in plain.values())
    percents = {value for value in amounts if "%" in value}
    if percents and len(percents) < len(amounts):
        unit, rows = "", frozenset(row for row, cell in enumerate(cells) if cell in percents)
    else:
        unit, rows = "".join(sorted(set("".join(amounts)) & set("$€£¥%"))), frozenset()
    return Column(name, "integer" if whole else "number", [plain.get(cell, "") for cell in cells], unit, rows)


def _dates(values: set[str]) -> dict[str, str]:
    """Each value in ISO's form. Where 01/02/2024 and all the others read both ways, they stay text."""
    readings = []
    if all(re.fullmatch(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+)?", value) for value in values):
        with suppress(ValueError):
            readings.append({value: datetime.fromisoformat(value) for value in values})
    for form in _DATES:
        with suppress(ValueError):
            readings.append({value: datetime.strptime(value, form) for value in values})
    if not readings or any(reading != readings[0] for reading in readings):
        return {}
    days = all(moment.time() == time() for moment in readings[0].values())
    return {value: str(moment.date() if days else moment) for value, moment in readings[0].items()}
