"""One sample of a reply as it arrives: its thinking, text and tool calls, and where it ends."""

import codecs
import json
import re
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from forethought.model import Chunk, Confidence, Finish, Sample, Sampling, Stream, TokenLogprob, ToolCall, Usage
from forethought.stops import Stops
from forethought.thinking import Splitter

_NATURAL_END = re.compile("stop|eos|end|tool|function", re.IGNORECASE)
_CUT_SHORT = re.compile("length|max|limit|exceed|filter|safety|recitation|repetition|incomplete", re.IGNORECASE)
_UNKNOWN_LOGPROB = -9999
_LISTS = ("annotations", "reasoning_details")  # of a message, which only a client reads


@dataclass(frozen=True, slots=True)
class Reading:
    """How the choices of one call are to be read."""

    sampling: Sampling
    limit: int  # the token limit, which may be lower than the one that was asked for
    thinks: bool = False  # text may be thinking that the template opened, until a closing tag shows it
    hides: bool = False  # it may bill for unseen tokens, so its own count is worth waiting for


class IncomingChoice:
    """Each piece is passed on to `stream`."""

    def __init__(self, reading: Reading, stream: Stream) -> None:
        self.begun = self.aborted = self.overran = False
        self.reason: str | None = None  # the server's finish reason; "" if it ended without one
        self.usage: Usage | None = None  # where the server counts each choice apart
        self.most = 0  # the most tokens that what has come can be
        self.late = 0  # the part of them that came when the choice was no longer wanted
        self.listed: list[dict[str, Any]] = []  # the server's entry for each token of the content
        self.reading, self._stream = reading, stream
        self._joiner = codecs.getincrementaldecoder("utf-16-le")("replace")  # JSON can split a character in two
        self._thoughts: list[str] = []  # that came in a field of their own
        self._splitter = Splitter()
        self._calls: list[ToolCall] = []
        self._besides: dict[str, Any] = {}
        self._places: dict[object, int] = {}  # of those calls, by the server's index
        self._stops = Stops(reading.sampling) if reading.sampling.stop or reading.sampling.stop_regex else None
        self._reply, self._stopped = "", False  # kept only to look for stops
        self._logprobs: list[float] = []
        self._complete = True  # until a token comes without a log-probability
        self._pieces = self._bytes = self._words = self._listed = 0
        self._last = ""

    def add(self, choice: dict[str, Any]) -> bool:
        """Returns whether this brought the choice any nearer to its end."""
        self.begun, wanted = True, self.wanted
        delta = choice.get("delta") or choice.get("message") or {}
        thought, content = _parts(delta.get("content"))
        thought += delta.get("reasoning_content") or delta.get("reasoning") or ""
        if refusal := delta.get("refusal"):
            content += refusal
            self._besides["refusal"] = self._besides.get("refusal", "") + refusal
        for name in _LISTS:
            if isinstance(listed := delta.get(name), list) and listed:
                self._besides.setdefault(name, []).extend(listed)
        calls = delta.get("tool_calls") or ()
        given = choice.get("logprobs") or {}
        values = [token.get("logprob") for part in ("reasoning_content", "content") for token in given.get(part) or ()]
        if piece := thought + content + "".join(map(_written, calls)):
            self.overran |= self.least >= self.reading.limit
            self._measure(piece, len(values), wanted)
        if not self.overran:
            # SGLang, which alone sends `matched_stop`, divides the logits by the temperature first.
            scaled = "matched_stop" in choice and self.reading.sampling.temperature != 1
            self._complete &= not (scaled or (piece and not values))
            self._logprobs += values
            self.listed += given.get("content") or ()
            for call in calls:
                self._add_call(call, whole="delta" not in choice)
            if piece:
                self._write(thought, content, len(values) or 1)
        if reason := choice.get("finish_reason"):
            self.reason = self.reason or str(reason)
            if self.reason == "content_filter":
                self._besides["finish_reason"] = self.reason
        return wanted and bool(piece or reason)

    def _measure(self, piece: str, listed: int, wanted: bool) -> None:
        """A token is at least a byte and at most a word. A list of log-probabilities gives their very number."""
        size, words = len(piece.encode(errors="surrogatepass")), len(piece.split())
        most = listed if listed >= max(words, size / 16) else size
        self.most += most
        self.late += 0 if wanted else most
        self._pieces, self._bytes, self._listed = self._pieces + 1, self._bytes + size, self._listed + listed
        self._words += words - bool(self._last.strip() and piece[0].strip())
        self._last = piece[-1]

    def _add_call(self, part: dict[str, Any], *, whole: bool) -> None:
        """Some servers give every call the same index, or none, so a new id also begins a call."""
        place, name = self._places.get(part.get("index")), (part.get("function") or {}).get("name") or ""
        if whole or place is None or (name and (part.get("id") or self._calls[place].id) != self._calls[place].id):
            place = self._places[part.get("index")] = len(self._calls)
            self._calls.append(ToolCall("", "", str(part.get("id") or "")))
        if signature := part.get("extra_content"):  # Gemini wants it back with the call's result
            self._besides.setdefault("extra_content", {})[str(place)] = signature
        call = self._calls[place]
        self._calls[place] = replace(call, name=call.name or name, arguments=call.arguments + _arguments(part))

    def _write(self, thought: str, content: str, tokens: int, *, final: bool = False) -> None:
        if self._stopped and self.thought:
            return
        if not content.isascii() or final:
            content = self._joiner.decode(content.encode("utf-16-le", "surrogatepass"), final)
        if thought:
            thought = self._joiner.decode(thought.encode("utf-16-le", "surrogatepass"))
            self._thoughts.append(thought)
        if self._thoughts and not self._reply:
            content = content.lstrip()
        passages = self._splitter.passages
        inline, text = self._splitter.feed(content, final=final)
        if self._splitter.passages != passages:  # what seemed to be the reply, with any stop in it, was thinking
            self._reply, self._stopped, text = "", False, "" if self._splitter.inside else self._splitter.result()[1]
        if self._stopped:
            return
        seen = len(self._reply)
        self._reply = self._reply + text if self._stops else self._reply or text
        if self._stops and (end := self._stops.find(self._reply, seen, final=final)) is not None:
            self._reply, self._stopped, text = self._reply[:end], True, self._reply[seen:end]
        if (tokens or text or thought or inline) and not self.aborted:
            self._stream.put(Chunk("" if "refusal" in self._besides else text, tokens, thinking=thought + inline))

    @property
    def least(self) -> int:
        """The fewest tokens that what has come can be. A piece is mostly a token, but some gateways send letters."""
        return max(self._listed, self._words, min(self._pieces, self._bytes // 4))

    @property
    def weight(self) -> int:
        """Its claim on a total. Servers send about a token a piece, so pieces measure better than bytes."""
        return self._listed or (self._pieces if self._pieces > 1 else self._bytes // 4) or int(self.begun)

    @property
    def thought(self) -> bool:
        return bool(self._thoughts or self._splitter.passages or self._splitter.inside)

    @property
    def thinking(self) -> str:
        return ("".join(self._thoughts) + self._splitter.result()[0]).strip()

    @property
    def ended_itself(self) -> bool:
        return bool(self.reason and _NATURAL_END.match(self.reason)) and not self.overran

    @property
    def only_thought(self) -> bool:
        return self.thought and not (self._reply.strip() or self._stopped or self._calls)

    @property
    def wanted(self) -> bool:
        """Whether the connection is worth keeping open for it."""
        over = self._stopped and not self.reading.hides and (self.thought or not self.reading.thinks)
        return self.reason is None and not (over or self.aborted or self.overran)

    def sample(self, tokens: int, counted: bool) -> Sample:
        """What it came to. `tokens` is its share of the bill, and `counted` says that the server gave that."""
        self._write("", "", 0, final=True)
        text = self._splitter.result()[1]
        pieces = [str(entry.get("token") or "") for entry in self.listed]
        exact = "".join(pieces) == text and tokens - len(pieces) in (0, 1) and not self.thought
        # Without a reason that is known, only the count tells a reply that ran into the limit. A share is not exact.
        full = (tokens if counted else self.least) >= 0.95 * self.reading.limit
        short = self.overran or (not self.ended_itself and (full or bool(_CUT_SHORT.search(self.reason or ""))))
        stopped = self._stopped and not (short and self.reading.thinks and not self.thought)
        finish: Finish = "cancelled" if self.aborted else "length" if short and not stopped else "stop"
        known = self._complete and all(isinstance(v, int | float) and _UNKNOWN_LOGPROB < v < 1 for v in self._logprobs)
        return Sample(
            self._reply if self._stopped else text,
            finish,
            prompt_tokens=0,
            generated_tokens=tokens,
            confidence=Confidence(logprob=tuple(self._logprobs) if known else ()),
            estimated=not counted,
            thinking=self.thinking,
            tool_calls=tuple(self._calls),
            besides=json.dumps(self._besides) if self._besides else "",
            logprobs=() if self.reading.sampling.logprobs is None else self._reply_logprobs(text),
            offsets=tuple(accumulate(map(len, pieces))) if exact else (),
        )

    def _reply_logprobs(self, reply: str) -> tuple[TokenLogprob, ...]:
        """Thinking that came in the content is listed with the reply, and is left out here."""
        try:
            found = [TokenLogprob(*_pair(one), tuple(map(_pair, one.get("top_logprobs") or ()))) for one in self.listed]
        except (KeyError, TypeError, ValueError):
            return ()
        ends = list(accumulate(len(token.text) for token in found))
        pairs = zip(found, ends, strict=True)
        return tuple(token for token, end in pairs if not self.thought or end > ends[-1] - len(reply))


def _pair(entry: dict[str, Any]) -> tuple[str, float]:
    return str(entry["token"]), float(entry["logprob"])


def _parts(content: Any) -> tuple[str, str]:
    """The thinking and the text in a message's content, which may be a list of parts."""
    if not isinstance(content, list):
        return "", content or ""
    thinking = "".join(_parts(part.get("thinking"))[1] for part in content)
    return thinking, "".join(part.get("text") or "" for part in content)


def _arguments(call: dict[str, Any]) -> str:
    arguments = (call.get("function") or {}).get("arguments")
    return json.dumps(arguments) if isinstance(arguments, dict) else arguments or ""


def _written(call: dict[str, Any]) -> str:
    return ((call.get("function") or {}).get("name") or "") + _arguments(call)
