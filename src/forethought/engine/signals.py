"""Difficulty signals from logits: exact over the whole vocabulary, in nats. docs/topics/signals.md defines each."""

import math
import re

import torch

from forethought.engine.sampling import candidates, entropy
from forethought.model import Sampling

CHUNK = 32  # positions held in float32 at once

_MARKUP = re.compile(r"<[^<>]*>|\[/?[A-Z]+\]|\\+[a-z]*")


class SequenceMeans:
    def __init__(self) -> None:
        self.entropies: list[float] = []
        self._top = self._uniform = 0.0

    def add(self, logits: torch.Tensor) -> None:
        """`logits` is [positions, vocabulary]."""
        for chunk in logits.split(CHUNK):
            logprobs = chunk.log_softmax(-1, dtype=torch.float32)
            self.entropies += entropy(logprobs).tolist()
            self._top += float(logprobs.amax(-1).exp().sum())
        self._uniform = math.log(logits.shape[-1])

    def means(self) -> dict[str, float]:
        if not (positions := len(self.entropies)):
            return {}
        mean = sum(self.entropies) / positions
        return {"entropy_seq": mean, "kl_div_seq": self._uniform - mean, "confidence_seq": self._top / positions}


def next_token(logits: torch.Tensor, sampling: Sampling) -> dict[str, float]:
    """The signals of one position, from its logits [vocabulary]."""
    logprobs = logits.cpu().log_softmax(-1, dtype=torch.float64)
    probs, size, nats = logprobs.exp(), len(logits), float(entropy(logprobs))
    first, second = probs.topk(2).values.tolist()
    weights, ids = candidates(logprobs[None], sampling)
    kept = weights[0] if ids is None else weights[weights > 0]
    return {
        "entropy_next": nats,
        "kl_to_uniform_next": math.log(size) - nats,
        "tvd_uniform_next": _distance_to_uniform(probs),
        "tvd_decode_next": _distance_to_uniform(kept / kept.sum()),
        "decode_set_size": len(kept),
        "top1_prob": first,
        "top2_prob": second,
        "margin_top2": first - second,
        "entropy_norm": nats / math.log(size),
    }


def as_content(signals: dict[str, float]) -> dict[str, float]:
    return {f"{name.removesuffix('_next')}_content": value for name, value in signals.items()}


def is_content(token: str) -> bool:
    """Space, punctuation and markup such as `<think>` say nothing of the question."""
    return any(character.isalnum() for character in _MARKUP.sub("", token))


def _distance_to_uniform(probs: torch.Tensor) -> float:
    return float((probs - 1 / len(probs)).abs().sum() / 2)
