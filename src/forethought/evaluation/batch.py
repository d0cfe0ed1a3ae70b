"""The options of every command that works through whole tasks: which problems, under what caps, and where."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from forethought.config import name_or_model
from forethought.errors import InputError
from forethought.evaluation.lab import Caps, Lab, Workers
from forethought.evaluation.progress import Reporter
from forethought.model import Model
from forethought.settings import Settings
from forethought.strategies import strategy_class
from forethought.tasks import ANSWER_OPTIONS, Task, load_task
from forethought.workflows.definition import needed_inputs, parameters
from forethought.workflows.loading import load_workflow
from forethought.workflows.strategy import WorkflowStrategy

_COLUMNS = ("question_column", "answer_column", "choices_column", "id_column")
TASK_OPTIONS = ("data_dir", "split", "tables", "files", *_COLUMNS, *ANSWER_OPTIONS)
ALL = -1  # as a limit


@dataclass(frozen=True)
class Batch:
    settings: dict[str, Any]  # all that is not one of these options
    source: dict[str, Any]
    caps: Caps
    workers: Workers
    model: Model | None
    reporter: Reporter
    label: str | None
    dry_run: bool

    @classmethod
    def of(
        cls,
        model: object,
        *,
        limit: int | None = None,
        max_total_tokens: int | None = None,
        max_cost: float | None = None,
        workers: int | None = None,
        ray_address: str | None = None,
        label: str | None = None,
        dry_run: bool = False,
        reporter: Reporter | None = None,
        **settings: Any,
    ) -> Self:
        if label is not None and not (isinstance(label, str) and label.strip() and label.isprintable()):
            raise InputError(f"label cannot be {label!r}. Give a name on one line, such as 'four shots'.")
        source, (name, given) = {key: settings.pop(key, None) for key in TASK_OPTIONS}, name_or_model(model)
        caps, ray = Caps(None if limit == ALL else limit, max_total_tokens, max_cost), Workers(workers, ray_address)
        return cls({**settings, "model": name}, source, caps, ray, given, reporter or Reporter(), label, dry_run)

    def load(self, task: object, strategies: Sequence[Settings] = ()) -> Task:
        """As the first of `strategies` that is a workflow with several inputs needs it, if there is one."""
        if not isinstance(task, str | os.PathLike):
            raise InputError(
                f"A task is a benchmark's name or a file's path, not a {type(task).__name__}. "
                "Save the problems as .csv or .jsonl, with a question and an answer for each."
            )
        workflows = [load_workflow(each).workflow for each in strategies if strategy_class(each) is WorkflowStrategy]
        inputs = next((parameters(each.entry) for each in workflows if len(needed_inputs(each)) > 1), None)
        return load_task(os.fspath(task), inputs=inputs, **self.source)

    def lab(self, settings: Settings) -> Lab:
        return Lab(
            settings, self.caps, self.reporter, self.model, dry=self.dry_run, workers=self.workers, label=self.label
        )
