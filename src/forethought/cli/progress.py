"""An evaluation in the terminal, as it goes."""

import time
from collections.abc import Iterable

from rich import progress as bars
from rich.table import Column

from forethought.cli.output import console, note, plain
from forethought.cli.tables import duration
from forethought.evaluation.progress import Progress, Reporter

LINE_INTERVAL = 15  # seconds


class ProgressBar(Reporter):
    """Redraws a bar on a terminal; elsewhere it prints a line now and then."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._bar: bars.Progress | None = None
        self._start: tuple[float, int] | None = None  # the time, and the problems done by then
        self._printed = time.monotonic()

    def note(self, text: str) -> None:
        note(text)

    def conclude(self, notes: Iterable[str]) -> None:
        """The command prints these with the run's figures."""

    def update(self, progress: Progress) -> None:
        now = time.monotonic()
        self._start = began, head_start = self._start or (now, progress.done)
        parts = [f"{progress.done:,}/{progress.planned:,}"]
        if progress.graded:
            parts.append(f"{progress.correct / progress.graded:.1%} correct")
        if progress.failed:
            parts.append(f"{progress.failed:,} failed")
        parts.append("from the store" if progress.replaying else f"{progress.tokens:,} tokens")
        if head_start < progress.done < progress.planned and not progress.replaying:
            pace = (now - began) / (progress.done - head_start)
            parts.append(f"{duration(pace * (progress.planned - progress.done))} left")
        if self._console.is_terminal:
            self._draw(progress, ", ".join(parts))
        elif now - self._printed > LINE_INTERVAL or progress.done == progress.planned:
            self._printed = now
            note(f"{progress.label}: {', '.join(parts)}")

    def pause(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = self._start = None

    def _draw(self, progress: Progress, figures: str) -> None:
        if self._bar is None:
            self._bar = bars.Progress(
                bars.TextColumn("{task.description}", markup=False, table_column=Column(max_width=28, no_wrap=True)),
                bars.BarColumn(),
                bars.TextColumn("{task.fields[figures]}"),
                console=self._console,
                transient=True,
                refresh_per_second=4,
                redirect_stdout=False,
            )
            self._bar.add_task(plain(progress.label), total=progress.planned, figures=figures)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=progress.done, figures=figures)
