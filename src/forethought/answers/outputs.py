"""From what a user asks for to a kind of answer. What cannot be used is refused here, before a token is spent."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from functools import lru_cache
from typing import Any, Literal, get_args, get_origin

from forethought.answers.json_values import dumps
from forethought.answers.kinds import Kind, Maths
from forethought.answers.schemas import SCHEMA_LIMIT, schema_text
from forethought.answers.structured import Json, Label, ToolCalls
from forethought.answers.texts import Keyed, Prose, Text, Whole
from forethought.errors import InputError, suggest
from forethought.model import ANY_OBJECT, Tool

NAMED: dict[str, Kind] = {
    "maths": Maths(),
    "text": Text(),
    "json": Json(ANY_OBJECT),
    "prose": Prose(),
    "central": Prose(central=True),
}


def kind_of(
    output: Any = None,
    *,
    tools: Sequence[Tool | Mapping[str, Any]] = (),
    tool_choice: str | Mapping[str, Any] = "auto",
    parallel: bool = True,
    key: Callable[[str], Any] | None = None,
) -> Kind | None:
    """The kind of answer that these ask for, or None if they ask for none.

    `output` is a list of labels, a JSON Schema, a type that pydantic knows, or a name in `NAMED`. `tools` and
    `tool_choice` are in OpenAI's form, and the latter may also be a tool's name.
    """
    kind = None if output is None else _output(output)
    choice = _function(tool_choice).get("name", "") if isinstance(tool_choice, Mapping) else tool_choice
    if tools:
        listed = _tools(tools)
        if choice not in (known := ["auto", "none", "required", *(tool.name for tool in listed)]):
            raise InputError(f"tool_choice names no tool: {tool_choice!r}. {suggest(str(choice), known)}")
        kind = ToolCalls(listed, choice, parallel, kind or (Prose() if choice == "none" else None))
    elif choice not in ("auto", "none"):
        raise InputError(f"tool_choice is {tool_choice!r:.80}, but there are no tools. Give some.")
    if key is None:
        return kind
    if not callable(key) or inspect.iscoroutinefunction(key):
        raise InputError(f"key must be a plain function of a reply's text, such as str.lower, not {key!r:.80}.")
    return Keyed(kind or Whole(), key)


def _output(output: Any) -> Kind:
    if isinstance(output, Kind):
        return output
    if isinstance(output, str):
        if output not in NAMED:
            raise InputError(
                f"No kind of answer is called {output[:80]!r}. {suggest(output, NAMED)} Labels go in a list."
            )
        return NAMED[output]
    if isinstance(output, Mapping):
        return Json(schema_text(dict(output)))
    if output is str:
        return Text()
    if output is bool or get_origin(output) is Literal:
        return _labels(get_args(output) or (True, False))
    if hasattr(output, "__value__") and not get_origin(output):  # made by a `type` statement
        return _typed(output)
    if hasattr(output, "model_dump") and not isinstance(output, type) and not get_origin(output):
        raise InputError(f"output must be the class {type(output).__name__}, and not one of its objects.")
    if hasattr(output, "tolist"):  # such as the values of a data frame's column
        return _labels(output.tolist())
    if isinstance(output, list) and len(output) == 1 and isinstance(output[0], type):
        raise InputError(f"A list holds labels. For a list of objects, give output=list[{output[0].__name__}].")
    if isinstance(output, Iterable) and get_origin(output) is None:  # an Enum too
        return _labels(sorted(output, key=str) if isinstance(output, set | frozenset) else [*output])
    if not (isinstance(output, type) or get_origin(output)):
        raise InputError(f"output must be a list of labels, a JSON Schema or a pydantic type, not {output!r:.80}.")
    return _typed(output)


@lru_cache(maxsize=128)
def _typed(output: Any) -> Json:
    from pydantic import PydanticUserError, TypeAdapter

    try:
        adapter = TypeAdapter(output)
        return Json(schema_text(adapter.json_schema()), adapter)
    except PydanticUserError as error:
        cause = error.message.split(". ")[0].splitlines()[0].rstrip(".")
        raise InputError(f"{output!r} has no JSON Schema: {cause}. Use fields that JSON can hold.") from None


def _labels(values: Sequence[Any]) -> Label:
    plain = [(v.value if isinstance(v.value, str) else v.name) if isinstance(v, Enum) else v for v in values]
    if not plain:
        raise InputError("The list of labels is empty. Give the labels to choose from.")
    for value in plain:
        if not isinstance(value, str | int | float) or value != value or not str(value).strip():
            raise InputError(f"A label must be some text or a number, and not empty, but one is {value!r:.80}.")
    labels = tuple(value.strip() if isinstance(value, str) else dumps(value) for value in plain)
    label, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise InputError(f"The label {label!r} is repeated. Give each label once.")
    if (length := sum(map(len, labels))) > SCHEMA_LIMIT:
        raise InputError(f"The labels have {length:,} characters, and the limit is {SCHEMA_LIMIT:,}. Give fewer.")
    return Label(labels, tuple(values))


def _tools(tools: Sequence[Tool | Mapping[str, Any]]) -> tuple[Tool, ...]:
    found: dict[str, Tool] = {}
    for number, given in enumerate([tools] if isinstance(tools, Mapping) else tools, 1):
        tool = given if isinstance(given, Tool) else _tool(given, number)
        if found.setdefault(tool.name, tool) is not tool:
            raise InputError(f"Two tools are called {tool.name!r}. Give each its own name.")
    return tuple(found.values())


def _function(given: Any) -> Mapping[str, Any]:
    function = given.get("function", given) if isinstance(given, Mapping) else None
    return function if isinstance(function, Mapping) else {}


def _tool(given: Any, number: int) -> Tool:
    function, form = _function(given), 'Write each as {"name": ..., "parameters": a JSON Schema}.'
    if not isinstance(name := function.get("name"), str) or not name:
        raise InputError(f"Tool {number} has no name. {form}")
    for field, value in function.items():
        if "parameters" not in function and isinstance(value, Mapping) and "properties" in value:
            raise InputError(f"The tool {name!r} has its schema under {field!r}. {form}")
    parameters = schema_text(function.get("parameters") or {}, f"The schema of the tool {name!r}")
    return Tool(name, str(function.get("description") or ""), parameters, function.get("strict"))
