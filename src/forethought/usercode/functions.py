"""A function of the user's, named in a file or given from Python, whose arguments and results are checked."""

import asyncio
import hashlib
import inspect
import math
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any, Generic, TypeVar

from forethought.errors import InputError
from forethought.usercode.guard import QUICK, UserCodeError, acall, call
from forethought.usercode.loading import (
    GIVEN,
    load_object,
    short_name,
    source_id,
    split_options,
    with_imports,
    with_options,
)

T = TypeVar("T")


@dataclass(frozen=True)
class UserFunction(Generic[T]):
    who: str  # as in "The grader mine.py:same"
    name: str
    id: str  # changes with the code and its options, so that what an older version gave is not reused
    function: Callable[..., Any] = field(repr=False, compare=False)
    convert: Callable[[Any], T] = field(repr=False, compare=False)
    returns: str
    seconds: float

    def __call__(self, *args: Any) -> T:
        return self._checked(call(self.who, self._blocking, *args, seconds=self.seconds))

    async def acall(self, *args: Any) -> T:
        """The same, while the event loop goes on."""
        return self._checked(await acall(self.who, self.function, *args, seconds=self.seconds))

    def declares(self, trait: str) -> bool:
        """Whether the user set `function.trait = True`."""
        return getattr(_inner(self.function), trait, None) is True

    def _blocking(self, *args: Any) -> Any:
        result = self.function(*args)
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    def _checked(self, result: object) -> T:
        try:
            return self.convert(result)
        except (TypeError, ValueError, OverflowError, RuntimeError):  # the last is torch's, for many numbers
            raise wrong_result(self.who, self.function, result, self.returns) from None


def load_function(
    source: str | Callable[..., Any],
    what: str,
    parameters: Sequence[str],
    convert: Callable[[Any], T],
    returns: str,
    *,
    seconds: float = QUICK,
) -> UserFunction[T]:
    """A function, or `FILE.py:name:option=value`. It is refused now if it cannot be called with `parameters`.

    `convert` raises a TypeError or a ValueError for a result that is not what `returns` describes.
    """
    function: Any = load_object(source, what) if isinstance(source, str) else source
    name = getattr(_inner(function), "__name__", type(function).__name__)
    who = f"The {what} {short_name(source) if isinstance(source, str) else name}"
    if not callable(function) or isinstance(function, type):
        raise InputError(f"{who} is not a function. Define it as `def {what}({', '.join(parameters)})`.")
    if isinstance(source, str):
        options = split_options(source)[1]
        function, identity = partial(function, **options), f"{source_id(source)} {name} {sorted(options.items())}"
    else:
        identity = _identity(function)
    check_signature(who, function, parameters)
    digest = hashlib.blake2b(identity.encode(), digest_size=8).hexdigest()
    return UserFunction(who, name, digest, function, convert, returns, seconds)


def spec_of(given: Any) -> Any:
    """A name by which settings can hold a function or an object of this process. Text and paths stay as they are."""
    if not (callable(given) or hasattr(given, "decide")):
        return given
    options = given.keywords if isinstance(given, partial) and not given.args else {}
    if options and all(isinstance(value, int | float) for value in options.values()):
        return with_options(spec_of(given.func), options)
    name = getattr(_inner(given), "__name__", type(given).__name__).strip("<>")
    spec = f"python.{hashlib.blake2b(_identity(given).encode(), digest_size=8).hexdigest()}:{name}"
    GIVEN[spec] = given
    return spec


def specs_of(given: Any) -> tuple[Any, ...]:
    """The same for one, or for a list of them."""
    return tuple(map(spec_of, given if isinstance(given, list | tuple) else [given] if given else []))


def reads(plugin: object, name: str) -> bool:
    """Whether the code has an attribute of this name in it, or says that it reads one with `reads_NAME = True`."""

    def names(code: CodeType) -> set[str]:
        return set(code.co_names).union(*(names(each) for each in code.co_consts if isinstance(each, CodeType)))

    code = _code(plugin)
    return bool(getattr(_inner(plugin), f"reads_{name}", code and name in names(code)))


def check_signature(who: str, function: Callable[..., Any], parameters: Sequence[str]) -> None:
    inner, options = (function.func, function.keywords) if isinstance(function, partial) else (function, {})
    try:
        signature = inspect.signature(inner)
    except ValueError:  # some functions written in C have none
        return
    try:
        signature.bind(*getattr(function, "args", ()), *parameters, **options)
    except TypeError as error:
        given = ", ".join([*parameters, *(f"{name}={value!r}" for name, value in options.items())])
        raise InputError(f"{who}{_defined(function)} takes {signature}, but is given ({given}): {error}.") from None


def wrong_result(who: str, function: object, result: object, returns: str) -> UserCodeError:
    """The error for a result of the wrong type, with the file and line of the function that gave it."""
    return UserCodeError(f"{who}{_defined(function)} returned {reprlib.repr(result)}. It should return {returns}.")


def as_bool(result: Any) -> bool:
    """Python's and NumPy's truth values, 0 and 1. Not None, which a forgotten `return` gives, nor the text "False"."""
    if result not in (True, False):
        raise TypeError
    return bool(result)


def as_number(result: Any) -> float:
    """A finite number of Python's, NumPy's or torch's."""
    if isinstance(result, str | bytes) or not math.isfinite(result):
        raise ValueError
    return float(result)


def _inner(function: Any) -> Any:
    return _inner(function.func) if isinstance(function, partial) else inspect.unwrap(function)


def _code(function: object) -> CodeType | None:
    inner = _inner(function)
    candidates = inner, getattr(inner, "decide", None), type(inner).__call__
    return next((each.__code__ for each in candidates if each and hasattr(each, "__code__")), None)


def _defined(function: object) -> str:
    code = _code(function)
    return f" ({Path(code.co_filename).name}, line {code.co_firstlineno})" if code else ""


def _identity(function: Any) -> str:
    """Its file, its own code and the values that it holds. A value that prints as an address is new in each process."""
    if isinstance(function, partial):
        return f"{_identity(function.func)} {function.args} {function.keywords}"
    if (code := _code(function)) is None:
        return repr([function, *_members(function)] if isinstance(function, type) else function)
    file, owner = Path(code.co_filename), getattr(function, "__self__", function)
    held: list[object] = [with_imports(file, file.read_bytes()) if file.is_file() else None, _instructions(code)]
    if inspect.isfunction(function):
        outside = inspect.getclosurevars(function)
        plain = {name: value for name, value in outside.globals.items() if isinstance(value, int | float | str | tuple)}
        held += [function.__defaults__, function.__kwdefaults__, outside.nonlocals, sorted(plain.items())]
    return repr([*held, owner if isinstance(owner, type) else getattr(owner, "__dict__", owner)])


def _members(kind: type) -> list[object]:
    """The methods and plain values of a class, and of its bases but for ours."""
    bases = [base for base in kind.__mro__[:-1] if not base.__module__.startswith("forethought.")]
    members = [(name, member) for base in bases for name, member in vars(base).items()]
    plain = [(name, member) for name, member in members if isinstance(member, int | float | str | tuple)]
    return [*plain, *(_identity(member) for _, member in members if inspect.isfunction(member))]


def _instructions(code: CodeType) -> list[object]:
    constants = [_instructions(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    return [code.co_qualname, code.co_code, code.co_names, constants]
