"""A search's summary as a table of words, the same in the terminal and on the page."""

import shlex
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

Data = Mapping[str, Any]


def split_shown(summary: Data) -> str:
    entries = [summary["original"], *summary["frontier"]]
    return "test" if all(entry and entry["test"] for entry in entries) else "validation"


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else format(Decimal(f"{value:.3g}"), "f")


def table(summary: Data) -> list[list[str]]:
    """A heading, the original, the frontier and the controls."""
    if not summary["original"]:
        return []
    split, binary = split_shown(summary), summary["binary"]
    tested = split == "test"
    rows = [["Version", "Validation", *(["Test (95%)", "Versus the original"] * tested), "Cost", "Latency", "Changes"]]
    points = [point for point in summary["frontier"] if point["trial"]]
    for entry in [summary["original"], *points, *(summary["controls"] if tested else [])]:
        shown, original = entry[split], summary["original"][split]
        chosen = _quality(entry["validation"]["quality"], binary) if "validation" in entry else "-"
        test = [_with_interval(shown, binary), _versus(entry["versus_original"], binary)] if tested else []
        cost, latency = (_ratio(shown[axis], original[axis]) * (shown is not original) for axis in ("cost", "latency"))
        cost, latency = amount(shown["cost"]) + cost, f"{amount(shown['latency'])} s{latency}"
        rows.append([entry["name"], chosen, *test, cost, latency, entry.get("changes", "a control")])
    return rows


def steps_table(steps: Sequence[Data]) -> list[list[str]]:
    """A heading, and the steps that were found in an unedited program."""
    rows = [
        [step["name"], step["place"], step["model"], f"{step['calls']:.2g}", f"{step['share']:.0%}"] for step in steps
    ]
    return [["Step", "Called at", "Model", "Calls an example", "Share of cost"], *rows]


def command(point: Data) -> str:
    """It runs the point from any folder."""
    return f'forethought solve --strategy {shlex.quote(str(Path(point["path"]).absolute()))} "YOUR QUESTION"'


def caption(summary: Data) -> str:
    split, trials = split_shown(summary), summary["trials"]
    dropped = sum(trial["status"] != "complete" for trial in trials)
    return (
        f"{len(trials)} trials, {dropped} dropped early. Cost ({summary['cost_unit']}) and latency are means over "
        f"{summary['examples'][split]:,} {split} examples. Evaluator: {summary['evaluator']}."
    )


def spending(spent: Data) -> str:
    judge = f", and the judge {spent['judge_tokens']:,.0f}" if spent["judge_tokens"] else ""
    judge += f", and reflection {spent['reflection_tokens']:,.0f}" if spent.get("reflection_tokens") else ""
    money = f", costing {spent['money']:,.4f}" if spent["money"] else ""
    estimated = " (estimated)" if spent.get("estimated") else ""
    return f"{spent['tokens']:,.0f} tokens{judge}{money}{estimated}, in {spent['seconds']:,.0f} s"


def _quality(value: float, binary: bool) -> str:
    return f"{value:.1%}" if binary else f"{value:.2f}"


def _with_interval(figures: Data, binary: bool) -> str:
    interval: Sequence[float] = figures["quality_interval"] or ()
    bounds = f" ({' to '.join(_quality(bound, binary) for bound in interval)})" if interval else ""
    unscored = f", {figures['unscored']} unscored" if figures["unscored"] else ""
    return _quality(figures["quality"], binary) + bounds + unscored


def _versus(compared: Data | None, binary: bool) -> str:
    if not compared:
        return "-"
    gain, *bounds = (
        f"{100 * value:+.1f}" if binary else f"{value:+.2f}"
        for value in (compared["gain"], *(compared["gain_interval"] or ()))
    )
    return gain + (f" ({' to '.join(bounds)})" if bounds else "") + f", {compared['verdict']}"


def _ratio(value: float, original: float) -> str:
    return f" ({value / original:.2f}×)" if original else ""
