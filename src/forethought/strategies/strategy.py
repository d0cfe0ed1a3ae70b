"""What every strategy offers: a way to answer, and what can be said of it before a token is spent."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

from forethought.model import ModelInfo, Prompt, Sampling
from forethought.policies import Allocator, Policy
from forethought.records import Answer, Exemplar, Question
from forethought.sampler import Sampler
from forethought.scorers import Verifier
from forethought.settings import Options, PromptOptions, SamplingOptions, Settings
from forethought.strategies.draws.draw import Draw
from forethought.strategies.draws.plain import draws_for

STRATEGIES: list[type["Strategy"]] = []


class Strategy(ABC):
    """A subclass gives its `name` and `__call__`. The rest are traits, which callers read in place of its class."""

    name: str  # what --strategy calls it
    options: ClassVar[tuple[type[Options], ...]] = (PromptOptions, SamplingOptions)  # the groups that it honours
    solves_puzzles: ClassVar[bool] = False
    served: ClassVar[bool] = True  # whether `serve` offers it unasked, provided that it runs no program
    answers: ClassVar[bool] = True  # if not, its runs have no score
    cheap_first: ClassVar[bool] = False  # it tries to answer for less than one plain call, before it makes one

    # These are known once it is built for a model.
    notes: tuple[str, ...] = ()  # what its user should be told
    first_round: int = 1  # how many samples a question starts with, as far as is known without its signals
    streams: bool = False  # its one sample's text is its reply, and so can be shown as it is written
    allocator: Allocator | None = None
    verifier: Verifier | None = None
    policy: Policy | None = None  # where it is one vote on one model, this and `draws` tell all that it will ask
    draws: Sequence[Draw] = ()
    evaluator: str | None = None  # a way of scoring that it brings, and that `eval` would pass over
    other_models: Sequence[Settings] = ()

    def __init_subclass__(cls) -> None:
        STRATEGIES.append(cls)

    def __init__(self, settings: Settings, info: ModelInfo, exemplars: Sequence[Exemplar] | None = None) -> None:
        """It raises an `InputError` if the model cannot do what it needs."""
        self.settings, self.info, self.exemplars = settings, info, exemplars

    @classmethod
    def names(cls) -> Collection[str]:
        return [cls.name]

    @classmethod
    def honours(cls, settings: Settings) -> set[str]:
        """The settings that it would act on, beyond the model's. It may refuse those that contradict each other."""
        return {name for group in cls.options for name in group.names()}

    @classmethod
    def takes_worded_exemplars(cls, settings: Settings) -> bool:
        """Whether worked examples suit it that have a solution in words, and no program or steps."""
        return False

    @property
    def label(self) -> str:
        """Its name in lists of runs, with its chief settings: "vote-8"."""
        return self.name

    @property
    def config(self) -> Mapping[str, Any]:
        """What it chose where the settings left it the choice, as JSON values. They are stored, and tell runs apart."""
        return {}

    def identity(self, settings: Settings) -> object:
        """What tells its runs apart beside `config`, as JSON values. By default, the settings that were chosen."""
        return {name: value for name, value in settings.chosen.items() if name not in self.config}

    def openings(self, question: Question) -> Sequence[tuple[Prompt, Sampling]]:
        """The first things that it would ask of the model, as far as is known."""
        return [draw.opening(question) for draw in draws_for(question, self.draws)]

    @abstractmethod
    async def __call__(self, sampler: Sampler, question: Question) -> Answer: ...
