"""Tree search, and the puzzles that come with it."""

from collections.abc import Sequence

from forethought.answers import group
from forethought.errors import InputError
from forethought.model import ModelInfo
from forethought.records import Answer, Exemplar
from forethought.settings import Settings
from forethought.strategies.strategy import Strategy
from forethought.strategies.tree.baselines import BASELINES, Attempts
from forethought.strategies.tree.puzzle import Ask, Puzzle
from forethought.strategies.tree.puzzles import WORDS, kind_of
from forethought.strategies.tree.strategy import TreeSearch, search

__all__ = ["Ask", "Puzzle", "build_tree", "check_tree", "groups_of", "is_tree", "search"]


def is_tree(settings: Settings) -> bool:
    """Whether these settings are this package's to build: a search, or any way of trying a puzzle."""
    return settings.strategy == "tree" or kind_of(settings.task) is not WORDS


def check_tree(settings: Settings) -> None:
    kind = kind_of(settings.task)
    if settings.strategy not in (known := ["tree", *BASELINES]):
        raise InputError(
            f"The task {kind.name} has no strategy {settings.strategy!r}. Choose from: {', '.join(known)}."
        )


async def groups_of(answer: Answer) -> list[str | None]:
    """For each branch, the answer that it voted for. A puzzle's are compared as text: all its right ones equal 24."""
    values = [branch.value for branch in answer.branches]
    return await group(values) if answer.trace.get("task", WORDS.name) == WORDS.name else values


def build_tree(settings: Settings, info: ModelInfo, exemplars: Sequence[Exemplar] | None = None) -> Strategy:
    """A puzzle is searched, unless a strategy is named."""
    searches = settings.strategy == "tree" or "strategy" not in settings.model_fields_set
    return (TreeSearch if searches else Attempts)(settings, info, kind_of(settings.task), exemplars)
