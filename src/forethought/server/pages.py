"""The routes that people open in a browser: the front page, and the traces."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field

from forethought.report.templates import render, trace_page
from forethought.server.refusals import Refusal, json_response
from forethought.server.service import Service
from forethought.server.traces import Filter
from forethought.store.codec import plain
from forethought.wire.chat import Body, validated

_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"}

_missing = partial(Refusal, 404, "trace_not_found", "There is no such trace. Only the latest are kept.")


class _Listing(Filter):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    offset: Annotated[int, Field(ge=0, lt=2**63)] = 0


def add_pages(routes: APIRouter, service: Service, *, has_key: bool) -> None:
    @routes.get("/")
    async def front(request: Request) -> Response:
        kept = service.traces.count(Filter())
        return page("front", service=service, url=request.base_url, has_key=has_key, kept=kept)

    @routes.get("/traces")
    async def traces(request: Request) -> Response:
        wanted = _query(_Listing, request, blanks=True)
        found, total = service.traces.find(wanted, wanted.limit, wanted.offset), service.traces.count(wanted)
        more = wanted.offset + len(found) < total
        if not wants_page(request):
            return json_response({"object": "list", "data": found, "total": total, "has_more": more})
        return page("traces", service=service, request=request, wanted=wanted, traces=found, total=total, more=more)

    @routes.get("/traces/{trace_id}")
    async def trace(request: Request, trace_id: str) -> Response:
        if not (found := service.traces.get(_bare(trace_id)) or service.turned_away.get(trace_id)):
            raise _missing()
        summary, result, calls = found
        if request.headers.get("accept", "").startswith("application/json"):
            whole = result.answer.to_dict() if result.answer else {"usage": plain(result.usage)}
            whole |= {"question": result.question, "context": result.context, "calls": calls}
            return json_response(summary | whole | {"notes": summary["notes"]})
        return Response(await asyncio.to_thread(trace_page, summary, result, calls), 200, _HEADERS, "text/html")

    @routes.delete("/traces")
    async def delete_traces(request: Request) -> Response:
        return json_response({"deleted": service.traces.delete(_query(Filter, request, blanks=False))})

    @routes.delete("/traces/{trace_id}")
    async def delete_trace(trace_id: str) -> Response:
        if not service.traces.delete(Filter(id=_bare(trace_id))):
            raise _missing()
        return json_response({"deleted": 1})


def wants_page(request: Request) -> bool:
    return request.method == "GET" and "text/html" in request.headers.get("accept", "")


def page(name: str, status: int = 200, headers: Mapping[str, str] | None = None, **values: object) -> Response:
    return Response(b"".join(render(name, **values)), status, {**_HEADERS, **(headers or {})}, "text/html")


def _bare(reply_id: str) -> str:
    return reply_id.removeprefix("chatcmpl-").removeprefix("resp_")


def _query(form: type[Body], request: Request, *, blanks: bool) -> Body:
    """A form sends the fields that were left blank. To pass over one in a deletion would delete too much."""
    return validated(form, {name: value for name, value in request.query_params.items() if value or not blanks})
