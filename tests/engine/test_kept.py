"""A second start reads the weights that the first one packed."""

import resource

import pytest
import torch
from filelock import FileLock

from forethought.engine import kept, linear, native
from forethought.errors import InputError
from tests.engine import tiny
from tests.engine.tiny import one_thread  # noqa: F401


@pytest.fixture
def files(kernels, tmp_path, monkeypatch):
    """Lists the kept files."""
    monkeypatch.setattr(kept, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr(kept, "LEAST_BYTES", 0)
    monkeypatch.setattr(linear, "uses_native", lambda dtype, int8: True)  # also where there is AMX
    tiny.save(tmp_path / "model", dtype=torch.bfloat16, tie_word_embeddings=True, attention_bias=True)
    return lambda: sorted((tmp_path / "cache").glob("weights/*.packed"))


def written(folder, precision="full"):
    model = tiny.local(folder / "model", precision=precision)
    return tiny.finish(model, tiny.add(model, tiny.random_tokens(10), tiny.endless(10)))


@pytest.mark.parametrize("precision", ["full", "int8"])
def test_a_second_start_packs_nothing_and_writes_the_same(files, tmp_path, monkeypatch, precision):
    first = written(tmp_path, precision)
    monkeypatch.delattr(native, "pack")
    assert written(tmp_path, precision) == first


def test_other_weights_of_the_same_shape_are_packed_anew(files, tmp_path):
    first = written(tmp_path)
    tiny.save(
        tmp_path / "model", dtype=torch.bfloat16, tie_word_embeddings=True, attention_bias=True, initializer_range=1.0
    )
    assert written(tmp_path) != first
    assert len(files()) == 2


def test_weights_that_change_before_they_are_read_are_refused_and_not_kept(files, tmp_path):
    model = tiny.local(tmp_path / "model")
    tiny.save(
        tmp_path / "model", dtype=torch.bfloat16, tie_word_embeddings=True, attention_bias=True, initializer_range=1.0
    )
    with pytest.raises(InputError, match="changed since it was opened"):
        model.load()
    assert not files()


def test_a_disk_that_fills_up_or_a_second_writer_costs_only_the_keeping(files, tmp_path):
    limits, folder = resource.getrlimit(resource.RLIMIT_FSIZE), tmp_path / "cache" / "weights"
    store, block = kept.KeptWeights("any", [2**20]), torch.ones(2**20, dtype=torch.int32)
    resource.setrlimit(resource.RLIMIT_FSIZE, (block.nbytes // 2, limits[1]))
    try:
        store.write([block])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with FileLock(folder / "lock"):
        store.write([block])
    assert {path.name for path in folder.iterdir()} <= {"lock"}
    store.write([block])
    assert torch.equal(store.read()[0], block)


def test_a_file_that_was_cut_short_is_replaced(files, tmp_path):
    first, (path,) = written(tmp_path), files()
    whole = path.read_bytes()
    path.write_bytes(whole[:1000])
    assert written(tmp_path) == first
    assert path.read_bytes() == whole


def test_the_oldest_file_makes_room_under_the_limit(files, tmp_path, monkeypatch):
    written(tmp_path, "int8")
    (old,) = files()
    monkeypatch.setenv(kept.LIMIT, str(old.stat().st_size / 2**30))
    written(tmp_path, "full")  # a tiny model's int8 is padded, and so is the larger
    assert len(files()) == 1
    assert not old.exists()


def test_nothing_is_kept_at_a_limit_of_zero_or_where_nothing_can_be_written(files, tmp_path, monkeypatch):
    monkeypatch.setenv(kept.LIMIT, "0")
    first = written(tmp_path)
    assert not (tmp_path / "cache").exists()
    monkeypatch.delenv(kept.LIMIT)
    (tmp_path / "cache").write_text("not a folder")
    assert written(tmp_path) == first


def test_a_limit_that_is_no_number_is_refused_by_name(files, tmp_path, monkeypatch):
    monkeypatch.setenv(kept.LIMIT, "plenty")
    with pytest.raises(InputError, match=kept.LIMIT):
        written(tmp_path)
