"""Records to rows and back. Text is kept as ASCII JSON, which holds whatever a model may write."""

import json
import struct
from dataclasses import fields
from functools import cache
from typing import Any

from forethought.model import Confidence, Sample, Usage
from forethought.records import Answer, Branch, ProgramTrace
from forethought.store.records import Result

_LENGTHS = struct.Struct("<3I")


@cache
def _names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def plain(record: Any) -> dict[str, Any]:
    """A record's fields, one level deep: `dataclasses.asdict` copies all the way down, at ten times the cost."""
    return {name: getattr(record, name) for name in _names(record.__class__)}


dump = json.JSONEncoder(separators=(",", ":"), default=plain).encode


def dump_sample(sample: Sample) -> tuple[str, bytes]:
    record = plain(sample)
    del record["confidence"]
    series = sample.confidence.logprob, sample.confidence.top20, sample.confidence.entropy
    figures = b"".join(struct.pack(f"<{len(values)}d", *values) for values in series)
    return dump(record), _LENGTHS.pack(*map(len, series)) + figures


def load_sample(record: str, confidence: bytes) -> Sample:
    series, offset = [], _LENGTHS.size
    for length in _LENGTHS.unpack_from(confidence):
        series.append(struct.unpack_from(f"<{length}d", confidence, offset))
        offset += 8 * length
    return Sample(**json.loads(record), confidence=Confidence(*series))


def load_result(record: str) -> Result:
    values = json.loads(record)
    for name in ("choices", "branch_correct", "groups"):
        values[name] = tuple(values[name])
    for name in ("usage", "spent"):
        values[name] = Usage(**values[name])
    if answer := values["answer"]:
        answer["usage"] = Usage(**answer["usage"])
        answer["branches"] = tuple(map(_branch, answer["branches"]))
        values["answer"] = Answer(**answer)
    return Result(**values)


def _branch(values: dict[str, Any]) -> Branch:
    values["programs"] = tuple(ProgramTrace(**program) for program in values["programs"])
    values["certainty"] = tuple(values.get("certainty", ()))
    return Branch(**values)
