"""One call of an unedited program, answered under a step's setup, in the form that the program asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from forethought import wire
from forethought.model import Message, Prompt
from forethought.records import Question
from forethought.sampler import Sampler, together
from forethought.settings import SamplingOptions, Settings
from forethought.strategies import build_strategy
from forethought.strategies.draws.plain import Plain
from forethought.strategies.tally import answer_of
from forethought.workflows.definition import Reply
from forethought.workflows.saved import Demonstration, Setup
from forethought.workflows.steps import FIRST, NOTES, VOTE_TEMPERATURE, reply_of
from forethought.workflows.unedited.program import ModelCall, ProgramStep
from forethought.workflows.unedited.templates import filled, values_in

USUAL_TEMPERATURE = 1.0  # what OpenAI's API takes where a call names none


def _sampled_as(chat: wire.Chat, settings: Settings, setup: Setup) -> Settings:
    """The call's own sampling goes before the command's. A vote is never greedy."""
    own = {name: value for name, value in chat.settings.items() if name in SamplingOptions.names()}
    chosen = {"temperature": settings.given.get("temperature", USUAL_TEMPERATURE)} | own
    if "strategy" in setup.settings and not chosen["temperature"]:
        chosen["temperature"] = VOTE_TEMPERATURE
    return settings.changed(**chosen)


def reworded(prompt: Prompt, call: ModelCall, step: ProgramStep, wording: str, inputs: Mapping[str, Any]) -> Prompt:
    """With the step's instruction replaced, and each field filled as the program filled it."""
    role, text = ("system", call.system) if step.rewrites_system else ("user", call.user)
    new = filled(wording, values_in(step.wording, text, inputs) or {})
    places = [place for place, message in enumerate(prompt.messages) if message.role == role]
    if not places:
        return replace(prompt, messages=(*prompt.messages, Message("user", new)))
    place, dropped = (places[0], places[1:]) if step.rewrites_system else (places[-1], [])
    messages = (
        replace(one, content=new) if n == place else one for n, one in enumerate(prompt.messages) if n not in dropped
    )
    return replace(prompt, messages=tuple(messages))


async def answered_call(
    sampler: Sampler, settings: Settings, chat: wire.Chat, prompt: Prompt, setup: Setup, index: int
) -> tuple[Reply, list[wire.Written]]:
    """The reply, and each choice that the program is sent. `index` counts the earlier calls with this prompt."""
    limit, settings = settings.given.get("max_tokens"), _sampled_as(chat, settings, setup)
    if setup.reasoning != "none":  # the call's own limit is for its reply, which may be one word
        plain = Plain(settings.without({"stop"}).changed(max_tokens=limit), sampler.info, None)
        asked = _followed_by(replace(prompt, format=None, format_fields=""), FIRST[setup.reasoning])
        notes = await sampler.sample(
            replace(asked, tool_choice="none" if asked.tools else "auto"), plain.sampling, index
        )
        prompt = _followed_by(prompt, f"{NOTES[setup.reasoning]}\n{notes.reply.strip()}")
    prompt = _after(setup.demonstrations, prompt)
    question = Question.of(prompt, chat.question.kind)
    with sampler.child(name="reply", changes=chat.changes(remote=True)) as own:
        if "strategy" in setup.settings and chat.votable:
            answer = await build_strategy(settings, own.info)(own, question)
            choices = [wire.written(answer, chat)]
        else:
            plain, count = Plain(settings, own.info, None), chat.n or 1
            samples = await together(own.sample(prompt, plain.sampling, index * count + n) for n in range(count))
            branch = replace(await plain.read(own, question, index, samples[0]), kind="step")
            answer, choices = answer_of([branch], [branch.value], own.usage), [*map(wire.Written.of, samples)]
    return reply_of(answer, choices[0].text.strip(), question.kind), choices


def _followed_by(prompt: Prompt, text: str) -> Prompt:
    *earlier, last = prompt.messages
    if last.role == "user":
        return replace(prompt, messages=(*earlier, replace(last, content=f"{last.content}\n\n{text}")))
    return replace(prompt, messages=(*prompt.messages, Message("user", text)))


def _after(shown: Sequence[Demonstration], prompt: Prompt) -> Prompt:
    """Demonstrations go between the system message and the conversation."""
    turns: list[Message] = []
    for number, one in enumerate(shown):
        calls = tuple(replace(call, id=f"demo{number:02}{n:03}") for n, call in enumerate(one.tool_calls or ()))
        turns += [Message("user", one.prompt), Message("assistant", one.reply, tool_calls=calls)]
        # A server takes no conversation in which a call has no result.
        turns += [Message("tool", "Done.", tool_call_id=call.id) for call in calls]
    start = next((n for n, message in enumerate(prompt.messages) if message.role != "system"), len(prompt.messages))
    return replace(prompt, messages=(*prompt.messages[:start], *turns, *prompt.messages[start:]))
