"""Any server that speaks OpenAI's Chat Completions."""

from forethought.backends.http.model import HttpModel

__all__ = ["HttpModel"]
