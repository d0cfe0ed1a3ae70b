"""A linear probe on a chain's pooled hidden states. Its file is JSON that holds numbers and names, and never code."""

from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from forethought.answers.open import numbers_of_sum
from forethought.errors import InputError
from forethought.model import ModelInfo, Sample
from forethought.policies.fitted import Subject, question_id, read_plain
from forethought.policies.predictors import PlainData, Weight, sigmoid
from forethought.records import Question
from forethought.sampler import Sampler, digest
from forethought.scorers.scorer import Candidate, NoScore, Scorer

COMMAND = "forethought probe"


class LinearProbe(PlainData):
    format: Literal["forethought-probe"] = "forethought-probe"
    format_version: Literal[1] = 1
    subject: Subject
    topics: tuple[str, ...] = ()  # of its problems, where a question's topic picks the prompt's worked examples
    labels: Literal["gold", "vote"]  # what told it which chains were right
    layers: Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(min_length=1)]
    bias: Weight
    weights: tuple[Weight, ...]  # of `features_of` a chain. With the bias, they give the logit of the chance
    fitted_on: tuple[str, ...] = ()  # the `question_id` of each training problem


def read_probe(path: Path) -> LinearProbe:
    return read_plain(path, LinearProbe, "probe", COMMAND)


def features_of(sample: Sample) -> NDArray[np.float32]:
    """One layer's states after another's, and last the mean log-probability of the chain's tokens."""
    return np.append(np.frombuffer(sample.states, "<f2"), np.float32(fmean(sample.confidence.logprob or [0])))


def subject_of_probe(info: ModelInfo, prompt_id: str | None) -> Subject:
    thinks: dict[str, bool | int | float | None] = {"thinking": info.thinks}
    return Subject(model=info.name, revision=info.identity.get("revision"), prompt=prompt_id, settings=thinks)


def require_states(info: ModelInfo) -> None:
    if not info.layers:
        raise InputError(f"A probe reads hidden states, and {info.name} gives none here. Use the local backend.")


class ProbeScorer(Scorer):
    """It costs no tokens: the engine pools the states while it writes the chain."""

    def __init__(self, path: Path, info: ModelInfo, prompt_id: str | None) -> None:
        probe = read_probe(path)
        if not (probe.subject.model and probe.subject.prompt):
            raise InputError(f"The probe {path} does not name its model and prompt. Fit it again with `{COMMAND}`.")
        if conflict := probe.subject.conflict(subject_of_probe(info, prompt_id)):
            raise InputError(
                f"The probe {path} was fitted with {conflict}. Use the same model, --num-fewshot and wording, "
                f"or fit one for these with `{COMMAND}`."
            )
        require_states(info)
        self.name, self.id = path.name, f"probe:{digest(probe.model_dump_json())}"
        self.layers, self._fitted_on = probe.layers, frozenset(probe.fitted_on)
        self._weights, self._bias, self._topics = np.array(probe.weights), probe.bias, probe.topics

    async def score(self, sampler: Sampler, candidate: Candidate) -> float:
        features = features_of(candidate.sample) if candidate.sample else np.empty(0)
        other_examples = self._topics and candidate.question.topic not in self._topics
        if other_examples or features.shape != self._weights.shape or not np.isfinite(features).all():
            raise NoScore(f"The probe {self.name} scores only the chains of the prompt that it was fitted to.")
        return sigmoid(float(self._weights @ features) + self._bias)


class ShippedProbe(ProbeScorer):
    """Ours, for the default model. Nobody asked for it, so it passes over the questions that it does not suit."""

    def __init__(self, info: ModelInfo, prompt_id: str | None) -> None:
        super().__init__(Path(__file__).with_name("shipped_probe.json"), info, prompt_id)
        self.name = "the built-in probe"

    def reads(self, question: Question) -> bool:
        """A question with two numbers or a formula, and nothing else in its prompt, that it was not fitted on."""
        extras = question.history or question.attachments or question.choices or question.kind.whole_reply
        is_sum = question.topic == "arithmetic" and numbers_of_sum(question.text) is not None
        return is_sum and not extras and question_id(question.text) not in self._fitted_on
