"""Seeing a program's calls to a model at the HTTP client, below whichever SDK or framework made them.

Only code that runs within `listening` is affected, with the threads and tasks that it starts. Every other request of
the process goes out untouched.
"""

import asyncio
import http.client
import re
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from types import FrameType, ModuleType
from typing import Any, NamedTuple, Protocol

from forethought.files import is_users

OPENAI_ROUTE = re.compile(r"/(chat/completions|responses)$")
_ANY_MODEL = re.compile(
    r"/(completions|responses|v1/messages|api/chat|api/generate|converse(-stream)?)$|[gG]enerateContent$"
)


class CallSite(NamedTuple):
    function: str
    file: str
    line: int


@dataclass(frozen=True, slots=True)
class SentRequest:
    url: str
    headers: Mapping[str, str]
    body: bytes
    sites: tuple[CallSite, ...]  # the user's own functions that led to it, the outermost first
    node: str | None  # of a LangGraph graph


class MadeResponse(NamedTuple):
    status: int | None  # `None` if the server could not be reached
    content_type: str
    body: str


class Listener(Protocol):
    """Its methods are called on the program's own threads."""

    def respond(self, request: SentRequest) -> "Future[MadeResponse] | None":
        """`None` lets the request go out as it is."""

    def missed(self, url: str, why: str) -> None:
        """A model was called in a way that cannot be answered here."""


@dataclass(frozen=True, slots=True)
class _Scope:
    listener: Listener
    sites: tuple[CallSite, ...] = ()  # that started this thread or task


_SCOPE: ContextVar[_Scope | None] = ContextVar("forethought_scope", default=None)


def listening(context: Context, listener: Listener | None) -> None:
    """Have the calls that are made in this context answered by `listener`, or by nobody."""
    _install()
    context.run(_SCOPE.set, _Scope(listener) if listener else None)


def unheard(name: str, why: str) -> None:
    """Tell whoever listens here of calls that it will not get."""
    if scope := _SCOPE.get():
        scope.listener.missed(name, why)


def call_heard(listener: Listener, function: Callable[[], Any]) -> Any:
    """`listening`, for one function in the present context. Its callers are no part of its calls' sites."""
    return _within(_Scope(listener), function)


async def await_heard(listener: Listener, work: Awaitable[Any]) -> Any:
    with _scoped(_Scope(listener)):
        return await work


def _within(scope: _Scope | None, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    with _scoped(scope):
        return function(*args, **keywords)


@contextmanager
def _scoped(scope: _Scope | None) -> Iterator[None]:
    token = _SCOPE.set(scope)
    try:
        yield
    finally:
        _SCOPE.reset(token)


@cache
def _install() -> None:
    for name in filter(find_spec, ("httpx", "httpx2")):  # the SDK takes a client of either
        _patch_clients(import_module(name))
    _patch_plain_http()
    _patch_threads()
    _patch_tasks()


def _patch_clients(httpx: ModuleType) -> None:
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    def response(request: Any, made: MadeResponse) -> Any:
        if made.status is None:
            raise httpx.ConnectError(made.body, request=request)
        headers = {"content-type": made.content_type, "x-should-retry": "false"}  # it has been tried again already
        built = httpx.Response(made.status, headers=headers, content=made.body.encode(), request=request)
        built.elapsed = timedelta()
        return built

    @wraps(send)
    def blocking(client: Any, request: Any, **options: Any) -> Any:
        if (future := _offer(request)) is None:
            return send(client, request, **options)
        try:
            made = future.result()
        except Exception:
            raise asyncio.CancelledError from None  # the run is over, and no `except Exception` must retry
        return response(request, made)

    @wraps(send_async)
    async def waiting(client: Any, request: Any, **options: Any) -> Any:
        if (future := _offer(request)) is None:
            return await send_async(client, request, **options)
        try:
            made = await asyncio.wrap_future(future)
        except Exception:
            raise asyncio.CancelledError from None
        return response(request, made)

    httpx.Client.send, httpx.AsyncClient.send = blocking, waiting


def _offer(request: Any) -> "Future[MadeResponse] | None":
    if request.method != "POST" or not (scope := _here()) or not _ANY_MODEL.search(request.url.path):
        return None
    if not OPENAI_ROUTE.search(request.url.path):
        scope.listener.missed(str(request.url), "it is neither Chat Completions nor Responses")
        return None
    sent = SentRequest(str(request.url), dict(request.headers), request.read(), scope.sites, _graph_node())
    return scope.listener.respond(sent)


def _patch_plain_http() -> None:
    """`requests` and `urllib` go through here. Their calls are only noticed."""
    putrequest = http.client.HTTPConnection.putrequest

    @wraps(putrequest)
    def noticing(connection: Any, method: str, url: str, *args: Any, **options: Any) -> None:
        if method == "POST" and (scope := _SCOPE.get()) and _ANY_MODEL.search(url.partition("?")[0]):
            scope.listener.missed(f"//{connection.host}:{connection.port}{url}", "it is not sent by the OpenAI SDK")
        putrequest(connection, method, url, *args, **options)

    http.client.HTTPConnection.putrequest = noticing  # type: ignore[method-assign,assignment]


def _patch_threads() -> None:
    """A thread does not inherit its starter's context, so the scope is handed on."""
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(start)
    def starting(thread: Any) -> None:
        if scope := _here():
            run = thread.run

            def running() -> None:
                with suppress(asyncio.CancelledError):
                    _within(scope, run)

            thread.run = running
        start(thread)

    @wraps(submit)
    def submitting(pool: Any, function: Any, /, *args: Any, **keywords: Any) -> Any:
        if not (scope := _here()):
            return submit(pool, function, *args, **keywords)
        # The job gets the scope and its worker does not, since that goes on to serve other runs.
        return _within(None, submit, pool, _within, scope, function, *args, **keywords)

    threading.Thread.start, ThreadPoolExecutor.submit = starting, submitting  # type: ignore[method-assign,assignment]


def _patch_tasks() -> None:
    """A task inherits the scope, but its stack does not show who started it."""
    create_task = asyncio.BaseEventLoop.create_task

    @wraps(create_task)
    def creating(loop: Any, coroutine: Any, **options: Any) -> Any:
        if (scope := _here()) and scope != _SCOPE.get():
            given = options.get("context")
            options["context"] = context = copy_context() if given is None else given.copy()
            context.run(_SCOPE.set, scope)
        return create_task(loop, coroutine, **options)

    asyncio.BaseEventLoop.create_task = creating  # type: ignore[method-assign,assignment]


def _here() -> _Scope | None:
    """The present scope, with the user's functions that are on this stack."""
    if (scope := _SCOPE.get()) is None:
        return None
    sites: list[CallSite] = []
    frame: FrameType | None = sys._getframe()
    # Above these is whoever runs the event loop, or calls the program.
    while frame and frame.f_code not in (asyncio.Handle._run.__code__, call_heard.__code__, await_heard.__code__):
        if is_users(file := frame.f_code.co_filename) and not file.startswith("<"):
            sites.append(CallSite(frame.f_code.co_name, file, frame.f_lineno))
        frame = frame.f_back
    return replace(scope, sites=tuple(dict.fromkeys([*scope.sites, *reversed(sites)])))  # recursion counts once


def _graph_node() -> str | None:
    config = sys.modules.get("langchain_core.runnables.config")
    metadata = (config.var_child_runnable_config.get() or {}).get("metadata") if config else None
    return (metadata or {}).get("langgraph_node")
