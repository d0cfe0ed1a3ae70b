"""Models whose replicas run on Ray. Strategies, grading and the store stay in the calling process."""

from forethought.backends.replicas.model import ReplicatedModels

__all__ = ["ReplicatedModels"]
