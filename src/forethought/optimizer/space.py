"""The search space: for each step a model, a strategy, a reasoning style, demonstrations and a wording."""

import math
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, get_args

from forethought.errors import InputError, suggest
from forethought.settings import ModelOptions, SamplingOptions, Settings, layered
from forethought.settings.values import PRICES, SERVER
from forethought.strategies import check_settings
from forethought.strategies.registry import honoured
from forethought.strategies.vote import VOTES, vote_policy
from forethought.workflows.definition import ModelChoice, Step, Workflow
from forethought.workflows.loading import check_step
from forethought.workflows.saved import OF_A_MODEL, Demonstration, Reasoning, Setup, as_json, step_settings
from forethought.workflows.steps import VOTE_TEMPERATURE, settings_of, takes_demonstrations
from forethought.workflows.unedited.program import ProgramStep

# A choice for each knob, by its position among the knob's options. Position 0 is the step as it was written.
Genome = Mapping[str, int]

KNOBS = ("model", "strategy", "reasoning", "demonstrations")
DEMONSTRATIONS, MOST_DEMONSTRATIONS = (2, 4), 16
STRATEGIES: tuple[ModelChoice, ...] = (
    "cot",
    "pal",
    {"strategy": "vote", "branches": 5},
    {"strategy": "adaptive", "max_branches": 12},
    {"strategy": "adaptive", "draw": "mixed", "max_branches": 12},
)
# An unedited program parses its replies, so its prompts stay as they are and nothing may be asked for besides.
OF_A_PROGRAM: tuple[ModelChoice, ...] = (
    {"strategy": "vote", "draw": "plain", "branches": 5},
    {"strategy": "adaptive", "draw": "plain", "max_branches": 12},
)


class Space:
    def __init__(
        self,
        workflow: Workflow,
        base: Settings,
        models: Sequence[ModelChoice] | None = None,
        strategies: Sequence[ModelChoice] = STRATEGIES,
    ) -> None:
        """`models` overrides what the workflow asks for at every step, and `strategies` is only the default."""
        self.knobs: dict[str, list[Any]] = {}
        self.demonstrations: Mapping[str, Sequence[Demonstration]] = {}
        self.taught: dict[str, int] = {}  # the genome that shows all the truths, where the usual counts would not
        self.steps, self._base, self._counted = dict(workflow.steps), base, set[str]()
        for name, step in workflow.steps.items():
            asked = workflow.choices.get(None, {}) | ({"models": list(models)} if models else {})
            own = workflow.choices.get(name, {})
            if own.get("strategies") and not step.answers:
                raise InputError(
                    f"A strategy needs a short answer to work with. Declare step {name!r} with answers=True."
                )
            asked |= own
            self._counted |= {name} if "demonstrations" in asked else set()
            options = self._models(step, asked.get("models", ()))
            if isinstance(step, ProgramStep):
                asked["strategies"] = [*OF_A_PROGRAM, *self._cascades(step, options)]
            self.knobs |= {
                f"{name}.model": options,
                f"{name}.strategy": self._strategies(step, asked.get("strategies", strategies) if step.answers else ()),
                f"{name}.reasoning": _styles(asked.get("reasoning", get_args(Reasoning))),
                f"{name}.demonstrations": _counts(asked.get("demonstrations", DEMONSTRATIONS)),
            }

    def leave_out(self, names: Collection[str]) -> None:
        """These steps stay as they were written."""
        self.steps = {name: step for name, step in self.steps.items() if name not in names}
        self.knobs = {knob: options for knob, options in self.knobs.items() if knob.partition(".")[0] in self.steps}

    def offer(self, instructions: Mapping[str, Sequence[str]]) -> None:
        """Let each of these steps choose among its rewritten instructions."""
        self.knobs |= {f"{name}.instruction": [None, *texts] for name, texts in instructions.items()}

    def wanted(self, name: str, truths: bool = False) -> int:
        """The most demonstrations that a step could use. Truths are short, so it gets more, unless the user counted."""
        counts = self.knobs[f"{name}.demonstrations"]
        return MOST_DEMONSTRATIONS if truths and name not in self._counted else max(counts)

    def show(self, demonstrations: Mapping[str, Sequence[Demonstration]]) -> None:
        """A step that has more than its counts ask for may also be shown them all."""
        self.demonstrations = demonstrations
        for name in self.steps:
            if (count := len(demonstrations.get(name, ()))) > self.wanted(name):
                counts = self.knobs[f"{name}.demonstrations"]
                self.taught[f"{name}.demonstrations"] = len(counts)
                counts.append(count)

    @property
    def models(self) -> list[Settings]:
        """Every model that a candidate could use."""
        return [
            self._model(step, option)
            for name, step in self.steps.items()
            for option in self.knobs[f"{name}.model"]
            if option is not None
        ]

    @property
    def runs_programs(self) -> bool:
        choices = [
            option or step.original.settings
            for step in self.steps.values()
            for option in self.knobs[f"{step.name}.strategy"]
        ]
        return any("sandbox" in honoured(settings_of(self._base, choice)) for choice in choices)

    def setups(self, genome: Genome) -> dict[str, Setup]:
        return {name: self._setup(step, genome) for name, step in self.steps.items()}

    @property
    def leanest(self) -> Genome:
        """The workflow without its optional steps, but for those that answer."""
        knobs = [f"{name}.model" for name, step in self.steps.items() if step.optional and not step.answers]
        return {knob: self.knobs[knob].index(None) for knob in knobs}

    @cached_property
    def surest(self) -> Genome:
        """The vote with the most branches, at every step where that is more than it was written with."""
        found = {}
        for name, step in self.steps.items():
            knob = f"{name}.strategy"
            widths = [self._branches(self._setup(step, {knob: n})) for n in range(len(self.knobs[knob]))]
            if position := widths.index(max(widths)):
                found[knob] = position
        return found

    def branches(self, genome: Genome) -> int:
        """The most that a step's vote could draw."""
        return max(map(self._branches, self.setups(genome).values()))

    def _branches(self, setup: Setup) -> int:
        votes = setup.settings.get("strategy") in VOTES
        return vote_policy(settings_of(self._base, setup.settings)).most if votes else 1

    def identity(self, genome: Genome) -> tuple[tuple[str, int], ...]:
        """Its changes, without those that have no effect, such as the style of a step that is left out."""
        kept: dict[str, int] = {}
        for name, step in self.steps.items():
            positions = [genome.get(f"{name}.{what}", 0) for what in KNOBS]
            model, strategy, _, count = self._options(step, genome)
            if model is None:
                positions[1:] = 0, 0, 0
            else:
                positions[1] *= bool(strategy)
                usable = takes_demonstrations(strategy or step.original.settings) * len(
                    self.demonstrations.get(name, ())
                )
                positions[3] = bisect_left(self.knobs[f"{name}.demonstrations"], min(count, usable))
            kept |= {f"{name}.{what}": position for what, position in zip(KNOBS, positions, strict=True) if position}
            if self._setup(step, genome).instruction is not None:
                kept[f"{name}.instruction"] = genome[f"{name}.instruction"]
        return tuple(kept.items())

    def _options(self, step: Step, genome: Genome) -> list[Any]:
        model, strategy, *rest = (self.knobs[knob][genome.get(knob, 0)] for knob in (f"{step.name}.{k}" for k in KNOBS))
        if model is not None and "cheap" in strategy:  # a cascade needs a second model, on the same server
            main, written = self._model(step, model)[ModelOptions], self._model(step, {})[ModelOptions]
            strategy = strategy if main.model != strategy["cheap"] and main.base_url == written.base_url else {}
        return [model, strategy, *rest]

    def _model(self, step: Step, option: Mapping[str, Any]) -> Settings:
        return settings_of(self._base, layered(step.original.settings, option))

    def _cascades(self, step: Step, options: Sequence[Mapping[str, Any] | None]) -> list[dict[str, Any]]:
        """One from each model on the step's server, but for the dearest where prices tell which that is."""
        models = [self._model(step, option or {})[ModelOptions] for option in options]
        models = [model for model in models if model.base_url == models[0].base_url]
        return [
            {"strategy": "cascade", "draw": "plain", "cheap": model.model}
            | {f"cheap_{name}": getattr(model, name) for name in PRICES if getattr(model, name) is not None}
            for model in models
            if len(models) > 1 and (model.output_price or 0) < max(other.output_price or math.inf for other in models)
        ]

    def _setup(self, step: Step, genome: Genome) -> Setup:
        model, strategy, style, count = self._options(step, genome)
        if model is None:
            return Setup(skip=True)
        settings = layered(step.original.settings, model)
        if strategy:
            settings = _without_strategy(settings) | strategy
        shown = self.demonstrations.get(step.name, ())[:count] if takes_demonstrations(settings) else ()
        knob = f"{step.name}.instruction"
        wording = self.knobs[knob][genome[knob]] if knob in genome and step.says_wording(settings) else None
        return Setup.model_construct(
            settings=settings, reasoning=style, demonstrations=tuple(shown), instruction=wording
        )

    def _models(self, step: Step, choices: Sequence[ModelChoice]) -> list[dict[str, Any] | None]:
        """`None` leaves the step out."""
        main = as_json(self._base, SERVER)
        options: dict[object, dict[str, Any] | None] = {}
        for option in [{}, *(layered(main, choice_settings(choice, "model")) for choice in choices)]:
            options.setdefault(self._model(step, option)[ModelOptions].key, option)
        return [*options.values(), *([None] if step.optional else [])]

    def _strategies(self, step: Step, choices: Sequence[ModelChoice]) -> list[dict[str, Any]]:
        written = step.original.settings
        kept = _without_strategy(written)
        options = (strategy_option(choice, settings_of(self._base, kept)) for choice in choices)
        return [{}, *(option for option in options if kept | option != written)]


def strategy_option(choice: ModelChoice, base: Settings) -> dict[str, Any]:
    option = choice_settings(choice, "strategy")
    check_step(option)
    check_settings(settings_of(base, option))
    if base[SamplingOptions].temperature == 0 and option["strategy"] in VOTES:
        return {"temperature": VOTE_TEMPERATURE} | option  # greedy branches would all be the same
    return option


def _without_strategy(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in (*OF_A_MODEL, *SamplingOptions.names())}


def choice_settings(choice: object, key: str) -> dict[str, Any]:
    if isinstance(choice, str):
        choice = {key: choice}
    if not isinstance(choice, Mapping) or key not in choice:
        raise InputError(f"A {key} to try should be a name, or a dictionary of settings that has {key!r}.")
    return step_settings(choice)


def _styles(styles: Sequence[Any]) -> list[str]:
    for style in styles:
        if style not in get_args(Reasoning):
            raise InputError(f"Unknown reasoning style {style!r}. {suggest(str(style), get_args(Reasoning))}")
    return list(dict.fromkeys(["none", *styles]))


def _counts(counts: Sequence[Any]) -> list[int]:
    for count in counts:
        if type(count) is not int or not 0 <= count <= MOST_DEMONSTRATIONS:
            raise InputError(f"A step cannot have {count!r} demonstrations. Give 0 to {MOST_DEMONSTRATIONS}.")
    return sorted({0, *counts})
