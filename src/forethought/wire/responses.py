"""A request to the Responses API, as the Chat Completions request that means the same."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field, field_validator

from forethought.wire.chat import Chat, Foreign, Invalid, checked, validated
from forethought.wire.parts import Fields
from forethought.wire.writer import Json

_LOGPROBS = "message.output_text.logprobs"
_FOREIGN = ("conversation", "prompt", "context_management")  # each needs what only a provider keeps
_OWN_NAMES = {
    "messages": "input",
    "tools": "tools",
    "response_format": "text.format",
    "max_completion_tokens": "max_output_tokens",
}
_OF_A_FILE = ("filename", "file_data", "file_id")
_REPEATED = ("temperature", "top_p", "metadata", "top_logprobs", "user")


class _Item(Fields):
    type: Literal["message", "function_call", "function_call_output", "reasoning"] = "message"
    role: str | None = None
    content: str | list[Json] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    output: str | list[Json] | None = None


class _Tool(Fields):
    type: Literal["function"]


class _Text(Fields):
    format: Json | None = None
    verbosity: str | None = None


class _Reasoning(Fields):
    effort: str | None = None


class _Responses(Fields):
    """Any other field means what it does in a chat request."""

    input: list[_Item] = Field([])
    instructions: str | None = None
    previous_response_id: str | None = None
    tools: list[_Tool] | None = None
    tool_choice: str | Json | None = None
    text: _Text | None = None
    reasoning: _Reasoning | None = None
    max_output_tokens: int | None = None
    include: list[str] | None = None
    max_tool_calls: int | None = None  # of built-in tools alone
    truncation: Literal["auto", "disabled"] | None = None  # an input that is too long is refused, whichever it is

    @field_validator("input", mode="before")
    @classmethod
    def _as_items(cls, given: object) -> object:
        return [{"role": "user", "content": given}] if isinstance(given, str) else given


def read_responses(body: bytes, recall: Callable[[str], list[Json] | None] = lambda _: None) -> Chat:
    """`recall` gives the conversation that ended in the response with this id, as `conversation` wrote it."""
    request = validated(_Responses, body)
    fields, text, choice = dict(request.model_extra or {}), request.text or _Text(), request.tool_choice
    if fields.pop("background", None):
        raise Invalid("background is not supported. Wait for the reply.", "background", "unsupported_parameter")
    for name in _FOREIGN:
        if fields.pop(name, None):
            raise Foreign(name)
    if (fields.pop("n", None) or 1) != 1:
        raise Invalid("A response has one output. Leave out n, or ask for a chat completion.", "n")
    earlier = recall(request.previous_response_id) if request.previous_response_id else []
    if earlier is None:
        message = "That response is not kept here. Send the whole conversation as input."
        raise Invalid(message, "previous_response_id", "previous_response_not_found")
    items = [*validated(_Responses, {"input": earlier}).input, *request.input] if earlier else request.input
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        listed = [{"function": tool} for tool in tools] if isinstance(tools := choice.get("tools"), list) else None
        choice = {"allowed_tools": {"mode": choice.get("mode"), "tools": listed}}
    system = [{"role": "system", "content": request.instructions}] if request.instructions else []
    logprobs = _LOGPROBS in (request.include or ())
    translated = {
        "messages": [*system, *_messages(items)],
        "tools": [{"function": tool.model_extra} for tool in request.tools or ()],
        "tool_choice": choice,
        "response_format": text.format and {"type": text.format.get("type"), "json_schema": text.format},
        "verbosity": text.verbosity,
        "reasoning_effort": request.reasoning and request.reasoning.effort,
        "max_completion_tokens": request.max_output_tokens,
        "logprobs": logprobs,
        "top_logprobs": fields.get("top_logprobs") if logprobs else None,
    }
    try:
        chat = validated(Chat, fields | translated)
    except Invalid as error:
        if not (own := _OWN_NAMES.get((error.param or "").partition(".")[0])):
            raise
        raise Invalid(f"{own} cannot be used. Read as a chat request, its {error}", own) from None
    chat._echo = request.model_dump(exclude={"input", "include", *fields.keys() - set(_REPEATED)}) | {
        "tools": [tool.model_dump() for tool in request.tools or ()],
        "tool_choice": request.tool_choice or "auto",
        "parallel_tool_calls": chat.parallel_tool_calls is not False,
        "text": {"format": text.format or {"type": "text"}},
    }
    chat._input = [item.model_dump(exclude_unset=True) for item in items]
    return checked(chat)


def conversation(chat: Chat, response: Json) -> list[Json]:
    """The items that a later request goes on from. As with OpenAI, the instructions are not among them.

    Our own ids and thinking are left out, since a provider that is later sent these would not know them.
    """
    output = (item for item in response["output"] if item["type"] != "reasoning")
    return [*chat._input, *({name: value for name, value in item.items() if name != "id"} for item in output)]


def _messages(items: list[_Item]) -> list[Json]:
    """Thinking is left out, as a chat template leaves out that of earlier turns."""
    messages: list[Json] = []
    for item in items:
        if item.type == "message":
            messages.append({"role": item.role, "content": _content(item.content)})
        elif item.type == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item.call_id, "content": _content(item.output)})
        elif item.type == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant"})
            call = {"id": item.call_id, "function": {"name": item.name, "arguments": item.arguments}}
            messages[-1].setdefault("tool_calls", []).append(call)
    return messages


def _content(content: str | list[Json] | None) -> Any:
    if not isinstance(content, list):
        return content
    parts = [_part(part) for part in content]
    is_text = all(part.get("type") == "text" and isinstance(part.get("text"), str) for part in parts)
    return "\n".join(part["text"] for part in parts) if is_text else parts


def _part(part: Json) -> Json:
    kind = part.get("type")
    if (kind == "input_image" and part.get("file_id")) or part.get("file_url"):  # a chat request has no such part
        raise Foreign("input")
    if kind == "input_image":
        return {"type": "image_url", "image_url": {"url": part.get("image_url"), "detail": part.get("detail")}}
    if kind == "input_file":
        return {"type": "file", "file": {name: part[name] for name in _OF_A_FILE if part.get(name)}}
    return {"type": "text", "text": part.get("text")} if kind in ("input_text", "output_text") else part
