"""The compiled CPU kernels. They are optional: without a compiler or the instructions, torch's operations stand in."""

import ctypes
from ctypes import c_float, c_long, c_void_p
from importlib.util import find_spec

import torch

from forethought.engine.batch import Batch

PANEL, GROUP = 64, 256  # as in linear.c
_WIDTHS = (32, 64, 96, 128, 256)  # as in attention.c


class _Heads(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("head_stride", c_long), ("token_stride", c_long))


class _Call(ctypes.Structure):
    _fields_ = (
        *((name, _Heads) for name in ("query", "key", "value")),
        *((name, c_void_p) for name in ("cache", "out", "positions", "new_slots", "slots", "segments")),
        *(
            (name, c_long)
            for name in ("tokens", "heads", "key_heads", "width", "capacity", "slot_count", "segment_count")
        ),
        ("window", c_long),
        ("scale", c_float),
    )


def _build() -> str | None:
    """The one of setup.py's builds that suits this CPU."""
    if torch.cpu._is_avx512_supported() and torch.cpu._is_vnni_supported():
        return "bf16" if torch.cpu._is_avx512_bf16_supported() else "vnni"
    return "avx2" if torch.cpu._is_avx2_supported() else None


def _load() -> ctypes.CDLL | None:
    spec = find_spec(f"{__name__}.{BUILD}_kernels")
    if not (spec and spec.origin):
        return None
    library = ctypes.CDLL(spec.origin)
    library.pack.argtypes = [c_void_p, c_long, c_long, c_void_p, c_void_p, c_void_p]
    library.linear.argtypes = [c_void_p, c_long, c_long, c_long, *[c_void_p] * 5]
    library.rms_norm.argtypes = [c_void_p, c_long, c_long, c_void_p, c_float, c_void_p]
    library.silu_times.argtypes = [c_void_p, c_void_p, c_long]
    return library


BUILD = _build()
kernels = _load() if BUILD else None


def pack(weight: torch.Tensor, smoothing: torch.Tensor | None, packed: torch.Tensor, scales: torch.Tensor) -> None:
    assert kernels and weight.dtype == torch.bfloat16 and weight.is_contiguous()
    smooth = None if smoothing is None else smoothing.data_ptr()
    kernels.pack(weight.data_ptr(), *weight.shape, smooth, packed.data_ptr(), scales.data_ptr())


def linear(x: torch.Tensor, outputs: int, packed: int, scales: int, smoothing: int | None, bias: int) -> torch.Tensor:
    """The weights are given by their addresses, which this is called too often to look up each time."""
    assert kernels and x.dtype == torch.bfloat16
    x, inputs = x.contiguous(), x.shape[-1]
    out = x.new_empty((*x.shape[:-1], outputs))
    rows = x.numel() // inputs
    if rows and not kernels.linear(
        x.data_ptr(), rows, inputs, outputs, packed, scales, smoothing, bias, out.data_ptr()
    ):
        raise MemoryError
    return out


def rms_norm(x: torch.Tensor, weight: torch.Tensor, epsilon: float) -> torch.Tensor:
    assert kernels and x.dtype == weight.dtype == torch.bfloat16
    x, width = x.contiguous(), x.shape[-1]
    out = torch.empty_like(x)
    kernels.rms_norm(x.data_ptr(), x.numel() // width, width, weight.data_ptr(), epsilon, out.data_ptr())
    return out


def silu_times(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    """`silu(gate) * up`, written over `gate`."""
    assert kernels and gate.dtype == up.dtype == torch.bfloat16 and gate.is_contiguous() and up.is_contiguous()
    kernels.silu_times(gate.data_ptr(), up.data_ptr(), gate.numel())
    return gate


def can_attend(query: torch.Tensor) -> bool:
    return kernels is not None and query.is_cpu and query.dtype == torch.bfloat16 and query.shape[-1] in _WIDTHS


def attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    cache: torch.Tensor,
    batch: Batch,
    scale: float,
    window: int,
) -> torch.Tensor:
    assert kernels and all(x.dtype == torch.bfloat16 and x.stride(2) == 1 for x in (query, key, value))
    heads, tokens, width = query.shape
    out = query.new_empty((tokens, heads, width))
    call = _Call(
        *((x.data_ptr(), x.stride(0), x.stride(1)) for x in (query, key, value)),
        *(x.data_ptr() for x in (cache, out, batch.positions, batch.slots)),
        *(x.ctypes.data for x in (batch.keys, batch.segments)),
        *(tokens, heads, len(key), width, cache.shape[2], len(batch.keys), len(batch.segments), window, scale),
    )
    if not kernels.attend(ctypes.byref(call)):
        raise MemoryError
    return out
