"""What policies pay for their accuracy, in tokens and in waiting."""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from forethought.report.figures import COLOURS, HEIGHT, MARKERS, WIDTH, styled

Point = Mapping[str, Any]  # a replay's summary


def draw_tradeoff(curves: Mapping[str, Sequence[Point]], title: str, form: str) -> bytes:
    """A curve of one point is drawn as a star."""
    counted = all(point["mean_tokens"] for points in curves.values() for point in points)
    panels = {"mean_tokens": "Generated tokens per problem"} if counted else {"mean_branches": "Samples per problem"}
    panels["mean_rounds"] = "Rounds per problem, one after another"
    with styled():
        figure = Figure(figsize=(2 * WIDTH, HEIGHT + 0.6), layout="constrained")
        for axes, (cost, label) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
            for (name, points), colour, marker in zip(curves.items(), cycle(COLOURS), cycle(MARKERS), strict=False):
                look: dict[str, Any] = {"color": colour, "marker": marker, "markersize": 3.5}
                if cost == "mean_rounds":  # they do not rise with a dial, so a line would zigzag
                    look["linestyle"] = ""
                if len(points) == 1:
                    look = {"color": "black", "marker": "*", "markersize": 10, "linestyle": "", "zorder": 3}
                axes.plot([p[cost] for p in points], [p["accuracy"] for p in points], label=name, **look)
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.set_xlabel(label)
        first = figure.axes[0]
        first.yaxis.set_major_formatter(PercentFormatter(1))
        first.set_ylabel("Accuracy")
        first.set_title(title)
        figure.legend(*first.get_legend_handles_labels(), loc="outside lower center", ncols=min(len(curves), 5))
        file = io.BytesIO()
        figure.savefig(file, format=form, dpi=150)
    return file.getvalue()
