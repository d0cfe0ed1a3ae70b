"""What a fitted allocator reads of a question and of a ballot. Fitting and live use share these definitions."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NoReturn

from forethought.errors import InputError
from forethought.model import Prefill
from forethought.policies.ballots import Ballot
from forethought.policies.predictors import logit
from forethought.usercode import (
    UserCodeError,
    UserFunction,
    as_number,
    load_function,
    reads,
    split_options,
    with_options,
)

LENGTH = "log_length"

DETAILS = ("hidden", "entropies", "logits")  # parts of a prefill that are asked for only for code that reads them

Signals = Mapping[str, UserFunction[float]]  # a researcher's own, by name


def of_question(question: str, prefill: Prefill) -> dict[str, float]:
    """A pool that leaves out the text of its questions may give their length as a signal."""
    return {**prefill.signals, LENGTH: prefill.signals.get(LENGTH, math.log1p(len(question)))}


def of_ballot(ballot: Ballot, success: float | None) -> dict[str, float]:
    """Only what is known of it. Its answer is no feature: a pool spells a right one as the gold."""
    features = {}
    if success is not None:
        features["prior"] = logit(success)
    if ballot.tokens:
        features["log_tokens"] = math.log(ballot.tokens)
    if ballot.logprob is not None:
        features["logprob"] = ballot.logprob
    if ballot.certainty:
        features |= {"mean_certainty": fmean(ballot.certainty), "least_certainty": min(ballot.certainty)}
    return features


def load_signals(specs: Iterable[str]) -> Signals:
    """Each is a function of the question and its prefill. The signal is named after it, and after its options."""
    signals: dict[str, UserFunction[float]] = {}
    for spec in dict.fromkeys(specs):
        signal = load_function(spec, "signal", ("question", "prefill"), as_number, "a finite number")
        if (name := with_options(signal.name, split_options(spec)[1])) in (*signals, LENGTH):
            raise InputError(f"Two signals are named {name!r}. Rename the function in {spec}.")
        signals[name] = signal
    return signals


def details_for(*plugins: object) -> set[str]:
    """Which of `DETAILS` these signals and allocators read."""
    codes = [getattr(plugin, "function", plugin) for plugin in plugins]
    return {name for name in DETAILS if any(reads(code, name) for code in codes)}


def for_user(prefill: Prefill) -> Prefill:
    """With an error in place of each detail that it lacks, since a sum over nothing would pass for a value."""
    lacking: dict[str, Any] = {name: _Lacking(name) for name in DETAILS if not getattr(prefill, name)}
    return replace(prefill, **lacking)


@dataclass(frozen=True)
class _Lacking:
    name: str

    def __bool__(self) -> bool:
        return False

    def __getitem__(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            f"prefill.{self.name} was not recorded. On the local backend it is, for a function that has "
            f"`.{self.name}` in its own code, or after `your_function.reads_{self.name} = True`."
        )

    __iter__ = __len__ = __array__ = __getitem__


def with_signals(question: str, prefill: Prefill, signals: Signals) -> Prefill:
    """A recording keeps a signal's value, but not always what the value was computed from."""
    added = {}
    for name, signal in signals.items():
        if not (lacking := [detail for detail in details_for(signal) if not getattr(prefill, detail)]):
            added[name] = signal(question, for_user(prefill))
        elif name not in prefill.signals:
            raise UserCodeError(
                f"{signal.who} reads prefill.{min(lacking)}, which was not recorded. "
                "Record the signal with `forethought signals TASK --signal`, on the local backend."
            )
    return replace(prefill, signals={**prefill.signals, **added}) if added else prefill
