"""A Chat Completions request, and all that a client may set in it."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, PrivateAttr, ValidationError, field_validator

from forethought.answers import Kind, kind_of
from forethought.answers.open import Open
from forethought.errors import InputError
from forethought.model import Message, Prompt
from forethought.records import Question
from forethought.wire.parts import Fields, Format, Function, ToolChoice, ToolEntry, Turn

MESSAGE_LIMIT = 2048
STOP_LIMIT, STOP_LENGTH = 16, 256

# Fields that are settings of the same name. No other setting is open to clients.
_OUR_SETTINGS = ("thinking_tokens", "branches", "min_branches", "max_branches", "draw", "num_fewshot", "force_answer")
SETTINGS = ("temperature", "top_p", "top_k", "max_tokens", "stop", *_OUR_SETTINGS)
OURS = ("strategy", "free_form", "inputs", *_OUR_SETTINGS)  # which no other server knows
# Fields of `Sampling` that are no settings, with the values that ask for nothing.
_PENALTIES = {"frequency_penalty": 0, "presence_penalty": 0, "repetition_penalty": 1, "min_p": 0}
# Fields of other servers that are known to change a reply. A model in this process refuses them.
_FOR_A_SERVER = re.compile(
    r"reasoning(_effort)?|thinking|verbosity|chat_template_kwargs|(guided|structured|mirostat|dry|xtc|dynatemp)\w*"
    r"|grammar|json_schema|regex|ebnf|typical_p|top_a|tfs_z|top_n_sigma|(repeat|length)_penalty|use_beam_search"
    r"|(min|truncate_prompt)_tokens|(stop|allowed)_token_ids|bad_words|ignore_eos|include_stop_str_in_output|echo"
    r"|continue_final_message|documents"
)
# Fields that ask for more than text and calls of functions, with the values that ask for nothing.
_FOREIGN = {"modalities": ["text"], "audio": None, "web_search_options": None}
# Fields that make no difference to what a reply says.
_WITHOUT_EFFECT = {
    *("user", "metadata", "safety_identifier", "prediction"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", *_FOREIGN),
}
_OPEN_ENDED = re.compile(r"(tools|tool_calls|input)\.\d+\.type\Z")  # where providers add types of their own

Count = Annotated[int, Field(ge=1)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Word = Annotated[str, Field(max_length=100)]
Stops = Annotated[list[Annotated[str, Field(max_length=STOP_LENGTH)]], Field(max_length=STOP_LIMIT)]
Bias = dict[Annotated[str, Field(pattern=r"^[0-9]{1,9}$")], Annotated[float, Field(ge=-100, le=100)]]
Body = TypeVar("Body", bound=BaseModel)


class Invalid(InputError):
    """A request that cannot be used. `param` is the field at fault, and `code` is as in OpenAI's errors."""

    def __init__(self, message: str, param: str | None = None, code: str = "invalid_value") -> None:
        super().__init__(message)
        self.param, self.code = param, code


class Foreign(Invalid):
    """A request that only a provider can make sense of, such as one with its built-in tools."""

    def __init__(self, param: str, why: str = "") -> None:
        why = why or f"This value of {param} needs a remote model. Leave it out."
        super().__init__(why, param, "unsupported_parameter")


class _StreamOptions(Fields):
    include_usage: bool | None = None


class Chat(Fields):
    messages: Annotated[list[Turn], Field(min_length=1, max_length=MESSAGE_LIMIT)]
    model: Annotated[str, Field(max_length=1000)] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    store: bool | None = None

    tools: list[ToolEntry] | None = None
    tool_choice: ToolChoice | None = None
    parallel_tool_calls: bool | None = None
    functions: list[Function] | None = None  # with `function_call`, the API's older form of the above
    function_call: ToolChoice | None = None
    response_format: Format | None = None

    seed: int | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    stop: Stops | None = None
    n: Count | None = None
    frequency_penalty: Penalty | None = None
    presence_penalty: Penalty | None = None
    logit_bias: Bias | None = None
    logprobs: bool | None = None
    top_logprobs: Annotated[int, Field(ge=0, le=20)] | None = None

    # vLLM's
    top_k: Annotated[int, Field(ge=-1, lt=2**31)] | None = None
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    repetition_penalty: Annotated[float, Field(gt=0, le=2)] | None = None

    # Ours
    strategy: Annotated[str, Field(max_length=1000)] | None = None
    free_form: bool | None = None
    inputs: dict[str, Any] | None = None
    thinking_tokens: Count | None = None
    branches: Count | None = None
    min_branches: Count | None = None
    max_branches: Count | None = None
    draw: Word | None = None
    num_fewshot: Annotated[int, Field(ge=0)] | None = None
    force_answer: bool | None = None

    _echo: dict[str, Any] | None = PrivateAttr(None)
    _input: Sequence[dict[str, Any]] = PrivateAttr(())  # there, the items of the whole conversation

    @field_validator("stop", mode="before")
    @classmethod
    def _one_or_many(cls, stop: object) -> object:
        return [stop] if isinstance(stop, str) else stop

    @property
    def echo(self) -> dict[str, Any] | None:
        """Where the request came by the Responses API, those of its fields that the reply repeats."""
        return self._echo

    @property
    def settings(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in SETTINGS}
        values["max_tokens"] = self.max_completion_tokens or self.max_tokens
        values["top_k"] = self.top_k and max(self.top_k, 0)
        if self.top_p == 0:  # it keeps the likeliest token alone
            values |= {"top_p": None, "temperature": 0.0}
        values["stop"] = tuple(filter(None, self.stop or ())) or None
        return {name: value for name, value in values.items() if value is not None}

    def changes(self, *, remote: bool) -> dict[str, Any]:
        """The fields of `Sampling` that it sets, beside the settings. A `remote` model gets all that we do not know."""
        values = {name: getattr(self, name) for name, usual in _PENALTIES.items() if getattr(self, name) != usual}
        if self.logit_bias:
            values["logit_bias"] = tuple(sorted((int(token), bias) for token, bias in self.logit_bias.items()))
        if self.logprobs:
            values["logprobs"] = self.top_logprobs or 0
        if extra := {name: value for name, value in self.further.items() if remote or name not in self.unknown}:
            values["extra"] = json.dumps(extra)
        return {name: value for name, value in values.items() if value is not None}

    @property
    def further(self) -> dict[str, Any]:
        """The fields that only another server can honour."""
        given = (self.model_extra or {}).items()
        return {name: value for name, value in given if value is not None and name not in _WITHOUT_EFFECT}

    @property
    def unknown(self) -> list[str]:
        """Those of them that may not be meant for a model at all."""
        return [name for name in self.further if not _FOR_A_SERVER.fullmatch(name)]

    @property
    def votable(self) -> bool:
        """Several choices, and the probabilities of tokens, are the model's own and never a vote's."""
        return (self.n or 1) == 1 and not self.logprobs and not any(turn.files for turn in self.prompt.messages)

    @cached_property
    def prompt(self) -> Prompt:
        """What the model is asked, as the client wrote it."""
        choice, form = self.tool_choice or self.function_call or ToolChoice(), self.response_format
        functions = [*(entry.function for entry in self.tools or ()), *(self.functions or ())]
        try:
            tools = tuple(function.tool for function in functions if choice.allows(function))
        except InputError as error:  # providers take schemas that no call could be checked against
            raise Foreign("tools", str(error)) from None
        if not tools and choice.chosen not in ("auto", "none"):
            raise Invalid("tool_choice asks for a call, but there are no tools. Give `tools`.", "tool_choice")
        untouched = bool(tools or (form and form.type != "text"))
        return Prompt(
            tuple(turn.message(place, untouched=untouched) for place, turn in enumerate(self.messages)),
            tools=tools,
            format=form.text if form else None,
            format_fields=form.besides if form else "",
            tool_choice=choice.chosen if tools else "auto",
            parallel_calls=not (tools and (self.parallel_tool_calls is False or self.functions)),
        )

    @cached_property
    def kind(self) -> Kind | None:
        """The kind of answer that its tools and its format ask for, if it has any."""
        prompt = self.prompt
        output = prompt.format and json.loads(prompt.format)
        if prompt.tool_choice == "none":
            return kind_of(output)
        return kind_of(output, tools=prompt.tools, tool_choice=prompt.tool_choice, parallel=prompt.parallel_calls)

    @cached_property
    def question(self) -> Question:
        """A request with tools or a format stays as it is.

        In any other, messages of one role that follow each other are joined, as many chat templates demand.
        """
        prompt = self.prompt
        if not (self.kind or prompt.tools):
            prompt = replace(prompt, messages=_joined(prompt.messages))
        text = next((message.content.strip() for message in prompt.messages[::-1] if message.role == "user"), "")
        return replace(Question.of(prompt, self.kind or Open(text)), text=text, inputs=self.inputs or {})


def _joined(messages: Sequence[Message]) -> tuple[Message, ...]:
    def group(message: Message) -> object:
        is_text = message.role != "system" and message == Message(message.role, message.content)
        return message.role if is_text else object()

    runs = ([*run] for _, run in groupby(messages, group))
    return tuple(replace(run[0], content="\n\n".join(message.content for message in run)) for run in runs)


def read_chat(body: bytes) -> Chat:
    return checked(validated(Chat, body))


def validated(form: type[Body], body: bytes | dict[str, Any]) -> Body:
    try:
        if isinstance(body, dict):
            return form.model_validate(body)
        return form.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors()[0]
        param = re.sub(r"(?<=\.content)\.(parts|text)", "", ".".join(map(str, first["loc"])))[:200] or None
        if first["type"] == "literal_error" and isinstance(first["input"], str) and _OPEN_ENDED.search(param or ""):
            raise Foreign(param or "") from None
        problem = first["msg"].removeprefix("Value error, ")
        raise Invalid(f"{param or 'The body'} cannot be used. {problem}.", param) from None


def checked(chat: Chat) -> Chat:
    for name, usual in _FOREIGN.items():
        if (chat.model_extra or {}).get(name) not in (None, usual):
            raise Foreign(name)
    if chat.top_logprobs and not chat.logprobs:
        raise Invalid("top_logprobs needs logprobs. Set that to true.", "top_logprobs")
    if not (chat.inputs or any(m.content.strip() or m.images or m.files or m.tool_calls for m in chat.prompt.messages)):
        raise Invalid("The messages are empty. Give one some text.", "messages")
    return chat
