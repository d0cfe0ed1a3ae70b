"""Fitting with scikit-learn and SciPy. What comes out is plain data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn import config_context
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

from forethought.calibration.examples import Floats, Integers
from forethought.policies.predictors import Fork, Isotonic, Logistic, Trees, logit

INNER_FOLDS = 5
MOST_TREES = 30


def constant(rates: Floats) -> Logistic:
    return Logistic(bias=logit((rates.sum() + 0.5) / (len(rates) + 1)))


def logistic(columns: Floats, names: Sequence[str], rates: Floats, penalty: float = 1.0) -> Logistic:
    """A rate is a soft label: its row counts as right and as wrong, in proportion."""
    if not names or rates.max() == 0 or rates.min() == 1:
        return constant(rates)
    scaler = StandardScaler().fit(columns)
    rows, outcomes = np.tile(scaler.transform(columns), (2, 1)), np.repeat([1, 0], len(rates))
    model = LogisticRegression(C=1 / penalty, max_iter=1000).fit(rows, outcomes, np.concatenate([rates, 1 - rates]))
    weights = model.coef_[0] / scaler.scale_
    return Logistic(bias=model.intercept_[0] - weights @ scaler.mean_, weights=dict(zip(names, weights, strict=True)))


def ridge(columns: Floats, rates: Floats, penalty: float) -> Floats:
    """The first Newton step of `logistic`, up to a factor. It is enough to rank by, and far quicker."""
    scale = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1)
    rows = (columns - columns.mean(axis=0)) / scale
    slopes = np.linalg.solve(rows.T @ rows + 4 * penalty * np.eye(len(scale)), rows.T @ (rates - rates.mean()))
    return np.array(slopes / scale)


def shares(columns: Floats, right: Floats, owners: Integers) -> Floats:
    """Coefficients such that, weighing each row by exp(row · them), most of each owner's weight is on its right rows.

    This is a conditional logit, which compares a question's samples with each other only. A fit over all samples
    would learn that long ones are wrong, because hard questions have them.
    """
    scaler = StandardScaler().fit(columns)
    rows = scaler.transform(columns)

    def loss(slopes: Floats) -> tuple[float, Floats]:
        weights = np.exp(np.clip(rows @ slopes, -50, 50))
        whole, won = np.bincount(owners, weights), np.bincount(owners, weights * right)
        pull = weights * (1 / whole[owners] - right / won[owners])
        return np.log(whole / won).sum() + slopes @ slopes / 2, pull @ rows + slopes

    found: Floats = minimize(loss, np.zeros(rows.shape[1]), jac=True).x / scaler.scale_
    return found


def isotonic(column: Floats, name: str, rates: Floats, increasing: bool) -> Isotonic:
    model = IsotonicRegression(y_min=0.01, y_max=0.99, increasing=increasing).fit(column, rates)
    return Isotonic(feature=name, knots=tuple(zip(model.X_thresholds_, model.y_thresholds_, strict=True)))


def probe(hidden: Floats, rates: Floats) -> Logistic:
    """Ridge regression finds the direction. A logistic curve over its held-out scores makes them chances.

    A hidden state usually has more numbers than there are problems, so scores on the training problems prove nothing.
    """
    scaler = StandardScaler().fit(hidden)
    states, target = scaler.transform(hidden), rates - rates.mean()
    found = RidgeCV(hidden.shape[1] * np.logspace(-3, 3, 13)).fit(states, target)
    held_out = cross_val_predict(Ridge(found.alpha_, fit_intercept=False), states, target, cv=_folds(rates))
    bias, slope = _curve(held_out, rates)
    weights = slope * found.coef_ / scaler.scale_
    return Logistic(bias=bias - weights @ scaler.mean_, hidden=tuple(weights) if slope else ())


def trees(columns: Floats, names: Sequence[str], targets: Floats, *, chances: bool) -> Trees:
    """Shallow boosted trees, as many as help on held-out problems.

    They predict the targets themselves or, with `chances`, their logit, through a curve as in `probe`.
    """
    leaf = min(max(len(targets) // 8, 2), 20)
    model = GradientBoostingRegressor(
        n_estimators=MOST_TREES,
        learning_rate=0.2,
        min_samples_leaf=leaf,
        max_features=0.5,
        init="zero",
        random_state=0,
    )
    centred, held_out = targets - targets.mean(), np.empty((MOST_TREES, len(targets)))
    with config_context(skip_parameter_validation=True):  # it would be repeated for each tree, and is slow
        for training, rows in _folds(targets, 3).split(columns):
            held_out[:, rows] = list(model.fit(columns[training], centred[training]).staged_predict(columns[rows]))
    best = int(((held_out - centred) ** 2).sum(axis=1).argmin())
    bias, slope = _curve(held_out[best], targets) if chances else (targets.mean(), 1.0)
    fitted = model.set_params(n_estimators=best + 1).fit(columns, centred).estimators_[:, 0] if slope else ()
    return Trees(trees=(bias, *(_node(tree.tree_, 0, names, slope * model.learning_rate) for tree in fitted)))


def _node(tree: Any, place: int, names: Sequence[str], scale: float) -> Fork | float:
    if tree.children_left[place] < 0:
        return float(scale * tree.value[place].item())
    at_most, above = (_node(tree, side[place], names, scale) for side in (tree.children_left, tree.children_right))
    return Fork(feature=names[tree.feature[place]], threshold=tree.threshold[place], at_most=at_most, above=above)


def _folds(targets: Floats, count: int = INNER_FOLDS) -> KFold:
    return KFold(min(count, len(targets)), shuffle=True, random_state=0)


def _curve(scores: Floats, rates: Floats) -> tuple[float, float]:
    """The bias and slope that turn held-out scores into a logit. The slope is 0 if they predict nothing."""
    curve = logistic(scores[:, None], ["score"], rates)
    return (curve.bias, slope) if (slope := curve.weights.get("score", 0)) > 0 else (constant(rates).bias, 0.0)
