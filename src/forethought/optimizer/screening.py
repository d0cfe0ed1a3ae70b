"""Judges untried genomes by what the trials so far say of their parts, so that tokens go to the most promising.

A Gaussian process predicts each objective from the choices that two genomes share. A genome's promise is the
hypervolume that it is expected to add to the frontier (Emmerich et al., 2006), for the tokens that it would take.
"""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from forethought.optimizer.frontier import deviation, projections
from forethought.optimizer.journal import Trial
from forethought.optimizer.space import Genome

Array = NDArray[np.float64]

GRID = np.linspace(-3.5, 3.5, 21)  # logarithms of cost and of latency, over the original's
DRAWS = 24
# How far versions are expected to differ: in quality, as a share of the scores' own deviation, and in a logarithm.
QUALITY_RANGE, LOG_RANGE = 0.35, 1.0
MISFIT = 0.15  # of those ranges: what shared choices cannot explain
THRIFT = 0.5  # at 1, twice the tokens must promise twice the gain


def most_promising(
    genomes: Sequence[Genome], knobs: Sequence[str], trials: Sequence[Trial], floor: float | None, seed: int
) -> Genome:
    known, asked = (
        np.array([[g.get(k, 0) for k in knobs] for g in gs]) for gs in ([t.genome for t in trials], genomes)
    )
    weights = np.array([2.0 if knob.endswith((".model", ".strategy")) else 1.0 for knob in knobs])
    within, across = _likeness(known, known, weights), _likeness(asked, known, weights)
    counts = np.array([len(trial.measures) for trial in trials])

    def predict(values: Array, scale: float, noise: Array) -> tuple[Array, Array]:
        solved = np.linalg.solve(within + np.diag(MISFIT**2 + (noise / scale) ** 2), across.T).T
        mean = values.mean() + solved @ (values - values.mean())
        return mean, scale * np.sqrt(np.clip(1 - (solved * across).sum(axis=1), 0, None))

    quality, cost, latency = np.array(projections(trials)).T
    tokens = np.array([fmean([measure.tokens for measure in trial.measures]) for trial in trials])
    cost, latency, tokens = _relative(cost), _relative(latency), _relative(tokens)
    spread = deviation(trials) or 1.0
    draw, noise = np.random.default_rng(seed), 1 / np.sqrt(counts)
    hopes = [
        mean[:, None] + doubt[:, None] * draw.standard_normal(DRAWS)
        for mean, doubt in (
            predict(quality, QUALITY_RANGE * spread, 0.75 * spread * noise),  # less, since the examples are shared
            predict(cost, LOG_RANGE, 0.3 * noise),
            predict(latency, LOG_RANGE, 0.3 * noise),
        )
    ]
    complete = np.array([trial.status == "complete" for trial in trials])
    reached = _surface(quality[complete], cost[complete], latency[complete]).max(axis=0).clip(floor or 0)
    gains = np.array([(_surface(*hope) - reached).clip(0).mean() for hope in zip(*hopes, strict=True)])
    return genomes[int(np.argmax(gains / np.exp(THRIFT * predict(tokens, LOG_RANGE, 0.3 * noise)[0])))]


def _likeness(a: Array, b: Array, weights: Array) -> Array:
    """Mostly a sum over knobs, so that what a choice did in one trial is expected of it in another."""
    distance = (a[:, None] != b[None]) @ weights
    likeness: Array = 0.75 * (1 - distance / weights.sum()) + 0.25 * np.exp(-distance / 3)
    return likeness


def _relative(values: Array) -> Array:
    """Logarithms over the original's value. What is free counts as very cheap."""
    least = values.max() / 1000 or 1.0
    logs = np.log(values.clip(least))
    relative: Array = logs - logs[0]
    return relative


def _surface(quality: Array, cost: Array, latency: Array) -> Array:
    """[point, cost, latency]: the quality that each point offers to someone who allows that much."""
    affordable = (cost[:, None] <= GRID)[:, :, None] & (latency[:, None] <= GRID)[:, None, :]
    return quality[:, None, None] * affordable
