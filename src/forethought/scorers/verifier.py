"""A scorer at work: its scores are stored, timed and counted, and a failure costs no more than one of them."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from forethought.errors import BackendError, InputError, ModelSwapped
from forethought.model import Usage
from forethought.sampler import Sampler, digest
from forethought.scorers.scorer import Candidate, NoScore, Scorer


@dataclass(frozen=True, slots=True)
class Score:
    chance: float | None  # of being right; `None` if the scorer failed
    seconds: float = 0.0
    usage: Usage = field(default_factory=Usage)


class Verifier:
    """One serves every question of a run, and so knows whether its scorer has ever worked."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self._has_scored = False
        self._first_failure: str | None = None
        self._noted = False

    async def __call__(self, sampler: Sampler, candidate: Candidate) -> Score:
        sampler, began = self.scorer.sampler(sampler), time.monotonic()
        store = sampler.store if self.scorer.stored else None
        key = self._key(candidate) if store else ""
        if store and (kept := store.score(key)):
            chance, seconds, tokens = kept
            sampler.use(None, Usage(tokens))
        else:
            try:
                chance = await self.scorer.score(sampler, candidate)
            except (NoScore, InputError, BackendError) as error:
                if isinstance(error, ModelSwapped) or (isinstance(error, BackendError) and error.fatal):
                    raise
                self._first_failure = self._first_failure or str(error)
                return Score(None, time.monotonic() - began, sampler.usage)
            seconds = time.monotonic() - began
            if store:
                store.put_score(key, chance, seconds, sampler.usage.prompt_tokens)
        if store:
            sampler.keys.append(key)
        self._has_scored = True
        return Score(chance, seconds, sampler.usage)

    def report(self, scores: Sequence[Score]) -> dict[str, Any]:
        """What an answer's trace says of one question's scores. It raises if the scorer has only ever failed."""
        name, why = self.scorer.name, (self._first_failure or "").rstrip(".")
        failed = sum(score.chance is None for score in scores)
        if failed and not self._has_scored:
            raise BackendError(f"The verifier {name} failed on every reply. {why}. Mend it, or leave it out.")
        if failed and not self._noted:
            self._noted = True
            logging.getLogger("forethought").warning(
                "The verifier %s failed on some replies, which go without a score. %s.", name, why
            )
        return {
            "name": name,
            "scored": len(scores) - failed,
            "failed": failed,
            "seconds": sum(score.seconds for score in scores),
            "usage": asdict(sum((score.usage for score in scores), Usage())),
        }

    def _key(self, candidate: Candidate) -> str:
        question = candidate.question
        return digest("score", self.scorer.id, question.with_options, question.history, candidate.text)
