"""A calibration: how likely a finished vote's answer is to be right. It is also its file, JSON that holds no code."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from forethought.errors import InputError
from forethought.policies.ballots import Poll
from forethought.policies.fitted import Subject, read_plain
from forethought.policies.guarantee import certify
from forethought.policies.predictors import Chance, Logistic, PlainData, Weight, logit
from forethought.records import Answer
from forethought.settings import Options, Settings, Trait, setting
from forethought.settings.declaring import Share, Text

COMMAND = "forethought reliability"
# A vote that stops for one of these reasons was not held as those of the calibration were.
_UNLIKE = {"free text": "free text cannot be voted on", "cap": "a cap ended the vote early"}


class CalibrationOptions(Options):
    title, place = "Probability", 35
    advice = "It is for one vote on one model: --strategy cot, vote or adaptive. error_confidence needs error_rate."

    calibration: Text | None = setting(
        None, f"A file from `{COMMAND}`, which gives each answer its probability.", Trait.PER_STEP
    )
    error_rate: Share | None = setting(
        None, "Answer only where at most this share is wrong, and else abstain. Needs a calibration.", Trait.PER_STEP
    )
    error_confidence: Share = setting(0.9, "How sure the error rate must be.", Trait.PER_STEP)

    @classmethod
    def honoured(cls, settings: Settings) -> set[str]:
        return cls.names() - (set() if settings[cls].error_rate else {"error_confidence"})


class VoteCalibration(PlainData):
    format: Literal["forethought-calibration"] = "forethought-calibration"
    format_version: Literal[1] = 1
    subject: Subject
    voting: str  # the policy with its limits, and the draws
    verifier: str | None  # its id; "" for one that the pool did not name
    chance: Logistic
    usual: dict[str, Weight]  # each feature's mean, which stands in where a vote lacks it
    # One answer a problem: its probability, and whether it was right. The fit saw only the tuning problems.
    tuning: Annotated[tuple[tuple[Chance, bool], ...], Field(min_length=1)]
    held_out: tuple[tuple[Chance, bool], ...]

    @model_validator(mode="after")
    def _has_every_mean(self) -> Self:
        if self.usual.keys() != self.chance.weights.keys():
            raise ValueError("its features and their means differ")
        return self

    def probability(self, poll: Poll, winner: str | None) -> float:
        return self.chance(self.usual | of_vote(poll, winner)) if winner in poll.votes else 0.0


def of_vote(poll: Poll, winner: str | None) -> dict[str, float]:
    """What is known of a finished vote. No answer's text is among it, since a pool spells a right one as the gold."""
    drawn, own = len(poll.ballots), [ballot for ballot in poll.ballots if ballot.value == winner]
    rival = max((count for value, count in poll.votes.items() if value != winner), default=0)
    features = {
        "agreement": math.log((len(own) + 0.5) / (drawn - len(own) + 0.5)),
        "lead": (len(own) - rival) / drawn,
        "log_branches": math.log(drawn),
    }
    if tokens := [ballot.tokens for ballot in own if ballot.tokens]:
        features["log_tokens"] = math.log(fmean(tokens))
    if logprobs := [ballot.logprob for ballot in own if ballot.logprob is not None]:
        features["logprob"] = max(fmean(logprobs), -10)
    if scores := [logit(ballot.score) for ballot in own if ballot.score is not None]:
        features |= {"mean_score": fmean(scores), "best_score": max(scores)}
    if poll.prior.success is not None:
        features["prior"] = logit(poll.prior.success)
    return features


@dataclass(frozen=True, slots=True)
class Calibrated:
    """A calibration in use. Below `threshold`, an answer is withheld. It is 0 only where no error rate is set."""

    calibration: VoteCalibration
    draws: frozenset[str]  # those whose votes it holds for
    threshold: float = 0.0

    @property
    def id(self) -> str:
        return hashlib.blake2b(self.calibration.model_dump_json().encode(), digest_size=8).hexdigest()

    def __call__(self, answer: Answer, poll: Poll, draws: str) -> Answer:
        unlike = _UNLIKE.get(answer.stop_reason) if draws in self.draws else "the calibration is of another prompt"
        if "mean_score" in self.calibration.usual and poll.votes and all(b.score is None for b in poll.ballots):
            unlike = unlike or "no reply has a verifier's score"
        chance = None if unlike else self.calibration.probability(poll, answer.value)
        if answer.value is None or not self.threshold or (chance is not None and chance >= self.threshold):
            return replace(answer, probability=chance)
        why = (
            f"Abstained: {unlike}, so the error rate that was asked for cannot be kept."
            if chance is None
            else f"Abstained: the leading answer has a probability of {chance:.1%}, "
            f"and the error rate that was asked for needs {self.threshold:.1%}."
        )
        return replace(answer, value=None, withheld=answer.value, probability=chance, no_answer_reason=why)


def read_calibration(path: str) -> VoteCalibration:
    return read_plain(Path(path).expanduser(), VoteCalibration, "calibration", COMMAND)


def calibrated_for(settings: Settings, subject: Subject, ways: Mapping[str, str], verifier: str | None) -> Calibrated:
    """The one that the settings name, unless it was fitted to another model, prompt, way of voting or verifier.

    `ways` has the way of voting by its draws: first the usual ones, and then those for labels, JSON and tool calls.
    """
    options = settings[CalibrationOptions]
    if options.calibration is None:
        raise InputError(f"error_rate needs a calibration. Make one with `{COMMAND}`, and name it with --calibration.")
    calibration = read_calibration(options.calibration)
    conflict = calibration.subject.conflict(subject)
    usual, draws = next(iter(ways.values())), frozenset(name for name in ways if ways[name] == calibration.voting)
    if not draws:
        conflict = conflict or f"{calibration.voting}, not {usual}"
    elif calibration.voting == usual and not calibration.subject.prompt:  # a pool need not say what it was asked
        draws = frozenset(ways)
    if calibration.verifier != verifier and not (calibration.verifier == "" and verifier):
        conflict = conflict or ("no verifier" if calibration.verifier is None else "a verifier that is not in use here")
    if conflict:
        raise InputError(
            f"The calibration {options.calibration} was fitted with {conflict}. "
            f"Use the same settings, or fit one for these with `{COMMAND}`."
        )
    if options.error_rate is None:
        return Calibrated(calibration, draws)
    passed = certify(calibration.tuning, calibration.held_out, options.error_rate, options.error_confidence)
    return Calibrated(calibration, draws, max(passed.threshold, math.ulp(0)))
