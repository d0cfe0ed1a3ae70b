"""The figures of a task's runs. Each panel is the width of a column in a paper."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter
from matplotlib.transforms import Bbox

from forethought.errors import InputError, suggest
from forethought.report.frontier_text import amount
from forethought.report.metrics import Summary
from forethought.report.study import Curve, Study

FORMATS = ("png", "svg", "pdf")
WIDTH, HEIGHT = 4.4, 3.1  # inches, without the legend
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")  # safe for the colour-blind
MARKERS = "osD^vP"
GREY = "#777777"

_STYLE = {
    "text.parse_math": False,  # a name with two dollar signs is not a formula
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.fonttype": "none",
}
_PLACES = ((4, -4, "left", "top"), (-4, 4, "right", "bottom"), (4, 4, "left", "bottom"), (-4, -4, "right", "top"))
_STYLE_LOCK = threading.Lock()  # Matplotlib's settings are global

Look = dict[str, Any]
Legend = dict[str, Look]
Label = tuple[str, tuple[float, float], str]  # a text, its point and its colour


@dataclass(frozen=True, slots=True)
class Picture:
    kind: str
    caption: str
    files: Mapping[str, bytes]  # by format


@contextmanager
def styled() -> Iterator[None]:
    """Figures are made and saved inside this."""
    with _STYLE_LOCK, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser draws the SVG's text with its own fonts
        yield


def check_formats(formats: Collection[str]) -> None:
    if unknown := [name for name in formats if name not in FORMATS]:
        raise InputError(f"Figures cannot be written as {unknown[0]!r}. {suggest(unknown[0], FORMATS)}")


def save(figure: Figure, form: str) -> bytes:
    figure.savefig(file := io.BytesIO(), format=form)
    return file.getvalue()


def look_of(number: int) -> Look:
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def cost_axis(axes: Axes, costs: Sequence[float]) -> None:
    """Logarithmic where the costs lie far apart, and otherwise from 0."""
    if costs and 0 < 8 * min(costs) < max(costs):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(costs) < 150 * min(costs) else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.margins(x=0.08)
    else:
        axes.set_xlim(0, 1.15 * max(costs, default=0) or 1)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: amount(value)))


def draw(study: Study, formats: Collection[str]) -> list[Picture]:
    """Those of the figures for which the runs have data."""
    pictures = []
    with styled():
        for kind, (plot, caption) in _FIGURES.items():
            figure = Figure((WIDTH, HEIGHT), layout="constrained")
            axes = figure.subplots()
            if legend := plot(axes, study):
                axes.set_title(wrap(study.task, 52))
                _add_legend(figure, legend)
                pictures.append(Picture(kind, caption, {name: save(figure, name) for name in formats}))
    return pictures


def _tokens(axes: Axes, study: Study) -> Legend:
    legend, costs, labels = {}, [], []
    for number, curve in enumerate(study.curves):
        if not (points := [point for point in curve.points if point.interval]):
            continue
        places = [(point.mean("mean_tokens") or 0, point.mean("accuracy") or 0) for point in points]
        tokens, look = [cost for cost, _ in places], _look(curve, number)
        plot_bars(axes, tokens, [(y, point.interval or ()) for (_, y), point in zip(places, points, strict=True)], look)
        legend[curve.name] = look | {"linestyle": "-" if len(points) > 1 else ""}
        costs += tokens
        for point, place in zip(points, places, strict=True) if len(points) > 1 else ():
            labels.append((f"{round(point.mean('mean_branches') or 0, 1):g}", place, look["color"]))
    cost_axis(axes, costs)
    axes.set_xlabel("Generated tokens per problem")
    _share_axis(axes, "Accuracy")
    name_points(axes, labels)
    return legend


def name_points(axes: Axes, labels: Sequence[Label]) -> None:
    """Write each text beside its point, wherever that hides no point and no earlier text. The limits must be set."""
    spots = [spot for line in axes.lines for spot in line.get_transform().transform(line.get_xydata())]
    taken = [Bbox([spot, spot]).padded(3) for spot in spots]
    for words, place, colour in labels:
        for right, up, across, along in _PLACES:
            text = axes.annotate(
                words,
                place,
                xytext=(right, up),
                textcoords="offset points",
                ha=across,
                va=along,
                size=6.5,
                color=colour,
                in_layout=False,
                bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.3},
            )
            if not (box := text.get_window_extent()).count_overlaps(taken):
                taken.append(box.padded(3))
                break
            text.remove()


def _at_k(axes: Axes, study: Study) -> Legend:
    legend, sizes = {}, set()
    for name, summary, look in _widest(study):
        if len(summary["pass_at_k"] or ()) < 2:
            continue
        ks = [int(k) for k in summary["pass_at_k"]]
        for key, line in (("maj_at_k", {}), ("pass_at_k", {"linestyle": "--", "markerfacecolor": "white"})):
            plot_bars(axes, ks, [(point["value"], point["interval"]) for point in summary[key].values()], look | line)
        legend[name] = look
        sizes |= set(ks)
    if not legend:
        return {}
    axes.set_xscale("log", base=2)
    most = max(sizes)  # a vote of 6 has a tick of its own, and takes that of a power of two which lies too close
    ticks = [*sorted(k for k in sizes if k.bit_count() == 1 and 1.2 * k <= most), most]
    axes.set_xticks(ticks, [str(k) for k in ticks])
    axes.set_xlabel("Samples, k")
    _share_axis(axes, "Problems solved")
    return legend | {"maj@k": {"color": GREY}, "pass@k": {"color": GREY, "linestyle": "--"}}


def _calibration(axes: Axes, study: Study) -> Legend:
    legend = {}
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=0.9)
    for name, summary, look in _widest(study):
        if summary["calibration"]:
            bins = summary["calibration"]["bins"]
            plot_bars(axes, [b["consensus"] for b in bins], [(b["accuracy"], b["interval"]) for b in bins], look)
            legend[name] = look
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("Agreement")
    _share_axis(axes, "Accuracy")
    return legend


def _difficulty(axes: Axes, study: Study) -> Legend:
    varying = [(name, summary, look) for name, summary, look in _widest(study) if len(summary["branch_counts"]) > 1]
    labelled = any(summary["difficulty"]["labelled"] for _, summary, _ in varying)
    legend = {}
    for name, summary, look in varying:
        if tracking := summary["difficulty"]["labelled" if labelled else "measured"]:
            levels = tracking["levels"]
            axes.plot([level["difficulty"] for level in levels], [level["mean_branches"] for level in levels], **look)
            legend[name] = look
    if labelled:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_xlabel("Labelled difficulty" if labelled else "Share of the problem's branches that are wrong")
    axes.set_ylabel("Mean branches")
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    return legend


_FIGURES: dict[str, tuple[Callable[[Axes, Study], Legend], str]] = {
    "tokens": (
        _tokens,
        "Accuracy against generated tokens. A line joins runs that differ only in their number of branches, and its "
        "numbers are mean branches. A hollow mark is a run that ended early, on fewer problems.",
    ),
    "at-k": (_at_k, "How often a vote of k samples is right (maj@k), and how often any of them is (pass@k)."),
    "calibration": (
        _calibration,
        "Accuracy by agreement, the share of branches that gave the winning answer. On the dotted line, agreement "
        "is the chance of being right.",
    ),
    "difficulty": (_difficulty, "Branches drawn, by the difficulty of the problem."),
}


def _widest(study: Study) -> list[tuple[str, Summary, Look]]:
    """One run for each curve, in the curve's look: the others hold the first few of the same samples."""
    widest = [(curve.points[-1].seeds[0], _look(curve, number)) for number, curve in enumerate(study.curves)]
    return [(study.labels[member.run.id], member.summary, look) for member, look in widest]


def _look(curve: Curve, number: int) -> Look:
    """A run that ended early is pale and hollow, and lies under the others."""
    whole = curve.members[0].run.status == "finished"
    return look_of(number) | ({} if whole else {"markerfacecolor": "white", "alpha": 0.5, "zorder": 1.9})


def plot_bars(axes: Axes, xs: Sequence[float], points: Sequence[tuple[float, Sequence[float]]], look: Look) -> None:
    lows, highs = zip(*(interval for _, interval in points), strict=True)
    axes.vlines(xs, lows, highs, color=look["color"], linewidth=1, alpha=0.55)
    axes.plot(xs, [value for value, _ in points], **look)


def _share_axis(axes: Axes, label: str) -> None:
    axes.margins(y=0.1)
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, -0.07), min(high, 1.07))
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.4g}%" if value < 1.0001 else ""))
    axes.set_ylabel(label)


def _add_legend(figure: Figure, legend: Legend) -> None:
    """Below the axes, where it hides nothing. The figure grows to hold it."""
    names = [wrap(name, 56) for name in legend]
    columns = max(1, min(4, 60 // (max(map(len, names)) + 7)))
    handles = [Line2D([], [], **look) for look in legend.values()]
    box = figure.legend(handles, names, loc="outside lower center", ncols=columns)
    figure.set_size_inches(WIDTH, HEIGHT + box.get_window_extent().height / figure.dpi)


def wrap(name: str, width: int) -> str:
    printable = "".join(character if character.isprintable() else " " for character in name)
    return textwrap.fill(printable, width, max_lines=2, placeholder=" …")
