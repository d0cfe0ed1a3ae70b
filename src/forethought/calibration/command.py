"""`forethought.calibrate`: how well signals predict success, and the allocator that follows from them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from forethought.calibration.fitting import Recipe
from forethought.calibration.join import Finder
from forethought.calibration.study import Calibration, Design
from forethought.errors import InputError
from forethought.evaluation.export import TableFile
from forethought.evaluation.progress import Reporter
from forethought.files import Location, Output, check_outputs, guarded, listed, several
from forethought.policies.allocation import load_allocator
from forethought.policies.features import load_signals
from forethought.report.typed import Bounds, Typed
from forethought.store import Store
from forethought.tasks import AnswerSpec
from forethought.usercode import specs_of


class Measure(Typed):
    value: float | None
    interval: Bounds | None


class SignalScore(Typed):
    name: str
    auroc: Measure
    spearman_success: Measure
    spearman_needed: Measure


class FeatureScore(Typed):
    name: str
    auroc_added: Measure  # held out: the fit with every feature, less the fit without this one
    auroc_over_length: Measure  # the fit on it and the question's length, less that on the length alone


class AllocatorScore(Typed):
    name: str
    auroc: Measure
    auroc_over_length: Measure
    brier: Measure | None
    mean_branches: float
    accuracy: Measure
    gain_over_fixed: Measure


class CalibrationReport(Typed):
    model: str | None
    method: str
    problems: int
    branches: int
    success_rate: float
    signals: list[SignalScore] = Field(repr=False)
    features: list[FeatureScore] = Field(repr=False)
    allocators: list[AllocatorScore] = Field(repr=False)
    results: list[dict[str, Any]] = Field(repr=False)  # a row for each problem
    notes: list[str]
    files: list[str]


@guarded()
def calibrate(
    sources: Location | Sequence[Location],
    *,
    test: Location | Sequence[Location] = (),
    model: str | None = None,
    branches: int | None = None,
    signals: str | Sequence[str] = (),
    signal: Any = (),
    features: str | Sequence[str] = (),
    method: str = "linear",
    feature: str | None = None,
    risk: float | None = None,
    shrinkage: float | None = None,
    mean_branches: float | None = None,
    allocator: Location | Sequence[Location] = (),
    folds: int = 5,
    seed: int = 0,
    output: Location | None = None,
    table: Location | None = None,
    figures: Location | None = None,
    formats: str | Sequence[str] = (),
    kind: str | None = None,
    key: Any = None,
    tolerance: float | None = None,
    grader: Any = None,
    store: Location | None = None,
    reporter: Reporter | None = None,
) -> CalibrationReport:
    """Join signals with a fixed vote, compare allocators on held-out problems, and save one.

    A source is a task with a stored vote, a stored run or a pool file. The options are the command's flags.
    """
    bound = {name: value for name, value in (("risk", risk), ("shrinkage", shrinkage)) if value is not None}
    if bound and mean_branches is not None:
        raise InputError("--mean-branches takes the place of Hoeffding's bound. Drop it, or --risk and --shrinkage.")
    if formats and not figures:
        raise InputError("--format is the format of the figures. Name a folder for them with --figures.")
    if output and Path(output).suffix.lower() != ".json":
        raise InputError("--output saves the allocator, so its name must end in .json. --table writes the join.")
    if not listed(sources):
        raise InputError("There is nothing to calibrate on. Give a task with a stored vote, a run or a pool file.")
    recipe = Recipe(feature=feature, features=tuple(listed(features)), mean_branches=mean_branches, seed=seed, **bound)
    others = {spec: load_allocator(spec) for spec in several(allocator)}
    plan = Design(method.lower(), recipe, branches, folds, others)
    saved, joined = Output(output) if output else None, TableFile(Path(table)) if table else None
    pictures = []
    if figures:
        from forethought.calibration.figures import figure_files, write_figures

        pictures = figure_files(Path(figures), [name.lower() for name in several(formats) or ["png"]])
    own = load_signals(map(str, specs_of(signal)))
    spec = AnswerSpec(kind=kind, key=key, tolerance=tolerance, grader=grader)
    notes: list[str] = []

    def tell(text: str) -> None:
        (reporter or Reporter()).note(text)
        notes.append(text)

    with Store(Path(store) if store else None, create=False) as opened:
        finder = Finder(opened, tell, model, branches, several(signals), own, spec)
        training, reported = finder.join(listed(sources)), finder.join(listed(test)) if test else None
    check_outputs()
    study = Calibration(training, reported, plan, tell)
    result = study.to_dict()
    if saved:
        saved.write(study.fit().model_dump_json() + "\n")
    if joined:
        joined.write_rows(result["results"])
    if pictures:
        write_figures(result, pictures)
    written = [str(file.path) for file in (saved, joined, *pictures) if file]
    return CalibrationReport(**result, notes=notes, files=written)
