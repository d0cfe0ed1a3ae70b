"""A workflow's examples in three splits, with every mismatch of names found before a token is spent."""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from forethought.errors import InputError, suggest
from forethought.tasks import Problem, Task, find_column, read_table
from forethought.tasks.columns import ANSWER, QUESTION
from forethought.usercode import explained
from forethought.workflows.definition import Exact, Judge, Workflow, needed_inputs, parameters

OUTPUT = "output"  # the evaluator's parameter that takes what the workflow returned
SPLITS = ("train", "validation", "test")
TRAIN_SHARE = 1 / 3  # of a split that has to serve as validation too; choosing needs more examples than showing
TEST_SHARE = 1 / 2  # of a task that has no training split
_OF_EITHER = ("answer", "answers", "final_answer", "label", "solution", "result")  # a truth or an output


@dataclass(frozen=True, slots=True)
class Example:
    inputs: Mapping[str, Any]  # all that the workflow sees
    fields: Mapping[str, Any]  # all that the evaluator may ask for
    truth: str | None = field(default=None, repr=False)  # the right result, where that is a text or a whole number


@dataclass(frozen=True, slots=True)
class Splits:
    train: Sequence[Example]
    validation: Sequence[Example]
    test: Sequence[Example]
    repeated: int = 0  # examples that were left out of train or validation, since a later split has them


def from_loader(workflow: Workflow, seed: int) -> Splits:
    if workflow.loader is None:
        raise InputError(f"Workflow {workflow.name} has no examples. Mark a loader with @....data, or give --data.")
    try:
        loaded = workflow.loader()
    except Exception as error:
        raise explained(error, "The data loader") from error
    if not isinstance(loaded, tuple | list) or len(loaded) != len(SPLITS) or isinstance(loaded[0], Mapping):
        rows = enumerate(_rows(loaded, "result"), 1)
        return _halved([_example(workflow, row, f"Example {number}") for number, row in rows], seed)
    train, validation, test = (
        [_example(workflow, row, f"Example {number} of {name}") for number, row in enumerate(_rows(rows, name), 1)]
        for name, rows in zip(SPLITS, loaded, strict=True)
    )
    return _arranged(train, validation, test, seed)


def from_task(workflow: Workflow, task: Task, training: Task | None, seed: int) -> Splits:
    """A task with no training split gives a random half of itself. Without a scorer, the task's own is meant."""
    name, *others = needed_inputs(workflow)
    if others:
        raise InputError(f"{task.name} has one question a problem, and the workflow also takes {', '.join(others)}.")
    if task.kind:
        raise InputError(
            f"{task.name} holds puzzles, whose answers cannot be read from a workflow's text. "
            "Drop --data, and give the workflow a loader and an evaluator of its own."
        )

    def examples(problems: Sequence[Problem]) -> list[Example]:
        graded = (problem for problem in problems if problem.gold is not None)
        if workflow.scorer is None:
            return [Example({name: one.question.with_options}, {"problem": one}, one.gold) for one in graded]
        rows = ({"question": problem.question.with_options, "gold": problem.gold} for problem in graded)
        return [_example(workflow, row, f"A problem of {task.name}") for row in rows]

    if not (test := examples(task.problems)):
        raise InputError(f"{task.source} has no gold answers, so nothing could be scored. Add a column `answer`.")
    if training:
        return _arranged(examples(training.problems), [], test, seed)
    return _halved(test, seed)


def from_file(workflow: Workflow, path: str, columns: Mapping[str, str | None], seed: int) -> Splits:
    """Each row gives an example's fields. `columns` may say which column gives a field."""
    scorer = workflow.scorer
    named = [*parameters(workflow.entry), *(parameters(scorer) if callable(scorer) else [truth_field(workflow)])]
    table = read_table(path, [*named, *columns.values()])
    sources = {name: find_column(table, (), column) for name, column in columns.items() if column}
    rows = enumerate((row | {name: row[column] for name, column in sources.items() if column} for row in table), 1)
    return _halved([_example(workflow, row, f"Row {number} of {path}") for number, row in rows], seed)


def _halved(examples: list[Example], seed: int) -> Splits:
    random.Random(seed).shuffle(examples)
    held = round(len(examples) * TEST_SHARE)
    return _arranged(examples[held:], [], examples[:held], seed)


def _rows(rows: Any, split: str) -> Iterable[Any]:
    if hasattr(rows, "iterrows"):  # a data frame would give its columns' names
        rows = rows.to_dict("records")
    if rows is not None and (isinstance(rows, str | Mapping) or not isinstance(rows, Iterable)):
        raise InputError(f"The loader's {split} is a {type(rows).__name__}. It should be a list of dictionaries.")
    return () if rows is None else rows


def _example(workflow: Workflow, row: Any, where: str) -> Example:
    """A row is a dictionary of fields, or a pair of them: those for the workflow, and those for the evaluator."""
    parts = list(row) if isinstance(row, tuple | list) else [row]
    if len(parts) not in (1, 2) or not all(isinstance(part, Mapping) for part in parts):
        raise InputError(f"{where} should be a dictionary of fields, or a pair of them: inputs and truth.")
    if len(parts) == 1:
        parts = [_with_usual_names(workflow, parts[0])]
    fields, named = {**parts[0], **parts[-1]}, parameters(workflow.entry)
    _require([name for name, needed in named.items() if needed], parts[0], where, "the workflow")
    inputs = {name: parts[0][name] for name in named if name in parts[0]}
    scorer = workflow.scorer
    if truth := truth_field(workflow):
        _require([truth], fields, where, "the evaluator")
        if truth in inputs:
            raise InputError(f"The workflow takes {truth!r}, which it is scored against. Drop that parameter.")
        gold = fields[truth]  # a data frame's empty cell is NaN
        if gold is None or not str(gold).strip() or (isinstance(gold, float) and math.isnan(gold)):
            raise InputError(f"{where} has nothing in {truth!r}. Fill it in, or leave the example out.")
    elif callable(scorer):
        wanted = [name for name, needed in parameters(scorer).items() if needed]
        if OUTPUT in parameters(scorer):
            _require(
                wanted, [*fields, OUTPUT], where, f"the evaluator (which gets the workflow's result as {OUTPUT!r})"
            )
        elif all(name in fields for name in wanted):  # or the others are for the result, or for its parts
            raise InputError(f"The evaluator has no parameter {OUTPUT!r}, which takes the workflow's result. Add one.")
        truth = next((name for name in wanted if name in ANSWER and name in fields.keys() - {*inputs, OUTPUT}), None)
    right = fields.get(truth or "")
    return Example(inputs, fields, str(right) if isinstance(right, str | int) else None)


def _with_usual_names(workflow: Workflow, row: Mapping[str, Any]) -> dict[str, Any]:
    """A parameter finds its field in any letter case, and the question or the truth under any of their usual names."""
    scorer, needed = workflow.scorer, needed_inputs(workflow)
    scored = parameters(scorer) if callable(scorer) else {OUTPUT: True, truth_field(workflow) or OUTPUT: True}
    usual: dict[str, Sequence[str]] = {name: QUESTION * (needed == [name]) for name in parameters(workflow.entry)}
    for name in scored.keys() - usual.keys() - {OUTPUT}:
        may_be_output = OUTPUT not in scored and name in _OF_EITHER
        usual[name] = QUESTION if name in QUESTION else ANSWER if name in ANSWER and not may_be_output else ()
    texts = [{key: None for key in row if isinstance(key, str)}]
    found = {name: find_column(texts, [name, *others]) for name, others in usual.items() if name not in row}
    return {**row, **{name: row[column] for name, column in found.items() if column}}


def truth_field(workflow: Workflow) -> str | None:
    """The field that the exact grader or the judge compares an output with."""
    scorer = workflow.scorer
    return scorer.gold if isinstance(scorer, Exact) else scorer.reference if isinstance(scorer, Judge) else None


def _require(wanted: Sequence[str], known: Iterable[Any], where: str, who: str) -> None:
    for name in wanted:
        if name not in known:
            raise InputError(f"{where} has no field {name!r}, which {who} takes. {suggest(name, map(str, known))}")


def _arranged(train: list[Example], validation: list[Example], test: list[Example], seed: int) -> Splits:
    """Shuffled, since the first few decide which candidates go on, and with no input in two splits."""
    given, shuffle = len(train) + len(validation), random.Random(seed).shuffle
    shuffle(train)
    shuffle(validation)
    if not validation:
        cut = int(len(train) * TRAIN_SHARE)
        train, validation = train[:cut], train[cut:]
    validation = _without(validation, test)
    train = _without(train, [*validation, *test])
    if not (validation and test):
        raise InputError(
            f"There are {len(validation)} examples to choose by and {len(test)} to test on, with none in both. "
            "Give at least one of each; thirty or more tell candidates apart."
        )
    return Splits(train, validation, test, given - len(train) - len(validation))


def _without(examples: list[Example], others: Sequence[Example]) -> list[Example]:
    taken = {repr(example.inputs) for example in others}
    return [example for example in examples if repr(example.inputs) not in taken]
