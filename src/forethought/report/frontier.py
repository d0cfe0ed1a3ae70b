"""The optimiser's frontier as a figure."""

from collections.abc import Mapping, Sequence
from math import isclose
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from forethought.report import frontier_text as text
from forethought.report.figures import COLOURS, Label, cost_axis, name_points, save, styled

Data = Mapping[str, Any]

_FRONTIER = {"color": COLOURS[0], "marker": "o", "label": "Frontier, chosen on validation"}
_ORIGINAL = {"color": COLOURS[1], "marker": "*", "markersize": 12, "label": "Original", "zorder": 4}
_CONTROL = {"color": COLOURS[2], "marker": "s", "label": "Control"}
_OTHER = {"color": "#b0b0b0", "marker": ".", "label": "Other complete trials"}


def draw(summary: Data) -> dict[str, bytes]:
    """Quality against cost and against latency: on test if all of it is scored, and otherwise on validation."""
    split = text.split_shown(summary)
    with styled():
        figure = Figure((8.8, 3.7), layout="constrained")
        left, right = figure.subplots(1, 2, sharey=True)
        names = []
        for axes, axis, label in (
            (left, "cost", f"Cost per example ({summary['cost_unit']})"),
            (right, "latency", "Latency (seconds)"),
        ):
            names.append(_panel(axes, summary, split, axis))
            axes.set_xlabel(label)
        left.set_title(f"{summary['workflow']} on {summary['examples'][split]:,} {split} examples")
        left.set_ylabel("Accuracy" if summary["binary"] else "Mean score")
        if summary["binary"]:
            left.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=4)
        figure.draw_without_rendering()
        for axes, labels in zip((left, right), names, strict=True):
            name_points(axes, labels)
        return {name: save(figure, name) for name in ("svg", "png")}


def _panel(axes: Axes, summary: Data, split: str, axis: str) -> list[Label]:
    """Returns its points' names. Points that would hide each other share one."""
    names: dict[tuple[float, float, str], list[str]] = {}
    named = {0, *(point["trial"] for point in summary["frontier"])}
    others = [trial for trial in summary["trials"] if trial["status"] == "complete" and trial["trial"] not in named]
    groups: list[tuple[Sequence[Data], Data]] = [
        ([point for point in summary["frontier"] if point["trial"]], _FRONTIER),
        ([summary["original"]], _ORIGINAL),
        (summary["controls"], _CONTROL) if split == "test" else (others, _OTHER),
    ]
    for entries, look in groups:
        places = [(entry[split][axis], entry[split]["quality"]) for entry in entries]
        if places:
            axes.plot(*zip(*places, strict=True), linestyle="", **look)
        for entry, place in zip(entries, places, strict=True) if look is not _OTHER else ():
            if interval := entry[split]["quality_interval"]:
                axes.vlines(place[0], *interval, color=look["color"], linewidth=1, alpha=0.4)
            if look is not _ORIGINAL:
                own = (*place, look["color"])
                near = (spot for spot in names if spot[1:] == own[1:] and isclose(spot[0], own[0], rel_tol=0.04))
                names.setdefault(next(near, own), []).append(entry["name"].removeprefix("point-"))
    cost_axis(axes, [entry[split][axis] for entries, _ in groups for entry in entries])
    return [(", ".join(each), (x, y), colour) for (x, y, colour), each in names.items()]
