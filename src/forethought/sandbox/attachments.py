"""A table or a file that comes with a question, and how a program gets at it."""

import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

ColumnType = Literal["integer", "number", "text", "date", "boolean"]


@dataclass(frozen=True)
class Layout:
    """What a table's CSV file does not say about it."""

    types: tuple[ColumnType, ...]
    labelled: bool  # its first column also names its rows
    unnamed: bool = False  # that column has no heading, and so is only the index, and a row is only numbers


@dataclass(frozen=True)
class Attachment:
    """A copy of the user's data. A program never sees the file that it came from."""

    name: str  # of a file in the program's folder. A table is NAME.csv there, and also the variable NAME
    content: bytes = field(repr=False)
    view: str = field(default="", repr=False)  # what the model is shown
    whole: bool = False  # whether the view holds all of it
    layout: Layout | None = None  # of a table

    @property
    def file(self) -> str:
        return f"{self.name}.csv" if self.layout else self.name

    @cached_property
    def digest(self) -> str:
        """It changes with any cell or byte, shown or not."""
        return hashlib.blake2b(ascii((self.name, self.layout)).encode() + self.content, digest_size=16).hexdigest()


def tables_for(code: str, layouts: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The DataFrames that a program names. This runs inside the sandbox."""
    # Whatever a lone table is called, models also write these.
    aliases = dict.fromkeys(("df", "table"), *layouts) if len(layouts) == 1 else {}
    variables = aliases | {name: name for name in layouts}
    used = {variable: variables[variable] for variable in variables.keys() & re.findall(r"\w+", code)}
    loaded = {name: _load(f"{name}.csv", Layout(**layouts[name])) for name in set(used.values())}
    return {variable: loaded[name] for variable, name in used.items()}


def _load(path: str, layout: Layout) -> Any:
    import pandas as pd

    texts = {place: "str" for place, kind in enumerate(layout.types) if kind in ("text", "date")}
    table = pd.read_csv(
        path, dtype=texts, keep_default_na=False, na_values=[""], skip_blank_lines=False, float_precision="round_trip"
    )
    for name, kind in zip(table, layout.types, strict=True):
        if kind == "date":
            table[name] = pd.to_datetime(table[name], format="ISO8601")
    return table.set_index(table.columns[0], drop=layout.unnamed).rename_axis(None) if layout.labelled else table
