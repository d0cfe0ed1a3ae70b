"""The two things that the engine does for a prompt: write a branch, or read its signals."""

import random
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from forethought.engine import signals
from forethought.engine.sampling import refuse_nan
from forethought.engine.text import Transcript
from forethought.errors import InputError
from forethought.model import Chunk, Confidence, Finish, Prefill, PrefillRequest, Sample, Sampling


class BranchJob:
    """One branch. Its only randomness is one number a token from its own seed, so its neighbours cannot affect it."""

    unread = range(0)
    layers: tuple[int, ...] = ()  # the decoder layers, counted from 1, whose outputs it wants to `observe`
    error: InputError | None = None  # set by an engine that cannot go on with it

    def __init__(
        self,
        prompt_tokens: int,
        sampling: Sampling,
        limit: int,
        seed: int,
        transcript: Transcript,
        end_tokens: frozenset[int],
    ) -> None:
        self.sampling = sampling
        self.random = random.Random(seed)
        self.transcript = transcript
        self.tokens: list[int] = []
        self.finish: Finish | None = None
        self.prompt_tokens = prompt_tokens
        self._limit = limit
        self._end_tokens = end_tokens
        self._reported = 0
        self._states: torch.Tensor | None = None
        self._confidences: list[list[float]] = []

    @property
    def done(self) -> bool:
        return self.finish is not None

    def take(self, token: int, confidence: list[float]) -> None:
        self.tokens.append(token)
        self._confidences.append(confidence)
        if token in self._end_tokens or self.transcript.add(token):
            self.finish = "stop"
        elif len(self.tokens) >= self._limit:
            self.finish = "length"
        if self.finish:
            self.transcript.close()  # so that the last chunk has what was held back

    def observe(self, states: torch.Tensor) -> None:
        """Take the outputs [layers, hidden] of one generated token."""
        unit = torch.nn.functional.normalize(states.float(), dim=-1)
        self._states = unit if self._states is None else self._states.add_(unit)

    def news(self) -> Chunk:
        """What was added since the last call."""
        thinking, text = self.transcript.news()
        top20 = tuple(confidence[1] for confidence in self._confidences[self._reported :])
        self._reported = len(self.tokens)
        return Chunk(text, len(top20), top20, thinking=thinking)

    def result(self) -> Sample:
        thinking, text = self.transcript.close()
        return Sample(
            text,
            "stop" if self.transcript.stopped and self.finish else self.finish or "cancelled",
            self.prompt_tokens,
            len(self.tokens),
            Confidence(*zip(*self._confidences, strict=True)),
            thinking=thinking,
            reasoning_tokens=self.transcript.reasoning_tokens,
        )


class SignalJob:
    """The signals of one prompt. It decodes greedily until it meets a content token or has used its steps."""

    error: InputError | None = None  # as for a branch

    def __init__(
        self,
        request: PrefillRequest,
        prompt_tokens: int,
        question: range,
        steps: int,
        spell: Callable[[int], str],
        labels: Sequence[int] = (),
    ) -> None:
        self.unread = question  # positions whose logits it has yet to see
        self.prompt_tokens = prompt_tokens
        self.done = False
        self._request = request
        self._labels = list(labels)
        self._steps = steps
        self._spell = spell
        self._sums = signals.SequenceMeans()
        self._found = Prefill({}, prompt_tokens)
        self._spent = 0

    def read(self, logits: torch.Tensor) -> None:
        """Take the logits [positions, vocabulary] of the next unread positions."""
        self._sums.add(logits)
        self.unread = self.unread[len(logits) :]

    def choose(self, logits: torch.Tensor, hidden: torch.Tensor) -> int:
        """Take the logits [vocabulary] and hidden state of the last position, and give the token to go on with."""
        refuse_nan(logits)
        token, sampling = int(logits.argmax()), self._request.sampling
        if not self._spent:
            self._found = replace(
                self._found,
                signals=self._sums.means() | signals.next_token(logits, sampling),
                labels=logits.log_softmax(-1, dtype=torch.float32)[self._labels].tolist() or (),
                hidden=hidden.tolist() if self._request.hidden else (),
                entropies=tuple(self._sums.entropies) if self._request.entropies else (),
                logits=array("f", logits.tolist()) if self._request.logits else (),
            )
        self.done = not self._steps
        if self._steps:
            self._spent += 1
            if self._spent == self._steps or signals.is_content(self._spell(token)):
                content = signals.as_content(signals.next_token(logits, sampling))
                self._found = replace(self._found, signals={**self._found.signals, **content})
                self.done = True
        return token

    def result(self) -> Prefill:
        return replace(self._found, generated_tokens=self._spent)


Job = BranchJob | SignalJob
