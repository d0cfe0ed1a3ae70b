"""A reply as a chat completion, whole or in chunks."""

import json

from forethought.model import Usage
from forethought.wire.writer import Json, Outcome, Part, Writer, Written, logprobs_of

# They are apart, so that no client or grader takes thinking for the reply.
_FIELDS: dict[Part, str] = {"thinking": "reasoning_content", "text": "content"}
_OPENING = {"role": "assistant", "content": ""}


class ChatWriter(Writer):
    def whole(self, outcome: Outcome) -> Json:
        choices = [self._choice(index, choice) for index, choice in enumerate(outcome.choices)]
        return {**self._head("chat.completion"), "choices": choices, "usage": _usage(outcome.usage), **outcome.extras}

    def first(self) -> str:
        return self._chunk(0, _OPENING)

    def failed(self, error: Json) -> str:
        return _event({"error": error})

    def _delta(self, part: Part, text: str) -> str:
        return self._chunk(0, {_FIELDS[part]: text})

    def _ending(self, outcome: Outcome) -> str:
        events = ""
        for index, written in enumerate(outcome.choices):
            choice = self._choice(index, written)
            sent = ("role",) if index else ("role", *_FIELDS.values())
            rest = {name: value for name, value in choice["message"].items() if value and name not in sent}
            events += self._chunk(index, _OPENING) if index else ""
            for number, call in enumerate(rest.get("tool_calls", ())):
                call["index"] = number
            if rest or choice["logprobs"]:
                events += self._chunk(index, rest, logprobs=choice["logprobs"])
            extras = outcome.extras if index == len(outcome.choices) - 1 else {}
            events += self._chunk(index, {}, dict(extras), finish_reason=choice["finish_reason"])
        if self.chat.stream_options and self.chat.stream_options.include_usage:
            events += _event({**self._head("chat.completion.chunk"), "choices": [], "usage": _usage(outcome.usage)})
        return events + "data: [DONE]\n\n"

    def _choice(self, index: int, choice: Written) -> Json:
        besides, finish = dict(choice.besides), choice.cut_by or "stop"
        signatures, _ = besides.pop("extra_content", {}), besides.pop("finish_reason", None)
        message: Json = {"role": "assistant", "content": None if "refusal" in besides else choice.text, "refusal": None}
        message |= besides
        if choice.thinking:
            message["reasoning_content"] = choice.thinking
        if calls := self.calls(choice, index):
            listed = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                | ({"extra_content": signatures[str(place)]} if str(place) in signatures else {})
                for place, call in enumerate(calls)
            ]
            field = "function_call" if self.chat.functions else "tool_calls"
            message[field] = listed[0]["function"] if self.chat.functions else listed
            finish = field if finish == "stop" else finish
            message["content"] = choice.text or None
        logprobs = {"content": logprobs_of(choice), "refusal": None} if self.chat.logprobs else None
        return {"index": index, "message": message, "logprobs": logprobs, "finish_reason": finish}

    def _chunk(self, index: int, delta: Json, extras: Json | None = None, **more: object) -> str:
        choice = {"index": index, "delta": delta, "finish_reason": None, **more}
        return _event({**self._head("chat.completion.chunk"), "choices": [choice], **(extras or {})})

    def _head(self, kind: str) -> Json:
        return {"id": f"chatcmpl-{self.id}", "object": kind, "created": self.created, "model": self.model}


def _event(body: Json) -> str:
    return f"data: {json.dumps(body)}\n\n"


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.generated_tokens,
        "total_tokens": usage.prompt_tokens + usage.generated_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
