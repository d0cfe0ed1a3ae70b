"""Estimators and their 95% intervals. SciPy is not used, since the slim install lacks it."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

Interval = tuple[float, float]

Z = NormalDist().inv_cdf(0.975)


def wilson(successes: float, trials: int) -> Interval:
    """Wilson's score interval for a proportion. It keeps its width at 0% and at 100%."""
    centre = successes + Z**2 / 2
    half = Z * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4)
    low, high = (centre - half) / (trials + Z**2), (centre + half) / (trials + Z**2)
    return (low if successes else 0.0, high if successes < trials else 1.0)


def tango(wins: int, losses: int, pairs: int) -> Interval:
    """Tango's (1998) score interval for a difference of paired proportions, `(wins - losses) / pairs`.

    Unlike the Wald interval it keeps its width when no pair is discordant, and stays within -1 and 1.
    """

    def accepted(difference: float) -> bool:
        # The likeliest chance of a loss, given this difference, is the root of a quadratic.
        linear = (2 * pairs - wins + losses) * difference - wins - losses
        constant = -losses * difference * (1 - difference)
        loss = (math.sqrt(max(linear**2 - 8 * pairs * constant, 0)) - linear) / (4 * pairs)
        variance = pairs * (2 * loss + difference * (1 - difference))
        return (wins - losses - pairs * difference) ** 2 <= Z**2 * variance

    observed = (wins - losses) / pairs
    return _edge(accepted, observed, -1.0), _edge(accepted, observed, 1.0)


def _edge(accepted: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(50):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if accepted(middle) else (inside, middle)
    return inside


def mcnemar(wins: int, losses: int) -> float:
    """The exact two-sided p-value of McNemar's test: a sign test on the discordant pairs."""
    if abs(wins - losses) <= 1:
        return 1.0
    pairs = wins + losses
    scale = math.lgamma(pairs + 1) - pairs * math.log(2)
    tail = (scale - math.lgamma(k + 1) - math.lgamma(pairs - k + 1) for k in range(min(wins, losses) + 1))
    return 2 * math.fsum(map(math.exp, tail))


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Student's interval for a mean; `None` for fewer than two values."""
    if (count := len(values)) < 2:
        return None
    mean, half = np.mean(values), _student(count - 1) * np.std(values, ddof=1) / math.sqrt(count)
    return float(mean - half), float(mean + half)


@cache
def _student(freedom: int) -> float:
    """The 97.5th percentile of Student's t."""
    from mpmath import betainc, findroot

    return float(findroot(lambda t: betainc(0.5, freedom / 2, 0, t**2 / (freedom + t**2), regularized=True) - 0.95, 2))


def pass_at(k: int, correct: int, samples: int) -> float:
    """The chance that `k` of the samples, drawn without replacement, hold a correct one (Chen et al., 2021)."""
    return 1 - math.comb(samples - correct, k) / math.comb(samples, k)


def majority_at(k: int, groups: Sequence[str | None], correct: Sequence[bool]) -> float:
    """The share of right votes among disjoint votes of `k` consecutive samples.

    Each is a vote of `k` as a strategy holds it: `None` abstains, and a tie goes to the answer that came first.
    """
    starts = range(0, len(groups) - k + 1, k)
    right = 0
    for start in starts:
        if ballots := [group for group in groups[start : start + k] if group is not None]:
            winner = ballots[0] if k <= 2 else Counter(ballots).most_common(1)[0][0]
            right += correct[groups.index(winner, start)]
    return right / len(starts)


def spearman(xs: Sequence[float], ys: Sequence[float]) -> tuple[float, Interval | None] | None:
    """Rank correlation, with Bonett and Wright's (2000) interval; `None` where either side is constant."""
    if len(set(xs)) < 2 or len(set(ys)) < 2:
        return None
    rho = float(np.corrcoef(_ranks(xs), _ranks(ys))[0, 1])
    if len(xs) < 4 or math.isclose(abs(rho), 1):
        return rho, None
    half = Z * math.sqrt((1 + rho**2 / 2) / (len(xs) - 3))
    return rho, (math.tanh(math.atanh(rho) - half), math.tanh(math.atanh(rho) + half))


def auroc(scores: Sequence[float], outcomes: Sequence[bool]) -> float | None:
    """The chance that a success scores above a failure, ties counting half; `None` without both."""
    successes, failures = sum(outcomes), len(outcomes) - sum(outcomes)
    if not successes or not failures:
        return None
    return float(_ranks(scores) @ outcomes - successes * (successes + 1) / 2) / (successes * failures)


def _ranks(values: ArrayLike) -> NDArray[np.float64]:
    """From 1. Equal values share the mean of their ranks."""
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.array(counts.cumsum() - (counts - 1) / 2)[levels]


def quantile(values: Sequence[float], share: float) -> float:
    return float(np.quantile(values, share))
