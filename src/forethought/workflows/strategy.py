"""A workflow as a strategy: the question is its function's one argument, and the answer is read from its output."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from forethought.answers import Choice, Kind
from forethought.model import Message, ModelInfo, Usage
from forethought.policies.catalogue import VoteOptions
from forethought.records import Answer, Branch, Exemplar, Question
from forethought.sampler import Sampler
from forethought.settings import (
    ModelOptions,
    SamplingOptions,
    Settings,
    Trait,
    consent,
    layered,
    named,
)
from forethought.strategies import Strategy, check_settings, strategy_name
from forethought.strategies.draws.draw import answered
from forethought.strategies.draws.program import plain_option
from forethought.strategies.registry import FILE, honoured
from forethought.strategies.tally import answer_of, votes_of
from forethought.workflows.definition import Exact, Reply, inputs_in, needed_inputs
from forethought.workflows.execution import Execution, WorkflowResult, as_json_values, main_part
from forethought.workflows.loading import SHIPPED, Loaded, load_workflow
from forethought.workflows.saved import OF_A_MODEL
from forethought.workflows.steps import runners_of, settings_of
from forethought.workflows.unedited.execution import execution_of


class WorkflowStrategy(Strategy):
    takes_inputs = True

    @classmethod
    def names(cls) -> Collection[str]:
        return [*SHIPPED, FILE]

    @classmethod
    def honours(cls, settings: Settings) -> set[str]:
        """Whatever some step inherits and acts on."""
        loaded = load_workflow(settings)
        for step in loaded.workflow.steps.values():
            check_settings(settings_of(settings, step.original.settings))
        names: set[str] = set()
        for own in (setup.settings for setup in loaded.setups.values() if not setup.skip):
            # A step without a strategy is one call, and no vote.
            names |= honoured(settings_of(settings, own)) - (set() if "strategy" in own else VoteOptions.names())
        return names - named(Trait.PER_STEP)

    def __init__(self, settings: Settings, info: ModelInfo, exemplars: Sequence[Exemplar] | None = None) -> None:
        self._loaded = loaded = load_workflow(settings)
        self.name, self.workflow = loaded.workflow.name, loaded.workflow
        needed_inputs(loaded.workflow)
        if not isinstance(loaded.workflow.scorer, Exact | None):
            self.evaluator = getattr(loaded.workflow.scorer, "__name__", "a judge")
        self._file = Path(strategy_name(settings)).stem
        self._seed = settings.seed  # a server seeds each request afresh, which holds for every step that names no other
        if loaded.point:
            saved = {name: value for name, value in loaded.point.settings.items() if name not in OF_A_MODEL}
            settings = Settings(**layered(saved, settings.given))
        self._base = settings
        self._runners = runners_of(loaded.workflow, loaded.setups, settings)
        self.other_models, self.notes = [], _notes(loaded, settings)
        for runner in (runner for runner in self._runners.values() if not runner.setup.skip):
            if runner.settings[ModelOptions].key == settings[ModelOptions].key:
                runner.strategy(info)  # what this model cannot do is refused before a token is spent
            else:
                self.other_models.append(runner.settings)

    @property
    def label(self) -> str:
        return f"{self.name}:{self._file}" if self._loaded.point else self.name

    @property
    def config(self) -> dict[str, Any]:
        loaded = self._loaded
        setups = [setup.model_dump_json(exclude_none=True) for setup in loaded.setups.values()]
        # A step's words may come from a file of text, or from the environment.
        words = [(step.prompt, step.system, step.instruction) for step in loaded.workflow.steps.values()]
        described = ascii((setups, words, loaded.point and loaded.point.settings))
        return {"workflow": consent.digest(loaded.source + described.encode())}

    def identity(self, settings: Settings) -> object:
        """Plain steps read the sampling settings as the run's key has them already, by their effect."""
        plain = all("strategy" not in setup.settings for setup in self._loaded.setups.values())
        return super().identity(settings.without(SamplingOptions.names() if plain else ()))

    async def __call__(self, sampler: Sampler, question: Question) -> Answer:
        execution = self.execution(sampler, question.history)
        outcome = await execution.run(inputs_in(question, self.workflow))
        answer = await answer_in(outcome, question.kind)
        trace = {**answer.trace, "steps": execution.calls, "output": as_json_values(outcome.output)}
        return replace(answer, usage=sampler.usage, trace=trace, notes=(*answer.notes, *execution.notes))

    def execution(self, sampler: Sampler, history: tuple[Message, ...] = ()) -> Execution:
        def open_sampler(settings: Settings, name: str) -> Sampler:
            return sampler.child(settings, None if settings.seed == self._seed else settings.seed, name)

        return execution_of(self.workflow, self._runners, self._base, open_sampler, history)


async def answer_in(outcome: WorkflowResult, kind: Kind) -> Answer:
    """The answer in a workflow's output. If it comes from a step, however reworded, that step's vote stands."""
    output, replies = main_part(outcome.output), outcome.replies[::-1]
    text = outcome.text
    same = (reply for reply in replies if text.strip() and text.strip() in (reply, reply.value))
    if (reply := output if isinstance(output, Reply) else next(same, None)) is not None:
        return replace(await _recounted(reply, kind), reasoning=text)
    thinking = "\n\n".join(filter(None, (reply.thinking for reply in outcome.replies)))
    branch = answered(Branch(text, None, kind="step", thinking=thinking), kind)
    if (value := branch.value) is not None:
        sources = [reply for reply in replies if kind.read(reply).value == value]
        sources = sources or [reply for reply in replies if value in reply]
        if sources and all(reply.is_cut_off for reply in sources):
            branch = answered(replace(branch, finish="length"), kind)
    for reply in replies:
        if reply.answer.num_branches > 1 and (vote := await _recounted(reply, kind)).value == branch.value:
            return replace(vote, reasoning=text)
    return answer_of([branch], [branch.value], Usage())


async def _recounted(reply: Reply, kind: Kind) -> Answer:
    """A step does not know what kind of answer the workflow was asked for, so its branches are read again as that."""
    answer = reply.answer
    if kind == reply.kind:
        return answer
    branches = [await _read_as(branch, kind) for branch in answer.branches]
    counted = answer_of(branches, await votes_of(branches, kind), answer.usage, answer.stop_reason)
    return replace(counted, signals=answer.signals, trace=answer.trace)


async def _read_as(branch: Branch, kind: Kind) -> Branch:
    if not branch.programs:
        return branch if branch.finish == "cancelled" else answered(branch, kind)
    if not isinstance(kind, Choice):
        return branch
    letter = branch.value and await plain_option(branch.value, kind.options)
    return replace(branch, value=letter, abstained=None if letter else branch.abstained or "no option chosen")


def _notes(loaded: Loaded, settings: Settings) -> tuple[str, ...]:
    notes, point = [], loaded.point
    if point and point.sha256 not in (None, consent.digest(loaded.content)):
        notes.append(f"{loaded.code} has changed since this point was measured.")
    notes += point.mismatches(Path(strategy_name(settings)).expanduser()) if point else []
    if point and point.settings.get("model", settings.model) != settings.model:
        notes.append(f"This point was measured with {point.settings['model']}, and now runs on {settings.model}.")
    return tuple(notes)
