"""From prefill signals to the size of the first round."""

from collections.abc import Mapping
from dataclasses import dataclass

# A question at the thresholds gets the default count, and each step of this size in difficulty doubles it.
DOUBLING = 0.5


@dataclass(frozen=True, slots=True)
class Heuristic:
    entropy_threshold: float  # nats
    kl_threshold: float  # a share of the largest possible KL to uniform, which is the log of the vocabulary's size
    confidence_threshold: float  # a probability
    default: int

    def difficulty(self, signals: Mapping[str, float]) -> float:
        """The mean of three measures of doubt, each over its threshold: 0 for certainty, 1 at the thresholds."""
        entropy, kl = signals["entropy_seq"], signals["kl_div_seq"]
        return (
            entropy / self.entropy_threshold
            + (1 - kl / (kl + entropy)) / (1 - self.kl_threshold)
            + (1 - signals["confidence_seq"]) / (1 - self.confidence_threshold)
        ) / 3

    def __call__(self, signals: Mapping[str, float]) -> int:
        if "entropy_seq" not in signals:
            return self.default
        return round(self.default * 2 ** min((self.difficulty(signals) - 1) / DOUBLING, 32))
