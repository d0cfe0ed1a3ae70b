"""The compiled CPU kernels. They are optional: without a compiler or the instructions, torch's operations stand in."""

import ctypes
import os
from ctypes import byref, c_float, c_long, c_void_p
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import torch

from forethought.engine.batch import Batch
from forethought.errors import InputError

PANEL, GROUP = 64, 256  # as in linear.c
WIDTHS = (32, 64, 96, 128, 256)  # of a head, as in attention.c
BFLOAT16, INT8_VNNI, INT8_HALVES = range(3)  # as in kernels.h, like the structures below


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Linear(ctypes.Structure):
    _fields_ = _fields(c_void_p, "packed scales smoothing bias") + _fields(c_long, "inputs outputs product")


class Layer(ctypes.Structure):
    _fields_ = (
        *_fields(Linear, "query key value output gate up down"),
        *_fields(c_void_p, "first_norm second_norm query_norm key_norm"),
        ("rotates", c_long),
        ("epsilon", c_float),
    )


class _Heads(ctypes.Structure):
    _fields_ = (("data", c_void_p), *_fields(c_long, "head_stride token_stride"))


class Attention(ctypes.Structure):
    _fields_ = (
        *_fields(c_void_p, "cache positions new_slots slots segments"),
        *_fields(c_long, "tokens heads key_heads width capacity slot_count segment_count window"),
        ("scale", c_float),
        *_fields(_Heads, "query key value"),
        ("out", c_void_p),
    )


@dataclass(frozen=True, slots=True)
class Instructions:
    """One way to run the kernels."""

    build: str  # of those in setup.py
    int8: int  # how it multiplies bytes


def supported() -> dict[str, Instructions]:
    """What this CPU can run, best first."""
    wide, vnni = torch.cpu._is_avx512_supported(), torch.cpu._is_vnni_supported()
    ways = (
        ("bf16", Instructions("bf16", INT8_VNNI), wide and vnni and torch.cpu._is_avx512_bf16_supported()),
        ("vnni", Instructions("avx512", INT8_VNNI), wide and vnni),
        ("avx512", Instructions("avx512", INT8_HALVES), wide),
        ("avx2", Instructions("avx2", INT8_HALVES), torch.cpu._is_avx2_supported()),
    )
    return {name: way for name, way, runs in ways if runs}


def load(way: Instructions) -> ctypes.CDLL | None:
    spec = find_spec(f"{__name__}.{way.build}_kernels")
    if not (spec and spec.origin):
        return None
    library = ctypes.CDLL(spec.origin)
    library.pack.argtypes = [c_void_p, c_long, c_long, c_void_p, c_void_p, c_void_p]
    library.linear.argtypes = [c_void_p, c_void_p, c_long, c_void_p]
    library.decode.argtypes = [c_void_p] * 6
    return library


def _chosen() -> Instructions | None:
    ways, name = supported(), os.environ.get("FORETHOUGHT_KERNELS")
    if name and name not in ways:
        raise InputError(f"FORETHOUGHT_KERNELS is {name!r}, but this CPU runs: {', '.join(ways) or 'none'}. Unset it.")
    return ways[name] if name else next(iter(ways.values()), None)


instructions = _chosen()
kernels = load(instructions) if instructions else None


def pack(weight: torch.Tensor, smoothing: torch.Tensor | None, packed: torch.Tensor, scales: torch.Tensor) -> None:
    assert kernels and weight.dtype == torch.bfloat16 and weight.is_contiguous()
    smooth = None if smoothing is None else smoothing.data_ptr()
    kernels.pack(weight.data_ptr(), *weight.shape, smooth, packed.data_ptr(), scales.data_ptr())


def linear(layer: Linear, x: torch.Tensor) -> torch.Tensor:
    assert kernels and x.dtype == torch.bfloat16 and x.shape[-1] == layer.inputs
    x, out = x.contiguous(), x.new_empty((*x.shape[:-1], layer.outputs))
    if x.numel() and not kernels.linear(byref(layer), x.data_ptr(), x.numel() // layer.inputs, out.data_ptr()):
        raise MemoryError
    return out


def can_attend(query: torch.Tensor) -> bool:
    return kernels is not None and query.is_cpu and query.dtype == torch.bfloat16 and query.shape[-1] in WIDTHS


def attention_of(batch: Batch, cache: torch.Tensor, heads: int, scale: float, window: int) -> Attention:
    """A layer's attention in this step, all but its inputs and output."""
    _, key_heads, capacity, width = cache.shape
    return Attention(
        *(x.data_ptr() for x in (cache, batch.positions, batch.slots)),
        *(x.ctypes.data for x in (batch.keys, batch.segments)),
        *(len(batch.slots), heads, key_heads, width, capacity, len(batch.keys), len(batch.segments), window, scale),
    )


def attend(call: Attention, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    assert kernels and all(x.dtype == torch.bfloat16 and x.stride(2) == 1 for x in (query, key, value))
    out = query.new_empty((call.tokens, call.heads, call.width))
    call.query, call.key, call.value = ((x.data_ptr(), x.stride(0), x.stride(1)) for x in (query, key, value))
    call.out = out.data_ptr()
    if not kernels.attend(byref(call)):
        raise MemoryError
    return out


def decode(layer: Layer, call: Attention, x: torch.Tensor, cosines: torch.Tensor, sines: torch.Tensor) -> torch.Tensor:
    assert kernels and cosines.shape[-2:] == (call.tokens, call.width)
    assert all(each.dtype == torch.bfloat16 and each.is_contiguous() for each in (x, cosines, sines))
    out = torch.empty_like(x)
    if not kernels.decode(byref(layer), byref(call), *(each.data_ptr() for each in (x, cosines, sines, out))):
        raise MemoryError
    return out
