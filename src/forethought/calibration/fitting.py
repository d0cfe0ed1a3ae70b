"""From recorded problems to an allocator: a success rate, a count of branches, and how far to trust a sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from forethought.calibration import learners
from forethought.calibration.ballots import fit_trust, fit_weights
from forethought.calibration.examples import Examples, Floats, examples_of, identity
from forethought.calibration.statistics import auroc, band_edges
from forethought.errors import InputError, suggest
from forethought.policies.features import LENGTH
from forethought.policies.fitted import Fitted
from forethought.policies.predictors import RISK, SHRINKAGE, Bands, Counting, Hoeffding, Logistic, Needed, Predictor
from forethought.replays.pools import Recorded

CONTROLS = ("constant", "length")
METHODS = (*CONTROLS, "single", "isotonic", "linear", "trees", "trees-n", "probe")

FEWEST = 4  # problems from which anything but a constant is learnt
BANDS, BAND_SIZE = 5, 30  # at most, and problems at least
LINEAR_PENALTY = 10.0  # many of the signals are near copies of each other


@dataclass(frozen=True, slots=True)
class Recipe:
    feature: str | None = None  # for single and isotonic; otherwise the best signal on the training problems
    risk: float = RISK
    shrinkage: float = SHRINKAGE
    mean_branches: float | None = None  # share out this budget, in place of Hoeffding's bound
    seed: int = 0
    features: tuple[str, ...] = ()  # the only ones to fit on, as names or patterns with *

    def chosen(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if any(name == each or fnmatchcase(name, each) for each in self.features or "*")]

    def __post_init__(self) -> None:
        if not 0 < self.risk < 1:
            raise InputError(f"risk cannot be {self.risk}: it should lie between 0 and 1.")
        if not 0 <= self.shrinkage < 1:
            raise InputError(f"shrinkage cannot be {self.shrinkage}: it should be at least 0 and less than 1.")
        if self.mean_branches is not None and not 1 <= self.mean_branches < math.inf:
            raise InputError(f"mean_branches cannot be {self.mean_branches}: it should be at least 1.")
        if self.seed < 0:
            raise InputError(f"seed cannot be {self.seed}: it should be at least 0.")


def fit(problems: Sequence[Recorded], method: str, recipe: Recipe | None = None) -> Fitted:
    recipe = recipe or Recipe()
    return fit_examples(examples_of(problems, seed=recipe.seed), method, recipe)


def fit_examples(examples: Examples, method: str, recipe: Recipe, *, ballots: bool = True) -> Fitted:
    require(examples, method, recipe)
    success = _success(examples, method, recipe)
    # What is fitted on top of the success rate must see it as it will be on new problems.
    chances = _held_out(examples, method, recipe, success) if ballots or recipe.mean_branches else np.zeros(0)
    return Fitted(
        method=method,
        success=success,
        branches=_counting(examples, method, recipe, chances),
        ballots=fit_trust(examples.problems, chances.tolist()) if ballots else {},
        votes=fit_weights(examples.problems) if ballots else {},
        fitted_on=tuple(sorted(set(map(identity, examples.problems)))),
    )


def require(examples: Examples, method: str, recipe: Recipe) -> None:
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. {suggest(method, METHODS)}")
    unknown = [each for each in recipe.features if not Recipe(features=(each,)).chosen(examples.names)]
    if name := next(iter(unknown), None) or (recipe.feature not in examples.names and recipe.feature):
        raise InputError(f"Unknown feature {name!r}. {suggest(name, examples.names)}")
    if lack := lacks(examples, method, recipe):
        raise InputError(f"Method {method} needs {lack}. Choose another --method, or record them with `signals`.")


def lacks(examples: Examples, method: str, recipe: Recipe) -> str | None:
    """What the method needs and these problems do not all have."""
    if method == "probe" and not examples.hidden.size:
        return "hidden states"
    return (
        "signals"
        if method in ("single", "isotonic") and not (recipe.chosen(examples.signals) or recipe.feature)
        else None
    )


def _success(examples: Examples, method: str, recipe: Recipe) -> Predictor:
    rates, names = examples.rates, recipe.chosen(examples.names)
    if method == "constant" or len(examples) < FEWEST or np.ptp(rates) == 0:
        return learners.constant(rates)
    if method == "length":
        return learners.logistic(examples.columns([LENGTH]), [LENGTH], rates)
    if method == "linear":
        return learners.logistic(examples.columns(names), names, rates, LINEAR_PENALTY)
    if method == "probe":
        return learners.probe(examples.hidden, rates)
    if method in ("trees", "trees-n"):
        return learners.trees(examples.columns(names), names, rates, chances=True)
    candidates = [recipe.feature] if recipe.feature else recipe.chosen(examples.signals)
    leans = {name: auroc(examples.columns([name])[:, 0], rates).value - 0.5 for name in candidates}
    best = max(leans, key=lambda name: abs(leans[name]))
    if method == "single":
        return learners.logistic(examples.columns([best]), [best], rates)
    return learners.isotonic(examples.columns([best])[:, 0], best, rates, leans[best] > 0)


def _held_out(examples: Examples, method: str, recipe: Recipe, whole: Predictor) -> Floats:
    """Each problem's predicted success rate, from a fit that did not see it."""
    if isinstance(whole, Logistic) and not (whole.weights or whole.hidden):
        return np.full(len(examples), whole({}))
    chances = np.zeros(len(examples))
    for training, rows in examples.splits(learners.INNER_FOLDS, recipe.seed):
        predict = _success(training, method, recipe)
        known = zip(examples.features[rows].tolist(), examples.hidden[rows].tolist(), strict=True)
        chances[rows] = [predict(dict(zip(examples.names, row, strict=True)), hidden) for row, hidden in known]
    return chances


def _counting(examples: Examples, method: str, recipe: Recipe, chances: Floats) -> Counting:
    voted = examples.voted
    if method == "trees-n" and len(voted) >= FEWEST:
        needed = np.log(np.nan_to_num(voted.needed, nan=voted.most))
        names = recipe.chosen(voted.names)
        return Needed(trees=learners.trees(voted.columns(names), names, needed, chances=False))
    if recipe.mean_branches and len(voted):
        return _bands(chances[examples.complete], voted.votes, recipe.mean_branches)
    return Hoeffding(risk=recipe.risk, shrinkage=recipe.shrinkage)


def _bands(chances: Floats, votes: Floats, mean_branches: float) -> Bands:
    """Start every band at one branch, then keep taking the step that gains most for each branch that it adds."""
    edges = band_edges(chances, min(max(len(chances) // BAND_SIZE, 1), BANDS))
    bands = np.searchsorted(edges, chances, side="right")
    sizes = np.bincount(bands)
    accuracy = np.array([votes[bands == band].mean(axis=0) for band in range(len(sizes))])
    counts, options = np.ones(len(sizes), dtype=int), np.arange(1, votes.shape[1] + 1)
    while True:
        added = options - counts[:, None]
        allowed = (added > 0) & (added * sizes[:, None] <= mean_branches * len(chances) - counts @ sizes)
        gained = accuracy - np.take_along_axis(accuracy, counts[:, None] - 1, axis=1)
        worth = np.where(allowed, gained / np.maximum(added, 1), 0)
        if worth.max() <= 0:
            return Bands(edges=tuple(edges), counts=tuple(counts.tolist()))
        band, option = np.unravel_index(worth.argmax(), worth.shape)
        counts[band] = options[option]
