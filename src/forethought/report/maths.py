"""Finds the LaTeX in a text and turns it into trees of MathML, which the page builds node by node.

A tree is data with known tags and attributes, never markup. Converting is slow, so it is done once for each shape:
a formula with its runs of numbers, letters and plain operators taken out. The page puts the runs back.
"""

import html
import re
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element

Tree = list[Any]  # [tag, attributes, child, ...], where a child is a tree, a text, or the index of a run
Rich = list[Any]  # texts, and [index of the shape, run, ...] for each formula

LONGEST = 2000  # characters in a formula
DEEPEST = 40  # levels in its tree

# No alternative scans past the next opener of its own kind, so unclosed delimiters cost linear time.
_FORMULA = re.compile(
    r"""(?=[`\\$])(?:
      ```.*?(?:```|\Z) | `[^`\n]*` | \\[\\$]                    # code and escapes stay as they are
    | \$\$(?P<block>(?:[^$\\]|\\.)++)\$\$
    | \\\[(?P<brackets>(?:[^\\]|\\[^][])++)\\\]
    | (?P<environment>\\begin\{(?P<name>align|equation|gather|eqnarray)\*?\}
        (?:(?!\\begin\{(?:align|equation|gather|eqnarray)).)*?\\end\{(?P=name)\*?\})
    | \\\((?P<parentheses>(?:[^\\]|\\[^()])++)\\\)
    | (?P<boxed>\\boxed\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})
    # Dollars hold money if a number follows the second, or if they enclose a number and then words or a last operator.
    | \$(?![ ]?[\d.<][^$\\]*?(?:[ ][A-Za-z]{3,}[ ]|[-+*/=(][ ]?\$))
      # Spaces inside the dollars, or a line break, also take a sure sign of maths.
      (?=\S[^$\n]*+(?<!\s)\$ | [^$]*?(?:\\[^$]|[\^_]|\b[a-z]\b[^a-zA-Z$]{0,9}=) | [ ][a-zA-Z][ ]\$)
      (?P<dollars>(?:[^$\\\n`]|\n(?!\n)|\\[^(\[])++)\$(?!\d)
    )""",
    re.VERBOSE | re.DOTALL,
)
_BLOCKS = {"block", "brackets", "environment"}
_BARE = re.compile(r"\\[a-zA-Z{]|\^")
_MACRO = re.compile(r"\\(?:def|newcommand|newenvironment)")  # a few lines of these can expand without bound

_ATOM = r"(?:\d++(?:\.\d+)?+|[a-zA-Z()+=,<>-])"
# Each alternative gives what stays in the shape and then a run. An argument or a base is a run of its own.
_RUN = re.compile(
    rf"""( \\(?:begin|end|math[a-z]+|operatorname|hspace)\s*\{{[^{{}}]*\}}(?:\{{[lcr|]+\}})?
         | \\(?:left|right|middle|[bB]ig+[lr]?)\s*[()<>]
         | \\[a-z]*(?:frac|binom)\s*\w\s*\w? )()
       | ( [\^_]\s* | \\sqrt(?![a-z])\s* ) ([a-zA-Z0-9])
       | ( (?:\\[a-zA-Z]++|\\.|[]}}])\s* ) ({_ATOM}?)
       | () ( (?:{_ATOM}\s*+(?![\^_']))+ | {_ATOM} )""",
    re.VERBOSE | re.ASCII,
)
_SLOT = re.compile("([\ue000-\uefff])")
_FIRST_SLOT = 0xE000
_ENTITY = re.compile(r"&#x[0-9a-fA-F]{1,6};")

_TAGS = re.compile(
    "math|m(?:enclose|frac|[ino]|over|phantom|root|row|space|sqrt|style|sub|subsup|sup|table|t[dr]|text|under|underover)"
)
# Nothing that links, colours or moves; and lengths are small.
_ATTRIBUTES = re.compile(
    r"(?:accent|accentunder|columnalign|display|displaystyle|fence|form|largeop|mathvariant|movablelimits|notation"
    r"|stretchy)=[a-z-]+|(?:linethickness|lspace|maxsize|minsize|rspace|width)=[0-3](?:\.\d+)?(?:em)?"
)


class Typesetter:
    """Marks up texts, and gathers the shapes that they refer to."""

    def __init__(self) -> None:
        self.shapes: list[tuple[str, Tree]] = []  # each as it was written, and as MathML
        self._known: dict[str, int] = {}

    def prose(self, text: str) -> Rich:
        """Text in which maths has delimiters. Whatever cannot be converted is left as it was written."""
        parts: Rich = []
        end = 0
        for match in _FORMULA.finditer(text):
            if (kind := match.lastgroup) and (formula := self._formula(match[0], match[kind], kind in _BLOCKS)):
                parts += [text[end : match.start()], formula]
                end = match.end()
        return [*parts, text[end:]]

    def answer(self, text: str) -> Rich:
        """A bare answer, which is LaTeX without delimiters if it is LaTeX at all."""
        formula = _BARE.search(text) and "$" not in text.replace(r"\$", "") and self._formula(text, text, False)
        return [formula] if formula else self.prose(text)

    def _formula(self, source: str, latex: str, block: bool) -> list[Any] | None:
        if len(latex) > LONGEST or _SLOT.search(latex):
            return None
        runs: list[str] = []

        def slot(match: re.Match[str]) -> str:
            kept, run = (group for group in match.groups() if group is not None)
            if not run:
                return kept
            runs.append(run)
            return kept + chr(_FIRST_SLOT + len(runs) - 1)

        shape = _RUN.sub(slot, latex)
        written = source.replace(latex, shape, 1)
        if written not in self._known:
            if (tree := _convert(shape, block)) is None:
                return None
            self._known[written] = len(self.shapes)
            self.shapes.append((written, tree))
        return [self._known[written], *runs]


@lru_cache(maxsize=20_000)
def _convert(shape: str, block: bool) -> Tree | None:
    if _MACRO.search(shape):
        return None
    # Models mean % as "per cent", never as a comment. The converter knows align* but not its relatives.
    shape = re.sub(r"(?<!\\)%", r"\\%", shape)
    shape = re.sub(r"(?<=\{)(?:align|aligned|eqnarray|gather|equation)\*?(?=\})", "align*", shape)
    try:
        return _tree(convert_to_element(shape, display="block" if block else "inline"), DEEPEST)
    except Exception:  # on bad LaTeX the converter raises IndexError, StopIteration and others besides its own
        return None


def _tree(element: Element, room: int) -> Tree:
    if not room:
        raise ValueError("nested too deeply")
    tag = element.tag if _TAGS.fullmatch(element.tag) else "mrow"
    tree: Tree = [tag, {name: value for name, value in element.items() if _ATTRIBUTES.fullmatch(f"{name}={value}")}]
    for position, piece in enumerate(_SLOT.split(element.text or "")):
        if piece:
            tree.append(ord(piece) - _FIRST_SLOT if position % 2 else _text(piece))
    for child in element:
        # The converter takes a slot for an identifier.
        is_slot = child.tag == "mi" and child.text and _SLOT.fullmatch(child.text)
        tree.append(ord(is_slot[0]) - _FIRST_SLOT if is_slot else _tree(child, room - 1))
    return tree


def _text(text: str) -> str:
    """The converter writes symbols as entities, and leaves the escapes inside \\text as they are."""
    return re.sub(r"\\(?=[%$&#_])", "", _ENTITY.sub(lambda match: html.unescape(match[0]), text))
