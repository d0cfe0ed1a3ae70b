"""What a user says about the answers, in flags or keywords: their kind, which of them agree, and which is right."""

import hashlib
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from forethought.answers import Kind, kind_of
from forethought.answers.graded import Graded
from forethought.errors import InputError
from forethought.usercode import UserCodeError, UserFunction, as_bool, load_function

FROM_GOLDS = "label"  # the kind whose labels are those in the file

# A gold need not look like an answer, so any other error may only mean that a function was tried on something unfit.
_OF_THE_CODE = (NameError, ImportError, RuntimeError, SystemExit, type(None))  # with none, it hung or gave a wrong type


@dataclass(frozen=True, kw_only=True)
class AnswerSpec:
    """Each field is a flag of the same name. Files and functions are loaded and checked as it is made."""

    kind: str | None = None
    labels: Any = None  # a list, a file with one a line, or a text with commas between them
    schema: Any = None  # a JSON Schema, a file of one, or a pydantic type
    tools: Any = None  # a list in OpenAI's form, or a file of one
    key: Any = None  # a function, or FILE.py:name
    tolerance: float | None = None
    grader: Any = None  # as `key`

    def __post_init__(self) -> None:
        if self.tolerance is not None and not (isinstance(self.tolerance, int | float) and 0 <= self.tolerance < 1):
            raise InputError(
                f"--tolerance is {self.tolerance}, but it is a share from 0 to below 1. For 1%, give 0.01."
            )
        given = [name for name in ("kind", "labels", "schema") if getattr(self, name) is not None]
        if len(given) > 1 and (self.kind, given[1:]) not in (("label", ["labels"]), ("json", ["schema"])):
            raise InputError(f"--{given[0]} and --{given[-1]} each say what kind of answer there is. Keep one.")
        _ = self.config

    @property
    def takes_labels_from_golds(self) -> bool:
        return self.kind == FROM_GOLDS and self.labels is None

    @property
    def names_a_kind(self) -> bool:
        """Whether it asks for any other than maths, which is what a file has unless it says otherwise."""
        return self.kind not in (None, "maths") or any(
            x is not None for x in (self.labels, self.schema, self.tools, self.key)
        )

    @property
    def says_how_to_grade(self) -> bool:
        return self.tolerance is not None or self.grader is not None

    @property
    def grader_groups(self) -> bool:
        """Whether the grader says, with `groups = True`, that it is an equality that holds between any two answers."""
        return bool(self._grader and self._grader.declares("groups"))

    def answer_kind(self, tools: Sequence[Any] = (), golds: Sequence[str] = ()) -> Kind | None:
        """The kind that is asked for, if any, given a question's own `tools` and the `golds` of its file."""
        if self.takes_labels_from_golds and not golds:
            raise InputError("--kind label takes its labels from the gold answers, and there are none. Give --labels.")
        output = sorted(golds) if self.takes_labels_from_golds else self._output
        return kind_of(output, tools=tools or self._tools, key=self._key)

    def graded(self, kind: Kind) -> Kind:
        if not (self.tolerance or self._grader):
            return kind
        return Graded(kind, self.tolerance or 0.0, self._judge if self._grader else None, self.grader_groups)

    def try_on(self, gold: str) -> None:
        """Call the grader and the key once, so that a broken one is found before a token is spent."""
        is_number = bool(re.fullmatch(r"-?\d+(\.\d+)?", gold))
        for function, arguments, suits in ((self._grader, (gold, gold), is_number), (self._key, (gold,), False)):
            try:
                if function:
                    function(*arguments)
            except UserCodeError as error:
                if suits or isinstance(error.__cause__, _OF_THE_CODE):
                    raise

    @cached_property
    def config(self) -> dict[str, Any]:
        """What tells runs apart, as JSON values. Files count by their content."""
        output, key, grader = self._output, self._key, self._grader
        form = kind_of(output, tools=self._tools)
        digest = hashlib.blake2b(ascii(form).encode(), digest_size=8).hexdigest()
        values = {
            "answer_kind": form.name if form else self.kind,
            "answer_kind_id": form and digest,
            "key": key and f"{key.name} ({key.id})",
            "tolerance": self.tolerance,
            "grader": grader and f"{grader.name} ({grader.id})",
        }
        return {name: value for name, value in values.items() if value}

    async def _judge(self, answer: str, gold: str) -> bool:
        assert self._grader
        try:
            return await self._grader.acall(answer, gold)
        except UserCodeError as error:
            raise UserCodeError(
                f"{error} (It was given the answer {answer!r:.80} and the gold {gold!r:.80}.)"
            ) from error

    @cached_property
    def _output(self) -> Kind | None:
        if self.labels is not None:
            return kind_of(_labels(self.labels))
        if self.schema is not None:
            schema = _json(self.schema, "schema")
            if not isinstance(schema, Mapping) and schema is not self.schema:
                raise InputError('The schema must be a JSON object, such as {"type": "object", "properties": {...}}.')
            return kind_of(schema)
        return None if self.kind == FROM_GOLDS else kind_of(self.kind)

    @cached_property
    def _tools(self) -> Sequence[Any]:
        tools = () if self.tools is None else _json(self.tools, "tools")
        if self.tools is not None and not (tools and isinstance(tools, Sequence | Mapping)):
            raise InputError('There are no tools. Give a list of them, each as {"name": ..., "parameters": ...}.')
        return [tools] if isinstance(tools, Mapping) else tools

    @cached_property
    def _key(self) -> UserFunction[Any] | None:
        return self.key and load_function(self.key, "key", ("reply",), _comparable, "a value that == can compare")

    @cached_property
    def _grader(self) -> UserFunction[bool] | None:
        return self.grader and load_function(self.grader, "grader", ("answer", "gold"), as_bool, "True or False")


ANSWER_OPTIONS = tuple(field.name for field in fields(AnswerSpec))


def _comparable(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


def _text(path: str | os.PathLike[str], what: str) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", None) or "it is not UTF-8 text"
        raise InputError(f"Cannot read the {what} in {path}: {cause}. Check the file.") from None


def _json(given: Any, what: str) -> Any:
    """A file of JSON, the JSON itself as text, or a value that is ready."""
    if not isinstance(given, str | os.PathLike):
        return given
    is_inline = isinstance(given, str) and given.lstrip().startswith(("{", "["))
    text = str(given) if is_inline else _text(given, what)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The {what} {'given' if is_inline else f'in {given}'} must be JSON: {error}.") from None


def _labels(given: Any) -> Any:
    if isinstance(given, str) and ("," in given or not given.strip()) and not given.lstrip().startswith("["):
        return given.split(",") if given.strip() else []
    if isinstance(given, str) and given.isalnum() and not Path(given[:200]).exists():
        raise InputError(f"--labels is {given!r:.80}, which is no file. Give the labels with commas between them.")
    if isinstance(given, str | os.PathLike) and not str(given).lower().endswith((".json", "]")):
        return [line for line in _text(given, "labels").splitlines() if line.strip()]
    labels = _json(given, "labels")
    if isinstance(labels, str | Mapping):
        raise InputError('The labels must be a list, such as ["yes", "no"].')
    return labels
