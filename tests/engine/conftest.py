import shutil
import sys

import pytest

from forethought.engine import native
from tests.engine import tiny


@pytest.fixture(scope="session")
def kernels():
    if not native.BUILD:
        pytest.skip("the kernels need AVX2")
    if not (sys.platform == "linux" and shutil.which("gcc")):
        pytest.skip("there is no compiler to build the kernels")
    assert native.kernels, "the kernels did not build: run `pip install -v -e .` to see why"


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A tiny model's folder, and transformers' own instance of it."""
    folder = tmp_path_factory.mktemp("llama")
    return folder, tiny.save(folder)
