"""A calibration's figures, drawn from its JSON."""

import math
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from forethought.calibration.fitting import CONTROLS
from forethought.calibration.statistics import Data
from forethought.files import Output
from forethought.policies.features import LENGTH
from forethought.report.figures import (
    COLOURS,
    GREY,
    HEIGHT,
    WIDTH,
    check_formats,
    look_of,
    plot_bars,
    save,
    styled,
)

PANEL, COLUMNS = 2.0, 4  # inches; panels in a row
STRONGEST = 7  # signals that get a panel, the chosen features first, beside the question's length


def figure_files(folder: Path, formats: Sequence[str]) -> list[Output]:
    """Make these before the slow part, since that checks them."""
    check_formats(formats)
    return [Output(folder / f"{kind}.{name}") for kind in _FIGURES for name in formats]


def write_figures(study: Data, files: Sequence[Output]) -> None:
    with styled():
        for file in files:
            _FIGURES[file.path.stem](figure := Figure(layout="constrained"), study)
            file.write(save(figure, file.path.suffix[1:]))


def _auroc(figure: Figure, study: Data) -> None:
    groups = {"Signals": study["signals"], "Allocators, held out": study["allocators"]}
    sizes = [len(rows) + 1 for rows in groups.values()]
    figure.set_size_inches(WIDTH + 0.8, 1.4 + 0.17 * sum(sizes))
    for axes, (title, rows) in zip(figure.subplots(2, sharex=True, height_ratios=sizes), groups.items(), strict=True):
        for place, row in enumerate(rows):
            colour = COLOURS[1] if row["name"] in (*CONTROLS, LENGTH) else COLOURS[0]
            ends = np.array([row["auroc"]["value"], *(row["auroc"]["interval"] or [None] * 2)], dtype=float)
            # A signal that is high on hard problems ranks them as well as its negative does.
            inverse = rows is study["signals"] and ends[0] < 0.5
            value, *bounds = 1 - ends if inverse else ends
            axes.plot([value], [place], "o", color=colour, markerfacecolor="white" if inverse else colour, zorder=3)
            axes.plot(bounds, [place] * 2, color=colour)
        axes.axvline(0.5, color=GREY, linestyle=":")
        axes.set_yticks(range(len(rows)), [row["name"] for row in rows])
        axes.set(title=title, ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel("AUROC for a right sample, with its 95% interval")
    keys = {
        "higher is easier": (COLOURS[0],) * 2,
        "higher is harder": (COLOURS[0], "white"),
        "control": (COLOURS[1],) * 2,
    }
    handles = [Line2D([], [], marker="o", color=edge, markerfacecolor=face) for edge, face in keys.values()]
    figure.legend(handles, keys, loc="outside lower center", ncols=3)


def _signals(figure: Figure, study: Data) -> None:
    distinct: dict[object, Data] = {}  # signals that rank the problems alike, such as entropy and KL, share a panel
    fitted = {row["name"] for row in study["features"]}
    for row in sorted(study["signals"], key=lambda row: row["name"] not in fitted):
        correlation = row["spearman_success"]["value"]
        distinct.setdefault(round(abs(correlation), 9) if correlation and row["name"] != LENGTH else row["name"], row)
    rows = [row for place, row in enumerate(distinct.values()) if place < STRONGEST or row["name"] == LENGTH]
    sampled = [problem for problem in study["results"] if problem["samples"]]
    rates = [problem["success_rate"] for problem in sampled]
    for axes, row in zip(_panels(figure, len(rows)), rows, strict=True):
        values = [problem["signals"][row["name"]] for problem in sampled]
        axes.scatter(values, rates, s=5, color=GREY, alpha=min(8 / len(rates) ** 0.6, 1), linewidths=0, rasterized=True)
        _curve(axes, row["curve"])
        axes.set_title(row["name"])
        axes.xaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="x", useOffset=False)
    figure.supylabel("Success rate", size="medium")


def _reliability(figure: Figure, study: Data) -> None:
    plain = ("constant", "trees-n")  # the one has no curve, and the other has that of trees
    curves = {row["name"]: row["curve"] for row in study["allocators"] if row["curve"] and row["name"] not in plain}
    curves |= {f"trust in a {row['name']} sample": row["curve"] for row in study["ballots"]}
    for axes, (name, curve) in zip(_panels(figure, len(curves)), curves.items(), strict=True):
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
        _curve(axes, curve)
        axes.set(title=name[-26:], xlim=(-0.04, 1.04), xticks=(0, 0.5, 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.supxlabel("Predicted, on held-out problems", size="medium")
    figure.supylabel("Samples that were right", size="medium")


def _frontier(figure: Figure, study: Data) -> None:
    figure.set_size_inches(WIDTH + 1.4, HEIGHT + 0.3)
    axes, fixed = figure.subplots(), study["fixed"]
    timed = fixed[0]["mean_tokens"] is not None
    costs = [row["mean_tokens" if timed else "branches"] for row in fixed]
    axes.plot(costs, [row["accuracy"]["value"] for row in fixed], color=GREY, marker=".", label="fixed counts")
    lows, highs = zip(*(row["accuracy"]["interval"] or [math.nan] * 2 for row in fixed), strict=True)
    axes.fill_between(costs, lows, highs, color=GREY, alpha=0.15, linewidth=0)
    spots: dict[tuple[float, float], list[str]] = {}  # allocators that would hide each other share a mark
    tall = np.ptp(axes.get_ylim())
    for row in study["allocators"]:
        x, y = row["mean_tokens" if timed else "mean_branches"], row["accuracy"]["value"]
        near = (spot for spot in spots if abs(spot[0] - x) < 0.02 * costs[-1] and abs(spot[1] - y) <= 0.02 * tall)
        spots.setdefault(next(near, (x, y)), []).append(row["name"][-20:])
    for number, (spot, names) in enumerate(spots.items()):
        label = textwrap.fill(", ".join(names), 24)
        axes.plot(*spot, linestyle="", markersize=7, fillstyle="none", label=label, **look_of(number))
    axes.set(xlabel="Generated tokens per problem" if timed else "Branches per problem", ylabel="Accuracy of the vote")
    axes.set_xlim(left=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right upper")


def _needed(figure: Figure, study: Data) -> None:
    figure.set_size_inches(1.6 * WIDTH, HEIGHT)
    rates, counts = figure.subplots(1, 2)
    most = study["branches"]
    voted = [problem for problem in study["results"] if problem["samples"] == most]
    bins = [(right - 0.5) / most for right in range(most + 2)]
    rates.hist([problem["success_rate"] for problem in voted], bins, color=COLOURS[0], rwidth=0.85)
    rates.set(xlabel=f"Success rate over {most} samples", ylabel="Problems")
    rates.xaxis.set_major_formatter(PercentFormatter(1))
    needed, never = [problem["branches_needed"] for problem in voted], most + 1 + most // 8
    counts.bar(range(1, most + 1), [needed.count(count) for count in range(1, most + 1)], color=COLOURS[0])
    counts.bar(never, needed.count(None), color=COLOURS[1])
    ticks = sorted({1, *range(step := math.ceil(most / 4), most + 1, step)})
    counts.set_xticks([*ticks, never], [*map(str, ticks), "more"])
    counts.set_xlabel("Branches needed")
    for axes in (rates, counts):
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))


_FIGURES: dict[str, Callable[[Figure, Data], None]] = {
    "auroc": _auroc,
    "signals": _signals,
    "reliability": _reliability,
    "frontier": _frontier,
    "needed": _needed,
}


def _panels(figure: Figure, count: int) -> list[Axes]:
    columns = min(count, COLUMNS)
    rows = math.ceil(count / columns)
    figure.set_size_inches(0.7 + PANEL * columns, 0.3 + PANEL * rows)
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for place, axes in enumerate(panels):
        axes.set(ylim=(-0.04, 1.04), yticks=(0, 0.5, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(labelleft=place % columns == 0)
    return panels


def _curve(axes: Axes, bands: Sequence[Data]) -> None:
    points = [(band["value"], band["interval"] or [math.nan] * 2) for band in bands]
    plot_bars(axes, [band["score"] for band in bands], points, look_of(0) | {"markersize": 3.5})
