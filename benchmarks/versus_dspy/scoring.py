"""The one metric of both optimisers. DSPy's environment has no Forethought, so this imports nothing of it."""

import re

MAX_TOKENS = {"banking77": 32, "svamp": 160}  # of one call


def is_right(output, gold):
    """The last number where the gold answer is one, and otherwise the label, without case or punctuation."""
    if re.fullmatch(r"-?[\d.]+", gold):
        numbers = re.findall(r"-?\d+(?:\.\d+)?", str(output).replace(",", ""))
        return bool(numbers) and float(numbers[-1]) == float(gold)
    return re.findall("[a-z]+", str(output).lower()) == re.findall("[a-z]+", gold.lower())


def metric(output, gold):
    return is_right(output, gold), f"The right answer is: {gold}"
