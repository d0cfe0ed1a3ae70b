"""A question that comes as messages in OpenAI's form."""

from collections.abc import Sequence
from typing import Any

from forethought.answers import Kind
from forethought.answers.open import Open
from forethought.errors import InputError
from forethought.records import Question
from forethought.wire.chat import Chat, checked, validated


def conversation(messages: Sequence[Any], kind: Kind | None) -> Question:
    """The messages are dictionaries, or the SDK's own objects. Without a `kind`, the request does not say its own."""
    turns = [each.model_dump(exclude_none=True) if hasattr(each, "model_dump") else each for each in messages]
    prompt = checked(validated(Chat, {"messages": turns})).prompt
    if any(message.files for message in prompt.messages):
        raise InputError("A question cannot have audio or file parts. Send text or an image.")
    if kind is None:
        kind = Open(next((each.content for each in reversed(prompt.messages) if each.role == "user"), ""))
    return Question.of(kind.constrain(prompt), kind)
