"""What a reply holds, whichever API it is written for."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from forethought.errors import BackendError
from forethought.model import Finish, Sample, TokenLogprob, ToolCall, Usage
from forethought.records import Answer, Branch
from forethought.wire.chat import Chat

Json = dict[str, Any]
Part = Literal["thinking", "text"]


@dataclass(frozen=True, slots=True)
class Written:
    """One of a reply's choices."""

    text: str
    thinking: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish: Finish = "stop"
    logprobs: tuple[TokenLogprob, ...] = ()
    besides: Mapping[str, Any] = field(default_factory=dict)  # as in a sample

    @classmethod
    def of(cls, source: Sample | Branch) -> Self:
        text, logprobs = (source.reply, source.logprobs) if isinstance(source, Sample) else (source.text, ())
        besides = json.loads(source.besides) if source.besides else {}
        text = "" if "refusal" in besides else text
        return cls(text, source.thinking, source.tool_calls, source.finish, logprobs, besides)

    @property
    def cut_by(self) -> str | None:
        """Why it is incomplete: "length" or "content_filter"."""
        return self.besides.get("finish_reason", "length") if self.finish == "length" else None


@dataclass(frozen=True, slots=True)
class Outcome:
    choices: Sequence[Written]
    usage: Usage
    extras: Mapping[str, Any] = field(default_factory=dict)  # further fields of the reply


def written(answer: Answer, chat: Chat) -> Written:
    """The winning branch or, if every branch abstained, the first of all. Of a withheld answer, only why it is."""
    if answer.withheld is not None:  # a client that expects JSON or a call must not take the words for one
        why = answer.no_answer_reason or ""
        return Written("", besides={"refusal": why}) if chat.kind else Written(why)
    if (value := answer.value) is None or answer.winner is None:
        return Written.of(answer.branches[0]) if answer.branches else Written("")
    winner = replace(Written.of(answer.winner), finish="stop")
    if chat.prompt.format is not None and winner.text and not winner.tool_calls:
        try:
            json.loads(winner.text)
        except ValueError:  # a model that is not held to the schema may put a fence or words round its JSON
            return replace(winner, text=value)
    return winner


class Writer(ABC):
    """Writes one reply: `whole`, or as a stream of `first`, `more` any number of times, and `last` or `failed`."""

    def __init__(self, chat: Chat, reply_id: str, model: str) -> None:
        self.chat, self.id, self.model, self.created = chat, reply_id, model, int(time.time())
        self._sent: dict[Part, str] = {"thinking": "", "text": ""}

    @abstractmethod
    def whole(self, outcome: Outcome) -> Json: ...

    @abstractmethod
    def first(self) -> str: ...

    def more(self, thinking: str, text: str) -> str:
        """The events that bring the first choice up to this much. Text that has been sent is not sent again."""
        events = ""
        for part, so_far in zip(self._sent, (thinking, text), strict=True):
            if so_far.startswith(sent := self._sent[part]) and (new := so_far[len(sent) :]):
                events += self._delta(part, new)
                self._sent[part] = so_far
        return events

    def last(self, outcome: Outcome) -> str:
        first = outcome.choices[0]
        if not (first.thinking.startswith(self._sent["thinking"]) and first.text.startswith(self._sent["text"])):
            raise BackendError("The model's reply broke off, and began otherwise than the part that was streamed.")
        return self.more(first.thinking, first.text) + self._ending(outcome)

    @abstractmethod
    def failed(self, error: Json) -> str: ...

    @abstractmethod
    def _delta(self, part: Part, text: str) -> str: ...

    @abstractmethod
    def _ending(self, outcome: Outcome) -> str: ...

    def calls(self, choice: Written, index: int = 0) -> list[ToolCall]:
        """Each has an id, by which the client will send its result."""
        return [
            ToolCall(call.name, call.arguments.strip() or "{}", call.id or f"call_{self.id[:20]}_{index}_{number}")
            for number, call in enumerate(choice.tool_calls)
        ]


def logprobs_of(choice: Written) -> list[Json]:
    def entry(token: str, logprob: float) -> Json:
        # JSON has no minus infinity, and OpenAI writes this in its place.
        return {"token": token, "logprob": max(logprob, -9999.0), "bytes": [*token.encode(errors="replace")]}

    return [
        entry(each.text, each.logprob) | {"top_logprobs": [entry(*other) for other in each.top]}
        for each in choice.logprobs
    ]
