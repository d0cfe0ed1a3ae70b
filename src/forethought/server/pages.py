"""The server's own pages. They have no script, and load nothing."""

from collections.abc import Mapping
from functools import cache

from fastapi import Request, Response
from jinja2 import Environment, PackageLoader, StrictUndefined

_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"}


def wants_page(request: Request) -> bool:
    return request.method == "GET" and "text/html" in request.headers.get("accept", "")


def page(name: str, **values: object) -> bytes:
    return _templates().get_template(f"{name}.html").render(values).encode(errors="replace")


def html_response(content: bytes, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(content, status, {**_HEADERS, **(headers or {})}, "text/html")


@cache
def _templates() -> Environment:
    loader = PackageLoader("forethought.server", "templates")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
