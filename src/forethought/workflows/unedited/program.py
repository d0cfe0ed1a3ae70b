"""An unedited program as a `Workflow`, and how one of its calls is known to be a certain step."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import reduce
from inspect import unwrap
from pathlib import Path
from types import ModuleType
from typing import Any, cast
from weakref import WeakSet

from forethought.errors import InputError, suggest
from forethought.model import Message, Prompt
from forethought.workflows.definition import Step, Workflow
from forethought.workflows.saved import CallPattern, SavedProgram, Setup
from forethought.workflows.unedited.intercept import CallSite
from forethought.workflows.unedited.templates import values_in, words_of

TELLING = 4  # fixed words by which a prompt is known even when it is sent from another function
ALIKE = 0.5  # the share of words by which an edited prompt is taken for the step that it was
# What `deploy` has returned, which a module may keep under the original's name.
DEPLOYED = WeakSet[Callable[..., Any]]()


@dataclass(frozen=True, slots=True)
class ModelCall:
    """What tells one call of a program from another."""

    model: str
    form: str  # of the reply: text, json or tools
    system: str
    user: str  # the last message from the user
    sites: tuple[CallSite, ...]
    node: str | None = None

    @classmethod
    def of(cls, model: str, prompt: Prompt, sites: tuple[CallSite, ...], node: str | None) -> "ModelCall":
        system = "\n\n".join(message.content for message in prompt.messages if message.role == "system")
        user = next((message for message in reversed(prompt.messages) if message.role == "user"), Message("user", ""))
        form = "tools" if prompt.tools else "json" if prompt.format else "text"
        return cls(model, form, system, user.content, sites, node)

    @property
    def path(self) -> str:
        return " > ".join([*(site.function for site in self.sites), *filter(None, [self.node])])

    @property
    def place(self) -> str:
        """Its line, after that of its caller, since a helper makes every call from the same one."""
        return " > ".join(f"{Path(site.file).name}:{site.line}" for site in self.sites[-2:]) or self.node or "a library"


@dataclass(frozen=True, slots=True, eq=False)
class ProgramStep(Step):
    """Its `prompt` and `system` are templates of what the program sends."""

    @property
    def wording(self) -> str:
        return self.system or "" if self.rewrites_system else self.prompt

    @property
    def rewrites_system(self) -> bool:
        return bool(words_of(self.system or ""))

    def says_wording(self, settings: Mapping[str, Any]) -> bool:
        return True

    def reworded(self, wording: str | None) -> Step:
        return self  # each call is reworded as it is made


@dataclass(eq=False)
class Program(Workflow):
    """A function that calls a model itself. Its steps are those that were found by running it, if it has been run."""

    saved: SavedProgram
    own: Callable[..., Any]
    originals: Mapping[str, Setup] = field(default_factory=dict)
    edited: bool = False  # since its steps were found
    most_calls: int | None = None  # that it made on one example, when its steps were found
    servers: Mapping[str, str] = field(default_factory=dict)  # that each step called when a saved point was measured

    def __post_init__(self) -> None:
        super().__init__(self.saved.function.rpartition(".")[2].strip("<_>")[:60] or "program")
        self.function, self.told = self.own, set[str]()
        for name, pattern in self.saved.steps.items():
            original = Setup(settings=self.originals.get(name, Setup()).settings)
            self.steps[name] = ProgramStep(name, pattern.user, pattern.system, None, True, False, original)

    @property
    def entry(self) -> Callable[..., Any]:
        return self.own

    def step_of(self, call: ModelCall, inputs: Mapping[str, Any]) -> str | None:
        """Of the steps whose templates it fits, the one from the same functions, and then the wordiest."""

        def rank(name: str) -> tuple[bool, int]:
            pattern = self.saved.steps[name]
            return pattern.path == call.path, len(_words(pattern))

        fitting = (
            name
            for name, pattern in self.saved.steps.items()
            if (pattern.model, pattern.form) == (call.model, call.form)
            and (pattern.path == call.path or len(_words(pattern)) >= TELLING)
            and values_in(pattern.system, call.system, inputs) is not None
            and values_in(pattern.user, call.user, inputs) is not None
        )
        return max(fitting, key=rank, default=None)

    def former_step(self, call: ModelCall, found: Iterable[str]) -> str | None:
        """The step that a call which fits none seems to have been, of those that were not `found` in this run."""
        words = words_of(f"{call.system} {call.user}")[:2000]

        def likeness(name: str) -> float:
            pattern = self.saved.steps[name]
            fixed = _words(pattern)
            kept = sum(block.size for block in SequenceMatcher(None, fixed, words).get_matching_blocks())
            same_place = pattern.path == call.path and (
                self.edited or pattern.lines == tuple(s.line for s in call.sites)
            )
            return kept / max(len(fixed), TELLING) + same_place

        best = max(sorted(self.saved.steps.keys() - set(found)), key=likeness, default=None)
        return best if best and likeness(best) > ALIKE else None


def function_in(module: ModuleType, name: str) -> Callable[..., Any]:
    """The name may be that of a method, as in bot.answer. A LangChain chain stands for its `invoke`."""
    found = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), cast(Any, module))
    function: Callable[..., Any] | None = getattr(found, "invoke", found)
    if not callable(function):
        file = Path(module.__file__ or "").name
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise InputError(f"{file} has no function {name!r}. {suggest(name, own) if own else 'Define it.'}")
    return cast(Callable[..., Any], unwrap(function, stop=lambda one: one not in DEPLOYED))


def _words(pattern: CallPattern) -> list[str]:
    return words_of(f"{pattern.system} {pattern.user}")
