"""Which trials are on the frontier, and which candidates are too weak to go on with."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from forethought.optimizer.bench import ScoredExample
from forethought.optimizer.journal import Trial

SAME_LATENCY = 1.1  # timing is noisy, so being less than this much faster earns no place on the frontier
OPTIMISM = 0.5  # standard errors of quality that a candidate is given the benefit of
PATIENCE = 2.0  # the same for one that there is reason to believe in


class Objectives(NamedTuple):
    quality: float
    cost: float
    latency: float


def scores(measures: Sequence[ScoredExample]) -> list[float]:
    """An output that could not be scored counts as 0, or a version could gain by writing what no judge can read."""
    return [measure.score or 0.0 for measure in measures]


def unscored(measures: Sequence[ScoredExample]) -> int:
    return sum(measure.score is None for measure in measures)


def means(measures: Sequence[ScoredExample]) -> Objectives:
    return Objectives(fmean(scores(measures)), fmean(m.cost for m in measures), fmean(m.latency for m in measures))


def beats(a: Objectives, b: Objectives) -> bool:
    if (a.quality, a.cost) == (b.quality, b.cost):
        return a.latency < b.latency
    return a.quality >= b.quality and a.cost <= b.cost and a.latency <= b.latency * SAME_LATENCY


def frontier(trials: Sequence[Trial], floor: float | None = None) -> list[Trial]:
    """The complete trials that reach the floor and that no other beats, the best first. Of equals, the earliest."""
    found: dict[Objectives, Trial] = {}
    for trial in trials:
        if trial.status == "complete" and (point := means(trial.measures)).quality >= (floor or 0):
            found.setdefault(point, trial)
    kept = [point for point in found if not any(beats(other, point) for other in found)]
    return [found[point] for point in sorted(kept, key=lambda point: (-point.quality, point.cost))]


def projections(trials: Sequence[Trial]) -> list[Objectives]:
    """What each would give on the whole split, allowing for how hard and how long its first examples are."""
    complete = [(trial.measures, means(trial.measures)) for trial in trials if trial.status == "complete"]

    @cache
    def allowance(count: int) -> tuple[float, float, float]:
        pairs = [(whole, means(measures[:count])) for measures, whole in complete]
        cost, latency = (fmean([a[axis] / b[axis] if b[axis] else 1.0 for a, b in pairs]) for axis in (1, 2))
        return fmean([a.quality - b.quality for a, b in pairs]), cost, latency

    found = []
    for trial in trials:
        own, (shift, dearer, slower) = means(trial.measures), allowance(len(trial.measures))
        found.append(Objectives(own.quality + shift, own.cost * dearer, own.latency * slower))
    return found


def is_weak(candidate: Trial, trials: Sequence[Trial], floor: float | None, trusted: bool = False) -> bool:
    """Whether a candidate, given the benefit of the doubt, would still miss the floor or be beaten."""
    complete = [trial for trial in trials if trial.status == "complete"]
    *rivals, hope = projections([*complete, candidate.model_copy(update={"status": "dropped"})])
    spread = deviation([*complete, candidate])
    error = spread * math.sqrt(1 / len(candidate.measures) - 1 / len(complete[0].measures))
    hope = hope._replace(quality=hope.quality + (PATIENCE if trusted else OPTIMISM) * error)
    return hope.quality < (floor or 0) or any(beats(rival, hope) for rival in rivals)


def deviation(trials: Sequence[Trial]) -> float:
    """Of all their scores."""
    return float(np.std([score for trial in trials for score in scores(trial.measures)]))
