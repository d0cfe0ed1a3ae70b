"""The routes."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from forethought.errors import InputError
from forethought.server.access import check_access
from forethought.server.exchange import Exchange
from forethought.server.pages import add_pages, page, wants_page
from forethought.server.refusals import TRACE_HEADER, Refusal, as_refusal, json_response, log
from forethought.server.service import Service
from forethought.server.traces import Trace
from forethought.store import Result
from forethought.wire import Chat, read_chat, read_responses

_ROUTES = "POST /v1/chat/completions and /v1/responses, and GET /, /v1/models, /traces, /health and /metrics"


def build_app(service: Service, key: str | None = None) -> FastAPI:
    # The interactive documentation would load its scripts from another site.
    refuse = partial(_refuse, service)
    app = FastAPI(openapi_url=None, exception_handlers=dict.fromkeys((Refusal, HTTPException, InputError), refuse))
    created = int(time.time())

    def card(name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": created, "owned_by": "forethought"}

    async def guard(request: Request) -> None:
        check_access(request, key)

    def replying(read: Callable[[bytes], Chat]) -> Callable[[Request], Awaitable[Response]]:
        async def reply(request: Request) -> Response:
            check_access(request, key)
            return Exchange(service, read)

        return reply

    # Bare routes, since resolving dependencies is a large part of what the server would add to a request.
    app.add_route("/v1/chat/completions", replying(read_chat), ["POST"])
    app.add_route("/v1/responses", replying(partial(read_responses, recall=service.traces.conversation)), ["POST"])
    guarded = APIRouter(dependencies=[Depends(guard)])

    @guarded.get("/v1/models")
    async def models() -> Response:
        return json_response({"object": "list", "data": [card(name) for name in service.offers.names]})

    @guarded.get("/v1/models/{name:path}")
    async def model(name: str) -> Response:
        service.offers.find(name)
        return json_response(card(name))

    @guarded.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> Response:
        return json_response({"status": "ok"})

    add_pages(guarded, service, has_key=bool(key))
    app.include_router(guarded)
    return app


async def _refuse(service: Service, request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}. This server has {_ROUTES}."
        error = Refusal(error.status_code, "unknown_route", message, headers=error.headers)
    refusal = as_refusal(error)
    trace = Trace(status=refusal.status, error=str(refusal), question=f"{request.method} {request.url.path[:200]}")
    service.turned_away.add(trace, Result(id=trace.id, question=trace.question, error=trace.error))
    if request.method != "GET" or refusal.status >= 500:
        log(refusal, trace.id, cause=error)
    if wants_page(request):
        return page("error", refusal.status, refusal.headers | {TRACE_HEADER: trace.id}, refusal=refusal)
    return refusal.response(trace.id)
