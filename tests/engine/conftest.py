import shutil
import sys

import pytest

from forethought.engine import native
from tests.engine import tiny


@pytest.fixture(scope="session")
def kernels():
    if not native.instructions:
        pytest.skip("the kernels need AVX2")
    if not (sys.platform == "linux" and shutil.which("gcc")):
        pytest.skip("there is no compiler to build the kernels")
    assert native.kernels, "the kernels did not build: run `pip install -v -e .` to see why"


@pytest.fixture(scope="module", params=list(native.supported()))
def each_build(kernels, request):
    """Every way in which this CPU can run the kernels, and not only the best."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "instructions", native.supported()[request.param])
        patch.setattr(native, "kernels", native.load(native.instructions))
        yield


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A tiny model's folder, and transformers' own instance of it."""
    folder = tmp_path_factory.mktemp("llama")
    return folder, tiny.save(folder)
