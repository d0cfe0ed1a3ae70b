"""A scorer at work: its scores are stored, timed and counted, and a failure costs no more than one of them."""

import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from forethought.errors import BackendError, InputError, ModelSwapped
from forethought.model import Usage
from forethought.policies.fitted import question_id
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
                self._first_failure = self._first_failure or f"{str(error).rstrip('.')}."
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
        failed = sum(score.chance is None for score in scores)
        if failed:
            self.require_a_score()
        if failed and not self._noted:
            self._noted = True
            logging.getLogger("forethought").warning("Some replies vote without a score. %s", self._first_failure)
        return {
            "name": self.scorer.name,
            "scored": len(scores) - failed,
            "failed": failed,
            "first_failure": self._first_failure if failed else None,
            "seconds": sum(score.seconds for score in scores),
            "usage": asdict(sum((score.usage for score in scores), Usage())),
        }

    def require_a_score(self) -> None:
        if not self._has_scored:
            raise BackendError(f"No reply could be scored. {self._first_failure} Mend the verifier, or leave it out.")

    def refuse_seen(self, questions: Iterable[str]) -> None:
        if self.scorer.seen and (seen := sum(question_id(question) in self.scorer.seen for question in questions)):
            raise InputError(
                f"The verifier {self.scorer.name} was fitted on {seen:,} of these problems, so a score on them would "
                "flatter it. Evaluate on others, or take the cross-validated figures of `forethought probe`."
            )

    def _key(self, candidate: Candidate) -> str:
        return digest("score", self.scorer.id, candidate.conversation, candidate.text)
