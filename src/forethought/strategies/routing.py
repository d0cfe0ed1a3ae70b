"""A cascade that decides from the cheap model's prefill, so that a hard question costs no cheap reply."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from forethought.errors import InputError
from forethought.model import ModelInfo, Prompt, Sampling, Usage
from forethought.policies import Allocator
from forethought.policies.allocation import SignalOptions, allocator_for, allocator_id, load_allocator, signals_for
from forethought.policies.fitted import Fitted, Subject
from forethought.records import Answer, Exemplar, Question
from forethought.sampler import Sampler
from forethought.settings import ModelOptions, Options, Settings, Trait, setting
from forethought.settings.declaring import Share
from forethought.strategies.cascade import CheapOptions, cheap_config, cheap_settings
from forethought.strategies.registry import honoured
from forethought.strategies.rungs import CALIBRATED, Climbing, Rung, RungOutcome
from forethought.strategies.strategy import Strategy
from forethought.strategies.vote import CONTENT_STEPS, Vote


class RouteOptions(Options):
    title, place = "Routing", 27
    advice = "It is for --strategy route."

    route_threshold: Share = setting(0.7, "The predicted success rate from which the cheap model answers.")


class PredictedRung(Rung):
    """The allocator is fitted to this rung's model, and says how likely one of its samples is to be right."""

    def _make(self, info: ModelInfo) -> Vote:
        vote = super()._make(info)  # it has no allocator if its count is fixed
        vote.allocator = vote.allocator or allocator_for(self.settings, info, vote.prompt_id)
        vote.signals = signals_for(self.settings, info)
        return vote

    async def attempt(self, sampler: Sampler, question: Question, below: Sequence[Answer]) -> RungOutcome:
        vote = self.vote_on(sampler.info)
        assert vote.allocator
        prefill = await vote.prefill(sampler, question)
        if (success := vote.allocator.prior(question.text, prefill).success) is None:
            raise InputError("To route, the allocator must give a success rate: return `branches, success`.")
        is_easy = success >= self.settings[RouteOptions].route_threshold
        answer = await vote(sampler, question, prefill) if is_easy else None
        return RungOutcome(answer, is_easy, {"predicted_success": success})


class Route(Climbing, Strategy):
    name = "route"
    allocator: Allocator

    @classmethod
    def honours(cls, settings: Settings) -> set[str]:
        cheap = honoured(_cheap_settings(settings)) - ModelOptions.names(Trait.OPENS_MODEL)
        own = {"allocator", "signal", *RouteOptions.names(), *CheapOptions.names()}
        return (cheap | honoured(_main_settings(settings)) | own) - CALIBRATED

    @classmethod
    def takes_worded_exemplars(cls, settings: Settings) -> bool:
        return Vote.takes_worded_exemplars(_main_settings(settings))

    def __init__(self, settings: Settings, info: ModelInfo, exemplars: Sequence[Exemplar] | None = None) -> None:
        super().__init__(settings, info, exemplars)
        self._cheap, main = _cheap_settings(settings), Rung("main", _main_settings(settings), exemplars)
        self.rungs = [PredictedRung("cheap", self._cheap, exemplars, self._cheap), main]
        self._main = main.vote_on(info)
        self.allocator = load_allocator(self._cheap[SignalOptions].allocator or "")
        self.notes, self.other_models = self._main.notes, [self._cheap]

    @property
    def label(self) -> str:
        return f"route-{self.settings[RouteOptions].route_threshold:g}"

    @property
    def config(self) -> dict[str, Any]:
        own = {"adaptive_branching": True, "prompt_id": None, "allocator_id": allocator_id(self.allocator)}
        return self._main.config | own | cheap_config(self.settings, self._cheap)

    def openings(self, question: Question) -> Sequence[tuple[Prompt, Sampling]]:
        return self._main.openings(question)

    async def __call__(self, sampler: Sampler, question: Question) -> Answer:
        answer = await super().__call__(sampler, question)
        tried = {rung["name"]: rung for rung in answer.trace["rungs"]}
        route = {
            "model": tried[answer.rung]["model"],
            "predicted_success": tried["cheap"].get("predicted_success"),
            "usage": {name: tried[name]["usage"] if name in tried else asdict(Usage()) for name in ("cheap", "main")},
        }
        return replace(answer, trace={**answer.trace, "route": route})


def _main_settings(settings: Settings) -> Settings:
    return settings.changed(strategy="adaptive", allocator=None, signal=None)


def _cheap_settings(settings: Settings) -> Settings:
    cheap = cheap_settings(settings)
    signals = cheap[SignalOptions]
    if signals.allocator is None:
        raise InputError(
            f"Strategy route needs an --allocator that is fitted to {cheap.model}. `forethought calibrate` makes one."
        )
    if isinstance(allocator := load_allocator(signals.allocator), Fitted):
        allocator.check(signals.allocator, Subject(model=cheap.model))
    steps = CONTENT_STEPS if signals.content_steps is None else signals.content_steps
    return cheap.changed(strategy="adaptive", content_steps=steps)
