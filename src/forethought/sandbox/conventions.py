"""What model-written programs take for granted: names they never import, and places they leave their answer."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from forethought.sandbox.result import ProgramFailed

# What a program may import besides the standard library.
PACKAGES = ("numpy", "sympy", "mpmath", "dateutil", "six", "scipy", "pandas", "pytz", "tzdata")
_MODULES = "calendar collections decimal fractions functools itertools math numpy random re statistics sympy"
_MEMBERS = {
    "collections": "Counter defaultdict deque",
    "datetime": "date timedelta",
    "dateutil.relativedelta": "relativedelta",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "functools": "reduce",
    "itertools": "combinations permutations",
    "math": "ceil comb cos exp factorial floor gcd lcm log pi sin sqrt tan",
    "sympy": "Eq Matrix Rational Symbol binomial expand integrate isprime nsimplify simplify solve solve_it symbols",
    "typing": "Dict List Optional Tuple",
}
_IMPORTS = {
    **{module: f"import {module}" for module in _MODULES.split()},
    **{name: f"from {module} import {name}" for module, names in _MEMBERS.items() for name in names.split()},
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "sp": "import sympy as sp",
    "datetime": "from datetime import datetime",
}
_DATETIME_AS_MODULE = re.compile(r"\bdatetime\.(date|datetime|time|timedelta|timezone)\b")
_NUMBER = re.compile(r"[$€£]?(-?[0-9]++(?:,[0-9]{3})*+(?:\.[0-9]++)?)[,!]?")
_WORD = re.compile(r"[^\W\d]++(?:[-'’][^\W\d]*+)*+[,!]?")
_DATE = re.compile(r"\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:r?uary|ch|il|e|y|ust|t?ember|ober)? \d")
_RULE = re.compile(r"[-=*_~#─]{3,}+")
_PANDAS_FOOTER = re.compile(r"(?:(?:Name|Freq|Length): .*, )?dtype: \S+|\[\d+ rows x \d+ columns\]")
_CALLABLE_BARE = re.compile(r"^def (\w++) *+\(\s*+(?:\)|\w[^,()=\n]*+=)", re.MULTILINE)


def assumed_imports(code: str) -> list[str]:
    """The import statements that `code` may be counting on."""
    imports = _IMPORTS | {"datetime": "import datetime"} if _DATETIME_AS_MODULE.search(code) else _IMPORTS
    return [imports[name] for name in imports.keys() & re.findall(r"\w+", code)]


def solve_it(equations: Any, variable: Any) -> dict[Any, Any]:
    """The first solution, keyed by symbol. With no solution, each symbol maps to None.

    The prompts of Program of Thoughts (Chen et al., 2022) promise this function.
    """
    import sympy

    if solutions := sympy.solve(equations, variable, dict=True):
        return dict(solutions[0])
    return dict.fromkeys(variable if isinstance(variable, list | tuple) else [variable])


def pick_answer(
    code: str, evaluate: Callable[[str], Any], last_expression: Any, last_printed: Callable[[], Any]
) -> Any:
    """The answer of a program that has just run. `evaluate` gives an expression's value among its variables."""

    def variable(name: str) -> Any:
        try:
            return evaluate(name)
        except NameError:
            return None

    def candidates() -> Iterator[Any]:
        functions = _CALLABLE_BARE.findall(code)
        yield variable("ans")
        yield from (evaluate(f"{name}()") for name in ("solution", "solver") if name in functions and variable(name))
        yield last_expression
        yield last_printed()
        yield from (variable(name) for name in ("answer", "result", "solution") if f"def {name}(" not in code)
        if functions and _is_unused(functions[-1], code) and variable(functions[-1]):
            yield evaluate(f"{functions[-1]}()")
            yield last_printed()

    for candidate in candidates():
        if isinstance(candidate, PrintedLine):
            candidate.code = code
        if candidate is not None:
            return candidate
    raise ProgramFailed("The program gave no answer: set `ans`, return it from `solution()`, or print it.")


def _is_unused(function: str, code: str) -> bool:
    """Whether nothing takes what the function returns, as with a lone `main()` under a main guard."""
    return len(re.findall(rf"\b{function}\b", code.rstrip().removesuffix(f"    {function}()"))) == 1


class PrintedLine(str):
    """A line of output. Unlike a string that a program returns, it may wrap the answer in a sentence."""

    code = ""
    """The program that printed it. The numbers that it spells out are not what it computed."""

    def gist(self) -> str:
        """What follows a label such as "Total:" or "the total is", reduced to its number if it is about just one."""
        tail = re.split(r": | is " if self.count("=") != 1 else r": | is |(?<![<>!])=", self)[-1]
        words = tail.strip().removesuffix(".").split()
        matches = [_NUMBER.fullmatch(word) for word in words if not _WORD.fullmatch(word)]
        numbers = [match[1].replace(",", "") for match in matches if match]
        # "Box 3" is no sentence about the number 3, but "3 hats" and "Ann has 3" are.
        if len(numbers) == len(matches) and not _DATE.search(tail) and (len(words) > 2 or _NUMBER.match(tail.strip())):
            if len(words) > 2 * len(numbers) > 2:
                given = set(re.findall(r"[0-9]++(?:\.[0-9]++)?", self.code))
                numbers = [number for number in numbers if number not in given]
            if len(numbers) == 1:
                return numbers[0]
        return " ".join(words)


def last_line(printed: str) -> str | int | float | None:
    """The last line that is neither blank nor a rule, as a number if it is one."""
    lines = (line.strip() for line in reversed(printed.split("\n")))
    line = next((line for line in lines if line and not _RULE.fullmatch(line)), "")
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,600})", line):
        return int(line)
    if re.fullmatch(r"-?([0-9]+\.[0-9]+(e[-+]?[0-9]+)?|[0-9]+e[-+][0-9]+|inf|nan)", line):
        return float(line)
    return None if line in ("", "None") or _PANDAS_FOOTER.fullmatch(line) else PrintedLine(line)
