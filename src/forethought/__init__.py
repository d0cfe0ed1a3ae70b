"""Forethought gets more right answers per token from any language model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forethought.calibration.probing import probe
    from forethought.calibration.reliability import reliability
    from forethought.errors import BackendError, ForethoughtError, InputError
    from forethought.evaluation import evaluate
    from forethought.optimizer import optimize
    from forethought.reasoner import Reasoner
    from forethought.records import Answer, Answers
    from forethought.sandbox import run_program
    from forethought.strategies.tree.puzzle import Ask, Puzzle
    from forethought.workflows.definition import Workflow

# This is the whole public interface. Each name is imported when first used, so that the command starts quickly.
__all__ = [
    "Answer",
    "Answers",
    "Ask",
    "BackendError",
    "ForethoughtError",
    "InputError",
    "Puzzle",
    "Reasoner",
    "Workflow",
    "evaluate",
    "optimize",
    "probe",
    "reliability",
    "run_program",
]

_HOMES = {
    "Answer": "records",
    "Answers": "records",
    "Ask": "strategies.tree.puzzle",
    "Puzzle": "strategies.tree.puzzle",
    "Reasoner": "reasoner",
    "Workflow": "workflows.definition",
    "evaluate": "evaluation",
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
