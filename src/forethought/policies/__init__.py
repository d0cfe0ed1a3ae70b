"""How many branches to draw and when to stop. A policy is pure and synchronous: it never sees a clock or a model."""

from forethought.policies.allocation import Heuristic
from forethought.policies.ballots import Allocator, Ballot, Poll, Prior
from forethought.policies.catalogue import policy_for
from forethought.policies.policy import More, Policy, Stop
from forethought.policies.stopping import Fixed

__all__ = ["Allocator", "Ballot", "Fixed", "Heuristic", "More", "Policy", "Poll", "Prior", "Stop", "policy_for"]
