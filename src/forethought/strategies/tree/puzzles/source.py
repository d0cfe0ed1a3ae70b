"""Reads Python without running it: a challenge's stub and examples, and the code in a reply."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

LONGEST_EXAMPLE = 500  # characters
MOST_EXAMPLES = 100

_FENCED = re.compile(r"^[ \t]*```([\w+-]*)[ \t]*\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE)
_GIVES = re.compile(r"\s*(?:#\s*)?(?:==?>|==?|->|➞|→|should return|returns?)\s*(.+)")


@dataclass(frozen=True, slots=True)
class Stub:
    """A challenge that is the start of a module: it ends in a function that has a docstring and no body."""

    name: str
    preamble: str  # imports and helpers
    text: str


def parse(code: str) -> ast.Module | None:
    with warnings.catch_warnings(), suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        warnings.simplefilter("ignore")
        return ast.parse(code)
    return None


def find_stub(text: str) -> Stub | None:
    module = parse(text)
    statements = [node for node in module.body if not isinstance(node, ast.Assert)] if module else []
    if not statements or not isinstance(function := statements[-1], ast.FunctionDef):
        return None
    if not all(isinstance(node, ast.Pass | ast.Expr | ast.Import | ast.ImportFrom) for node in function.body):
        return None
    lines, start = text.split("\n"), min([function.lineno, *(node.lineno for node in function.decorator_list)]) - 1
    return Stub(function.name, "\n".join(lines[:start]), "\n".join(lines[: function.end_lineno]))


def find_examples(text: str, name: str | None) -> list[str]:
    """The challenge's own examples as statements: asserts, doctests, and calls of `name` with what they give."""
    lines = [line.strip() for line in text.splitlines() if len(line) <= LONGEST_EXAMPLE]
    found: dict[str, None] = {}
    for line, following in pairwise([*lines, ""]):
        found |= dict.fromkeys(_examples(line, following, name))
        if len(found) >= MOST_EXAMPLES:
            break
    return list(found)


def runs_an_assert(tests: str) -> bool:
    """Whether this is Python that holds an assert, and does more than define functions that nothing calls."""
    module, definition = parse(tests), ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    run = [node for node in module.body if not isinstance(node, definition)] if module else []
    return "assert" in tests and any(isinstance(n, ast.Assert | ast.Call) for node in run for n in ast.walk(node))


def find_code(reply: str, stub: Stub | None) -> str:
    """The whole module that a reply gives, or completes. Raises `ValueError` if it gives none."""
    reply = reply.replace("\r\n", "\n")
    blocks = [block for language, block in _FENCED.findall(reply) if language[:2].lower() in ("", "py")]
    # A reply that was begun inside a fence has its code before the first one.
    for code in (reply.partition("```")[0], *(b for b in blocks if re.search(r"(?m)^\s*def ", b)), *blocks):
        if code.strip() and (module := _completed(code, stub) if stub else _alone(code)):
            return module
    raise ValueError("no valid Python")


def _alone(code: str) -> str | None:
    code = textwrap.dedent(code).strip()
    module = parse(code)
    # A lone word is valid Python too.
    worded = module and all(isinstance(n, ast.Expr) and not isinstance(n.value, ast.Call) for n in module.body)
    return code if module and not worded else None


def _completed(code: str, stub: Stub) -> str | None:
    code = code.strip("\n").rstrip()
    if re.search(rf"(?m)^def {stub.name}\b", code):
        return _definitions(f"{stub.preamble}\n{code}")
    if not _alone(code) and not re.search(r"\breturn\b", code):
        return None
    # A server trims its reply, and with it the indentation of the first line.
    bodies = [code] if code[0].isspace() else [f"    {code}", textwrap.indent(code, "    ")]
    return next(filter(None, (_definitions(f"{stub.text}\n{body}") for body in bodies)), None)


def _definitions(code: str) -> str | None:
    """The module up to its last definition. What follows is the model's own demonstration, which may well fail."""
    module = parse(code)
    if module is None or any(isinstance(node, ast.Return) for node in module.body):
        return None
    kept = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom
    last = max((node.end_lineno or 0 for node in module.body if isinstance(node, kept)), default=0)
    defined = {node.id for node in ast.walk(module) if isinstance(node, ast.Name) and node.lineno <= last}
    for node in module.body:
        if isinstance(node, ast.Assign) and any(getattr(target, "id", None) in defined for target in node.targets):
            last = max(last, node.end_lineno or 0)  # a constant that the definitions read
    return "\n".join(code.split("\n")[:last]).strip() or None


def _examples(line: str, following: str, name: str | None) -> Iterator[str]:
    if line.startswith("assert ") and (module := parse(line)) and len(module.body) == 1:
        yield line
        return
    doctest = line.startswith(">>> ")
    if doctest and _is_call(line[4:]) and (expected := _literal(following)):
        yield _assertion(ast.unparse(ast.parse(line[4:])), expected)
    elif start := re.search(rf"\b{name}\(" if name else r"(?<=^>>> )\w+\(", line):
        for close in re.finditer(r"\)", line):
            call, gives = line[start.start() : close.end()], _GIVES.match(line, close.end())
            if gives and _is_call(call, literal=True) and (expected := _literal(gives[1])):
                yield _assertion(call, expected)
                return


def _is_call(text: str, *, literal: bool = False) -> bool:
    match parse(text):
        case ast.Module([ast.Expr(ast.Call(args=args, keywords=keywords))]):
            values = [*args, *(keyword.value for keyword in keywords)]
            return not literal or all(_literal(ast.unparse(value)) for value in values)
    return False


def _literal(text: str) -> str | None:
    """The text as Python would write it, if it is a constant."""
    text = text.strip().removesuffix(".")
    match parse({"true": "True", "false": "False"}.get(text, text)):
        case ast.Module([ast.Expr(value)]):
            with suppress(ValueError, TypeError):
                ast.literal_eval(value)
                return ast.unparse(value)
    return None


def _assertion(call: str, expected: str) -> str:
    if isinstance(ast.literal_eval(expected), float):
        return f"assert abs({call} - ({expected})) < 1e-6"
    return f"assert {call} == ({expected})"
