"""A Hugging Face reward model as a scorer, of outcomes or of steps."""

import asyncio
import math
from typing import Any
from weakref import WeakValueDictionary

from forethought.budget import Account, Demand, Prices
from forethought.errors import BackendError, InputError
from forethought.extras import require_local
from forethought.model import Usage
from forethought.sampler import NotStored, Sampler
from forethought.scorers.scorer import Candidate, NoScore, Scorer

# A server makes a scorer for each offer and each client's settings. They share one copy of the weights.
_OPEN: WeakValueDictionary[tuple[str, str | None], Any] = WeakValueDictionary()


class RewardScorer(Scorer):
    stored = True

    def __init__(self, name: str, device: str | None) -> None:
        require_local()
        from forethought.backends.complaints import explained, quietly
        from forethought.backends.places import locate

        path, _, contents, options = locate(name)
        from forethought.engine.reward import RewardModel

        with explained(name), quietly():
            source = {"pretrained_model_name_or_path": path, **options}
            self._model: RewardModel = _OPEN.get((contents, device)) or RewardModel(source, device)
        _OPEN[contents, device] = self._model
        self.name, self.id, self.stepwise = name, f"reward:{contents}", self._model.stepwise
        self._turn = asyncio.Lock()

    def sampler(self, parent: Sampler) -> Sampler:
        """Its tokens are billed under its own name. It runs on this machine, so they cost no money."""
        child = super().sampler(parent)
        child.span.account = Account(self.name, Prices(0, 0) if parent.span.account.prices else None)
        return child

    async def score(self, sampler: Sampler, candidate: Candidate) -> float:
        if sampler.stored_only:
            raise NotStored
        inputs, ends = self._model.encode(candidate.conversation, candidate.text)
        if (tokens := len(inputs["input_ids"])) > self._model.context:
            raise NoScore(
                f"A reply and its question have {tokens:,} tokens; {self.name} reads {self._model.context:,}."
            )
        async with self._turn, sampler.budget.reserve(Demand(sampler.span.account, lambda: tokens, 0, local=True)):
            await asyncio.to_thread(self._load)
            sampler.spend(None, Usage(tokens))
            sampler.use(None, Usage(tokens))
            try:
                chance = await asyncio.to_thread(self._model.chance, inputs, ends)
            except (RuntimeError, IndexError) as error:  # most often, memory has run out
                raise NoScore(f"{self.name} failed: {error}") from error
        if math.isnan(chance):
            raise NoScore(f"{self.name} gave a reward that is not a number.")
        return chance

    def _load(self) -> None:
        from forethought.backends.complaints import explained, quietly

        try:
            with explained(self.name), quietly():
                self._model.load()
        except InputError as error:
            raise BackendError(str(error), fatal=True) from error
