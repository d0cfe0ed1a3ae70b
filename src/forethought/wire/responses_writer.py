"""A reply in the form of the Responses API, whole or as its events."""

import json
from itertools import count

from forethought.model import ToolCall, Usage
from forethought.wire.chat import Chat
from forethought.wire.writer import Json, Outcome, Part, Writer, Written, logprobs_of


class ResponsesWriter(Writer):
    def __init__(self, chat: Chat, reply_id: str, model: str) -> None:
        super().__init__(chat, reply_id, model)
        self._numbers = count()
        self._places: dict[str, int] = {}  # in the output, of each item that the stream has begun

    def whole(self, outcome: Outcome) -> Json:
        [choice] = outcome.choices
        cut = "max_output_tokens" if choice.cut_by == "length" else choice.cut_by
        return self._response(
            "incomplete" if cut else "completed",
            output=self._items(choice),
            usage=_usage(outcome.usage),
            incomplete_details={"reason": cut} if cut else None,
            **outcome.extras,
        )

    def first(self) -> str:
        response = self._response("in_progress")
        return "".join(self._event(f"response.{name}", response=response) for name in ("created", "in_progress"))

    def failed(self, error: Json) -> str:
        # The SDK raises on the key `error`, and other clients read the event's own fields.
        events = self._event("error", **{name: error[name] for name in ("code", "message", "param")}, error=error)
        return events + self._event("response.failed", response=self._response("failed", error=error))

    def _delta(self, part: Part, text: str) -> str:
        item = self._reasoning("") if part == "thinking" else self._message(Written(""))
        events, kind = self._begin(item), item["content"][0]["type"]
        return events + self._event(
            f"response.{kind}.delta", **self._at(item), content_index=0, delta=text, logprobs=[]
        )

    def _ending(self, outcome: Outcome) -> str:
        response, events = self.whole(outcome), ""
        for item in response["output"]:
            events += self._begin(item)
            at = self._at(item)
            if item["type"] == "function_call":
                name, arguments = "response.function_call_arguments", item["arguments"]
                events += self._event(f"{name}.delta", **at, delta=arguments)
                events += self._event(f"{name}.done", **at, name=item["name"], arguments=arguments)
            else:
                [part] = item["content"]
                if part["type"] == "refusal":
                    done = {"refusal": part["refusal"]}
                    events += self._event("response.refusal.delta", **at, content_index=0, delta=part["refusal"])
                else:
                    done = {"text": part["text"], "logprobs": part.get("logprobs", [])}
                events += self._event(f"response.{part['type']}.done", **at, content_index=0, **done)
                events += self._event("response.content_part.done", **at, content_index=0, part=part)
            events += self._event("response.output_item.done", output_index=at["output_index"], item=item)
        return events + self._event(f"response.{response['status']}", response=response)

    def _begin(self, item: Json) -> str:
        """Announce the item, empty, unless that has been done."""
        if item["id"] in self._places:
            return ""
        self._places[item["id"]] = place = len(self._places)
        empty: Json = {"content": []} if "content" in item else {"arguments": ""}
        empty = item | {"status": "in_progress"} | empty
        events = self._event("response.output_item.added", output_index=place, item=empty)
        for part in item.get("content", ()):
            blank = part | {"refusal" if "refusal" in part else "text": ""}
            events += self._event("response.content_part.added", **self._at(item), content_index=0, part=blank)
        return events

    def _at(self, item: Json) -> Json:
        return {"item_id": item["id"], "output_index": self._places[item["id"]]}

    def _items(self, choice: Written) -> list[Json]:
        items = [self._reasoning(choice.thinking)] if choice.thinking else []
        if choice.text or not choice.tool_calls:
            items.append(self._message(choice))
        return items + [self._call(number, call) for number, call in enumerate(self.calls(choice))]

    def _reasoning(self, text: str) -> Json:
        content = [{"type": "reasoning_text", "text": text}]
        return {"id": f"rs_{self.id}", "type": "reasoning", "summary": [], "content": content}

    def _message(self, choice: Written) -> Json:
        part: Json = {"type": "output_text", "text": choice.text, "annotations": [], "logprobs": logprobs_of(choice)}
        if "refusal" in choice.besides:
            part = {"type": "refusal", "refusal": choice.besides["refusal"]}
        status = "incomplete" if choice.finish == "length" else "completed"
        return {"id": f"msg_{self.id}", "type": "message", "role": "assistant", "status": status, "content": [part]}

    def _call(self, number: int, call: ToolCall) -> Json:
        head = {"id": f"fc_{self.id}_{number}", "type": "function_call", "status": "completed"}
        return head | {"call_id": call.id, "name": call.name, "arguments": call.arguments}

    def _response(self, status: str, **fields: object) -> Json:
        head = {"id": f"resp_{self.id}", "object": "response", "created_at": self.created, "model": self.model}
        empty: Json = {"output": [], "usage": None, "error": None, "incomplete_details": None}
        return {**(self.chat.echo or {}), **head, "status": status, **empty, **fields}

    def _event(self, kind: str, **fields: object) -> str:
        body = {"type": kind, "sequence_number": next(self._numbers), **fields}
        return f"event: {kind}\ndata: {json.dumps(body)}\n\n"


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "output_tokens": usage.generated_tokens,
        "total_tokens": usage.prompt_tokens + usage.generated_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
