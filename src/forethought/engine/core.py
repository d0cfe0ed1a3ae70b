"""The decode loop."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

import torch

from forethought.engine import sampling
from forethought.engine.jobs import BranchJob, Job, SignalJob
from forethought.engine.runners import Outputs
from forethought.engine.scheduler import Row, RowSpan, Scheduler
from forethought.model import Sampling


class Forward(Protocol):
    def run(self, spans: Sequence[RowSpan], wanted: Sequence[int], layers: Collection[int]) -> Outputs:
        """Compute the spans, laid end to end, and give what comes out at the `wanted` places, of these layers too."""


class _Wanted:
    """Where a step's outputs are needed: at a row's last token and over its draft, and over a question that is read."""

    def __init__(self, spans: Sequence[RowSpan]) -> None:
        self.places: list[int] = []  # in the batch. The outputs have a line for each
        self.rows: dict[Row, int] = {}  # the line of each row's last token, which its draft's lines follow
        self.questions: dict[SignalJob, slice] = {}  # their lines, which come after all the rows'
        unread: dict[SignalJob, range] = {}
        end = 0
        for span in spans:
            job, offset = span.row.jobs[0], end - span.positions.start
            end += len(span.positions)
            if not span.row.pending:
                self.rows[span.row] = len(self.places)
                self.places += range(end - 1 - span.row.drafted, end)
            if isinstance(job, SignalJob) and job.unread and job.unread.start < span.positions.stop:
                unread[job] = range(offset + job.unread.start, min(offset + job.unread.stop, end))
        for job, places in unread.items():
            self.questions[job] = slice(len(self.places), len(self.places) + len(places))
            self.places += places
        branches = [job for row in self.rows for job in row.jobs if isinstance(job, BranchJob)]
        self.layers = {layer for job in branches for layer in job.layers}


class Engine:
    def __init__(self, runner: Forward, scheduler: Scheduler, bias: Callable[[Sampling], torch.Tensor | None]) -> None:
        self.scheduler = scheduler
        self.steps = self.computed_tokens = 0
        self._runner = runner
        self._bias = bias

    def add(self, prompt: Sequence[int], jobs: Sequence[Job]) -> None:
        """Queue one reading, or any number of branches, of a prompt."""
        self.scheduler.add(prompt, jobs)

    def cancel(self, jobs: Collection[Job]) -> None:
        self.scheduler.remove(jobs)

    def reset(self) -> None:
        """Drop every job, and all that is cached."""
        self.scheduler.waiting.clear()
        self.scheduler.running.clear()
        self.scheduler.tree.clear()

    @torch.inference_mode()
    def step(self) -> list[Job]:
        """Schedule, run the model once, choose tokens, and move the rows on.

        Returns the jobs that gained a token or ended.
        """
        if not (spans := self.scheduler.schedule()):
            return []  # the cache is full; the next step makes room
        wanted = _Wanted(spans)
        outputs = self._runner.run(spans, wanted.places, wanted.layers)
        gained = self._sample(outputs, wanted.rows) | _read_signals(outputs, wanted)
        self.scheduler.advance(gained)
        self.steps += 1
        self.computed_tokens += sum(len(span.positions) for span in spans)
        return list(gained)

    def _sample(self, outputs: Outputs, rows: Mapping[Row, int]) -> dict[Job, list[int]]:
        """Give each branch a token, and one more for as long as it draws just what was drafted.

        A branch draws as it would with no draft, from the same logits with the same random numbers.
        """
        gained: dict[Job, list[int]] = {}
        going = {job: row for row in rows for job in row.jobs if isinstance(job, BranchJob)}
        histories = [_before(row, guesses) for row in rows for guesses in range(row.drafted, -1, -1)]
        depth = 0
        while going:
            places = {job: rows[row] + depth for job, row in going.items()}
            for job, at in places.items():
                if job.layers and job.tokens:  # the token that was fed is its own, and not the prompt's last
                    job.observe(torch.stack([outputs.states[layer][at] for layer in job.layers]))
            sampling.choose(outputs.logits, histories, places, self._bias)
            for job, row in list(going.items()):
                gained.setdefault(job, []).append(job.tokens[-1])
                if job.done or depth == row.drafted or job.tokens[-1] != row.tokens[depth - row.drafted]:
                    del going[job]
            depth += 1
        return gained


def _read_signals(outputs: Outputs, wanted: _Wanted) -> dict[Job, list[int]]:
    for reading, lines in wanted.questions.items():
        reading.read(outputs.logits[lines])
    return {
        job: [job.choose(outputs.logits[line], outputs.hidden[line])]
        for row, line in wanted.rows.items()
        for job in row.jobs
        if isinstance(job, SignalJob)
    }


def _before(row: Row, guesses: int) -> list[int]:
    """The row's tokens without so many of its last."""
    return row.tokens[:-guesses] if guesses else row.tokens
