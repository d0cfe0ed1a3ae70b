"""`forethought.sweep`: branch counts × strategies × policies × tasks × seeds, over one store."""

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field

from forethought.config import resolve
from forethought.errors import InputError
from forethought.evaluation.batch import Batch
from forethought.evaluation.experiment import Experiment, on_task
from forethought.evaluation.export import as_text, inert
from forethought.evaluation.lab import Lab
from forethought.evaluation.summary import Data, RunOverview, outcome_overview
from forethought.files import Location, Output, check_outputs, guarded, listed
from forethought.model import Model
from forethought.policies.dials import expand, families
from forethought.report.metrics import compare
from forethought.report.study import names_of_runs
from forethought.report.typed import Paired, Typed
from forethought.settings import Settings
from forethought.settings.groups import is_path
from forethought.strategies import check_settings, strategy_name

COUNTS = {"vote": "branches", "adaptive": "max_branches"}  # what a count sets
_FIGURES = ("total", "accuracy", "mean_branches", "mean_tokens")


class SweptRun(RunOverview):
    name: str  # what tells it from the others
    versus_first: Paired | None  # the first run of the same task and seed


class Sweep(Typed):
    """A dry run has an `estimate`, and no runs."""

    runs: list[SweptRun] = Field(default_factory=list)
    estimate: dict[str, Any] | None = None


@guarded()
def sweep(
    tasks: Location | Sequence[Location],
    model: Location | Model | None = None,
    *,
    branches: int | Sequence[int] | str = (),
    strategies: Location | Sequence[Location] = (),
    policy: Any = None,
    seeds: int | Sequence[int] | str = (),
    limit: int | None = None,
    output: Location | None = None,
    plot: Location | None = None,
    **settings: Any,
) -> Sweep:
    """Run every combination, sharing samples. Settings are named as the command's flags are.

    A policy is a name, `FILE.py:name:k=4` or a function, or a list of those. `k=2,3,4` runs it at each value.
    """
    names = listed(strategies) + listed(settings.pop("strategy", None))
    numbers = _numbers(branches, "branches"), _numbers(seeds, "seeds") + _numbers(settings.pop("seed", ()), "seed")
    batch = Batch.of(model, limit=limit, **settings)
    policies = expand(policy)
    base = resolve({**batch.settings, "policy": policies[0] if policies else None}, any_strategy=True)
    cells = grid(batch.settings, names, *numbers, policies)
    table, picture = _outputs(output, plot)
    if not (loaded := [batch.load(task, cells) for task in listed(tasks)]):
        raise InputError("There is nothing to sweep. Give a benchmark's name or a file.")
    check_settings(base, [on_task(cell, task) for task in loaded for cell in cells])
    with batch.lab(base) as lab:
        prepared = (lab.prepare(task, cell) for task, cell in product(loaded, cells))
        experiments = list({experiment.key: experiment for experiment in prepared}.values())
        if plot and all(problem.gold is None for each in experiments for problem in each.problems):
            raise InputError("No problem has a gold answer, so there is no accuracy to plot. Drop --plot.")
        check_outputs()
        if batch.dry_run:
            return Sweep(estimate=asdict(lab.estimate(experiments)))
        runs = _run(lab, experiments)
    if table:
        _write(table, runs)
    if picture:
        picture.write(_drawn(runs, picture.path.suffix.lower()[1:], batch.label))
    return Sweep.model_validate({"runs": runs})


def grid(
    values: Mapping[str, Any],
    names: Sequence[str],
    counts: Sequence[int],
    seeds: Sequence[int],
    policies: Sequence[str] = (),
) -> list[Settings]:
    """A count is the size of a vote, and the most that adaptive may draw. Other strategies run once, as they are.

    The policies are adaptive's, so that a vote beside it is a plain one. Without adaptive they go to every strategy.
    """
    base = resolve(values, any_strategy=True)
    # Every run has the sweep's model, so a saved workflow is not resolved, which would bring its own.
    strategies = [
        base.changed(strategy=name) if is_path(name) else resolve({**values, "strategy": name}, any_strategy=True)
        for name in names or (["adaptive"] if policies else ["vote"] if counts else [])
    ] or [base]
    adaptive = [each for each in strategies if strategy_name(each) == "adaptive"]
    variants: list[Settings] = []
    for each in strategies:
        follows = policies and (not adaptive or any(each is one for one in adaptive))
        variants += [each.changed(policy=spec) for spec in policies] if follows else [each]
    sized = [COUNTS.get(strategy_name(each)) if counts else None for each in variants]
    if counts and not any(sized):
        raise InputError("A sweep's --branches are for vote and adaptive. Add one of them to --strategies.")
    if counts and "max_branches" in base.chosen.keys() - base.shared:
        raise InputError("In a sweep, --branches sets each run's max_branches. Drop --max-branches.")
    cells = []
    for seed, (each, size) in product(seeds or [base.seed], zip(variants, sized, strict=True)):
        cells += [each.changed(seed=seed, **{size: n}) for n in counts] if size else [each.changed(seed=seed)]
    return cells


def _numbers(given: Any, name: str) -> list[int]:
    items = [] if given is None else [given] if isinstance(given, int | float | str) else list(given)
    try:
        return [int(part) for item in items for part in str(item).split(",") if part.strip()]
    except ValueError:
        raise InputError(
            f"--{name} cannot be {','.join(map(str, items))!r}. Give whole numbers, as in 1,2,4."
        ) from None


def _outputs(output: Location | None, plot: Location | None) -> tuple[Output | None, Output | None]:
    if output and Path(output).suffix.lower() not in (".json", ".csv"):
        raise InputError(f"A sweep cannot be written as {output}. End the name in .json or .csv; a figure is --plot.")
    table = Output(output) if output else None
    if not plot:
        return table, None
    from forethought.report.tradeoff import PlotFile

    return table, PlotFile(Path(plot))


def _run(lab: Lab, experiments: Sequence[Experiment]) -> list[Data]:
    """Each run's overview, with its paired difference from the first run of the same task and seed."""

    # The widest first round goes first: it pays for each prompt once, and the others find their samples stored.
    # A probe's runs come even before it, since a sample with hidden states serves the others too.
    def turn(experiment: Experiment) -> tuple[bool, int]:
        verifier = experiment.strategy.verifier
        return not (verifier and verifier.scorer.layers), -experiment.strategy.first_round

    outcomes = {experiment.key: lab.run(experiment) for experiment in sorted(experiments, key=turn)}
    names: dict[str, str] = {}
    for seed in {experiment.seed for experiment in experiments}:  # which has a column of its own
        names |= names_of_runs([outcomes[each.key].run for each in experiments if each.seed == seed])
    baselines: dict[tuple[str, str, int], str] = {}
    overviews = []
    for experiment in experiments:
        outcome, versus = outcomes[experiment.key], None
        baseline = baselines.setdefault((experiment.task.name, experiment.task.source, experiment.seed), outcome.run.id)
        if baseline != outcome.run.id:
            versus = {"run": baseline} | compare(lab.store.results(outcome.run.id), lab.store.results(baseline))
        overviews.append(outcome_overview(lab.store, outcome) | {"name": names[outcome.run.id], "versus_first": versus})
    return overviews


def _write(table: Output, runs: Sequence[Data]) -> None:
    if table.path.suffix.lower() == ".json":
        table.write(json.dumps({"runs": runs}, indent=2, allow_nan=False) + "\n")
        return
    rows = []
    for each in runs:
        run, metrics, versus = each["run"], each["metrics"], each["versus_first"] or {}
        rows.append(
            {"name": each["name"], "policy": each["config"].get("policy")}
            | {name: run[name] for name in ("id", "label", "task", "strategy", "model", "seed", "status")}
            | {name: metrics[name] for name in _FIGURES}
            | dict(zip(("accuracy_low", "accuracy_high"), metrics["accuracy_interval"] or (None, None), strict=True))
            | {"difference": versus.get("difference")}
            | dict(zip(("difference_low", "difference_high"), versus.get("interval") or (None, None), strict=True))
        )
    with as_text(table, "csv") as file:
        csv.writer(file).writerows([rows[0], *(map(inert, row.values()) for row in rows)])


def _drawn(runs: Sequence[Data], form: str, label: str | None) -> bytes:
    """A curve for each strategy and policy. A panel is of one task and seed, since runs are paired within those."""
    from forethought.report.tradeoff import draw_sweep

    if not (graded := [each for each in runs if each["metrics"]["graded"]]):
        raise InputError("No problem was graded, so there is no accuracy to plot. The runs are in the store.")
    groups = families(spec for each in graded if (spec := each["config"].get("policy")))
    turned = {spec: (name, setting) for name, group in groups.items() for spec, setting in group.items()}
    seeded = len({each["run"]["seed"] for each in graded}) > 1
    panels: dict[str, dict[str, list[Data]]] = {}
    baseline = ""
    for each in graded:
        run, config = each["run"], each["config"]
        name, setting = turned.get(config.get("policy"), (config["strategy"], ""))
        if len({other["config"].get("max_branches") for other in graded if _alike(other, each)}) > 1:
            name, setting = f"{name} {setting}".strip(), f"branches={config['max_branches']}"
        elif name == "vote":
            name = f"vote of {config['max_branches']}"
        name = f"{label}: {name}" if label else name
        baseline = baseline or f"baseline: {name} {setting}".strip()
        title = f"{run['task']}: {run['done']:,} problems" + f", seed {run['seed']}" * seeded
        point = each["metrics"] | {"setting": setting, "versus": each["versus_first"]}
        panels.setdefault(title, {}).setdefault(name, []).append(point)
    return draw_sweep(panels, form, baseline)


def _alike(one: Data, other: Data) -> bool:
    return all(one["config"].get(name) == other["config"].get(name) for name in ("strategy", "policy"))
