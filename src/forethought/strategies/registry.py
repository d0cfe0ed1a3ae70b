"""From settings to a strategy. A setting that nothing would act on is refused here, before a model is fetched."""

from collections.abc import Collection, Sequence

from forethought.errors import InputError, suggest
from forethought.model import ModelInfo
from forethought.records import Exemplar
from forethought.settings import ModelOptions, Settings, StrategyOptions, declared
from forethought.settings.groups import is_path
from forethought.strategies.strategy import STRATEGIES, Strategy
from forethought.strategies.tree.puzzles import WORDS, task_of

FILE = "FILE"  # the name under which the strategy that runs a workflow's file is registered
PUZZLE_STRATEGIES = ("tree", "direct", "cot", "vote", "adaptive")


def strategies() -> dict[str, type[Strategy]]:
    declared()  # imports them all
    return {name: strategy for strategy in STRATEGIES for name in strategy.names()}


def strategy_name(settings: Settings) -> str:
    return settings[StrategyOptions].strategy or ("adaptive" if task_of(settings) is WORDS else "tree")


def strategy_class(settings: Settings) -> type[Strategy]:
    name, task, known = strategy_name(settings), task_of(settings), strategies()
    if (strategy := known.get(FILE if is_path(name) else name)) is None:
        raise InputError(f"Unknown strategy {name!r}. {suggest(name, known.keys() - {FILE})}")
    if task is not WORDS and not strategy.solves_puzzles:
        raise InputError(f"The task {task.name} has no strategy {name!r}. Choose from: {', '.join(PUZZLE_STRATEGIES)}.")
    return strategy


def honoured(settings: Settings) -> set[str]:
    """The settings that the chosen strategy and backend act on."""
    backend = settings[ModelOptions].runs_on
    of_model = {name for name in ModelOptions.names() if backend in (declared()[name][1].backends or [backend])}
    return {*of_model, *StrategyOptions.names(), "seed", *strategy_class(settings).honours(settings)}


def check_settings(settings: Settings, variants: Sequence[Settings] = ()) -> None:
    """Refuse a setting that would be ignored. With `variants`, as in a sweep, one of those must act on it."""
    variants = variants or [settings]
    names = " or ".join(dict.fromkeys(map(strategy_name, variants)))
    refuse_unused(settings, {name for each in variants for name in honoured(each)}, f"Strategy {names}")


def refuse_unused(settings: Settings, used: Collection[str], who: str) -> None:
    for name in sorted(settings.chosen.keys() - used - settings.shared):
        group, each = declared()[name]
        if each.backends:
            backend, others = settings[ModelOptions].runs_on, " or ".join(each.backends)
            raise InputError(f"The {backend} backend cannot honour {name}. Drop it, or use {others}.")
        raise InputError(f"{who} cannot honour {name} with these settings. {group.advice} Otherwise, drop {name}.")


def without_unused(settings: Settings) -> Settings:
    """Without the settings that are meant for other strategies or backends."""
    return settings.without(settings.given.keys() - honoured(settings))


def build_strategy(settings: Settings, info: ModelInfo, exemplars: Sequence[Exemplar] | None = None) -> Strategy:
    return strategy_class(settings)(without_unused(settings), info, exemplars)
