"""A chain of thought from a model that could think first, and is asked not to (Ma et al., 2025)."""

from collections.abc import Sequence
from dataclasses import replace

from forethought.model import ModelInfo
from forethought.records import Exemplar
from forethought.settings import Settings
from forethought.strategies.draws.chain import Chain

QUICK_TOKENS = 2048  # a thinking model's own limit leaves room for thinking, which a reply alone does not need


class NoThinking(Chain):
    """Unlike the setting `thinking`, it switches each request, so one open model serves it and those that think."""

    name = "no-thinking"
    thinks_less = True

    def __init__(self, settings: Settings, info: ModelInfo, exemplars: Sequence[Exemplar] | None) -> None:
        super().__init__(settings, without_thinking(info), exemplars)

    @classmethod
    def honours(cls, settings: Settings) -> set[str]:
        return super().honours(settings) - {"thinking_tokens"}


def without_thinking(info: ModelInfo) -> ModelInfo:
    """The same open model, with each request asking it to reply at once."""
    limit = min(info.sampling.max_tokens, QUICK_TOKENS) if info.thinks else info.sampling.max_tokens
    return replace(info, thinks=False, sampling=replace(info.sampling, thinking=False, max_tokens=limit))
