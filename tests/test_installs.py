"""The slim install: what it declares, and what it says when asked for more."""

import sys
import tomllib
from importlib import import_module

import pytest

from forethought import extras
from forethought.backends import open_model
from forethought.errors import InputError
from forethought.settings import ModelOptions
from tests.support import ROOT


def test_the_slim_install_is_the_full_one_without_the_large_libraries():
    full, slim = (tomllib.loads((ROOT / folder / "pyproject.toml").read_text()) for folder in (".", "slim"))
    assert set(slim["project"]["dependencies"]) < set(full["project"]["dependencies"])
    left_out = {line.split(">")[0] for line in {*full["project"]["dependencies"]} - {*slim["project"]["dependencies"]}}
    local = {"accelerate", "llguidance", "torch", "transformers"}
    assert left_out - local == {
        "datasets",
        "huggingface-hub",
        "matplotlib",
        "pandas",
        "pyarrow",
        "scikit-learn",
        "scipy",
    }
    for name in ("version", "requires-python", "scripts"):
        assert slim["project"][name] == full["project"][name]
    assert slim["tool"]["setuptools"]["package-data"] == full["tool"]["setuptools"]["package-data"]


def test_what_needs_the_full_install_names_its_command(monkeypatch):
    for library in ("torch", "matplotlib"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=r"pip install \..*--base-url"):
        open_model(ModelOptions())
    with pytest.raises(ModuleNotFoundError) as caught:
        import_module("matplotlib")
    assert "pip install ." in str(extras.explain(caught.value))
