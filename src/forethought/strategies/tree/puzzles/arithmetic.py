"""The exact arithmetic of the Game of 24. Nothing that a model writes is ever evaluated as code."""

import ast
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction

from forethought.errors import InputError

TARGET = 24
LONGEST = 200  # characters of an expression or a step

OPERATIONS: dict[str, Callable[[Fraction, Fraction], Fraction]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_SPELLINGS = {"\\times": "*", "\\cdot": "*", "\\div": "/", "\\left": "", "\\right": "", "**": "", "\\(": "", "\\)": ""}
_CHARACTERS = str.maketrans("×x·÷−–[]", "***/--()", "$`")
_NUMBER = r"-?[0-9]{1,12}(?:\.[0-9]{1,12}|/[0-9]{1,12})?"
_STEP = re.compile(rf"(?i:step \d+:)?\s*([-+*/().0-9 ]+)=\s*\(?({_NUMBER})(?![0-9]|\s*[-+*/]\s*[0-9(])")


def read_numbers(text: str) -> tuple[int, ...]:
    """The four numbers of a puzzle, however they are separated."""
    words = re.split(r"(?:[\s,;()\[\]]|\band\b)+", text[:LONGEST].rpartition(":")[2].strip().removesuffix("."))
    numbers = [word for word in words if word]
    if len(text) > LONGEST or len(numbers) != 4 or not all(re.fullmatch("[0-9]{1,4}", word) for word in numbers):
        raise InputError(
            f"{text[:60]!r} is not a Game of 24 puzzle. Give four whole numbers from 0 to 9999, such as '4 9 10 13'."
        )
    return tuple(map(int, numbers))


def plain(text: str) -> str:
    """With the usual signs in place of typeset ones. A pair of stars around it is Markdown's."""
    for spelling, sign in _SPELLINGS.items():
        if spelling != "**" or text.count("**") == 2:
            text = text.replace(spelling, sign)
    return text.translate(_CHARACTERS).strip()


def read_step(line: str, table: Sequence[Fraction]) -> tuple[Fraction, str, Fraction]:
    """The operands and the sign of "a + b = c". Raises `ValueError` unless it is legal on this table, and true."""
    if not (match := _STEP.match(plain(line[:LONGEST]))):
        raise ValueError("not of the form a + b = c")
    fault = "not of the form a + b = c"
    # "8/3*9" can be cut at either sign, and the table tells which is meant.
    for a, sign, b in _readings(match[1].replace(" ", "")):
        if missing := Counter((a, b)) - Counter(table):
            fault = f"{next(iter(missing))} is not on the table"
        elif sign == "/" and b == 0:
            fault = "it divides by zero"
        elif (result := OPERATIONS[sign](a, b)) != _number(match[2]):
            fault = f"the result is {result}"
        else:
            return a, sign, b
    raise ValueError(fault)


def fault_in(expression: str, numbers: Sequence[int]) -> str | None:
    """Why `expression` does not solve the puzzle, or `None` if it does."""
    used: list[int] = []

    def value(node: ast.expr) -> Fraction:
        match node:
            case ast.Constant(int(number)):
                used.append(number)
                return Fraction(number)
            case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
                return OPERATIONS[_SIGNS[type(sign)]](value(left), value(right))
        raise SyntaxError

    try:
        # The last pattern is an implied product, which Python would read as a call and warn of.
        if len(expression) > LONGEST or re.search(r"[^-+*/()0-9 ]|[0-9)] *\(", expression):
            raise SyntaxError
        result = value(ast.parse(expression.strip(), mode="eval").body)
    except (SyntaxError, MemoryError):
        return "it is not an expression in + - * / and whole numbers"
    except ZeroDivisionError:
        return "it divides by zero"
    if sorted(used) != sorted(numbers):
        return f"it uses {' '.join(map(str, sorted(used)))}"
    return None if result == TARGET else f"it comes to {result}"


def stated_expression(reply: str) -> str:
    """The expression of a reply's last "Answer:" line, or else of its last line."""
    lines = [line for line in reply.splitlines() if line.strip()] or [""]
    line = next((line for line in reversed(lines) if "answer" in line.lower()), lines[-1])
    sides = plain(re.split(r"(?i)answer(?: is)?\W*?:|answer is", line)[-1].strip(" *")).split("=")
    return max(sides, key=lambda side: len(re.findall(r"[-+*/]", side))).strip(" .")


def _readings(text: str) -> Iterator[tuple[Fraction, str, Fraction]]:
    for at, sign in enumerate(text):
        if sign in OPERATIONS and (a := _number(text[:at])) is not None and (b := _number(text[at + 1 :])) is not None:
            yield a, sign, b


def _number(text: str) -> Fraction | None:
    if re.fullmatch(rf"{_NUMBER}|\({_NUMBER}\)", text):
        with suppress(ZeroDivisionError):
            return Fraction(text.strip("()"))
    return None
