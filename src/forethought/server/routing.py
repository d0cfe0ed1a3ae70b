"""Which work a request gets: the model's own reply, a strategy, or the first and then perhaps the second."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from forethought.errors import BudgetSpent, InputError
from forethought.model import Prompt, Sample, Sampling, Usage
from forethought.records import Answer, Branch, Question
from forethought.sampler import Sampler
from forethought.strategies import Strategy
from forethought.strategies.draws.draw import Draw, answered
from forethought.strategies.draws.plain import Plain
from forethought.strategies.tally import answer_of, with_value
from forethought.strategies.vote import FREE_TEXT, Vote
from forethought.wire import Chat, Written, has_answer, written
from forethought.wire.sorting import is_problem, is_prose, longest_answer

# "single" is the model's own reply, and "strategy" the strategy's. A "problem" gets the strategy, and a single reply
# if that comes to no short answer. A "probe" gets a single reply, and the strategy if that reply has a short answer.
Route = Literal["single", "strategy", "problem", "probe"]

UNVOTED = "free_form"  # the reason why a single reply stops
_PROBED = "A plain reply came first, to see if there is a short answer. It counts in usage, and does not vote."
_UNSOLVED = "The strategy came to no short answer. Its tokens count in usage."
_OUTGROWN = "The strategy needs more tokens than this server allows a request, so this is the model's own reply."
_TOO_LONG = "Every branch was cut off, so this is one reply with more room. Their tokens count in usage."


@dataclass(frozen=True, slots=True)
class Order:
    """What is to be done for one request."""

    name: str  # of the offer
    chat: Chat
    route: Route
    strategy: Strategy
    plain: Draw  # asks for a single reply
    seed: int
    notes: Sequence[str]
    strategy_notes: Sequence[str]  # these hold only if the strategy is run
    verbatim: bool  # the text is a workflow's output, to which nothing may be added
    changes: Mapping[str, Any]  # to every `Sampling`

    @property
    def openings(self) -> Sequence[tuple[Prompt, Sampling]]:
        if self.route in ("single", "probe"):
            return [self.plain.opening(self.chat.question)]
        return self.strategy.openings(self.chat.question)

    @property
    def sure_after(self) -> int | None:
        """The length from which the first sample is sure to be the reply, and so is streamed. None if it never is."""
        chat = self.chat
        if not (chat.stream and (chat.n or 1) == 1 and not chat.logprobs):
            return None
        if self.route == "probe":
            return longest_answer(chat.question.text)
        # A strategy may mend the form of its JSON, so that is not sure until the end.
        return 0 if self.route == "single" or (self.strategy.streams and not chat.kind) else None


@dataclass(frozen=True, slots=True)
class Delivery:
    answer: Answer
    choices: Sequence[Written]

    @property
    def by_strategy(self) -> bool:
        return self.answer.stop_reason != UNVOTED

    @property
    def confidence(self) -> float | None:
        return None if self.answer.stop_reason in (UNVOTED, FREE_TEXT) else self.answer.confidence


def why_single(chat: Chat, *, reads_prompts: bool) -> str | None:
    """What in a request's shape leaves nothing to vote on. A tree or a workflow reads only a question's text."""
    prompt, question = chat.prompt, chat.question
    if not chat.votable:
        return "A vote has one choice, and no log-probabilities, audio or files"
    if prompt.messages[-1].role == "assistant":
        return "The last message is the assistant's own"
    if not chat.kind and (prompt.tools or question.after or not (question.text or question.inputs)):
        return "The conversation does not end in a question that can be voted on"
    if not reads_prompts and (chat.kind or question.images):
        return "This strategy takes no tools, format or images"
    return None


def route_text(
    question: Question, strategy: Strategy, unworded: Strategy | None, *, named: bool
) -> tuple[Route, Strategy]:
    """For a request with no tools and no format.

    An application may parse the reply that its own words ask for. So a vote adds its instruction to reason only for a
    client that names it, sends no system message, and sets a problem. A strategy that is meant to cost less than a
    plain reply never follows one.
    """
    problem = is_problem(question.text)
    instructed = any(message.role == "system" for message in question.history)
    if unworded and not (problem and named and not instructed):
        tested = unworded.verifier and unworded.verifier.scorer.kind  # programs, which have no short answer
        return "strategy" if unworded.cheap_first or tested else "probe", unworded
    if problem or strategy.cheap_first:
        return "problem" if problem else "strategy", strategy
    is_shortened = strategy.policy and strategy.policy.most == 1 and strategy.draws[0].thinks_less
    return "single" if is_shortened else "probe", strategy


async def carry_out(order: Order, sampler: Sampler) -> Delivery:
    try:
        delivery = await _deliver(order, sampler)
    except InputError as error:
        if order.verbatim and not isinstance(error.__cause__, InputError | None):
            # The operator's own code raised it. That is no fault of the client's, and its words may hold secrets.
            raise RuntimeError(error) from error
        raise
    return replace(delivery, answer=replace(delivery.answer, usage=sampler.usage))


async def _deliver(order: Order, sampler: Sampler) -> Delivery:
    notes = []
    if order.route in ("strategy", "problem"):
        try:
            answer = await _run(order, sampler)
        except BudgetSpent:
            if order.verbatim:  # a model's reply cannot stand in for a workflow's output
                raise
            notes.append(_OUTGROWN)
        else:
            is_chosen = order.strategy.streams or (answer.winner and answer.winner.score is not None)
            if order.route == "problem" and not is_chosen and is_prose(answer.value or ""):
                notes.append(_UNSOLVED)
            elif _wants_room(order, answer):
                notes.append(_TOO_LONG)
            else:
                return _voted(order, answer)

    async def keep(_: int, sample: Sample) -> Sample:
        return sample

    numbers = range(order.chat.n or 1)
    samples = await sampler.branches(*order.plain.opening(order.chat.question), numbers, keep, None, numbers)
    branches = [order.plain.unread(sample) for sample in samples]
    try:
        if order.route == "probe" and (answer_after := await _after_probe(order, sampler, branches[0])):
            return _voted(order, answer_after)
    except BudgetSpent:
        notes.append(_OUTGROWN)
    answer = unvoted(branches, sampler.usage, notes)
    return Delivery(answer, [Written.of(sample) for sample in samples])


def unvoted(branches: Sequence[Branch], usage: Usage, notes: Sequence[str]) -> Answer:
    abstaining = [replace(branch, abstained="free-form") for branch in branches]
    why = "This is the model's own reply, with no vote."
    return answer_of(abstaining, [None] * len(branches), usage, UNVOTED, no_answer_reason=why, notes=notes)


async def _after_probe(order: Order, sampler: Sampler, reply: Branch) -> Answer | None:
    """The strategy's answer, if the first reply shows that there is one to be had."""
    question, strategy, streamed_from = order.chat.question, order.strategy, order.sure_after
    if streamed_from is not None and len(reply.text) > streamed_from:
        return None
    if not has_answer(question.text, reply := answered(reply, question.kind)):
        return None
    if isinstance(strategy, Vote) and isinstance(strategy.draws[0], Plain):
        return await _run(order, sampler, reply)
    answer = await _run(order, sampler)
    return replace(answer, notes=[*answer.notes, _PROBED])


async def _run(order: Order, sampler: Sampler, *drawn: Branch) -> Answer:
    if isinstance(order.strategy, Vote):
        return await order.strategy(sampler, order.chat.question, drawn=drawn, settles=True)
    return await order.strategy(sampler, order.chat.question)


def _wants_room(order: Order, answer: Answer) -> bool:
    """Whether every branch was cut off by a limit that nobody chose, and that a single reply does not have."""
    if not (order.chat.kind and order.strategy.draws):
        return False
    is_roomier = order.plain.sampling.max_tokens > order.strategy.draws[0].sampling.max_tokens
    return is_roomier and all(Written.of(branch).cut_by == "length" for branch in answer.branches)


def _voted(order: Order, answer: Answer) -> Delivery:
    choice, winner = written(answer, order.chat), answer.winner
    if order.verbatim:
        choice = replace(choice, text=answer.reasoning)
    elif order.chat.kind or answer.withheld or "refusal" in choice.besides:
        pass
    elif answer.value is None:
        took_no_step = "tree" in answer.trace and not answer.reasoning
        choice = replace(choice, text=(answer.no_answer_reason or "") if took_no_step else answer.reasoning)
    else:  # most clients read nothing but the text, so it must state what a program only returned
        choice = replace(choice, text=answer.reasoning if winner and winner.stated else with_value(answer))
    if "rungs" in answer.trace:  # a rung's error may name the operator's addresses, and is in the log
        rungs = [{**rung, "error": rung["error"] and "It failed."} for rung in answer.trace["rungs"]]
        answer = replace(answer, trace={**answer.trace, "rungs": rungs})
    if answer.trace.get("verifier", {}).get("first_failure"):  # and so may a verifier's
        verifier = answer.trace["verifier"] | {"first_failure": "It failed."}
        answer = replace(answer, trace={**answer.trace, "verifier": verifier})
    return Delivery(answer, [choice])
