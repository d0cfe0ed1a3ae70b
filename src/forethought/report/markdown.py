"""Turns a text's markdown and maths into trees, which the page builds node by node.

Models write arithmetic and code among their words, so whatever could be either stays as it was written: `2*3*4`,
`__init__`, backslashes, indentation and the signs of a list. So do links, images and HTML.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token

from forethought.report.maths import Rich, Tree, formulas, prose

HELD = "\ue000"  # stands for a piece that the parser must not read

_PARSER = MarkdownIt("zero").enable(["backticks", "blockquote", "emphasis", "fence", "heading", "hr", "list", "table"])
_SIGNS = re.compile(r"[*`|]|^[ \t]*(?:[#>]|[-+] |\d+[.)] |~~~|---)", re.MULTILINE)
# Asterisks that multiply or raise to a power. Chinese sets bold words between others with no space.
# Also signs that only look like a quotation or a heading: ">= 5", ">>> f(2)", "# of eggs" and GSM8K's "#### 18".
_LITERAL = re.compile(
    rf"""{HELD} | \A\*\Z
    | (?<=[\w)\]}}%!']) \* (?=[^\s*.,;:!?)\]]|\.\d) | (?<=[\d)][ ]) \* (?=[\d(])
    | (?<=[A-Za-z0-9)\]]) \*\* (?=[A-Za-z0-9(]|[-.]\d)
    | ^[ \t]* > (?=[=>]|[ ]?-?[\d(]) | ^\# (?=[ ]of[ ]) | ^\#\#\#\# (?=[ ]\S*\d[ ]*$)""",
    re.VERBOSE | re.MULTILINE,
)
_ROWS = re.compile(r"^(\| .* \|)\n((?:\|.*\| *(?:\n|\Z))+)", re.MULTILINE)
_WORDS = re.compile(rf"[\w{HELD}]+")


@lru_cache(maxsize=2000)  # runs of one task share their questions, and often their samples
def markdown(text: str) -> Rich:
    """A text that would lose a word, as a table's row with too many cells does, is left unformatted."""
    if not _SIGNS.search(text):
        return prose(text)
    masked, held = _mask(text)
    builder = _Builder(iter(held))
    has_code = "```" in text or "~~~" in text
    builder.add(_PARSER.parse(masked if has_code else _ROWS.sub(_ruled, masked)))
    return builder.open[0] if _words("".join(builder.read)) == _words(masked) else prose(text)


def _ruled(rows: re.Match[str]) -> str:
    """A table that a prompt shows has no rule under its heading, and no empty line after it."""
    rule = "" if re.match(r"\|[ :]*-[-|: ]*\n", rows[2]) else "|-" * rows[1].replace(r"\|", "").count(" |") + "|\n"
    return f"{rows[1]}\n{rule}{rows[2]}\n"


def _words(text: str) -> str:
    return "".join(_WORDS.findall(text))


def _mask(text: str) -> tuple[str, Rich]:
    masked, held, end = [], [], 0
    for start, stop, tree in [*formulas(text), (len(text), len(text), None)]:
        held += _LITERAL.findall(text[end:start])
        masked.append(_LITERAL.sub(HELD, text[end:start]))
        held.append([text[start:stop], tree] if tree else text[start:stop])
        end = stop
    return HELD.join(masked), held


class _Builder:
    def __init__(self, held: Iterator[str | Tree]) -> None:
        self.open: list[Tree] = [[]]  # the whole, and each element that has not been closed
        self.read: list[str] = []  # all the text that is shown
        self._held = held

    def add(self, tokens: Sequence[Token]) -> None:
        for token in tokens:
            if token.children:
                self.add(token.children)
            elif token.tag in ("em", "strong") and "_" in token.markup:
                self.open[-1] += self._text(token.markup)
            elif token.nesting > 0:
                self.open[-1].append(tree := ["span" if token.hidden else token.tag, self._attributes(token)])
                self.open.append(tree)
            elif token.nesting < 0:
                self.open.pop()
            elif token.type == "fence":
                language = "".join(self._text(token.info, as_source=True))
                self.open[-1].append(["pre", {"title": language}, *self._text(token.content, as_source=True)])
            elif token.tag:
                self.open[-1].append([token.tag, {}, *self._text(token.content, as_source=True)])
            else:
                self.open[-1] += self._text(token.content)

    def _attributes(self, token: Token) -> dict[str, str]:
        if token.tag != "li":
            return {"style": str(token.attrs["style"])} if "style" in token.attrs else {}
        self.read.append(token.info)
        return {"style": f'list-style-type: "{token.info}{token.markup} "'} if token.markup != "*" else {}

    def _text(self, text: str, *, as_source: bool = False) -> Rich:
        self.read.append(text)
        first, *rest = text.split(HELD)
        parts: Rich = [first]
        for after in rest:
            piece = next(self._held)
            parts += [piece[0] if as_source and not isinstance(piece, str) else piece, after]
        return [part for part in parts if part]
