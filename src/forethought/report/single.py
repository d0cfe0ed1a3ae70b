"""A page for one problem, drawn by the report's own scripts."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from forethought.report.payload import Payload
from forethought.store import Result

_LIST_SCRIPT, _OWN_SCRIPT = "list.js", "single.js"


def problem_page(result: Result) -> bytes:
    payload = Payload()
    payload.add(result)
    assets = files(__package__) / "assets"
    shared = {file.name for file in assets.iterdir() if file.name.endswith(".js")} - {_LIST_SCRIPT, _OWN_SCRIPT}
    environment = Environment(loader=PackageLoader(__package__, "assets"), autoescape=True, undefined=StrictUndefined)
    environment.filters["sha256"] = lambda source: base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
    page = environment.get_template("single.html").render(
        id=result.id,
        steps=result.answer.trace.get("steps", ()) if result.answer else (),
        block=payload.finish()["0"],
        style=(assets / "page.css").read_text("utf-8"),
        script="\n".join((assets / name).read_text("utf-8") for name in (*sorted(shared), _OWN_SCRIPT)),
    )
    return page.encode(errors="replace")
