"""A request that only a provider can make sense of, passed on as it came. Only its model and token limit are ours."""

import json
import re
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

from forethought.backends.http import HttpModel
from forethought.backends.http.meter import IMAGE_TOKENS
from forethought.backends.http.response import read_usage
from forethought.budget import Demand
from forethought.errors import BackendError, InputError, RateLimited, Refused
from forethought.model import Usage
from forethought.records import Answer, Branch
from forethought.sampler import Sampler
from forethought.server.offers import refuse_reserved
from forethought.server.refusals import Refusal
from forethought.server.routing import unvoted
from forethought.server.service import Service
from forethought.settings import SamplingOptions
from forethought.wire.chat import OURS, Chat, Count, validated
from forethought.wire.parts import Fields
from forethought.wire.writer import Json

# An image, a recording or a file within a request's JSON.
ENCODED = re.compile(rb'(?:url|data)" ?: ?"(?:data:[^"]*+|[\w+/=\\]{256,}+)')

_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
_OF_THE_APIS = {*Chat.model_fields, "prompt", "prompt_cache_key"}
_ENDINGS = ("response.completed", "response.incomplete")
_TEXTS = ("delta", "message", "content", "text", "output", "input", "refusal")
_SECRETS = {"authorization", "headers", "server_url", "domain_secrets"}  # of a built-in tool, such as an MCP server


class _Known(Fields):
    """All that is read of such a request."""

    model: str | None = None
    stream: bool | None = None
    stream_options: Json | None = None
    background: bool | None = None
    seed: int | None = None
    n: Count | None = None
    input: str | list[Json] | None = None
    previous_response_id: str | None = None
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    max_output_tokens: Count | None = None


class Relay:
    """`param` is the field that keeps it from being voted on."""

    def __init__(self, service: Service, route: str, body: bytes, param: str, trace_id: str) -> None:
        known = validated(_Known, body)
        sent = known.model_dump(exclude_unset=True, exclude={*OURS, *_LIMITS})
        refuse_reserved({name: value for name, value in sent.items() if value is not None and name not in _OF_THE_APIS})
        self.model, self.seed, self.streams = known.model or "", known.seed, bool(known.stream)
        self.reply: Json = {}  # the whole of it, or what a stream's last event holds
        self.conversation: list[Json] | None = None
        self._route, self._sent, self._id, self._choices = route, sent, trace_id, known.n or 1
        self._is_chat, self._held = route != "responses", list[Json]()
        self._note = f"This value of {param} cannot be voted on, so the request is passed on as one call."
        self._shows_usage = bool((known.stream_options or {}).get("include_usage"))
        self._limit_name, self._limit = self._within_limits(service, known)
        if self._is_chat and self.streams:
            sent["stream_options"] = (known.stream_options or {}) | {"include_usage": True}
        if not self._is_chat:
            sent["input"] = [{"role": "user", "content": known.input}] if isinstance(known.input, str) else known.input
            # An id that is not ours may be the provider's.
            if earlier := service.traces.conversation(known.previous_response_id or ""):
                sent["input"] = [*earlier, *(sent["input"] or ())]
                del sent["previous_response_id"]
            if sent["input"] is None:
                del sent["input"]
        self.question = _text_in(sent.get("messages") or sent.get("input"), last=True)

    def _within_limits(self, service: Service, known: _Known) -> tuple[str, int]:
        """The name and the value of its token limit."""
        if known.background:
            raise Refusal(400, "unsupported_parameter", "background is not supported. Wait for it.", "background")
        usual = _LIMITS[not self._is_chat]
        name, asked = next(((name, value) for name in _LIMITS if (value := getattr(known, name))), (usual, None))
        most = service.limits.tokens
        for field, value, limit in (("n", self._choices, service.offers.branch_limit), (name, asked or 0, most)):
            if value > limit:
                raise Refusal(400, "limit_exceeded", f"{field} is above this server's limit of {limit:,}.", field)
        own = service.runtime.settings[SamplingOptions].max_tokens
        return name, min(asked or own or service.runtime.model.info.sampling.max_tokens, own or most, most)

    @property
    def shown(self) -> str:
        """What is sent, without its tools' secrets, and with only the start of each image, recording or file."""
        sent = {name: _masked(value) if name == "tools" else value for name, value in self._sent.items()}
        body = json.dumps(sent | {self._limit_name: self._limit}, ensure_ascii=False, indent=1)
        return ENCODED.sub(lambda found: found[0][:40] + b"...", body.encode(errors="replace")).decode(errors="replace")

    def prompt_tokens(self) -> int:
        """A bound on what is sent. What a provider's own tools add to the prompt cannot be known beforehand."""
        text, encoded = ENCODED.subn(b"", json.dumps(self._sent, ensure_ascii=False).encode())
        return len(text) + encoded * IMAGE_TOKENS

    async def carry_out(self, sampler: Sampler, emit: Callable[[str], Awaitable[None]]) -> Answer:
        """`emit` is given a stream's events, but for those that end it."""
        model = sampler.model
        assert isinstance(model, HttpModel)
        texts, usage, begun = list[str](), None, False
        # A later response can go on from this one here, unless the provider holds a part of its conversation.
        keeps = not (self._is_chat or self._sent.get("conversation") or self._sent.get("previous_response_id"))
        demand = Demand(sampler.span.account, self.prompt_tokens, self._choices * self._limit)
        async with sampler.budget.reserve(demand) as (_, tokens):
            body = self._sent | {self._limit_name: max(tokens // self._choices, 1)}
            try:
                async with aclosing(model.relay(self._route, body)) as events:
                    async for event in events:
                        begun, self.reply = True, event.get("response") or event
                        if keeps and self.reply.get("object") == "response":
                            self.reply["id"] = f"resp_{self._id}"
                        usage = _usage(self.reply.get("usage")) or usage
                        texts.append(_text_in(event.get("choices")))
                        await self._forward(event, emit)
                if self.streams and not self._held:
                    raise BackendError("The model's reply ended before it had finished.")
            except (Refused, RateLimited, InputError):
                usage = usage if begun else Usage()
                raise
            finally:
                usage = usage or Usage(self.prompt_tokens(), tokens, estimated=True)
                sampler.spend(None, usage)
                sampler.use(None, usage)
        if keeps and self._sent.get("store") is not False:
            self.conversation = [*self._sent.get("input", ()), *self.reply.get("output", ())]
        text = "".join(texts) or _text_in(self.reply.get("output"))
        branch = Branch(text, None, kind="plain", generated_tokens=usage.generated_tokens)
        return unvoted([branch], usage, [self._note])

    async def _forward(self, event: Json, emit: Callable[[str], Awaitable[None]]) -> None:
        """The latest event that ends a choice is held back, with any after it, since `last` adds to it."""
        choices = event.get("choices") or ()
        if not self.streams or (event.get("usage") and not (choices or self._shows_usage)):
            return
        ends = event.get("type") in _ENDINGS or any(choice.get("finish_reason") for choice in choices)
        if ends and self._held:
            await emit("".join(map(_line, self._held)))
            self._held.clear()
        if ends or self._held:
            self._held.append(event)
        else:
            await emit(_line(event))

    def last(self, extras: Json) -> str:
        (self._held[0] if self._is_chat else self.reply).update(extras)
        return "".join(map(_line, self._held)) + "data: [DONE]\n\n" * self._is_chat

    def failed(self, error: Json) -> str:
        return _line({"error": error} if self._is_chat else {**error, "type": "error", "error": error})


def _masked(tool: Any) -> Any:
    """A function holds no secret, whatever its parameters are called."""
    if isinstance(tool, list):
        return list(map(_masked, tool))
    if isinstance(tool, dict) and tool.get("type") != "function":
        return {name: "(not kept)" if name in _SECRETS else _masked(value) for name, value in tool.items()}
    return tool


def _line(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _usage(given: Any) -> Usage | None:
    if not isinstance(given, dict):
        return None
    chats = {name.replace("input_", "prompt_").replace("output_", "completion_"): one for name, one in given.items()}
    return read_usage(chats | given, generated_any=False)


def _text_in(value: Any, *, last: bool = False) -> str:
    """The words in some messages or items, for a trace."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(_text_in, value[-1:] if last else value)))
    if isinstance(value, dict):
        return _text_in([value.get(name) for name in _TEXTS])
    return value if isinstance(value, str) else ""
