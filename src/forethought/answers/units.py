"""What follows an amount: a unit of measurement, and words that say what is counted or which way it goes."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

import regex

from forethought.answers.cldr import unit_names
from forethought.answers.dates import MONTH
from forethought.answers.languages import SMALL_WORDS
from forethought.answers.notation import FUNCTIONS

Powers = tuple[tuple[str, int], ...]  # units with their powers


@dataclass(frozen=True)
class Unit:
    """For "km/h west", the measure is kilometres over hours, and the one word is "west"."""

    measure: Powers
    words: frozenset[str]


_MORE_NAMES = {
    "h": "hour",
    "s": "second",
    "l": "liter",
    "M": "molar",
    "cc": "milliliter",
    "kph": "kilometer per hour",
    "lb": "avoirdupois_pound",
    "kilo": "kilogram",
    "ps": "picosecond",
    "Nm": "newton * meter",
    "¢": "cent",
    **{name: name for name in ("celsius", "fahrenheit", "cent")},
    **dict.fromkeys(["$", "dollar", "dollars", "buck"], "ANY_USD"),
    "Rs": "ANY_INR",
    "円": "JPY",
    "원": "KRW",
}
_PREFIXES = {"p": "pico", "n": "nano", "μ": "micro", "m": "milli", "k": "kilo", "M": "mega", "G": "giga"}
_PREFIXED = regex.compile(
    rf"({'|'.join(_PREFIXES.values())})(\w{{3,}})|([{''.join(_PREFIXES)}])(\p{{Lu}}\w*|mol|eV|[gm])"
)
# The first of each pair may be short for the second.
_AMBIGUOUS = [("pound", "GBP"), ("coulomb", "celsius"), ("farad", "fahrenheit"), ("JPY", "CNY")]
_AMBIGUOUS += [("degree", "celsius"), ("degree", "fahrenheit")]
UNCHANGED = Fraction(1), Fraction(0)
_POWERS = {"square": 2, "sq": 2, "squared": 2, "cubic": 3, "cubed": 3}
_PERIODS = ("day", "week", "month", "year")
_UP = r"increas\w+|rises?|rose|gain\w*|profits?|gr[eo]w\w*|higher|surplus|wins?|up"
_DOWN = r"decreas\w+|falls?|fell|drop(?:ped)?|los(?:s|ses|es?|t)|declin\w+|reduc\w+|less|fewer|lower|deficit|down"
DIRECTION = f"(?:{_UP}|{_DOWN})"
_PLURAL = regex.compile(rf"(?i)\b(?!{DIRECTION}\b)(?:[a-z-]{{2,}}(?<![sui]|ward)s|children|people|(?:wo)?men)\b")
_SAME_WORDS = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in [
        (rf"\b(?:{_UP})\b", "↑"),
        (rf"\b(?:{_DOWN})\b", "↓"),
        (r"\b(?:counter|anti|non|not)[ -]?(?=clock)|\b(?:non|not|without)[ -]", "anti"),
        (r"(?<=north|south)[ -](?=east|west)", ""),
        (r"\bdaily\b", "day"),
        (r"\b(?:kids?|child(?:ren)?)\b", "child"),
        (r"(?<=\w{3})(?:wards?|ly|ie?s|e?s|e?n|[ey]|[аеиоыяь]|о[вй]|е[вй])\b", ""),
        (r"\p{Hiragana}+|입니다|이다|이?[예에]요", " "),  # endings such as "it is", which are written with no space
    ]
]

_WORD = r"[\p{L}°¢\p{Sc}][\p{L}\p{M}\u200c]*(?:['.-]\p{L}+)*\.?(?: ?\^\{-?\d\})?"
_JOINED = rf"{_WORD}(?:(?:[ /*]+|(?<=°)| ?\\cdot ){_WORD})*"
_SUFFIX = regex.compile(rf"(?<=[\d}})%]|\\pi)( ?)((?>{_JOINED})(?: ?/ ?\({_JOINED}\))?|\({_JOINED}\)|/{_JOINED})$")
_TOKEN = regex.compile(r" ?(?:(?P<over>/|per\b)|(?P<power>square|sq|cubic)\b\.?|\\cdot|[*().-])")
_EXPONENT = regex.compile(r"\.? ?(?:\^\{(-?\d)\}|(squared|cubed)\b)")
_WORD_END = regex.compile(r"(?<![\p{Latin}\p{Cyrillic}\p{Greek}])(?![\p{M}\p{Latin}])|(?![\p{L}\p{M}])")
# Words that change the number before them, or make it part of something else.
_NOT_A_UNIT = regex.compile(
    rf"(?i)(?:{FUNCTIONS.replace('sec|', '')}|{MONTH}|or|and|to(?! the)|plus|minus|squared|cubed|factorial|[ap]\.?m"
    r"|o'clock|halves|thirds|fourths|fifths|abc|xyz)\b"
)


def _named(word: str) -> str | None:
    for spelling in (word, word.casefold()) if len(word) > 1 else (word,):
        for name in (spelling, spelling.removesuffix("s") if len(spelling) > 2 else spelling):
            if unit := _MORE_NAMES.get(name) or unit_names().get(name):
                return unit
            if (parts := _PREFIXED.fullmatch(name)) and (unit := unit_names().get(parts[2] or parts[4])):
                return (parts[1] or _PREFIXES[parts[3]]) + unit
    return None


def _first_unit(text: str) -> tuple[str, str] | None:
    """The unit with the longest name that opens `text`, and the rest."""
    ends = [end.start() for end in _WORD_END.finditer(text, 1, 40)]
    if regex.match(r"(?:in|an?) \p{L}{3}|in all\b", text):
        return None
    return next(((unit, text[end:]) for end in reversed(ends) if (unit := _named(text[:end]))), None)


def _words(text: str) -> frozenset[str]:
    found = regex.findall(r"[\w-]+", text.casefold())
    text = " ".join(_named(word) or word for word in found if word not in SMALL_WORDS).casefold()
    for pattern, replacement in _SAME_WORDS:
        text = pattern.sub(replacement, text)
    return frozenset(text.split())


@lru_cache(maxsize=4096)
def read_unit(text: str) -> Unit:
    measure: list[tuple[str, int]] = []
    rest, sign, power = regex.sub(r"(?:°|\bdeg(?:rees?)?) ?(?=[CF]\b)", "°", text.strip()), 1, 1
    ahead = rest
    while ahead:
        if token := _TOKEN.match(ahead):
            sign, power = -1 if token["over"] else sign, _POWERS.get(token["power"], power)
            ahead = ahead[token.end() :]
            continue
        unit, ahead = _first_unit(ahead.lstrip()) or ("", "")
        # "$18 per day" answers the same question as "$18", but "18 km/h" does not answer that of "18 km".
        if not unit or (measure and (unit in _PERIODS or measure[0][0].isupper())) or (sign < 0 and not measure):
            break
        if exponent := _EXPONENT.match(ahead):
            power, ahead = int(exponent[1] or _POWERS[exponent[2]]), ahead[exponent.end() :]
        measure.append((unit, sign * power))
        rest, power = ahead, 1
    return Unit(tuple(measure), _words(rest))


def without_things(units: set[str]) -> dict[str, str]:
    """Each without the nouns that name what is counted: "more buns" gives "more", but "hours" stays."""
    things = {noun.rstrip("es") for noun in _PLURAL.findall(" ".join(units)) if not _named(noun)}
    return {unit: " ".join(word for word in unit.split() if word.rstrip("es") not in things) for unit in units}


@cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry(non_int_type=Fraction, on_redefinition="ignore")
    for line in ("USD = [USD]", "cent = USD / 100", "electronvolt = eV", "foodcalorie = kcal", "newton_meter = J"):
        registry.define(line)
    return registry


@lru_cache(maxsize=1024)
def in_base_units(measure: Powers) -> tuple[object, Fraction, Fraction]:
    """The base units, the size in them, and the offset that temperatures have. An unknown unit is its own base."""
    unit = " * ".join(f"({name}) ** {power}" for name, power in measure).replace("_ofhg", "_Hg").replace("ANY_", "")
    try:
        zero, one = (_registry().Quantity(Fraction(amount), unit).to_base_units() for amount in (0, 1))
    except (AttributeError, TypeError, ValueError):  # Pint's errors derive from these
        return unit, *UNCHANGED
    return one.units, Fraction(one.magnitude - zero.magnitude), Fraction(zero.magnitude)


def _agree(a: frozenset[str], b: frozenset[str]) -> bool:
    """Whether one says no more than the other. The last words of "5 left" and "5 more" count only against opposites."""
    idle = {word for word, opposite in (("left", "right"), ("mor", "↓")) if opposite not in a | b}
    return a - idle <= b or b - idle <= a


def conversion(source: str, target: str) -> tuple[Fraction, Fraction] | None:
    """The factor and the offset that take an amount from one unit to another, or None if they are different things."""
    if not source or not target or source == target:
        return UNCHANGED
    a, b = read_unit(source), read_unit(target)
    if not a.measure or not b.measure:
        said = (unit.words | _words(" ".join(name for name, _ in unit.measure)) for unit in (a, b))
        return UNCHANGED if _agree(*said) else None
    if not _agree(a.words, b.words):
        return None
    measures = {a.measure, b.measure}
    if len(measures) == 1 or any(measures == {((name, 1),) for name in pair} for pair in _AMBIGUOUS):
        return UNCHANGED
    (base, size, zero), (other_base, other_size, other_zero) = in_base_units(a.measure), in_base_units(b.measure)
    return (size / other_size, (zero - other_zero) / other_size) if base == other_base else None


def split_unit(text: str) -> tuple[str, str]:
    """An amount and its unit, which may be empty: "54 cm^{2}" has one, but "54 x^{2}" has none."""
    if not (suffix := _SUFFIX.search(text)):
        return text, ""
    amount, space, unit = text[: suffix.start()], suffix[1], suffix[2]
    first, *others = regex.split(r"[ /^*\\]+", unit.strip("()/"))
    if regex.search(r"[a-zA-Z]", regex.sub(r"\\[a-z]+|(?<=\d)[eE](?=[-+]?\d)", "", amount)) or _NOT_A_UNIT.match(unit):
        return text, ""
    if unit[0] == "/":
        is_unit = len(first) > 3 or first in ("hr", "day")
    elif len(first) == 1 and first.isascii() and first != "$":
        # "2m" is more likely algebra, and "40m" a distance.
        is_symbol = first in "mgshlLNJWVK" or (first in "ACFHMT" and amount[-1].isdigit())
        is_unit = (is_symbol and bool(space)) or (first in "mgshLJVW" and len(amount) > 1)
        is_unit = is_unit or (bool(space) and any(len(word) > 2 and word.isalpha() for word in others[:1]))
    else:
        is_title = bool(others) and unit.istitle() and unit.isascii()
        is_word = len(first) > 2 or first in SMALL_WORDS or first == "up" or (len(first) > 1 and not first.islower())
        is_unit = bool((space and is_word and not is_title) or regex.match(r"[^\p{Latin}\p{Greek}]", first))
        is_unit = is_unit or bool(read_unit(unit if space else first).measure)
    return (amount, unit) if is_unit else (text, "")
