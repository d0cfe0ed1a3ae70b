"""One step, run under one setup: its model, its reasoning style, its demonstrations and its strategy."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from forethought.answers import Kind, Maths
from forethought.endpoints import public_url
from forethought.model import Message, ModelInfo
from forethought.records import Answer, Exemplar, Question
from forethought.sampler import Sampler
from forethought.settings import ModelOptions, Settings, Trait, named
from forethought.strategies import Strategy, build_strategy, strategy_class
from forethought.strategies.draws.plain import Plain
from forethought.strategies.tally import answer_of, with_value
from forethought.workflows.definition import Reply, Step, Workflow
from forethought.workflows.saved import Demonstration, Setup

VOTE_TEMPERATURE = 0.7  # where a step is greedy, since its branches would all be the same

# Reasoning is a call of its own, so that the reply which the workflow's code reads keeps its form.
FIRST = {
    "chain": "Do not give your reply yet. First think it through, step by step.",
    "plan": "Do not give your reply yet. First write a short plan: the steps to take, without carrying them out.",
}
NOTES = {"chain": "Your reasoning so far:", "plan": "Your plan:"}


def settings_of(base: Settings, own: Mapping[str, Any]) -> Settings:
    """A step's own settings over those of the whole workflow. Without a strategy, it is one plain call."""
    inherited, url = base.without(named(Trait.PER_STEP)), base[ModelOptions].base_url
    inherited.shared = frozenset(inherited.given)
    if url and own.get("base_url") == public_url(url):
        own = {**own, "base_url": url}  # a saved address has lost its password
    return inherited.changed(**{"strategy": Plain.name, **own})


def takes_demonstrations(own: Mapping[str, Any]) -> bool:
    """Demonstrations are replies in words, which can teach nothing to a program or a tree."""
    return "strategy" not in own or strategy_class(settings := Settings(**own)).takes_worded_exemplars(settings)


class StepRunner:
    def __init__(self, step: Step, setup: Setup, base: Settings) -> None:
        self.step, self.setup, self._worded = step, setup, step.reworded(setup.instruction)
        self.settings = settings_of(base, setup.settings).changed(system=self._worded.system)
        self._strategies: dict[tuple[Demonstration, ...], Strategy] = {}

    def strategy(self, info: ModelInfo, shown: tuple[Demonstration, ...] = ()) -> Strategy:
        if shown not in self._strategies:
            usable = shown if takes_demonstrations(self.setup.settings) else ()
            exemplars = [Exemplar(one.prompt, Maths().read(one.reply).value or "", one.reply) for one in usable]
            self._strategies[shown] = build_strategy(self.settings, info, exemplars or None)
        return self._strategies[shown]

    async def __call__(
        self, sampler: Sampler, prompt: str, history: tuple[Message, ...], index: int, hidden: frozenset[int]
    ) -> Reply:
        """`index` counts the earlier calls with this prompt, so that a plain call in a loop draws afresh.

        The demonstrations at the `hidden` positions are not shown.
        """
        shown = self.shown(hidden)
        if (style := self.setup.reasoning) != "none":
            asked = _joined(prompt, self._worded.instruction, FIRST[style])
            notes = await self._call(sampler, Question(asked, history=history), (), index)
            prompt = _joined(prompt, f"{NOTES[style]}\n{notes}")
        if "strategy" in self.setup.settings:
            answer = await self.strategy(sampler.info, shown)(sampler, Question(prompt, history=history))
            return reply_of(answer, with_value(answer))
        asked = _joined(prompt, self._worded.instruction)
        return await self._call(sampler, Question(asked, history=history), shown, index)

    def shown(self, hidden: frozenset[int]) -> tuple[Demonstration, ...]:
        return tuple(one for position, one in enumerate(self.setup.demonstrations) if position not in hidden)

    async def _call(self, sampler: Sampler, question: Question, shown: Sequence[Demonstration], index: int) -> Reply:
        shots = [Exemplar(_joined(one.prompt, self._worded.instruction), reasoning=one.reply) for one in shown]
        branch = await Plain(self.settings, sampler.info, shots).branch(sampler, question, index)
        return reply_of(answer_of([replace(branch, kind="step")], [branch.value], sampler.usage), branch.text.strip())


def runners_of(workflow: Workflow, setups: Mapping[str, Setup], base: Settings) -> dict[str, StepRunner]:
    """A step that `setups` does not name runs as it was written."""
    return {name: StepRunner(step, setups.get(name, step.original), base) for name, step in workflow.steps.items()}


def own_demonstrations(runners: Iterable[StepRunner], inputs: Mapping[str, Any]) -> frozenset[int]:
    """The positions of the demonstrations that were made from this very input, and so would give its answer away.

    The steps' demonstrations at one position come from one example, whether or not each quotes it.
    """
    shown = [(position, one.prompt) for runner in runners for position, one in enumerate(runner.setup.demonstrations)]
    asked = max((str(value).strip() for value in inputs.values()), key=len, default="")
    quoting = [(position, prompt) for position, prompt in shown if asked and asked in prompt]
    return frozenset(position for position, prompt in quoting if re.search(rf"(?<!\w){re.escape(asked)}(?!\w)", prompt))


def reply_of(answer: Answer, text: str, kind: Kind | None = None) -> Reply:
    reply = Reply(text)
    reply.answer, reply.kind = answer, kind or Maths()
    return reply


def _joined(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))
