"""From a question's prefill to what is expected of it: by the heuristic, a fitted file, or a researcher's function."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from forethought.errors import InputError
from forethought.model import ModelInfo, Prefill
from forethought.policies.ballots import Allocator, Prior
from forethought.policies.features import Signals, details_for, for_user, load_signals
from forethought.policies.fitted import Fitted, Subject, question_id, read_fitted
from forethought.settings import Options, Settings, setting
from forethought.settings.declaring import Positive, Share, Text
from forethought.usercode import call, load_object, source_id, specs_of, wrong_result

# A question at the thresholds gets the default count, and each step of this size in difficulty doubles it.
DOUBLING = 0.5
THRESHOLDS = frozenset({"entropy_threshold", "kl_divergence_threshold", "confidence_threshold"})


class SignalOptions(Options):
    title, place = "Signals", 60
    advice = (
        "Signals size the rounds of --strategy adaptive, without --branches. "
        "The thresholds need the local or vllm backend, and an --allocator takes their place."
    )

    entropy_threshold: Positive = setting(0.8, "The entropy of a question of middling difficulty, in nats.")
    kl_divergence_threshold: Share = setting(0.5, "Its KL divergence to uniform, as a share of the largest possible.")
    confidence_threshold: Share = setting(0.7, "Its top probability.")
    analysis_prompt: bool = setting(False, "Read the signals from a separate, bare prompt.")
    signal: Annotated[tuple[Text, ...], BeforeValidator(specs_of)] = setting(
        (), "A signal of your own, as FILE.py:function. Repeatable."
    )
    allocator: Text | None = setting(
        None, "A file from `forethought calibrate`, or FILE.py:function. Default: the thresholds' heuristic."
    )
    content_steps: Annotated[int, Field(ge=0, le=64)] | None = setting(
        None, "The most greedy tokens to spend on the content signals. Default: 4 for adaptive, else 0."
    )


@dataclass(frozen=True, slots=True)
class Heuristic(Allocator):
    entropy_threshold: float  # nats
    kl_threshold: float  # a share of the largest possible KL to uniform, which is the log of the vocabulary's size
    confidence_threshold: float  # a probability
    default: int

    def difficulty(self, signals: Mapping[str, float]) -> float:
        """The mean of three measures of doubt, each over its threshold: 0 for certainty, 1 at the thresholds."""
        entropy, kl = signals["entropy_seq"], signals["kl_div_seq"]
        return (
            entropy / self.entropy_threshold
            + (1 - kl / (kl + entropy)) / (1 - self.kl_threshold)
            + (1 - signals["confidence_seq"]) / (1 - self.confidence_threshold)
        ) / 3

    def __call__(self, signals: Mapping[str, float]) -> int:
        return round(self.default * 2 ** min((self.difficulty(signals) - 1) / DOUBLING, 32))

    def can_read(self, signals: Iterable[str]) -> bool:
        return {"entropy_seq", "kl_div_seq", "confidence_seq"}.issubset(signals)

    def prior(self, question: str, prefill: Prefill) -> Prior:
        return Prior(branches=max(self(prefill.signals), 1)) if self.can_read(prefill.signals) else Prior()


@dataclass(frozen=True, slots=True)
class CustomAllocator(Allocator):
    """A function of the question and its prefill that gives a count, or a count and a success rate."""

    name: str
    function: Callable[[str, Prefill], object]

    def prior(self, question: str, prefill: Prefill) -> Prior:
        who = f"The allocator {self.name}"
        match given := call(who, self.function, question, for_user(prefill)):
            case Integral() as count if int(count) >= 1:
                return Prior(branches=int(count))
            case (Integral() as count, Real() as success) if int(count) >= 1 and 0 <= float(success) <= 1:
                return Prior(float(success), int(count))
        wanted = "a whole number of branches, at least 1, or that and a success rate from 0 to 1"
        raise wrong_result(who, self.function, given, wanted)


def heuristic_for(settings: Settings) -> Heuristic:
    own, default = settings[SignalOptions], settings.to_dict()["default_branches"]
    return Heuristic(own.entropy_threshold, own.kl_divergence_threshold, own.confidence_threshold, default)


def load_allocator(spec: str | Path) -> Fitted | CustomAllocator:
    """A fitted file, or `FILE.py[:function]` or `module:function`. No model is checked."""
    name, path = str(spec), Path(spec).expanduser()
    if path.suffix != ".py" and (path.exists() or ":" not in path.name):
        return read_fitted(path)
    if not callable(function := load_object(name, "allocator")):
        raise InputError(f"The allocator {name} is not a function. Define it as `def allocator(question, prefill)`.")
    return CustomAllocator(name, function)


def allocator_for(settings: Settings, info: ModelInfo, prompt_id: str | None) -> Allocator:
    """The one that the settings name, unless it was fitted to another model or prompt."""
    if (spec := settings[SignalOptions].allocator) is None:
        return heuristic_for(settings)
    allocator = load_allocator(spec)
    if isinstance(allocator, Fitted):
        if allocator.subject.model is None or allocator.subject.prompt is None:
            raise InputError(
                f"The allocator {spec} was fitted on a pool that does not name its model and prompt, "
                "so it serves only to replay. Fit one on a run of this model with `forethought calibrate`."
            )
        allocator.check(spec, subject_for(settings, info, prompt_id))
    _require_details(f"The allocator {spec}", allocator, info)
    return allocator


def signals_for(settings: Settings, info: ModelInfo) -> Signals:
    signals = load_signals(settings[SignalOptions].signal)
    for signal in signals.values():
        _require_details(signal.who, signal, info)
    return signals


def _require_details(who: str, plugin: object, info: ModelInfo) -> None:
    if (details := details_for(plugin)) and not info.gives_hidden:
        what = min(details).replace("hidden", "hidden states")
        raise InputError(f"{who} reads {what}. Use the local backend.")


def subject_for(settings: Settings, info: ModelInfo, prompt_id: str | None) -> Subject:
    given = settings.to_dict()
    values = {name: given[name] for name in (*Subject.WORDING, *Subject.DECODING, *Subject.FORCING)}
    values |= {name: getattr(info.sampling, name) for name in Subject.DECODING if values[name] is None}
    return Subject(model=info.name, revision=info.identity.get("revision"), prompt=prompt_id, settings=values)


def allocator_id(allocator: Allocator | None) -> str | None:
    """It changes when the allocator is fitted anew or edited, so that their runs are told apart."""
    if isinstance(allocator, Fitted):
        return hashlib.blake2b(allocator.model_dump_json().encode(), digest_size=8).hexdigest()
    return source_id(allocator.name) if isinstance(allocator, CustomAllocator) else None


def was_fitted_on(allocator: Allocator | None, question: str) -> bool:
    return isinstance(allocator, Fitted) and question_id(question) in allocator.seen


def refuse_seen(allocator: Allocator | None, questions: Iterable[str]) -> None:
    if seen := sum(was_fitted_on(allocator, question) for question in questions):
        raise InputError(
            f"The allocator was fitted on {seen:,} of these problems, so a score on them would flatter it. Evaluate "
            "on another task or split, or take the cross-validated figures of `forethought calibrate`."
        )
