"""What every HTML page is made from, and the page for one trace."""

import base64
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from forethought.report.payload import pack
from forethought.report.reasons import STOPS
from forethought.report.view import problem_view
from forethought.store import Result

_VIEWER = ("text.js", "problem.js", "work.js", "tree.js")  # these draw one problem
_SCRIPTS = {"page": (*_VIEWER, "address.js", "list.js"), "trace": (*_VIEWER, "trace.js")}


def render(kind: str, **values: object) -> Iterator[bytes]:
    """A page from the template of this name, in pieces, with its scripts and the style sheet inside it."""
    script, style = "\n".join(map(_asset, _SCRIPTS.get(kind, ()))), _asset("page.css")
    for text in _templates().get_template(f"{kind}.html").generate(values, kind=kind, script=script, style=style):
        yield text.encode(errors="replace")


def trace_page(summary: Mapping[str, Any], result: Result, calls: Sequence[Mapping[str, Any]]) -> bytes:
    usage = {"prompt_tokens": result.usage.prompt_tokens, "generated_tokens": result.usage.generated_tokens}
    view = problem_view(result) | {"calls": calls, "usage": usage}
    models = dict.fromkeys(call["model"] for call in calls)
    return b"".join(render("trace", trace=summary, models=models, block=pack(view)))


@cache
def _templates() -> Environment:
    loader = PackageLoader(__package__, "assets")
    made = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    made.filters |= {"base64": _base64, "digest": _digest, "at": _at, "number": _number}
    made.globals["STOPS"] = STOPS
    return made


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _digest(source: str) -> str:
    """What a Content-Security-Policy calls this script or style sheet."""
    return "sha256-" + _base64(hashlib.sha256(source.encode()).digest())


def _at(value: Any, path: Sequence[str]) -> Any:
    """What is found by following attributes and keys, or `None` where they lead nowhere."""
    for step in path:
        if value is not None:
            value = value.get(step) if isinstance(value, Mapping) else getattr(value, step)
    return value


def _number(value: Any, form: str = ",.0f", scale: float = 1) -> str:
    return "–" if value is None else format(value * scale, form).replace("-", "−")
