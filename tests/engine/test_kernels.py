from array import array

import pytest
import scipy.linalg
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from forethought.engine import attention, fused, linear, native
from forethought.engine.batch import Batch
from forethought.engine.cache import ROOT, PrefixTree
from forethought.engine.linear import NativeLinear, OneDnnLinear
from forethought.engine.scheduler import Row, RowSpan
from tests.engine import tiny


def error(actual, expected):
    return float((actual.float() - expected).norm() / expected.norm())


@given(rows=st.integers(1, 40), half_inputs=st.integers(8, 400), outputs=st.integers(30, 200), int8=st.booleans())
def test_packed_products_match_plain_ones_at_any_shape(each_build, rows, half_inputs, outputs, int8):
    torch.manual_seed(0)
    x, weight, bias = (
        torch.randn(shape).bfloat16() for shape in [(rows, 2 * half_inputs), (outputs, 2 * half_inputs), outputs]
    )
    layer = NativeLinear(weight, bias, int8=int8)
    assert error(layer(x), x.float() @ weight.float().T + bias) < (0.025 if int8 else 0.004)
    assert torch.equal(layer(x)[-1], layer(x[-1])), "a row's result must not depend on the batch"


def test_int8_survives_an_outlier_channel_that_ruins_plain_rounding(each_build):
    torch.manual_seed(0)
    x, weight = torch.randn(16, 1024), torch.randn(128, 1024)
    x[:, 7], weight[:, 7] = 300 * x[:, 7].sign(), weight[:, 7] / 300
    step = x.abs().amax(-1, keepdim=True) / 127
    assert error((x / step).round() * step @ weight.T, x @ weight.T) > 0.3
    assert error(NativeLinear(weight.bfloat16(), None, int8=True)(x.bfloat16()), x @ weight.T) < 0.025


@pytest.mark.skipif(not OneDnnLinear.supports(torch.float32), reason="this torch has no oneDNN")
def test_onednn_products_match_plain_ones():
    x, weight, bias = torch.randn(1, 5, 48), torch.randn(70, 48), torch.randn(70)
    assert error(OneDnnLinear(weight, bias)(x), x @ weight.T + bias) < 1e-5


@given(seed=st.integers(0, 1000), peaks=st.integers(1, 256))
def test_int8_sums_never_overflow_where_every_product_is_at_its_largest(each_build, seed, peaks):
    """Inputs and weights are chosen so that, once rotated, they are all of one size and one sign."""
    rotated = torch.zeros(256)
    rotated[torch.randperm(256, generator=torch.Generator().manual_seed(seed))[:peaks]] = 1
    hadamard = torch.tensor(scipy.linalg.hadamard(256)).float()
    weight = torch.zeros(2, 256).bfloat16()
    weight[:, 0] = torch.tensor([1, -1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linear, "_smoothing", lambda weight, size: torch.ones(size))
        layer = NativeLinear(weight, None, int8=True)
    x = torch.stack([hadamard @ rotated, -hadamard @ rotated]).bfloat16()
    assert error(layer(x), x.float() @ weight.float().T) < 0.025


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True}),
        ("mistral", {"sliding_window": 5}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}),
        ("qwen3", {}),
        ("smollm3", {"no_rope_layers": [1, 0]}),
    ],
)
def test_a_fused_layer_computes_what_the_models_own_does(each_build, tmp_path, monkeypatch, family, changes):
    reference = tiny.save(
        tmp_path, family, torch.bfloat16, hidden_size=128, initializer_range=0.1, head_dim=32, **changes
    )
    for weight in reference.parameters():
        if weight.ndim == 1:  # norms and biases start all alike, which would hide a mix-up
            weight.data += torch.randn_like(weight) / 4
    reference.save_pretrained(tmp_path)
    calls, decode = [], native.decode
    monkeypatch.setattr(linear, "uses_native", lambda dtype, int8: True)  # also where there is AMX
    monkeypatch.setattr(native, "decode", lambda *arguments: calls.append(1) or decode(*arguments))

    def logits():
        model, prompt = tiny.local(tmp_path), tiny.random_tokens(40)
        engine = model.worker.load()
        tiny.add(model, prompt, tiny.endless(1))
        return engine._runner.run(engine.scheduler.schedule(), range(40), ()).logits.float()

    actual = logits()
    monkeypatch.setattr(fused, "fuse", lambda model: None)
    assert error(actual, logits()) < 0.02
    assert len(calls) == 2


@pytest.mark.parametrize("way", [None, *{way.build: way for way in native.supported().values()}.values()], ids=str)
@settings(max_examples=30)
@given(
    # Runs of a few tokens make sequences that share prefixes of many lengths.
    runs=st.lists(
        st.lists(st.tuples(st.integers(0, 1), st.sampled_from([1, 15, 33])), min_size=1, max_size=4),
        min_size=1,
        max_size=6,
    ),
    new=st.integers(1, 70),
    width=st.sampled_from([32, 64, 96, 128, 256]),
    share=st.sampled_from([1, 3]),
    window=st.sampled_from([None, 5, 40]),
)
def test_attention_over_shared_slots_matches_each_sequence_alone(way, runs, new, width, share, window):
    """On torch's operations in float32, and on each build of the kernels."""
    torch.manual_seed(0)
    dtype = torch.bfloat16 if way else torch.float32
    tree, spans = PrefixTree(1000), []
    for run in runs:
        row = Row([token for token, count in run for _ in range(count)], [], array("i"))
        for token in row.tokens:
            row.slots.append(tree.extend(row.slots[-1] if row.slots else ROOT, token))
        spans.append(RowSpan(row, range(max(len(row.tokens) - new, 0), len(row.tokens))))
    spans.sort(key=lambda span: span.row.slots.tobytes())
    batch, pool, module = Batch(spans, torch.device("cpu")), attention.KvBuffer(1000), torch.nn.Identity()
    keys, values = truth = torch.randn(2, 2, tree.size, width).to(dtype)
    pool.needed = tree.size
    cache = pool.layer(module, keys, 2, width)
    cache[:, :, : tree.size] = truth
    cache[:, :, batch.slots] = torch.nan  # these are for the call to write
    query = (4 * torch.randn(2 * share, len(batch.slots), width)).to(dtype)

    written = truth[:, None, :, batch.slots]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "kernels", way and native.load(way))
        actual, _ = attention.attend(module, query[None], *written, None, batch=batch, pool=pool, sliding_window=window)

    for place, (row, position) in enumerate((span.row, position) for span in spans for position in span.positions):
        seen = list(row.slots[: position + 1][-(window or 1000) :])
        k, v = (x[:, seen].float().repeat_interleave(share, 0) for x in (keys, values))
        expected = ((query[:, place, None].float() @ k.mT) / width**0.5).softmax(-1) @ v
        assert error(actual[0, place], expected[:, 0]) < (1e-5 if dtype == torch.float32 else 0.01)
