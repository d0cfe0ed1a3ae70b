"""Which trials are on the frontier, and which candidates are too weak to go on with."""

import math
from collections.abc import Sequence
from statistics import fmean, pstdev
from typing import NamedTuple

from forethought.optimizer.bench import Measure
from forethought.optimizer.journal import Trial

SAME_LATENCY = 1.1  # timing is noisy, so being less than this much faster earns no place on the frontier
OPTIMISM = 0.5  # standard errors of quality that a candidate is given the benefit of


class Objectives(NamedTuple):
    quality: float
    cost: float
    latency: float


def scores(measures: Sequence[Measure]) -> list[float]:
    return [measure.score for measure in measures if measure.score is not None]


def means(measures: Sequence[Measure]) -> Objectives:
    """An example that could not be scored is left out of quality, and still counts in cost and latency."""
    quality = fmean(scores(measures) or [0.0])
    return Objectives(quality, fmean(m.cost for m in measures), fmean(m.latency for m in measures))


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


def projected(measures: Sequence[Measure], trials: Sequence[Trial]) -> Objectives:
    """What the whole split would give, allowing for how hard and long its first examples were for complete trials."""
    own = means(measures)
    others = [(means(t.measures), means(t.measures[: len(measures)])) for t in trials if t.status == "complete"]
    if not others:
        return own

    def scale(axis: int) -> float:
        return fmean(whole[axis] / first[axis] if first[axis] else 1.0 for whole, first in others)

    shift = fmean(whole.quality - first.quality for whole, first in others)
    return Objectives(own.quality + shift, own.cost * scale(1), own.latency * scale(2))


def is_weak(measures: Sequence[Measure], trials: Sequence[Trial], floor: float | None) -> bool:
    """Whether a candidate, given the benefit of the doubt, would still miss the floor or be beaten."""
    complete = [trial.measures for trial in trials if trial.status == "complete"]
    spread = fmean(pstdev(scores(whole)) for whole in complete)
    error = spread * math.sqrt(1 / len(measures) - 1 / len(complete[0]))
    hope = projected(measures, trials)
    hope = hope._replace(quality=hope.quality + OPTIMISM * error)
    return hope.quality < (floor or 0) or any(beats(means(whole), hope) for whole in complete)
