"""Following a request's work: the text that can be streamed, the step that is under way, and its calls."""

import asyncio
from collections.abc import Sequence

from forethought.model import Chunk
from forethought.sampler import Observer, RoundSpan, SampleSpan, Span
from forethought.server.routing import Order


class Watcher(Observer):
    def __init__(self, order: Order) -> None:
        self.news = asyncio.Event()
        self.step = ""  # of a workflow or a cascade, that last asked the model
        self.rounds: list[tuple[RoundSpan, Sequence[SampleSpan]]] = []  # in the order in which they began
        self._thinking = self._text = ""
        self._sure_after, self._held = order.sure_after, 1
        for prompt, sampling in order.openings[:1] if self._sure_after is not None else ():
            self.live = not (sampling.stop_regex or prompt.prefix)
            self._held = max(map(len, (" ", *sampling.stop)))  # the end may yet turn out to be a stop

    def started(self, span: Span) -> None:
        if isinstance(span, RoundSpan):
            self.step = span.parent.name
            self.rounds.append((span, span.samples))

    def wrote(self, span: SampleSpan, chunk: Chunk) -> None:
        if span.branch is None or not self.live:  # a follow-up call, whose words join the reply only when it is whole
            return
        if chunk.anew:
            self._thinking = self._text = ""
        self._thinking += chunk.thinking
        self._text += chunk.text
        self.news.set()

    def ended(self, span: Span) -> None:
        self.live &= not isinstance(span, SampleSpan)  # any later sample belongs to a vote

    def so_far(self) -> tuple[str, str]:
        """The thinking and the text that are sure to be the reply's."""
        self.news.clear()
        thinking, text = self._thinking.rstrip(), self._text.rstrip()
        if self._sure_after and len(text) <= self._sure_after + self._held:
            return "", ""
        return (thinking, text[: -self._held]) if text else (thinking[: -self._held], "")
