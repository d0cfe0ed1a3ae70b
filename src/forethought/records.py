"""What goes into a strategy and what comes out. Gold answers are never among these."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from html import escape
from itertools import islice, pairwise
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any, Generic, Self

from typing_extensions import TypeVar

from forethought.answers import Choice, Kind, Maths
from forethought.answers.json_values import field_agreement
from forethought.answers.structured import calls_text
from forethought.errors import InputError
from forethought.model import Finish, Message, Prompt, ToolCall, Usage
from forethought.sandbox import Attachment

if TYPE_CHECKING:
    import pandas as pd

QUESTION_LIMIT = 1_000_000  # characters
_UNLISTED = ("certainty", "besides")  # of a branch's fields, in an answer's JSON

Parsed = TypeVar("Parsed", default=Any, covariant=True)


@dataclass(frozen=True, slots=True)
class Question:
    text: str  # all that the model needs, tables and earlier turns included; the choices are apart
    kind: Kind = field(default_factory=Maths)  # of answer: how it is read, and which answers agree
    # Picks the built-in exemplars: arithmetic, algebra, finance, dialogue, dates, objects or general.
    topic: str = "arithmetic"
    history: tuple[Message, ...] = ()  # a conversation's earlier messages, its system message included
    images: tuple[str, ...] = ()  # that came with `text`
    after: tuple[Message, ...] = ()  # what followed `text` in the conversation, such as tool calls and their results
    sent: Prompt | None = None  # the request as its author made it, which a plain draw passes on untouched
    attachments: tuple[Attachment, ...] = ()  # tables and files that its programs may read
    inputs: Mapping[str, Any] = field(default_factory=dict, hash=False, repr=False)  # a workflow's, by name

    @classmethod
    def of(cls, prompt: Prompt, kind: Kind) -> Self:
        """A whole request, whose last message from the user is the question."""
        messages = prompt.messages
        place = max((place for place, message in enumerate(messages) if message.role == "user"), default=None)
        if place is None:
            return cls("", kind, history=messages, sent=prompt)
        asked, before, after = messages[place], messages[:place], messages[place + 1 :]
        return cls(asked.content, kind, history=before, images=asked.images, after=after, sent=prompt)

    @property
    def choices(self) -> tuple[str, ...]:
        """Without their letters: the first is A."""
        return self.kind.options

    @property
    def with_options(self) -> str:
        options = (f"({letter}) {choice}" for letter, choice in zip(ascii_uppercase, self.choices, strict=False))
        # Tables come first, so that the questions about one share their prompt's start.
        return "\n\n".join([*(each.view for each in self.attachments), "\n".join([self.text, *options])])

    @property
    def context(self) -> str:
        """What comes with `text`, for a reader: the rest of a conversation, tables and files, and the tools' names."""

        def said(message: Message) -> str:
            calls = [f"{call.name}({call.arguments})" for call in message.tool_calls]
            attached = [f"[{kind}]" for kind in (*["image"] * len(message.images), *message.files)]
            return " ".join([f"{message.role.title()}:", message.content, *attached, *calls])

        tools = ", ".join(tool.name for tool in self.sent.tools) if self.sent else ""
        parts = [*map(said, self.history), *(each.view for each in self.attachments), "[image] " * len(self.images)]
        parts += ["After the question:" * bool(self.after), *map(said, self.after), tools and f"Tools: {tools}"]
        return "\n\n".join(filter(None, parts))

    def is_asked_in(self, text: str) -> bool:
        """Whether `text`, such as a worked example's question, is this very question."""
        words, own = text.casefold().split(), self.text.casefold().split()
        # A file's options may have been shuffled for one use and not for the other.
        return words[: len(own)] == own and (
            words == own or sorted(words) == sorted(self.with_options.casefold().split())
        )


def kind_for(choices: Sequence[str]) -> Kind:
    return Choice(tuple(choices)) if choices else Maths()


@dataclass(frozen=True, slots=True)
class Exemplar:
    """A worked example for a few-shot prompt."""

    question: str
    answer: str = ""
    reasoning: str = ""
    program: str = ""


@dataclass(frozen=True, slots=True)
class ProgramTrace:
    code: str
    output: str = ""
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Probe:
    """The answer that a branch gave when it was made to answer part of the way through its thinking."""

    at: int  # thinking tokens before it
    value: str | None
    confidence: float | None
    tokens: int  # that it generated
    exits: bool = False  # whether the thinking was ended here


@dataclass(frozen=True, slots=True)
class Branch:
    """One attempt at a question, and the answer read from it."""

    text: str
    value: str | None  # `None` abstains
    abstained: str | None = None  # why
    kind: str = "cot"  # how it was drawn
    finish: Finish = "stop"
    generated_tokens: int = 0
    mean_logprob: float | None = None
    programs: tuple[ProgramTrace, ...] = ()  # each program that was run for it, in order
    stated: str | None = None  # the value with its unit or its variable, if it was read from words: "40 cm"
    prompt_tokens: int = 0
    certainty: tuple[float, ...] = ()  # minus the mean of the top 20 log-probabilities, for every 16 tokens
    thinking: str = ""  # what the model thought before it wrote `text`
    verified: bool | None = None  # whether it passed a puzzle's exact check, where there is one
    score: float | None = None  # a verifier's chance that it is right
    score_tokens: int = 0  # that the verifier generated for it
    tool_calls: tuple[ToolCall, ...] = ()
    probes: tuple[Probe, ...] = ()
    besides: str = ""  # as in its sample

    @property
    def reply(self) -> str:
        """What a verifier or a reader is shown: its text, or its tool calls as JSON."""
        try:
            return calls_text(self.tool_calls) if self.tool_calls else self.text
        except ValueError:
            return "\n".join(f"{call.name}({call.arguments})" for call in self.tool_calls)


@dataclass(frozen=True, slots=True, repr=False)
class Answer(Generic[Parsed]):
    """A strategy's result."""

    value: str | None  # the winning answer, or `None` if there is none
    reasoning: str  # the text of the first branch that gave `value`
    distribution: Mapping[str, int]  # votes for each answer, the winner first
    stop_reason: str
    branches: tuple[Branch, ...]  # in launch order
    usage: Usage  # the strategy's own cost, whether or not its samples came from a store
    signals: Mapping[str, float] = field(default_factory=dict)
    signals_approximate: bool = False
    allocated: int | None = None  # the count that the signals asked for
    no_answer_reason: str | None = None
    trace: Mapping[str, Any] = field(default_factory=dict)  # a search's "tree" or a workflow's "steps", as JSON values
    votes: Sequence[str | None] = field(default=(), compare=False)  # the answer that each branch voted for
    probability: float | None = None  # the chance that it is right, which only a calibration gives
    withheld: str | None = None  # the winner, where `value` is None because it was not sure enough
    notes: Sequence[str] = field(default=(), compare=False)  # what its user should be told about this answer
    # `value` as the type that was asked for. Only a `Reasoner` fills it in, so it is never stored.
    parsed: Parsed | None = field(default=None, compare=False)

    @property
    def rung(self) -> str | None:
        """The step of a cascade that answered."""
        return self.trace.get("rung")

    @property
    def output(self) -> Any:
        """What a workflow returned, as JSON values."""
        return self.trace.get("output")

    @property
    def error(self) -> str | None:
        """Why an item of `solve_all` failed."""
        return self.no_answer_reason if self.stop_reason == "error" else None

    @property
    def field_agreement(self) -> dict[str, float]:
        """For each field of a JSON answer or of its tool calls, the share of all branches that agree with it."""
        return field_agreement(self.value, [branch.value for branch in self.branches])

    @property
    def winner(self) -> Branch | None:
        """The best scored of the branches that voted for `value`, or else the first that gave it in those words."""
        value = self.value if self.withheld is None else self.withheld
        own = [branch for branch, vote in zip(self.branches, self.votes, strict=False) if vote == value]
        return max(own, key=lambda b: (-1 if b.score is None else b.score, b.value == value), default=None)

    @property
    def num_branches(self) -> int:
        """How many branches were drawn."""
        return len(self.branches)

    @property
    def confidence(self) -> float:
        """The share of all branches, abstainers included, that gave the winning answer."""
        return next(iter(self.distribution.values())) / len(self.branches) if self.distribution else 0.0

    @property
    def diversity(self) -> dict[str, float]:
        """How much the branches differ: in their answers (entropy in nats), and in their wording (0 to 1)."""
        votes = sum(self.distribution.values())
        pairs = [_word_pairs(branch.reply) for branch in self.branches]
        # Neighbours in launch order are independent draws, so they estimate the mean over all pairs in linear time.
        distances = [1 - len(a & b) / len(a | b) for a, b in pairwise(pairs) if a | b]
        return {
            "distinct_answers": len(self.distribution),
            "answer_entropy": sum(n / votes * math.log(votes / n) for n in self.distribution.values()),
            "text_distance": sum(distances) / len(distances) if distances else 0.0,
        }

    @property
    def agreement(self) -> str:
        """In words, such as "3 of 4 branches agree"."""
        count = next(iter(self.distribution.values()), 0)
        return (
            "one branch, so no vote" if len(self.branches) == 1 else f"{count} of {len(self.branches)} branches agree"
        )

    @property
    def doubts(self) -> str:
        """The fields on which the branches differ, the least agreed first: "time 50%, people 75%"."""
        shares = sorted(self.field_agreement.items(), key=lambda item: item[1])
        return ", ".join(f"{name} {share:.0%}" for name, share in shares if share < 1)

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        facts = {
            "Answer": f"none. {self.no_answer_reason}" if self.value is None else self.value,
            "Agreement": self.agreement if self.branches else "",
            "Probability": "" if self.probability is None else f"{self.probability:.0%}",
            "Other answers": "\n".join(f"{n} × {text:.200}" for text, n in islice(self.distribution.items(), 1, 6)),
            "Fields in doubt": self.doubts,
            "Tokens": f"{self.usage.prompt_tokens:,} prompt, {self.usage.generated_tokens:,} generated",
            "Notes": "\n".join(self.notes),
        }
        # The classes keep a notebook from setting what lies between two dollar signs as maths.
        cell = 'style="text-align: left; white-space: pre-wrap" class="tex2jax_ignore mathjax_ignore"'
        rows = "".join(
            f"<tr><th>{name}</th><td {cell}>{escape(fact)}</td></tr>" for name, fact in facts.items() if fact
        )
        reply = f"<details><summary>Reply</summary><pre>{escape(self.reasoning)}</pre></details>"
        return f"<table>{rows}</table>{reply if self.reasoning else ''}"

    def __repr__(self) -> str:
        told = f"no_answer_reason={self.no_answer_reason!r}" if self.value is None else f"agreement={self.agreement!r}"
        chance = "" if self.probability is None else f", probability={self.probability:.2f}"
        return f"Answer(value={self.value!r}, {told}{chance})"

    def to_dict(self) -> dict[str, Any]:
        """The form that `forethought solve --json` prints."""
        return {
            "answer": self.value,
            "no_answer_reason": self.no_answer_reason,
            "reasoning": self.reasoning,
            "confidence": self.confidence,
            "probability": self.probability,
            "withheld": self.withheld,
            "field_agreement": self.field_agreement,
            "notes": list(self.notes),
            "num_branches": self.num_branches,
            "allocated_branches": self.allocated,
            "answer_distribution": dict(self.distribution),
            "branch_diversity": self.diversity,
            "signals": dict(self.signals),
            "signals_approximate": self.signals_approximate,
            "stop_reason": self.stop_reason,
            "usage": asdict(self.usage),
            "branches": [{k: v for k, v in asdict(branch).items() if k not in _UNLISTED} for branch in self.branches],
            **self.trace,
        }


class Answers(list[Answer[Parsed]]):
    """What `solve_all` gives: a list, with an answer for each question."""

    def __init__(self, answers: Iterable[Answer[Parsed]], questions: Sequence[object], index: Any = None) -> None:
        super().__init__(answers)
        self._asked, self._index = list(zip(self, questions, strict=True)), index

    def to_frame(self) -> "pd.DataFrame":
        """A row for each question, under the index of the column that it came from, with a column for each field."""
        try:
            import pandas as pd
        except ImportError:
            raise InputError("A data frame needs pandas. Run `pip install pandas`.") from None
        # By the answer and not by its place, so that the list may be sorted or added to.
        origins = {id(answer): (place, question) for place, (answer, question) in enumerate(self._asked)}
        found = [origins.get(id(answer), (None, None)) for answer in self]
        rows = [_row(answer, question) for answer, (_, question) in zip(self, found, strict=True)]
        places = [place for place, _ in found]
        index = None if None in places else places if self._index is None else self._index.take(places)
        return pd.DataFrame(rows, index, None if rows else [*_row(Answer(None, "", {}, "", (), Usage()), None)])


def _row(answer: Answer, question: object) -> dict[str, Any]:
    parsed: Any = answer.parsed
    usage = answer.usage
    values = dict(parsed) if isinstance(parsed, dict) or hasattr(type(parsed), "model_fields") else {}
    if is_dataclass(parsed):
        values = {each.name: getattr(parsed, each.name) for each in fields(parsed)}
    return {
        "question": question,
        "answer": answer.value,
        "parsed": parsed,
        "confidence": answer.confidence,
        "probability": answer.probability,
        "num_branches": answer.num_branches,
        "prompt_tokens": usage.prompt_tokens,
        "generated_tokens": usage.generated_tokens,
        "no_answer_reason": answer.no_answer_reason,
        "error": answer.error,
        "notes": " ".join(answer.notes) or None,
        **{f"parsed.{name}": value for name, value in values.items()},
        **{f"agreement.{name}": share for name, share in answer.field_agreement.items()},
    }


def _word_pairs(text: str) -> set[tuple[str, str]]:
    words = text.split()
    return set(zip(["", *words], words, strict=False))
