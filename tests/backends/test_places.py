"""A checkpoint's folder is another model as soon as a file that matters changes."""

import hashlib
import os
import shutil

import pytest

from forethought.backends import places
from forethought.backends.places import fingerprint
from forethought.errors import InputError
from forethought.files import Output, guarded

FILES = ["config.json", "merges.txt", "model.safetensors", "tokenizer.tiktoken", "additional_chat_templates/a.jinja"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(places, "user_cache_path", lambda name: tmp_path / "cache")
    (tmp_path / "model" / "additional_chat_templates").mkdir(parents=True)
    for name in FILES:
        (tmp_path / "model" / name).write_text("one")
    return tmp_path / "model"


def listing(folder):
    """The revision under which stores already hold a folder's samples."""
    stats = [(name, (folder / name).stat()) for name in ("config.json", "model.safetensors")]
    state = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    return hashlib.sha256(repr((str(folder.resolve()), state)).encode()).hexdigest()[:40]


def rewrite(path, text):
    """With its times put back, which leaves only the change time to tell."""
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text(text)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("name", FILES)
def test_a_change_of_the_same_size_and_time_is_noticed_and_can_be_undone(folder, name):
    assert fingerprint(folder)[0] == listing(folder)
    rewrite(folder / name, "two")
    assert fingerprint(folder)[0] != listing(folder)
    rewrite(folder / name, "one")
    assert fingerprint(folder)[0] == listing(folder)


def test_a_folder_that_may_have_changed_before_it_was_first_read_is_known_by_its_contents(folder, tmp_path):
    for name in FILES:
        os.utime(folder / name, (10**9, 10**9))
    revision, contents = fingerprint(folder)
    assert revision == contents == fingerprint(shutil.copytree(folder, tmp_path / "copy"))[0]


def test_an_unchanged_folder_is_not_read_again(folder, monkeypatch):
    first = fingerprint(folder)
    (folder / "README.md").write_text("Notes")
    monkeypatch.delattr(places, "_read")
    assert fingerprint(folder) == first


def test_a_cache_that_is_damaged_or_cannot_be_written_changes_nothing(folder, tmp_path):
    first = fingerprint(folder)
    next((tmp_path / "cache").rglob("*.json")).write_text("{")
    assert fingerprint(folder) == first
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    assert fingerprint(folder) == first


def test_an_output_cannot_replace_the_weights(folder):
    fingerprint(folder)
    with pytest.raises(InputError), guarded():
        fingerprint(folder)
        Output(folder / "model.safetensors").write("results")
    assert (folder / "model.safetensors").read_text() == "one"
