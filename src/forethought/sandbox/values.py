"""Carries an answer out of the sandbox as JSON, and writes it as text to vote with."""

import datetime
import json
import math
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import partial
from numbers import Rational, Real
from typing import Any

from forethought.sandbox.conventions import PrintedLine, last_line
from forethought.sandbox.result import KEPT_ERROR_CHARS, MAX_VALUE_BYTES, ProgramFailed, ProgramResult

# These bound the reader's work: reducing a fraction, and hashing keys chosen to collide, are both quadratic.
_MAX_INTEGER_BITS = 400_000
_MAX_KEYS = 10_000
_MAX_DEPTH = 50
_TOO_LARGE = "The program hit the output limit: its answer is too large or too deeply nested."


def write_answer(answer: Any) -> bytes:
    """One line for `read_reply`."""
    try:
        answer = _settle(answer, 0, _Allowance())
        reply = json.dumps({"value": _encode(answer), "text": _text(answer)}, separators=(",", ":"))
    except OverflowError:
        raise ProgramFailed(_TOO_LARGE) from None
    if len(reply) >= MAX_VALUE_BYTES:
        raise ProgramFailed(_TOO_LARGE)
    return reply.encode() + b"\n"


def write_error(error: str) -> bytes:
    return json.dumps({"error": error}).encode() + b"\n"


def read_reply(reply: bytes, output: str) -> ProgramResult:
    """A program can send any bytes in place of its reply, so nothing about them is assumed."""
    try:
        match json.loads(reply, parse_int=_short_integer):
            case {"error": str(error)} if error:
                return ProgramResult(output=output, error=_encodable(error[:KEPT_ERROR_CHARS]))
            case {"value": value, "text": str() | None as text} if value is not None:
                return ProgramResult(_decode(value, 0), output, text=_encodable(text) if text else None)
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        pass
    return ProgramResult(output=output, error="The program sent a result that cannot be read.")


def _encodable(text: str) -> str:
    """A lone surrogate would fail wherever the text is next printed or stored."""
    return text.encode(errors="replace").decode()


def _is_symbolic(value: Any) -> bool:
    return hasattr(value, "free_symbols")


class _Allowance:
    """Stops early on an answer that is small in memory, where its parts are shared, but vast once written out."""

    def __init__(self) -> None:
        self._bytes = MAX_VALUE_BYTES

    def spend(self, value: Any) -> None:
        self._bytes -= 2 + (len(value) if isinstance(value, str | bytes) else 0)
        self._bytes -= value.bit_length() // 4 if isinstance(value, int) else 0
        if self._bytes < 0:
            raise OverflowError


def _settle(value: Any, depth: int, allowance: _Allowance) -> Any:
    """Turn the libraries' types into Python's, except for exact expressions such as √2 or x + 1."""
    if depth > _MAX_DEPTH:
        raise OverflowError
    allowance.spend(value)
    if callable(value) and not _is_symbolic(value):
        raise ProgramFailed("The program's answer is a function or a class, not a value.")
    value = _without_arrays(value)
    if _is_symbolic(value):
        value = _settle_symbolic(value)
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if isinstance(value, Real) and not isinstance(value, Rational):
        return float(value)
    if isinstance(value, str | bytes) or _is_symbolic(value) or not isinstance(value, Iterable):
        return value
    settle = partial(_settle, depth=depth + 1, allowance=allowance)
    if isinstance(value, Mapping):
        return {settle(key): settle(item) for key, item in value.items()}
    kind = tuple if isinstance(value, tuple) else set if isinstance(value, set | frozenset) else list
    return kind(map(settle, value))


def _without_arrays(value: Any) -> Any:
    """NumPy's and pandas' values as Python's. A Series is its values, and a DataFrame its rows."""
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "pandas" and kind in ("NAType", "NaTType"):
        return math.nan
    if library == "pandas" and kind == "DataFrame":
        return value.iloc[:, 0].tolist() if value.shape[1] == 1 else value.astype(object).to_numpy().tolist()
    if library == "numpy" and (dtype := getattr(value, "dtype", None)) is not None:
        if dtype.kind in "mM" and dtype.name.endswith("[ns]"):  # which would become counts of nanoseconds
            value = value.astype(dtype.name.replace("[ns]", "[us]"))
        elif dtype.kind == "f" and dtype.itemsize < 8:  # widened as it is, 0.1 would read 0.100000001
            value = value.astype(str).astype(float)
    return value.tolist() if hasattr(value, "tolist") else value


def _settle_symbolic(value: Any) -> Any:
    import sympy

    if isinstance(value, sympy.logic.boolalg.BooleanAtom):
        return bool(value)
    for symbolic, plain in ((sympy.Tuple, tuple), (sympy.FiniteSet, list), (sympy.Dict, dict)):
        if isinstance(value, symbolic):
            return plain(value)
    if not getattr(value, "is_number", False):
        return value
    if value.is_Rational:
        return int(value) if value.q == 1 else Fraction(int(value.p), int(value.q))
    if value.has(sympy.nan, sympy.zoo):
        return math.nan
    return _approximate(value) if value.has(sympy.Float) or value.is_infinite else value


def _approximate(number: Any) -> float | complex:
    point = complex(number)
    return point if point.imag else point.real


def _encode(value: Any) -> Any:
    """JSON's own scalars stand for themselves. Anything else is a list: its kind, then its parts."""
    match value:
        case None | bool() | float() | str():
            return value
        case int() if value.bit_length() > _MAX_INTEGER_BITS:
            raise OverflowError
        case int():
            return value if value.bit_length() < 64 else ["int", hex(value)]
        case Fraction():
            return ["fraction", _encode(value.numerator), _encode(value.denominator)]
        case complex():
            return ["complex", value.real, value.imag]
        case datetime.datetime():
            return ["datetime", value.isoformat()]
        case datetime.date() | datetime.time():
            return ["date" if isinstance(value, datetime.date) else "time", value.isoformat()]
        case datetime.timedelta():
            return ["timedelta", value.days, value.seconds, value.microseconds]
        case bytes():
            return ["bytes", value.hex()]
        case dict() | set() if len(value) > _MAX_KEYS:
            raise OverflowError
        case dict():
            return ["dict", *map(_encode, value.items())]
        case list() | tuple() | set():
            return [type(value).__name__, *map(_encode, value)]
    return _encode(_approximate(value)) if getattr(value, "is_number", False) else str(value)


def _short_integer(digits: str) -> int:
    if len(digits) > 20:
        raise OverflowError
    return int(digits)


def _long_integer(digits: str) -> int:
    if (value := int(digits, 16)).bit_length() > _MAX_INTEGER_BITS:
        raise OverflowError
    return value


_BUILDERS: dict[str, Callable[..., Any]] = {
    "int": _long_integer,
    # Without a denominator, Fraction would evaluate a string such as "1e999999999".
    "fraction": lambda numerator, denominator: Fraction(numerator, denominator or 0),
    "complex": complex,
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": datetime.timedelta,
    "bytes": bytes.fromhex,
    "dict": lambda *pairs: dict(pairs),
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
}


def _decode(data: Any, depth: int) -> Any:
    match data:
        case None | bool() | int() | float():
            return data
        case str():
            return _encodable(data)
        case ["dict" | "set", *parts] if len(parts) > _MAX_KEYS:
            raise OverflowError
        case [str(kind), *parts] if kind in _BUILDERS and depth <= 2 * _MAX_DEPTH + 2:
            return _BUILDERS[kind](*(_decode(part, depth + 1) for part in parts))
    raise ValueError


def _text(value: Any) -> str | None:
    match value:
        case None:
            return None
        case PrintedLine():
            gist = last_line(value.gist())
            return _text(str(gist) if isinstance(gist, str) else gist)
        case bool() | str():
            return str(value).strip() or None
        case int():
            # Unlike str(), Decimal has no cap on the number of digits.
            return f"{Decimal(value):f}"
        case float():
            return _float_text(value)
        case Fraction():
            return (
                _text(value.numerator)
                if value.denominator == 1
                else f"{_text(value.numerator)}/{_text(value.denominator)}"
            )
        case complex():
            real, imaginary = _float_text(value.real), _float_text(abs(value.imag))
            if not (real and imaginary):
                return None
            return f"{real} {'-' if value.imag < 0 else '+'} {imaginary}i" if value.imag else real
        case datetime.datetime():
            return str(value.date() if value.time() == datetime.time() else value)
        case datetime.timedelta() if not (value.seconds or value.microseconds):
            return f"{value.days} days"
        case dict() | list() | tuple() | set():
            return _collection_text(value)
    if _is_symbolic(value):
        import sympy

        return str(sympy.latex(value))
    return str(value)


def _float_text(value: float) -> str | None:
    """Rounds away the noise of binary arithmetic: 17.999999999999996 is 18."""
    if not math.isfinite(value):
        return None
    if value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    return f"{Decimal(f'{value:.{12 if abs(value) < 1e6 else 15}g}'):f}"


def _collection_text(value: dict[Any, Any] | list[Any] | tuple[Any, ...] | set[Any]) -> str | None:
    items = list(value.values() if isinstance(value, dict) else value)
    texts = [text for item in items if (text := _text(item))]
    if not texts or len(texts) < len(items):
        return None
    if len(texts) == 1:
        return texts[0]
    if isinstance(value, dict):
        return ", ".join(f"{_text(key)} = {text}" for key, text in zip(value, texts, strict=True))
    texts = [f"[{text}]" if isinstance(item, list) else text for item, text in zip(items, texts, strict=True)]
    joined = ", ".join(sorted(texts) if isinstance(value, set) else texts)
    return f"({joined})" if isinstance(value, tuple) else joined
