"""A draw is one way of making a branch: what to ask, and how to read the reply."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, ClassVar

from forethought.answers import Kind
from forethought.errors import InputError
from forethought.model import ModelInfo, Prompt, Sample, Sampling
from forethought.policies.ballots import certainty
from forethought.records import Branch, Exemplar, Question
from forethought.sampler import Sampler
from forethought.settings import Options, PromptOptions, SamplingOptions, Settings
from forethought.strategies.draws.sight import require_sight
from forethought.strategies.exemplars import builtin

DRAWS: dict[str, type["Draw"]] = {}
MIXES = {"mixed": ("cot", "pal")}


class Draw(ABC):
    """Defining a subclass adds a choice for --draw, and a strategy of the same name that takes one branch of it."""

    name: ClassVar[str]
    options: ClassVar[tuple[type[Options], ...]] = (PromptOptions, SamplingOptions)  # the groups that it honours
    in_words: ClassVar[bool] = False  # its worked examples need no program and no steps
    usual_shots: ClassVar[int] = 0  # how many built-in examples it shows unless num_fewshot is given
    streams: ClassVar[bool] = False  # a branch's text is its sample's, unchanged
    has_signals: ClassVar[bool] = True  # its prompt holds the question, whose prefill is worth reading
    thinks_less: ClassVar[bool] = False  # than one plain call does
    has_states: ClassVar[bool] = True  # a branch is drawn in one piece, so a probe can read it

    def __init_subclass__(cls, *, listed: bool = True) -> None:
        if listed:
            DRAWS[cls.name] = cls

    def __init__(self, settings: Settings, info: ModelInfo, exemplars: Sequence[Exemplar] | None) -> None:
        self.settings, self.wording, self.info, self.exemplars = settings, settings[PromptOptions], info, exemplars
        usual = self.usual_shots if exemplars is None else len(exemplars)
        self.shots = usual if self.wording.num_fewshot is None else self.wording.num_fewshot
        self.sampling = sampling_for(settings, info)
        self.prepare()

    @classmethod
    def honours(cls, settings: Settings) -> set[str]:
        return {name for group in cls.options for name in group.names()}

    @abstractmethod
    def prepare(self) -> None:
        """Suit its prompt and its sampling to the model. It raises an `InputError` for exemplars that it cannot use."""

    @abstractmethod
    def prompt(self, question: Question) -> Prompt: ...

    def opening(self, question: Question) -> tuple[Prompt, Sampling]:
        require_sight(question, self.settings)
        return self.prompt(question), self.sampling

    def require(self, suits: Callable[[Exemplar], object], fault: str, remedy: str) -> None:
        """Refuse the first of the user's examples that would be shown and does not suit."""
        for number, exemplar in enumerate((self.exemplars or ())[: self.shots], 1):
            if not suits(exemplar):
                raise InputError(
                    f"Example {number} in {self.wording.exemplars or 'the exemplars'} {fault}, which {self.name} "
                    f"needs. Give it {remedy}, or leave out exemplars."
                )

    def require_states(self) -> None:
        if not self.has_states:
            raise InputError(f"A probe reads whole chains, and {self.name} draws them in pieces. Use cot.")

    def stop_at(self, *texts: str) -> None:
        self.sampling = replace(self.sampling, stop=(*self.sampling.stop, *texts))

    async def branch(self, sampler: Sampler, question: Question, index: int = 0) -> Branch:
        """One branch, outside any vote."""
        return await self.read(sampler, question, index, await sampler.sample(*self.opening(question), index))

    async def read(self, sampler: Sampler, question: Question, index: int, sample: Sample) -> Branch:
        """Turn the sample into a branch. This may call the model again, or run a program."""
        return answered(self.unread(sample), question.kind)

    def unread(self, sample: Sample, opening: str = "") -> Branch:
        """The sample as a branch that has no answer yet."""
        logprob = fmean(sample.confidence.logprob) if sample.confidence.logprob else None
        return Branch(
            text=opening + sample.reply,
            value=None,
            kind=self.name,
            finish=sample.finish,
            generated_tokens=sample.generated_tokens,
            mean_logprob=logprob,
            prompt_tokens=sample.prompt_tokens,
            certainty=certainty(sample.confidence.top20),
            thinking=sample.thinking,
            tool_calls=sample.tool_calls,
            besides=sample.besides,
        )

    def kind_of(self, question: Question) -> Kind:
        """How its branches' answers are compared."""
        return question.kind

    def consensus(self, question: Question, votes: Mapping[str, int]) -> str | None:
        """The winner, where answers can agree in part. `None` leaves the choice to the policy."""
        return question.kind.consensus(votes)

    def trace(self, branches: Sequence[Branch]) -> Mapping[str, Any]:
        """What the answer's JSON should say besides."""
        return {}


def answered(branch: Branch, kind: Kind, reply: str | None = None) -> Branch:
    """The branch with the answer that its text, or else `reply`, states."""
    found = kind.read_sample(
        branch.text if reply is None else reply, branch.tool_calls, truncated=branch.finish == "length"
    )
    return replace(branch, value=found.value, abstained=found.abstained, stated=found.stated)


def extended(branch: Branch, text: str, sample: Sample, gap: str = "\n\n") -> Branch:
    """The branch after a further call to the model."""
    return replace(
        branch,
        text=gap.join(filter(None, [branch.text, text])),
        thinking="\n\n".join(filter(None, [branch.thinking, sample.thinking])),
        finish=sample.finish,
        generated_tokens=branch.generated_tokens + sample.generated_tokens,
    )


def can_begin(info: ModelInfo) -> bool:
    """Whether a reply may be begun for the model. Doing so for one that thinks would skip its thinking."""
    return info.continues_prefix and not info.thinks


def sampling_for(settings: Settings, info: ModelInfo) -> Sampling:
    """The model's own settings, under those that the user gave."""
    given = {name: value for name, value in settings[SamplingOptions] if value is not None and name != "seed"}
    return replace(info.sampling, **given)


def pick_exemplars(
    given: Sequence[Exemplar] | None, question: Question, count: int | None, default: int = 0
) -> list[Exemplar]:
    """The first `count` of the user's exemplars (all, if no count is given), or else of ours for the topic.

    The question itself is passed over, since the model would be shown the answer that it is scored on.
    """
    pool = builtin(question.topic) if given is None else given
    if count is None:
        count = default if given is None else len(pool)
    elif count > len(pool):
        whose = f"built in for {question.topic} questions" if given is None else "given"
        raise InputError(f"num_fewshot is {count}, but {len(pool)} exemplars are {whose}. Lower it, or supply more.")
    return [exemplar for exemplar in pool[: count + 1] if not question.is_asked_in(exemplar.question)][:count]


def fingerprint(draw: Draw) -> str:
    """Tells one prompt from another, whatever the question."""
    prompt = draw.prompt(Question("{question}"))
    words = [(message.role, message.content) for message in prompt.messages], prompt.prefix
    return hashlib.blake2b(ascii(words).encode(), digest_size=8).hexdigest()
