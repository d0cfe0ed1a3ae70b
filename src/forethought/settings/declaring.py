"""How a setting is declared, and the table of all that are."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Flag, auto
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

BRANCH_LIMIT = 4096


class Trait(Flag):
    NONE = 0
    COMMON = auto()  # --help shows it first
    INCIDENTAL = auto()  # it changes no result, or does so only through the model's identity
    OPENS_MODEL = auto()  # settings that agree on all of these are served by one open model
    MACHINE = auto()  # it is true of this machine alone, so no saved workflow holds it
    PORTABLE = auto()  # it is text, and yet can name no code or file, so a saved workflow may hold it
    PER_STEP = auto()  # it shapes one strategy's prompt, so a workflow's steps do not inherit it


@dataclass(frozen=True, slots=True)
class Setting:
    default: Any
    help: str
    traits: Trait
    usual: Any
    backends: tuple[str, ...]
    displaces: tuple[str, ...]

    @property
    def described(self) -> str:
        """Its help, with its default."""
        default = self.usual if self.default is None else self.default
        shown = default not in (None, ()) and not isinstance(default, bool) and "Default" not in self.help
        return f"{self.help} Default: {default}." if shown else self.help


def setting(
    default: Any,
    help: str,
    traits: Trait = Trait.NONE,
    *,
    usual: Any = None,
    backends: tuple[str, ...] = (),
    displaces: tuple[str, ...] = (),
) -> Any:
    """Declare a field of a group of options.

    A default of `None` leaves the choice to the model, the hardware or the strategy, and `usual` is what that comes
    to where other settings do not say otherwise. `backends` are the only ones that honour it. Where it is given over
    other settings, as a flag is over a file, it drops those of them that it `displaces`.
    """
    field = Field(default, repr=False)  # an address may hold a password
    field.metadata.append(Setting(default, help, traits, usual, backends, displaces))
    return field


class Options(BaseModel):
    """A group of settings. Defining a subclass makes its fields flags, keywords and keys of the settings file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    title: ClassVar[str]  # its heading in --help and in the reference
    advice: ClassVar[str] = "Choose a strategy that uses it."  # for a user whose strategy would ignore one of them
    place: ClassVar[int] = 50  # groups are listed in this order, there and in saved files

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        for name, field in cls.model_fields.items():
            if name in _DECLARED:
                raise TypeError(f"{cls.__name__} declares {name}, which {_DECLARED[name][0].__name__} has already.")
            _DECLARED[name] = cls, next(item for item in field.metadata if isinstance(item, Setting))
        for name in sorted(_DECLARED, key=lambda name: (_DECLARED[name][0].place, _DECLARED[name][0].title)):
            _DECLARED[name] = _DECLARED.pop(name)  # so the order does not depend on that of the imports

    @classmethod
    def names(cls, trait: Trait = Trait.NONE) -> set[str]:
        return {name for name in cls.model_fields if trait in _DECLARED[name][1].traits}


_DECLARED: dict[str, tuple[type[Options], Setting]] = {}


def declared() -> Mapping[str, tuple[type[Options], Setting]]:
    """Every setting, with its group. A strategy declares its own beside its code, so the strategies are imported."""
    _import_strategies()
    return _DECLARED


@cache
def _import_strategies() -> None:
    for package in map(import_module, ("forethought.strategies", "forethought.workflows")):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)


def named(trait: Trait) -> set[str]:
    return {name for name, (_, each) in declared().items() if trait in each.traits}


def _no_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


NoSwitch = BeforeValidator(_no_switch)
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
OneOrMany = BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)

Whole = Annotated[int, Field(ge=1), NoSwitch]
Count = Annotated[int, Field(ge=1, le=BRANCH_LIMIT), NoSwitch]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, lt=1)]
Name = Annotated[str, AnyCase]
Text = Annotated[str, Field(min_length=1), BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]
File = Annotated[Path, AfterValidator(Path.expanduser)]
