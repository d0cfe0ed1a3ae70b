"""Finds the LaTeX in a text and turns it into trees of MathML, which the page builds node by node.

A tree is data with known tags and attributes, never markup. A formula is drawn whole or left as it was written.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

from math_core import LatexError, LatexToMathML

Tree = list[Any]  # [tag, attributes, child, ...], where a child is a tree or a text
Rich = list[Any]  # texts, trees, and [source, tree] for each formula

LONGEST = 2000  # characters in a formula
DEEPEST = 40  # levels in its tree
MOST_BRACES = 300  # a thousand of them, nested, overflow the converter's stack in a small thread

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

_SYNONYMS = {"dotsb": r"\cdots", "dotsm": r"\cdots", "mbox": r"\text{#1}", "textnormal": r"\text{#1}"}
_CONVERTER = LatexToMathML(macros=_SYNONYMS, fancy_error=False)
# A few lines of macros can expand without bound. The converter would drop a line break outside an environment.
_REFUSED = re.compile(
    r"\\(?:def|let|(?:re)?newcommand|newenvironment)\b|\A(?:(?!\\begin|\\substack).)*?\\\\", re.DOTALL
)
_REWRITES = [
    (re.compile(r"(?<!\\)%"), r"\\%"),  # Models mean "per cent", never a comment.
    (re.compile(r"(?<=\\\\)\[-?[\d.]+ ?[a-z]{2}\]"), ""),  # The converter would print the space between rows.
    (re.compile(r"\{(align|equation|gather)\}"), r"{\1*}"),  # It would number equations from 1 in each formula.
]

_TAGS = re.compile(
    "b|em|i|math|m(?:enclose|frac|[ino]|over|padded|phantom|root|row|space|sqrt|style|su[bp]|subsup|table|t[dr]|text"
    "|under|underover)"
)
# Nothing that links, colours or covers other text: lengths are small.
_LENGTH = r"(?:[0-3]|-0)(?:\.\d+)?(?:em)?"
_ATTRIBUTE = re.compile(
    rf"""(?:accent|accentunder|display|displaystyle|form|largeop|mathvariant|movablelimits|notation|stretchy
        |symmetric)=[a-z]+ | class=menclose-[a-z]+
    | (?:depth|height|linethickness|[lr]space|maxsize|minsize|scriptlevel|width)={_LENGTH}
    | style=(?: (?:text-align|justify-items|width|margin-left|(?:padding|border)-[a-z]+):[ ]?
                (?:[a-z]+|50%|100%|{_LENGTH}(?:[ ]solid[ ]currentcolor)?) (?:;|$) )+""",
    re.VERBOSE,
)


def formulas(text: str) -> Iterator[tuple[int, int, Tree | None]]:
    """Where each starts and ends, and its tree if it can be drawn."""
    for match in _FORMULA.finditer(text):
        if kind := match.lastgroup:
            yield match.start(), match.end(), _convert(match[kind], kind in _BLOCKS)


def prose(text: str) -> Rich:
    """Text in which maths has delimiters."""
    parts: Rich = []
    end = 0
    for start, stop, tree in formulas(text):
        if tree:
            parts += [text[end:start], [text[start:stop], tree]]
            end = stop
    return [*parts, text[end:]]


def bare_answer(text: str) -> Rich:
    """An answer, which is LaTeX without delimiters if it is LaTeX at all."""
    tree = _BARE.search(text) and "$" not in text.replace(r"\$", "") and _convert(text, False)
    return [[text, tree]] if tree else prose(text)


@lru_cache(maxsize=20_000)
def _convert(latex: str, block: bool) -> Tree | None:
    if len(latex) > LONGEST or latex.count("{") > MOST_BRACES or _REFUSED.search(latex):
        return None
    for pattern, replacement in _REWRITES:
        latex = pattern.sub(replacement, latex)
    try:
        markup = _CONVERTER.convert_with_local_state(latex, displaystyle=block)
        return _tree(fromstring(markup.replace("&ApplyFunction;", "\N{FUNCTION APPLICATION}")), DEEPEST)
    except (LatexError, ParseError, ValueError):
        return None


def _tree(element: Element, room: int) -> Tree:
    allowed = all(_ATTRIBUTE.fullmatch(f"{name}={value}") for name, value in element.items())
    if not (room and allowed and _TAGS.fullmatch(element.tag)):
        raise ValueError("not safe to draw")
    tree: Tree = [element.tag, element.attrib, element.text]
    for child in element:
        tree += [_tree(child, room - 1), child.tail]
    return [part for part in tree if part is not None]
