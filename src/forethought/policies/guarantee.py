"""Learn-then-test (Angelopoulos et al., 2021): from which probability on can answers be given at an error rate?"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from forethought.errors import InputError

CANDIDATES = 50  # thresholds, at evenly spaced ranks among the tuning answers
FEWEST = 40  # problems, for any calibration

Outcomes = Sequence[tuple[float, bool]]  # each answer's probability, and whether it was right


class Accepted(NamedTuple):
    """The answers at or above a threshold."""

    threshold: float
    answered: int
    wrong: int

    def p_value(self, rate: float) -> float:
        """The chance of so few wrong answers, if their true share were `rate`."""
        n, ways = self.answered, math.lgamma(self.answered + 1)
        return math.fsum(
            math.exp(
                ways - math.lgamma(k + 1) - math.lgamma(n - k + 1) + k * math.log(rate) + (n - k) * math.log1p(-rate)
            )
            for k in range(self.wrong + 1)
        )


def accepted(outcomes: Outcomes, threshold: float) -> Accepted:
    kept = [right for chance, right in outcomes if chance >= threshold]
    return Accepted(threshold, len(kept), len(kept) - sum(kept))


def require_enough(held_out: int, rate: float, confidence: float) -> None:
    """Refuse a number of answers that could not show the error rate, even if all were right."""
    if held_out < (needed := math.ceil(min(math.log1p(-confidence) / math.log1p(-rate), 1e18))):
        raise InputError(
            f"Showing {_claim(rate, confidence)} needs at least {needed:,} held-out answers, even if all are right, "
            f"and there are {held_out:,}. Half are held out, so calibrate on {max(2 * needed, FEWEST):,} labelled "
            "problems or more."
        )


def _claim(rate: float, confidence: float) -> str:
    return f"at most {100 * rate:g}% errors at {100 * confidence:g}% confidence"


def certify(tuning: Outcomes, held_out: Outcomes, rate: float, confidence: float) -> Accepted:
    """The lowest threshold that passes, with the held-out answers that it accepts. An `InputError` if none does.

    The tuning answers choose the thresholds, and the one to start from. From there on down each is tested on the
    held-out answers, until one fails. The order is fixed before those are seen, so no correction is needed.
    """
    require_enough(len(held_out), rate, confidence)
    chances = sorted((chance for chance, _ in tuning), reverse=True)
    ranks = {(len(chances) - 1) * step // CANDIDATES for step in range(CANDIDATES + 1)}
    thresholds = sorted({0.0, *(chances[rank] for rank in ranks)}, reverse=True)  # the last accepts every answer
    tried = [accepted(tuning, threshold) for threshold in thresholds]
    start = min(reversed(tried), key=lambda each: each.p_value(rate))
    passed = None
    for candidate in tried[tried.index(start) :]:
        tested = accepted(held_out, candidate.threshold)
        if tested.p_value(rate) > 1 - confidence:
            break
        passed = tested
    if passed is None:
        advice = _advice(tested, held_out, rate, confidence)
        raise InputError(f"The calibration cannot show {_claim(rate, confidence)}. {advice}")
    return passed


def _advice(best: Accepted, held_out: Outcomes, rate: float, confidence: float) -> str:
    seen = f"Of its {best.answered:,} surest held-out answers, {best.wrong:,} are wrong."
    for times in (1.25**power for power in range(1, 25)):
        if Accepted(0, round(best.answered * times), round(best.wrong * times)).p_value(rate) <= 1 - confidence:
            problems = math.ceil(2 * len(held_out) * times / 10) * 10
            return f"{seen} At that rate about {problems:,} labelled problems are needed. Or allow more errors."
        if best.wrong >= rate * best.answered:
            break
    return f"{seen} Allow more errors, or use a better verifier or model."
