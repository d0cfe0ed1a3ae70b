"""What a point changed at each step, in words."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from forethought.endpoints import public_url
from forethought.errors import InputError
from forethought.files import Location
from forethought.report.typed import Typed
from forethought.settings import consent, layered
from forethought.workflows.saved import OF_A_MODEL, SavedWorkflow, Setup, public, read_saved


def aspects(setup: Setup, shared: Mapping[str, Any]) -> dict[str, str]:
    settings = layered(shared, setup.settings)
    server = f" at {public_url(settings['base_url'])}" if settings.get("base_url") else ""
    own = {name: value for name, value in setup.settings.items() if name not in OF_A_MODEL and "_price" not in name}
    strategy = own.pop("strategy", "one call")
    details = ", ".join(f"{name} {value}" for name, value in own.items())
    return {
        "model": f"{settings.get('model', 'the main model')}{server}",
        "strategy": f"{strategy} ({details})" if details else strategy,
        "reasoning": setup.reasoning,
        "demonstrations": str(len(setup.demonstrations)),
    }


def steps_of(point: SavedWorkflow) -> list[dict[str, Any]]:
    steps = []
    for name, setup in point.steps.items():
        now, was = (aspects(one, point.settings) for one in (setup, point.original.get(name, Setup())))
        steps.append(
            {
                "name": name,
                "skipped": setup.skip,
                "setup": {} if setup.skip else now,
                "was": {} if setup.skip else {what: was[what] for what in now if now[what] != was[what]},
                "instruction": _rewritten(point.original.get(name, Setup()).instruction or "", setup.instruction),
                "demonstrations": [one.model_dump(exclude_none=True) for one in setup.demonstrations],
            }
        )
    return steps


def _rewritten(was: str, now: str | None) -> dict[str, Any] | None:
    """Both wordings, and their sentences, each after "-" if it is gone, "+" if it is new, and otherwise a space."""
    if now is None:
        return None
    old, new = ([one for one in re.split(r"\n|(?<=[.!?]) +", text) if one.strip()] for text in (was, now))
    lines = [*difflib.unified_diff(old, new, n=len(old) + len(new))][3:]
    return {"was": was, "now": now, "difference": [f"{line[0]} {line[1:]}" for line in lines]}


def in_brief(point: SavedWorkflow) -> str:
    """Such as "model: left out; solve: pal"."""
    parts = []
    for step in steps_of(point):
        now = step["setup"]
        words = ["left out"] if step["skipped"] else [_brief(what, now[what]) for what in step["was"]]
        words += ["rewritten instruction"] * bool(step["instruction"])
        if words:
            parts.append(f"{step['name']}: {', '.join(words)}")
    return "; ".join(parts) or "as written"


def _brief(what: str, value: str) -> str:
    model = value.partition(" at ")[0].rpartition("/")[2]
    return {"model": model, "strategy": value, "reasoning": f"{value} first"}.get(what, f"{value} {what}")


class Inspection(Typed):
    workflow: str
    changes: str
    cost_unit: str | None
    measured: dict[str, dict[str, Any]]  # by split
    settings: dict[str, Any]
    steps: list[dict[str, Any]]
    mismatches: list[str]
    needs: list[dict[str, Any]]


def inspect_point(file: Location) -> Inspection:
    """All that a saved point holds, and what using it would do. No code is run, and nothing is sent."""
    point = read_saved(path := Path(file).expanduser())
    try:
        needs = point.needs(path)
    except InputError:
        needs = [f"run the Python file {point.workflow!r}, which is missing", *point.servers(point.settings)]
    return Inspection(
        workflow=f"{point.workflow}:{point.program.function}" if point.program else point.workflow,
        changes=in_brief(point),
        cost_unit=point.cost_unit,
        measured={split: figures.model_dump() for split, figures in point.measured.items()},
        settings=public(point.settings),
        steps=steps_of(point),
        mismatches=point.mismatches(path),
        needs=[{"action": need, "trusted": consent.is_granted(need)} for need in needs],
    )
