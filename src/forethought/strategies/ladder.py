"""A cascade within one model: replies without thinking, then thinking where those are unsure, then more branches."""

from collections.abc import Sequence
from typing import Any

from forethought.errors import InputError
from forethought.model import ModelInfo, Prompt, Sampling
from forethought.policies.catalogue import VoteOptions
from forethought.policies.escalation import QUICK, stands_alone
from forethought.records import Answer, Exemplar, Question
from forethought.sampler import Sampler
from forethought.scorers.options import VerifierOptions
from forethought.settings import ModelOptions, Settings
from forethought.strategies.draws.early_exit import EarlyExit, ExitOptions
from forethought.strategies.draws.no_thinking import without_thinking
from forethought.strategies.registry import honoured
from forethought.strategies.rungs import (
    OF_ONE_VOTE,
    CheckedRung,
    Climbing,
    Rung,
    RungOutcome,
    checked_settings,
    single_draw,
)
from forethought.strategies.strategy import Strategy
from forethought.strategies.tally import votes_of


class ThinkingRung(Rung):
    """One branch that thinks."""

    async def attempt(self, sampler: Sampler, question: Question, below: Sequence[Answer]) -> RungOutcome:
        answer = await self.vote_on(sampler.info)(sampler, question)
        own, *earlier = await votes_of([*answer.branches, *(b for each in below for b in each.branches)], question.kind)
        threshold = self.settings[VoteOptions].settle_threshold
        return RungOutcome(answer, stands_alone(threshold, answer.branches[0].score, confirmed=own in earlier))


class MoreRung(Rung):
    """An adaptive vote of thinking branches, whose first is that of the rung below."""

    async def attempt(self, sampler: Sampler, question: Question, below: Sequence[Answer]) -> RungOutcome:
        drawn = [branch for answer in below if answer.rung == "thinking" for branch in answer.branches]
        return RungOutcome(await self.vote_on(sampler.info)(sampler, question, drawn=drawn), True)


class Ladder(Climbing, Strategy):
    name = "ladder"

    @classmethod
    def honours(cls, settings: Settings) -> set[str]:
        names = honoured(checked_settings(settings)) | honoured(_thinking_settings(settings, exits=False))
        exits = ExitOptions.names() if settings[ModelOptions].runs_on != "http" else set()
        return names - OF_ONE_VOTE - {"branches"} | exits | {"settle_threshold", "max_branches"}

    @classmethod
    def takes_worded_exemplars(cls, settings: Settings) -> bool:
        return settings[VoteOptions].draw in (None, "cot")

    def __init__(self, settings: Settings, info: ModelInfo, exemplars: Sequence[Exemplar] | None = None) -> None:
        super().__init__(settings, info, exemplars)
        if not may_think(settings, info):
            advice = "Add --thinking" if info.switches_thinking else "Use a model that can, or --strategy cascade"
            raise InputError(f"Strategy ladder needs a model that thinks, and {info.name} does not. {advice}.")
        quick = settings.without({"thinking_tokens"})
        if exemplars is not None and not quick[VoteOptions].draw:
            quick = quick.changed(draw="cot")
        unprobed = settings.without({"verifier"}) if settings[VerifierOptions].probe else settings  # of quick chains
        thinking = _thinking_settings(unprobed, exits=info.pauses_thinking)
        more = thinking.changed(strategy="adaptive", branches=None, max_branches=settings[VoteOptions].max_branches)
        checked = CheckedRung("quick", checked_settings(quick), exemplars)
        if settings[ModelOptions].runs_on != "http":  # a server may write on, and bill for it, once we hang up
            checked.cut = QUICK
        self.rungs = [
            checked,
            ThinkingRung("thinking", thinking, exemplars),
            MoreRung("more", more.changed(content_steps=0), exemplars),
        ]
        self._quick, self._thinking = self.rungs[0].vote_on(without_thinking(info)), self.rungs[1].vote_on(info)
        self.first_round, self.verifier = self._quick.first_round, self._quick.verifier

    @property
    def label(self) -> str:
        return f"ladder-{self.settings[VoteOptions].settle_threshold:g}"

    @property
    def config(self) -> dict[str, Any]:
        own = {"adaptive_branching": True, "prompt_id": None, "max_branches": self.settings[VoteOptions].most}
        return self._thinking.config | own | {"draw": self.rungs[0].settings[VoteOptions].draw}

    def openings(self, question: Question) -> Sequence[tuple[Prompt, Sampling]]:
        return [*self._quick.openings(question), *self._thinking.openings(question)]


def may_think(settings: Settings, info: ModelInfo) -> bool:
    """What a server's model does is not known before it replies, so there the user's word is taken."""
    model = settings[ModelOptions]
    return info.thinks or (model.runs_on == "http" and model.thinking is not False)


def _thinking_settings(settings: Settings, *, exits: bool) -> Settings:
    draw = single_draw(settings)
    draw = EarlyExit.name if exits and draw == "cot" else draw
    return settings.without(OF_ONE_VOTE).changed(strategy="vote", branches=1, draw=draw)
