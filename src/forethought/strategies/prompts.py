"""Turns a question, a template and worked examples into a prompt, for chat models and for base models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from forethought.model import Message, Prompt
from forethought.records import Question

COMPLETION = "Question: {question}\nAnswer:"  # how a model without a chat template is asked


@dataclass(frozen=True, slots=True)
class Template:
    text: str  # holds {question}; other braces are text, so LaTeX needs no escaping
    chats: bool
    system: str | None = None
    opening: str = ""  # the words that the reply is made to begin with

    @classmethod
    def bare(cls, chats: bool, system: str | None) -> "Template":
        """It adds no instruction."""
        return cls("{question}" if chats else COMPLETION, chats, system)

    def prompt(
        self, question: Question, shots: Sequence[tuple[str, str]] = (), turns: Sequence[tuple[str, str]] = ()
    ) -> Prompt:
        """The order is: system messages, `shots`, the question's history, `turns`, the question.

        `shots` are worked examples and `turns` are the work so far. Both are pairs of a question and the whole reply.
        """
        systems = [self.system, *(message.content for message in question.history if message.role == "system")]
        system = "\n\n".join(filter(None, systems))
        # Earlier messages were answered without the template's instructions, so they are shown without them.
        earlier = [
            message if self.chats or message.role == "assistant" else self._ask(message.content)
            for message in question.history
            if message.role != "system"
        ]
        asked = replace(self._ask(question.with_options), images=question.images)
        messages = [*self._pairs(shots), *earlier, *self._pairs(turns), asked, *question.after]
        if self.chats:
            return Prompt((Message("system", system), *messages) if system else tuple(messages), self.opening)
        text = "".join(("\n\n" if message.role == "user" else " ") + message.content for message in messages)
        text = system + text if system else text.removeprefix("\n\n")
        return Prompt((), f"{text} {self.opening}" if self.opening else text)

    @property
    def stop(self) -> tuple[str, ...]:
        """A base model goes on to make up the next question, which starts as the template does."""
        start = self.text.partition("{question}")[0].strip()
        return (f"\n{start}",) if start and not self.chats else ()

    def _ask(self, question: str) -> Message:
        return Message("user", self.text.replace("{question}", question))

    def _pairs(self, pairs: Sequence[tuple[str, str]]) -> list[Message]:
        return [message for asked, reply in pairs for message in (self._ask(asked), Message("assistant", reply))]
