"""A reply's sentences, and the numbers in them."""

import re
from itertools import takewhile

import regex

from forethought.answers.dates import DATE_OR_TIME
from forethought.answers.forms import read
from forethought.answers.languages import SMALL_WORDS
from forethought.answers.quantities import CHANGE, GROUPED_DIGITS, Quantity

_ABBREVIATIONS = "".join(rf"(?<!\b{word}\.)" for word in ("Mr", "Mrs", "Ms", "Dr", "St", "Rs", "sq", "approx", "right"))
_END = re.compile(rf"[\n。！]|\.{_ABBREVIATIONS}\**(?= |$)|!(?<=[a-z]{{2}}!)(?= )")
_INITIAL = re.compile(r"(?:[A-Z][a-z]+ |\b[A-Z]\. ?)[A-Z]\. [A-Z]\w*(?:[.,]|$)")
_DISPLAY = re.compile(r"\$\$[^$]+\$\$|(?<!\\)\\\[(?:[^\\]|\\[^\[\]])+\\\]|\\begin\{\w*matrix\}[^$]{1,500}?\\end")

_DIGITS = rf"(?:{GROUPED_DIGITS}|\d+(?:,\d\d?\b)*)(?:\.\d+)?|(?<![\w.])\.\d+"
_BRACED = r"\{(?:[^{}]|\{[^{}]*\})*\}"
_TERM = rf"(?:\\frac{_BRACED}{_BRACED}|\\sqrt{_BRACED}|\\pi\b|\d+ \d+/\d+|(?:{_DIGITS})(?:e[-+]?\d+)?)(?:\^{_BRACED})?"
_COORDINATE = r" ?-?(?:[\d./]+|\\infty) ?"
# A number, a date, a time, a ratio or a point, in tidied text.
NUMBER = re.compile(
    rf"(?<![a-zA-Z\d_^{{])(?=[-$€£.(\[\\\d]|[A-Z][a-z]+\.? \d|Q[1-4])"
    rf"(?:{DATE_OR_TIME}|[(\[]{_COORDINATE}(?:,{_COORDINATE})+[)\]]|\d+:\d\b"
    rf"|(?:(?<![)%])-)?[$€£]?-?{_TERM}(?:(?:/| ?(?=\\)| ?\\times (?=10\^)){_TERM})*(?: ?%|°)?)"
)
_WORD = r"\p{L}[\p{L}\p{M}]*(?:[-/]\p{L}+)*(?: ?\^\{-?\d\})?"
_LINK = "(?:(?:per|to the|due|in(?= front)) )?"
_CLAUSE_GOES_ON = SMALL_WORDS | {"between", "without", "who", "which", "where", "together", "combined"}
_LINKED = re.compile(rf" ?{_LINK}\S+")
_FOLLOWING = regex.compile(rf"(?: ?{_LINK}(?:\p{{Sc}}(?!\d)|{_WORD})){{0,3}}")


def sentences(text: str) -> list[str]:
    """Lines count as sentences too, except within displayed maths."""
    if "$$" in text or "\\" in text:
        text = _DISPLAY.sub(lambda maths: maths[0].replace("\n", " "), text)
    found, start = [], 0
    for end in _END.finditer(text):
        stop = end.start()
        # The stop in "John F. Kennedy" ends nothing, but the one in "It is B. Then we" does.
        if not (text[stop - 1 : stop].isupper() and _INITIAL.search(text, max(start, stop - 20), stop + 20)):
            found.append(text[start : end.end()])
            start = end.end()
    return [sentence.strip() for sentence in [*found, text[start:]] if sentence.strip(" \t\r\n.*_`#|$-=:")]


def with_unit(number: re.Match[str]) -> str:
    """A match of `NUMBER` with the words that belong to it: "6 km west", or "loss of $30"."""
    before, following = number.string[max(number.start() - 20, 0) : number.start()], number.string[number.end() :]
    amount = change[0] + number[0] if (change := re.search(f"{CHANGE}$", before)) else number[0]
    words = _LINKED.findall("".join(_FOLLOWING.findall(following[:80])[:1]))
    kept = list(takewhile(lambda word: word.strip() not in _CLAUSE_GOES_ON, words))
    for phrase in ("".join(kept[:count]) for count in range(len(kept), 0, -1)):
        if len(phrase) == 1 or isinstance(read(amount + phrase), Quantity):
            return amount + phrase
    return amount
