"""Answers whose form the request fixes: a label, JSON, or calls of tools."""

import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

from pydantic_core import ValidationError, to_jsonable_python

from forethought.answers.abstention import EMPTY, HEDGED, TRUNCATED
from forethought.answers.extraction import Extraction
from forethought.answers.grading import Verdict
from forethought.answers.json_values import dumps, found_in, is_calls, loads
from forethought.answers.kinds import Kind
from forethought.answers.schemas import fault
from forethought.model import ANY_OBJECT, Prompt, Tool, ToolCall

INVALID = "invalid"
NO_CALL = "no call"
NOT_A_LABEL = "not a label"
NOT_JSON = "not JSON"


def _answer(value: str) -> Extraction:
    return Extraction(value, stated=value)


def _invalid(cause: object) -> Extraction:
    return Extraction(None, f"{INVALID} ({cause!s:.200})")


def _words(text: str) -> str:
    """Signs that tell labels apart stay: those of C++, C#, A-, -1 and <18."""
    text = unicodedata.normalize("NFKC", text)
    return " ".join(re.findall(r"[^\W_]+|-(?=\d)|(?<=\w)-(?!\s*\w)|[^\w\s\"'`*.,:;!?()\[\]{}\-。]", text.casefold()))


@dataclass(frozen=True)
class Label(Kind):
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
            text = _whole(dumps(value := found_in(reply)))
        except ValueError:
            return Extraction(None, NOT_JSON)
        if cause := fault(value, self.schema):
            return _invalid(cause)
        try:
            return _answer(self._as_its_type_writes(text) if self.adapter else text)
        except ValidationError as error:  # a type's own validators may refuse what its schema allows
            return _invalid(error.errors()[0]["msg"])
        except Exception as error:  # pydantic lets all but a validator's ValueError through
            return _invalid(f"a validator raised {error!r}")

    def _as_its_type_writes(self, text: str) -> str:
        """Replies that give equal objects get one text, with defaults filled in and sets in order.

        The reply's own text stays where that one would not give the object back, as with a secret or a random default.
        """
        parsed = self.parse(text)
        with suppress(Exception):
            fields = self.adapter.dump_python(parsed, by_alias=True, round_trip=True, warnings=False)
            written = dumps(value := loads(json.dumps(fields, default=_plain)))
            if written == text or (self.parse(written) == self.parse(text) and not fault(value, self.schema)):
                return written
        return text

    async def grade(self, stated: str | None, gold: str, *, tolerance: float = 0.0) -> Verdict:
        gold = (self.adapter and self.read(gold).value) or gold
        with suppress(ValueError):
            return Verdict(_equal(found_in(stated or ""), found_in(gold), tolerance))
        return Verdict(False)

    def parse(self, value: str) -> Any:
        return self.adapter.validate_json(value) if self.adapter else json.loads(value)


def _plain(value: Any) -> Any:
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else to_jsonable_python(value)


def _whole(text: str) -> str:
    """It raises a `ValueError` where an escape gave half of a character, which could not be printed or saved."""
    return text.encode().decode()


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

    def votable(self, stated: Sequence[str | None] = ()) -> bool:
        return self.choice != "none" or bool(self.otherwise and self.otherwise.votable(stated))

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
        if len(calls) > 1 and not self.parallel:
            return _invalid("more than one call")
        try:
            cause = next(filter(None, map(self._fault, calls)), None)
            return _invalid(cause) if cause else _answer(_whole(calls_text(calls)))
        except ValueError:
            return _invalid("the arguments are not JSON")

    def _fault(self, call: ToolCall) -> str | None:
        schema = next((tool.parameters for tool in self.tools if tool.name == call.name), None if self.tools else "{}")
        if schema is None or self.choice not in ("auto", "required", call.name):
            return f"{call.name!r:.80} is not on offer"
        arguments = loads(call.arguments.strip() or "{}")
        cause = fault(arguments, schema) if isinstance(arguments, dict) else "its arguments are no object"
        return cause and f"{call.name}: {cause}"

    async def group(self, stated: Sequence[str | None]) -> list[str | None]:
        if not self.otherwise:
            return list(stated)
        calls = [text if _calls(text) else None for text in stated]
        others = await self.otherwise.group([None if call else text for call, text in zip(calls, stated, strict=True)])
        return [call or other for call, other in zip(calls, others, strict=True)]

    async def grade(self, stated: str | None, gold: str, *, tolerance: float = 0.0) -> Verdict:
        given, wanted = _listed(stated or ""), _listed(gold)
        if stated and self.otherwise and not (given or wanted):
            return await self.otherwise.grade(stated, gold, tolerance=tolerance)
        return Verdict(stated is not None and _equal(given, wanted, tolerance))

    def parse(self, value: str) -> Any:
        """A list of calls, each with its `name` and `arguments`, or else the other kind of answer."""
        return _calls(value) or (self.otherwise.parse(value) if self.otherwise else [])


def _calls(value: str | None) -> Any:
    """The calls that an answer is. Unlike a gold, it lists them in one form only, so other JSON is none."""
    with suppress(ValueError):
        if is_calls(calls := loads(value or "")):
            return calls
    return []


def _listed(text: str) -> Any:
    with suppress(ValueError):
        return loads(calls_text(calls_in(text)))
    return []
