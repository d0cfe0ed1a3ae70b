"""From a name or a path to a task."""

import functools
import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from forethought.errors import InputError, suggest
from forethought.records import Exemplar
from forethought.tasks import scoring
from forethought.tasks.answer_spec import AnswerSpec
from forethought.tasks.attachments import attach_to_problems
from forethought.tasks.benchmarks import BENCHMARKS, BIGBENCH, Benchmark, find_benchmark
from forethought.tasks.columns import Row, find_column
from forethought.tasks.hub import read_hub
from forethought.tasks.options import wrong_options
from forethought.tasks.own_files import own_problems
from forethought.tasks.tables import read_table
from forethought.tasks.task import Problem, Task

Named = tuple[str | None, str | None, str | None, str | None]  # the columns of question, answer, choices and id


def load_task(
    name_or_path: str | Path,
    *,
    data_dir: str | Path | None = None,
    split: str | None = None,
    question_column: str | None = None,
    answer_column: str | None = None,
    choices_column: str | None = None,
    id_column: str | None = None,
    tables: Any = None,
    files: Any = None,
    inputs: Mapping[str, bool] | None = None,
    **answers: Any,
) -> Task:
    """A benchmark by name, from `data_dir` or else the hub; or the problems in a file.

    `tables` and `files` come with every question, and `answers` are the fields of an `AnswerSpec`.
    `inputs` are those of a workflow that takes several, and whether it needs each.
    """
    spec = AnswerSpec(**answers)
    named = (question_column, answer_column, choices_column, id_column)
    if benchmark := find_benchmark(str(name_or_path)):
        if any(named):
            raise InputError(
                f"The column options are for your own files, and {benchmark.name} is a benchmark. Drop them."
            )
        if spec.names_a_kind:
            raise InputError(f"{benchmark.name} has its own kind of answer. Only --tolerance and --grader apply to it.")
        folder = data_dir or os.environ.get("FORETHOUGHT_DATA_DIR")
        task = _benchmark_task(benchmark, Path(folder).expanduser() if folder else None, split)
        return _completed(task, spec, tables, files)
    path = Path(name_or_path).expanduser()
    if os.path.isdir(path):  # noqa: PTH112 (Path's own test raises on an overlong name)
        raise InputError(
            f"{path} is a folder. Name a file in it, or name a benchmark and give the folder as --data-dir."
        )
    if not path.suffix and len(path.parts) <= 1:
        near = suggest(str(name_or_path), (benchmark.name for benchmark in BENCHMARKS))
        raise InputError(f"There is no benchmark called {str(name_or_path)!r}. {near}")
    if split:
        raise InputError(f"--split is for benchmarks, and {path} is a file. Drop it.")
    rows = read_table(path, named)
    if inputs and not question_column:
        rows = _with_inputs(rows, inputs)
    task = _file_task(path, rows, named, spec)
    # A published layout has put its tables in its questions already.
    return _completed(task, spec, tables, files, rows if _layout(rows, named, spec) is None else (), path)


def _with_inputs(rows: list[Row], inputs: Mapping[str, bool]) -> list[Row]:
    """Where each input has a column, those become one question, which is a JSON object of them."""
    columns = {name: column for name in inputs if (column := find_column(rows, [name]))}
    if any(needed and name not in columns for name, needed in inputs.items()):
        return rows
    replaced = {*columns.values(), find_column(rows, ["question"])}
    return [
        {"question": json.dumps({name: row[at] for name, at in columns.items()}, ensure_ascii=False, default=str)}
        | {name: cell for name, cell in row.items() if name not in replaced}
        for row in rows
    ]


def _completed(
    task: Task, spec: AnswerSpec, tables: Any, files: Any, rows: Sequence[Row] = (), path: Path | None = None
) -> Task:
    """The task under the user's grading, and with the tables and files of its questions."""

    def complete(problems: Sequence[Problem]) -> list[Problem]:
        graded = [replace(p, question=replace(p.question, kind=spec.graded(p.question.kind))) for p in problems]
        return attach_to_problems(graded, rows, path, tables, files)

    if gold := next((problem.gold for problem in task.problems if problem.gold), None):
        spec.try_on(gold)
    reorder = task.reorder
    return replace(
        task, problems=complete(task.problems), reorder=reorder and (lambda seed: complete(reorder(seed))), answers=spec
    )


def _layout(rows: list[Row], named: Named, spec: AnswerSpec) -> Benchmark | None:
    """The benchmark whose published layout the rows are in, unless the user has said how to read them."""
    # Backwards, since ConvFinQA's rows have every column of FinQA's.
    known = [] if any(named) or spec.names_a_kind else [*reversed(BENCHMARKS), BIGBENCH]
    return next((each for each in known if any(rows[0].keys() >= set(mark.split()) for mark in each.marks)), None)


def _file_task(path: Path, rows: list[Row], named: Named, spec: AnswerSpec) -> Task:
    name = Path(path.name.removesuffix(".gz")).stem
    if benchmark := _layout(rows, named, spec):
        return Task(name, _problems(rows, benchmark, str(path)), str(path), benchmark.scorer, kind=benchmark.kind)
    try:
        problems = own_problems(rows, *named, spec=spec)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    reorder = functools.partial(own_problems, rows, *named, spec=spec) if any(map(wrong_options, rows)) else None
    return Task(name, problems, str(path), scoring.equivalent, reorder=reorder)


def _benchmark_task(benchmark: Benchmark, folder: Path | None, split: str | None) -> Task:
    default = next(iter(benchmark.splits))
    split = (split or default).lower()
    if split not in benchmark.splits:
        raise InputError(f"{benchmark.name} has no split {split!r}. {suggest(split, benchmark.splits)}")
    rows, source = _read_split(benchmark, split, folder)
    name = benchmark.name if split == default else f"{benchmark.name}-{split}"
    keeps = benchmark.splits[split].keeps
    problems = [problem for row, problem in enumerate(_problems(rows, benchmark, source, f"{name}-")) if keeps(row)]
    if not problems:
        raise InputError(
            f"{source} is too short to hold the {split} split of {benchmark.name}. Use the published file."
        )
    load_training = functools.cache(lambda: _training(benchmark, folder))
    return Task(name, problems, source, benchmark.scorer, load_training, benchmark.kind, is_training=split == "train")


def _training(benchmark: Benchmark, folder: Path | None) -> list[Exemplar]:
    train = benchmark.splits.get("train")
    if train is None or not (folder or train.hub):
        return []
    if folder and not _find_file(benchmark, "train", folder):
        logging.getLogger(__name__).warning(
            "%s has no %s for %s, so the worked examples do not come from its training split.",
            *(folder, train.files[0], benchmark.name),
        )
        return []
    rows, source = _read_split(benchmark, "train", folder)
    return [Exemplar(p.question.with_options, p.gold, p.solution) for p in _problems(rows, benchmark, source) if p.gold]


def _read_split(benchmark: Benchmark, split: str, folder: Path | None) -> tuple[list[Row], str]:
    published = benchmark.splits[split]
    files = " or ".join(published.files)
    instead = f"Put its published {files} in a folder, and give that folder as --data-dir (or FORETHOUGHT_DATA_DIR)."
    if folder:
        path = _find_file(benchmark, split, folder)
        if path is None:
            raise InputError(
                f"{folder} holds no {files} for {benchmark.name}, itself or in {benchmark.folder}/. "
                "Give the folder that does as --data-dir."
            )
        return read_table(path), str(path)
    if not published.hub:
        raise InputError(f"The {split} split of {benchmark.name} has no known id on the Hugging Face hub. {instead}")
    return read_hub(published.hub, instead), published.hub.id


def _find_file(benchmark: Benchmark, split: str, folder: Path) -> Path | None:
    places = [folder / benchmark.folder, folder / benchmark.name]
    # One year's AIME would pass for the other's, and MATH for MATH-500: they share a file name and a layout.
    lookalikes = {other.folder for other in BENCHMARKS if other.layout is benchmark.layout} - {benchmark.folder}
    if folder.resolve().name not in lookalikes:
        places.append(folder)
    names = [name + ending for name in benchmark.splits[split].files for ending in ("", ".gz")]
    return next((place / name for place in places for name in names if (place / name).is_file()), None)


def _problems(rows: list[Row], benchmark: Benchmark, source: str, prefix: str = "") -> list[Problem]:
    found: list[Problem] = []
    for number, row in enumerate(rows, 1):
        try:
            found.extend(benchmark.layout(row))
        except (LookupError, ValueError, TypeError, AttributeError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:100]
            raise InputError(
                f"Row {number} of {source} is not in the layout of {benchmark.name} ({cause}). Use the published file "
                "with --data-dir, or give this one by its path, with --question-column and --answer-column."
            ) from None
    return [
        replace(problem, id=f"{prefix}{place}", question=replace(problem.question, topic=benchmark.topic))
        for place, problem in enumerate(found)
    ]
