"""From the setting `verifier` to a scorer."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from forethought.errors import InputError
from forethought.model import ModelInfo
from forethought.scorers.function import FunctionScorer
from forethought.scorers.judge import JudgeScorer
from forethought.scorers.programs import TestsScorer
from forethought.scorers.reward import RewardScorer
from forethought.scorers.scorer import Scorer
from forethought.scorers.verifier import Verifier
from forethought.settings import ModelOptions, Options, Settings, Trait, setting
from forethought.settings.declaring import Text
from forethought.usercode import is_plugin, spec_of

FORMS = "FILE.py:function, tests:FILE.py, judge, judge:MODEL, reward:MODEL, or a probe's FILE.json"


class VerifierOptions(Options):
    title, place = "Verifier", 30
    advice = "A verifier scores the branches of a vote, or the steps of a tree."

    verifier: Annotated[Text, BeforeValidator(spec_of)] | None = setting(
        None, f"What scores each reply: {FORMS}.", Trait.PER_STEP
    )

    @property
    def is_probe(self) -> bool:
        return (self.verifier or "").lower().endswith(".json")

    @classmethod
    def honoured(cls, settings: Settings) -> set[str]:
        """With the settings of the sandbox, where tests run in it."""
        runs_tests = (settings[cls].verifier or "").lower().startswith("tests:")
        return cls.names() | ({"sandbox", "program_timeout"} if runs_tests else set())


def verifier_for(settings: Settings, info: ModelInfo, prompt_id: str | None = None) -> Verifier | None:
    """`info` and `prompt_id` are of the model and the prompt whose replies it will score."""
    spec = settings[VerifierOptions].verifier
    return Verifier(_scorer(spec, settings, info, prompt_id)) if spec else None


def _scorer(spec: str, settings: Settings, info: ModelInfo, prompt_id: str | None) -> Scorer:
    form, _, named = spec.partition(":")
    match form.lower(), named:
        case "judge", _:
            return JudgeScorer(settings.changed(model=named) if named else None)
        case "reward", model if model:
            return RewardScorer(model, settings[ModelOptions].device)
        case "tests", file if file:
            values = settings.to_dict()
            return TestsScorer(Path(file), values["sandbox"], values["program_timeout"])
    if settings[VerifierOptions].is_probe:
        from forethought.scorers.probe import ProbeScorer  # it imports NumPy

        return ProbeScorer(Path(spec), info, prompt_id)
    if not is_plugin(spec):
        raise InputError(f"Unknown verifier {spec!r}. Give {FORMS}.")
    return FunctionScorer(spec)
