"""A digest of each thing that a search's results depend on, under the name that a message would call it by."""

import gc
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, make_dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

from forethought.files import is_users
from forethought.optimizer.examples import Example, Splits
from forethought.optimizer.scoring import Evaluator
from forethought.optimizer.space import Space
from forethought.sandbox import sandbox_identity
from forethought.settings import Settings, Trait, consent, named
from forethought.strategies.draws.program import ProgramOptions
from forethought.tasks import Problem
from forethought.workflows.loading import Loaded
from forethought.workflows.unedited.program import Program

_Question = make_dataclass("Question", ["text", "choices", "topic", "history"])
_Problem = make_dataclass("Problem", ["id", "question", "gold", "difficulty", "parts", "tolerance"])


@dataclass(frozen=True, slots=True)
class Fingerprint:
    digests: Mapping[str, str]
    in_version_1: Mapping[str, str | None]  # those that a journal of that version has otherwise, or not at all


def fingerprint(
    loaded: Loaded, splits: Splits, evaluator: Evaluator, space: Space, base: Settings, concurrency: int, **more: object
) -> Fingerprint:
    workflow, examples = loaded.workflow, (splits.train, splits.validation, splits.test)
    # A program's own counters change as its steps are found, and its file is known.
    functions = () if isinstance(workflow, Program) and loaded.code else (workflow.function, workflow.scorer)
    parts = {
        "settings": ({k: v for k, v in base.chosen.items() if k not in named(Trait.INCIDENTAL)}, concurrency),
        "choices": [{knob: options} for knob, options in space.knobs.items() if not knob.endswith(".model")],
        "code": (loaded.source, workflow.steps, list(_in_memory(*functions))),
        "examples": [_plain(split) for split in examples],
        "evaluator": (evaluator.name, _source(workflow.scorer), *evaluator.identity),
        "sandbox": sandbox_identity(base[ProgramOptions].sandbox) if space.runs_programs else None,
    }
    in_full = ascii(tuple([_in_version_1(example) for example in split] for split in examples))
    code = ascii((loaded.content, workflow.steps, _source(workflow.function)))
    earlier = {"code": _digest(code), "examples": _digest(in_full), "sandbox": None}
    return Fingerprint({name: _digest(ascii(part)) for name, part in (parts | more).items()}, earlier)


def _in_memory(*roots: object) -> Iterator[object]:
    """The user's code and constants that these functions reach, as this process holds them.

    Files do not tell that: a notebook has none, and a module may have been edited since it was imported.
    """
    waiting: list[tuple[Any, tuple[str, ...]]] = [(root, ()) for root in roots]  # with the names that its user uses
    seen = set()
    while waiting:
        value, names = waiting.pop()
        if isinstance(value, str | int | float):
            yield value
        elif isinstance(value, tuple):
            waiting += [(part, names) for part in value]
        elif (id(value), names) in seen:
            continue
        elif isinstance(value, FunctionType) and is_users(value.__code__.co_filename):
            codes = _with_nested(value.__code__)
            yield [(code.co_code, code.co_names) for code in codes]
            used = tuple(name for code in codes for name in code.co_names)
            constants = (value.__defaults__, *(code.co_consts for code in codes))
            enclosed = filter(callable, gc.get_referents(*value.__closure__ or ()))
            waiting += [(part, used) for part in (*constants, *enclosed, *_named(value.__globals__, used))]
        elif isinstance(value, ModuleType | type) and is_users(getattr(inspect.getmodule(value), "__file__", "") or ""):
            waiting += [(part, names) for part in _named(vars(value), names)]
        elif callable(value):  # a library's decorator, such as `cache`
            waiting.append((inspect.getattr_static(value, "__wrapped__", None), names))
        seen.add((id(value), names))


def _with_nested(code: CodeType) -> list[CodeType]:
    return [code, *(inner for part in code.co_consts if isinstance(part, CodeType) for inner in _with_nested(part))]


def _named(scope: Mapping[str, object], names: Iterable[str]) -> list[object]:
    """Code, texts and constants. Other variables, such as counters, may differ from one call to the next."""
    found = {name: scope[name] for name in names if name in scope}
    return [
        value for name, value in found.items() if name.isupper() or callable(value) or type(value) in (str, ModuleType)
    ]


def _plain(examples: Sequence[Example]) -> list[object]:
    return [
        (
            example.inputs,
            [value.gold if isinstance(value, Problem) else (name, value) for name, value in example.fields.items()],
        )
        for example in examples
    ]


def _in_version_1(example: Example) -> Example:
    """That version digested a problem's `repr`, so the problem gets the fields that it had then."""
    if not isinstance(problem := example.fields.get("problem"), Problem):
        return example
    asked = problem.question
    question = _Question(asked.text, asked.choices, asked.topic, asked.history)
    then = _Problem(problem.id, question, problem.gold, problem.difficulty, problem.parts, problem.tolerance)
    return Example(example.inputs, {"problem": then})


def _digest(text: str) -> str:
    """An object that is shown by its address would look new in every process."""
    return consent.digest(re.sub(r" at 0x[0-9a-f]+>", ">", text).encode())[:16]


def _source(function: Any) -> str:
    with suppress(OSError, TypeError):
        return inspect.getsource(function)
    return repr(function)
