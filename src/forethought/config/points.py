"""A saved workflow: one point of a frontier, as a YAML file. Reading one runs nothing and reaches nothing."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from forethought.config.documents import read_yaml
from forethought.errors import InputError
from forethought.settings import MODEL_SETTINGS, validate

FORMAT, VERSION = "forethought-workflow", 1

SERVER = ("backend", "base_url", "api_key_env")
PRICES = ("input_price", "output_price")
OF_A_MODEL = (*MODEL_SETTINGS, *PRICES)
# Numbers and switches can name no file, host or sandbox, so a step may set any of them. Of the rest it may set these.
_TEXTS = {*MODEL_SETTINGS, "strategy", "draw", "stop", "stop_regex", "search", "propose", "judge"}
_BUILT_IN_POLICY = re.compile(r"[\w-]+(:\w+=[\w.=, ]+)?")  # any other policy is Python code

Reasoning = Literal["none", "chain", "plan"]


def is_path(strategy: object) -> bool:
    """Whether a strategy is named by a file. No strategy's name holds a dot or a slash."""
    return isinstance(strategy, Path) or (isinstance(strategy, str) and any(mark in strategy for mark in "./\\"))


def is_code(strategy: object) -> bool:
    return str(strategy).lower().endswith(".py")


def portable(name: str, value: object) -> bool:
    """Whether a setting is one that a step, and so a file from anyone, may give."""
    if name == "trust_workflow" or (name == "strategy" and is_path(value)):
        return False
    if name == "policy" and isinstance(value, str):
        return bool(_BUILT_IN_POLICY.fullmatch(value))
    return name in _TEXTS or value is None or isinstance(value, int | float)


def step_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Validated, as plain JSON values."""
    checked = validate(values).model_dump(mode="json", exclude_unset=True)
    for name, value in checked.items():
        if not portable(name, value):
            raise InputError(f"A step cannot set {name} to {value!r}. Drop it.")
    return checked


def with_model(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """`over` on top of `base`. Another model keeps no prices of the first, and another server does not get its key."""
    dropped = [*PRICES] if over.get("model", base.get("model")) != base.get("model") else []
    if "base_url" in over or "backend" in over:
        dropped += SERVER
    return {name: value for name, value in base.items() if name not in dropped} | dict(over)


def public_url(url: str) -> str:
    """An address without its user name and password."""
    try:
        address = urlsplit(url.strip())
    except ValueError:
        raise InputError("base_url is no address: it should look like http://localhost:8000/v1.") from None
    return address._replace(netloc=address.netloc.rpartition("@")[2]).geturl()


def public(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as they may be saved or shown."""
    kept = {name: value for name, value in settings.items() if value is not None or name not in OF_A_MODEL}
    return kept | ({"base_url": public_url(kept["base_url"])} if "base_url" in kept else {})


StepSettings = Annotated[dict[str, Any], AfterValidator(step_settings)]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class Demonstration(_Strict):
    prompt: str
    reply: str


class Setup(_Strict):
    """How one step is run: all that the optimiser may change about it."""

    skip: bool = False
    settings: StepSettings = {}
    reasoning: Reasoning = "none"
    demonstrations: tuple[Demonstration, ...] = ()


class Figures(_Strict):
    """Means over one split."""

    examples: int
    quality: float
    cost: float
    latency: float


class Point(_Strict):
    format: Literal["forethought-workflow"] = "forethought-workflow"
    version: Literal[1] = 1
    workflow: str  # the name of a shipped workflow, or a Python file, relative to this one
    sha256: str | None = None  # of that file, when the point was measured
    cost_unit: str | None = None
    measured: dict[str, Figures] = {}
    settings: StepSettings = {}  # for steps that do not give their own; flags override them
    steps: dict[str, Setup] = {}
    original: dict[str, Setup] = {}  # what the steps were before; it is only shown

    def code(self, path: Path) -> Path | None:
        """The Python file that the point at `path` needs."""
        return (path.parent / self.workflow).resolve() if is_code(self.workflow) else None

    def to_yaml(self) -> str:
        values = {"format": FORMAT, "version": VERSION} | self.model_dump(mode="json", exclude_defaults=True)
        return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        # A block would turn these line breaks into plain ones, so text with any is quoted.
        style = '"' if any(mark in value for mark in "\x85\u2028\u2029") else "|" if "\n" in value else style
        return super().represent_scalar(tag, value, style)


def read_point(path: Path) -> Point:
    values = read_yaml(path, "saved workflow")
    if not isinstance(values, dict) or values.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved workflow. Give one of the files that `forethought optimize` wrote.")
    if isinstance(version := values.get("version"), int) and version > VERSION:
        raise InputError(f"{path} has version {version} of the format, and this release reads {VERSION}. Upgrade.")
    try:
        point = Point.model_validate(values)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        problem = first["msg"].removeprefix("Value error, ").removesuffix(".")
        raise InputError(f"{path} is wrong at {'.'.join(map(str, first['loc']))}: {problem}.") from None
    if not point.workflow.isprintable():
        raise InputError(f"{path} is wrong at workflow: it should be a name or a path.")
    return point
