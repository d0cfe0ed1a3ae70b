"""The models. Each backend is imported only when it is chosen, so remote work never imports torch."""

from forethought.model import Model
from forethought.settings import MODEL_SETTINGS, Settings


class Models:
    """The main model, and any others that a strategy turns to. Each is opened when it is first asked for."""

    def __init__(self, settings: Settings, main: Model | None = None) -> None:
        self.main = main or open_model(settings)
        self._open = {_key(settings): self.main}

    def __call__(self, settings: Settings) -> Model:
        if (key := _key(settings)) not in self._open:
            self._open[key] = self._make(settings)
        return self._open[key]

    async def aclose(self) -> None:
        for model in self._open.values():
            await model.aclose()

    def _make(self, settings: Settings) -> Model:
        return open_model(settings)


def _key(settings: Settings) -> tuple[object, ...]:
    return tuple(getattr(settings, name) for name in MODEL_SETTINGS)


def open_model(settings: Settings) -> Model:
    if settings.backend == "http" or settings.base_url:
        from forethought.backends.http import HttpModel

        return HttpModel(settings)
    from forethought.backends.chat import locate

    locate(settings.model)  # a wrong name should not wait seconds for torch to be imported
    if settings.backend == "vllm":
        from forethought.backends.vllm import VllmModel

        return VllmModel(settings)
    from forethought.backends.local import LocalModel

    return LocalModel(settings)
