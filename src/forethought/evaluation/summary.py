"""A stored run as plain data: the parts of the JSON that `eval` prints."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import datetime
from typing import Any

from pydantic import Field

from forethought.budget import Bill
from forethought.evaluation.lab import RunOutcome
from forethought.model import Usage
from forethought.report.metrics import summarise
from forethought.report.typed import Typed
from forethought.store import Result, Store, StoredRun

FORMAT_VERSION = 1

Data = dict[str, Any]


class RunHeading(Typed):
    id: str
    label: str | None
    status: str
    task: str
    strategy: str
    model: str
    planned: int  # problems
    done: int
    failed: int
    seed: int | None
    policy: str | None
    accuracy: float | None


class RunOverview(Typed):
    run: RunHeading
    config: dict[str, Any] = Field(repr=False)
    metrics: dict[str, Any] = Field(repr=False)
    notes: list[str]


def overview(store: Store, run: StoredRun) -> Data:
    """All of a run but its results."""
    metrics = summarise(run, store.results(run.id))
    fixed = not run.settings.get("adaptive_branching")
    metrics["avg_duration_per_problem"] = run.seconds / run.done if run.done else None
    metrics["branch_count"] = run.settings.get("max_branches") if fixed else metrics["mean_branches"]
    metrics["unbroken"] = _unbroken(store.results(run.id)) if run.done < run.planned else None
    return {
        "format_version": FORMAT_VERSION,
        "run": heading(run) | {"model_identity": dict(run.identity), "versions": dict(run.versions)},
        "config": dict(run.settings),
        "dataset_info": {"name": run.task, "total_samples": run.task_size, "evaluated_samples": run.done},
        "metrics": metrics,
        "notes": list(_notes(store, run, metrics)),
        "timestamp": local_time(run.updated),
    }


def outcome_overview(store: Store, outcome: RunOutcome) -> Data:
    """The same, with what the command that has just ended added to the run."""
    added = {
        "spent": asdict(outcome.spent),
        "money": (outcome.run.itemised(Usage(), Bill()) + outcome.bill).money,
        "new_samples": outcome.new_samples,
        "reused_samples": outcome.reused_samples,
    }
    whole = overview(store, outcome.run)
    if outcome.cap:
        whole["notes"].append(outcome.cap)
    return whole | {"this_command": added}


def heading(run: StoredRun) -> Data:
    names = ("id", "label", "status", "task", "strategy", "model", "planned", "done", "failed", "created", "updated")
    chosen = {name: run.settings.get(name) for name in ("seed", "policy")}
    accuracy = run.correct / run.graded if run.graded else None
    return {name: getattr(run, name) for name in names} | chosen | {"accuracy": accuracy}


def local_time(moment: str) -> str:
    return datetime.fromisoformat(moment).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def row(result: Result) -> Data:
    """One entry of `results`."""
    details = result.answer.to_dict() if result.answer else {}
    branches = details.pop("branches", [])
    verdicts = result.branch_correct or [None] * len(branches)
    return {
        "problem_id": result.position + 1,
        "id": result.id,
        "question": result.question,
        "choices": list(result.choices),
        "ground_truth": result.gold,
        "our_answer": details.pop("answer", None),
        "our_reasoning": details.pop("reasoning", ""),
        "correct": result.correct,
        "confidence": details.pop("confidence", 0.0),
        "num_branches": details.pop("num_branches", 0),
        "duration": result.seconds,
        "error": result.error,
        "timed_out": result.timed_out,
        "difficulty": result.difficulty,
        **details,
        "usage": asdict(result.usage),
        "spent": asdict(result.spent),
        "reused_samples": result.reused,
        "branches": [branch | {"correct": correct} for branch, correct in zip(branches, verdicts, strict=True)],
    }


def _unbroken(results: Iterable[Result]) -> Data:
    """The problems before the first unfinished one. Unlike those after it, they were not selected by being quick."""
    verdicts = [result.correct for index, result in enumerate(results) if result.position == index]
    graded = [verdict for verdict in verdicts if verdict is not None]
    return {"total": len(verdicts), "correct": sum(graded), "accuracy": sum(graded) / len(graded) if graded else None}


def _notes(store: Store, run: StoredRun, metrics: Data) -> Iterator[str]:
    if unbroken := metrics["unbroken"]:
        yield f"The run is incomplete ({run.status}): its figures cover {run.done:,} of {run.planned:,} problems."
        if late := run.done - unbroken["total"]:
            score = "" if unbroken["accuracy"] is None else f", where accuracy is {unbroken['accuracy']:.1%}"
            yield (
                f"{late:,} of them finished ahead of an earlier problem, so the figures lean towards quick problems. "
                f"The first {unbroken['total']:,} have no gap{score}."
            )
    if failed := metrics["failed"]:
        first = next(result.error for result in store.results(run.id) if result.answer is None)
        yield f"{failed:,} failed, and a failure counts as not correct. The same command tries again."
        yield f"The first failure: {first}"
    if unsure := metrics["stop_reasons"].get("fallback"):
        yield f"{unsure:,} have a lower rung's unsure answer, since the one above failed or gave none."
    if cut := metrics["cut_branches"]:
        yield f"The token limit cut off {cut:,} of the branches. To let them finish, raise max_tokens."
    if metrics["timed_out"]:
        yield f"Grading timed out on {metrics['timed_out']:,}, and a time-out counts as not correct."
    if metrics["usage"]["estimated"]:
        yield "Some token counts are estimates, since the backend did not report them."
