"""Arranges runs as a reader wants them: by task, in curves, named by what tells them apart."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from forethought.report.metrics import Outcomes, Summary, compare_outcomes
from forethought.report.statistics import wilson
from forethought.settings import ModelOptions, StrategyOptions, Trait
from forethought.store import StoredRun
from forethought.usercode import is_plugin, short_name

MOST_BASELINES = 24  # in a task; every pair of runs would cost the square of their number
MOST_QUALIFIERS = 3
_WORDS = {"num_fewshot": "{}-shot", "temperature": "temperature {}", "problems": "{} problems"}
_ALONG_A_CURVE = {"branches", "min_branches", "max_branches", "default_branches"}
_NOT_TRAITS = {
    "strategy",
    "draw",
    *_ALONG_A_CURVE,
    *ModelOptions.names(Trait.INCIDENTAL),
    *StrategyOptions.names(Trait.INCIDENTAL),
}


@dataclass(frozen=True, slots=True)
class Measured:
    run: StoredRun
    summary: Summary
    outcomes: Outcomes


@dataclass(frozen=True, slots=True)
class Point:
    """Runs that differ only in their seed."""

    seeds: list[Measured]

    def mean(self, figure: str) -> float | None:
        known = [member.summary[figure] for member in self.seeds if member.summary[figure] is not None]
        return fmean(known) if known else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Of the accuracy. The seeds share their problems, so more of them do not make a larger sample."""
        accuracy, graded = self.mean("accuracy"), self.seeds[0].summary["graded"]
        return wilson(accuracy * graded, graded) if accuracy is not None and graded else None


@dataclass(frozen=True, slots=True)
class Curve:
    """Points that differ only in how many branches they may draw, the narrowest first."""

    name: str
    points: list[Point]

    @property
    def members(self) -> list[Measured]:
        return [member for point in self.points for member in point.seeds]


@dataclass(frozen=True, slots=True)
class Study:
    """The runs on one task."""

    task: str
    curves: list[Curve]
    labels: Mapping[str, str]  # by run id
    baselines: list[Measured]

    @property
    def members(self) -> list[Measured]:
        return [member for curve in self.curves for member in curve.members]

    @property
    def points(self) -> list[Point]:
        return [point for curve in self.curves for point in curve.points]

    def against(self, baseline: Measured) -> list[tuple[Measured, Summary]]:
        """Each other run that shares graded problems with `baseline`, and by how much it differs."""
        others = [member for member in self.members if member is not baseline]
        compared = [(other, compare_outcomes(other.outcomes, baseline.outcomes)) for other in others]
        return [(other, difference) for other, difference in compared if difference["problems"]]


def arrange(measured: Sequence[Measured]) -> list[Study]:
    tasks = defaultdict(list)
    for member in measured:
        tasks[member.run.task].append(member)
    return [_study(task, members) for task, members in tasks.items()]


def names_of_runs(runs: Sequence[StoredRun]) -> dict[str, str]:
    """By id: a run's label, or else its strategy and what tells it from the others of its task."""
    names: dict[str, str] = {}
    for task in {run.task for run in runs}:
        own = [run for run in runs if run.task == task]
        names |= _distinct({run.id: _name(run, _strategy(run), own) for run in own})
    return names


def _study(task: str, members: list[Measured]) -> Study:
    families, runs = defaultdict(list), [member.run for member in members]
    for member in members:
        run = _unseeded(member.run)
        cut_short = run.id if run.status != "finished" else None  # it has other problems than any other run
        families[json.dumps([run.label, _method(run), _traits(run), cut_short], sort_keys=True)].append(member)
    firsts = [_unseeded(family[0].run) for family in families.values()]
    lines, names = [_points(family) for family in families.values()], {}
    for first, points in zip(firsts, lines, strict=True):
        name = _name(first, _method(first) if len(points) > 1 else _strategy(first), firsts)
        fewest, most = (end(len(point.seeds) for point in points) for end in (min, max))
        names[first.id] = name + f", mean of {'up to ' * (fewest < most)}{most} seeds" * (most > 1)
    curves = list(map(Curve, _distinct(names).values(), lines))
    return Study(task, curves, names_of_runs(runs), [member for member in members if member.outcomes][:MOST_BASELINES])


def _unseeded(run: StoredRun) -> StoredRun:
    return replace(run, settings={name: value for name, value in run.settings.items() if name != "seed"})


def _points(family: Sequence[Measured]) -> list[Point]:
    """Two runs with one seed differ in something else, and so are not pooled."""
    pools, times = defaultdict(list), Counter[str]()
    for member in family:
        settings = member.run.settings
        width = json.dumps([member.run.strategy, *map(settings.get, sorted(_ALONG_A_CURVE))])
        times[repeat := f"{width} {settings.get('seed')}"] += 1
        pools[width, times[repeat]].append(member)
    return sorted(map(Point, pools.values()), key=lambda point: point.mean("mean_branches") or 0)


def _name(run: StoredRun, strategy: str, others: Sequence[StoredRun]) -> str:
    """A label that several runs share, as those of a sweep do, is followed by what tells them apart."""
    rivals = [other for other in others if other.label == run.label] if run.label else others
    cut_short = [f"only {run.done:,} of {run.planned:,} problems"] if run.status != "finished" else []
    if run.label and len(rivals) == 1:
        return ", ".join([run.label, *cut_short])
    policy = str(run.settings.get("policy") or "")
    rule = [short_name(policy)] if ":" in policy or is_plugin(policy) else []
    qualifiers = _qualifiers(run, rivals)[:MOST_QUALIFIERS]
    return (f"{run.label}: " if run.label else "") + ", ".join([strategy, *rule, *qualifiers, *cut_short])


def _strategy(run: StoredRun) -> str:
    """Without the word for a policy of the user's own, whose name is shown beside it."""
    return run.strategy.replace("-custom-", "-")


def _distinct(names: Mapping[str, str]) -> dict[str, str]:
    """Names by run id, with the id added to any that repeat."""
    times = Counter(names.values())
    return {run_id: f"{name} ({run_id})" if times[name] > 1 else name for run_id, name in names.items()}


def _method(run: StoredRun) -> str:
    """The strategy and what it draws, without how many: "vote" or "adaptive-pal"."""
    strategy, draw = str(run.settings.get("strategy", run.strategy)), run.settings.get("draw")
    if (policy := run.settings.get("policy")) and policy in run.strategy.split("-"):
        strategy += f"-{policy}"
    return strategy if draw in (None, "cot", strategy) else f"{strategy}-{draw}"


def _traits(run: StoredRun) -> dict[str, Any]:
    settings = {name: value for name, value in run.settings.items() if name not in _NOT_TRAITS}
    return {
        **run.identity,
        **settings,
        "model": run.model,
        "problems": run.planned,
        "complete": run.status == "finished",
    }


def _qualifiers(run: StoredRun, others: Sequence[StoredRun]) -> list[str]:
    """The model, if the task has several; what makes runs incomparable; and what differs within a strategy."""
    own = _traits(run)
    rivals = [_traits(other) for other in others if _family(other) == _family(run)]
    unlike = [name for name in _WORDS if len({_traits(other).get(name) for other in others} - {None}) > 1]
    differing = [name for name, value in own.items() if any(rival.get(name) != value for rival in rivals)]
    # A digest says nothing to a reader, and `_distinct` parts the runs that only a digest tells apart.
    shown = [name for name in dict.fromkeys(unlike + differing) if not name.endswith("_id") and name != "complete"]
    models = {other.model for other in others}
    short = {model: re.split(r"[/\\]", model.rstrip("/\\"))[-1] for model in models}
    model = short[run.model] if len(set(short.values())) == len(models) else run.model
    return [model] * (len(models) > 1) + [_worded(name, own[name]) for name in shown if own.get(name) is not None]


def _family(run: StoredRun) -> tuple[object, ...]:
    return run.model, _method(run), run.settings.get("policy")


def _worded(name: str, value: object) -> str:
    return _WORDS.get(name, name.replace("_", " ") + " {}").format(f"{value!s:.24}")
