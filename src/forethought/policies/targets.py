"""A cascade's calibration: what each threshold gave on recordings, from which a target picks one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from forethought.errors import InputError
from forethought.policies.predictors import PlainData
from forethought.settings.documents import read_bytes

_WRITE = "`forethought replay CHEAP --escalate-to LARGE --output FILE.json` writes one."


class CascadeSetting(PlainData):
    settle_threshold: float = Field(gt=0.5, lt=1)
    accuracy: float
    escalated_share: float


class CascadeCalibration(PlainData):
    format: Literal["forethought-cascade"] = "forethought-cascade"
    format_version: Literal[1] = 1
    cheap: str | None = None  # the models, where the recordings name them
    main: str | None = None
    draw: str  # of the cheap model
    problems: int
    settings: Sequence[CascadeSetting] = Field(min_length=1)

    def threshold_for(self, accuracy: float | None, escalated: float | None) -> float:
        """The cheapest setting that reaches `accuracy`, or else the most accurate. It escalates `escalated` at most."""
        affordable = [each for each in self.settings if escalated is None or each.escalated_share <= escalated]
        if not affordable:
            least = min(each.escalated_share for each in self.settings)
            raise InputError(f"No calibrated setting escalates less than {least:.3f}. Raise max_escalated.")
        best = max(affordable, key=lambda each: (each.accuracy, -each.escalated_share))
        if accuracy is None:
            return best.settle_threshold
        if best.accuracy < accuracy:
            within = "" if escalated is None else f" within max_escalated {escalated:g}"
            raise InputError(f"The best calibrated accuracy{within} is {best.accuracy:.3f}. Lower target_accuracy.")
        enough = (each for each in affordable if each.accuracy >= accuracy)
        return min(enough, key=lambda each: each.escalated_share).settle_threshold


def read_cascade_calibration(path: Path) -> CascadeCalibration:
    try:
        return CascadeCalibration.model_validate_json(read_bytes(path, "cascade's calibration", 2**20))
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("format_version",):
            raise InputError(f"{path} is from a later Forethought. Upgrade it.") from None
        raise InputError(f"{path} is not a cascade's calibration. {_WRITE}") from None
