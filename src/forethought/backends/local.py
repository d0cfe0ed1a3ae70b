"""The default backend: our own engine."""

import math
from dataclasses import replace

from forethought.backends.chat import MAX_TOKENS, Checkpoint
from forethought.backends.complaints import explained, quietly
from forethought.backends.in_process import InProcessModel, too_little_cache
from forethought.backends.places import Place
from forethought.engine import loading
from forethought.engine.core import Engine
from forethought.model import Sampling
from forethought.settings import ModelOptions


class LocalModel(InProcessModel):
    def __init__(self, options: ModelOptions, place: Place | None = None) -> None:
        checkpoint = Checkpoint(options, place)
        with explained(checkpoint.name), quietly():
            self._plan = plan = loading.make_plan(checkpoint.config, options)
        sampling, notes = _fitted(checkpoint, plan.capacity), plan.notes
        if sampling != checkpoint.sampling:
            notes += (f"To fit the free memory, the default max_tokens is lowered to {sampling.max_tokens:,}.",)
        info = replace(
            checkpoint.describe("local", plan.identity),
            sampling=sampling,
            concurrency=plan.max_branches,
            signals="free",
            reads_labels=True,
            gives_hidden=not plan.plain,
            layers=0 if plan.plain else checkpoint.config.get_text_config().num_hidden_layers,
            parameters=plan.parameters,
            notes=notes,
        )
        super().__init__(checkpoint, info, self._start)

    def check(self, prompt_tokens: int, limit: int, sampling: Sampling | None) -> None:
        """One sequence must fit the cache by itself."""
        if prompt_tokens + limit > self._plan.capacity:
            raise too_little_cache(self._plan.capacity, prompt_tokens, branch=sampling is not None)

    def _start(self) -> Engine:
        self.checkpoint.refuse_if_changed()
        with explained(self.info.name), quietly():
            return loading.start(self._plan, self.checkpoint.source, self.checkpoint.contents, self.checkpoint.bias)


def _fitted(checkpoint: Checkpoint, capacity: int) -> Sampling:
    """The checkpoint's sampling, with its limit halved until a branch fits the cache beside its prompt.

    The limit is part of a sample's key, so it must not follow every small change in the free memory.
    """
    sampling = checkpoint.sampling
    fits_any = capacity >= (checkpoint.context_length or math.inf)
    while not fits_any and sampling.max_tokens > max(MAX_TOKENS, capacity * 3 // 4):
        sampling = replace(sampling, max_tokens=sampling.max_tokens // 2)
    return sampling
