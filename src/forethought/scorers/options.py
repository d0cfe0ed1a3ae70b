"""From the setting `verifier` to a scorer."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from forethought.errors import InputError
from forethought.model import ModelInfo
from forethought.policies.allocation import SignalOptions
from forethought.policies.calibrated import CalibrationOptions, read_calibration
from forethought.policies.catalogue import policy_for
from forethought.policies.fitted import question_id
from forethought.policies.scored import SCORED, Probed
from forethought.scorers.function import FunctionScorer
from forethought.scorers.judge import JudgeScorer
from forethought.scorers.programs import TestsScorer
from forethought.scorers.reward import RewardScorer
from forethought.scorers.scorer import Scorer
from forethought.scorers.verifier import Verifier
from forethought.settings import ModelOptions, Options, Settings, Trait, setting
from forethought.settings.declaring import Text
from forethought.settings.groups import DEFAULT_MODEL, Price
from forethought.usercode import is_plugin, spec_of

FORMS = "FILE.py:function, tests:FILE.py, judge, judge:MODEL, reward:MODEL, or a probe's FILE.json"
# With any of these a vote is not the one on which the shipped probe was measured.
_TUNED = SignalOptions.names() | {"allocate_only", "default_branches"}


class VerifierOptions(Options):
    title, place = "Verifier", 30
    advice = "A verifier scores the branches of a vote, or the steps of a tree."

    verifier: Annotated[Text, BeforeValidator(spec_of)] | None = setting(
        None, f"What scores each reply: {FORMS}.", Trait.PER_STEP
    )
    judge_input_price: Price | None = setting(None, "The input_price of judge:MODEL.", Trait.INCIDENTAL)
    judge_output_price: Price | None = setting(None, "Its output_price.", Trait.INCIDENTAL)

    @property
    def probe(self) -> Path | None:
        """The file, where the verifier is a probe."""
        return Path(self.verifier).expanduser() if self.verifier and self.verifier.lower().endswith(".json") else None

    @model_validator(mode="after")
    def _both_prices(self) -> Self:
        if (self.judge_input_price is None) != (self.judge_output_price is None):
            raise ValueError("judge_input_price and judge_output_price go together. Give both, even if one is 0")
        return self

    @classmethod
    def honoured(cls, settings: Settings) -> set[str]:
        """With the settings of the sandbox where tests run in it, and the prices where another model judges."""
        form, _, named = (settings[cls].verifier or "").lower().partition(":")
        more = {"tests": {"sandbox", "program_timeout"}, "judge": cls.names()}
        return {"verifier", *more.get(named and form, ())}


def verifier_for(settings: Settings, info: ModelInfo, prompt_id: str | None = None) -> Verifier | None:
    """`info` and `prompt_id` are of the model and the prompt whose replies it will score."""
    spec = settings[VerifierOptions].verifier
    return Verifier(_scorer(spec, settings, info, prompt_id)) if spec else None


def shipped_verifier(settings: Settings, info: ModelInfo, prompt_id: str) -> Verifier | None:
    """Our probe, for an adaptive vote on its model and prompt. A calibration that was made without it turns it off."""
    if info.name != DEFAULT_MODEL or settings.chosen.keys() & _TUNED:
        return None
    if not isinstance(policy_for(settings, default=Probed.name), SCORED):
        return None
    from forethought.scorers.probe import ShippedProbe

    with suppress(InputError):  # another prompt, revision or backend
        probe, calibration = ShippedProbe(info, prompt_id), settings[CalibrationOptions].calibration
        if not calibration or read_calibration(calibration).verifier == probe.id:
            return Verifier(probe)
    return None


def refuse_probed(settings: Settings, questions: Iterable[str]) -> None:
    """Refuse to score a probe on the problems that it was fitted on. Its model need not be open."""
    if path := settings[VerifierOptions].probe:
        from forethought.scorers.probe import read_probe

        fitted_on = set(read_probe(path).fitted_on)
        if seen := sum(question_id(question) in fitted_on for question in questions):
            raise InputError(
                f"The verifier {path.name} was fitted on {seen:,} of these problems, so a score on them would "
                "flatter it. Evaluate on others, or take the cross-validated figures of `forethought probe`."
            )


def _scorer(spec: str, settings: Settings, info: ModelInfo, prompt_id: str | None) -> Scorer:
    form, _, named = spec.partition(":")
    match form.lower(), named:
        case "judge", _:
            own = settings[VerifierOptions]
            prices = {"input_price": own.judge_input_price, "output_price": own.judge_output_price}
            given = {name: price for name, price in prices.items() if price is not None}
            return JudgeScorer(settings.changed(model=named).changed(**given) if named else None)
        case "reward", model if model:
            return RewardScorer(model, settings[ModelOptions].device)
        case "tests", file if file:
            values = settings.to_dict()
            return TestsScorer(Path(file), values["sandbox"], values["program_timeout"])
    if probe := settings[VerifierOptions].probe:
        from forethought.scorers.probe import ProbeScorer  # it imports NumPy

        return ProbeScorer(probe, info, prompt_id)
    if not is_plugin(spec):
        raise InputError(f"Unknown verifier {spec!r}. Give {FORMS}.")
    return FunctionScorer(spec)
