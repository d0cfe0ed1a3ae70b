"""A page for one problem, drawn by the report's own scripts."""

from forethought.report.payload import Payload
from forethought.report.templates import PROBLEM_SCRIPTS, assets, environment
from forethought.store import Result


def problem_page(result: Result) -> bytes:
    payload, template = Payload(), environment().get_template("single.html")
    payload.add(result)
    page = template.render(
        id=result.id,
        steps=result.answer.trace.get("steps", ()) if result.answer else (),
        block=payload.finish()["0"],
        style=assets("page.css"),
        script=assets(*PROBLEM_SCRIPTS, "single.js"),
    )
    return page.encode(errors="replace")
