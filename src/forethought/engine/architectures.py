"""Which models can take a step's tokens laid end to end, and what some of their layers need for that."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.cache_utils import Cache, LinearAttentionLayer

from forethought.engine.hardware import send
from forethought.engine.scheduler import RowSpan

# In these, tokens meet only in the attention function and in recurrent layers. Each is tested against `generate`.
# Nothing in a config shows that, and a model that breaks it would write wrong text without any error.
BATCHED = frozenset(
    {
        *("llama", "mistral", "ministral3", "mixtral", "qwen2", "qwen3", "qwen3_moe", "gemma", "gemma2", "gemma3_text"),
        *("gemma4_text", "gemma4_unified_text", "glm", "glm4", "glm4_moe", "gpt2", "gpt_neox", "gpt_oss", "granite"),
        *("olmo2", "olmo3", "phi", "phi3", "smollm3", "qwen3_vl_text", "qwen3_vl_moe_text"),
        *("lfm2", "lfm2_moe", "qwen3_next", "qwen3_5_text", "qwen3_5_moe_text"),  # with recurrent layers
        *("gemma3", "gemma4", "gemma4_unified", "mistral3", "qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe"),
    }
)
_RECURRENT = ("linear_attention", "conv")  # in a config's `layer_types`


def why_plain(config: Any) -> str | None:
    """What keeps a model off the batched path, if anything."""
    text = config.get_text_config()
    for name in (config.model_type, text.model_type):
        if name not in BATCHED:
            return f"the {name} architecture"
    if getattr(text, "use_bidirectional_attention", None) not in (None, False, "vision"):
        return "bidirectional attention"
    rope = getattr(text, "rope_parameters", None) or {}
    # These rotate by the length of the whole sequence, which differs from row to row.
    for parameters in (rope, *rope.values()):
        if isinstance(parameters, dict) and parameters.get("rope_type") in ("dynamic", "longrope"):
            return None if long_from(config) else f"{parameters['rope_type']} rotary scaling"
    return None


def long_from(config: Any) -> int:
    """The length at which Phi-3's `generate` computes a whole sequence again, with its long rotary factors; or 0."""
    switches = config.model_type == "phi3" and config.rope_parameters["rope_type"] == "longrope"
    return config.rope_parameters["original_max_position_embeddings"] + 1 if switches else 0


def auto_class(config: Any) -> Any:
    """What loads the model. Some that also read images have no class for text alone."""
    wraps = type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING and "vision_config" in config.sub_configs
    return AutoModelForImageTextToText if wraps else AutoModelForCausalLM


def keep_only_text(model: Any) -> None:
    """Drop the parts that read images and sound."""
    parts = dict(model.base_model.named_children())
    if parts.pop("language_model", None) is not None:
        for name in parts:
            setattr(model.base_model, name, None)


def cache_sizes(config: Any) -> tuple[int, int]:
    """The number of keys and values that a token has, and the bytes of a branch's recurrent state."""
    text = config.get_text_config()
    layers = getattr(text, "per_layer_config", None) or [text] * text.num_hidden_layers
    kinds = getattr(text, "layer_types", None) or [None] * len(layers)
    values = state = 0
    for layer, kind in zip(layers, kinds, strict=False):
        if kind not in _RECURRENT or why_plain(config):
            heads = getattr(layer, "num_attention_heads", None) or 1
            width = getattr(layer, "head_dim", None) or layer.hidden_size // heads
            values += 2 * (getattr(layer, "num_key_value_heads", None) or heads) * width
        elif kind == "linear_attention":  # a matrix for each head, beside which a convolution's state is small
            state += 4 * layer.linear_num_value_heads * layer.linear_key_head_dim * layer.linear_value_head_dim
    return max(values, 1), state


def decoder_layers(model: Any) -> Any:
    count = model.config.get_text_config().num_hidden_layers
    return next(part for part in model.modules() if isinstance(part, torch.nn.ModuleList) and len(part) == count)


def recurrent_layers(model: Any) -> list[Any]:
    """The modules that carry a state from token to token. Each begins with a short convolution."""
    return [module for module in model.modules() if any(type(part) is torch.nn.Conv1d for part in module.children())]


def adapt(model: Any, spans: Sequence[RowSpan]) -> None:
    """Make the layers that must tell rows apart do so. The caller keeps each step's spans in `spans`."""
    for module in recurrent_layers(model):
        names = inspect.signature(module.forward).parameters
        keyword = next(name for name in ("cache", "cache_params", "past_key_values") if name in names)
        module.forward = partial(_recur, module.forward, keyword, module.layer_idx, spans)
    if length := long_from(model.config):
        rotary = model.base_model.rotary_emb
        rotary.forward = partial(_rotate, rotary.forward, length, spans)


def _recur(
    forward: Callable[..., torch.Tensor],
    keyword: str,
    index: int,
    spans: Sequence[RowSpan],
    hidden_states: torch.Tensor,  # [1, tokens, width]
    **_: Any,
) -> torch.Tensor:
    """Run a recurrent layer from each row's own state: the decoding rows as one batch, and each prompt by itself."""
    inputs = hidden_states.split([len(span.positions) for span in spans], 1)
    groups: dict[int | None, list[int]] = {}
    for i, span in enumerate(spans):
        groups.setdefault(None if span.positions.start and len(span.positions) == 1 else i, []).append(i)
    outputs = list(inputs)
    for group in groups.values():
        states, layer = [spans[i].row.states for i in group], LinearAttentionLayer()
        if index in states[0]:  # copied, since the layer writes over its state and forks share theirs
            convolved, *recurrent = map(torch.cat, zip(*(state[index] for state in states), strict=True))
            layer.update_conv_state(convolved)
            if recurrent:
                layer.update_recurrent_state(*recurrent)
        mixed = forward(torch.cat([inputs[i] for i in group]), **{keyword: Cache(layers=[layer] * (index + 1))})
        after = [part.split(1) for part in (layer.conv_states[0], layer.recurrent_states[0]) if part is not None]
        for i, state, output, *parts in zip(group, states, mixed.split(1), *after, strict=True):
            outputs[i], state[index] = output, parts
    return torch.cat(outputs, 1)


def _rotate(
    forward: Callable[..., Any], long_from: int, spans: Sequence[RowSpan], x: torch.Tensor, position_ids: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """Each token's cosines and sines, by the length of its own row. The module goes by its highest position."""
    is_long = send([[len(span.row.tokens) >= long_from] for span in spans for _ in span.positions], x.device)
    short = forward(x, position_ids.clamp(max=long_from - 2))
    long = forward(x, torch.nn.functional.pad(position_ids, (0, 1), value=long_from))
    return tuple(torch.where(is_long, a[:, :-1], b) for a, b in zip(long, short, strict=True))
