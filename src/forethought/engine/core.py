"""The decode loop."""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol

import torch

from forethought.engine import sampling
from forethought.engine.jobs import BranchJob, Job, SignalJob
from forethought.engine.scheduler import Scheduler, Segment
from forethought.model import Sampling


class Forward(Protocol):
    def run(self, spans: Sequence[Segment], wanted: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor]:
        """Compute the spans, laid end to end, and give the logits and the last hidden states at these places."""


class Engine:
    def __init__(self, runner: Forward, scheduler: Scheduler, bias: Callable[[Sampling], torch.Tensor | None]) -> None:
        self.scheduler = scheduler
        self.computed_tokens = 0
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

        # Logits are wanted where a row's tokens end, and over the question where signals are being read.
        ends: list[int] = []  # places in the batch
        histories: list[list[int]] = []  # the tokens that lead to each of them
        at_end: dict[Job, int] = {}  # each job's place in `ends`
        questions: dict[SignalJob, range] = {}
        place = 0
        for span in spans:
            job, offset = span.row.jobs[0], place - span.positions.start
            place += len(span.positions)
            if isinstance(job, SignalJob) and job.unread and job.unread.start < span.positions.stop:
                questions[job] = range(offset + job.unread.start, min(offset + job.unread.stop, place))
            if not span.row.pending:
                at_end |= dict.fromkeys(span.row.jobs, len(ends))
                ends.append(place - 1)
                histories.append(span.row.tokens)

        logits, hidden = self._runner.run(spans, [*ends, *(at for places in questions.values() for at in places)])
        self.computed_tokens += place
        last, *read = logits.split([len(ends), *map(len, questions.values())])

        for reading, question_logits in zip(questions, read, strict=True):
            reading.read(question_logits)
        chosen: dict[Job, int] = {
            job: job.choose(last[i], hidden[i]) for job, i in at_end.items() if isinstance(job, SignalJob)
        }
        if branches := {job: i for job, i in at_end.items() if isinstance(job, BranchJob)}:
            sampling.choose(last, histories, branches, self._bias)
            chosen |= {branch: branch.tokens[-1] for branch in branches}

        self.scheduler.advance(chosen)
        return list(chosen)
