"""Fitting a linear probe: ridge regression from a chain's pooled hidden states to whether its answer is right."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from forethought.calibration import learners
from forethought.errors import InputError
from forethought.replays.pools import Recorded
from forethought.report.statistics import auroc

FOLDS = 5
PENALTIES = (0.3, 1.0, 3.0, 10.0, 30.0)  # on a linear kernel that is divided by the number of features
# The share of a problem's mean that is taken from its chains' states and labels. At 0 the probe would mostly learn
# which questions are hard. At 1 it would learn nothing of that, and its chances could not be compared across questions.
CENTRING = 0.7
LOGPROB = 0.3  # the spread of the last feature, where all the states together have 1
CONTESTED = 2 * FOLDS  # the fewest problems with both right and wrong chains

Floats = NDArray[np.floating[Any]]


class Chains(NamedTuple):
    """One problem's chains."""

    problem: Recorded
    features: Floats  # [ballots, features]

    @property
    def answered(self) -> list[int]:
        return [place for place, ballot in enumerate(self.problem.ballots) if ballot.value is not None]

    def labels(self, *, gold: bool) -> list[bool]:
        """For each chain that answered: whether it is right, or without gold whether it is in a vote's clear lead."""
        values = [self.problem.ballots[place].value for place in self.answered]
        if gold:
            return [self.problem.is_right(value) for value in values]
        first, second, *_ = *Counter(values).most_common(2), (None, 1), (None, 1)
        return [value == first[0] and first[1] > second[1] for value in values]

    def scored(self, logits: Floats) -> Recorded:
        """The problem with the chance of each chain that answered."""
        pairs = zip(self.problem.ballots, expit(logits.astype(float)).tolist(), strict=True)
        return replace(
            self.problem, ballots=tuple(replace(b, score=chance if b.value else None) for b, chance in pairs)
        )


class ProbeFit(NamedTuple):
    weights: Floats
    bias: float
    gold: bool  # whether gold answers told which chains were right, or the vote did
    penalty: float
    held_out: list[Recorded]  # each problem, scored by a probe that was fitted without it


def fit_probe(problems: Sequence[Chains], *, gold: bool = True) -> ProbeFit:
    """The penalty is the one that ranks held-out problems' chains best. A logistic curve makes the scores chances."""
    problems = [each for each in problems if each.answered]
    labels = [np.array(each.labels(gold=gold), np.float32) for each in problems]
    contested = [number for number, own in enumerate(labels) if own.min() < own.max()]
    if len(contested) < CONTESTED:
        raise InputError(
            f"A probe needs at least {CONTESTED} problems with both right and wrong chains, and there are "
            f"{len(contested)}. Give it more problems, or more --branches."
        )
    owners = np.repeat(np.arange(len(problems)), [len(own) for own in labels])
    rows, right = (
        np.concatenate([each.features[each.answered] for each in problems], dtype=np.float32),
        np.concatenate(labels),
    )
    rows -= (centre := rows.mean(axis=0))
    targets = right - right.mean()
    for number in range(len(problems)):
        own = owners == number
        rows[own] -= CENTRING * rows[own].mean(axis=0)
        targets[own] -= CENTRING * targets[own].mean()
    scale = np.maximum(rows.std(axis=0), 1e-9) * np.sqrt(rows.shape[1])
    scale[-1] /= LOGPROB * np.sqrt(rows.shape[1])
    rows /= scale
    kernel = rows @ rows.T

    def weights(used: NDArray[np.bool_], penalties: Sequence[float]) -> Floats:
        part, identity = kernel[np.ix_(used, used)], np.eye(used.sum(), dtype=np.float32)
        duals = np.zeros((len(penalties), len(rows)), np.float32)
        duals[:, used] = [np.linalg.solve(part + penalty * identity, targets[used]) for penalty in penalties]
        found: Floats = duals @ rows / scale
        return found

    # The contested problems are dealt out first, so that every fold has some.
    order = contested + sorted(set(range(len(problems))) - set(contested))
    folds = np.argsort(order) % FOLDS
    fitted = [weights(folds[owners] != fold, PENALTIES) for fold in range(FOLDS)]
    scores = [fitted[fold] @ (each.features - centre).T for each, fold in zip(problems, folds, strict=True)]
    answered = [own[:, each.answered] for own, each in zip(scores, problems, strict=True)]
    ranking = [[auroc(row.tolist(), labels[n].astype(bool).tolist()) or 0.0 for row in answered[n]] for n in contested]
    best = int(np.mean(ranking, axis=0).argmax())

    curve = learners.logistic(np.concatenate([own[best] for own in answered])[:, None], ["score"], right.astype(float))
    slope = max(curve.weights.get("score", 0.0), 0.0)
    bias = curve.bias if slope else learners.constant(right.astype(float)).bias
    final = slope * weights(np.ones(len(rows), bool), [PENALTIES[best]])[0].astype(float)
    held_out = [each.scored(slope * own[best] + bias) for each, own in zip(problems, scores, strict=True)]
    return ProbeFit(final, float(bias - final @ centre), gold, PENALTIES[best], held_out)
