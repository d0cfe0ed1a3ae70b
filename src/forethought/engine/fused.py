"""Runs each decoder layer of the commonest architectures as one call of our CPU kernels."""

from functools import partial
from typing import Any

import torch

from forethought.engine import native
from forethought.engine.attention import NO_WINDOW, KvBuffer
from forethought.engine.batch import Batch
from forethought.engine.linear import NativeLinear

# Their layers are Llama's, but for biases, norms on queries and keys, windows, and layers without rotation.
_LIKE_LLAMA = ("Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3")


def fuse(model: Any) -> None:
    for module in model.modules():
        if type(module).__name__.removesuffix("DecoderLayer") in _LIKE_LLAMA and (layer := _described(module)):
            attention = module.self_attn
            window = getattr(attention, "sliding_window", None)
            if attention.config.model_type == "mistral":  # all its layers have the config's
                window = attention.config.sliding_window
            module.forward = partial(_decode, layer, attention, window or NO_WINDOW)


def _described(module: Any) -> native.Layer | None:
    attention, mlp = module.self_attn, module.mlp
    linears = [attention.q_proj, attention.k_proj, attention.v_proj, attention.o_proj]
    linears += [mlp.gate_proj, mlp.up_proj, mlp.down_proj]
    packed = all(isinstance(linear, NativeLinear) for linear in linears)
    if not (packed and attention.head_dim in native.WIDTHS and attention.config.hidden_act == "silu"):
        return None
    norms = [module.input_layernorm, module.post_attention_layernorm]
    norms += [attention.q_norm, attention.k_norm] if hasattr(attention, "q_norm") else []
    return native.Layer(
        *(linear.described for linear in linears),
        *(norm.weight.data_ptr() for norm in norms),
        rotates=getattr(attention, "use_rope", True),
        epsilon=attention.config.rms_norm_eps,
    )


def _decode(
    layer: native.Layer,
    attention: Any,
    window: int,
    hidden_states: torch.Tensor,
    *,
    position_embeddings: tuple[torch.Tensor, torch.Tensor],
    batch: Batch,
    pool: KvBuffer,
    **_: Any,
) -> torch.Tensor:
    width = attention.head_dim
    cache = pool.layer(attention, hidden_states, layer.key.outputs // width, width)
    call = native.attention_of(batch, cache, layer.query.outputs // width, attention.scaling, window)
    return native.decode(layer, call, hidden_states, *position_embeddings)
