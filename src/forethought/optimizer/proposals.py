"""What to try next. It follows from the seed and the trials so far alone, so a resumed search goes on unchanged."""

import random
from collections.abc import Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution

from forethought.optimizer.frontier import Objectives, projected
from forethought.optimizer.journal import Trial
from forethought.optimizer.space import Genome, Space

STARTUP = 6  # trials before the sampler trusts its model
NUDGES = 500  # random changes in search of an untried genome, before the space counts as exhausted


def propose(space: Space, trials: Sequence[Trial], floor: float | None, seed: int) -> Genome | None:
    """An untried genome, or `None` if none is left."""
    draw = random.Random(f"{seed}.{len(trials)}")
    sizes = {knob: len(options) for knob, options in space.knobs.items() if len(options) > 1}
    if not sizes:
        return None
    genome = _sampled(sizes, trials, floor, draw.getrandbits(32))
    tried = {space.identity(trial.genome) for trial in trials}
    for _ in range(NUDGES):
        if space.identity(genome) not in tried:
            return genome
        knob = draw.choice(list(sizes))
        genome[knob] = draw.randrange(sizes[knob])
    return None


def _sampled(sizes: dict[str, int], trials: Sequence[Trial], floor: float | None, seed: int) -> dict[str, int]:
    knobs: dict[str, BaseDistribution] = {knob: CategoricalDistribution(range(size)) for knob, size in sizes.items()}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        directions=["maximize", "minimize", "minimize"],
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=STARTUP),
    )
    points = [projected(trial.measures, trials) for trial in trials]
    worst = Objectives(0, max(point.cost for point in points), max(point.latency for point in points))
    for trial, point in zip(trials, points, strict=True):
        if trial.status == "failed" or point.quality < (floor or 0):
            point = worst._replace(quality=point.quality)  # being cheap is no merit in these
        params = {knob: trial.genome.get(knob, 0) for knob in knobs}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=knobs, values=list(point)))
    return dict(study.ask(knobs).params)
