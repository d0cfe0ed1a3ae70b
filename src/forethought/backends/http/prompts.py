"""A prompt as fields of a call, and as the text that its samples are stored under."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from forethought.model import ANY_OBJECT, Message, Prompt, Tool

Body = dict[str, Any]


def prompt_fields(prompt: Prompt) -> Body:
    fields: Body = {"messages": [_message(message) for message in prompt.messages]}
    if prompt.tools:
        fields["tools"] = [{"type": "function", "function": _function(tool)} for tool in prompt.tools]
        if prompt.tool_choice in ("none", "required"):
            fields["tool_choice"] = prompt.tool_choice
        elif prompt.tool_choice != "auto":
            fields["tool_choice"] = {"type": "function", "function": {"name": prompt.tool_choice}}
        if not prompt.parallel_calls:
            fields["parallel_tool_calls"] = False
    return fields


def as_written(prompt: Prompt) -> list[Body]:
    """The messages with all that their author put in them, where that is more than `prompt_fields` gives."""
    if not any(message.written for message in prompt.messages):
        return []
    return [{"messages": [_written(message) or _message(message) for message in prompt.messages]}]


def formats(prompt: Prompt) -> list[Body]:
    """The ways to ask for the prompt's labels or format, in the order in which they are tried.

    A format that a client worded for a server is sent only as it came. Any other can be asked for in words instead,
    which is sound because each reply is validated as it is read.
    """
    if prompt.labels:  # OpenAI takes only an object
        label = {"label": {"type": "string", "enum": list(prompt.labels)}}
        schema = {"type": "object", "properties": label, "required": ["label"], "additionalProperties": False}
        return [_json_schema(schema, {"strict": True}), {}]
    if prompt.format is None:
        return []
    if prompt.format_fields:
        return [_json_schema(json.loads(prompt.format), json.loads(prompt.format_fields))]
    any_object = {"response_format": {"type": "json_object"}}
    if prompt.format == ANY_OBJECT:
        return [any_object]
    schema, (*earlier, last) = json.loads(prompt.format), prompt.messages
    asked = replace(last, content=f"{last.content}\n\nReply with JSON alone. It must fit this schema:\n{prompt.format}")
    worded = {"messages": list(map(_message, (*earlier, asked)))}
    return [_json_schema(schema, {}), *[worded | any_object] * (schema.get("type") == "object"), worded]


def label_in(reply: str, prompt: Prompt) -> str:
    """Takes a label out of the object in which it was asked for. Any other reply is left as it is."""
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        if prompt.labels and isinstance(label := json.loads(reply)["label"], str):
            return label
    return reply


def render(prompt: Prompt) -> str:
    """All that is sent. Stored samples are found by this text, so the form of a plain conversation must not change."""
    fields = prompt_fields(prompt) | next(iter(formats(prompt)), {})
    messages = [list(message.values()) for message in fields.pop("messages")]
    return json.dumps([*messages, fields] if fields else messages)


def _json_schema(schema: Body, fields: Body) -> Body:
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema} | fields}}


def _message(message: Message) -> Body:
    fields: Body = {"role": message.role, "content": message.content}
    if message.images or message.files:
        parts = [{"type": "image_url", "image_url": {"url": url}} for url in message.images]
        if message.written:
            parts = [part for part in json.loads(message.written)["content"] if "text" not in part]
        fields["content"] = [{"type": "text", "text": message.content}] * bool(message.content) + parts
    if message.tool_calls:
        fields["content"] = fields["content"] or None
        fields["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.tool_calls
        ]
    if message.tool_call_id is not None:
        fields["tool_call_id"] = message.tool_call_id
    if message.name:
        fields["name"] = message.name
    return fields


def _written(message: Message) -> Body | None:
    """None if its text has since been reworded."""
    fields: Body = json.loads(message.written or "{}")
    text = fields.get("content") or ""
    if isinstance(text, list):
        text = "\n".join(part["text"] for part in text if "text" in part)
    return fields if text == message.content else None


def _function(tool: Tool) -> Body:
    fields = {"name": tool.name, "description": tool.description, "parameters": json.loads(tool.parameters)}
    strict = {} if tool.strict is None else {"strict": tool.strict}
    return {name: value for name, value in fields.items() if value} | strict
