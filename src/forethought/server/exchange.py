"""One request for a reply, from its first byte to its last. Its work never outlives its connection."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from forethought.records import Answer
from forethought.sampler import Sampler
from forethought.server.calls import call_of, relayed_call
from forethought.server.offers import PLAIN, Limits
from forethought.server.refusals import TRACE_HEADER, Refusal, as_refusal, json_response, log
from forethought.server.relay import ENCODED, Relay
from forethought.server.routing import Delivery, Order, carry_out
from forethought.server.service import Service, T
from forethought.server.traces import Trace
from forethought.server.watching import Watcher
from forethought.store import Result
from forethought.wire import Chat, Foreign, Outcome, Writer, writer_for
from forethought.wire.responses import conversation
from forethought.wire.writer import Json

CONFIDENCE_HEADER = "x-forethought-confidence"
# A stream's headers wait this many seconds for its first words, so that they can hold its confidence or its error.
HEADERS_WAIT = 30.0
KEEP_ALIVE = 10.0  # seconds of silence after that, which proxies and clients would otherwise take for a failure
BODY_TIMEOUT = 60.0
LONG_BODY = 2**14  # bytes from which counting the tokens would hold other requests up
DISCONNECTED = 499  # nginx's status for a client that left; it is only ever counted

_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


class Exchange(Response):
    """The work is done as the response is sent, which is the one place where a disconnect can be heard."""

    def __init__(self, service: Service, read: Callable[[bytes], Chat]) -> None:
        super().__init__()
        self._service, self._read, self._trace = service, read, Trace()
        self._headers_to_send = {TRACE_HEADER: self._trace.id}
        self._result = Result(id=self._trace.id, question="")
        self._sampler: Sampler | None = None
        self._failed: Callable[[Json], str] | None = None  # words an error, once a stream's headers have gone

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, request, started = self._service, Request(scope, receive), time.perf_counter()
        try:
            body = await _read_body(request, service.limits)
            service.admit()
            try:
                route = scope["path"].removeprefix("/v1/")
                plan = partial(self._order, body, route)
                order = plan() if len(body) < LONG_BODY else await asyncio.to_thread(plan)
                if isinstance(order, Relay):
                    await self._pass_on(request, order, send)
                else:
                    await self._answer(request, order, send)
            finally:
                service.release()
        except ClientDisconnect:
            self._trace.status, self._trace.error = DISCONNECTED, "The client left before the reply was whole."
        except Exception as error:
            refusal = as_refusal(error)
            self._trace.status, self._trace.error = refusal.status, str(refusal)
            log(refusal, self._trace.id, self._trace.step, error)
            if self._failed:
                await _write(send, self._failed(refusal.fields(self._trace.id)), last=True)
            else:
                await refusal.response(self._trace.id)(scope, receive, send)
        self._record(time.perf_counter() - started)

    def _order(self, body: bytes, route: str) -> Order | Relay:
        try:
            chat = self._read(body)
        except Foreign as error:
            if not self._service.offers.remote:
                raise
            relay = Relay(self._service, route, body, error.param or "", self._trace.id)
            self._trace.model, self._trace.strategy, self._trace.question = relay.model, PLAIN, relay.question
            self._result = replace(self._result, question=relay.question)
            return relay
        self._trace.model = chat.model or ""
        self._result = replace(self._result, question=chat.question.text, context=chat.question.context)
        self._trace.question = chat.question.text
        return self._service.offers.order(chat)

    async def _answer(self, request: Request, order: Order, send: Send) -> None:
        chat, trace, watcher = order.chat, self._trace, Watcher(order)
        writer, trace.strategy = writer_for(chat, trace.id, chat.model or order.name), order.name
        self._sampler = self._service.sampler(order, watcher)
        job = self._service.start(order.name, self._sampler, partial(carry_out, order, self._sampler))
        async with self._attending(request, job, watcher) as left:
            if chat.stream:
                await self._stream(writer, watcher, job, left, send)
            else:
                await asyncio.wait([job, left], return_when=asyncio.FIRST_COMPLETED)
            outcome = self._outcome(order, _result(job), request)
            if chat.echo is not None and chat.store is not False:
                trace.conversation = conversation(chat, writer.whole(outcome))
            if chat.stream:
                await self._begin(send, writer.first, writer.failed)
                await _write(send, writer.last(outcome), last=True)
            else:
                await self._send(request, writer.whole(outcome), send)

    async def _pass_on(self, request: Request, relay: Relay, send: Send) -> None:
        async def emit(events: str) -> None:
            await self._begin(send, str, relay.failed)
            await _write(send, events)

        self._sampler = sampler = self._service.runtime.sampler(budget=self._service.budget(relay.prompt_tokens))
        job = self._service.start(PLAIN, sampler, partial(relay.carry_out, sampler, emit))
        job.add_done_callback(lambda _: self._trace.calls.append(relayed_call(relay.shown, sampler)))
        async with self._attending(request, job) as left:
            await asyncio.wait([job, left], return_when=asyncio.FIRST_COMPLETED)
            answer = _result(job)
            self._trace.notes, self._trace.conversation = [*answer.notes], relay.conversation
            extras = self._extras(answer, None, relay.seed, request)
            if relay.streams:
                await self._begin(send, str, relay.failed)
                await _write(send, relay.last(extras), last=True)
            else:
                await self._send(request, relay.reply | extras, send)

    @asynccontextmanager
    async def _attending(
        self, request: Request, job: asyncio.Task[Any], watcher: Watcher | None = None
    ) -> AsyncIterator[asyncio.Future[Any]]:
        """Gives a future that is done once the client has left. Afterwards the job is over, however far it came."""
        left = asyncio.ensure_future(request.receive())  # the body is read, so only a disconnect can come
        try:
            yield left
        finally:
            self._trace.step = watcher.step if watcher else ""
            left.cancel()
            if not job.done():
                job.cancelling() or job.cancel()
                await asyncio.gather(job, return_exceptions=True)
            if watcher:
                self._trace.calls = [call_of(*each) for each in watcher.rounds]

    async def _send(self, request: Request, reply: Json, send: Send) -> None:
        await json_response(reply, headers=self._headers_to_send)(request.scope, request.receive, send)

    async def _stream(
        self, writer: Writer, watcher: Watcher, job: asyncio.Task[Delivery], left: asyncio.Future[Any], send: Send
    ) -> None:
        for future in (job, left):
            future.add_done_callback(lambda _: watcher.news.set())
        clock = asyncio.get_running_loop().time
        deadline = clock() + HEADERS_WAIT
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await watcher.news.wait()
            if job.done() or left.done():
                return
            if any(so_far := watcher.so_far()) or clock() >= deadline:
                await self._begin(send, writer.first, writer.failed)
                if events := writer.more(*so_far) or ": working\n\n" * (clock() >= deadline):
                    await _write(send, events)
                    deadline = clock() + KEEP_ALIVE

    async def _begin(self, send: Send, first: Callable[[], str], failed: Callable[[Json], str]) -> None:
        if self._failed is None:
            headers = [(n.encode(), v.encode()) for n, v in (_STREAM_HEADERS | self._headers_to_send).items()]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            self._failed = failed
            await _write(send, first())

    def _outcome(self, order: Order, delivery: Delivery, request: Request) -> Outcome:
        answer, ran, strategy, trace = delivery.answer, delivery.by_strategy, order.strategy, self._trace
        trace.strategy = strategy.label if ran else order.plain.name
        trace.notes = [*order.notes, *(order.strategy_notes if ran else ()), *answer.notes]
        alone = strategy.policy and strategy.policy.most == 1  # its one branch has nothing to agree with
        if delivery.confidence is not None and not alone:
            trace.confidence = answer.confidence
            self._headers_to_send[CONFIDENCE_HEADER] = str(answer.confidence)
        self._service.metrics.seconds.labels(order.name).observe(time.time() - trace.time)
        self._service.metrics.branches.labels(order.name).observe(answer.num_branches)
        return Outcome(delivery.choices, answer.usage, self._extras(answer, delivery.confidence, order.seed, request))

    def _extras(self, answer: Answer, confidence: float | None, seed: int | None, request: Request) -> Json:
        trace, self._result = self._trace, replace(self._result, answer=answer)
        vote = {
            "strategy": trace.strategy,
            "answer": answer.value,
            "no_answer_reason": answer.no_answer_reason,
            "confidence": confidence,
            "probability": answer.probability,
            "withheld": answer.withheld,
            "answer_distribution": dict(answer.distribution),
            "field_agreement": answer.field_agreement,
            "num_branches": answer.num_branches,
            "stop_reason": answer.stop_reason,
            "usage_estimated": answer.usage.estimated,
            "seed": seed,
            "notes": trace.notes,
            "trace_id": trace.id,
            "trace_url": f"{request.base_url}traces/{trace.id}",
        }
        vote |= {
            name: answer.trace[name] for name in ("output", "rung", "fallback", "verifier") if name in answer.trace
        }
        return {"forethought": vote}

    def _record(self, seconds: float) -> None:
        result = replace(self._result, seconds=seconds, error=self._trace.error)
        if sampler := self._sampler:
            result = replace(result, usage=sampler.usage, spent=sampler.spent, reused=sampler.reused)
            self._trace.money = sampler.span.spent.money
        self._service.metrics.requests.labels(self._trace.status).inc()
        self._service.traces.add(self._trace, result)


def _result(job: asyncio.Task[T]) -> T:
    if not job.done():
        raise ClientDisconnect
    if job.cancelled():
        raise Refusal(503, "shutting_down", "The server is shutting down. Send the request again later.")
    return job.result()


async def _write(send: Send, text: str, *, last: bool = False) -> None:
    await send({"type": "http.response.body", "body": text.encode(), "more_body": not last})


async def _read_body(request: Request, limits: Limits) -> bytes:
    sizes = f"{limits.body:,} bytes, and {limits.images:,} more for images and files"
    too_large = Refusal(413, "body_too_large", f"The request is larger than this server's limit of {sizes}.")
    if int(request.headers.get("content-length", 0)) > (most := limits.body + limits.images):
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT):
            async for part in request.stream():
                body += part
                if len(body) > most:
                    raise too_large
    except TimeoutError:
        raise Refusal(408, "body_timeout", f"The request's body took over {BODY_TIMEOUT:.0f} s to arrive.") from None
    if len(body) > limits.body and len(ENCODED.sub(b"", body)) > limits.body:
        raise too_large
    return bytes(body)
