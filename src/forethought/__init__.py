"""Forethought gets more right answers per token from any language model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forethought.calibration.command import calibrate
    from forethought.calibration.probing import probe
    from forethought.calibration.reliability import reliability
    from forethought.errors import BackendError, ForethoughtError, InputError
    from forethought.evaluation import evaluate
    from forethought.evaluation.alternatives import compare
    from forethought.evaluation.catalogue import list_tasks
    from forethought.evaluation.grade import grade
    from forethought.evaluation.runs import compare_runs, delete_runs, export_run, list_runs, report_runs, show_run
    from forethought.evaluation.signals import signals
    from forethought.evaluation.sweep import sweep
    from forethought.optimizer import optimize
    from forethought.optimizer.changes import inspect_point
    from forethought.optimizer.deployment import deploy
    from forethought.policies import Ballot, More, Policy, Poll, Stop
    from forethought.reasoner import Reasoner
    from forethought.records import Answer, Answers
    from forethought.replays.command import replay
    from forethought.sandbox import run_program
    from forethought.server.serving import serve
    from forethought.strategies.tree.puzzle import Ask, Puzzle
    from forethought.workflows.definition import Workflow

# This is the whole public interface. Each name is imported when first used, so that the command starts quickly.
__all__ = [
    "Answer",
    "Answers",
    "Ask",
    "BackendError",
    "Ballot",
    "ForethoughtError",
    "InputError",
    "More",
    "Policy",
    "Poll",
    "Puzzle",
    "Reasoner",
    "Stop",
    "Workflow",
    "calibrate",
    "compare",
    "compare_runs",
    "delete_runs",
    "deploy",
    "evaluate",
    "export_run",
    "grade",
    "inspect_point",
    "list_runs",
    "list_tasks",
    "optimize",
    "probe",
    "reliability",
    "replay",
    "report_runs",
    "run_program",
    "serve",
    "show_run",
    "signals",
    "sweep",
]

_HOMES = {
    "Answer": "records",
    "Answers": "records",
    "Ask": "strategies.tree.puzzle",
    "Puzzle": "strategies.tree.puzzle",
    "Reasoner": "reasoner",
    "Workflow": "workflows.definition",
    **dict.fromkeys(["Ballot", "More", "Policy", "Poll", "Stop"], "policies"),
    **dict.fromkeys(
        ["compare_runs", "delete_runs", "export_run", "list_runs", "report_runs", "show_run"], "evaluation.runs"
    ),
    "calibrate": "calibration.command",
    "compare": "evaluation.alternatives",
    "deploy": "optimizer.deployment",
    "evaluate": "evaluation",
    "grade": "evaluation.grade",
    "inspect_point": "optimizer.changes",
    "list_tasks": "evaluation.catalogue",
    "replay": "replays.command",
    "serve": "server.serving",
    "signals": "evaluation.signals",
    "sweep": "evaluation.sweep",
    "optimize": "optimizer",
    "probe": "calibration.probing",
    "reliability": "calibration.reliability",
    "run_program": "sandbox",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'forethought' has no attribute {name!r}")
    return getattr(import_module(f"forethought.{_HOMES.get(name, 'errors')}"), name)


def __dir__() -> list[str]:
    return __all__
