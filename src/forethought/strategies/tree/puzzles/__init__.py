"""The built-in kinds of puzzle, by the name that the `task` setting gives them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from forethought.errors import InputError, suggest
from forethought.records import Exemplar, Question
from forethought.settings import Settings
from forethought.strategies.tree.puzzle import Puzzle
from forethought.strategies.tree.puzzles.coding import Challenge
from forethought.strategies.tree.puzzles.crossword import Crossword
from forethought.strategies.tree.puzzles.game24 import Game24
from forethought.strategies.tree.puzzles.words import WordProblem

__all__ = ["WORDS", "Kind", "WordProblem", "kind_of"]


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    puzzle: type[Puzzle[Any]]
    pose: Callable[[Question, Settings, Sequence[Exemplar] | None], Puzzle[Any]]
    takes_exemplars: bool = False
    aliases: tuple[str, ...] = ()

    def ignored(self, settings: Settings) -> tuple[str, ...]:
        """Notes on the settings that were given and do nothing here."""
        names = ["prompt", *([] if self.takes_exemplars else ["exemplars", "num_fewshot"])]
        return tuple(
            f"The task {self.name} has prompts of its own, and ignores {n}." for n in names if getattr(settings, n)
        )


WORDS = Kind("words", WordProblem, WordProblem, takes_exemplars=True)
KINDS = (
    WORDS,
    Kind("game24", Game24, lambda question, *_: Game24(question.text), aliases=("24", "gameof24")),
    Kind("code", Challenge, Challenge, takes_exemplars=True, aliases=("coding", "humaneval")),
    Kind("crossword", Crossword, lambda question, *_: Crossword(question.text), aliases=("crosswords",)),
)


def kind_of(task: str | None) -> Kind:
    key = re.sub(r"[\W_]", "", task or WORDS.name)
    for kind in KINDS:
        if key in (kind.name, *kind.aliases):
            return kind
    raise InputError(f"Unknown task {task!r}. {suggest(key, (kind.name for kind in KINDS))}")
