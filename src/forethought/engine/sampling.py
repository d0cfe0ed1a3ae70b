"""Choosing tokens, as plain tensor functions. Each is exact, and none sorts the vocabulary unless it must."""

import torch

from forethought.model import Sampling

TOP_CONFIDENCE = 20
NUCLEUS_GUESS = 128  # nearly every nucleus lies within this many tokens


def entropy(logprobs: torch.Tensor) -> torch.Tensor:
    # The clamp keeps a token of probability 0 from adding 0 * inf.
    return -logprobs.exp().mul_(logprobs.clamp(min=-1e4)).sum(-1)


def candidates(scores: torch.Tensor, sampling: Sampling) -> tuple[torch.Tensor, torch.Tensor | None]:
    """What may be sampled from `scores` [rows, vocabulary]: weights, and their tokens (`None` for every token)."""
    size = scores.shape[-1]
    if sampling.temperature == 0:
        return scores.new_ones(len(scores), 1), scores.argmax(-1, keepdim=True)
    if 0 < sampling.top_k < size:
        top, ids = scores.topk(sampling.top_k)
        weights = _soften(top, sampling.temperature)
    elif sampling.top_p < 1:
        probs = _soften(scores, sampling.temperature)
        weights, ids = probs.topk(min(NUCLEUS_GUESS, size))
        while weights.shape[-1] < size and weights.sum(-1).min() < sampling.top_p:
            weights, ids = probs.topk(min(16 * weights.shape[-1], size))
    else:
        return _soften(scores, sampling.temperature), None
    if sampling.top_p < 1:
        weights = weights.masked_fill(weights.cumsum(-1) - weights >= sampling.top_p, 0)
    return weights, ids


def choose(scores: torch.Tensor, sampling: Sampling, rows: torch.Tensor, draws: torch.Tensor) -> torch.Tensor:
    """A token for each draw in [0, 1), from the row of `scores` that `rows` names, by inverting its distribution."""
    weights, ids = candidates(scores, sampling)
    bounds = weights.cumsum(-1)[rows]
    # Targets lie in (0, total], so the first bound that reaches one never belongs to a token of weight 0.
    targets = (1 - draws[:, None]).clamp(min=1e-30) * bounds[:, -1:]
    places = torch.searchsorted(bounds, targets)[:, 0]
    return places if ids is None else ids[rows, places]


def confidence(logprobs: torch.Tensor, rows: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    """[draws, 3]: the chosen token's log-probability, the mean of the top 20, and the entropy."""
    top = logprobs.topk(min(TOP_CONFIDENCE, logprobs.shape[-1]), sorted=False).values.mean(-1)
    return torch.stack([logprobs[rows, tokens], top[rows], entropy(logprobs)[rows]], -1)


def _soften(scores: torch.Tensor, temperature: float) -> torch.Tensor:
    # The maximum goes first, so that a tiny temperature cannot overflow every score.
    return (scores - scores.amax(-1, keepdim=True)).div_(max(temperature, 1e-20)).softmax(-1)
