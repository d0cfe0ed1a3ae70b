"""Accuracy against cost for several policies, from a replay or a sweep."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from forethought.errors import InputError
from forethought.files import Output
from forethought.report.figures import (
    FORMATS,
    GREY,
    HEIGHT,
    WIDTH,
    Label,
    Look,
    cost_axis,
    look_of,
    name_points,
    save,
    styled,
    wrap,
)

# A point has `accuracy` and its costs. It may have a `setting`, be `chosen`, and be paired `versus` a baseline.
Point = Mapping[str, Any]
Curves = Mapping[str, Sequence[Point]]

_COSTS = {
    "mean_tokens": "Generated tokens per problem",
    "mean_branches": "Samples per problem",
    "mean_rounds": "Rounds per problem, one after another",
}


class PlotFile(Output):
    def __init__(self, path: str | Path) -> None:
        self.form = Path(path).suffix.lower()[1:]
        if self.form not in FORMATS:
            raise InputError(f"Cannot draw {path}. End its name in .png, .svg or .pdf.")
        super().__init__(path)


def draw_tradeoff(curves: Curves, title: str, form: str, baseline: str = "") -> bytes:
    """What policies pay for their accuracy, in tokens and in rounds."""
    return _draw([(title, curves, _cost(curves)), ("", curves, "mean_rounds")], form, baseline, alike=True)


def draw_sweep(tasks: Mapping[str, Curves], form: str, baseline: str) -> bytes:
    """A panel for each task."""
    return _draw([(title, curves, _cost(curves)) for title, curves in tasks.items()], form, baseline, alike=False)


def _cost(curves: Curves) -> str:
    return "mean_tokens" if all(p["mean_tokens"] for points in curves.values() for p in points) else "mean_branches"


def _draw(panels: Sequence[tuple[str, Curves, str]], form: str, baseline: str, *, alike: bool) -> bytes:
    names = list(dict.fromkeys(name for _, curves, _ in panels for name in curves))
    looks = {name: look_of(number) for number, name in enumerate(names)}
    across, down = min(len(panels), 2), (len(panels) + 1) // 2
    with styled():
        figure, handles = Figure(layout="constrained"), dict[str, Any]()
        for place, (title, curves, cost) in enumerate(panels, 1):
            axes = figure.add_subplot(down, across, place, sharey=figure.axes[0] if alike and place > 1 else None)
            for name, curve in curves.items():
                handles.setdefault(name, _curve(axes, curve, cost, looks[name]))
            points = [point for each in curves.values() for point in each]
            if paired := next((point for point in points if point.get("versus")), None):
                level = paired["accuracy"] - paired["versus"]["difference"]
                handles[baseline] = axes.axhline(level, color=GREY, linestyle=":", linewidth=1)
            cost_axis(axes, [point[cost] for point in points])
            axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
            axes.yaxis.set_major_formatter(
                FuncFormatter(lambda value, _: f"{100 * value:z.4g}%" if value < 1.0001 else "")
            )
            axes.margins(y=0.08)
            axes.set(xlabel=_COSTS[cost], ylabel="Accuracy" if place % 2 else "", title=wrap(title, 52))
        labels = sorted(handles, key=lambda name: name == baseline)
        columns = max(1, 66 * across // (min(max(map(len, labels)), 56) + 16))
        about = ["Bars: paired 95% intervals against the dotted line."] * (baseline in labels)
        about += ["Rings: the settings that were given."] * any(p.get("chosen") for p in points)
        legend = figure.legend(
            [handles[name] for name in labels],
            [wrap(_with_dial(name, panels[0][1].get(name, ())), 56) for name in labels],
            loc="outside lower center",
            ncols=columns,
            title=" ".join(about) or None,
        )
        figure.set_size_inches(across * WIDTH, down * (HEIGHT + 0.3) + legend.get_window_extent().height / figure.dpi)
        figure.draw_without_rendering()
        for axes, (_, curves, cost) in zip(figure.axes, panels, strict=True):
            if cost != "mean_rounds":
                name_points(axes, _settings(curves, cost, looks))
        return save(figure, form)


def _curve(axes: Axes, points: Sequence[Point], cost: str, look: Look) -> Any:
    for point in points:
        if (versus := point.get("versus")) and versus["interval"]:
            ends = [point["accuracy"] - versus["difference"] + end for end in versus["interval"]]
            axes.vlines(point[cost], max(ends[0], 0), min(ends[1], 1), color=look["color"], linewidth=0.8, alpha=0.45)
        if point.get("chosen"):
            axes.plot(point[cost], point["accuracy"], "o", markersize=10, fillstyle="none", color="black", zorder=3)
    points = sorted(points, key=lambda point: point[cost])
    line = "-" if len(points) > 1 and cost != "mean_rounds" else ""  # rounds do not rise with a dial, and would zigzag
    return axes.plot([p[cost] for p in points], [p["accuracy"] for p in points], linestyle=line, **look)[0]


def _settings(curves: Curves, cost: str, looks: Mapping[str, Look]) -> list[Label]:
    """The chosen ones first. Settings of one policy that come to the same get one mention."""
    points = {(n, p[cost], p["accuracy"]): p for n, each in curves.items() for p in each if p.get("setting")}
    return [
        (p["setting"].rpartition("=")[2] if p["setting"].count("=") == 1 else p["setting"], (x, y), looks[n]["color"])
        for (n, x, y), p in sorted(points.items(), key=lambda each: not each[1].get("chosen"))
    ]


def _with_dial(name: str, points: Sequence[Point]) -> str:
    """With the dial that the numbers beside its points are of, as in "beta (threshold)"."""
    dials = {point["setting"].partition("=")[0] for point in points if point.get("setting", "").count("=") == 1}
    return f"{name} ({dials.pop()})" if len(dials) == 1 else name
