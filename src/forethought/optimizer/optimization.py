"""`forethought.optimize`: a workflow in, its frontier out."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from forethought.budget import prices_of
from forethought.config import model_entry, name_or_model, resolve
from forethought.endpoints import lending
from forethought.errors import BudgetSpent, ForethoughtError, InputError
from forethought.files import guarded
from forethought.model import Model
from forethought.optimizer import plan
from forethought.optimizer.bench import Bench
from forethought.optimizer.discovery import find_steps, placed
from forethought.optimizer.fingerprint import fingerprint
from forethought.optimizer.journal import REPORT, open_journal
from forethought.optimizer.meter import Amount, Meter, cost_unit, require_prices
from forethought.optimizer.notes import notes
from forethought.optimizer.outputs import SearchFolder
from forethought.optimizer.plan import Data, Location, Scoring
from forethought.optimizer.reflection import Reflector
from forethought.optimizer.search import Search
from forethought.optimizer.space import Space, choice_settings
from forethought.runtime import Runtime
from forethought.settings import ModelOptions, SamplingOptions
from forethought.store import Store
from forethought.tasks import ANSWER_OPTIONS
from forethought.usercode import LOADING
from forethought.workflows.definition import ModelChoice, Workflow
from forethought.workflows.steps import settings_of
from forethought.workflows.unedited.program import Program

CONCURRENCY = 8

_SIDE_EFFECTS = (
    "The program {name} will be run many times, several at once, with all its side effects. Only its calls to a model "
    "are stored and reused. If it sends, writes or deletes anything real, stop now."
)


@dataclass(frozen=True, kw_only=True)
class Optimization:
    """How a search went. Entries are as in the JSON of `forethought optimize`."""

    status: str  # "finished", or "capped" if test is not yet scored
    frontier: Sequence[Mapping[str, Any]] = field(repr=False)  # the best on validation first; each has a "path"
    original: Mapping[str, Any] | None = field(repr=False)
    report: Path | None
    summary: Mapping[str, Any] = field(repr=False)


class Follower:
    """Shows no progress and logs the notes."""

    def note(self, words: str) -> None:
        logging.getLogger("forethought").warning(words)

    def doing(self, words: str) -> None:
        pass

    def found(self, steps: Sequence[Mapping[str, Any]]) -> None:
        """The steps of an unedited program."""
        for step in steps:
            self.note("Step {name} ({place}) calls {model}, and has {share:.0%} of the cost.".format(**step))

    def update(self, outputs: SearchFolder) -> None:
        pass


@guarded()
@lending()
def optimize(
    workflow: Workflow | Location | Callable[..., Any],
    model: Location | Model | None = None,
    *,
    models: Sequence[ModelChoice] = (),
    data: Data = None,
    data_dir: Location | None = None,
    question_column: str | None = None,
    answer_column: str | None = None,
    evaluator: str | Callable[..., Any] | None = None,
    judge: ModelChoice | None = None,
    rubric: str | None = None,
    reflect: ModelChoice | None = None,
    limit: int | None = None,
    preset: str = "light",
    trials: int | None = None,
    min_quality: float | None = None,
    max_total_tokens: int | None = None,
    max_cost: float | None = None,
    max_seconds: float | None = None,
    controls: Sequence[str] = (),
    concurrency: int = CONCURRENCY,
    output: Location | None = None,
    force: bool = False,
    _follower: Follower | None = None,
    **settings: Any,
) -> Optimization:
    """Find better and cheaper versions of a workflow, or of a function that calls a model itself.

    Arguments are named as the flags of `forethought optimize` are. The same call made again continues at the
    trial where it stopped.
    """
    if LOADING.get():
        raise InputError('This file optimises whenever it is loaded. Put that call under `if __name__ == "__main__":`.')
    plan.check_numbers(
        {"limit": limit, "trials": trials, "max_total_tokens": max_total_tokens, "concurrency": concurrency},
        {"min_quality": min_quality, "max_cost": max_cost, "max_seconds": max_seconds},
    )
    meter = Meter(Amount(max_total_tokens or math.inf, max_cost or math.inf, max_seconds or math.inf))
    follower, effort = _follower or Follower(), plan.preset_of(preset)
    name, given = name_or_model(model)
    answers = {option: settings.pop(option) for option in ANSWER_OPTIONS if option in settings}
    base = resolve(values := {**settings, "model": name})
    plan.check_settings(base)
    loaded = plan.load(workflow)
    entry = partial(_model, settings=settings, flow=loaded.workflow)
    files = {"data_dir": data_dir, "question_column": question_column, "answer_column": answer_column}
    scoring = Scoring(evaluator, entry(judge) if judge else None, rubric, answers)
    splits, evaluator_for = plan.examples_for(loaded.workflow, base.seed, data, files, scoring)
    most, flow = effort.examples, loaded.workflow
    splits = replace(splits, train=splits.train[:most], validation=splits.validation[:most], test=splits.test[:limit])
    choices = [entry(one) for one in _listed(models)]
    plain = {name.lower(): plan.control(flow, name, base) for name in _listed(controls)}
    if isinstance(flow, Program):
        follower.note(_SIDE_EFFECTS.format(name=flow.name))
        choices += [entry(base.model)] if "model" in base.given else []
        flow, base = placed(flow, values, splits.validation, max_seconds)
    marker = evaluator_for(base)
    if min_quality and marker.top and min_quality > marker.top:
        raise InputError(f"min_quality cannot be {min_quality:g}: the {marker.name} scores 0 to {marker.top}.")
    space = Space(flow, base, choices, effort.strategies)
    unsampled = base.without(SamplingOptions.names() - {"seed"})
    writer = settings_of(unsampled, entry(reflect)) if reflect else None
    helpers = [*filter(None, [marker.judge.settings if marker.judge else None, writer])]
    plan.check_deployments([base, *(settings_of(base, choice) for choice in choices), *helpers])
    if max_cost:
        require_prices([*(space.models or [base]), *helpers], "A cap in money needs prices")
    folder = Path(output or f"{flow.name}-frontier").expanduser()

    with ExitStack() as resources:
        runtime = resources.enter_context(Runtime(base, given, store=Store))
        resources.enter_context(_alone(folder))
        bench = Bench(runtime, marker, meter, "money" if prices_of(base) else "tokens", concurrency)
        steps: list[dict[str, Any]] = []
        if isinstance(flow, Program):
            follower.doing("Running the program to find its steps")
            try:
                flow, steps = find_steps(flow, loaded, bench, splits)
            except BudgetSpent:
                return _capped_at_first(flow.name, meter, follower)
            follower.found(steps)
            loaded, space = replace(loaded, workflow=flow), Space(flow, base, choices)
        infos = [(one, runtime.models(one).info) for one in [*space.models, *helpers]]
        bench.unit = cost_unit(infos[: len(space.models)])
        bench.sizes = {info.name: info.parameters for _, info in infos}
        identities: list[object] = [dict(info.identity) for _, info in infos]
        identities += bench.confirm(flow, [one for one, _ in infos], splits.validation).items()
        used = identities, [(one[ModelOptions].input_price, one[ModelOptions].output_price) for one, _ in infos]
        found = fingerprint(loaded, splits, marker, space, base, concurrency, models=used, min_quality=min_quality)
        journal = open_journal(folder, found, force)
        search = Search(flow, space, splits, bench, journal, trials or effort.trials, min_quality, base.seed)
        search.reflector = Reflector(writer, flow, bench) if writer else None
        for text in dict.fromkeys(text for _, info in infos for text in info.notes):
            follower.note(text)
        return _conduct(search, plain, SearchFolder(search, loaded, folder, steps), folder, follower)


def _capped_at_first(name: str, meter: Meter, follower: Follower) -> Optimization:
    follower.note(note := "The cap is reached before the program's steps are found. The same command continues.")
    spent = dict(meter.to_dict())
    summary: dict[str, Any] = {"status": "capped", "workflow": name, "original": None, "report": None, "ended": None}
    summary |= {"frontier": [], "controls": [], "trials": [], "notes": [note], "spent": spent, "this_command": spent}
    return Optimization(status="capped", frontier=[], original=None, report=None, summary=summary)


def _conduct(
    search: Search, controls: Mapping[str, Workflow], outputs: SearchFolder, folder: Path, follower: Follower
) -> Optimization:
    journal, meter, status = search.journal, search.bench.meter, "finished"
    before = dict(journal.spent)

    def save() -> None:
        for name, added in meter.to_dict().items():
            earlier = before.get(name, 0)
            journal.spent[name] = None if earlier is None or added is None else earlier + added
        journal.spent["estimated"] = bool(journal.spent["estimated"])
        outputs.save_journal()
        follower.update(outputs)

    search.saved, search.doing = save, follower.doing
    try:
        search.explore()
        search.test(controls)
    except BudgetSpent:
        status = "capped"
    except (KeyboardInterrupt, ForethoughtError):
        if journal.trials:
            with suppress(InputError):  # the first error is the one to report
                save()
                follower.note(f"{len(journal.trials)} trials are kept in {folder}. The same command continues.")
        raise
    report = folder / REPORT if journal.trials else None
    summary = {"status": status, **outputs.summary(), "report": str(report) if report else None}
    summary["notes"] = list(notes(search, summary))
    if journal.trials:
        save()
        outputs.write(summary | {"spent": journal.spent})
        try:
            outputs.grant()
        except OSError as error:
            summary["notes"].append(f"Your data folder is closed ({error.strerror}): points need --trust-workflow.")
    summary |= {"spent": journal.spent or dict(meter.to_dict()), "this_command": dict(meter.to_dict())}
    for text in summary["notes"]:
        follower.note(text)
    return Optimization(
        status=status, frontier=summary["frontier"], original=summary["original"], report=report, summary=summary
    )


def _model(choice: ModelChoice, settings: Mapping[str, Any], flow: Workflow) -> dict[str, Any]:
    """A model's settings, from its name, its entry in the settings file, or a dictionary."""
    if not isinstance(choice, str):
        return choice_settings(choice, "model")
    own = choice_settings(model_entry(settings, choice), "model")
    if isinstance(flow, Program) and not (own.get("base_url") or own.get("backend")):  # it is on the program's server
        return {name: value for name, value in own.items() if value is not None}
    return own


def _listed(values: Sequence[Any]) -> Sequence[Any]:
    return [values] if isinstance(values, str | Mapping) else values


@contextmanager
def _alone(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except TimeoutError:
        raise InputError(f"Another search is running in {folder}. Wait for it, or choose another --output.") from None
    except OSError as error:
        raise InputError(f"Cannot use {folder} as a folder: {error.strerror}. Choose another --output.") from None
    try:
        yield
    finally:
        lock.release()
