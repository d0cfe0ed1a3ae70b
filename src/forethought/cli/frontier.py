"""A frontier in the terminal: as it forms, and when the search is over."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from forethought.cli.output import console, note, plain
from forethought.cli.tables import print_table
from forethought.optimizer.optimization import Follower
from forethought.optimizer.outputs import SearchFolder
from forethought.report import frontier_text as text


class LiveFrontier(Follower):
    """Redraws the table on a terminal; elsewhere it prints a line as each trial ends."""

    def __init__(self) -> None:
        self._console, self._spinner = console(stderr=True), Spinner("dots", "Starting")
        self._live = Live(self._spinner, console=self._console, transient=True, refresh_per_second=5)
        self._told = 0  # trials

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def note(self, words: str) -> None:
        note(words)

    def doing(self, words: str) -> None:
        self._spinner.update(text=Text(words))
        if not (self._console.is_terminal or words.startswith("Trial")):
            note(words)

    def found(self, steps: Sequence[Mapping[str, Any]]) -> None:
        self._console.print(_grid(text.steps_table(steps)), crop=False)

    def update(self, outputs: SearchFolder) -> None:
        summary = outputs.summary()
        if self._console.is_terminal:
            self._live.update(Group(_grid(text.table(summary)), self._spinner))
        elif len(summary["trials"]) > self._told:
            self._told, trial = len(summary["trials"]), summary["trials"][-1]
            figures, names = trial["validation"], ", ".join(point["name"] for point in summary["frontier"])
            note(
                f"Trial {trial['trial']}: {trial['status']} after {figures['examples']} examples, quality "
                f"{figures['quality']:.3g}, cost {text.amount(figures['cost'])}. Frontier: {names or 'none'}."
            )


def _grid(rows: Sequence[Sequence[str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    for number, row in enumerate(rows):
        table.add_row(*(Text(plain(cell), overflow="fold") for cell in row), style="" if number else "dim")
    return table


def print_frontier(summary: Mapping[str, Any]) -> None:
    if summary["original"]:
        print_table(text.table(summary))
        print(plain(text.caption(summary)))
    print(f"Newly spent: {text.spending(summary['this_command'])}.")
    if summary["frontier"]:
        folder = Path(summary["report"]).parent
        best, name = summary["frontier"][0]["path"], re.sub(r"\W", "_", summary["workflow"])
        print(plain(f"The points and report.html are in {folder}. Run one with"))
        print(plain(text.command(summary["frontier"][0])))
        print(plain(f"or in Python: {name} = forethought.deploy({best!r})"))
