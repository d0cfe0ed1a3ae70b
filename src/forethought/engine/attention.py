"""The attention function that the model's own layers call, over keys and values kept by slot."""

from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from forethought.engine import native
from forethought.engine.batch import Batch

NAME = "forethought"
NO_WINDOW = 2**30


class KvBuffer:
    """Every layer's keys and values, as [2, heads, slots, width]. It grows with the slots that are in use."""

    def __init__(self, capacity: int) -> None:
        self.needed = 0
        self._capacity = capacity
        self._layers: dict[torch.nn.Module, torch.Tensor] = {}

    def layer(self, module: torch.nn.Module, like: torch.Tensor, heads: int, width: int) -> torch.Tensor:
        old = self._layers.get(module)
        if old is None or old.shape[2] < self.needed:
            # Layers grow one at a time, so that only one is ever held twice.
            slots = min(self.needed + max(self.needed // 2, 256), self._capacity)
            # In memory a slot's key and value lie together, since slots are read in no particular order.
            self._layers[module] = new = like.new_empty(heads, slots, 2, width).permute(2, 0, 1, 3)
            if old is not None:
                new[:, :, : old.shape[2]] = old
        return self._layers[module]


def attend(
    module: torch.nn.Module,
    query: torch.Tensor,  # [1, heads, tokens, width]
    key: torch.Tensor,  # [1, key heads, tokens, width]
    value: torch.Tensor,
    attention_mask: None,
    *,
    batch: Batch,
    pool: KvBuffer,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: torch.Tensor | None = None,  # [heads]: the score of a sink, which takes weight and gives no value
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Store the new keys and values, then attend. Returns [1, tokens, heads, width]."""
    query, key, value = query[0], key[0], value[0]
    cache = pool.layer(module, key, len(key), key.shape[-1])
    scale = scaling or query.shape[-1] ** -0.5
    window = sliding_window or NO_WINDOW
    if native.can_attend(query) and not softcap and s_aux is None:
        return native.attend(native.attention_of(batch, cache, len(query), scale, window), query, key, value)[
            None
        ], None
    cache[0, :, batch.slots], cache[1, :, batch.slots] = key.to(cache.dtype), value.to(cache.dtype)
    out = torch.empty_like(query)
    for tiles in batch.tiles(window):
        cached = cache.index_select(2, tiles.slots.flatten()).unflatten(2, tiles.slots.shape)
        out[:, tiles.queries] = _attend_tiles(query[:, tiles.queries], cached, tiles.visible, scale, softcap, s_aux)
    return out.transpose(0, 1)[None].contiguous(), None


def _attend_tiles(
    query: torch.Tensor,  # [heads, tiles, queries, width], as is the result
    cached: torch.Tensor,  # [2, key heads, tiles, keys, width]
    visible: torch.Tensor,  # [tiles, queries, keys]
    scale: float,
    softcap: float | None,
    sinks: torch.Tensor | None,
) -> torch.Tensor:
    """Attention on torch's fused kernels, for any device."""
    keys, values = cached
    share, count = len(query) // len(keys), query.shape[2]
    # The heads that share a key head become more queries of it.
    query = query.unflatten(0, (-1, share)).transpose(1, 2).flatten(2, 3)
    mask = visible.repeat(1, share, 1)[None]
    mixed: torch.Tensor
    if softcap or sinks is not None:  # the fused kernels have neither
        scores = (query @ keys.mT).float() * scale
        scores = ((scores / softcap).tanh() * softcap if softcap else scores).masked_fill(~mask, -torch.inf)
        total = scores.logsumexp(-1, keepdim=True)
        if sinks is not None:
            total = total.logaddexp(sinks.float()[:, None].expand(-1, count).reshape(len(keys), 1, -1, 1))
        mixed = (scores - total).exp().to(values.dtype) @ values
    else:
        mixed = scaled_dot_product_attention(query, keys, values, mask, scale=scale)
    return torch.unflatten(mixed, 2, (share, count)).transpose(1, 2).flatten(0, 1)


# No mask function is registered under this name, so the model builds no mask: `Batch` stands in for it.
AttentionInterface.register(NAME, attend)
