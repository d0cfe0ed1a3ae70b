"""One seed of the contest between searches: its simulated models and problems, each search, and their score."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import optuna
from simulated_models import SIZES, World

from forethought.answers import as_number
from forethought.errors import BudgetSpent
from forethought.optimizer.bench import Bench
from forethought.optimizer.examples import Example, Splits
from forethought.optimizer.frontier import frontier, means
from forethought.optimizer.journal import Journal, Trial
from forethought.optimizer.meter import Meter
from forethought.optimizer.scoring import Assessment, Evaluator
from forethought.optimizer.search import Search
from forethought.optimizer.space import Space
from forethought.runtime import Runtime
from forethought.settings import Settings
from forethought.store import Store
from forethought.workflows.loading import SHIPPED

WORKFLOW, BASE = SHIPPED["model-solve"], Settings(model="large")
STRATEGIES = (
    "direct",
    "cot",
    {"strategy": "vote", "branches": 5},
    {"strategy": "adaptive", "policy": "beta", "max_branches": 12},
)
TRAIN, VALIDATION, HELD_OUT = 32, 64, 96
MOST_TRIALS = 160
RANGE = 16  # the box of the hypervolume runs from the original's cost and latency divided by this, to multiplied by it


@dataclass(frozen=True)
class Rival:
    kind: str  # "random" or "tpe"
    examples: int = VALIDATION  # that it scores every candidate on
    startup: int = 10  # TPE's random trials
    multivariate: bool = False

    def __str__(self):
        own = f", {self.startup} at random{', multivariate' * self.multivariate}" * (self.kind == "tpe")
        return f"{self.kind}, {self.examples} examples{own}"

    def sampler(self, seed):
        if self.kind == "random":
            return optuna.samplers.RandomSampler(seed=seed)
        return optuna.samplers.TPESampler(seed=seed, n_startup_trials=self.startup, multivariate=self.multivariate)


async def is_right(example, outcome, _):
    value = outcome.output.value
    return Assessment(float(value is not None and as_number(value) == example.fields["gold"]))


def hypervolume(points):
    """The share of the unit cube that lies under some point."""
    volume, points = 0.0, sorted(points, reverse=True)
    for count, (x, _, _) in enumerate(points, 1):
        area = top = 0.0
        for y, z in sorted((point[1:] for point in points[:count]), reverse=True):
            area, top = area + y * max(z - top, 0), max(top, z)
        volume += area * (x - (points[count][0] if count < len(points) else 0))
    return volume


class Contest:
    """One seed: its own models, problems and samples, which every search shares."""

    def __init__(self, seed):
        self.seed, self.world = seed, World(seed)
        problems = [self.world.problem(number) for number in range(TRAIN + VALIDATION + HELD_OUT)]
        examples = [Example({"problem": text}, {"gold": gold}) for text, gold in problems]
        self.splits = Splits(examples[:TRAIN], examples[TRAIN:-HELD_OUT], examples[-HELD_OUT:])
        self.space, self.referee = Space(WORKFLOW, BASE, list(SIZES), STRATEGIES), self.bench()
        self.held_out, self.validated = cache(self.held_out), cache(self.validated)

    def bench(self):
        evaluator = Evaluator("exact", is_right, 1)
        in_memory = Store(Path(__file__).with_name("absent"), create=False)
        runtime = Runtime(BASE, store=lambda _: in_memory, models=lambda *_: self.world)
        return Bench(runtime, evaluator, Meter(), "billion parameters × tokens", 8)

    def validated(self, genome, count):
        attempts = self.referee.run(WORKFLOW, self.space.setups(dict(genome)), self.splits.validation[:count])
        return [attempt.measure for attempt in attempts]

    def held_out(self, genome):
        attempts = self.referee.run(WORKFLOW, self.space.setups(dict(genome)), self.splits.test)
        return means([attempt.measure for attempt in attempts])

    def score(self, history, budget):
        """`history` is each trial, with the tokens that were spent by its end."""
        original = self.held_out(())

        def scaled(ratio):
            return min(max((1 - math.log(ratio, RANGE)) / 2, 0), 1)

        chosen = frontier([trial for trial, spent in history if spent <= budget])
        found = [self.held_out(self.space.identity(trial.genome)) for trial in chosen]
        return hypervolume([(q, scaled(c / original.cost), scaled(t / original.latency)) for q, c, t in found])

    def ours(self, budget, trials=MOST_TRIALS):
        """Its history, and what its demonstrations took. A cap of its own would keep tokens back for a test."""
        bench, journal, history, marks = self.bench(), Journal(fingerprint={}), [], []

        def saved():
            marks.append(bench.meter.spent.tokens)
            history.extend((trial, marks[-1]) for trial in journal.trials[len(history) :])
            if marks[-1] > budget:
                raise BudgetSpent

        with suppress(BudgetSpent), bench.runtime:
            Search(WORKFLOW, self.space, self.splits, bench, journal, trials, seed=self.seed, saved=saved).explore()
        return history, marks[1] - marks[0]

    def rival(self, rival, budget):
        """It starts from the original too, and pays for the same demonstrations and for every sample."""
        study = optuna.create_study(directions=["maximize", "minimize", "minimize"], sampler=rival.sampler(self.seed))
        knobs = {knob: range(len(options)) for knob, options in self.space.knobs.items() if len(options) > 1}
        study.enqueue_trial(dict.fromkeys(knobs, 0))
        history, seen, spent = [], set(), self.ours(budget, trials=1)[1]
        while spent <= budget and len(study.trials) < MOST_TRIALS * VALIDATION // rival.examples:
            asked = study.ask()
            genome = {knob: asked.suggest_categorical(knob, options) for knob, options in knobs.items()}
            measures = self.validated(name := self.space.identity(genome), rival.examples)
            if name not in seen:
                seen.add(name)
                spent += sum(measure.tokens for measure in measures)
                history.append((Trial(number=len(history), genome=genome, status="complete", measures=measures), spent))
            study.tell(asked, list(means(measures)))
        return history
