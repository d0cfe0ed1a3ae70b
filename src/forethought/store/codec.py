"""Records to rows and back. Text is kept as ASCII JSON, which holds whatever a model may write.

Version 1 kept a model's thinking inside its text. Such records are split as they are read, so that a store of any size
opens at once, even where it cannot be written.
"""

import json
import struct
from array import array
from base64 import b64decode, b64encode
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any

from forethought.budget import Account, Bill, Prices
from forethought.model import Confidence, Prefill, Sample, TokenLogprob, ToolCall, Usage
from forethought.records import Answer, Branch, Probe, ProgramTrace
from forethought.store.records import Result
from forethought.thinking import split

DAMAGE = (ValueError, TypeError, LookupError, AttributeError, struct.error)  # what loading a damaged row raises

_LENGTHS = struct.Struct("<3I")
_ALWAYS = {"text", "thinking", "prompt_tokens", "generated_tokens", "seconds"}  # other empty fields are left out
_SCALARS = {str: str, int: int, bool: int, float: (int, float)}


@cache
def _reader(kind: type) -> tuple[tuple[str, ...], Any]:
    """The names of a record's fields, and a function that gets all their values at once."""
    names = tuple(field.name for field in fields(kind))
    return names, attrgetter(*names)


def plain(record: Any) -> dict[str, Any]:
    """A record's fields, one level deep: `dataclasses.asdict` copies all the way down, at ten times the cost."""
    names, values = _reader(record.__class__)
    return dict(zip(names, values(record), strict=True))


def _encodable(value: Any) -> Any:
    return b64encode(value).decode() if isinstance(value, array) else plain(value)


dump = json.JSONEncoder(separators=(",", ":"), default=_encodable, check_circular=False).encode


def dump_sample(sample: Sample) -> tuple[str, bytes]:
    names, read = _reader(Sample)
    record = {name: value for name, value in zip(names, read(sample), strict=True) if value or name in _ALWAYS}
    del record["confidence"]
    series = sample.confidence.logprob, sample.confidence.top20, sample.confidence.entropy
    figures = b"".join(struct.pack(f"<{len(values)}d", *values) for values in series)
    figures = _LENGTHS.pack(*map(len, series)) + figures
    tokens, offsets, states = record.pop("tokens", ()), record.pop("offsets", ()), record.pop("states", b"")
    if tokens or offsets or states:  # a second part, which most samples of a server do without
        lengths = _LENGTHS.pack(len(tokens), len(offsets), len(states))
        figures += lengths + struct.pack(f"<{len(tokens) + len(offsets)}I", *tokens, *offsets) + states
    return dump(record), figures


def load_sample(record: bytes, confidence: bytes) -> Sample:
    series, offset = [], _LENGTHS.size
    for length in _LENGTHS.unpack_from(confidence):
        series.append(struct.unpack_from(f"<{length}d", confidence, offset))
        offset += 8 * length
    values = _with_thinking(json.loads(record.decode()))
    if offset < len(confidence):
        tokens, offsets, size = _LENGTHS.unpack_from(confidence, offset)
        *numbers, states = struct.unpack(f"<{tokens + offsets}I{size}s", confidence[offset + _LENGTHS.size :])
        values |= {"tokens": tuple(numbers[:tokens]), "offsets": tuple(numbers[tokens:]), "states": states}
    if logprobs := values.get("logprobs"):
        values["logprobs"] = tuple(TokenLogprob(**one | {"top": tuple(map(tuple, one["top"]))}) for one in logprobs)
    if calls := values.get("tool_calls"):
        values["tool_calls"] = tuple(ToolCall(**call) for call in calls)
    values["confidence"] = Confidence(*series)
    sample: Sample = _checked(Sample, values)
    if sample.sharers < 1 or not (sample.generated_tokens or sample.text or sample.thinking or calls):
        raise ValueError("A reply with no token is a failed call.")
    return sample


def load_prefill(record: bytes) -> Prefill:
    values = json.loads(record)
    signals = {name: float(value) for name, value in values.pop("signals").items()}
    series = {name: tuple(values.pop(name, ())) for name in ("labels", "hidden", "entropies")}
    logits = array("f", b64decode(packed)) if (packed := values.pop("logits", None)) else ()
    prefill: Prefill = _checked(Prefill, values, signals=signals, logits=logits, **series)
    return prefill


def dump_result(result: Result) -> str:
    return dump(plain(result) | {"bill": list(result.bill.items())})


def load_result(record: bytes) -> Result:
    values = json.loads(record)
    for name in ("choices", "branch_correct"):
        values[name] = tuple(values[name])
    for name in ("usage", "spent"):
        values[name] = _checked(Usage, values[name])
    groups = values.pop("groups", ())  # where version 1 kept the votes
    if answer := values["answer"]:
        answer["votes"] = tuple(answer.get("votes", groups))
        answer["usage"] = _checked(Usage, answer["usage"])
        if any("thinking" not in branch for branch in answer["branches"]):
            answer["reasoning"] = split(answer["reasoning"])[1]
        answer["branches"] = tuple(map(_branch, answer["branches"]))
        values["answer"] = _checked(Answer, answer)
    result: Result = _checked(Result, values, bill=load_bill(values.pop("bill", ())))
    return result


def load_bill(items: Any) -> Bill:
    return Bill({Account(model, prices and Prices(**prices)): Usage(**usage) for (model, prices), usage in items})


def _branch(values: dict[str, Any]) -> Branch:
    values["programs"] = tuple(ProgramTrace(**program) for program in values["programs"])
    values["tool_calls"] = tuple(ToolCall(**call) for call in values.get("tool_calls", ()))
    values["probes"] = tuple(Probe(**probe) for probe in values.get("probes", ()))
    values["certainty"] = tuple(values["certainty"])
    branch: Branch = _checked(Branch, _with_thinking(values))
    return branch


def _with_thinking(values: dict[str, Any]) -> dict[str, Any]:
    if "thinking" not in values:
        values["thinking"], values["text"] = split(values["text"])
    return values


def _checked(kind: type, values: dict[str, Any], **more: Any) -> Any:
    """The record, if its texts are texts and its numbers are numbers."""
    record, (read, types) = kind(**values, **more), _scalars(kind)
    if not all(map(isinstance, read(record), types)):
        raise TypeError(kind)
    return record


@cache
def _scalars(kind: type) -> tuple[Any, list[Any]]:
    types = {field.name: _SCALARS[field.type] for field in fields(kind) if field.type in _SCALARS}
    return attrgetter(*types), list(types.values())
