"""Tools and their calls, in the forms that chat templates take and that models write."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

import regex

from forethought.errors import InputError
from forethought.model import Message, Sample, Tool, ToolCall

CALL_TAGS = ("<tool_call>", "</tool_call>")
_OPENING, _CLOSING = regex.compile(rf"{CALL_TAGS[0]}\s*"), regex.compile(rf"\s*{CALL_TAGS[1]}")
_DECODER = json.JSONDecoder()
_OFFER = """You can call functions. These are the tools that you have:
<tools>{tools}</tools>

To call one or more of them, reply in exactly this form, and with nothing else:
<tool_call>[{{"name": "function_name", "arguments": {{"argument_name": "value"}}}}]</tool_call>
If none of them is needed, or you already have their results, answer in plain words."""


def schema_of(tool: Tool) -> dict[str, Any]:
    try:
        parameters = json.loads(tool.parameters)
    except ValueError as error:
        raise InputError(f"The parameters of the tool {tool.name!r} are not JSON ({error}).") from None
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def turn_of(message: Message) -> dict[str, Any]:
    turn: dict[str, Any] = {"role": message.role, "content": message.content}
    for call in message.tool_calls:
        function: dict[str, Any] = {"name": call.name, "arguments": call.arguments}
        with suppress(ValueError):
            function["arguments"] = json.loads(call.arguments)
        turn.setdefault("tool_calls", []).append({"type": "function", "id": call.id, "function": function})
    if message.name:
        turn["name"] = message.name
    if message.tool_call_id:
        turn["tool_call_id"] = message.tool_call_id
    return turn


def with_tools_described(messages: Sequence[Message], tools: Sequence[Tool]) -> list[Message]:
    """For a chat template that has no place for tools: the system message describes them."""
    listed = json.dumps([schema_of(tool)["function"] for tool in tools], ensure_ascii=False)
    own = [message.content for message in messages[:1] if message.role == "system"]
    return [Message("system", "\n\n".join([*own, _OFFER.format(tools=listed)])), *messages[len(own) :]]


def with_calls_as_text(messages: Sequence[Message]) -> list[Message]:
    """For a chat template that would drop them: earlier calls become text, and their results a turn of the user."""
    turns = []
    for are_results, run in groupby(messages, lambda message: message.role == "tool"):
        if are_results:
            turns.append(Message("user", "\n".join(f"<tool_response>{one.content}</tool_response>" for one in run)))
            continue
        for message in run:
            calls = [call["function"] for call in turn_of(message).get("tool_calls", ())]
            written = json.dumps(calls, ensure_ascii=False).join(CALL_TAGS) if calls else ""
            turns.append(replace(message, content=message.content + written, tool_calls=()))
    return turns


def tagged_calls(text: str) -> tuple[str, list[dict[str, Any]]]:
    """A reply without its calls of the common form, which is JSON in tags, and those calls. A broken one stays text."""
    kept, calls, at = [], [], 0
    for opening in _OPENING.finditer(text):
        with suppress(ValueError, RecursionError, TypeError, KeyError):
            value, end = _DECODER.raw_decode(text, opening.end())
            found, closing = value if isinstance(value, list) else [value], _CLOSING.match(text, end)
            if closing and opening.start() >= at and all(isinstance(call["name"], str) for call in found):
                kept.append(text[at : opening.start()])
                calls += found
                at = closing.end()
    return "".join([*kept, text[at:]]).strip(), calls


def with_tool_calls(sample: Sample, tools: Sequence[Tool], prompt: Sequence[int], tokenizer: Any = None) -> Sample:
    """Move the calls out of a sample's text. Those in a model's own form are read by its `tokenizer`."""
    thinking, (text, calls) = sample.thinking, tagged_calls(sample.text)
    if tokenizer:
        with suppress(Exception):  # whatever the parser raises, the model wrote a broken call
            parsed = tokenizer.parse_response(
                list(sample.tokens), prefix=list(prompt), tools=list(map(schema_of, tools))
            )
            text, calls = parsed.get("content", "").strip(), [call["function"] for call in parsed["tool_calls"]]
            thinking = parsed.get("thinking", thinking).strip()
    if not calls:
        return replace(sample, text=tagged_calls(sample.text)[0], offsets=())
    made = []
    for number, call in enumerate(calls):
        arguments = call.get("arguments", {})
        written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        made.append(ToolCall(call["name"], written, f"call_{len(prompt)}_{number}"))
    return replace(sample, text=text, thinking=thinking, tool_calls=tuple(made), offsets=())
