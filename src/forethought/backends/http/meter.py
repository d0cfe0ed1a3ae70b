"""What a call cost: the server's own count shared among its choices, or else a bound that the bill cannot pass."""

import json
import os
from collections import deque
from collections.abc import Sequence
from itertools import accumulate, pairwise

from forethought.backends.http.choice import IncomingChoice
from forethought.backends.http.response import Response
from forethought.model import FailedAttempt, Prompt, Sampling, Usage

IMAGE_TOKENS = 16_384  # a file or a recording is taken for as many, since its size does not tell
_TOOL_INSTRUCTIONS = 512  # tokens that a server may add to explain tools or a format
_UNSEEN_TOKENS = 32  # of a choice: tags, a stop string, the end of the text, and what was on its way
_PROMPTS_KEPT = 4096


class TokenCounter:
    def __init__(self) -> None:
        self.hides = False  # whether the server has billed for tokens that it did not send
        self._counted_text: set[bool | None] = (
            set()
        )  # whether thinking was allowed, in the replies with text that it counted
        self._doubtful: deque[tuple[bool | None, Sequence[FailedAttempt], int]] = deque(maxlen=_PROMPTS_KEPT)
        self._template = 64  # the most tokens that the server adds to a prompt, as far as is known
        self._counted: dict[int, int] = {}  # the server's counts, by the prompt's hash
        self._latest = b"", 0  # the last prompt that it counted

    def count(self, prompt: Prompt) -> int:
        """The most tokens that a prompt can be: one a byte, where the server has not counted that part."""
        if counted := self._counted.get(hash(prompt)):
            return counted
        (text, extra), (latest, tokens) = _measure(prompt), self._latest
        shared = len(os.path.commonprefix([text, latest]))  # noqa: RUF071 - they are no paths
        return len(text) + extra + min(self._template, tokens - shared + _UNSEEN_TOKENS if shared else self._template)

    def shows_all(self, sampling: Sampling) -> bool:
        """Whether the server has shown that it bills such a request for no tokens but those that it sends."""
        return sampling.thinking in self._counted_text and not self.hides

    def lower_later(self, sampling: Sampling, failures: Sequence[FailedAttempt], tokens: int) -> None:
        """A broken call cost at most `tokens`, if the server turns out to hide none."""
        self._doubtful.append((sampling.thinking, failures, tokens))

    def observe(self, reply: Response, sampling: Sampling, usage: Usage) -> None:
        text, extra = _measure(reply.prompt)
        self._template = max(self._template, usage.prompt_tokens - len(text) - extra + _UNSEEN_TOKENS)
        self._latest = text, usage.prompt_tokens
        if len(self._counted) >= _PROMPTS_KEPT:
            self._counted.clear()
        self._counted[hash(reply.prompt)] = max(usage.prompt_tokens, self._counted.get(hash(reply.prompt), 0))
        seen = sum(choice.most + _UNSEEN_TOKENS for choice in reply.begun)
        thought = any(choice.thought for choice in reply.begun)
        self.hides |= usage.generated_tokens > seen or (usage.reasoning_tokens > 0 and not thought)
        if reply.generating and sampling.thinking not in self._counted_text:
            self._counted_text.add(sampling.thinking)
            for thinking, failures, tokens in self._doubtful:
                if thinking == sampling.thinking and not self.hides:
                    for failure, share in zip(failures, apportion(tokens, [1] * len(failures)), strict=True):
                        failure.lower(share)


def shares(usage: Usage, choices: Sequence[IncomingChoice], limit: int) -> list[int]:
    """Each choice's tokens. They add up to the server's total, and one that ran into the limit took just that."""
    if all(choice.usage for choice in choices):
        return [choice.usage.generated_tokens for choice in choices if choice.usage]
    full = [choice.reason == "length" for choice in choices]
    weights = [0 if is_full else choice.weight for choice, is_full in zip(choices, full, strict=True)]
    left = usage.generated_tokens - limit * sum(full)
    if left < 0 or (left and not any(weights)):
        return apportion(usage.generated_tokens, [choice.weight or not any(full) for choice in choices])
    return [limit if is_full else share for share, is_full in zip(apportion(left, weights), full, strict=True)]


def bound(choice: IncomingChoice, limit: int, *, unseen: bool) -> int:
    """The most that the server can have billed for a choice. `unseen` says that it may have worked out of sight."""
    # What came while we waited to hang up shows how fast it writes, and so how much more was on its way.
    most = choice.most + _UNSEEN_TOKENS + (4 * choice.late if choice.reason is None else 0)
    if choice.overran or choice.least > limit:
        return max(most + limit * unseen, limit)
    return limit if unseen or choice.reason == "length" else min(most, limit)


def apportion(total: int, weights: Sequence[int]) -> list[int]:
    """Whole numbers, in proportion to the weights, that add up to `total`."""
    whole = sum(weights) or 1
    edges = [(2 * total * part + whole) // (2 * whole) for part in accumulate(weights, initial=0)]
    return [after - before for before, after in pairwise(edges)]


def _measure(prompt: Prompt) -> tuple[bytes, int]:
    """A prompt's text, whose brackets stand for a template's marks, and the most tokens that the rest of it can be."""
    turns = [(turn.role, turn.content, *map(repr, turn.tool_calls), turn.tool_call_id) for turn in prompt.messages]
    turns += [(turn.written,) for turn in prompt.messages if turn.written and turn.role == "assistant"]  # its thinking
    text = json.dumps([*map(repr, prompt.tools), prompt.format, *prompt.labels, *turns], ensure_ascii=False).encode(
        errors="replace"
    )
    images = sum(len(turn.images) + len(turn.files) for turn in prompt.messages)
    return text, images * IMAGE_TOKENS + _TOOL_INSTRUCTIONS * bool(prompt.tools or prompt.format or prompt.labels)
