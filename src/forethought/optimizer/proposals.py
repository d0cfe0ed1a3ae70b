"""What to try next. Without caps it follows from the seed and the trials so far, so a resumed search goes on unchanged.

A search opens with the versions most likely to be the frontier's ends, such as the leanest and a wide vote. Later on,
Optuna's multi-objective TPE makes a few proposals. The frontier's neighbours join them, since a change to one step
finds the steps before it in the store. The most promising of all these is tried.
"""

import random
from collections.abc import Callable, Mapping, Sequence

from forethought.optimizer.frontier import Objectives, frontier, projections
from forethought.optimizer.journal import Trial
from forethought.optimizer.screening import most_promising
from forethought.optimizer.space import Genome, Space

SAMPLED = 3  # proposals from TPE
LAST_RESORT = 500  # random genomes, before the space counts as exhausted


def opening(space: Space, trials: Sequence[Trial]) -> Genome | None:
    """The workflow without its optional steps, with all the truths, and the best so far with votes. Then `None`."""
    tried, genomes = {space.identity(trial.genome) for trial in trials}, [space.leanest, space.taught]
    if not any(knob in trial.genome for trial in trials for knob in space.surest):
        genomes.append({**frontier(trials)[0].genome, **space.surest})
    return next((dict(name) for name in map(space.identity, genomes) if name not in tried), None)


def propose(
    space: Space, trials: Sequence[Trial], floor: float | None, seed: int, fits: Callable[[Genome], bool]
) -> Genome | None:
    """An untried genome for after the opening, if possible one that fits the caps, or `None` if none is left."""
    draw = random.Random(f"{seed}.{len(trials)}")
    sizes = {knob: len(options) for knob, options in space.knobs.items() if len(options) > 1}
    tried = {space.identity(trial.genome) for trial in trials}

    def untried(genomes: Sequence[Genome]) -> list[Genome]:
        return [dict(name) for name in dict.fromkeys(map(space.identity, genomes)) if name not in tried]

    near = [{**t.genome, knob: n} for t in frontier(trials) for knob, size in sizes.items() for n in range(size)]
    pool = untried([*_sampled(sizes, trials, floor, draw.getrandbits(32)), *near]) or untried(
        [{knob: draw.randrange(size) for knob, size in sizes.items()} for _ in range(LAST_RESORT)]
    )
    pool = list(filter(fits, pool)) or pool
    return most_promising(pool, list(sizes), trials, floor, draw.getrandbits(32)) if pool else None


def _sampled(sizes: Mapping[str, int], trials: Sequence[Trial], floor: float | None, seed: int) -> list[Genome]:
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution

    knobs: dict[str, BaseDistribution] = {knob: CategoricalDistribution(range(size)) for knob, size in sizes.items()}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed)  # random for 10 trials, harmlessly: docs/results/optimizer.md
    study = optuna.create_study(directions=["maximize", "minimize", "minimize"], sampler=sampler)
    points = projections(trials)
    worst = Objectives(0, max(point.cost for point in points), max(point.latency for point in points))
    for trial, point in zip(trials, points, strict=True):
        if trial.status == "failed" or point.quality < (floor or 0):
            point = worst._replace(quality=point.quality)  # being cheap is no merit in these
        params = {knob: trial.genome.get(knob, 0) for knob in knobs}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=knobs, values=list(point)))
    return [study.ask(knobs).params for _ in range(SAMPLED)]
