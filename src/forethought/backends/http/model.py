"""Rounds into calls: how many run at once, how each is worded, and what it is taken to have cost."""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any
from urllib.parse import urlencode

from forethought.backends.http.call import Call, Pending
from forethought.backends.http.choice import IncomingChoice, Reading
from forethought.backends.http.dialect import UNBOUNDED, Dialect, Lessons
from forethought.backends.http.failures import Failure
from forethought.backends.http.meter import TokenCounter, bound, shares
from forethought.backends.http.prompts import Body, render
from forethought.backends.http.response import Response
from forethought.backends.http.retries import Retries
from forethought.backends.http.transport import Transport
from forethought.endpoints import Endpoint, find_endpoint
from forethought.errors import InputError
from forethought.model import (
    FailedAttempt,
    ModelInfo,
    Prefill,
    PrefillRequest,
    Prompt,
    Request,
    Sampling,
    Stream,
    Usage,
)
from forethought.settings import ModelOptions

logger = logging.getLogger("forethought")

DEFAULT_CONCURRENCY = 32
HEAD_START = 1.0  # seconds that the first call runs alone, so that a bad key or a refused field is met once
_TAG_TOKENS = 8
# Models that think, by name. The first kind sends its thinking, and the second may keep it back.
_OPEN_THINKERS = re.compile(
    r"\b(r1|qwq|qwen3)\b|gpt-oss|glm-?(4\.[5-9]|[5-9])|gemma-?[4-9]|deepseek|magistral|minimax|kimi|nemotron",
    re.IGNORECASE,
)
_OTHER_THINKERS = re.compile(r"\bo[134]\b|gpt-[5-9]|grok-([4-9]|3-mini|code)|gemini|reason|think", re.IGNORECASE)


class HttpModel:
    """A model behind an OpenAI-compatible endpoint. It makes one attempt for each request."""

    def __init__(self, options: ModelOptions) -> None:
        self._endpoint = endpoint = find_endpoint(options.base_url, options.api_key_env)
        self._thinking = options.thinking
        self.info = info = _describe(options, endpoint)
        self._dialects = lru_cache(maxsize=1024)(self._new_dialect)
        self._transport = Transport(endpoint, options.timeout)
        self._retries = Retries(endpoint, options.model, options.retries, self._note)
        self._meter = TokenCounter()
        self._slots, self._turn = asyncio.Semaphore(info.concurrency), asyncio.Lock()
        self._accepted = asyncio.Event()  # set once the server has taken a call
        self._calls: set[Call] = set()
        self._greedy = False  # whether the server has to be told to sample
        self._noted: set[str] = set()

    def render(self, prompt: Prompt) -> str:
        return render(prompt)

    def count(self, prompt: Prompt) -> int:
        return self._meter.count(prompt)

    def load(self) -> None:
        self._transport.client  # noqa: B018 - reads the certificates

    def stream(self, requests: Sequence[Request]) -> list[Stream]:
        every = [Pending(request) for request in requests]
        alike: dict[tuple[Prompt, Sampling], list[Pending]] = {}
        for pending in every:
            alike.setdefault((pending.request.prompt, pending.request.sampling), []).append(pending)
        for (prompt, sampling), group in alike.items():
            size = sum(len(message.content) for message in prompt.messages) // 1024
            forms = frozenset((bool(turn.images), turn.files, bool(turn.written)) for turn in prompt.messages)
            sort = replace(prompt, messages=()), forms, size.bit_length()
            self._launch(group, self._dialects(sampling, sort))
        return [pending.stream for pending in every]

    async def relay(self, route: str, body: Body) -> AsyncGenerator[Body]:
        """One call that no `Request` can express, sent as it is. Gives each event of its reply, or else the whole."""
        try:
            async with self._slots, aclosing(self._transport.relay(route, body | {"model": self.info.name})) as events:
                async for event in events:
                    yield event
        except Failure as failure:
            if failure.status in (404, 405):  # it lacks this API, or something that the request refers to
                failure.kind = "refused"
            raise self._retries.explain(failure, Request(Prompt(()), self.info.sampling), accepted=True) from None

    async def prefill(self, request: PrefillRequest) -> Prefill:
        raise InputError(f"{self._endpoint.url} gives no prefill signals. Use the local or the vllm backend.")

    async def aclose(self) -> None:
        while calls := list(self._calls):
            for pending in [pending for call in calls for pending in call.waiting]:
                pending.abort()
            await asyncio.wait([call.task for call in calls])
        await self._transport.aclose()

    def _new_dialect(self, sampling: Sampling, sort_of_prompt: object) -> Dialect:
        for name in ("top_k", "min_p", "repetition_penalty"):
            if getattr(sampling, name) != getattr(Sampling(1), name):
                self._note(f"may ignore {name}, which is no part of OpenAI's API. Ollama and DeepSeek do.")
        asked = False if sampling.thinking_tokens == 0 else sampling.thinking
        switch, thinks = (self._thinking, self.info.thinks) if asked is None else (asked, asked)
        if self._endpoint.provider == "deepseek.com" and thinks and sampling.temperature != Sampling(1).temperature:
            self._note("ignores the temperature while its model thinks.")
        dialect = Dialect(self.info.name, self._endpoint.provider, sampling, switch, thinks)
        dialect.lessons["n"] = self.info.concurrency if sampling.temperature else 1  # vLLM refuses a greedy `n`
        return dialect

    def _launch(self, requests: Sequence[Pending], dialect: Dialect) -> None:
        size = dialect.lessons["n"]
        for start in range(0, len(requests), size):
            call = Call(requests[start : start + size], dialect)
            call.task = asyncio.create_task(self._serve(call, first=not self._calls))
            call.task.add_done_callback(partial(lambda call, _: self._calls.discard(call), call))
            self._calls.add(call)

    async def _serve(self, call: Call, *, first: bool) -> None:
        try:
            if not first and not self._accepted.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._accepted.wait(), HEAD_START)
            async with self._room(call):
                trial: Lessons = {}
                while 0 < len(call.waiting) <= call.dialect.lessons["n"] and (more := await self._attempt(call, trial)):
                    trial |= more
        except Exception as error:
            call.fail(error, Usage(), None)
        call.withdraw()
        self._launch(call.waiting, call.dialect)  # the server takes fewer choices in one call

    @asynccontextmanager
    async def _room(self, call: Call) -> AsyncIterator[None]:
        """Hold a slot for each sample of the call. Calls take theirs in turn, so that none holds half."""
        held = 0
        try:
            async with self._turn:
                while held < len(call.waiting):
                    await self._slots.acquire()
                    held += 1
            yield
        finally:
            for _ in range(held):
                self._slots.release()

    async def _attempt(self, call: Call, trial: Lessons) -> Lessons:
        """Send the call, with the changes in `trial`. If it is refused at no cost, returns what else to change."""
        dialect = call.dialect
        lessons = {"greedy": int(self._greedy)} | dialect.lessons | trial
        sent = call.waiting[: lessons["n"]]
        requests = [pending.request for pending in sent]
        body = dialect.body(requests, lessons)

        def accept(event: dict[str, Any]) -> None:
            self._check_sampling(body, event, lessons)
            self._accepted.set()
            dialect.lessons |= trial
            dialect.accepted = max(dialect.accepted, len(sent))
            for loss in dialect.losses(requests, trial):
                self._note(loss)
            self._launch([pending for pending in call.waiting if not pending.sent], dialect)

        reading = Reading(requests[0].sampling, dialect.limit(lessons), dialect.thinks, self._meter.hides)
        reply = Response(requests[0].prompt, [IncomingChoice(reading, pending.stream) for pending in sent], accept)
        for pending, choice in zip(sent, reply.choices, strict=True):
            pending.sent = reply, choice
        failure = await self._transport.exchange(body, reply)
        if failure and not reply.generating:
            more = {"greedy": 1} if failure.kind == "outdated" else dialect.amend(failure, requests, lessons)
            if more or failure.turned_away:
                call.withdraw()
                if call.waiting and not more:
                    self._fail(call, failure, Usage())
                return more
        self._settle(call, reply, failure or self._review(dialect, reply, body, lessons), reading)
        return {}

    def _check_sampling(self, sent: Body, event: dict[str, Any], lessons: Lessons) -> None:
        """`transformers serve`, known by its empty fingerprint, is greedy at any temperature unless told to sample."""
        self_hosted = self._endpoint.url.startswith("http:")
        if self_hosted and event.get("system_fingerprint") == "" and sent.get("temperature") and not lessons["greedy"]:
            self._greedy = True
            raise Failure("outdated", "it must be told to sample")

    def _review(self, dialect: Dialect, reply: Response, sent: Body, lessons: Lessons) -> Failure | None:
        """Learn from a reply that came to its end. Returns why its choices are no samples, if they are not."""
        begun, usage = reply.begun, reply.usage
        empty = any(not (choice.most or choice.aborted or choice.reason == "length") for choice in begun)
        if (usage and not usage.generated_tokens) or (empty and not usage):
            if any(choice.reason == "content_filter" for choice in begun):
                return Failure("filtered", "its filter stopped the reply")
            return Failure("passing", "the reply was empty")
        if begun and len(begun) < len(reply.choices) and (reply.done or usage):
            dialect.lessons["n"] = min(dialect.lessons["n"], len(begun))
        thought = any(choice.thought for choice in begun)
        if thought or (not dialect.counted and any(choice.ended_itself for choice in begun)):
            dialect.thinks = thought
        if usage:
            self._meter.observe(reply, reply.choices[0].reading.sampling, usage)
            dialect.counted = True
        self._note_ignored(dialect, reply)
        if "stop" in sent and any(choice.ended_itself and choice.only_thought for choice in begun):
            return Failure("outdated", "it applied a stop string to the thinking")
        if lessons.get("credit") and any(choice.reason == "length" for choice in begun):
            dialect.lessons |= {"credit": 0, "limit": reply.choices[0].reading.sampling.max_tokens}
            return Failure("quota", f"a reply needed more than the {lessons['limit']:,} tokens that it can pay for")
        return None

    def _note_ignored(self, dialect: Dialect, reply: Response) -> None:
        """Say what a reply shows that the server has not done."""
        begun, sampling = reply.begun, reply.choices[0].reading.sampling
        counted = reply.usage.reasoning_tokens / len(reply.choices) if reply.usage else 0
        if dialect.switch is False and (counted or any(choice.thought for choice in begun)):
            self._note("ignores the switch for thinking: the model still thinks.")
        elif sampling.thinking_tokens is not None:
            # A word is at least a token, and a server may count the tags too.
            longest = max([counted - _TAG_TOKENS, *(len(choice.thinking.split()) for choice in begun)])
            if longest > sampling.thinking_tokens:
                self._note(UNBOUNDED)
        if sampling.logprobs is not None and reply.generating and not any(choice.listed for choice in begun):
            self._note("gives no log-probabilities of tokens.")
        if any(choice.reason == "content_filter" for choice in begun):
            self._note("filtered a reply. Such samples count as cut off.")

    def _settle(self, call: Call, reply: Response, failure: Failure | None, reading: Reading) -> None:
        """End the requests of a call that the server worked on, each with its share of the cost."""
        shows_all = self._meter.shows_all(reading.sampling)
        # In silence, or behind a gateway that gave up, the model may have gone on to the limit.
        lost_touch = not reply.generating and (not failure or failure.status not in (500, 502))
        lost_touch |= failure is not None and failure.kind == "silent"
        if bill := reply.usage:
            tokens = shares(bill, reply.choices, reading.limit)
        else:
            if failure or any(choice.aborted for choice in reply.choices):
                unseen = lost_touch or not shows_all
            else:
                sends = _OPEN_THINKERS.search(self.info.name) or any(choice.thought for choice in reply.choices)
                unseen = self._meter.hides or (reading.thinks and not sends and not shows_all)
            tokens = [bound(choice, reading.limit, unseen=unseen) for choice in reply.choices]
            bill = Usage(self.count(reply.prompt), sum(tokens), estimated=True)
        if not failure:
            call.deliver(reply, bill, tokens)
            return
        failures = self._fail(call, failure, bill, unstarted=shows_all and not reply.generating)
        if bill.estimated and not (lost_touch or shows_all):
            seen = sum(bound(choice, reading.limit, unseen=False) for choice in reply.choices)
            self._meter.lower_later(reading.sampling, failures, seen)

    def _fail(self, call: Call, failure: Failure, bill: Usage, *, unstarted: bool = False) -> list[FailedAttempt]:
        request, accepted = call.waiting[0].request, self._accepted.is_set()
        # A small server takes calls in turn, so silence while it writes for others is only a queue.
        queued = unstarted and failure.kind == "silent" and self._transport.busy
        if failure.kind == "outdated" or (queued and self._endpoint.url.startswith("http:")):
            wait: float | None = 0.0
        else:
            unseen = not self._meter.shows_all(request.sampling)
            wait = self._retries.wait(failure, request, accepted=accepted, unseen=unseen)
        error = self._retries.explain(failure, request, accepted=accepted)
        error.status = failure.status and (failure.status if failure.status >= 400 else 502)
        error.server_code = failure.code
        return call.fail(error, bill, wait)

    def _note(self, text: str, topic: str | None = None) -> None:
        if (topic or text) not in self._noted:
            self._noted.add(topic or text)
            logger.warning("%s %s", self._endpoint.url, text)


def _describe(options: ModelOptions, endpoint: Endpoint) -> ModelInfo:
    may_think = options.thinking or any(names.search(options.model) for names in (_OPEN_THINKERS, _OTHER_THINKERS))
    return ModelInfo(
        name=options.model,
        identity={
            "backend": "http",
            "url": f"{endpoint.url}?{urlencode(endpoint.query)}".removesuffix("?"),
            "model": options.model,
            "thinking": str(options.thinking),
        },
        # Thinking counts against the limit, even where it is hidden or cannot be switched off.
        sampling=Sampling(max_tokens=32768 if may_think else 4096),
        concurrency=options.max_parallel_branches or DEFAULT_CONCURRENCY,
        thinks=may_think and options.thinking is not False,
        switches_thinking=bool(may_think),
        takes_logit_bias=True,
    )
