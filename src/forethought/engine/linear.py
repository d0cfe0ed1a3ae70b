"""Linear layers whose weights are packed once for the CPU's vector instructions."""

import ctypes
import mmap
import sys
from typing import Any

import torch
import transformers
from torch import nn
from transformers.pytorch_utils import Conv1D

from forethought.engine import native
from forethought.engine.kept import KeptWeights
from forethought.engine.native import GROUP, PANEL


class NativeLinear(nn.Module):
    """bfloat16 or int8, on our own kernels.

    For int8, inputs and weights are rotated alike in groups of 256, which leaves their product as it was but spreads
    each outlier over its group. Every group of every row then has a scale of its own.
    """

    def __init__(
        self, weight: torch.Tensor, bias: torch.Tensor | None, *, int8: bool, block: torch.Tensor | None = None
    ) -> None:
        """All that it needs lies in one block of words. Given a `block` that was packed before, it reads no weight."""
        super().__init__()
        self.outputs, self.inputs = weight.shape
        sizes = self.sizes(weight, int8=int8)
        self.block = _huge_pages(sum(sizes)) if block is None else block
        packed, scales, smoothing, biases = parts = self.block.split_with_sizes(sizes)
        self._packed = packed.view(len(biases) // PANEL, -1, PANEL)
        if block is None:
            if bias is not None:
                biases.view(torch.float32)[: self.outputs] = bias
            factors = smoothing.view(torch.float32).copy_(_smoothing(weight, len(smoothing))) if int8 else None
            native.pack(weight.contiguous(), None if factors is None else 1 / factors, packed, scales)
        product = native.instructions.int8 if int8 and native.instructions else native.BFLOAT16
        self.described = native.Linear(*(part.data_ptr() for part in parts), self.inputs, self.outputs, product)

    @staticmethod
    def sizes(weight: torch.Tensor, *, int8: bool) -> list[int]:
        """The words that the packed weights, their scales, the inputs' smoothing and the bias take."""
        outputs, groups = -(-len(weight) // PANEL) * PANEL, -(-weight.shape[1] // GROUP)
        if int8:
            return [outputs * groups * GROUP // 4, outputs * groups, groups * GROUP, outputs]
        return [outputs * weight.shape[1] // 2, 0, 0, outputs]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return native.linear(self.described, x)

    def lend_to(self, embedding: nn.Embedding) -> None:
        """Let a tied embedding look its rows up in these bfloat16 weights, so that they are not held twice."""

        def look_up(module: nn.Embedding, arguments: tuple[torch.Tensor]) -> torch.Tensor:
            ids = arguments[0].flatten()
            module.weight = nn.Parameter(self._packed[ids // PANEL, :, ids % PANEL].view(torch.bfloat16), False)
            return torch.arange(len(ids)).view_as(arguments[0])

        embedding.padding_idx = None
        embedding.weight = nn.Parameter(torch.empty(0, 0, dtype=torch.bfloat16), False)
        embedding.register_forward_pre_hook(look_up)


class OneDnnLinear(nn.Module):
    """For CPUs that our kernels do not suit. These operations are private to torch, so their use is kept here."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 32)
        self._bias = bias
        self._outputs = len(weight)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not x.numel():
            return x.new_empty((*x.shape[:-1], self._outputs))
        out: torch.Tensor = torch.ops.mkldnn._linear_pointwise(x, self._packed, self._bias, "none", [], "")
        return out

    @staticmethod
    def supports(dtype: torch.dtype) -> bool:
        if not (torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")):
            return False
        return dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def uses_native(dtype: torch.dtype, *, int8: bool) -> bool:
    # oneDNN has kernels for AMX, which is several times faster than the instructions that ours use.
    return native.kernels is not None and dtype == torch.bfloat16 and (int8 or not torch.cpu._is_amx_tile_supported())


def pack(model: Any, contents: str, *, int8: bool) -> None:
    """Replace a CPU model's linear layers one by one, giving up each one's old weights before the next is packed.

    `contents` is a name for the checkpoint's files, by which weights that were packed before are found.
    """
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    # From the last to the first: the output layer is the largest, and is briefly held twice while little else is.
    names = [name for name, module in model.named_modules() if type(module) in (nn.Linear, Conv1D)][::-1]
    sizes = {
        name: sum(NativeLinear.sizes(weight, int8=int8))
        for name in names
        if uses_native((weight := _weight(model.get_submodule(name))).dtype, int8=int8) and weight.shape[1] % 2 == 0
    }
    # Transformers may arrange a checkpoint's weights as it reads them.
    kept = KeptWeights((contents, int8, list(sizes), transformers.__version__), list(sizes.values()))
    blocks = dict(zip(sizes, kept.read() or (), strict=False))
    for name in names:
        module = model.get_submodule(name)
        weight, bias = _weight(module), None if module.bias is None else module.bias.data.clone()
        tied = module is head and weight.data_ptr() == embedding.weight.data_ptr()
        packed: nn.Module
        if name in sizes:
            packed = NativeLinear(weight, bias, int8=int8, block=blocks.get(name))
            if tied and not int8:
                packed.lend_to(embedding)
                tied = False
        elif OneDnnLinear.supports(weight.dtype):
            packed = OneDnnLinear(weight, bias)
        else:
            continue
        model.set_submodule(name, packed)
        if not tied:
            _give_up(weight)
    if not blocks:
        kept.write([model.get_submodule(name).block for name in sizes])


def _weight(module: Any) -> torch.Tensor:
    """[outputs, inputs]"""
    weight: torch.Tensor = module.weight.data
    return weight.T if isinstance(module, Conv1D) else weight


def _smoothing(weight: torch.Tensor, size: int) -> torch.Tensor:
    """What each input is multiplied by, and its weights divided by, before they are rotated."""
    # Random signs keep a pattern in the inputs from lining up with a row of the Hadamard matrix.
    factors = torch.randint(2, (size,), generator=torch.Generator().manual_seed(0)) * 2.0 - 1
    # Inputs that run large tend to meet small weights, so evening out the weights tames both, with no calibration text.
    norms = weight[:: max(len(weight) // 512, 1)].float().square().sum(0).sqrt() + 1e-20
    factors[: len(norms)] *= (norms / norms.median()).clamp(1 / 64, 64).sqrt()
    return factors


def _huge_pages(words: int) -> torch.Tensor:
    """Zeroed memory in 2 MiB pages where the system allows, which streams faster."""
    memory = mmap.mmap(-1, 4 * words, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    _advise(ctypes.addressof(ctypes.c_char.from_buffer(memory)), 4 * words, "MADV_HUGEPAGE")
    return torch.frombuffer(memory, dtype=torch.int32)


def _give_up(weight: torch.Tensor) -> None:
    """A checkpoint is one mapping of its file, so dropping a tensor of it would free nothing until the last went."""
    _advise(weight.data_ptr(), weight.nbytes, "MADV_DONTNEED")


def _advise(address: int, size: int, advice: str) -> None:
    """Tell Linux how the whole pages in this range will be used."""
    start, end = -(-address // mmap.PAGESIZE) * mmap.PAGESIZE, (address + size) // mmap.PAGESIZE * mmap.PAGESIZE
    if sys.platform == "linux" and end > start:
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), getattr(mmap, advice))
