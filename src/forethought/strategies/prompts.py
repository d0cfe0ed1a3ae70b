"""Turns a question, a template and worked examples into a prompt, for chat models and for base models."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from forethought.model import Message, Prompt
from forethought.records import Question


@dataclass(frozen=True, slots=True)
class Template:
    text: str  # holds {question}; other braces are text, so LaTeX needs no escaping
    chats: bool
    system: str | None = None
    opening: str = ""  # the words that the reply is made to begin with

    def prompt(self, question: Question, shots: Sequence[tuple[str, str]] = ()) -> Prompt:
        """`shots` are pairs of a question and the whole reply to it."""
        asked = self._fill(with_choices(question))
        if not self.chats:
            parts = [f"{self._fill(example)} {reply}" for example, reply in shots]
            last = f"{asked} {self.opening}" if self.opening else asked
            return Prompt((), "\n\n".join(filter(None, [self.system, *parts, last])))
        messages = [Message("system", self.system)] if self.system else []
        for example, reply in shots:
            messages += [Message("user", self._fill(example)), Message("assistant", reply)]
        return Prompt((*messages, Message("user", asked)), self.opening)

    @property
    def stop(self) -> tuple[str, ...]:
        """A base model goes on to make up the next question, which starts as the template does."""
        start = self.text.partition("{question}")[0].strip()
        return (f"\n{start}",) if start and not self.chats else ()

    def _fill(self, question: str) -> str:
        return self.text.replace("{question}", question)


def with_choices(question: Question) -> str:
    options = (f"({letter}) {choice}" for letter, choice in zip(ascii_uppercase, question.choices, strict=False))
    return "\n".join([question.text, *options])
