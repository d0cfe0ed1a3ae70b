"""A journal as figures with their intervals, and as saved points."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from forethought.optimizer.bench import ScoredExample
from forethought.optimizer.frontier import means, scores, unscored
from forethought.report.statistics import mean_interval, tango, wilson
from forethought.settings import Settings, Trait, consent, layered, named
from forethought.workflows.definition import Step
from forethought.workflows.loading import SHIPPED, Loaded
from forethought.workflows.saved import OF_A_MODEL, Figures, SavedWorkflow, Setup, as_json, portable, public
from forethought.workflows.unedited.program import Program


def figures(measures: Sequence[ScoredExample], binary: bool, top: float | None) -> dict[str, Any]:
    """Means with 95% intervals: Wilson's where every score is 0 or 1, and otherwise Student's, cut to the scale."""
    point, scored = means(measures), scores(measures)
    interval = wilson(sum(scored), len(scored)) if binary else mean_interval(scored)
    return {
        "examples": len(measures),
        "unscored": unscored(measures),
        "failed": sum(measure.error is not None for measure in measures),
        "first_error": next((measure.error for measure in measures if measure.error), None),
        "quality": point.quality,
        "quality_interval": interval and (max(interval[0], 0), min(interval[1], top or math.inf)),
        "cost": point.cost,
        "cost_interval": mean_interval([measure.cost for measure in measures]),
        "latency": point.latency,
        "latency_interval": mean_interval([measure.latency for measure in measures]),
        "tokens": fmean(measure.tokens for measure in measures),
        "judge_tokens": fmean(measure.judge_tokens for measure in measures),
    }


def versus(measures: Sequence[ScoredExample], original: Sequence[ScoredExample], binary: bool) -> dict[str, Any]:
    """Paired by example. A difference whose interval holds 0 is within noise."""
    gains = [a - b for a, b in zip(scores(measures), scores(original), strict=True)]
    interval = tango(gains.count(1), gains.count(-1), len(gains)) if binary else mean_interval(gains)
    low, high = interval or (0, 0)
    ours, theirs = means(measures), means(original)
    return {
        "gain": fmean(gains),
        "gain_interval": interval,
        "verdict": "better" if low > 0 else "worse" if high < 0 else "within noise",
        "cost_ratio": ours.cost / theirs.cost if theirs.cost else None,
        "latency_ratio": ours.latency / theirs.latency if theirs.latency else None,
    }


def point_of(
    loaded: Loaded,
    base: Settings,
    setups: Mapping[str, Setup],
    folder: Path,
    unit: str,
    measured: Mapping[str, Sequence[ScoredExample]],
) -> SavedWorkflow:
    """With no password in it, and nothing that is only true of this machine."""
    given = as_json(base, base.given.keys() - named(Trait.PER_STEP) - named(Trait.MACHINE))
    shared = {"model": base.model} | {name: value for name, value in given.items() if portable(name, value)}
    main = {name: value for name, value in shared.items() if name in OF_A_MODEL}
    # The main model is loaded whenever the point is used, so it should be one that some step runs on.
    used = [layered(main, setup.settings) for setup in setups.values() if not setup.skip]
    if used and all(settings["model"] != base.model for settings in used):
        shared = layered(shared, {name: value for name, value in used[-1].items() if name in OF_A_MODEL})

    def placed(setup: Setup) -> Setup:
        """A step on another model than the main one says where that is."""
        if setup.skip:
            return setup
        settings = public(layered(main, setup.settings))
        if all(settings.get(name) == public(shared).get(name) for name in OF_A_MODEL):
            settings = {name: value for name, value in settings.items() if name not in OF_A_MODEL}
        else:
            settings = {"base_url": None} | settings
        return setup.model_copy(update={"settings": settings})

    def as_written(step: Step, setup: Setup) -> Setup:
        return placed(step.original).model_copy(update={"instruction": setup.instruction and step.wording})

    return SavedWorkflow(
        workflow=_source(loaded, folder),
        sha256=consent.digest(loaded.content) if loaded.code else None,
        cost_unit=unit,
        measured={split: _rounded(measures) for split, measures in measured.items() if measures},
        settings=public(shared),
        steps={name: placed(setup) for name, setup in setups.items()},
        original={name: as_written(loaded.workflow.steps[name], setup) for name, setup in setups.items()},
        program=loaded.workflow.saved if isinstance(loaded.workflow, Program) else None,
    )


def _source(loaded: Loaded, folder: Path) -> str:
    name = loaded.workflow.name
    if loaded.code:
        return Path(os.path.relpath(loaded.code, folder.resolve())).as_posix()
    return name if SHIPPED.get(name) is loaded.workflow else f"{name} (no file)"


def _rounded(measures: Sequence[ScoredExample]) -> Figures:
    return Figures(examples=len(measures), **{name: float(f"{x:.4g}") for name, x in means(measures)._asdict().items()})
