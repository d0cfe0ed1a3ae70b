"""Tasks whose questions are puzzles: their published layouts, and how an answer to each is scored."""

from dataclasses import replace
from functools import partial

from forethought.answers import Verdict
from forethought.errors import InputError
from forethought.sandbox import failure_of
from forethought.sandbox.running import Sandbox
from forethought.strategies.tree.puzzles import WORDS, task_named
from forethought.strategies.tree.puzzles.arithmetic import TARGET, fault_in, read_numbers
from forethought.strategies.tree.puzzles.crossword import SIZE, read_clues, shares_right, write_clues
from forethought.strategies.tree.puzzles.source import runs_an_assert
from forethought.tasks.columns import Row
from forethought.tasks.layouts import Problems, level, new_problem
from forethought.tasks.task import Problem, Scorer, Task

TEST_SECONDS = 20.0  # for all the hidden tests of a problem


def game24(row: Row) -> Problems:
    """A puzzle's difficulty is the percentage of people who failed it."""
    solved = level(row.get("Solved rate", ""))
    yield new_problem(row["Puzzles"], str(TARGET), difficulty=None if solved is None else round(100 - solved, 2))


def humaneval(row: Row) -> Problems:
    """The hidden tests are the gold answer, so no strategy sees them."""
    yield new_problem(row["prompt"], f"{row['test'].strip()}\n\ncheck({row['entry_point']})")


def crossword(row: Row) -> Problems:
    letters = "".join(row["letters"])
    rows = (letters[start : start + SIZE] for start in range(0, SIZE**2, SIZE))
    yield new_problem(write_clues(row["clues"]), " ".join(rows))


async def makes_24(value: str, gold: str, problem: Problem) -> Verdict:
    return Verdict(fault_in(value, read_numbers(problem.question.text)) is None)


async def passes_tests(value: str, gold: str, problem: Problem, sandbox: Sandbox = "auto") -> Verdict:
    return Verdict(await failure_of(value, gold, sandbox, TEST_SECONDS) is None)


async def same_grid(value: str, gold: str, problem: Problem) -> Verdict:
    return Verdict(shares_right(value, gold)[0] == 1)


def posed_as(task: Task, name: str | None, sandbox: Sandbox) -> Task:
    """The task with its questions taken as puzzles of the kind that the `task` setting names."""
    kind = task_named(name or task.kind)
    scorers: dict[str, Scorer] = {
        "game24": makes_24,
        "code": partial(passes_tests, sandbox=sandbox),
        "crossword": same_grid,
    }
    if kind.name == (task.kind or WORDS.name):
        return replace(task, scorer=scorers.get(kind.name, task.scorer))
    if task.kind:
        raise InputError(f"{task.name} holds puzzles of the task {task.kind}, not {kind.name}. Drop --task.")
    problems = []
    for problem in task.problems:
        try:
            problems.append(_posed(problem, kind.name))
        except InputError as error:
            raise InputError(f"{task.source}, problem {problem.id}: {error}") from None
    return replace(task, problems=problems, scorer=scorers[kind.name], kind=kind.name)


def _posed(problem: Problem, kind: str) -> Problem:
    text, gold = problem.question.text, problem.gold
    if kind == "game24":
        read_numbers(text)
        return replace(problem, gold=str(TARGET))
    if kind == "crossword":
        read_clues(text)
        if gold and sum(map(str.isalpha, gold)) != SIZE**2:
            raise InputError("Its answer is not 25 letters. Give the five rows, as in 'AGEND MOTOR ARTSY SALLE SLEER'.")
    elif gold and not runs_an_assert(gold):
        # Run as tests, a model solution or an uncalled test function would pass any code at all.
        raise InputError(
            "Its answer has no assert that would run. Give its hidden tests there as assert lines, "
            "or name them with --answer-column."
        )
    return problem
