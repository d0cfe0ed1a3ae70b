import signal

import pytest
from huggingface_hub import constants
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# Or Hypothesis would also draw on the literals of whichever modules earlier tests have imported, which no seed fixes.
providers.is_local_module_file = lambda path: False

# A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def _private_surroundings(tmp_path_factory):
    """No test touches the user's own store or cache, but for downloaded models, or sees the user's keys."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FORETHOUGHT_STORE", str(tmp_path_factory.mktemp("data") / "store.sqlite"))
        patch.setenv("HF_HOME", constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "DEEPSEEK_API_KEY", "OPENROUTER_API_KEY"):
            patch.delenv(name, raising=False)
        yield
