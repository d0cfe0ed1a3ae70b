"""The models. Each backend is imported only when it is chosen, so remote work never imports torch."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from forethought.extras import require_local
from forethought.model import Model
from forethought.settings import ModelOptions, Settings


class Models:
    """The main model, and any others that a strategy turns to. Each is opened when it is first asked for."""

    def __init__(self, settings: ModelOptions, main: Model | None = None) -> None:
        self.main = main or open_model(settings)
        self._open = {settings.key: self.main}

    def __call__(self, settings: Settings) -> Model:
        if (key := settings[ModelOptions].key) not in self._open:
            self._open[key] = self._make(settings[ModelOptions])
        return self._open[key]

    async def aclose(self) -> None:
        while self._open:
            await self._open.popitem()[1].aclose()

    def close(self) -> None:
        """Give back what outlasts the models. It comes after `aclose`."""

    def _make(self, settings: ModelOptions) -> Model:
        return open_model(settings)


def open_model(settings: ModelOptions) -> Model:
    if settings.runs_on == "http":
        from forethought.backends.http import HttpModel

        return HttpModel(settings)
    require_local()
    from forethought.backends.places import locate

    place = locate(settings.model)  # a wrong name should not wait seconds for torch to be imported
    with _without_collecting():
        if settings.backend == "vllm":
            from forethought.backends.vllm import VllmModel

            return VllmModel(settings, place)
        from forethought.backends.local import LocalModel

        return LocalModel(settings, place)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Importing torch and transformers makes a million lasting objects, which the collector would search many times."""
    if not gc.isenabled() or gc.get_freeze_count():  # the program has its own plan
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # the two move every object to the oldest generation, without a search
        gc.enable()
