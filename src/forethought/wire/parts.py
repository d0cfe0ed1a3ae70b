"""The parts of a Chat Completions request: its messages, tools and format."""

import json
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, field_validator, model_validator

from forethought.answers.schemas import schema_text
from forethought.model import ANY_OBJECT, Message, Tool, ToolCall

# A client that sends a reply back may leave these in it. They mean nothing to a model.
_OF_A_REPLY = ("parsed", "annotations")


class Fields(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, extra="allow")


class _Image(Fields):
    url: str
    detail: Annotated[str, Field(max_length=20)] | None = None


class _Part(Fields):
    type: Literal["text", "refusal", "image_url", "input_audio", "file", "audio_url", "video_url"] = "text"
    text: str = ""
    refusal: str = ""
    image_url: _Image | None = None

    @field_validator("image_url", mode="before")
    @classmethod
    def _bare_address(cls, image: object) -> object:
        return {"url": image} if isinstance(image, str) else image

    @model_validator(mode="after")
    def _complete(self) -> "_Part":
        if self.type not in self.model_fields_set or getattr(self, self.type) in (None, {}):
            raise ValueError(f"This part must have {self.type}")
        return self

    @property
    def is_text(self) -> bool:
        return self.type in ("text", "refusal")

    @property
    def written(self) -> dict[str, Any]:
        fields = {"type": self.type, **(self.model_extra or {})}
        if self.is_text:
            return fields | {"type": "text", "text": self.text or self.refusal}
        return fields | ({"image_url": self.image_url.model_dump(exclude_none=True)} if self.image_url else {})


# Told apart beforehand, so that an error is about the form that was meant.
_Content = Annotated[
    Annotated[list[_Part], Tag("parts")] | Annotated[str | None, Tag("text")],
    Discriminator(lambda content: "parts" if isinstance(content, list) else "text"),
]


class _Called(Fields):
    name: str
    arguments: str = "{}"


class _Call(Fields):
    id: str = ""
    type: Literal["function"] | None = None
    function: _Called
    extra_content: dict[str, Any] | None = None  # Gemini's signature of the thinking that led to it

    @property
    def written(self) -> dict[str, Any]:
        function = {"name": self.function.name, "arguments": self.function.arguments}
        signed = {"extra_content": self.extra_content} if self.extra_content else {}
        return {"id": self.id, "type": "function", "function": function, **signed}


class Turn(Fields):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: _Content = None
    name: str | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    function_call: _Called | None = None  # with the role "function", the API's older form of a call and its result

    @model_validator(mode="after")
    def _answers_a_call(self) -> "Turn":
        if self.role == "tool" and self.tool_call_id is None:
            raise ValueError("A tool's message must have the tool_call_id of the call that it answers")
        return self

    def message(self, place: int, *, untouched: bool) -> Message:
        """The older form of a call has no id, so it gets that of its `place`, and its result follows it.

        Unless it is to stay `untouched`, a message of nothing but text takes the form that every server knows.
        """
        parts = self.content if isinstance(self.content, list) else []
        text = self.content if isinstance(self.content, str) else ""
        calls = [(call.function, call.id) for call in self.tool_calls or ()]
        if self.function_call:
            calls.append((self.function_call, f"call_{place}"))
        message = Message(
            "system" if self.role == "developer" else "tool" if self.role == "function" else self.role,
            text or "\n".join(part.text or part.refusal for part in parts if part.is_text) or self.refusal or "",
            tuple(part.image_url.url for part in parts if part.image_url),
            tuple(ToolCall(called.name, called.arguments, call_id) for called, call_id in calls),
            f"call_{place - 1}" if self.role == "function" else self.tool_call_id,
            name=self.name or "",
            files=tuple(part.type for part in parts if not (part.is_text or part.image_url)),
        )
        more = {name: value for name, value in (self.model_extra or {}).items() if value and name not in _OF_A_REPLY}
        says_more = more or any(part.model_extra or not part.is_text for part in parts)
        says_more = says_more or any(call.extra_content for call in self.tool_calls or ())
        if self.function_call or self.role == "function":
            return message
        if not (says_more or (untouched and (parts or self.role == "developer"))):
            return message
        fields = {"name": self.name, "tool_call_id": self.tool_call_id}
        written = {"role": self.role, "content": [part.written for part in parts] or self.content, **more}
        written |= {"tool_calls": [call.written for call in self.tool_calls]} if self.tool_calls else {}
        return replace(message, written=json.dumps(written | {name: value for name, value in fields.items() if value}))


class Function(Fields):
    name: Annotated[str, Field(min_length=1)]
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None

    @property
    def tool(self) -> Tool:
        parameters = schema_text(self.parameters or {}, f"The schema of the tool {self.name[:80]!r}")
        return Tool(self.name, self.description or "", parameters, self.strict)


class ToolEntry(Fields):
    type: Literal["function"] = "function"
    function: Function


class _Allowed(Fields):
    mode: Literal["auto", "required"]
    tools: list[ToolEntry]


class ToolChoice(Fields):
    """A word, one function, or some of the tools."""

    mode: Literal["auto", "none", "required"] = "auto"
    function: Function | None = None
    allowed_tools: _Allowed | None = None

    @model_validator(mode="before")
    @classmethod
    def _in_any_form(cls, choice: object) -> object:
        if isinstance(choice, dict) and "name" in choice:
            return {"function": choice}
        if (
            isinstance(choice, dict)
            and "type" in choice
            and not (choice.get("function") or choice.get("allowed_tools"))
        ):
            return {"mode": choice.get("type")}
        return {"mode": choice} if isinstance(choice, str) else choice

    @property
    def chosen(self) -> str:
        return self.function.name if self.function else (self.allowed_tools or self).mode

    def allows(self, function: Function) -> bool:
        return not self.allowed_tools or any(tool.function.name == function.name for tool in self.allowed_tools.tools)


class _Schema(Fields):
    name: str = "reply"
    description: str | None = None
    value: dict[str, Any] | None = Field(None, alias="schema")
    strict: bool | None = None


class Format(Fields):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None
    value: dict[str, Any] | None = Field(None, alias="schema")  # where llama-server and Fireworks take one

    @model_validator(mode="after")
    def _complete(self) -> "Format":
        if self.type == "json_schema" and self.json_schema is None:
            raise ValueError("It must have a json_schema")
        return self

    @property
    def text(self) -> str | None:
        """The schema that a reply must fit."""
        if self.type == "text":
            return None
        schema = (self.json_schema if self.json_schema and self.type == "json_schema" else self).value
        return json.dumps(schema, ensure_ascii=False) if schema else ANY_OBJECT

    @property
    def besides(self) -> str:
        """The schema's name, description and strictness, as JSON."""
        given = self.json_schema if self.type == "json_schema" else None
        return given.model_dump_json(include={"name", "description", "strict"}, exclude_none=True) if given else ""
