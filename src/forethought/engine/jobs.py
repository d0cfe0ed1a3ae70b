"""The two things that the engine does for a prompt: write a branch, or read its signals."""

import math
import random
from array import array
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from forethought.engine import signals
from forethought.engine.constraints import Constraint
from forethought.engine.sampling import refuse_nan
from forethought.engine.text import Markers, Transcript
from forethought.errors import InputError
from forethought.model import Chunk, Confidence, Finish, Prefill, PrefillRequest, Sample, Sampling, TokenLogprob


class BranchJob:
    """One branch. Its only randomness is one number a token from its own seed, so its neighbours cannot affect it.

    A `constraint` holds from the end of the thinking. So that its start is known, a branch that `must_open` its
    thinking is given the opening tag.
    """

    unread = range(0)
    error: InputError | None = None  # why it cannot go on

    def __init__(
        self,
        prompt_tokens: int,
        sampling: Sampling,
        limit: int,
        seed: int,
        transcript: Transcript,
        markers: Markers,
        constraint: Constraint | None = None,
        *,
        must_open: bool = False,
    ) -> None:
        # Branches that differ only in where they begin and end have their tokens chosen together.
        self.sampling = replace(sampling, max_tokens=0, begun=(), pause_after=None, pause_before=())
        self.layers = sampling.layers  # the decoder layers, counted from 1, whose outputs it wants to `observe`
        self.random = random.Random(seed)
        self.transcript = transcript
        self.tokens: list[int] = []
        self.counts = Counter(sampling.begun)  # of the tokens that it has written, for the penalties
        self.forced = deque(markers.opening if must_open else ())  # its next tokens, whichever are chosen for it
        self.constraint: Constraint | None = None  # once it holds
        self.finish: Finish | None = None
        self.prompt_tokens, self.limit = prompt_tokens, limit
        self._asked, self._markers, self._later = sampling, markers, constraint
        self._closing = False  # whether the forced tokens are those between the thinking and the reply
        self._reported = self._observed = 0
        self._states: torch.Tensor | None = None
        self._confidences: list[Sequence[float]] = []
        self._alternatives: list[Sequence[tuple[int, float]]] = []
        for _ in sampling.begun:
            self.random.random()
        self._steer()

    @property
    def done(self) -> bool:
        return self.finish is not None

    def take(self, token: int, confidence: Sequence[float], alternatives: Sequence[tuple[int, float]] = ()) -> None:
        """Go on with the token that was chosen. What it in fact goes on with is the last of `tokens`."""
        transcript, words = self.transcript, self._asked.pause_before
        if self._later and token in self._markers.ends and not self.forced:  # it would end with no reply
            self._close_thinking(self._markers.closing)
        if self.forced:
            token = self.forced.popleft()
            confidence, alternatives = [0.0, *confidence[1:]], [(token, 0.0)]
        elif words and self._may_pause and transcript.decode([token]).strip() in words:
            self.finish = "paused"  # the next stretch has the same random number, and so begins with this token
            return
        elif self.constraint:
            try:
                self.constraint.advance(token)
            except InputError as error:
                self.error, self.finish = error, "cancelled"
        self.tokens.append(token)
        self.counts[token] += 1
        self._confidences.append(confidence)
        self._alternatives.append(alternatives)
        if self._closing:
            transcript.skip(token)
            self._closing = bool(self.forced)
        elif token in self._markers.ends or transcript.add(token):
            self.finish = "stop"
        if not self.finish and len(self.tokens) >= self.limit:
            self.finish = "length"
        if self.finish:
            transcript.close()  # so that the last chunk has what was held back
        elif not self.forced:
            self._steer()

    def take_forced(self, figures: int) -> None:
        """Take all the forced tokens without the model. A token's confidence is so many `figures`."""
        while self.forced and not self.done:
            self.take(self.forced[0], self._confidences[-1] if self._confidences else [0.0] * figures)

    @property
    def _may_pause(self) -> bool:
        return self.transcript.thinking and bool(self.tokens and self.transcript.offsets[-1])

    def _steer(self) -> None:
        """Act on where the branch has got to."""
        asked, written = self._asked, len(self._asked.begun) + len(self.tokens)
        if self.forced:
            return
        if self.transcript.thinking:
            if asked.thinking_tokens is not None and written >= asked.thinking_tokens:
                self._close_thinking(self._markers.closing)
            elif asked.pause_after and len(self.tokens) >= asked.pause_after and self._may_pause:
                self.finish = "paused"
        elif self._later:
            self._close_thinking(self._markers.gap if self.tokens else ())
        elif self.constraint and (ending := self.constraint.ending()):
            self.forced += ending
            self.take_forced(0)

    def _close_thinking(self, tokens: Sequence[int]) -> None:
        self.transcript.end_thinking()
        self.forced += tokens
        self._closing = bool(tokens)
        if self._later:
            self.constraint, self._later = self._later, None
            self.transcript.begin_reply()

    def observe(self, states: torch.Tensor) -> None:
        """Take the outputs [layers, hidden] of one generated token."""
        unit = torch.nn.functional.normalize(states.float(), dim=-1)
        self._states = unit if self._states is None else self._states.add_(unit)
        self._observed += 1

    def news(self) -> Chunk:
        """What was added since the last call."""
        thinking, text = self.transcript.news()
        top20 = tuple(confidence[1] for confidence in self._confidences[self._reported :])
        self._reported = len(self.tokens)
        return Chunk(text, len(top20), top20, thinking=thinking)

    def result(self) -> Sample:
        transcript = self.transcript
        thinking, text = transcript.close()
        states = b"" if self._states is None else (self._states / self._observed).half().cpu().numpy().tobytes()
        return Sample(
            text,
            "stop" if transcript.stopped and self.finish else self.finish or "cancelled",
            self.prompt_tokens,
            len(self.tokens),
            Confidence(*zip(*self._confidences, strict=True)),
            thinking=thinking,
            reasoning_tokens=transcript.reasoning_tokens,
            logprobs=() if self.sampling.logprobs is None else self._logprobs(text),
            states=states,
            tokens=tuple(self.tokens),
            offsets=(*transcript.offsets, len(text))[: len(self.tokens)],  # the end token has no text
        )

    def _logprobs(self, reply: str) -> tuple[TokenLogprob, ...]:
        transcript, found = self.transcript, list[TokenLogprob]()
        for place in range(transcript.reasoning_tokens, len(transcript.offsets)):
            top = self._alternatives[place][: self.sampling.logprobs]
            spelt = tuple((transcript.decode([token]), logprob) for token, logprob in top if logprob > -math.inf)
            found.append(TokenLogprob(transcript.decode([self.tokens[place]]), self._confidences[place][0], spelt))
            if transcript.stopped and transcript.offsets[place] >= len(reply):
                break
        return tuple(found)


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
                entropies=tuple(self._sums.entropies),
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
