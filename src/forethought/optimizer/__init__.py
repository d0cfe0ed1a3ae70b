"""Searches a workflow's setups for the frontier of quality, cost and latency."""

from forethought.optimizer.optimization import Optimization, optimize

__all__ = ["Optimization", "optimize"]
