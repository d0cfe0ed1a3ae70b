"""Two ways to put a step through a transformers model: all rows at once, or plainly, one by one."""

import copy
import inspect
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from forethought.engine import architectures
from forethought.engine.attention import KvBuffer
from forethought.engine.batch import Batch
from forethought.engine.cache import PrefixTree
from forethought.engine.hardware import send
from forethought.engine.scheduler import RowSpan


@dataclass(frozen=True, slots=True)
class Outputs:
    """Each has a line for every place that was wanted."""

    logits: torch.Tensor
    hidden: torch.Tensor  # what the output layer was given
    states: dict[int, torch.Tensor]  # what some decoder layers gave, which count from 1


class BatchedRunner:
    def __init__(self, model: Any, tree: PrefixTree) -> None:
        self._model, self._tree, self._device = model, tree, model.device
        self._pool = KvBuffer(tree.capacity)
        self._layers = architectures.decoder_layers(model)
        self._hidden: list[torch.Tensor] = []
        self._spans: list[RowSpan] = []
        model.get_output_embeddings().register_forward_pre_hook(partial(_keep_input, self._hidden))
        architectures.adapt(model, self._spans)

    def run(self, spans: Sequence[RowSpan], wanted: Sequence[int], layers: Collection[int]) -> Outputs:
        batch, places = Batch(spans, self._device), send(wanted, self._device).long()
        self._pool.needed = self._tree.size
        self._spans[:] = spans
        states: dict[int, torch.Tensor] = {}
        with ExitStack() as hooks:
            for layer in layers:
                keep = partial(_keep_output, states, layer, places)
                hooks.enter_context(self._layers[layer - 1].register_forward_hook(keep))
            output = self._model(
                input_ids=batch.tokens[None],
                position_ids=batch.positions[None],
                logits_to_keep=places,
                use_cache=False,
                batch=batch,
                pool=self._pool,
            )
        self._spans.clear()
        return Outputs(output.logits[0], self._hidden.pop()[0], states)


class PlainRunner:
    """Gives each row the model's own cache, whatever kind that is. Branches copy it where they part."""

    def __init__(self, model: Any) -> None:
        self._model, self._device = model, model.device
        self._trims = "logits_to_keep" in inspect.signature(model.forward).parameters
        self._caches: dict[tuple[int, ...], dict[str, Any]] = {}  # by the tokens that are in them

    def run(self, spans: Sequence[RowSpan], wanted: Sequence[int], layers: Collection[int]) -> Outputs:
        before, self._caches = self._caches, {}
        starts = [tuple(span.row.tokens[: span.positions.start]) for span in spans]
        users, logits = Counter(starts), []
        for span, start in zip(spans, starts, strict=True):
            users[start] -= 1
            cache = copy.deepcopy(before.get(start)) if users[start] else before.pop(start, None)
            if cache and len(span.positions) > 1 and not all(map(_holds_only_keys, cache.values())):
                cache = None
            logits.append(self._forward(span, cache or {}))
        return Outputs(torch.cat(logits)[list(wanted)], torch.empty(len(wanted), 0), {})

    def _forward(self, span: RowSpan, cache: dict[str, Any]) -> torch.Tensor:
        tokens, count = span.row.tokens[: span.positions.stop], len(span.positions)
        output = self._model(
            input_ids=torch.tensor([tokens[-count:] if cache else tokens], device=self._device),
            use_cache=True,
            **cache,
            **({"logits_to_keep": count} if self._trims else {}),
        )
        names = [name for name in ("cache", "past_key_values", "cache_params") if name in output.keys()]  # noqa: SIM118
        self._caches[tuple(tokens)] = {name: output[name] for name in names[:1]}
        logits: torch.Tensor = output.logits[0, -count:]
        return logits


def _keep_input(kept: list[torch.Tensor], module: Any, arguments: tuple[torch.Tensor]) -> None:
    kept[:] = arguments[:1]


def _keep_output(
    kept: dict[int, torch.Tensor], layer: int, places: torch.Tensor, module: Any, arguments: Any, output: Any
) -> None:
    kept[layer] = (output[0] if isinstance(output, tuple) else output)[0, places]


def _holds_only_keys(cache: Any) -> bool:
    """Keys and values can be continued by many tokens at once, but a recurrent layer's state only by one."""
    return not any(getattr(cache, "is_linear", [True]))
