"""How many branches to draw and when to stop. A policy is pure and synchronous: it never sees a clock or a model."""

from forethought.policies.allocation import Heuristic
from forethought.policies.stopping import Adaptive, Fixed, More, Policy, Stop

__all__ = ["Adaptive", "Fixed", "Heuristic", "More", "Policy", "Stop"]
