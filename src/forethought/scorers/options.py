"""From the setting `verifier` to a scorer."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import WrapValidator

from forethought.errors import InputError
from forethought.model import ModelInfo
from forethought.scorers.function import FunctionScorer
from forethought.scorers.scorer import Scorer
from forethought.scorers.verifier import Verifier
from forethought.settings import Options, Settings, Trait, setting
from forethought.settings.declaring import Positive, Text
from forethought.usercode import is_plugin, load_object, source_id

FORMS = "FILE.py:function, tests:FILE.py, judge, judge:MODEL, reward:MODEL or a probe's FILE.json"


class NamedFunction(str):
    """A function that was given in Python. Wherever settings are shown or stored, it is its name."""

    __slots__ = ("function",)
    function: Callable[[str, str], Any]


def _or_function(value: Any, as_text: Callable[[Any], str]) -> str:
    if not callable(value):
        return value if isinstance(value, NamedFunction) else as_text(value)
    named = NamedFunction(getattr(value, "__name__", type(value).__name__))
    named.function = value
    return named


class VerifierOptions(Options):
    title, place = "Verifier", 30
    advice = "A verifier scores the branches of a vote, or the steps of a tree. Name one with --verifier."

    verifier: Annotated[Text, WrapValidator(_or_function)] | None = setting(
        None, f"What scores each reply: {FORMS}.", Trait.PER_STEP
    )
    verifier_timeout: Positive = setting(
        30.0, "Seconds that your function or your tests may take over one reply.", Trait.INCIDENTAL
    )

    @classmethod
    def honoured(cls, settings: Settings) -> set[str]:
        return cls.names() if settings[cls].verifier else set()


def verifier_for(settings: Settings, info: ModelInfo, prompt_id: str | None = None) -> Verifier | None:
    """`info` and `prompt_id` are of the model and the prompt whose replies it will score."""
    spec = settings[VerifierOptions].verifier
    return Verifier(_scorer(spec, settings, info, prompt_id)) if spec else None


def _scorer(spec: str, settings: Settings, info: ModelInfo, prompt_id: str | None) -> Scorer:
    timeout = settings[VerifierOptions].verifier_timeout
    if isinstance(spec, NamedFunction):
        return FunctionScorer(str(spec), spec.function, timeout)
    if not is_plugin(spec):
        raise InputError(f"Unknown verifier {spec!r}. Give {FORMS}.")
    function: Any = load_object(spec, "verifier")
    return FunctionScorer(Path(spec).name, function, timeout, f"{source_id(spec)}:{spec.rpartition('.py')[2]}")
