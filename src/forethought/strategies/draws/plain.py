"""One call with nothing added: the model's own reply to the conversation as it stands."""

from collections.abc import Sequence
from dataclasses import replace

from forethought.answers.structured import Label
from forethought.model import Message, Prompt, Sample
from forethought.records import Branch, Question
from forethought.sampler import Sampler
from forethought.settings import SamplingOptions, Settings
from forethought.strategies.draws.draw import Draw, can_begin, pick_exemplars
from forethought.strategies.prompts import Template

# A model that is held to labels from its first token picks whichever begins most like a sentence.
_OPEN_LABEL = 'The label that fits best is "'


class Plain(Draw):
    name = "plain"
    streams = True
    has_signals = False

    def prepare(self) -> None:
        bare = Template.bare(self.info.chats, self.wording.system)
        self._template = replace(bare, text=self.wording.prompt or bare.text)
        self.stop_at(*self._template.stop)

    @classmethod
    def honours(cls, settings: Settings) -> set[str]:
        return {"system", *SamplingOptions.names()}

    def prompt(self, question: Question) -> Prompt:
        """Messages go as they came. A bare question is also told the form of its answer, where that needs telling."""
        kind, template = question.kind, self._template
        shown = pick_exemplars(self.exemplars or (), question, self.shots if self.exemplars else None)
        shots = [(each.question, (kind.whole_reply and each.answer) or each.reasoning) for each in shown]
        if not (sent := question.sent):
            # A provider shows its model the schema, whereas an engine only holds the reply to it.
            sees_format = self.info.identity.get("backend") == "http"
            told = kind.instruction(f"{template.system} {template.text} {question.text}", sees_format=sees_format)
            template = replace(template, system="\n\n".join(filter(None, [template.system, told])))
            made = kind.constrain(template.prompt(question, shots))
            if self._quotes_label(question):  # the closing mark ends a label that is also the start of another
                return replace(made, prefix=_OPEN_LABEL, labels=tuple(f'{label}"' for label in made.labels))
            return made
        if shots or question.attachments or template.text != "{question}":
            made = template.prompt(question, shots)
            return replace(sent, messages=made.messages, prefix=made.prefix)
        return replace(sent, messages=(Message("system", template.system), *sent.messages)) if template.system else sent

    async def read(self, sampler: Sampler, question: Question, index: int, sample: Sample) -> Branch:
        if self._quotes_label(question):
            sample = replace(sample, text=sample.text.removesuffix('"'))
        return await super().read(sampler, question, index, sample)

    def _quotes_label(self, question: Question) -> bool:
        """Not where worked examples show the form of a reply, or the messages are the caller's own."""
        info, is_bare = self.info, not (question.sent or self.exemplars)
        return question.kind.name == Label.name and is_bare and info.constrains and info.chats and can_begin(info)


def draws_for(question: Question, draws: Sequence[Draw]) -> Sequence[Draw]:
    """The draws that suit a question. Where the whole reply is the answer, no working or program can be asked for."""
    if not draws or not question.kind.whole_reply or isinstance(first := draws[0], Plain):
        return draws
    return [Plain(first.settings, first.info, first.exemplars)]
