"""The parts of a Chat Completions request: its messages, tools and format."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from forethought.answers.schemas import schema_text
from forethought.model import ANY_OBJECT, Message, Tool, ToolCall


class Fields(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, extra="allow")


class _Image(Fields):
    url: str
    detail: Annotated[str, Field(max_length=20)] | None = None


class _Part(Fields):
    type: Literal["text", "image_url", "refusal"] = "text"
    text: str = ""
    refusal: str = ""
    image_url: _Image | None = None

    @field_validator("image_url", mode="before")
    @classmethod
    def _bare_address(cls, image: object) -> object:
        return {"url": image} if isinstance(image, str) else image

    @field_validator("type", mode="before")
    @classmethod
    def _text_or_image(cls, kind: object) -> object:
        if kind in ("input_audio", "file", "input_file"):
            raise ValueError("Audio and files are not supported. Send text or an image")
        return kind

    @model_validator(mode="after")
    def _complete(self) -> "_Part":
        if getattr(self, self.type) is None or self.type not in self.model_fields_set:
            raise ValueError(f"This part must have {self.type}")
        return self


class _Called(Fields):
    name: str
    arguments: str = "{}"


class _Call(Fields):
    id: str = ""
    function: _Called


class Turn(Fields):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: list[_Part] = []
    name: str | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    function_call: _Called | None = None  # with the role "function", the API's older form of a call and its result

    @field_validator("content", mode="before")
    @classmethod
    def _as_parts(cls, content: object) -> object:
        return [{"text": content}] if isinstance(content, str) else content or []

    @model_validator(mode="after")
    def _answers_a_call(self) -> "Turn":
        if self.role == "tool" and self.tool_call_id is None:
            raise ValueError("A tool's message must have the tool_call_id of the call that it answers")
        return self

    def message(self, place: int) -> Message:
        """The older form of a call has no id, so it gets that of its `place`, and its result follows it."""
        text = "\n".join(part.text or part.refusal for part in self.content if not part.image_url) or self.refusal or ""
        images = [part.image_url for part in self.content if part.image_url]
        calls = [(call.function, call.id) for call in self.tool_calls or ()]
        if self.function_call:
            calls.append((self.function_call, f"call_{place}"))
        return Message(
            "system" if self.role == "developer" else "tool" if self.role == "function" else self.role,
            text,
            tuple(image.url for image in images),
            tuple(ToolCall(called.name, called.arguments, call_id) for called, call_id in calls),
            f"call_{place - 1}" if self.role == "function" else self.tool_call_id,
            image_detail=next((image.detail for image in images if image.detail), ""),
            name=self.name or "",
        )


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
        given = self.json_schema if self.type == "json_schema" else None
        if not (given and given.value):
            return ANY_OBJECT
        return json.dumps(given.value, ensure_ascii=False)

    @property
    def besides(self) -> str:
        """The schema's name, description and strictness, as JSON."""
        given = self.json_schema if self.type == "json_schema" else None
        return given.model_dump_json(include={"name", "description", "strict"}, exclude_none=True) if given else ""
