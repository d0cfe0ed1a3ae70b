import pytest

from forethought.engine import native
from tests.engine import tiny


@pytest.fixture(scope="session")
def kernels():
    if not native.SUITS_CPU:
        pytest.skip("the kernels need AVX-512 with BF16 and VNNI")
    if not native.kernels:
        pytest.skip("the kernels are not built")


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A tiny model's folder, and transformers' own instance of it."""
    folder = tmp_path_factory.mktemp("llama")
    return folder, tiny.save(folder)
