"""What the local and vLLM backends share: a checkpoint's prompts become jobs for an engine on its own thread."""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from forethought.backends.chat import Checkpoint
from forethought.backends.tools import with_tool_calls
from forethought.engine import hardware
from forethought.engine.jobs import BranchJob, Job, SignalJob
from forethought.engine.text import Transcript
from forethought.engine.worker import Decoder, Update, Worker
from forethought.errors import BackendError, InputError
from forethought.model import (
    Chunk,
    FailedAttempt,
    ModelInfo,
    Prefill,
    PrefillRequest,
    Prompt,
    Request,
    Sample,
    Sampling,
    Stream,
    Usage,
)


class InProcessModel:
    """A backend gives it a description of itself and a way to start its engine, and says in `check` what it refuses."""

    def __init__(self, checkpoint: Checkpoint, info: ModelInfo, start: Callable[[], Decoder]) -> None:
        self.checkpoint, self.info = checkpoint, info
        self.worker = Worker(start)
        self._streams: dict[Job, tuple[Stream, Request, int]] = {}  # with the prompt tokens that it pays for
        self._prefills: dict[Job, asyncio.Future[Prefill]] = {}

    def check(self, prompt_tokens: int, limit: int, sampling: Sampling | None) -> None:
        """Raise `InputError` if the engine cannot write `limit` tokens after the prompt. Signals have no sampling."""

    def render(self, prompt: Prompt) -> str:
        return self.checkpoint.render(prompt)

    def count(self, prompt: Prompt) -> int:
        return self.checkpoint.count(prompt)

    def load(self) -> None:
        self.worker.load()
        hardware.dismiss_threads()

    def stream(self, requests: Sequence[Request]) -> list[Stream]:
        streams: list[Stream] = []
        rounds: dict[tuple[int, ...], list[Job]] = {}
        for request in requests:
            try:
                tokens, paid = self._encode(request)
                job = self._branch(tokens, request)
            except InputError as error:
                streams.append(Stream(lambda: None))
                streams[-1].fail(error)
            else:
                streams.append(Stream(partial(self.worker.cancel, job)))
                self._streams[job] = streams[-1], request, paid
                rounds.setdefault(tokens, []).append(job)
        self._submit(rounds)
        return streams

    async def prefill(self, request: PrefillRequest) -> Prefill:
        checkpoint = self.checkpoint
        tokens = checkpoint.encode(request.prompt, request.sampling.thinking)
        question = checkpoint.question_span(request.prompt, request.question, request.sampling.thinking)
        steps = checkpoint.allowance(len(tokens), request.content_steps)
        self.check(len(tokens), steps, None)
        labels = checkpoint.first_tokens(request.labels)
        job = SignalJob(request, len(tokens), question, steps, lambda token: checkpoint.decode([token]), labels)
        self._prefills[job] = asyncio.get_running_loop().create_future()
        self._submit({tokens: [job]})
        try:
            return await self._prefills[job]
        except asyncio.CancelledError:
            self.worker.cancel(job)
            raise

    async def aclose(self) -> None:
        self.worker.close()
        await asyncio.sleep(0)  # lets the last updates through
        for stream, *_ in self._streams.values():  # these were waiting for the weights
            stream.fail(BackendError("The model is closed.", fatal=True))

    def _encode(self, request: Request) -> tuple[tuple[int, ...], int]:
        """The prompt's tokens, and how many of them no earlier sample of the same branch has paid for."""
        prompt, sampling = request.prompt, request.sampling
        if sampling.begun and prompt.thinking:
            start = self.checkpoint.encode(replace(prompt, prefix="", thinking=""), sampling.thinking)
            closing = self.checkpoint.after_thinking(prompt.prefix, close=sampling.closes_thinking)
            return (*start, *sampling.begun, *closing), len(closing)
        start = self.checkpoint.encode(prompt, sampling.thinking)
        return start + sampling.begun, len(start)

    def _branch(self, tokens: tuple[int, ...], request: Request) -> BranchJob:
        checkpoint, prompt, sampling = self.checkpoint, request.prompt, request.sampling
        vocabulary = checkpoint.config.get_text_config().vocab_size
        for token, _ in sampling.logit_bias:
            if not 0 <= token < vocabulary:
                raise InputError(f"logit_bias names token {token}, but the tokens run from 0 to {vocabulary - 1}.")
        if extra := json.loads(sampling.extra or "{}"):
            raise InputError(f"{self.info.name} takes no {', '.join(extra)} on this backend. Leave that out.")
        limit = checkpoint.allowance(len(tokens), sampling.max_tokens)
        self.check(len(tokens), limit, sampling)
        if prompt.thinking:  # the reply begins afresh, so the earlier tokens are only a prompt
            sampling = replace(sampling, begun=())
        opened, thinks = checkpoint.starts(prompt, sampling.thinking)
        transcript = Transcript(checkpoint.decode, tokens, sampling, opened=opened, thinks=thinks)
        if not sampling.closes_thinking:
            transcript.begin_reply()
        constraint = checkpoint.constraint(prompt)
        must_open = bool(constraint and thinks and not sampling.begun)
        return BranchJob(
            len(tokens), sampling, limit, request.seed, transcript, checkpoint.markers, constraint, must_open=must_open
        )

    def _submit(self, rounds: dict[tuple[int, ...], list[Job]]) -> None:
        if rounds:
            loop = asyncio.get_running_loop()
            self.worker.submit(rounds, lambda updates: loop.call_soon_threadsafe(self._deliver, updates))

    def _deliver(self, updates: list[Update]) -> None:
        for job, update in updates:
            if isinstance(update, Chunk):
                stream, request, _ = self._streams[job]
                stream.put(replace(update, text="") if request.prompt.offered else update)  # it may yet be a call
            elif isinstance(job, BranchJob):
                stream, request, paid = self._streams.pop(job)
                if isinstance(update, Sample):
                    self._finish(stream, request, replace(update, prompt_tokens=paid))
                elif isinstance(update, Exception):
                    spent = Usage(paid, len(job.tokens), estimated=True)  # the prompt may be shared
                    stream.fail(FailedAttempt(update, spent) if job.tokens else update)
            elif not (future := self._prefills.pop(job)).done():
                if isinstance(update, Prefill):
                    future.set_result(update)
                elif isinstance(update, Exception):
                    future.set_exception(update)

    def _finish(self, stream: Stream, request: Request, sample: Sample) -> None:
        if (prompt := request.prompt).offered:
            if sample.finish == "stop":
                reader = self.checkpoint.tokenizer if self.checkpoint.calls_in_own_form(prompt) else None
                sample = with_tool_calls(sample, prompt.tools, self._encode(request)[0], reader)
            stream.put(Chunk(sample.text, 0))
        stream.finish(sample)


def too_little_cache(capacity: int, prompt_tokens: int, *, branch: bool) -> InputError:
    left = capacity - prompt_tokens
    remedy = f"Lower max_tokens to {left:,}" if branch and left > 0 else "Shorten the question, use fewer exemplars,"
    return InputError(
        f"Too little memory: the cache holds {capacity:,} tokens, and the prompt alone has {prompt_tokens:,}. "
        f"{remedy} or raise cache_memory."
    )
