"""Rungs are ways of answering, tried from the cheapest up until one is sure. They make cascades, ladders and routes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar

from forethought.errors import BackendError, ForethoughtError, InputError, ModelSwapped
from forethought.model import ModelInfo, Sample, Sampling
from forethought.policies.allocation import SignalOptions
from forethought.policies.catalogue import VoteOptions
from forethought.policies.cuts import Cut
from forethought.policies.escalation import SecondOpinion, doubts
from forethought.records import Answer, Branch, Exemplar, Question
from forethought.sampler import Sampler
from forethought.scorers import NeverScored
from forethought.scorers.verifier import work_in_all
from forethought.settings import PromptOptions, SamplingOptions, Settings
from forethought.strategies.draws.draw import MIXES, answered, sampling_for
from forethought.strategies.draws.plain import Plain
from forethought.strategies.draws.program import FENCE, Pal
from forethought.strategies.draws.sight import require_sight
from forethought.strategies.vote import Vote
from forethought.usercode import UserCodeError

# Settings that size or weigh one whole vote, and would be untrue of the questions that reach a rung.
CALIBRATED = frozenset({"calibration", "error_rate"})
OF_ONE_VOTE = CALIBRATED | SignalOptions.names() | {"policy", "min_branches", "question_tokens"}
VARIED = Sampling(0).temperature

logger = logging.getLogger("forethought")


@dataclass(frozen=True, slots=True)
class RungOutcome:
    answer: Answer | None = None  # `None` passes the question on unanswered
    sure: bool = False
    facts: Mapping[str, Any] = field(default_factory=dict)  # for the trace


class Rung:
    """A vote, whose answer stands if it has one. `model` names its model, where that is not the strategy's own."""

    def __init__(
        self, name: str, settings: Settings, exemplars: Sequence[Exemplar] | None, model: Settings | None = None
    ) -> None:
        self.name, self.settings, self.exemplars, self.model = name, settings, exemplars, model
        self.has_failed = False
        self._vote: Vote | None = None

    def vote_on(self, info: ModelInfo) -> Vote:
        """Another model is opened by the first question, and only then is it known what it can do."""
        self._vote = self._vote or self._make(info)
        return self._vote

    def _make(self, info: ModelInfo) -> Vote:
        return Vote(self.settings, info, self.exemplars)

    async def attempt(self, sampler: Sampler, question: Question, below: Sequence[Answer]) -> RungOutcome:
        """`below` are the answers of the rungs that were not sure."""
        return RungOutcome(await self.vote_on(sampler.info)(sampler, question), True)


class ProgramOrWords(Pal, listed=False):
    """A model that answers in words when asked for a program has given one more chain, and not a failed program."""

    async def read(self, sampler: Sampler, question: Question, index: int, sample: Sample) -> Branch:
        branch = await super().read(sampler, question, index, sample)
        if branch.value is None and FENCE not in branch.text:
            return answered(replace(branch, kind="cot", programs=()), question.kind)
        return branch


class CheckedRung(Rung):
    """A few cheap replies, which must confirm each other. `SecondOpinion` decides, here as in a replay."""

    cut: Cut | None = None  # where a reply is given up

    def _make(self, info: ModelInfo) -> Vote:
        self._info = info
        return self._vote_over(self.settings)

    @cached_property
    def _in_words(self) -> Vote:
        return self._vote_over(self.settings.changed(draw="cot"))

    def _vote_over(self, settings: Settings) -> Vote:
        greedy = sampling_for(settings, self._info).temperature == 0
        settings = settings.changed(temperature=VARIED) if greedy else settings  # or a reply would confirm itself
        vote = Vote(settings, self._info, self.exemplars)
        program = partial(ProgramOrWords, settings, self._info, self.exemplars)
        vote.draws = [program() if draw.name == Pal.name else draw for draw in vote.draws]
        threshold = settings[VoteOptions].settle_threshold
        vote.policy = SecondOpinion.over([draw.name for draw in vote.draws], threshold, self.cut)
        vote.first_round, vote.content_steps = vote.policy.first_round, None
        return vote

    async def attempt(self, sampler: Sampler, question: Question, below: Sequence[Answer]) -> RungOutcome:
        kind, vote = question.kind, self.vote_on(sampler.info)
        if not (kind.votable() or "verifier" in self.settings.given):
            return RungOutcome()  # nothing could confirm its reply
        if len(vote.draws) > 1 and (kind.whole_reply or kind.options or question.images):
            vote = self._in_words
        # Words that are sent as they came may ask for anything. One reply tells whether more could be compared with it.
        unknown = isinstance(vote.draws[0], Plain) and not (kind.whole_reply or kind.options or vote.verifier)
        drawn = [await vote.draws[0].branch(sampler, question)] if unknown else []
        answer = await vote(sampler, question, drawn=drawn)
        if kind.votable([branch.stated for branch in answer.branches]):
            return RungOutcome(answer, SecondOpinion.is_sure(answer.stop_reason))
        score = answer.winner.score if answer.winner else None  # free text cannot agree, so a verifier decides
        return RungOutcome(answer, score is not None and not doubts(score))


def checked_settings(settings: Settings) -> Settings:
    """Those of a `CheckedRung`. It draws programs too, unless the user's wording is meant for replies in words."""
    wording, sampling = settings[PromptOptions], settings[SamplingOptions]
    in_words = wording.prompt or wording.exemplars or wording.num_fewshot or sampling.stop or sampling.stop_regex
    draw = settings[VoteOptions].draw or ("cot" if in_words else "mixed")
    return settings.without(OF_ONE_VOTE).changed(strategy="vote", branches=len(MIXES.get(draw, [draw])), draw=draw)


def single_draw(settings: Settings) -> str:
    """What the rungs above a `CheckedRung` sample: the user's choice, unless that is a mix."""
    draw = settings[VoteOptions].draw
    return "cot" if draw is None or draw in MIXES else draw


class Climbing:
    """What makes a strategy of a list of rungs."""

    served: ClassVar[bool] = False
    cheap_first: ClassVar[bool] = True
    settings: Settings
    rungs: Sequence[Rung]

    async def __call__(self, sampler: Sampler, question: Question) -> Answer:
        """The answer of the first rung that is sure. A rung that fails is passed over.

        If the last fails too, or has no answer, the highest answer from below is given, marked as a fallback.
        """
        require_sight(question, self.settings.without({"strategy"}))  # the rungs' draws are not the user's choice
        tried: list[dict[str, Any]] = []
        answers: dict[str, Answer] = {}
        failure: ForethoughtError | None = None
        for rung in self.rungs:
            own = sampler.child(rung.model, name=rung.name)
            rung.vote_on(own.info)  # settings that do not suit the model are no failure of the model
            outcome, failure = RungOutcome(), None
            try:
                with own:
                    outcome = await rung.attempt(own, question, list(answers.values()))
            except (BackendError, InputError) as error:
                # An `InputError` before any reply is the model turning the request down, as for too long a prompt.
                replied = own.usage.generated_tokens > own.usage.cancelled_tokens
                ends_the_climb = isinstance(error, ModelSwapped | UserCodeError | NeverScored)
                if ends_the_climb or (isinstance(error, InputError) and replied):
                    raise
                failure = error
            tried.append(_summary(rung, own, outcome, failure))
            if answer := outcome.answer:
                answers[rung.name] = replace(answer, trace={**answer.trace, "rung": rung.name})
                if outcome.sure and answer.value is not None:
                    break
        name = next((name for name in reversed(answers) if answers[name].value is not None), None)
        if name is None and failure:
            raise failure
        answer = answers[name or self.rungs[-1].name]
        if work := [each.trace["verifier"] for each in answers.values() if "verifier" in each.trace]:
            answer = replace(answer, trace={**answer.trace, "verifier": work_in_all(work)})
        return _marked(answer, self.rungs, tried, sampler)


def _summary(rung: Rung, sampler: Sampler, outcome: RungOutcome, failure: Exception | None) -> dict[str, Any]:
    answer = outcome.answer
    return {
        "name": rung.name,
        "model": sampler.info.name,
        "answers": [branch.value for branch in answer.branches] if answer else [],
        "stop_reason": answer and answer.stop_reason,
        "error": failure and str(failure),
        "usage": asdict(sampler.usage),
        "cost": sampler.span.bill.money,
        **outcome.facts,
    }


def _marked(answer: Answer, rungs: Sequence[Rung], tried: Sequence[dict[str, Any]], sampler: Sampler) -> Answer:
    """The answer with the whole climb's cost. A rung's first failure is logged, since it may cost money unseen."""
    fallback, notes = answer.rung != tried[-1]["name"], list(answer.notes)
    for rung, summary in zip(rungs, tried, strict=False):
        if summary["error"] and not rung.has_failed:
            rung.has_failed = True
            logger.warning("The %s rung (%s) failed. %s", rung.name, summary["model"], summary["error"])
    if fallback:
        notes.append(f"The {tried[-1]['name']} rung gave no answer, so this is the unsure {answer.rung} one's.")
    trace = {**answer.trace, "fallback": fallback, "rungs": tried, "cost": sampler.span.bill.money}
    reason = "fallback" if fallback else answer.stop_reason
    return replace(answer, usage=sampler.usage, stop_reason=reason, notes=notes, trace=trace)
