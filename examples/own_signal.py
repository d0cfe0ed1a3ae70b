"""Two signals of your own, calibrated: `python examples/own_signal.py [TASK]`.

The allocator that it saves needs them again:
`forethought solve "..." --allocator allocator.json --signal examples/own_signal.py:peak_entropy ...`.
"""

import math
import sys

import forethought


def peak_entropy(question, prefill):
    """The mean entropy of the three tokens of the question at which the model was least sure what comes next."""
    return sum(sorted(prefill.entropies)[-3:]) / 3


def energy(question, prefill):
    """The energy of the reply's first token, which is high on unfamiliar input (Liu et al., 2020)."""
    top = max(prefill.logits)
    return -top - math.log(sum(math.exp(logit - top) for logit in prefill.logits))


if __name__ == "__main__":
    task = sys.argv[1] if len(sys.argv) > 1 else "gsm8k"
    forethought.signals(task, signal=[peak_entropy, energy], limit=40, output="signals.csv")
    forethought.evaluate(task, branches=4, limit=40)  # how often the model is right on each problem
    features = ["peak_entropy", "energy", "log_length"]
    study = forethought.calibrate(task, features=features, output="allocator.json")

    for feature in study.features:
        added = feature.auroc_added
        if added.value is not None:
            print(f"{feature.name} adds {added.value:+.3f} to the held-out AUROC; 95% interval: {added.interval}")
