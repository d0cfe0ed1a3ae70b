"""The body of a call, and what this server has shown that it will not take."""

import hashlib
import re
from collections.abc import Callable, Sequence
from typing import Any

from forethought.backends.http.failures import Failure
from forethought.model import Request

Body = dict[str, Any]

_LENGTHS = ("max_tokens", "max_completion_tokens")
_THINKING = ("chat_template_kwargs", "reasoning_effort", "thinking", "reasoning")
# What a refusal may name, and the words that name it. If it names several, the one that matters least goes first.
_MENTIONS = {
    "stream_options": "stream_options|include_usage",
    "logprobs": "(top_)?logprobs",
    "stream": "(?<=['\"`])stream|streaming|to stream|stream is",
    "n": r"(?<![\\-])n|n_cmpl|one (completion )?choice|multiple (candidates|choices|completions)|number of choices",
    "stop": "stop",
    **{name: name for name in ("generation_config", "seed", *_THINKING, "top_p", "top_k", "temperature")},
}
_OUT_OF_RANGE = re.compile(r"range|between|less than|at most|maximum|must be in|<=", re.IGNORECASE)
_UNKNOWN = re.compile("not support|unsupported|unexpected|unknown|unrecog|extra|instead", re.IGNORECASE)
_CONTEXT_LENGTH = re.compile(r"(?:context (?:length|size|window)|max_model_len)\D{0,20}(\d+)")


class Dialect:
    """Starts by asking for all that is useful, and gives up each thing once, when the server refuses it."""

    def __init__(
        self, model: str, provider: str | None, thinking: bool | None, most_choices: int, note: Callable[[str], None]
    ) -> None:
        self.most_choices = most_choices
        self._model = model
        self._thinking = _thinking_switch(provider, thinking)
        self._note = note
        self._length = "max_completion_tokens" if provider == "openai.com" else "max_tokens"
        self._most_tokens: int | None = None
        self._context: int | None = None
        self._most_stops = 4
        self._refused: set[str] = set()
        self._needs_do_sample = False

    def body(self, requests: Sequence[Request], *, fill_context: bool = False) -> Body:
        """One call for requests that differ only in their seeds."""
        prompt, sampling = requests[0].prompt, requests[0].sampling
        limit = min(sampling.max_tokens, self._most_tokens or sampling.max_tokens)
        # Where the context ends before the limit would, leaving the limit out changes nothing.
        unlimited = fill_context or (self._context is not None and limit >= self._context)
        body = {
            "model": self._model,
            "messages": [{"role": message.role, "content": message.content} for message in prompt.messages],
            self._length: None if unlimited else limit,
            "n": len(requests) if len(requests) > 1 else None,
            "seed": _seed(requests),
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "top_k": sampling.top_k or None,
            "stop": list(sampling.stop[: self._most_stops]) or None,
            "stream": True,
            "stream_options": {"include_usage": True},
            "logprobs": True,
            "top_logprobs": 0,  # left out, llama-server would send twenty for each token
            "generation_config": '{"do_sample": true}' if self._needs_do_sample else None,
            **self._thinking,
        }
        return {name: value for name, value in body.items() if value is not None and name not in self._refused}

    def inspect(self, sent: Body, first_event: dict[str, Any]) -> None:
        """`transformers serve`, known by its empty fingerprint, is greedy at any temperature unless told to sample."""
        told = "generation_config" in sent or "generation_config" in self._refused
        if first_event.get("system_fingerprint") == "" and sent.get("temperature") and not told:
            self._needs_do_sample = True
            raise Failure("outdated", "it must be told to sample")

    def learn(self, failure: Failure, sent: Body) -> bool:
        """Adapt to a refusal of something in `sent`. False if it was about nothing that can be given up."""
        if failure.kind == "outdated":
            return True
        if failure.kind != "refused" and failure.status not in (403, 404, 500):
            return False
        for words in (failure.param, failure.message):
            if failure.kind == "refused" and self._learn_length(words, failure.message, sent):
                return True
            for name, mention in _MENTIONS.items():
                if name in sent and re.search(rf"\b({mention})\b", words, re.IGNORECASE):
                    # Other statuses are ordinarily about other things, and a chance word must not cost a feature.
                    plainly = failure.kind == "refused" or re.search(
                        "(not |un)(support|allow)|only one", failure.message, re.IGNORECASE
                    )
                    return bool(plainly) and self._give_up(name, failure.message, sent)
        return False

    def blames_limit(self, failure: Failure, sent: Body) -> bool:
        """Whether the prompt may fit the context by itself, and only prompt and token limit together do not."""
        limit = next((sent[name] for name in _LENGTHS if name in sent), None)
        if failure.kind != "context" or not limit or not re.search(rf"\b{limit}\b|max_\w*tokens", failure.message):
            return False
        if context := _CONTEXT_LENGTH.search(failure.message):
            self._context = int(context[1])
        return True

    def _learn_length(self, words: str, message: str, sent: Body) -> bool:
        name = next((name for name in _LENGTHS if name in sent and name in words), None)
        if name is None:
            return False
        if _UNKNOWN.search(message):
            other = _LENGTHS[name == "max_tokens"]
            if other in self._refused:
                return False
            self._refused.add(name)
            self._length = other
            return True
        if most := _fewer(sent[name], message):
            self._most_tokens = most
            self._note(f"gives a sample at most {most:,} tokens, so max_tokens is lowered to that.")
        return bool(most)

    def _give_up(self, name: str, message: str, sent: Body) -> bool:
        if name == "n":
            self.most_choices = min(self.most_choices, _fewer(sent["n"], message) or 1)
        elif name == "stop":  # the rest are applied here, so the sample is the same
            self._most_stops = min(self._most_stops, _fewer(len(sent["stop"]), message))
        elif name in ("temperature", "top_p", "top_k") and _OUT_OF_RANGE.search(message):
            return False
        else:
            self._refused |= {name, *{"logprobs": ["top_logprobs"], "stream": ["stream_options"]}.get(name, [])}
            if name == "seed":
                self._note("refuses a seed, so samples are drawn without one and repeat only from the store.")
            elif name in _THINKING:
                self._note("refuses the switch for thinking, so the model thinks as the server sees fit.")
            elif name in ("temperature", "top_k") or (name == "top_p" and sent[name] < 1):
                self._note(f"refuses {name}={sent[name]}, so samples are drawn with the server's own {name}.")
        return True


def _fewer(asked: int, message: str) -> int:
    """How many to ask for next: the limit that the refusal states, or half if it says "too many", or else none."""
    if stated := [int(number) for number in re.findall(r"\b\d{1,6}\b", message) if 0 < int(number) < asked]:
        return max(stated)
    return asked // 2 if re.search("greater|exceed|too (many|large|long)", message) else 0


def _seed(requests: Sequence[Request]) -> int:
    """Servers seed choice i with seed + i. Under its first member's seed, another group would repeat these samples."""
    if len(requests) == 1:
        return requests[0].seed
    digest = hashlib.blake2b(str([request.seed for request in requests]).encode(), digest_size=4).digest()
    return int.from_bytes(digest) >> 2


def _thinking_switch(provider: str | None, thinking: bool | None) -> Body:
    if thinking is None:
        return {}
    if provider is None:
        return {"chat_template_kwargs": {"enable_thinking": thinking, "thinking": thinking}}
    if provider == "deepseek.com":
        return {"thinking": {"type": "enabled" if thinking else "disabled"}}
    if provider == "openrouter.ai":
        return {"reasoning": {"enabled": thinking}}
    return {"reasoning_effort": "medium" if thinking else "none"}
