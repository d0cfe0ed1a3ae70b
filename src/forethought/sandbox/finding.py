"""Finds the program in a model's reply."""

import re
import textwrap
from collections.abc import Iterator

from forethought.sandbox.lines import Line, split_lines
from forethought.sandbox.result import MAX_CODE_CHARS

# A fence opens or ends a line. Backticks in the middle of one are more likely in a string.
_FENCE = re.compile(r"^[ \t]*+(?:`{3,}+|~{3,}+) ?([\w+-]*+)|(?<!`)`{3,}+(\w*+)[ \t]*+$", re.MULTILINE)
_PYTHON_TAG = re.compile(r"i?py(thon)?3?|sympy", re.IGNORECASE)
_CALCULATION = re.compile(r"(?=[^=]*+$)[a-z\d(].*?(?:[(*]| [-+/%]{1,2} )")
_GIVES_ANSWER = re.compile(r"ans *=|return\b|print *\(")


def find_program(text: str) -> str | None:
    """The program in `text`, ready to run, or None if there is none. Nothing is executed.

    The program may be fenced or bare, with prose around it. The body of a function is given its `def`.
    """
    if len(text) > MAX_CODE_CHARS:
        return None
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    for part in reversed(text.rsplit("</think>", 1)):
        lines = _choose(list(_fenced(part))) or _bare(_FENCE.split(part)[0])
        if lines:
            return _join(_complete(lines))
    return None


def _fenced(text: str) -> Iterator[list[Line]]:
    """The blocks that hold Python. The last need not be closed, nor the first opened: a prompt may have done that."""
    fences = list(_FENCE.finditer(text))
    tags = [fence[1] or fence[2] or "" for fence in fences]
    tag, start, tagged = None, 0, False
    if fences and not tags[0]:
        opening = next((line for line in split_lines(text[: fences[0].start()]) if line.code), None)
        tag = "" if opening and opening.is_statement else None
    for fence, next_tag in zip([*fences, None], [*tags, ""], strict=True):
        if tag is not None:
            body = text[start : fence.start() if fence else None].lstrip(" ")
            if _PYTHON_TAG.fullmatch(tag):
                lines, tagged = split_lines(textwrap.dedent(body)), True
            else:
                # A model that tags its code leaves only the output that it expects untagged.
                lines = [] if tag or tagged else _bare(body)
            if any(line.code for line in lines):
                yield lines
        # A tagged fence opens a block even if the one before was left open.
        tag = next_tag if tag is None or next_tag else None
        start = fence.end() if fence else 0


def _choose(blocks: list[list[Line]]) -> list[Line]:
    """The last block that gives an answer, with those before it if it builds on them."""
    if not blocks:
        return []
    answering = [index for index, block in enumerate(blocks) if any(_GIVES_ANSWER.match(line.code) for line in block)]
    last = answering[-1] if answering else len(blocks) - 1
    earlier = [line for block in blocks[:last] for line in block]
    inherited = {name for line in earlier for name in line.names()[0]}
    for line in blocks[last]:
        bound, read = line.names()
        if read & inherited:
            return earlier + blocks[last]
        inherited -= bound
    return blocks[last]


def _bare(text: str) -> list[Line]:
    """The code among prose, up to the first sentence that follows an answer."""
    lines = split_lines(text)
    code = [line for line in lines if line.code]
    if len(code) == 1 and _CALCULATION.match(code[0].code) and not code[0].is_prose:
        return lines
    program: list[Line] = []
    started = answered = False
    for line in lines:
        if answered and not line.indent and line.code.isalpha() and line.code.istitle():
            break  # a heading, such as "Output"
        if not started and not line.is_statement:
            if line.code:
                program.clear()
            else:
                program.append(line)
        elif line.indent or not line.is_prose:
            program.append(line)
            started, answered = True, answered or bool(_GIVES_ANSWER.match(line.code))
        elif answered:
            break
        elif line.code[0].islower() and "=" in line.code:
            # Broken code such as `total cost = 5` stays, so that it fails rather than changes the answer.
            program.append(line)
    return program if started else []


def _complete(lines: list[Line]) -> list[Line]:
    """Make a module of lines that were written as the body of a function."""
    code = [line for line in lines if line.code]
    first = code[0]
    if len(code) > 1 and not first.indent and code[1].indent and not first.code.endswith(":"):
        # Servers trim a reply, and with it the indentation of its first line.
        lines = [_indented(line, code[1].text[: code[1].indent]) if line is first else line for line in lines]
        code = [line for line in lines if line.code]
    margin = code[0].indent
    if margin and any(not line.indent for line in code):
        name = "solver" if any("solver()" in line.code for line in code) else "solution"
        return [*split_lines(f"def {name}():"), *lines]
    lines = [Line(line.text[min(margin, line.indent) :], line.code) for line in lines]
    if not _returns_outside_function(lines):
        return lines
    # Python allows a star import only at the top level.
    imports = [line for line in lines if not line.indent and line.code.endswith("import *")]
    body = [_indented(line, "    ") for line in lines if line.indent or not line.code.endswith("import *")]
    return [*imports, *split_lines("def solution():"), *body]


def _returns_outside_function(lines: list[Line]) -> bool:
    function_indent = None
    for line in lines:
        if not line.code or (function_indent is not None and line.indent > function_indent):
            continue
        function_indent = line.indent if line.code.startswith(("def ", "async def ")) else None
        if function_indent is None and re.search(r"\breturn\b", line.code):
            return True
    return False


def _indented(line: Line, margin: str) -> Line:
    return Line(margin + line.text, line.code) if line.text else line


def _join(lines: list[Line]) -> str:
    return "\n".join(line.text for line in lines).strip()
