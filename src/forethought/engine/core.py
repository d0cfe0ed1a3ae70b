"""The decode loop."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

import torch

from forethought.engine import sampling
from forethought.engine.jobs import BranchJob, Job, SignalJob
from forethought.engine.runners import Outputs
from forethought.engine.scheduler import Row, Scheduler, Segment
from forethought.model import Sampling


class Forward(Protocol):
    def run(self, spans: Sequence[Segment], wanted: Sequence[int], layers: Collection[int]) -> Outputs:
        """Compute the spans, laid end to end, and give what comes out at the `wanted` places, of these layers too."""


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
        """One forward pass. Returns the jobs that gained a token or ended."""
        if not (spans := self.scheduler.schedule()):
            return []  # the cache is full; the next step makes room

        # Logits are wanted where a row's own tokens end and over its draft, and over a question whose signals are read.
        ends: list[int] = []  # places in the batch
        rows: dict[Row, int] = {}  # each row's first place in `ends`
        questions: dict[SignalJob, range] = {}
        place = 0
        for span in spans:
            job, offset = span.row.jobs[0], place - span.positions.start
            place += len(span.positions)
            if isinstance(job, SignalJob) and job.unread and job.unread.start < span.positions.stop:
                questions[job] = range(offset + job.unread.start, min(offset + job.unread.stop, place))
            if not span.row.pending:
                rows[span.row] = len(ends)
                ends += range(place - 1 - span.row.drafted, place)

        layers = {layer for row in rows for job in row.jobs if isinstance(job, BranchJob) for layer in job.layers}
        outputs = self._runner.run(spans, [*ends, *(at for places in questions.values() for at in places)], layers)
        self.steps, self.computed_tokens = self.steps + 1, self.computed_tokens + place
        last, *read = outputs.logits.split([len(ends), *map(len, questions.values())])

        for reading, question_logits in zip(questions, read, strict=True):
            reading.read(question_logits)
        gained = self._sample(last, outputs.states, rows)
        for row, at in rows.items():
            gained |= {
                job: [job.choose(last[at], outputs.hidden[at])] for job in row.jobs if isinstance(job, SignalJob)
            }
        self.scheduler.advance(gained)
        return list(gained)

    def _sample(
        self, logits: torch.Tensor, states: Mapping[int, torch.Tensor], rows: Mapping[Row, int]
    ) -> dict[Job, list[int]]:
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
                    job.observe(torch.stack([states[layer][at] for layer in job.layers]))
            sampling.choose(logits, histories, places, self._bias)
            for job, row in list(going.items()):
                gained.setdefault(job, []).append(job.tokens[-1])
                if job.done or depth == row.drafted or job.tokens[-1] != row.tokens[depth - row.drafted]:
                    del going[job]
            depth += 1
        return gained


def _before(row: Row, guesses: int) -> list[int]:
    """The row's tokens without so many of its last."""
    return row.tokens[:-guesses] if guesses else row.tokens
