"""Strategies on whole tasks: evaluating, estimating, sweeping and exporting."""

from forethought.experiments.evaluation import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
