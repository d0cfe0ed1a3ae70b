"""Ending a branch early. The place depends on its own tokens alone and never on the clock, so it repeats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from forethought.model import Chunk, Sample
from forethought.policies.ballots import STRIDE, Ballot, certainty


@dataclass(frozen=True, slots=True)
class Cut:
    limit: int | None = None  # the most tokens that a branch may have
    floor: float | None = None  # the least mean certainty that a window of it may have
    window: int = 1  # in strides

    @property
    def name(self) -> str:
        return f"{self.limit}.{self.floor}.{self.window}"

    def reaches(self, max_tokens: int) -> bool:
        """Whether it could end any branch that has this limit already."""
        return self.floor is not None or (self.limit is not None and self.limit < max_tokens)

    def on(self, ballot: Ballot) -> Ballot:
        """What is left of a recorded ballot."""
        place = self._place(ballot.tokens, ballot.certainty)
        if place is None:
            return ballot
        return Ballot(None, ballot.kind, place, ballot.logprob, ballot.certainty[: place // STRIDE])

    def position(self, sample: Sample) -> int | None:
        return self._place(sample.generated_tokens, certainty(sample.confidence.top20))

    def watch(self) -> Callable[[Chunk], bool]:
        tokens, sunk = 0, False
        strides: list[float] = []
        pending: list[float] = []

        def passed(chunk: Chunk) -> bool:
            nonlocal tokens, sunk, strides, pending
            if chunk.anew:
                tokens, sunk, strides, pending = 0, False, [], []
            tokens += chunk.tokens
            if self.floor is not None:
                pending.extend(chunk.top20)
                while len(pending) > STRIDE:  # a branch that ends on a stride's last token is whole
                    strides.extend(certainty(pending[:STRIDE]))
                    del pending[:STRIDE]
                    sunk = sunk or self._sinks(strides, len(strides))
            return sunk or (self.limit is not None and tokens > self.limit)

        return passed

    def _place(self, tokens: int, strides: Sequence[float]) -> int | None:
        reach = min(tokens - 1, self.limit or tokens)
        if self.floor is not None:
            for end in range(self.window, min(reach // STRIDE, len(strides)) + 1):
                if self._sinks(strides, end):
                    return end * STRIDE
        return self.limit if reach == self.limit else None

    def _sinks(self, strides: Sequence[float], end: int) -> bool:
        if self.floor is None or end < self.window:
            return False
        return sum(strides[end - self.window : end]) / self.window < self.floor
