"""Compares the optimiser's search with random search and with plain TPE, at equal budgets of tokens.

Usage: python benchmarks/optimizer_search.py --output benchmarks/results/optimizer_search.json [--seeds 0 9]

The workflow is the real `model-solve`, and the models are simulated (simulated_models.py), so this is cheap. The two
rivals search the same space with the same demonstrations. They score every candidate on all of validation, and reuse
no sample, though they are not charged again for proposing the very same candidate.

At any budget, a search offers its frontier on validation. That is scored on held-out problems, by the hypervolume of
accuracy, log cost and log latency. Run again, it continues with the seeds that the output file lacks.
"""

import argparse
import gc
import json
import math
from contextlib import suppress
from fractions import Fraction
from functools import cache
from pathlib import Path
from statistics import fmean

import optuna
from simulated_models import SIZES, World

from forethought.answers import as_number
from forethought.errors import BudgetSpent
from forethought.loop import Loop
from forethought.optimizer.bench import Bench
from forethought.optimizer.examples import Example, Splits
from forethought.optimizer.frontier import frontier, means
from forethought.optimizer.journal import Journal, Trial
from forethought.optimizer.meter import Meter
from forethought.optimizer.scoring import Evaluator
from forethought.optimizer.search import Search
from forethought.optimizer.space import Space
from forethought.report.statistics import mean_interval
from forethought.settings import Settings
from forethought.strategies.workflow import SHIPPED

WORKFLOW, BASE = SHIPPED["model-solve"], Settings(model="large")
STRATEGIES = (
    "direct",
    "cot",
    {"strategy": "vote", "branches": 5},
    {"strategy": "adaptive", "policy": "beta", "max_branches": 12},
)
TRAIN, VALIDATION, HELD_OUT = 32, 64, 96
BUDGET = 6_000_000  # tokens; it buys a rival 30 to 50 trials
SHARES = {"ours": ("1/6", "1/3"), "random": ("1/3", "1"), "tpe": ("1/3", "1")}  # of it, at which each is scored
MOST_TRIALS = 160
RIVALS = {"random": optuna.samplers.RandomSampler, "tpe": optuna.samplers.TPESampler}
RANGE = 16  # the box of the hypervolume runs from the original's cost and latency divided by this, to multiplied by it


class Memory:
    def __init__(self):
        self._samples = {}

    def samples(self, keys):
        return {key: self._samples[key] for key in keys if key in self._samples}

    def put_sample(self, key, sample):
        self._samples.setdefault(key, sample)


async def is_right(example, output, _):
    return float(output.value is not None and as_number(output.value) == example.fields["gold"])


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

    def __init__(self, seed, loop):
        self.seed, self.loop, self.world = seed, loop, World(seed)
        problems = [self.world.problem(number) for number in range(TRAIN + VALIDATION + HELD_OUT)]
        examples = [Example({"problem": text}, {"gold": gold}) for text, gold in problems]
        self.splits = Splits(examples[:TRAIN], examples[TRAIN:-HELD_OUT], examples[-HELD_OUT:])
        self.space, self.referee = Space(WORKFLOW, BASE, list(SIZES), STRATEGIES), self.bench()
        self.held_out = cache(self.held_out)

    def bench(self):
        evaluator = Evaluator("exact", is_right, 1)
        return Bench(BASE, self.world, Memory(), evaluator, Meter(), "billion parameters × tokens", self.loop, 8)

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

    def ours(self, budget):
        """Its history, and what its demonstrations took. A cap of its own would keep tokens back for a test."""
        bench, journal, history, marks = self.bench(), Journal(fingerprint={}), [], []

        def saved():
            marks.append(bench.meter.spent.tokens)
            history.extend((trial, marks[-1]) for trial in journal.trials[len(history) :])
            if marks[-1] > budget:
                raise BudgetSpent

        with suppress(BudgetSpent):
            Search(
                WORKFLOW, self.space, self.splits, bench, journal, MOST_TRIALS, seed=self.seed, saved=saved
            ).explore()
        return history, marks[1] - marks[0]

    def rival(self, sampler, spent):
        """It starts from the original too. The store only makes this script quicker: every sample is charged."""
        study = optuna.create_study(directions=["maximize", "minimize", "minimize"], sampler=sampler)
        knobs = {knob: range(len(options)) for knob, options in self.space.knobs.items() if len(options) > 1}
        study.enqueue_trial(dict.fromkeys(knobs, 0))
        history, seen = [], {}
        while spent <= BUDGET and len(study.trials) < MOST_TRIALS:
            asked = study.ask()
            genome = {knob: asked.suggest_categorical(knob, options) for knob, options in knobs.items()}
            if (name := self.space.identity(genome)) not in seen:
                attempts = self.referee.run(WORKFLOW, self.space.setups(genome), self.splits.validation)
                seen[name] = [attempt.measure for attempt in attempts]
                spent += sum(measure.tokens for measure in seen[name])
                history.append(
                    (Trial(number=len(history), genome=genome, status="complete", measures=seen[name]), spent)
                )
            study.tell(asked, list(means(seen[name])))
        return history

    def run(self):
        ours, opening = self.ours(BUDGET / 3)
        histories = {"ours": ours} | {name: self.rival(make(seed=self.seed), opening) for name, make in RIVALS.items()}
        return {
            name: {
                "trials in a third": sum(spent <= BUDGET / 3 for _, spent in history),
                "hypervolume": {
                    share: round(self.score(history, BUDGET * Fraction(share)), 4) for share in SHARES[name]
                },
            }
            for name, history in histories.items()
        }


def summarise(seeds):
    """Means over seeds with 95% intervals. Differences are paired by seed."""

    def column(name, share):
        return [seed[name]["hypervolume"][share] for seed in seeds.values()]

    def estimate(values):
        return [round(x, 4) for x in (fmean(values), *(mean_interval(values) or ()))]

    def lead(share, rival, theirs):
        return estimate([a - b for a, b in zip(column("ours", share), column(rival, theirs), strict=True)])

    names = ("ours", *RIVALS)
    return {
        "seeds": len(seeds),
        "trials in a third": {
            name: fmean(seed[name]["trials in a third"] for seed in seeds.values()) for name in names
        },
        "hypervolume": {name: {share: estimate(column(name, share)) for share in SHARES[name]} for name in names},
        "ours minus a rival": {
            f"ours at {share}, {rival} at {theirs}": lead(share, rival, theirs)
            for rival in RIVALS
            for share, theirs in (("1/3", "1/3"), ("1/3", "1"), ("1/6", "1"))
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 9), metavar=("FIRST", "LAST"))
    options = parser.parse_args()
    gc.set_threshold(50_000)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seeds, loop = json.loads(options.output.read_text())["seeds"] if options.output.exists() else {}, Loop()
    for seed in range(options.seeds[0], options.seeds[1] + 1):
        if str(seed) not in seeds:
            seeds[str(seed)] = Contest(seed, loop).run()
            result = {"version": 1, "budget": BUDGET, "summary": summarise(seeds), "seeds": seeds}
            options.output.write_text(json.dumps(result, separators=(",", ":")) + "\n")
    print(json.dumps(summarise(seeds), indent=2))


if __name__ == "__main__":
    main()
