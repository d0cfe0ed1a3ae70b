"""Reading a question's signals and sampling nothing. As a strategy, it is stored and resumed like any evaluation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from forethought.errors import InputError
from forethought.model import ModelInfo, Prompt, Sampling
from forethought.policies.allocation import SignalOptions, signals_for
from forethought.records import Answer, Exemplar, Question
from forethought.sampler import Sampler
from forethought.settings import PromptOptions, Settings
from forethought.strategies.strategy import Strategy
from forethought.strategies.vote import CONTENT_STEPS, Vote, draws_of

DIGITS = 5  # significant, of a hidden state's figures: more than a 16-bit model computes
KEPT = ("hidden", "entropies")  # so that a signal written later can read them; logits are a hundred times the size
DECODING = ("temperature", "top_p", "top_k")


class SignalDump(Strategy):
    """The prefill that a vote under the same settings would read."""

    name = "signals"
    served = answers = False

    @classmethod
    def honours(cls, settings: Settings) -> set[str]:
        return {"draw", "signal", "analysis_prompt", "content_steps", *DECODING, *PromptOptions.names()}

    @classmethod
    def takes_worded_exemplars(cls, settings: Settings) -> bool:
        return Vote.takes_worded_exemplars(settings.changed(strategy="vote"))

    def __init__(self, settings: Settings, info: ModelInfo, exemplars: Sequence[Exemplar] | None = None) -> None:
        if info.signals == "none":
            raise InputError(f"{info.name} gives no prefill signals on this backend. Use the local or the vllm one.")
        first = draws_of(settings.changed(strategy="vote"))[0]
        steps, self._hidden = settings[SignalOptions].content_steps, info.gives_hidden
        self._vote = Vote(settings.changed(strategy=first.name), info, exemplars)
        self._vote.content_steps = CONTENT_STEPS if steps is None else steps
        self._vote.signals = signals_for(settings, info)
        self.notes = () if self._hidden else ("This backend gives no hidden states, so no probe can be fitted.",)

    @property
    def config(self) -> dict[str, Any]:
        decoding = {name: getattr(self._vote.draws[0].sampling, name) for name in DECODING}
        return decoding | {"content_steps": self._vote.content_steps, "prompt_id": self._vote.prompt_id}

    def openings(self, question: Question) -> list[tuple[Prompt, Sampling]]:
        request = self._vote.prefill_request(question)
        return [(request.prompt, replace(request.sampling, max_tokens=request.content_steps))]

    async def __call__(self, sampler: Sampler, question: Question) -> Answer:
        prefill = await self._vote.prefill(sampler, question, *(["hidden"] if self._hidden else []))
        kept = {name: [float(f"{x:.{DIGITS}g}") for x in getattr(prefill, name)] for name in KEPT}
        return Answer(
            value=None,
            reasoning="",
            distribution={},
            stop_reason="signals",
            branches=(),
            usage=sampler.usage,
            signals=prefill.signals,
            signals_approximate=prefill.approximate,
            no_answer_reason="Only the signals were asked for.",
            trace={name: figures for name, figures in kept.items() if figures},
        )
