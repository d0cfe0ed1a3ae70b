"""The narrow waist: what a strategy may ask of a model, and what every backend gives back."""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from forethought.thinking import conclusion

Finish = Literal["stop", "length", "cancelled", "paused"]  # only `Sampler.think` gives a paused sample

ANY_OBJECT = '{"type": "object"}'  # the format that OpenAI's API calls JSON mode


@dataclass(frozen=True, slots=True)
class Tool:
    """A function that the model may ask to have called."""

    name: str
    description: str = ""
    parameters: str = "{}"  # a JSON Schema, as text, so that a prompt is hashable
    strict: bool | None = None  # asks a server to hold the arguments to the schema, as an engine always does


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str  # as the model wrote them, which should be JSON
    id: str = ""


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    images: tuple[str, ...] = ()  # URLs, which may be data URLs
    tool_calls: tuple[ToolCall, ...] = ()  # that an assistant made
    tool_call_id: str | None = None  # of the call that a tool's message answers
    name: str = ""  # of who wrote it
    files: tuple[str, ...] = ()  # the type of each part that is neither text nor an image, such as "input_audio"
    written: str = ""  # the whole message in OpenAI's form, as JSON, where the fields above do not hold all of it


@dataclass(frozen=True, slots=True)
class Prompt:
    """A conversation, and the start of the reply that the model is to continue.

    With no messages, `prefix` is the whole text and no chat template is applied.
    """

    messages: tuple[Message, ...]
    prefix: str = ""
    tools: tuple[Tool, ...] = ()
    format: str | None = None  # a JSON Schema that the reply must fit, as text
    thinking: str = ""  # what the model has thought already, which ends before `prefix` begins
    labels: tuple[str, ...] = ()  # the reply after `prefix` is one of them. Neither they nor the format are shown
    format_fields: str = ""  # the format's name, description and strictness, for a server, as a JSON object
    tool_choice: str = "auto"  # "auto", "none", "required", or the name of the tool that must be called
    parallel_calls: bool = True  # false allows one call at the most

    @property
    def offered(self) -> tuple[Tool, ...]:
        """The tools that the model may call."""
        return () if self.tool_choice == "none" else self.tools


@dataclass(frozen=True, slots=True)
class Sampling:
    """In order: constraints, bias and bans, penalties, temperature, top-k, top-p, min-p. Temperature 0 is greedy."""

    max_tokens: int
    temperature: float = 0.7
    top_p: float = 1.0
    top_k: int = 0  # 0 keeps every token
    stop: tuple[str, ...] = ()  # the text ends before the first of these
    stop_regex: str | None = None  # the text ends after the first match
    logit_bias: tuple[tuple[int, float], ...] = ()
    banned: tuple[str, ...] = ()  # no token that contains one of these is sampled
    thinking: bool | None = None  # switches the model's thinking on or off, whatever its settings say
    repetition_penalty: float = 1.0  # lowers the score of each token that is in the prompt or the sample so far
    min_p: float = 0.0  # drops each token that has less than this share of the likeliest one's probability
    presence_penalty: float = 0.0  # is taken from the logit of each token that the sample already has
    frequency_penalty: float = 0.0  # the same, for each time that it has it
    thinking_tokens: int | None = None  # the thinking is closed after this many. They count towards `max_tokens`
    logprobs: int | None = None  # asks for `Sample.logprobs`, with this many alternatives to each token (0 to 20)
    layers: tuple[int, ...] = ()  # asks for `Sample.states` of these decoder layers, counted from 1
    extra: str = ""  # further fields of a call to a server, as the text of a JSON object
    # `Sampler.think` and `Sampler.conclude` set the rest.
    begun: tuple[int, ...] = ()  # the tokens of a paused sample, which this one goes on from
    pause_after: int | None = None  # new tokens, if it is still thinking then
    pause_before: tuple[str, ...] = ()  # a token of the thinking that is one of these words, unless it is the first
    closes_thinking: bool = True  # false puts the prompt's prefix right after `begun`, with no closing tag

    @property
    def pauses(self) -> bool:
        return bool(self.pause_after or self.pause_before)


@dataclass(frozen=True, slots=True)
class Request:
    """One request is one sample."""

    prompt: Prompt
    sampling: Sampling
    seed: int = 0  # 0 to 2**31 - 1, which every server accepts
    failures: int = 0  # earlier attempts at this sample that failed, from which a backend knows when to give up


@dataclass(frozen=True, slots=True)
class Confidence:
    """One figure a generated token, in nats. A series that a backend cannot give is empty.

    They come from the raw logits of the tokens that the prompt's format, labels or tools allow.
    """

    logprob: tuple[float, ...] = ()  # of the chosen token
    top20: tuple[float, ...] = ()  # mean log-probability of the 20 likeliest tokens
    entropy: tuple[float, ...] = ()


@dataclass(frozen=True, slots=True)
class TokenLogprob:
    text: str
    logprob: float
    top: tuple[tuple[str, float], ...] = ()  # the likeliest tokens at its place, with their log-probabilities


@dataclass(frozen=True, slots=True)
class Chunk:
    """Progress since the previous chunk. It is for watching: only the `Sample` is exact."""

    text: str
    tokens: int = 1
    top20: tuple[float, ...] = ()  # as in `Confidence`, for each of its tokens
    anew: bool = False  # an attempt broke off, so the text of the earlier chunks is void
    thinking: str = ""


@dataclass(frozen=True, slots=True)
class Sample:
    """What one request gave. The backend has split the thinking from the reply, so nothing above it looks for tags."""

    text: str  # the reply alone, without the prompt's prefix. It is empty if the sample ended while it was thinking
    finish: Finish
    prompt_tokens: int  # the length of the whole prompt, whoever paid for it
    generated_tokens: int  # the end-of-text token included
    confidence: Confidence = Confidence()
    sharers: int = 1  # how many samples one payment for the prompt served
    lost_tokens: int = 0  # generated besides, by attempts that broke off and were repeated
    estimated: bool = False  # the counts are not the tokenizer's
    seconds: float | None = field(default=None, compare=False)  # from its request to its end. The sampler times it
    thinking: str = ""  # without its tags
    tool_calls: tuple[ToolCall, ...] = ()
    cached_tokens: int = 0  # the part of `prompt_tokens` that the provider read from its cache, at a lower price
    reasoning_tokens: int = 0  # the part of `generated_tokens` that was thinking, hidden or not, where that is known
    served_by: str = ""  # the model that a server says wrote it
    fingerprint: str = ""  # the server's own name for its build and weights, which may drift
    besides: str = ""  # what else a server's reply held for its client, such as `refusal`, as a JSON object
    lost_prompt_tokens: int = 0  # paid for by those attempts. The sampler fills in both
    asked: int = 0  # how many samples the sampler asked for in one go; 0 where that is not known
    logprobs: tuple[TokenLogprob, ...] = ()  # of the reply's tokens, if they were asked for
    # For each layer that was asked for, the mean of the tokens' outputs, each scaled to unit length.
    states: bytes = field(default=b"", compare=False, repr=False)  # little-endian float16, [layers, hidden]
    # An engine gives both of these for each generated token.
    tokens: tuple[int, ...] = field(default=(), compare=False, repr=False)
    offsets: tuple[int, ...] = field(default=(), compare=False, repr=False)  # its end in `thinking`, or else in `text`

    @property
    def reply(self) -> str:
        """Its text or, if it ended its turn inside its thinking, the final answer that it gave there."""
        return self.text or (conclusion(self.thinking) if self.finish == "stop" else "")

    @property
    def reply_probability(self) -> float | None:
        """The model's probability of this very reply, such as a label. `None` if the backend does not say."""
        reply = self.confidence.logprob[self.reasoning_tokens :]
        return math.exp(sum(reply)) if reply else None


@dataclass(frozen=True, slots=True)
class PrefillRequest:
    """Asks for the difficulty signals of a prompt."""

    prompt: Prompt
    question: str  # sequence means cover the last occurrence of this text in the prompt; "" asks for none
    sampling: Sampling  # defines the candidate set of the decode-matched signals
    content_steps: int = 0  # greedy tokens to spend at most in reaching the first content token
    labels: tuple[str, ...] = ()  # ways to go on, which must differ in their first token
    hidden: bool = False  # also give the last hidden state
    failures: int = 0  # as for a `Request`
    entropies: bool = False  # a stored prefill will not do unless it has them, and older ones do not
    logits: bool = False  # also give the logits of the next token


@dataclass(frozen=True, slots=True)
class Prefill:
    signals: Mapping[str, float]
    prompt_tokens: int
    generated_tokens: int = 0
    approximate: bool = False  # computed from less than the whole vocabulary
    labels: Sequence[float] = ()  # the log-probability of each label's first token, right after the prompt
    hidden: Sequence[float] = ()  # what the output layer reads at the prompt's last token
    seconds: float | None = field(default=None, compare=False)  # as for a sample
    entropies: Sequence[float] = ()  # in nats, after each token of the question
    logits: Sequence[float] = field(default=(), repr=False)  # one for each token of the vocabulary


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int = 0
    generated_tokens: int = 0
    cancelled_tokens: int = 0  # the part of `generated_tokens` that no finished sample holds
    estimated: bool = False
    cached_tokens: int = 0  # the part of `prompt_tokens` that the provider read from its cache
    reasoning_tokens: int = 0  # the part of `generated_tokens` that was thinking, where that is known

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.generated_tokens + other.generated_tokens,
            self.cancelled_tokens + other.cancelled_tokens,
            self.estimated or other.estimated,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )


class FailedAttempt(Exception):
    """Ends a stream whose attempt gave no sample, but may have been billed or may be made again.

    A backend makes one attempt for each request. The sampler counts `usage`, and reserves anew before it asks again.
    """

    def __init__(self, error: Exception, usage: Usage, retry_in: float | None = None) -> None:
        super().__init__(error, usage, retry_in)
        self.error = error  # what the user is told if there is no further attempt
        self.usage = usage  # this stream's share of what the attempt cost; if estimated, never below the bill
        self.retry_in = retry_in  # seconds; `None` if the request is not to be made again
        self.on_refund: Callable[[int], object] | None = None

    def lower(self, generated_tokens: int) -> None:
        """The backend has since learned that the attempt cannot have generated more than this."""
        if (refund := self.usage.generated_tokens - generated_tokens) > 0:
            self.usage = replace(self.usage, generated_tokens=generated_tokens, cancelled_tokens=generated_tokens)
            if self.on_refund:
                self.on_refund(refund)


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """What a model is and can do, known before any token is spent."""

    name: str
    # All that decides which sample a request gives: backend, revision, resolved precision, numerics. Never a secret.
    identity: Mapping[str, str]
    sampling: Sampling  # the model's own settings, with a token limit that suits it
    context_length: int | None = None
    concurrency: int = 32  # how many samples keep it busy
    chats: bool = True  # false for a base model, which has no chat template and only continues text
    thinks: bool = False
    # "free": they come from the pass that the branches need anyway. "extra": they cost a pass of their own.
    signals: Literal["none", "extra", "free"] = "none"
    caches_prompts: bool = False  # a question pays for a prompt once, however many rounds use it
    continues_prefix: bool = False
    takes_logit_bias: bool = False
    bans_text: bool = False
    reads_labels: bool = False
    gives_hidden: bool = False
    layers: int = 0  # how many decoder layers a sample can give the states of
    constrains: bool = False  # every finished reply fits its format, labels or tools. A server is only asked to
    switches_thinking: bool = False  # a request can switch the thinking on and off, as far as is known
    pauses_thinking: bool = False  # `Sampler.think` and `Sampler.conclude` work
    parameters: int | None = None
    notes: tuple[str, ...] = ()  # what its user should be told
    contents: str = ""  # a name for a checkpoint's files, which is the same for every copy of them


class Stream:
    """One sample on its way. It is used on the event loop only.

    A backend ends every stream with `finish` or `fail`. After `abort` is called it finishes the stream promptly with
    a sample marked "cancelled", so that tokens which were spent are counted.
    """

    __slots__ = ("_abort", "_ended", "listener", "on_end", "outcome")

    def __init__(self, abort: Callable[[], object]) -> None:
        self.listener: Callable[[Chunk], None] | None = None
        self.on_end: Callable[[], object] | None = None
        self._abort = abort
        self._ended = asyncio.Event()
        self.outcome: Sample | Exception | None = None

    @property
    def ended(self) -> bool:
        return self.outcome is not None

    def put(self, chunk: Chunk) -> None:
        if self.listener:
            self.listener(chunk)

    def finish(self, sample: Sample) -> None:
        self._end(sample)

    def fail(self, error: Exception) -> None:
        self._end(error)

    def _end(self, outcome: Sample | Exception) -> None:
        if self.outcome is None:
            self.outcome = outcome
            self._ended.set()
            if self.on_end:
                self.on_end()

    async def result(self) -> Sample:
        await self._ended.wait()
        if isinstance(self.outcome, Exception):
            raise self.outcome
        assert self.outcome is not None
        return self.outcome

    def abort(self) -> None:
        """Ask the backend to end the sample now. Asking again does nothing."""
        abort, self._abort = self._abort, lambda: None
        if not self.ended:
            abort()

    async def aclose(self) -> Sample | None:
        """Abort the sample if it is still running, and return what there is of it; `None` if it failed."""
        self.abort()
        await self._ended.wait()
        return self.outcome if isinstance(self.outcome, Sample) else None


class Model(Protocol):
    """A backend. Constructing one is quick, and its asynchronous methods all run on one event loop."""

    @property
    def info(self) -> ModelInfo: ...

    def render(self, prompt: Prompt) -> str:
        """The prompt as the model receives it. Sample keys and seeds are made from this."""

    def count(self, prompt: Prompt) -> int:
        """The prompt's length in tokens; an estimate where the tokenizer is out of reach."""

    def load(self) -> None:
        """Do the slow part of starting, such as fetching weights, now rather than at the first request."""

    def stream(self, requests: Sequence[Request]) -> list[Stream]:
        """Start a round: one stream a request, in order. Handing them over together lets them share a prompt."""

    async def prefill(self, request: PrefillRequest) -> Prefill:
        """Only called where `info.signals` is not "none"."""

    async def aclose(self) -> None: ...
