"""A server's reply as it arrives, streamed or whole: its events, its choices and the server's own count."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from forethought.backends.http.choice import IncomingChoice
from forethought.backends.http.failures import Failure, read_failure
from forethought.model import Prompt, Usage

_BROKEN = ("error", "abort", "aborted", "server_interrupted", "insufficient_system_resource")
MOST_IDLE_BYTES = 2**26  # a body may hold this much that brings no choice nearer to its end


class Response:
    """Parses the events itself: the SDK builds a tree of models for each, which costs several times as much."""

    def __init__(
        self, prompt: Prompt, choices: Sequence[IncomingChoice], on_first_event: Callable[[dict[str, Any]], None]
    ) -> None:
        self.prompt, self.choices = prompt, choices
        self.done = False  # the server has said that nothing more will come
        self.served_by = self.fingerprint = ""
        self.on_abort: Callable[[], None] = lambda: None
        self._on_first_event = on_first_event
        self._events = self._idle_bytes = 0
        self._last: IncomingChoice | None = None
        self._usage: Usage | None = None
        self._unfinished_line = bytearray()
        self._other_lines: list[bytes] = []

    def feed(self, data: bytes) -> bool:
        """Returns whether this was progress. Keep-alives and empty deltas are not: they could go on for ever."""
        self._idle_bytes += len(data)
        if self._idle_bytes > MOST_IDLE_BYTES:
            raise Failure("passing", "the reply goes on without saying anything")
        self._unfinished_line += data
        if b"\n" in data:
            *lines, rest = bytes(self._unfinished_line).split(b"\n")
            self._unfinished_line = bytearray(rest)
            for line in lines:
                if line.startswith(b"data:"):
                    self._event(line[5:].strip())
                elif not self._events and not line.startswith(b":"):
                    self._other_lines.append(line)
        return not self._idle_bytes

    def end(self) -> None:
        """The body is over. Raises `Failure` if that was too soon."""
        self.feed(b"\n")
        if not self._events:
            self._event(b"".join(self._other_lines).strip())
            self._close(whole=True)
        if not self.begun or any(choice.wanted for choice in self.begun):
            raise Failure("passing", "the reply ended before the model had finished")

    @property
    def begun(self) -> list[IncomingChoice]:
        return [choice for choice in self.choices if choice.begun]

    @property
    def generating(self) -> bool:
        return any(choice.most for choice in self.choices)

    @property
    def wanted(self) -> bool:
        """Whether a choice is still wanted. One that has not begun will not, once the reply is done or has no end."""
        if self._last and self._last.wanted:  # the usual case, which is asked about for every token
            return True
        closed = self.done or any(choice.overran for choice in self.choices)
        return any(choice.wanted for choice in (closed and self.begun) or self.choices)

    @property
    def ended(self) -> bool:
        """Whether the server has ended every choice that it began."""
        return bool(self.begun) and all(choice.reason is not None for choice in self.begun)

    @property
    def usage(self) -> Usage | None:
        """The server's count, if it gave one that covers the whole reply."""
        if not (self._usage and (self.ended or (self.done and not self.generating))):
            return None
        if self.begun and len(apart := [choice.usage for choice in self.begun if choice.usage]) == len(self.begun):
            generated, reasoning = sum(u.generated_tokens for u in apart), sum(u.reasoning_tokens for u in apart)
            return Usage(apart[0].prompt_tokens, generated, 0, False, apart[0].cached_tokens, reasoning)
        return self._usage

    def _close(self, *, whole: bool) -> None:
        self.done, self._idle_bytes = True, 0
        for choice in self.begun if whole else ():
            choice.reason = choice.reason or ""

    def _event(self, data: bytes) -> None:
        if data == b"[DONE]" and not self.done:
            self._close(whole=bool(self._usage))
        elif data and not self.done:
            try:
                self._read(json.loads(data.decode(errors="replace")))
            except (ValueError, TypeError, AttributeError, RecursionError):
                raise Failure("passing", f"this is no chat completion: {data.decode(errors='replace')}") from None
            self._events += 1

    def _read(self, event: dict[str, Any]) -> None:
        if event.get("error") or event.get("object") == "error":
            raise read_failure(event, self.prompt)
        if not self._events:
            self._on_first_event(event)
        self.served_by = str(event.get("model") or self.served_by)
        self.fingerprint = str(event.get("system_fingerprint") or self.fingerprint)
        choices = event.get("choices") or ()
        for place, given in enumerate(choices):
            if (reason := given.get("finish_reason")) in _BROKEN:
                raise read_failure(given.get("error") or f"the reply ended with {reason!r}", self.prompt)
            # Whole choices are apart whatever their indices say: a gateway may leave those out, or give each as 0.
            index = place if len(choices) > 1 and "delta" not in given else given.get("index") or 0
            if 0 <= index < len(self.choices):
                self._last = choice = self.choices[index]
                before = choice.most
                if choice.add(given):
                    self._idle_bytes = 0
                if choice.most > before:
                    self._usage = None  # it was a running count
        if usage := event.get("usage") and read_usage(event["usage"], self.generating):
            self._usage = usage
            # llama-server follows each choice with a count of that choice alone.
            if not choices and self._last and self._last.reason:
                self._last.usage = usage


def read_usage(usage: dict[str, Any], generated_any: bool) -> Usage | None:
    """`None` for a count that cannot be right."""

    def count(name: str, part: str | None = None) -> int:
        value = ((usage.get(part) or {}) if part else usage).get(name) or 0
        return int(value) if isinstance(value, int | float) and 0 <= value < 2**31 else -1

    prompt, completion = count("prompt_tokens"), count("completion_tokens")
    reasoning = max(0, count("reasoning_tokens", "completion_tokens_details"))
    cached = max(0, count("cached_tokens", "prompt_tokens_details"), count("prompt_cache_hit_tokens"))
    # xAI and Gemini bill for thinking, but count it only in the total.
    generated = max(completion + (reasoning if reasoning > completion else 0), count("total_tokens") - prompt)
    if prompt < 1 or completion < 0 or (generated_any and not generated):
        return None
    return Usage(prompt, generated, 0, False, min(cached, prompt), max(reasoning, generated - completion))
