"""What to try next. It follows from the seed and the trials so far alone, so a resumed search goes on unchanged.

Optuna's multi-objective TPE makes a few proposals. The frontier's neighbours join them, since a change to one step
finds the steps before it in the store. The most promising of all these is tried.

Cheap versions promise much hypervolume for few tokens, and would take nearly every trial of a short search. So in some
trials only quality above the best so far counts.
"""

import random
from collections.abc import Mapping, Sequence

from forethought.optimizer.frontier import Objectives, frontier, means, projections
from forethought.optimizer.journal import Trial
from forethought.optimizer.screening import most_promising
from forethought.optimizer.space import Genome, Space

SAMPLED = 3  # proposals from TPE
CLIMB = 3  # one trial in this many aims above the best quality
LAST_RESORT = 500  # random genomes, before the space counts as exhausted


def propose(space: Space, trials: Sequence[Trial], floor: float | None, seed: int) -> Genome | None:
    """An untried genome, or `None` if none is left."""
    draw = random.Random(f"{seed}.{len(trials)}")
    sizes = {knob: len(options) for knob, options in space.knobs.items() if len(options) > 1}
    tried = {space.identity(trial.genome) for trial in trials}

    def untried(genomes: Sequence[Genome]) -> list[Genome]:
        return [dict(name) for name in dict.fromkeys(map(space.identity, genomes)) if name not in tried]

    if lean := untried([space.leanest]):
        return lean[0]
    if len(trials) % CLIMB == 0:
        floor = max(floor or 0, means(frontier(trials)[0].measures).quality)
    near = [{**t.genome, knob: n} for t in frontier(trials) for knob, size in sizes.items() for n in range(size)]
    pool = untried([*_sampled(sizes, trials, floor, draw.getrandbits(32)), *near]) or untried(
        [{knob: draw.randrange(size) for knob, size in sizes.items()} for _ in range(LAST_RESORT)]
    )
    return most_promising(pool, list(sizes), trials, floor, draw.getrandbits(32)) if pool else None


def _sampled(sizes: Mapping[str, int], trials: Sequence[Trial], floor: float | None, seed: int) -> list[Genome]:
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution

    knobs: dict[str, BaseDistribution] = {knob: CategoricalDistribution(range(size)) for knob, size in sizes.items()}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed)
    study = optuna.create_study(directions=["maximize", "minimize", "minimize"], sampler=sampler)
    points = projections(trials)
    worst = Objectives(0, max(point.cost for point in points), max(point.latency for point in points))
    for trial, point in zip(trials, points, strict=True):
        if trial.status == "failed" or point.quality < (floor or 0):
            point = worst._replace(quality=point.quality)  # being cheap is no merit in these
        params = {knob: trial.genome.get(knob, 0) for knob in knobs}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=knobs, values=list(point)))
    return [study.ask(knobs).params for _ in range(SAMPLED)]
