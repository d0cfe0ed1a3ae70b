"""Each signal and each allocator, scored on problems that it was not fitted on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from forethought.calibration import statistics
from forethought.calibration.examples import Examples, Floats, Integers, Mask
from forethought.calibration.fitting import LINEAR_PENALTY, Recipe, fit_examples
from forethought.calibration.learners import ridge
from forethought.calibration.statistics import Data, auroc, brier, mean, reliability, sums
from forethought.policies.allocation import Heuristic
from forethought.policies.ballots import Allocator, Prior
from forethought.policies.features import LENGTH
from forethought.report.statistics import spearman

Fold = tuple[Examples, Mask]  # the problems to fit on, and the rows of the reported ones that this fit predicts


@dataclass(frozen=True)
class Predictions:
    """One allocator's, for each reported problem."""

    allocators: Sequence[Allocator]  # one for each split
    priors: Sequence[Prior]
    scores: Floats  # higher is easier
    folds: Integers

    @property
    def chances(self) -> Floats | None:
        return None if any(prior.success is None for prior in self.priors) else self.scores

    def counts(self, most: int) -> Integers:
        return np.minimum([prior.branches or 1 for prior in self.priors], most)


def predict(allocators: Sequence[Allocator], folds: Integers, examples: Examples) -> Predictions:
    """Through the code that runs live."""
    priors = [allocators[fold].prior(p.question, p.prefill) for fold, p in zip(folds, examples.problems, strict=True)]
    if isinstance(heuristic := allocators[0], Heuristic):
        scores = [-heuristic.difficulty(problem.prefill.signals) for problem in examples.problems]
    elif any(prior.success is None for prior in priors):
        scores = [-float(prior.branches or 1) for prior in priors]
    else:
        scores = [prior.success or 0.0 for prior in priors]
    return Predictions(allocators, priors, np.array(scores), folds)


def held_out(
    examples: Examples, splits: Iterable[Fold], methods: Sequence[str], recipe: Recipe, trusting: str
) -> dict[str, Predictions]:
    """Only the method called `trusting` also learns to trust ballots, which takes five more fits a split."""
    folds = np.zeros(len(examples), dtype=np.int64)
    fitted: dict[str, list[Allocator]] = {method: [] for method in methods}
    for number, (training, rows) in enumerate(splits):
        folds[rows] = number
        for method in methods:
            fitted[method].append(fit_examples(training, method, recipe, ballots=method == trusting))
    return {method: predict(allocators, folds, examples) for method, allocators in fitted.items()}


def signal_rows(examples: Examples) -> list[Data]:
    """Nothing is fitted here, so an AUROC under 1/2 marks a signal that is higher on harder problems."""
    needed = np.nan_to_num(examples.voted.needed, nan=examples.most + 1)
    rows: list[Data] = [
        {
            "name": name,
            "auroc": auroc(column, examples.rates).to_dict(),
            "spearman_success": _correlation(column, examples.rates),
            "spearman_needed": _correlation(column[examples.complete], needed),
            "curve": reliability(column, examples.rates),
        }
        for name, column in zip(examples.names, examples.features.T, strict=True)
    ]
    return sorted(rows, key=lambda row: -abs(0 if row["auroc"]["value"] is None else row["auroc"]["value"] - 0.5))


def feature_rows(examples: Examples, splits: Sequence[Fold], recipe: Recipe) -> list[Data]:
    """The held-out AUROC that each feature adds to a linear fit.

    Near copies each add nothing to the others, so what it adds to the question's length alone is also given.
    """
    names, folds = recipe.chosen(splits[0][0].names), np.zeros(len(examples), dtype=np.int64)
    for number, (_, rows) in enumerate(splits):
        folds[rows] = number

    @cache
    def ranking(*used: str) -> statistics.Statistic:
        scores = np.zeros(len(examples))
        for training, rows in splits:
            scores[rows] = examples.columns(used)[rows] @ ridge(training.columns(used), training.rates, LINEAR_PENALTY)
        return auroc(scores, examples.rates, folds)

    def added(name: str, rest: Sequence[str]) -> Data:
        rest = sorted({*rest} - {name})
        return (ranking(*sorted([*rest, name])) - ranking(*rest)).cross_validated(len(splits)).to_dict()

    table: list[Data] = [
        {"name": name, "auroc_added": added(name, names), "auroc_over_length": added(name, [LENGTH])} for name in names
    ]
    return sorted(table, key=lambda row: -(row["auroc_added"]["value"] or 0))


def _correlation(xs: Floats, ys: Floats) -> Data:
    value, interval = spearman(xs.tolist(), ys.tolist()) or (None, None)
    return {"value": value, "interval": list(interval) if interval and len(xs) >= statistics.FEWEST else None}


def allocator_rows(examples: Examples, predictions: Mapping[str, Predictions]) -> list[Data]:
    rates, control, voted, rows = examples.rates, predictions["length"], examples.voted, []
    by_length, votes = auroc(control.scores, rates, control.folds), voted.with_failures(voted.votes)
    costs = voted.with_failures(voted.tokens if voted.tokens.all() else np.ones(len(voted)))  # of one sample
    for name, predicted in predictions.items():
        # Everything is ranked within the same folds, so that the differences are paired.
        ranking, chances = auroc(predicted.scores, rates, control.folds), predicted.chances
        counts = predicted.counts(examples.most)[examples.complete]
        fits, every = len(predicted.allocators), np.pad(counts, (0, len(voted.failures)), constant_values=1)
        rows.append(
            {
                "name": name,
                "auroc": ranking.cross_validated(fits).to_dict(),
                "auroc_over_length": (ranking - by_length).cross_validated(len(control.allocators)).to_dict(),
                "brier": None if chances is None else mean(brier(chances, rates), share=True).to_dict(),
                "curve": None if chances is None else reliability(chances, rates),
                "mean_branches": float(counts.mean()),
                "mean_tokens": float((voted.tokens * counts).mean()) if voted.tokens.all() else None,
                "accuracy": mean(votes[np.arange(len(votes)), every - 1], share=True).to_dict(),
                "gain_over_fixed": statistics.gain(votes, costs, every).cross_validated(fits).to_dict(),
            }
        )
    return rows


def fixed_rows(examples: Examples) -> list[Data]:
    voted = examples.voted
    return [
        {
            "branches": count,
            "mean_tokens": float(voted.tokens.mean() * count) if voted.tokens.all() else None,
            "accuracy": mean(accuracy, share=True).to_dict(),
        }
        for count, accuracy in enumerate(voted.with_failures(voted.votes).T, 1)
    ]


def ballot_rows(examples: Examples, predicted: Predictions) -> list[Data]:
    """For each kind of sample, how well the trust in a finished one tells right from wrong."""
    by_kind: dict[str, list[tuple[float, bool, int]]] = {}
    for row, (problem, prior) in enumerate(zip(examples.problems, predicted.priors, strict=True)):
        appraise = predicted.allocators[predicted.folds[row]].appraise
        for ballot in problem.ballots:
            if ballot.value is not None and (chance := appraise(ballot, prior).trust) is not None:
                by_kind.setdefault(ballot.kind, []).append((chance, problem.is_right(ballot.value), row))
    rows = []
    for kind, ballots in by_kind.items():
        chances, right, owners = np.array(ballots).T
        present, problems = np.unique(owners.astype(int), return_inverse=True)
        errors, sizes = sums(problems, brier(chances, right)), sums(problems)
        ranking = auroc(chances, right, predicted.folds[present][problems], problems)
        rows.append(
            {
                "name": kind,
                "samples": len(ballots),
                "auroc": ranking.cross_validated(len(predicted.allocators)).to_dict(),
                "brier": statistics.ratio(errors, sizes, share=True).to_dict(),
                "curve": reliability(chances, right, problems),
            }
        )
    return rows
