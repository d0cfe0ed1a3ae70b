"""From the `task` setting to a puzzle: a built-in one by its name, or the user's as FILE.py:Class."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from inspect import isabstract
from typing import Any

from forethought.errors import InputError, suggest
from forethought.records import Exemplar, Question
from forethought.settings import SamplingOptions, Settings, StrategyOptions
from forethought.strategies.tree.guarded import guarded, is_ours
from forethought.strategies.tree.puzzle import Puzzle
from forethought.strategies.tree.puzzles.coding import Challenge
from forethought.strategies.tree.puzzles.crossword import Crossword
from forethought.strategies.tree.puzzles.game24 import Game24
from forethought.strategies.tree.puzzles.words import WordProblem
from forethought.usercode import call, is_plugin, load_object, split_options


@dataclass(frozen=True, slots=True)
class PuzzleTask:
    name: str
    puzzle: type[Puzzle[Any]]
    aliases: tuple[str, ...] = ()
    source: str | None = None  # FILE.py:Class

    @property
    def honours(self) -> set[str]:
        return {"system", *SamplingOptions.names(), *self.puzzle.honours}

    def pose(self, question: Question, settings: Settings, exemplars: Sequence[Exemplar] | None = None) -> Puzzle[Any]:
        if is_ours(self.puzzle):
            return self.puzzle.pose(question, settings, exemplars)
        return guarded(
            call(f"Making {self.name}({question.text[:40]!r})", self.puzzle.pose, question, settings, exemplars)
        )


WORDS = PuzzleTask("words", WordProblem)
TASKS = (
    WORDS,
    PuzzleTask("game24", Game24, ("24", "gameof24")),
    PuzzleTask("code", Challenge, ("coding", "humaneval")),
    PuzzleTask("crossword", Crossword, ("crosswords",)),
)


def task_named(name: str | None) -> PuzzleTask:
    if name and is_plugin(name):
        return _users(name)
    key = re.sub(r"[\W_]", "", name.lower()) if name else WORDS.name
    for task in TASKS:
        if key in (task.name, *task.aliases):
            return task
    near = suggest(key, (task.name for task in TASKS))
    raise InputError(f"Unknown task {name!r}. {near} Name a puzzle of your own as FILE.py:Class.")


def task_of(settings: Settings) -> PuzzleTask:
    return task_named(settings[StrategyOptions].task)


def _users(source: str) -> PuzzleTask:
    if split_options(source)[1]:
        raise InputError(f"The task {source} takes no options. Name it as FILE.py:Class.")
    puzzle = load_object(source, "puzzle")
    if not (isinstance(puzzle, type) and issubclass(puzzle, Puzzle)):
        raise InputError(f"The task {source} is not a subclass of forethought.Puzzle. Name one, as FILE.py:Class.")
    if isabstract(puzzle):
        raise InputError(f"The puzzle {source} lacks {', '.join(sorted(puzzle.__abstractmethods__))}. Define each.")
    return PuzzleTask(puzzle.__name__, puzzle, source=source)
