"""Which versions a short search spends its trials on."""

import pytest

from forethought.optimizer.bench import Measure
from forethought.optimizer.journal import Trial
from forethought.optimizer.proposals import propose
from forethought.optimizer.space import Space
from forethought.settings import Settings
from forethought.strategies.workflow import SHIPPED

SPACE = Space(SHIPPED["model-solve"], Settings(model="strong"), ["cheap"])


def tried(number, genome):
    """The cheap model is far worse. A vote is better, and five times as dear."""
    steps = SPACE.setups(genome)
    cheap, votes = is_cheap(genome), steps["solve"].settings.get("strategy") in ("vote", "adaptive")
    right = (4 if cheap else 10) + 3 * votes
    tokens = 300 * (5 if votes else 1) + 400 * (not steps["model"].skip)
    spent = {"cost": tokens / (5 if cheap else 1), "latency": tokens / (200 if cheap else 100), "tokens": tokens}
    measures = [Measure(score=float(n < right), **spent) for n in range(20)]
    return Trial(number=number, genome=genome, status="complete", measures=measures)


def is_cheap(genome):
    return SPACE.setups(genome)["solve"].settings.get("model") == "cheap"


@pytest.mark.parametrize("seed", range(3))
def test_a_model_known_to_be_weak_is_still_explored_but_never_in_a_trial_that_aims_for_quality(seed):
    trials = [tried(0, {})]
    while len(trials) < 20:
        trials.append(tried(len(trials), propose(SPACE, trials, None, seed)))
    cheap = [is_cheap(trial.genome) for trial in trials]
    assert any(cheap[6:])
    assert not any(cheap[6::3])
