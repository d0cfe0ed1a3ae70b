"""Telling an amount from the unit that follows it."""

import re
from dataclasses import dataclass
from fractions import Fraction

from forethought.answers.dates import MONTH
from forethought.answers.notation import FUNCTIONS


@dataclass(frozen=True)
class Unit:
    dimension: str
    size: Fraction = Fraction(1)


_SIZES = {
    "length": {
        "mm millimeter millimetre": "0.001",
        "cm centimeter centimetre": "0.01",
        "m meter metre": "1",
        "km kilometer kilometre": "1000",
        "in inch inches": "0.0254",
        "ft foot feet": "0.3048",
        "yd yard": "0.9144",
        "mi mile": "1609.344",
    },
    "mass": {
        "mg milligram": "0.001",
        "g gram": "1",
        "kg kilogram kilo": "1000",
        "oz ounce": "28.349523125",
        "lb": "453.59237",
    },
    "time": {
        "ms millisecond": "0.001",
        "s sec second": "1",
        "min minute": "60",
        "h hr hour": "3600",
        "day": "86400",
        "week": "604800",
    },
    "months": {"month": "1", "yr year": "12"},
    "volume": {"ml milliliter millilitre": "0.001", "l liter litre": "1", "gal gallon": "3.785411784"},
    "length/time": {"mph": "0.44704", "kph kmph": "5/18"},
    "angle": {"° deg degree": "1"},
    "radians": {"rad radian": "1"},
    "dollars": {"$ usd dollar": "1", "¢ cent": "0.01"},
    "euros": {"€ eur euro": "1"},
}
_UNITS = {
    name: Unit(dimension, Fraction(size))
    for dimension, sizes in _SIZES.items()
    for names, size in sizes.items()
    for name in names.split()
}
_POWERS = {"square": 2, "sq": 2, "squared": 2, "^{2}": 2, "cubic": 3, "cubed": 3, "^{3}": 3}

_WORD = r"[^\W\d_]+(?:['.-][^\W\d_]+)*\.?(?: ?\^\{-?\d\})?"
_SUFFIX = re.compile(
    rf"(?:(?<=[\d}})%])|(?<=\\pi))( ?)"
    rf"((?:[°¢€£]|{_WORD}|\({_WORD}(?: {_WORD})*\))(?:(?:[ /]+|(?<=°)){_WORD})*)$"
)
# Words that change the number before them, or make it part of something else.
_NOT_A_UNIT = re.compile(
    rf"(?i)(?:{FUNCTIONS.replace('sec|', '')}|{MONTH}|or|and|to|plus|minus|squared|cubed|factorial|[ap]\.?m|o'clock"
    r"|halves|thirds|fourths|fifths|abc|xyz)\b"
)


def _named(word: str) -> Unit | None:
    return _UNITS.get(word) or (_UNITS.get(word[:-1]) if len(word) > 2 and word.endswith("s") else None)


def read_unit(text: str) -> Unit | None:
    """The unit of measurement in `text`. Things that are counted, such as apples, have none."""
    words = re.findall(r"\^\{\d\}|[a-z]+|[$¢€°/]", text.lower())
    power = next((_POWERS[word] for word in words if word in _POWERS), 1)
    words = [word for word in words if word not in _POWERS]
    if not words or not (unit := _named(words[0])):
        return None
    if len(words) > 2 and words[1] in ("/", "per") and unit.dimension == "length" and (per := _named(words[2])):
        return Unit(f"length/{per.dimension}" + "^2" * (power > 1), unit.size / per.size**power)
    return Unit(f"{unit.dimension}^{power}", unit.size**power) if power > 1 else unit


def split_unit(text: str) -> tuple[str, str]:
    """An amount and its unit, which may be empty: "54 cm^{2}" has one, but "54 x^{2}" has none."""
    if not (suffix := _SUFFIX.search(text)):
        return text, ""
    amount, space, unit = text[: suffix.start()], suffix[1], suffix[2]
    first, *others = re.split(r"[ /^]+", unit.strip("()"))
    if re.search(r"[a-zA-Z]", re.sub(r"\\[a-z]+|(?<=\d)[eE](?=[-+]?\d)", "", amount)) or _NOT_A_UNIT.match(first):
        return text, ""
    if not first.isascii():
        is_unit = not "\u0370" <= first[0] <= "\u03ff"  # a Greek letter is a variable
    elif len(first) == 1:
        # "2m" is more likely algebra, and "40m" a distance.
        is_unit = (first in "mgshL" and (bool(space) or len(amount) > 1)) or (first in "NJWVK" and bool(space))
    elif read_unit(unit):
        is_unit = True
    else:
        is_title = bool(others) and unit.istitle()
        is_unit = bool(space) and (len(first) > 2 or first in ("of", "a") or not first.islower()) and not is_title
    return (amount, unit) if is_unit else (text, "")
