"""Answers whose form the request fixes: a label, JSON, or calls of tools."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

from forethought.answers.abstention import EMPTY, HEDGED, TRUNCATED
from forethought.answers.extraction import Extraction
from forethought.answers.grading import Verdict
from forethought.answers.json_values import dumps, found_in, is_calls, loads
from forethought.answers.kinds import Kind
from forethought.answers.schemas import fits
from forethought.model import ANY_OBJECT, Prompt, Tool, ToolCall

INVALID = "invalid"
NO_CALL = "no call"
NOT_A_LABEL = "not a label"
NOT_JSON = "not JSON"


def _answer(value: str) -> Extraction:
    return Extraction(value, stated=value)


def _words(text: str) -> str:
    """Signs that tell labels apart stay: those of C++, C#, -1 and <18."""
    return " ".join(re.findall(r"[^\W_]+|-(?=\d)|[^\w\s\"'`*.,:;!?()\[\]{}\-。]", text.casefold()))


@dataclass(frozen=True)
class Labels(Kind):
    """One of a list of labels."""

    labels: tuple[str, ...]
    values: tuple[Any, ...] = field(default=(), repr=False)  # what each label stands for, if not for itself
    name: ClassVar[str] = "label"
    whole_reply = True

    def constrain(self, prompt: Prompt) -> Prompt:
        return replace(prompt, labels=self.labels)

    def instruction(self, shown: str, *, sees_format: bool) -> str:
        words = f" {_words(shown)} "
        if all(f" {label} " in words for label in self._by_words):
            return ""
        return "Reply with the one of these labels that fits best, and nothing else:\n" + "\n".join(self.labels)

    @cached_property
    def _by_words(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for label in self.labels:
            found.setdefault(_words(label), []).append(label)
        return found

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        """A model that is not held to the labels may dress one in quotes, JSON or a sentence."""
        if truncated or not (reply := reply.strip()):
            return Extraction(None, TRUNCATED if truncated else EMPTY)
        if reply not in self.labels:
            with suppress(ValueError):
                value = found_in(reply)
                (value,) = value.values() if isinstance(value, dict) else [value]
                reply = value if isinstance(value, str) else dumps(value)
        named = [reply] if reply in self.labels else self._named(reply)
        return _answer(named[0]) if len(named) == 1 else Extraction(None, HEDGED if named else NOT_A_LABEL)

    def _named(self, reply: str) -> list[str]:
        """A label that is merely mentioned may be denied ("not spam"), so it must stand alone or after a colon."""
        parts = (reply, *re.split(r"\n|[:：]\s|\*\*", reply))
        found = (self._by_words.get(words, ()) for words in map(_words, parts) if words)
        return next(found, None) or [*dict.fromkeys(label for labels in found for label in labels)]

    def parse(self, value: str) -> Any:
        return self.values[self.labels.index(value)] if self.values else value


@dataclass(frozen=True)
class Json(Kind):
    """A JSON value that fits a schema. Spacing and the order of keys make no difference."""

    schema: str
    adapter: Any = field(default=None, repr=False)  # pydantic's, where the schema is that of a Python type
    name: ClassVar[str] = "json"
    whole_reply = True

    def constrain(self, prompt: Prompt) -> Prompt:
        return replace(prompt, format=self.schema)

    def instruction(self, shown: str, *, sees_format: bool) -> str:
        if self.schema == ANY_OBJECT:  # OpenAI refuses this format unless the prompt says "JSON"
            return "" if "json" in shown.lower() else "Reply with a JSON object, and nothing else."
        return "" if sees_format else f"Reply with JSON that fits this schema, and nothing else:\n{self.schema}"

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        if truncated or not reply.strip():
            return Extraction(None, TRUNCATED if truncated else EMPTY)
        try:
            text = dumps(value := found_in(reply))
        except ValueError:
            return Extraction(None, NOT_JSON)
        if fits(value, self.schema):
            with suppress(ValueError):
                self.parse(text)  # a type's own validators may refuse what its schema allows
                return _answer(text)
        return Extraction(None, INVALID)

    async def grade(self, stated: str | None, gold: str, *, tolerance: float = 0.0) -> Verdict:
        with suppress(ValueError):
            return Verdict(_equal(found_in(stated or ""), found_in(gold), tolerance))
        return Verdict(False)

    def parse(self, value: str) -> Any:
        return self.adapter.validate_json(value) if self.adapter else json.loads(value)


def _equal(value: Any, gold: Any, tolerance: float) -> bool:
    """A field that is null is as good as one that is left out, since golds are written either way."""
    if isinstance(value, dict) and isinstance(gold, dict):
        return all(_equal(value.get(name), gold.get(name), tolerance) for name in value.keys() | gold.keys())
    if isinstance(value, list) and isinstance(gold, list):
        return len(value) == len(gold) and all(_equal(*pair, tolerance) for pair in zip(value, gold, strict=True))
    if tolerance and {type(value), type(gold)} <= {int, float}:
        with suppress(OverflowError):
            return bool(abs(value - gold) <= tolerance * abs(gold))
    return dumps(value) == dumps(gold)


def calls_text(calls: Sequence[ToolCall]) -> str:
    """Calls as JSON, in an order of their own. It raises a `ValueError` if their arguments are not JSON."""
    return dumps(sorted(({"name": c.name, "arguments": loads(c.arguments.strip() or "{}")} for c in calls), key=dumps))


def calls_in(text: str) -> list[ToolCall]:
    """The calls that a text lists, in our form or in OpenAI's. It raises a `ValueError` if it lists none."""
    value = loads(text)
    try:
        listed = [item.get("function", item) for item in (value if isinstance(value, list) else [value])]
        pairs = [(item["name"], item.get("arguments") or {}) for item in listed]
    except (AttributeError, KeyError, TypeError):
        raise ValueError("a call must have a name, and may have arguments") from None
    return [ToolCall(str(name), given if isinstance(given, str) else dumps(given)) for name, given in pairs]


@dataclass(frozen=True)
class ToolCalls(Kind):
    """Calls of tools, which agree by name and arguments in any order. Replies that call none agree on that."""

    tools: tuple[Tool, ...]  # without any, every call is taken to be valid
    choice: str = "auto"  # "auto", "none", "required" or a tool's name
    parallel: bool = True
    otherwise: Kind | None = None  # of a reply that calls nothing
    name: ClassVar[str] = "tools"
    whole_reply = True

    def constrain(self, prompt: Prompt) -> Prompt:
        prompt = self.otherwise.constrain(prompt) if self.otherwise else prompt
        return replace(prompt, tools=self.tools, tool_choice=self.choice, parallel_calls=self.parallel)

    def read(self, reply: str, *, truncated: bool = False) -> Extraction:
        with suppress(ValueError):
            return self.read_sample(reply, calls_in(reply), truncated=truncated)
        return self.read_sample(reply, (), truncated=truncated)

    def read_sample(self, text: str, calls: Sequence[ToolCall], *, truncated: bool = False) -> Extraction:
        if truncated or not (calls or text.strip()):
            return Extraction(None, TRUNCATED if truncated else EMPTY)
        if not calls:
            if self.choice not in ("auto", "none"):
                return Extraction(None, NO_CALL)
            return self.otherwise.read(text) if self.otherwise else _answer(NO_CALL)
        with suppress(ValueError):
            if all(map(self._allows, calls)) and (self.parallel or len(calls) == 1):
                return _answer(calls_text(calls))
        return Extraction(None, INVALID)

    def _allows(self, call: ToolCall) -> bool:
        arguments = loads(call.arguments.strip() or "{}")
        schemas = [tool.parameters for tool in self.tools if tool.name == call.name] if self.tools else ["{}"]
        chosen = self.choice in ("auto", "required", call.name)
        return chosen and isinstance(arguments, dict) and any(fits(arguments, schema) for schema in schemas)

    async def grade(self, stated: str | None, gold: str, *, tolerance: float = 0.0) -> Verdict:
        given, wanted = _listed(stated or ""), _listed(gold)
        if stated and self.otherwise and not (given or wanted):
            return await self.otherwise.grade(stated, gold, tolerance=tolerance)
        return Verdict(stated is not None and _equal(given, wanted, tolerance))

    def parse(self, value: str) -> Any:
        """A list of calls, each with its `name` and `arguments`, or else the other kind of answer."""
        with suppress(ValueError):
            if (calls := json.loads(value)) and is_calls(calls):
                return calls
        return self.otherwise.parse(value) if self.otherwise else []


def _listed(text: str) -> Any:
    with suppress(ValueError):
        return loads(calls_text(calls_in(text)))
    return []
