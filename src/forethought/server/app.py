"""The routes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import Field
from starlette.exceptions import HTTPException

from forethought.errors import InputError
from forethought.report.templates import problem_page
from forethought.server.access import check_access
from forethought.server.exchange import Exchange
from forethought.server.pages import html_response, page, wants_page
from forethought.server.refusals import TRACE_HEADER, Refusal, as_refusal, json_response, log
from forethought.server.service import Service
from forethought.server.traces import Filter, Trace
from forethought.store import Result
from forethought.wire import Chat, read_chat, read_responses
from forethought.wire.chat import Body, validated

_ROUTES = "POST /v1/chat/completions and /v1/responses, and GET /, /v1/models, /traces, /health and /metrics"


class _Listing(Filter):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    offset: Annotated[int, Field(ge=0, lt=2**63)] = 0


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

    @guarded.get("/")
    async def front(request: Request) -> Response:
        model, spent = service.runtime.model.info.name, service.runtime.budget.bill
        values = {"offers": service.offers, "spent": spent, "traces": service.traces.count(Filter())}
        return html_response(page("front", model=model, url=request.base_url, has_key=bool(key), **values))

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

    _add_traces(guarded, service)
    app.include_router(guarded)
    return app


def _add_traces(routes: APIRouter, service: Service) -> None:
    missing = partial(Refusal, 404, "trace_not_found", "There is no such trace. Only the latest are kept.")

    @routes.get("/traces")
    async def traces(request: Request) -> Response:
        wanted = _query(_Listing, request, blanks=True)
        found, total = service.traces.find(wanted, wanted.limit, wanted.offset), service.traces.count(wanted)
        more = wanted.offset + len(found) < total
        if not wants_page(request):
            return json_response({"object": "list", "data": found, "total": total, "has_more": more})
        older = request.url.include_query_params(offset=wanted.offset + len(found)).query if more else None
        return html_response(page("traces", traces=found, total=total, older=older, asked=request.query_params))

    @routes.get("/traces/{trace_id}")
    async def trace(request: Request, trace_id: str) -> Response:
        if not (found := service.traces.get(_bare(trace_id)) or service.turned_away.get(trace_id)):
            raise missing()
        summary, result = found
        if request.headers.get("accept", "").startswith("application/json"):
            return json_response(
                {**(result.answer.to_dict() if result.answer else {}), **summary, "question": result.question}
            )
        return html_response(await asyncio.to_thread(problem_page, result))

    @routes.delete("/traces")
    async def delete_traces(request: Request) -> Response:
        return json_response({"deleted": service.traces.delete(_query(Filter, request, blanks=False))})

    @routes.delete("/traces/{trace_id}")
    async def delete_trace(trace_id: str) -> Response:
        if not service.traces.delete(Filter(id=_bare(trace_id))):
            raise missing()
        return json_response({"deleted": 1})


def _bare(reply_id: str) -> str:
    return reply_id.removeprefix("chatcmpl-").removeprefix("resp_")


def _query(form: type[Body], request: Request, *, blanks: bool) -> Body:
    """A form sends the fields that were left blank. To pass over one in a deletion would delete too much."""
    return validated(form, {name: value for name, value in request.query_params.items() if value or not blanks})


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
        return html_response(page("error", refusal=refusal), refusal.status, refusal.headers | {TRACE_HEADER: trace.id})
    return refusal.response(trace.id)
