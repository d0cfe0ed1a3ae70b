"""`forethought.compare`: what each way of thinking less, and a cascade, is worth on one task, beside one plain call."""

import shlex
from collections.abc import Iterator, Mapping
from statistics import median
from typing import Any

from forethought.config import resolve
from forethought.errors import InputError
from forethought.evaluation.batch import Batch
from forethought.evaluation.experiment import Experiment
from forethought.evaluation.lab import Lab
from forethought.files import Location, guarded
from forethought.model import Model, Usage
from forethought.policies.catalogue import VoteOptions
from forethought.report import metrics
from forethought.report.typed import Bounds, Typed
from forethought.settings import ModelOptions, Settings, StrategyOptions
from forethought.store import StoredRun
from forethought.strategies import check_settings
from forethought.strategies.cascade import CascadeOptions, CheapOptions
from forethought.strategies.draws.early_exit import ExitOptions
from forethought.strategies.registry import honoured
from forethought.tasks import Task

PLAIN = "one call"
_SINGLE = {PLAIN: "cot", "never thinking": "no-thinking", "early exit": "early-exit"}  # ways that draw one branch
# The settings in which the ways differ. Those of the model and the prompt are the user's own, and the same for all.
_OF_VOTES = {"draw", "branches", "max_branches", "settle_threshold", "verifier"}
_DEPLOYED = {"strategy", "cheap", *_OF_VOTES, *CascadeOptions.names(), *ExitOptions.names()}


class Alternative(Typed):
    """One way of answering. Costs are means for a problem, whether or not the samples were stored already."""

    name: str
    run_id: str
    settings: dict[str, Any]  # that choose it, as keywords of `Reasoner`
    flags: str  # the same for the command line
    problems: int
    failed: int
    fallbacks: int  # answered by a lower rung, because the one above failed
    accuracy: float
    accuracy_interval: Bounds  # 95%
    difference: float  # from the accuracy of one call, on the same problems
    difference_interval: Bounds
    prompt_tokens: float  # of all models
    generated_tokens: float
    main_tokens: float  # that the main model generated
    money: float | None  # `None` unless each model that it used has prices
    latency: float | None  # median seconds, beside the other problems in flight
    rungs: dict[str, float]  # the share of the problems that each answered, where it has rungs


class Alternatives(Typed):
    rows: list[Alternative]  # one call is the first
    recommended: Alternative  # the cheapest that loses at most `max_loss`
    max_loss: float
    cost: str  # the field by which it is the cheapest: "money", or "main_tokens" without prices
    notes: list[str]


@guarded()
def compare(
    task_or_file: Location, model: Location | Model | None = None, *, max_loss: float = 0.02, **options: Any
) -> Alternatives:
    """Run one call on each problem, then the ways of thinking less if that thought, and a cascade given `cheap`.

    `options` are named as the flags of `forethought compare` are. The runs share their samples through the store.
    """
    if not (isinstance(max_loss, int | float) and 0 <= max_loss < 1):
        raise InputError(f"max_loss cannot be {max_loss!r}. Give a share of the problems, such as 0.02 for 2 points.")
    batch = Batch.of(model, **options)
    if batch.dry_run or batch.label or batch.settings.get("strategy"):
        raise InputError("compare chooses and names its own strategies. Drop strategy, label and dry_run.")
    base, task = resolve(batch.settings, any_strategy=True), batch.load(task_or_file)
    if task.kind or base[StrategyOptions].task not in (None, "words"):
        raise InputError(f"{task.source} holds puzzles, which have no cascade. Compare strategies with `sweep`.")
    if all(problem.gold is None for problem in task.problems[: batch.caps.problems]):
        raise InputError(f"{task.source} has no gold answers to measure accuracy by. Name them with --answer-column.")
    ways = {name: base.without(_OF_VOTES).changed(strategy=strategy) for name, strategy in _SINGLE.items()}
    ways["ladder"] = base.changed(strategy="ladder")
    if base[CheapOptions].cheap:
        ways["cascade"] = base.changed(strategy="cascade")
    if base[ModelOptions].runs_on == "http" or base[VoteOptions].question_tokens:
        del ways["early exit"]
    check_settings(base, list(ways.values()))
    with batch.lab(base) as lab:
        if "cascade" in ways:
            lab.prepare(task, ways["cascade"])  # a cheap model that cannot be used should cost no tokens
        rows, notes = _run(lab, task, ways)
    cost = "main_tokens" if any(row.money is None for row in rows) else "money"
    sound = [row for row in rows if row.difference >= -max_loss - 1e-9 and row.problems == rows[0].problems]
    best = min(sound, key=lambda row: (getattr(row, cost), row.generated_tokens))
    notes += _cautions(rows, best, max_loss, cost)
    return Alternatives(rows=rows, recommended=best, max_loss=max_loss, cost=cost, notes=notes)


def _run(lab: Lab, task: Task, ways: Mapping[str, Settings]) -> tuple[list[Alternative], list[str]]:
    """One call goes first. It shows whether the model thinks, and the others reuse its samples where they escalate."""
    rows: list[Alternative] = []
    notes: list[str] = []
    thinks = False
    for name, settings in ways.items():
        if (name not in (PLAIN, "cascade") and not thinks) or (name == "early exit" and not lab.info.pauses_thinking):
            continue
        experiment = lab.prepare(task, settings)
        outcome = lab.run(experiment)
        if any(result.correct is not None for result in lab.store.results(outcome.run.id)):
            plain = rows[0].run_id if rows else outcome.run.id
            rows.append(_row(lab, name, settings, experiment, outcome.run, plain))
        climbs = (result.answer.trace.get("rungs", ()) for result in lab.store.results(outcome.run.id) if result.answer)
        if failed := sum(any(rung["error"] for rung in climb) for climb in climbs):
            notes.append(f"A rung of {name} failed on {failed:,} problems, which skews its row. Run it again to retry.")
        if outcome.cap and not rows:
            raise InputError(outcome.cap)
        if outcome.cap:
            return rows, [*notes, f"The comparison is incomplete: it ended at {name}. {outcome.cap}"]
        thinks = thinks or _thought(lab, outcome.run)
    if not thinks:
        notes.append("The model did not think, so the ways of thinking less are left out.")
    return rows, notes


def _thought(lab: Lab, run: StoredRun) -> bool:
    results = lab.store.results(run.id)
    return any(r.usage.reasoning_tokens or (r.answer and any(b.thinking for b in r.answer.branches)) for r in results)


def _row(lab: Lab, name: str, settings: Settings, experiment: Experiment, run: StoredRun, plain: str) -> Alternative:
    summary = metrics.summarise(run, lab.store.results(run.id))
    paired = metrics.compare(lab.store.results(run.id), lab.store.results(plain))
    count, usage, money = summary["total"], Usage(**summary["usage"]), (summary["money"] or {}).get("own")
    acted_on = settings.chosen.keys() & honoured(settings)
    own = {key: value for key, value in settings.to_dict().items() if key in acted_on and key in _DEPLOYED}
    main = sum(part["usage"]["generated_tokens"] for part in summary["by_model"] if part["model"] == run.model)
    return Alternative(
        name=name,
        run_id=run.id,
        settings=own,
        flags=shlex.join(part for key, value in own.items() for part in (f"--{key.replace('_', '-')}", str(value))),
        problems=count,
        failed=summary["failed"],
        fallbacks=summary["stop_reasons"].get("fallback", 0),
        accuracy=summary["accuracy"],
        accuracy_interval=tuple(summary["accuracy_interval"]),
        difference=paired["difference"],
        difference_interval=tuple(paired["interval"]),
        prompt_tokens=usage.prompt_tokens / count,
        generated_tokens=usage.generated_tokens / count,
        main_tokens=main / count,
        money=None if money is None else money / count,
        latency=median(times) if (times := lab.latencies(experiment)) else None,
        rungs={rung: answered / count for rung, answered in summary["rungs"].items()},
    )


def _cautions(rows: list[Alternative], best: Alternative, max_loss: float, cost: str) -> Iterator[str]:
    if best.name != PLAIN and (low := best.difference_interval[0]) < -max_loss:
        yield f"{best.problems:,} problems cannot rule out a loss of {-100 * low:.1f} points. More would narrow that."
    if cost != "money":
        yield "Without prices for every model, the cost is the tokens that the main model generates."
    for row in rows:
        if row.failed:
            yield f"{row.failed:,} problems failed under {row.name}, and count as not correct. Run it again to retry."
        if row.fallbacks:
            yield f"{row.fallbacks:,} answers of {row.name} are a lower rung's, since the one above gave none."
