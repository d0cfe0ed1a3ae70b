"""A saved workflow: one point of a frontier, as a YAML file. Reading one runs nothing and reaches nothing."""

import ast
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_jsonable_python

from forethought.endpoints import public_url
from forethought.errors import InputError
from forethought.model import ToolCall
from forethought.settings import ModelOptions, Settings, Trait, declared, layered
from forethought.settings.consent import digest, require, to_reach, to_run
from forethought.settings.documents import read_bytes, read_yaml
from forethought.settings.groups import is_code, is_path
from forethought.settings.values import PRICES
from forethought.usercode.loading import imports_of

FORMAT, VERSION = "forethought-workflow", 2

OF_A_MODEL = frozenset({*ModelOptions.names(Trait.OPENS_MODEL), *PRICES})
_BUILT_IN_POLICY = re.compile(r"[\w-]+(:\w+=[\w.=, ]+)?")  # any other policy is Python code

Reasoning = Literal["none", "chain", "plan"]


def portable(name: str, value: object) -> bool:
    """Whether a step, and so a file from anyone, may give a setting. Numbers can name no file, host or sandbox."""
    if name == "trust_workflow" or (name == "strategy" and is_path(value)):
        return False
    if name == "cheap" and re.search(r"\.ya?ml", str(value), re.IGNORECASE):
        return False
    if name == "policy" and isinstance(value, str):
        return bool(_BUILT_IN_POLICY.fullmatch(value))
    return Trait.PORTABLE in declared()[name][1].traits or value is None or isinstance(value, int | float)


def as_json(settings: Settings, names: Collection[str]) -> dict[str, Any]:
    """These settings as they were given, as JSON values."""
    in_order = sorted(names, key=lambda name: list(declared()).index(name))
    return {name: to_jsonable_python(settings.given.get(name)) for name in in_order}


def step_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Validated, as JSON values."""
    checked = as_json(Settings(**values), values)
    for name, value in checked.items():
        if not portable(name, value):
            raise InputError(f"A step cannot set {name} to {value!r}. Drop it.")
    return checked


def public(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as they may be saved or shown."""
    kept = {name: value for name, value in settings.items() if value is not None or name not in OF_A_MODEL}
    return kept | ({"base_url": public_url(kept["base_url"])} if "base_url" in kept else {})


StepSettings = Annotated[dict[str, Any], AfterValidator(step_settings)]


class _SavedPart(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class Demonstration(_SavedPart):
    prompt: str
    reply: str
    tool_calls: tuple[ToolCall, ...] | None = None


class Setup(_SavedPart):
    """How one step is run: all that the optimiser may change about it."""

    skip: bool = False
    settings: StepSettings = {}
    reasoning: Reasoning = "none"
    demonstrations: tuple[Demonstration, ...] = ()
    # In place of the step's own wording. Journals digest a setup's `repr`, so this stays out of it.
    instruction: str | None = Field(default=None, repr=False)


class CallPattern(_SavedPart):
    """What a call of an unedited program looks like when it is a certain step."""

    path: str  # the user's functions that lead to it
    lines: tuple[int, ...] = ()  # at which each of them calls the next
    model: str
    form: str
    system: str = ""  # this and the next are templates
    user: str = ""
    literals: tuple[str, ...] = ()  # digests of the strings in the code that they are made of


class SavedProgram(_SavedPart):
    function: str
    server: str | None = None  # that takes the calls which would go to OpenAI by default
    prices: dict[str, dict[Literal["input_price", "output_price", "cached_input_price"], float]] = {}  # by model
    steps: dict[str, CallPattern] = {}


class Figures(_SavedPart):
    """Means over one split."""

    examples: int
    quality: float
    cost: float
    latency: float


class SavedWorkflow(_SavedPart):
    format: Literal["forethought-workflow"] = "forethought-workflow"
    version: Literal[1, 2] = 2
    workflow: str  # the name of a shipped workflow, or a Python file, relative to this one
    sha256: str | None = None  # of that file, when the point was measured
    cost_unit: str | None = None
    measured: dict[str, Figures] = {}
    settings: StepSettings = {}  # for steps that do not give their own; flags override them
    steps: dict[str, Setup] = {}
    original: dict[str, Setup] = {}  # what the steps were before
    program: SavedProgram | None = None  # where the file is an unedited program, and declares no steps

    def code(self, path: Path) -> Path | None:
        """The Python file that the point at `path` needs."""
        return (path.parent / self.workflow).resolve() if is_code(self.workflow) else None

    def servers(self, main: Mapping[str, Any]) -> list[str]:
        """Where it would send anything, if `main` were the settings of its main model."""
        used = [main, *(layered(main, setup.settings) for setup in self.steps.values())]
        used += [layered(main, {"base_url": self.program.server})] if self.program and self.program.server else []
        return list(dict.fromkeys(filter(None, map(to_reach, used))))

    def needs(self, path: Path, main: Mapping[str, Any] | None = None) -> list[str]:
        """All that it asks its user to agree to, as the file at `path`."""
        code = self.code(path)
        return [
            *([to_run(code, read_code(code))] if code else []),
            *self.servers(self.settings if main is None else main),
        ]

    def mismatches(self, path: Path) -> list[str]:
        """A sentence for each step of a program whose prompt has been edited in its code, which is not run."""
        if not (self.program and (code := self.code(path)) and code.is_file()):
            return []
        present = literals_of(code, read_code(code))
        edited = (name for name, step in self.program.steps.items() if not present.keys() >= set(step.literals))
        return [f"Step {name!r} no longer matches {code.name}: its prompt has been edited." for name in edited]

    def require_consent(self, path: Path, main: Mapping[str, Any], own: Mapping[str, Any]) -> None:
        """An edited program needs consent anew, so the refusal also says what the edit has changed."""
        try:
            require(self.needs(path, main), path, own)
        except InputError as error:
            raise InputError(" ".join([*self.mismatches(path), str(error)])) from None

    def to_yaml(self) -> str:
        values = {"format": FORMAT, "version": VERSION} | self.model_dump(mode="json", exclude_defaults=True)
        return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        # A block would turn these line breaks into plain ones, so text with any is quoted.
        style = '"' if any(mark in value for mark in "\x85\u2028\u2029") else "|" if "\n" in value else style
        return super().represent_scalar(tag, value, style)


def literals_of(path: Path, code: bytes) -> dict[str, str]:
    """The strings in a file and in the user's modules that it imports, by their digests."""
    found: dict[str, str] = {}
    for source in (code, *imports_of(path, code).values()):
        with suppress(SyntaxError, ValueError):  # running it will say what is wrong
            constants = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
            found |= {digest(ascii(text).encode())[:12]: text for text in constants if isinstance(text, str)}
    return found


def split_function(name: str) -> tuple[str, str | None]:
    """The two parts of FILE.py:function. The second is `None` for anything else."""
    file, _, function = name.rpartition(":")
    return (file, function) if is_code(file) else (name, None)


def read_code(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"There is no workflow file {path}. Check the path.")
    return read_bytes(path, "workflow file")


def read_saved(path: Path) -> SavedWorkflow:
    if split_function(path.name)[1] is not None:
        raise InputError(
            f"{path} is a function. Run `forethought optimize` on it, and give one of the points it saves."
        )
    values = read_yaml(path, "saved workflow")
    if not isinstance(values, dict) or values.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved workflow. Give one of the files that `forethought optimize` wrote.")
    if isinstance(version := values.get("version"), int) and version > VERSION:
        raise InputError(f"{path} has version {version} of the format, and this release reads {VERSION}. Upgrade.")
    try:
        point = SavedWorkflow.model_validate(values)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        problem = first["msg"].removeprefix("Value error, ").removesuffix(".")
        raise InputError(f"{path} is wrong at {'.'.join(map(str, first['loc']))}: {problem}.") from None
    if not point.workflow.isprintable():
        raise InputError(f"{path} is wrong at workflow: it should be a name or a path.")
    return point
