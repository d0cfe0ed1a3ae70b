"""Tasks whose questions are puzzles: their published layouts, and how an answer to each is scored."""

from dataclasses import replace

from forethought.answers import Verdict
from forethought.errors import InputError
from forethought.settings import Settings, StrategyOptions
from forethought.strategies.tree.puzzle import awaited, overrides
from forethought.strategies.tree.puzzles import WORDS, PuzzleTask, task_named
from forethought.strategies.tree.puzzles.arithmetic import TARGET
from forethought.strategies.tree.puzzles.crossword import SIZE, write_clues
from forethought.tasks.columns import Row
from forethought.tasks.layouts import Problems, level, new_problem
from forethought.tasks.task import Problem, Scorer, Task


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


def graded_by(kind: PuzzleTask, settings: Settings | None = None) -> Scorer:
    async def score(value: str, gold: str, problem: Problem) -> Verdict:
        return Verdict(await awaited(kind.pose(problem.question, settings or Settings()).grade(value, gold)))

    return score


makes_24, passes_tests, same_grid = (graded_by(task_named(name)) for name in ("game24", "code", "crossword"))


def posed_as(task: Task, settings: Settings) -> Task:
    """The task with its questions taken as puzzles of the kind that the `task` setting names."""
    kind = task_named(settings[StrategyOptions].task or task.kind)
    name = kind.source or kind.name
    if task.kind == name:
        return replace(task, scorer=graded_by(kind, settings))
    if task.kind and not kind.source:
        raise InputError(f"{task.name} holds puzzles of the task {task.kind}, not {kind.name}. Drop --task.")
    if kind is WORDS:
        return task
    problems = []
    for problem in task.problems:
        try:
            problems.append(replace(problem, gold=kind.pose(problem.question, settings).gold_for(problem.gold)))
        except InputError as error:
            raise InputError(f"{task.source}, problem {problem.id}: {error}") from None
    if task.kind:  # a benchmark's figure is by its own grader, whoever's puzzle plays it
        return replace(task, kind=name)
    trusts_check = not overrides(kind.puzzle, "grade")
    return replace(task, problems=problems, scorer=graded_by(kind, settings), kind=name, trusts_check=trusts_check)
