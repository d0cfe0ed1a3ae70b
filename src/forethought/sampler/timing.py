"""Latency that does not vanish when samples come from the store.

A sample's time is stored with it. An example's latency is the longest path through its samples' times, whether they
were drawn now or before.
"""

import asyncio
from dataclasses import dataclass

from forethought.model import Prefill, Sample
from forethought.sampler.spans import Observer, RoundSpan, SampleSpan, Span


@dataclass(slots=True)
class Pace:
    """One model's speed so far. It times samples that were stored without a time, as version 1 of the store has."""

    seconds: float = 0.0
    tokens: int = 0

    def of(self, drawn: Sample | Prefill) -> float | None:
        if drawn.seconds is None:
            return self.seconds / self.tokens * max(drawn.generated_tokens, 1) if self.tokens else None
        if isinstance(drawn, Sample):
            self.seconds += drawn.seconds
            self.tokens += drawn.generated_tokens
        return drawn.seconds


class Timeline(Observer):
    """One example's time, as it would pass if nothing were stored. `paces` are by model."""

    def __init__(self, paces: dict[str, Pace]) -> None:
        self.latest = 0.0
        self.untimed = False  # it met a sample without a time before that model had any
        self._paces = paces
        self._shared = 0.0
        self._own: dict[object, float] = {}  # by task
        self._starts: dict[Span, float] = {}

    def started(self, span: Span) -> None:
        if isinstance(span, RoundSpan):
            self._starts[span] = max(self._shared, self._own.get(asyncio.current_task(), 0.0))

    def ended(self, span: Span) -> None:
        if isinstance(span, SampleSpan) and span.sample:
            self._pass(span.parent, span.sample)
        elif isinstance(span, RoundSpan) and span.prefill:
            self._pass(span, span.prefill)

    def _pass(self, round_: RoundSpan, drawn: Sample | Prefill) -> None:
        """Other tasks learn of it a turn later, so that those which started together start at the same moment."""
        seconds = self._paces.setdefault(round_.parent.account.model, Pace()).of(drawn)
        self.untimed |= seconds is None
        moment, task = self._starts[round_] + (seconds or 0), asyncio.current_task()
        self.latest, self._own[task] = max(self.latest, moment), max(self._own.get(task, 0.0), moment)
        asyncio.get_running_loop().call_soon(self._share, moment)

    def _share(self, moment: float) -> None:
        self._shared = max(self._shared, moment)
