"""Choosing tokens, as plain tensor functions. Each is exact, and none sorts the vocabulary unless it must."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby, islice
from typing import TYPE_CHECKING, NamedTuple

import torch

from forethought.engine.hardware import send
from forethought.model import Sampling

if TYPE_CHECKING:
    from forethought.engine.jobs import BranchJob

TOP_CONFIDENCE = 20
CPU_CHUNK = 400_000  # logits
NUCLEUS_GUESS = 128  # nearly every nucleus lies within this many tokens


class _Batch(NamedTuple):
    logits: torch.Tensor
    bias: torch.Tensor | None
    rows: list[int]  # of each branch
    histories: Sequence[Sequence[int]]


def choose(
    logits: torch.Tensor,
    histories: Sequence[Sequence[int]],
    rows: Mapping["BranchJob", int],
    bias: Callable[[Sampling], torch.Tensor | None],
) -> None:
    """Give each branch one token from its row of `logits`. `histories` holds the tokens that lead to each row."""
    alike: dict[tuple[Sampling, bool], list[BranchJob]] = {}
    for branch in sorted(rows, key=rows.__getitem__):
        settings = branch.sampling
        apart = bool(branch.constraint or settings.presence_penalty or settings.frequency_penalty)
        alike.setdefault((settings, apart), []).append(branch)
    drawn = []
    for (settings, apart), branches in alike.items():
        places, draws = [rows[branch] for branch in branches], [branch.random.random() for branch in branches]
        batch = _Batch(logits, bias(settings), places, histories)
        batch = _apart(batch, branches) if apart else batch
        tokens, figures = sample(batch.logits, settings, batch.bias, batch.rows, draws, batch.histories)
        drawn.append(torch.column_stack([tokens.float(), figures]))  # float32 is exact up to 16 million
    results = torch.cat([part.flatten() for part in drawn]).cpu()  # the only place where decoding waits for the device
    refuse_nan(results)
    numbers = iter(results.tolist())
    for branches, part in zip(alike.values(), drawn, strict=True):
        for branch in branches:
            token, logprob, top20, nats, *top = islice(numbers, part.shape[1])
            branch.take(int(token), (logprob, top20, nats), list(zip(map(int, top[::2]), top[1::2], strict=True)))


def _apart(batch: _Batch, branches: Sequence["BranchJob"]) -> _Batch:
    """Copies of the branches' rows, under their own constraints and penalties. Those in the same state share one."""
    settings, device = branches[0].sampling, batch.logits.device
    firsts: dict[object, tuple[int, int, BranchJob]] = {}
    places = []
    for branch, row in zip(branches, batch.rows, strict=True):
        state = row, len(branch.tokens), branch.counts.total(), branch.constraint and branch.constraint.source
        places.append(firsts.setdefault((*state, bool(branch.forced)), (len(firsts), row, branch))[0])
    rows = [row for _, row, _ in firsts.values()]
    logits, bias = batch.logits[send(rows, device)].float(), batch.bias
    if penalised := bool(settings.presence_penalty or settings.frequency_penalty):
        bias = torch.zeros_like(logits) if bias is None else bias.repeat(len(rows), 1)
    for place, _, branch in firsts.values():
        if branch.constraint and not branch.forced:
            logits[place].masked_fill_(_forbidden(branch.constraint.allowed(), logits.shape[1]).to(device), -torch.inf)
        if penalised and bias is not None and branch.counts:
            amounts = [settings.presence_penalty + settings.frequency_penalty * n for n in branch.counts.values()]
            bias[place, send(list(branch.counts), device)] -= send(amounts, device)
    return _Batch(logits, bias, places, [batch.histories[row] for row in rows])


def _forbidden(allowed: bytes | list[int], size: int) -> torch.Tensor:
    if isinstance(allowed, bytes):
        return torch.frombuffer(bytearray(allowed), dtype=torch.uint8)[:size].logical_not()
    return torch.ones(size, dtype=torch.bool).index_fill_(0, torch.tensor(allowed), value=False)


def refuse_nan(figures: torch.Tensor) -> None:
    if figures.isnan().any():
        raise FloatingPointError("its logits are not numbers. Try another dtype, such as float32")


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
        # To learn whether a guess was enough, we would have to wait for a GPU, so there every token is sorted.
        weights, ids = probs.topk(min(NUCLEUS_GUESS, size) if scores.is_cpu else size)
        while weights.shape[-1] < size and weights.sum(-1).min() < sampling.top_p:
            weights, ids = probs.topk(min(16 * weights.shape[-1], size))
    else:
        return _soften(scores, sampling.temperature), None
    if sampling.top_p < 1:
        weights = weights.masked_fill(weights.cumsum(-1) - weights >= sampling.top_p, 0)
    return weights, ids


def sample(
    logits: torch.Tensor,
    sampling: Sampling,
    bias: torch.Tensor | None,  # [vocabulary], or one for each row
    rows: list[int],
    draws: list[float],
    histories: Sequence[Sequence[int]] = (),  # the tokens so far of each row of `logits`
) -> tuple[torch.Tensor, torch.Tensor]:
    """For each draw in [0, 1), a token from its row of `logits`, and that token's confidence.

    Where `sampling` asks for alternatives, each one's token and log-probability follow the confidence.
    """
    # A CPU is several times quicker on a few rows at a time, which stay in its cache.
    height = max(CPU_CHUNK // logits.shape[-1], 1) if logits.is_cpu else len(logits)
    tokens, confidences = [], []
    for _, members in groupby(zip(rows, draws, strict=True), lambda member: member[0] // height):
        own_rows, own_draws = zip(*members, strict=True)
        part = slice(min(own_rows), max(own_rows) + 1)
        raw = logits[part].float()
        places = send([row - part.start for row in own_rows], raw.device)
        scores = raw if bias is None else raw + (bias[part] if bias.ndim > 1 else bias)
        if sampling.repetition_penalty != 1:
            scores = _penalised(scores, histories[part], sampling.repetition_penalty)
        tokens.append(_choose(scores, sampling, places, send(own_draws, raw.device)))
        confidences.append(_confidence(raw.log_softmax(-1), places, tokens[-1], sampling.logprobs or 0))
    return torch.cat(tokens), torch.cat(confidences)


def _penalised(scores: torch.Tensor, histories: Sequence[Sequence[int]], penalty: float) -> torch.Tensor:
    """Lower the score of each token in a row's history, as CTRL does (Keskar et al., 2019)."""
    size = scores.shape[-1]
    places = send([row * size + token for row, tokens in enumerate(histories) for token in set(tokens)], scores.device)
    flat = scores.flatten()
    seen = flat[places]
    return flat.scatter(0, places, torch.where(seen < 0, seen * penalty, seen / penalty)).view_as(scores)


def _choose(scores: torch.Tensor, sampling: Sampling, rows: torch.Tensor, draws: torch.Tensor) -> torch.Tensor:
    """Inverts the cumulative distribution."""
    weights, ids = candidates(scores, sampling)
    if sampling.min_p:
        weights = weights.masked_fill(weights < sampling.min_p * weights.amax(-1, keepdim=True), 0)
    bounds = weights.cumsum(-1)[rows]
    # Targets lie in (0, total], so the first bound that reaches one never belongs to a token of weight 0.
    targets = (1 - draws[:, None]).clamp(min=1e-30) * bounds[:, -1:]
    places = torch.searchsorted(bounds, targets)[:, 0].clamp(max=bounds.shape[-1] - 1)  # only NaN is beyond
    return places if ids is None else ids[rows, places]


def _confidence(logprobs: torch.Tensor, rows: torch.Tensor, tokens: torch.Tensor, alternatives: int) -> torch.Tensor:
    """[draws, 3]: the chosen token's log-probability, the mean of the top 20, and the entropy."""
    top, ids = logprobs.topk(min(TOP_CONFIDENCE, logprobs.shape[-1]), sorted=alternatives > 0)
    mean = top.where(top > -torch.inf, torch.nan).nanmean(-1)  # a constraint may allow fewer than 20
    figures = torch.stack([logprobs[rows, tokens], mean[rows], entropy(logprobs)[rows]], -1)
    if not alternatives:
        return figures
    return torch.cat([figures, torch.stack([ids.float(), top], -1)[rows, :alternatives].flatten(1)], -1)


def _soften(scores: torch.Tensor, temperature: float) -> torch.Tensor:
    # The maximum goes first, so that a tiny temperature cannot overflow every score.
    return (scores - scores.amax(-1, keepdim=True)).div_(max(temperature, 1e-20)).softmax(-1)
