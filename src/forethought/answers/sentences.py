"""A reply's sentences, and the numbers in them."""

import re

from forethought.answers.dates import DATE_OR_TIME
from forethought.answers.forms import read
from forethought.answers.quantities import GROUPED_DIGITS, Quantity

_ABBREVIATIONS = "".join(rf"(?<!\b{word}\.)" for word in ("Mr", "Mrs", "Ms", "Dr", "St", "Rs", "sq", "approx", "right"))
_END = re.compile(rf"[\n。！]|\.{_ABBREVIATIONS}\**(?= |$)|!(?<=[a-z]{{2}}!)(?= )")
_INITIAL = re.compile(r"(?:[A-Z][a-z]+ |\b[A-Z]\. ?)[A-Z]\. [A-Z]\w*(?:[.,]|$)")
_DISPLAY = re.compile(r"\$\$[^$]+\$\$|(?<!\\)\\\[(?:[^\\]|\\[^\[\]])+\\\]")

_DIGITS = rf"(?:{GROUPED_DIGITS}|\d+)(?:\.\d+)?|(?<![\w.])\.\d+"
_BRACED = r"\{(?:[^{}]|\{[^{}]*\})*\}"
_TERM = rf"(?:\\frac{_BRACED}{_BRACED}|\\sqrt{_BRACED}|\\pi\b|\d+ \d+/\d+|(?:{_DIGITS})(?:e[-+]?\d+)?)(?:\^{_BRACED})?"
_COORDINATE = r" ?-?(?:[\d./]+|\\infty) ?"
# A number, a date, a time, a ratio or a point, in tidied text.
NUMBER = re.compile(
    rf"(?<![a-zA-Z\d_^{{])(?=[-$€£.(\[\\\d]|[A-Z][a-z]+\.? \d)"
    rf"(?:{DATE_OR_TIME}|[(\[]{_COORDINATE}(?:,{_COORDINATE})+[)\]]|\d+:\d\b"
    rf"|(?:(?<![)%])-)?[$€£]?-?{_TERM}(?:(?:/| ?(?=\\)| ?\\times (?=10\^)){_TERM})*(?: ?%|°)?)"
)
_UNIT = re.compile(r" ?(?!in\b)(?:square |cubic )?[a-zA-Z]+(?:(?:/| per )[a-z]+)?(?: ?\^\{\d\})?")


def sentences(text: str) -> list[str]:
    """Lines count as sentences too, except within displayed maths."""
    if "$$" in text or "\\[" in text:
        text = _DISPLAY.sub(lambda maths: maths[0].replace("\n", " "), text)
    found, start = [], 0
    for end in _END.finditer(text):
        stop = end.start()
        # The stop in "John F. Kennedy" ends nothing, but the one in "It is B. Then we" does.
        if not (text[stop - 1 : stop].isupper() and _INITIAL.search(text, max(start, stop - 20), stop + 20)):
            found.append(text[start : end.end()])
            start = end.end()
    return [sentence.strip() for sentence in [*found, text[start:]] if sentence.strip(" \t\r\n.*_`#|$-=>:")]


def with_unit(number: re.Match[str]) -> str:
    """A match of `NUMBER`, with the word after it if that is its unit or its scale."""
    unit = _UNIT.match(number.string, number.end())
    is_part = unit and (len(unit[0]) == 1 or isinstance(read(number[0] + unit[0]), Quantity))
    return number[0] + unit[0] if unit and is_part else number[0]
