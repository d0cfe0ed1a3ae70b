"""JSON values: finding one in a reply, writing equal ones alike, and comparing them field by field."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

_FENCED = re.compile(r"^```[^\n`]*\n(.*?)^```", re.DOTALL | re.MULTILINE)


def _number(text: str) -> float:
    """JSON has one type of number, so 2.0 is 2. It has no NaN and no infinity."""
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is no JSON number")
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def loads(text: str) -> Any:
    """It raises a `ValueError` for what is not JSON."""
    try:
        return json.loads(text, parse_float=_number, parse_constant=_number)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def dumps(value: Any) -> str:
    """One text for all the ways of spacing and ordering a value."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def found_in(reply: str) -> Any:
    """The value that a reply is, or else holds in its last code block or between its outermost brackets."""
    start = min((place for place in map(reply.find, "{[") if place >= 0), default=0)
    for text in (reply, *_FENCED.findall(reply)[-1:]):
        with suppress(ValueError):
            return loads(text)
    return loads(reply[start : max(map(reply.rfind, "}]")) + 1])


def is_calls(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(c, dict) and c.keys() == {"name", "arguments"} for c in value)


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """A list of plain values is one field, since its items have no names."""
    if value and isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, f"{path}.{name}" if path else name)
    elif value and isinstance(value, list) and all(isinstance(item, dict) for item in value):
        for place, item in enumerate(value):
            yield from _leaves(item, f"{path}[{place}]")
    elif path:
        yield path, dumps(value)


def fields_of(answer: str | None) -> dict[str, str] | None:
    """Each field of a JSON answer, by its path. None for any other answer."""
    try:
        value = loads(answer or "")
    except ValueError:
        return None
    if not is_calls(value):
        return dict(_leaves(value, ""))
    fields: dict[str, str] = {}
    names = [str(call["name"]) for call in value]
    for place, (name, call) in enumerate(zip(names, value, strict=True)):
        path = f"{name}[{earlier}]" if (earlier := names[:place].count(name)) else name
        fields |= {path: "called", **dict(_leaves(call["arguments"], path) if call["arguments"] else ())}
    return fields


def field_agreement(winner: str | None, answers: Sequence[str | None]) -> dict[str, float]:
    """For each field that any answer has, the share of all answers that have it, or lack it, as the winner does."""
    wanted = fields_of(winner) if winner and winner[0] in "{[" else None
    if wanted is None:
        return {}
    given = [fields for fields in map(fields_of, answers) if fields is not None]
    paths = dict.fromkeys(path for fields in (wanted, *given) for path in fields)
    return {path: sum(fields.get(path) == wanted.get(path) for fields in given) / len(answers) for path in paths}
