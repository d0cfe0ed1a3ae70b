"""From a model's options and a checkpoint to a running engine."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from transformers.quantizers import AutoHfQuantizer

from forethought.engine import NUMERICS, architectures, attention, fused, hardware, linear, native
from forethought.engine.cache import PrefixTree
from forethought.engine.core import Engine
from forethought.engine.hardware import GIB
from forethought.engine.runners import BatchedRunner, PlainRunner
from forethought.engine.scheduler import Scheduler
from forethought.errors import InputError
from forethought.model import Sampling
from forethought.settings import ModelOptions

CACHE_SHARE = 0.6  # of the memory that the weights leave free
WORKING_MEMORY = GIB // 4
# About as many tokens as a CPU multiplies in the time that the weights take to come from memory.
FREE_TOKENS, FREE_INT8_TOKENS = 6, 8


@dataclass(frozen=True, slots=True)
class LoadPlan:
    """How a model will run. It is settled from the config alone, before any weight is fetched."""

    config: Any
    device: torch.device
    dtype: torch.dtype
    int8: bool
    plain: str | None  # why the batched path cannot serve it
    capacity: int  # tokens that the cache may hold
    max_branches: int
    parameters: int

    @property
    def identity(self) -> dict[str, str]:
        precision = "int8" if self.int8 else str(self.dtype).removeprefix("torch.")
        return {"precision": precision, "device": self.device.type, "numerics": NUMERICS}

    @property
    def notes(self) -> tuple[str, ...]:
        if self.plain:
            return (f"The fast path does not serve {self.plain}, so branches run one by one on the plain path.",)
        if self.device.type == "cpu" and native.instructions and not native.kernels:
            return ("The CPU kernels are not built. Reinstall Forethought with a C compiler present for more speed.",)
        return ()


def make_plan(config: Any, options: ModelOptions) -> LoadPlan:
    config, plain = copy.deepcopy(config), architectures.why_plain(config)
    device, int8 = hardware.choose_device(options.device), options.precision == "int8"
    suited = hardware.choose_dtype(device, config.dtype, kernels=bool(native.kernels) and not plain)
    dtype = getattr(torch, options.dtype) if options.dtype else suited
    if int8:
        if device.type != "cpu" or not native.kernels or plain or options.dtype not in (None, "bfloat16"):
            raise InputError(
                "Precision int8 needs an x86 CPU with AVX2, Forethought's compiled kernels, a model on "
                "the fast path, and no dtype but bfloat16. Use precision full."
            )
        dtype = torch.bfloat16

    with torch.device("meta"):
        model = architectures.auto_class(config).from_config(copy.deepcopy(config))
    if not plain:
        architectures.keep_only_text(model)
    weights, free = _weight_bytes(model, config, device, dtype, int8=int8), hardware.free_memory(device)
    spare = free - weights - WORKING_MEMORY
    cache = int(options.cache_memory * GIB if options.cache_memory else CACHE_SHARE * spare)
    if not 0 < cache <= spare:
        asked = f" and {options.cache_memory:g} GiB of cache" if options.cache_memory else ""
        raise InputError(
            f"Too little memory: {options.model} needs {(weights + WORKING_MEMORY) / GIB:.1f} GiB{asked}, and "
            f"{free / GIB:.1f} GiB are free on the {device.type}. Close other programs or choose a smaller model."
        )
    most = options.max_parallel_branches or (8 if plain else 64 if device.type == "cpu" else 256)
    values, state = architectures.cache_sizes(config)
    if state:  # the branches' recurrent states may take up to half of the cache
        most = max(min(most, cache // (2 * state)), 1)
    capacity = max(cache - most * state, 0) // (values * dtype.itemsize)
    return LoadPlan(config, device, dtype, int8, plain, capacity, most, model.num_parameters())


def start(
    plan: LoadPlan, source: dict[str, Any], contents: str, biases: Callable[[Sampling], Mapping[int, float]]
) -> Engine:
    """Load the weights that `source` locates and `contents` identifies. `biases` gives what to add to the logits."""
    model, report = architectures.auto_class(plan.config).from_pretrained(
        **source,
        config=plan.config,
        dtype=plan.dtype,
        attn_implementation=None if plan.plain else attention.NAME,
        output_loading_info=True,
    )
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"its checkpoint lacks {len(missing)} weights, such as {missing[0]}")
    if not plan.plain:
        architectures.keep_only_text(model)
    model.eval().requires_grad_(False).to(plan.device)
    vocabulary = plan.config.get_text_config().vocab_size
    if plan.device.type == "cpu" and not plan.plain:
        linear.pack(model, contents, int8=plan.int8)
        fused.fuse(model)

    @lru_cache(maxsize=16)
    def bias(sampling: Sampling) -> torch.Tensor | None:
        if not (amounts := biases(sampling)):
            return None
        vector = torch.zeros(vocabulary)
        vector[list(amounts)] = torch.tensor(list(amounts.values()), dtype=vector.dtype)
        return vector.to(plan.device)

    tree = PrefixTree(plan.capacity)
    recurrent = not plan.plain and bool(architectures.recurrent_layers(model))
    # A recurrent state cannot take a token back, and with experts every further token reads further weights.
    drafts = plan.device.type == "cpu" and not (plan.plain or recurrent or _expert_weights(model))
    scheduler = Scheduler(
        tree,
        plan.max_branches,
        step_tokens=256 if plan.device.type == "cpu" else 1024,
        free_tokens=(FREE_INT8_TOKENS if plan.int8 else FREE_TOKENS) if drafts else 0,
        recurrent=recurrent,
        long_from=architectures.long_from(plan.config),
    )
    return Engine(PlainRunner(model) if plan.plain else BatchedRunner(model, tree), scheduler, bias)


def _expert_weights(model: Any) -> int:
    return sum(weight.numel() for weight in model.parameters() if weight.ndim == 3)


def _weight_bytes(model: Any, config: Any, device: torch.device, dtype: torch.dtype, *, int8: bool) -> int:
    """The memory of the weights, each at the width that it will have."""
    parameters: int = model.num_parameters()
    experts = _expert_weights(model)
    narrow, bits = (parameters - experts if int8 else 0), 8
    if stored := _settle_quantization(config, device):
        tables = {layer.weight for layer in model.modules() if isinstance(layer, torch.nn.Embedding)}
        kept = sum(weight.numel() for weight in tables | {model.get_output_embeddings().weight})
        method = stored["quant_method"]
        narrow = 0 if stored.get("dequantize") else experts if method == "mxfp4" else parameters - kept
        bits = stored.get("bits") or (4 if method == "mxfp4" or stored.get("load_in_4bit") else 8)
    return narrow * bits // 8 + (parameters - narrow) * dtype.itemsize


def _settle_quantization(config: Any, device: torch.device) -> dict[str, Any] | None:
    """How a checkpoint is quantized, with `dequantize` set in its config if it will be widened as it is read.

    Transformers raises here, before any weight is fetched, if the method needs a package that is not installed.
    """
    stored: dict[str, Any] | None = getattr(config, "quantization_config", None)
    if stored := stored or getattr(config.get_text_config(), "quantization_config", None):
        if stored.setdefault("quant_method", "bitsandbytes") in ("fp8", "mxfp4") and device.type != "cuda":
            stored["dequantize"] = True
        quantizer = AutoHfQuantizer.from_config(dict(stored), pre_quantized=True)
        quantizer.validate_environment(device_map=None, weights_only=True)
        if getattr(quantizer.quantization_config, "dequantize", False):
            stored["dequantize"] = True
    return stored
