"""What a GPU would be asked to do, counted on the CPU, or run on tensors that have shapes and no numbers."""

import json
from array import array
from importlib import import_module
from pathlib import Path

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from forethought.engine import attention
from forethought.engine.batch import Batch
from forethought.engine.cache import PrefixTree
from forethought.engine.runners import BatchedRunner
from forethought.engine.sampling import sample
from forethought.engine.scheduler import Row, RowSpan, Scheduler
from forethought.model import Sampling
from tests.engine import tiny
from tests.engine.tiny import one_thread  # noqa: F401


def work(monkeypatch, prompt, lengths, window=None):
    """The scores that the fused kernel computes in a step of these branches, and the keys that it reads."""
    spans, size = [], prompt
    for length in lengths:
        slots = array("i", [*range(prompt), *range(size, size + length)])
        spans.append(RowSpan(Row([0] * len(slots), [], slots), range(len(slots) - 1, len(slots))))
        size += length
    scores, reads = [], []

    def counted(query, keys, *more, **options):
        reads.append(keys.numel() // 8)
        scores.append(reads[-1] * query.shape[-2])
        return torch.nn.functional.scaled_dot_product_attention(query, keys, *more, **options)

    monkeypatch.setattr(attention, "scaled_dot_product_attention", counted)
    pool, new = attention.KvBuffer(size), torch.zeros(3, 1, 1, len(spans), 8)
    pool.needed = size
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):  # this raises rather than fall back on plain operations
        attention.attend(None, *new, None, batch=Batch(spans, torch.device("cpu")), pool=pool, sliding_window=window)
    return sum(scores), sum(reads)


@pytest.mark.parametrize("window", [None, 128])
@pytest.mark.parametrize(
    "lengths",
    [*([length] * count for count in (6, 60) for length in (4, 40, 400, 4000)), [8000, *[20] * 30], range(1, 3000, 70)],
)
def test_work_follows_each_rows_length_and_reading_follows_the_distinct_keys(monkeypatch, lengths, window):
    scores, reads = work(monkeypatch, 1024, lengths, window)
    assert scores <= 3 * sum(min(1024 + length, window or 10**6) for length in lengths)
    assert reads <= 2 * (1024 + sum(lengths))


def test_young_branches_read_their_prompt_once(monkeypatch):
    assert work(monkeypatch, 1024, [30] * 32)[1] == 1024 + 32 * 30


@pytest.mark.parametrize("cut", [{"top_p": 0.9}, {"top_k": 20, "min_p": 0.1, "repetition_penalty": 1.1}])
def test_the_model_and_the_sampling_never_wait_for_the_device(tmp_path, cut):
    """A meta tensor raises if its numbers are asked for."""
    model = tiny.save(tmp_path, "qwen3", head_dim=16).to("meta")
    model.set_attn_implementation(attention.NAME)
    scheduler = Scheduler(PrefixTree(100), 8, 100)
    rows = [Row([1, 2, 3], []), Row([1, 2, 4, 5], [])]
    spans = [scheduler._span(row, len(row.tokens)) for row in rows]
    logits = BatchedRunner(model, scheduler.tree).run(spans, [2, 6], [1]).logits
    tokens, confidences = sample(logits, Sampling(1, **cut), None, [0, 1, 1], [0.5] * 3, [row.tokens for row in rows])
    assert tokens.is_meta and confidences.shape == (3, 3)


def test_the_gpu_benchmark_runs_on_a_toy_model(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    monkeypatch.setattr("gpu.PROMPT_TOKENS", 16)
    monkeypatch.setattr("sys.argv", ["gpu.py", "--device", "cpu", "--shrink", "40", "--new-tokens", "2"])
    import_module("gpu").main()
    assert json.loads(capsys.readouterr().out)["2"]["times_generate"] > 0
