"""Problems and worked examples from a user's own file."""

import re
from pathlib import Path
from typing import Any

from forethought.answers import Maths, boxed
from forethought.errors import InputError
from forethought.records import Exemplar, Question, kind_for
from forethought.tasks import columns, own_kinds
from forethought.tasks.answer_spec import AnswerSpec
from forethought.tasks.columns import Row, find_column, require_column, text_of
from forethought.tasks.conversations import conversation
from forethought.tasks.golds import ERROR
from forethought.tasks.layouts import level
from forethought.tasks.options import read_choices, read_options, shuffle, wrong_options
from forethought.tasks.tables import read_table
from forethought.tasks.task import Problem, check_length


def own_problems(
    rows: list[Row],
    question: str | None,
    answer: str | None,
    choices: str | None,
    id_column: str | None,
    seed: int = 0,
    spec: AnswerSpec | None = None,
) -> list[Problem]:
    """The problems in a table, given the columns that the user has named. `seed` orders options that have no order."""
    spec, tools = spec or AnswerSpec(), own_kinds.listed(rows, "tools", "functions")
    messages = own_kinds.listed(rows, *([question] if question else ["messages", *columns.QUESTION]))
    if spec.names_a_kind or any(tools) or any(messages):
        if choices:
            raise InputError("--choices-column cannot go with messages, tools or another kind of answer. Drop it.")
        return _requests(rows, question, answer, id_column, spec, tools, messages)
    texts = _questions(rows, require_column(rows, columns.QUESTION, question, "--question-column"))
    options = read_options(rows, choices)
    for i, text in enumerate(texts):
        # BIG-Bench Hard's files, and those modelled on them, list the options in the question.
        stem, _, listed = text.partition("\nOptions:\n")
        if listed.startswith("(A)") and not options[i]:
            texts[i], options[i] = stem, read_choices(listed)
    # "A" is the answer to a "Q", unless it is the first of the choices.
    column = find_column(rows, [*columns.ANSWER, *([] if any(options) else ["a"])], answer)
    rows = [dict(row) for row in rows]
    for i, row in enumerate(rows):
        wrong = [] if options[i] else wrong_options(row)
        if column and wrong and (right := text_of(row[column])) and not ERROR.fullmatch(right):
            options[i], row[column] = shuffle(texts[i], _final_answer(right), wrong, seed)
    golds = map(_final_answer, own_kinds.maths_golds(rows, column, options, spec))
    levels = _cells(rows, find_column(rows, columns.DIFFICULTY))
    return [
        Problem(id_, Question(text, kind_for(listed)), gold or None, level(difficulty))
        for id_, text, listed, gold, difficulty in zip(
            _ids(rows, id_column), texts, options, golds, levels, strict=True
        )
    ]


def _requests(
    rows: list[Row],
    question: str | None,
    answer: str | None,
    id_column: str | None,
    spec: AnswerSpec,
    tools: list[list[Any]],
    messages: list[list[Any]],
) -> list[Problem]:
    """The problems of a file that has messages or tools, or whose answers are not maths."""
    if spec.names_a_kind or any(tools):
        column = find_column(rows, [*columns.ANSWER, *own_kinds.GOLD], answer)
        answers = [*own_kinds.kinds_and_golds(rows, column, tools, spec)]
    else:
        golds = own_kinds.maths_golds(rows, find_column(rows, columns.ANSWER, answer), [()] * len(rows), spec)
        answers = [(Maths(), _final_answer(gold)) for gold in golds]
    texts = (
        [] if any(messages) else _questions(rows, require_column(rows, columns.QUESTION, question, "--question-column"))
    )
    ids, levels, problems = _ids(rows, id_column), _cells(rows, find_column(rows, columns.DIFFICULTY)), []
    for place, (kind, gold) in enumerate(answers):
        try:
            asked = Question(texts[place], kind) if texts else conversation(messages[place], kind)
        except InputError as error:
            raise InputError(f"Data row {place + 1}: {error}") from None
        problems.append(Problem(ids[place], asked, gold or None, level(levels[place])))
    return problems


def load_exemplars(path: str | Path) -> list[Exemplar]:
    """Worked examples: each a question, with an answer, reasoning or a program."""
    rows = read_table(path)
    try:
        return _exemplars(rows)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _exemplars(rows: list[Row]) -> list[Exemplar]:
    # Here a solution is reasoning, and an output is no answer.
    answer = find_column(rows, [*columns.GOLD, *own_kinds.GOLD]) or "answer"
    rows = [{answer: ""} | row for row in rows]
    rows = [row | {answer: own_kinds.cell_text(row[answer])} if isinstance(row[answer], dict) else row for row in rows]
    reasonings, programs = (_cells(rows, find_column(rows, usual)) for usual in (columns.REASONING, columns.PROGRAM))
    examples = zip(
        own_problems(rows, None, answer, None, None), _cells(rows, answer), reasonings, programs, strict=True
    )
    exemplars = []
    for number, (problem, cell, reasoning, program) in enumerate(examples, 1):
        if not (problem.gold or reasoning or program):
            raise InputError(f"Example {number} has only a question. Add its answer, reasoning or program.")
        check_length(problem.question, f"Example {number}")
        reasoning = reasoning or (cell if _final_answer(cell) != cell else "")
        exemplars.append(Exemplar(problem.question.with_options, problem.gold or "", reasoning, program))
    return exemplars


def _cells(rows: list[Row], column: str | None) -> list[str]:
    return ["" if column is None else text_of(row[column]) for row in rows]


def _questions(rows: list[Row], column: str) -> list[str]:
    questions = _cells(rows, column)
    if "" in questions:
        raise InputError(f"Data row {questions.index('') + 1} has nothing under {column!r}. Fill it in or remove it.")
    context = find_column(rows, columns.CONTEXT)
    contexts = _cells(rows, None if context == column else context)
    return [f"{before}\n\n{question}".lstrip() for before, question in zip(contexts, questions, strict=True)]


def _final_answer(cell: str) -> str:
    """The answer itself, where a cell holds a whole solution in the manner of GSM8K or MATH."""
    if match := re.search(r"(?m)(?<!#)#### *([^#\n]+)\Z", cell):
        return match[1].strip()
    return (boxed(cell) or cell) if "\\boxed" in cell else cell


def _ids(rows: list[Row], given: str | None) -> list[str]:
    ids = _cells(rows, find_column(rows, columns.ID, given))
    seen = {""}
    for number, id_ in enumerate(ids, 1):
        if id_ in seen:
            if given is None:
                return [str(index) for index in range(len(rows))]
            raise InputError(
                f"Data row {number} has the empty or repeated id {id_!r}. Give each row its own {given!r}."
            )
        seen.add(id_)
    return ids
