"""The models. Each backend is imported only when it is chosen, so remote work never imports torch."""

from forethought.model import Model
from forethought.settings import Settings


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
