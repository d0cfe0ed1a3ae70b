"""A scorer at work: its scores are stored, timed and counted, and a failure costs no more than one of them."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from forethought.errors import BackendError, InputError, ModelSwapped
from forethought.model import Usage
from forethought.sampler import Sampler, digest
from forethought.scorers.scorer import Candidate, NeverScored, NoScore, Scorer

# A batch stops if this many first calls all fail. They count as they begin, since failing is often quicker.
PATIENCE = 32


@dataclass(frozen=True, slots=True)
class Score:
    chance: float | None  # of being right; `None` if the scorer failed
    seconds: float = 0.0
    usage: Usage = field(default_factory=Usage)
    failure: str | None = None


class Verifier:
    """One serves every question of a run, and so knows whether its scorer has ever worked."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self._has_scored = False
        self._first_failure: str | None = None
        self._noted = False
        self._calls = self._first_calls_failed = 0

    async def __call__(self, sampler: Sampler, candidate: Candidate) -> Score:
        sampler, began = self.scorer.sampler(sampler), time.monotonic()
        self._calls = call = self._calls + 1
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
                failure = f"{str(error).rstrip('.')}."
                self._first_failure = self._first_failure or failure
                self._first_calls_failed += call <= PATIENCE
                return Score(None, time.monotonic() - began, sampler.usage, failure)
            seconds = time.monotonic() - began
            if store:
                store.put_score(key, chance, seconds, sampler.usage.prompt_tokens)
        if store:
            sampler.keys.append(key)
        self._has_scored = True
        return Score(chance, seconds, sampler.usage)

    def report(self, sampler: Sampler, scores: Sequence[Score]) -> dict[str, Any]:
        """What an answer's trace says of one question's scores. It raises if the scorer has only ever failed."""
        self.require_a_score(sampler, scores)
        failures = [score.failure for score in scores if score.failure]
        if failures and not self._noted:
            self._noted = True
            logging.getLogger("forethought").warning("Some replies vote without a score. %s", failures[0])
        return {
            "name": self.scorer.name,
            "scored": len(scores) - len(failures),
            "failed": len(failures),
            "first_failure": next(iter(failures), None),
            "seconds": sum(score.seconds for score in scores),
            "usage": asdict(sum((score.usage for score in scores), Usage())),
        }

    def require_a_score(self, sampler: Sampler, scores: Sequence[Score]) -> None:
        """Raise if the scorer has only ever failed, on this question too.

        A batch is judged as a whole, so that a question's result does not depend on which others came before it.
        """
        if not scores:
            return
        if sampler.last_checks is None or self._first_calls_failed == PATIENCE:
            self._check(fatal=sampler.last_checks is not None)
        else:
            sampler.last_checks.add(self._check)

    def _check(self, *, fatal: bool = True) -> None:
        if not self._has_scored:
            cause = f"No reply could be scored. {self._first_failure} Mend the verifier, or leave it out."
            raise NeverScored(cause, fatal=fatal)

    def _key(self, candidate: Candidate) -> str:
        return digest("score", self.scorer.id, candidate.conversation, candidate.text)


def work_in_all(reports: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The sum of one or more of a verifier's reports, in the same form."""
    return {
        "name": reports[0]["name"],
        **{name: sum(report[name] for report in reports) for name in ("scored", "failed", "seconds")},
        "first_failure": next(filter(None, (report["first_failure"] for report in reports)), None),
        "usage": asdict(sum((Usage(**report["usage"]) for report in reports), Usage())),
    }
