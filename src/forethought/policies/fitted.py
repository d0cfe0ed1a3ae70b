"""A fitted allocator, which is also its file: JSON that holds numbers and names, and never code."""

import hashlib
import json
import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal, TypeVar

from pydantic import Field, ValidationError

from forethought.errors import InputError
from forethought.model import Prefill
from forethought.policies.ballots import Ballot, Prior
from forethought.policies.features import of_ballot, of_question
from forethought.policies.predictors import Counting, Logistic, Needed, PlainData, Predictor
from forethought.settings.documents import read_bytes

SIZE_LIMIT = 2**25
WEIGHT_LIMIT = 20  # on the logarithm of a weight

Plain = TypeVar("Plain", bound=PlainData)


class Subject(PlainData):
    """What an allocator's figures are true of. `None` is unknown."""

    WORDING: ClassVar = ("analysis_prompt", "thinking")  # settings that change the text which is prefilled
    DECODING: ClassVar = ("temperature", "top_p", "top_k")  # those that change the decode-matched signals
    FORCING: ClassVar = ("thinking_tokens", "force_answer", "exit_confidence", "exit_patience")  # they hasten an answer

    model: str | None = None
    revision: str | None = None
    prompt: str | None = None  # the fingerprint of the prompt's template
    settings: dict[str, bool | int | float | None] = Field(default_factory=dict)

    def conflict(self, other: "Subject") -> str | None:
        """The first thing that both know and that differs, in words."""
        ours, theirs = (s.model_dump(exclude={"settings"}, exclude_none=True) | s.settings for s in (self, other))
        differing = (name for name in ours if name in theirs and ours[name] != theirs[name])
        return next((f"{name} {ours[name]}, not {theirs[name]}" for name in differing), None)


class Fitted(PlainData):
    format: Literal["forethought-allocator"] = "forethought-allocator"
    format_version: Literal[1] = 1
    method: str
    subject: Subject = Subject()
    success: Predictor  # the chance that one sample is right
    branches: Counting
    ballots: dict[str, Logistic] = Field(default_factory=dict)  # by kind: the chance that a sample is right
    votes: dict[str, Logistic] = Field(default_factory=dict)  # by kind: its odds are the weight of a sample's vote
    fitted_on: tuple[str, ...] = ()  # the `question_id` of each training problem

    @cached_property
    def features(self) -> tuple[str, ...]:
        counted = self.branches.trees.features if isinstance(self.branches, Needed) else ()
        return tuple(sorted({*self.success.features, *counted}))

    @cached_property
    def seen(self) -> frozenset[str]:
        return frozenset(self.fitted_on)

    @property
    def reads_hidden(self) -> bool:
        return isinstance(self.success, Logistic) and bool(self.success.hidden)

    def prior(self, question: str, prefill: Prefill) -> Prior:
        features = of_question(question, prefill)
        if missing := [name for name in self.features if name not in features]:
            raise InputError(
                f"The allocator reads the signal {missing[0]}, which is missing here. If it is your own, name it "
                "with --signal. Otherwise use the backend and --content-steps that the allocator was fitted with."
            )
        if isinstance(self.success, Logistic) and len(self.success.hidden) not in (0, len(prefill.hidden)):
            raise InputError(
                f"The allocator reads a hidden state of {len(self.success.hidden):,} numbers, and here there are "
                f"{len(prefill.hidden):,}. Use the model and backend that it was fitted with."
            )
        success = self.success(features, prefill.hidden)
        return Prior(success, self.branches(success, features))

    def appraise(self, ballot: Ballot, prior: Prior) -> Ballot:
        features = of_ballot(ballot, prior.success)
        trust, vote = (
            model if model and features.keys() >= model.weights.keys() else None
            for model in (self.ballots.get(ballot.kind), self.votes.get(ballot.kind))
        )
        weight = math.exp(min(max(vote.total(features), -WEIGHT_LIMIT), WEIGHT_LIMIT)) if vote else None
        return replace(ballot, trust=trust(features) if trust else None, weight=weight)

    def about(self, subject: Subject) -> "Fitted":
        """The same, naming what it was fitted to. Decoding counts only if it reads a decode-matched signal."""
        decodes = any("decode" in name for name in self.features)
        matter = Subject.WORDING + Subject.DECODING * decodes
        settings = {name: value for name, value in subject.settings.items() if name in matter}
        return self.model_copy(update={"subject": subject.model_copy(update={"settings": settings})})

    def check(self, name: str, subject: Subject) -> None:
        if conflict := self.subject.conflict(subject):
            raise InputError(
                f"The allocator {name} was fitted with {conflict}. Fit one for it with `forethought calibrate`."
            )


def question_id(question: str) -> str:
    """The same for a question however it is spaced or capitalised."""
    text = "".join(question.casefold().split())
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def read_fitted(path: Path) -> Fitted:
    return read_plain(path, Fitted, "allocator", "forethought calibrate")


def read_plain(path: Path, form: type[Plain], what: str, command: str) -> Plain:
    """A JSON file that `command` wrote. It names its `format` and its `format_version`, as `form` does."""
    content, article = read_bytes(path, what, SIZE_LIMIT), "an" if what[0] in "aeiou" else "a"
    name, newest = (form.model_fields[field].default for field in ("format", "format_version"))
    advice = f"`{command} --output FILE.json` writes {article} {what}."
    try:
        values = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. {advice}") from None
    if not isinstance(values, dict) or values.get("format") != name:
        raise InputError(f"{path} is not {article} {what}. {advice}")
    if isinstance(version := values.get("format_version"), int) and version > newest:
        raise InputError(f"{path} has version {version}, and this Forethought reads up to {newest}. Upgrade it.")
    try:
        return form.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][:4]))
        raise InputError(f"The {what} {path} is damaged at {where}: {first['msg']}. Fit it again.") from None
