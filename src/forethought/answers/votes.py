"""Which answers vote together."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from forethought.answers import symbolic
from forethought.answers.extraction import bare
from forethought.answers.forms import Expression, Form, Words, read, unit_of, unnamed
from forethought.answers.matching import Matcher
from forethought.answers.notation import squeeze
from forethought.answers.quantities import Quantity
from forethought.answers.units import read_unit, without_things

_RIVALS = 16  # groups that an answer is compared with, of those that share its fingerprint
_FLOAT = re.compile(r"\.\d{6}")
_same = lru_cache(maxsize=65536)(Matcher().same)


def _forms(answers: Collection[str]) -> dict[str, Form]:
    """What each answer votes as.

    A plain number among them shows that the question asks for no more. Then it makes no difference what a branch calls
    the unknown or the things that it counts: "x = 12", "n = 12", "12 pupils" and "12 students" are one answer.
    """
    forms = {text: read(text) for text in answers}
    if any(isinstance(form, Quantity) and not form.unit for form in forms.values()):
        numbers = {text: number for text, form in forms.items() if isinstance(number := unnamed(form), Quantity)}
        units = {number.unit for number in numbers.values()} - {""}
        units_left = without_things(units) if len(units) > 1 else {}
        forms |= {text: replace(each, unit=units_left.get(each.unit, each.unit)) for text, each in numbers.items()}
    return {text: Words(squeeze(form.text)) if isinstance(form, Words) else form for text, form in forms.items()}


def same(a: str, b: str) -> bool:
    """Whether two answers are one. Symmetric, and false after a time-out. It may block for the symbolic worker."""
    forms = _forms((a, b))
    return symbolic.decide(lambda: _same(forms[a], forms[b]))


def _keys(forms: dict[str, Form]) -> dict[Form, list[Hashable]]:
    """Exact keys, except near a number that floating point may have rounded."""
    from forethought.answers.fingerprints import EXACT, ROUGH, fingerprints

    # The tables of units are loaded only where there is something to convert.
    units = {unit_of(unnamed(form)) for form in forms.values()} - {""}
    convert = len(units) > 1 and len({read_unit(unit).measure for unit in units} - {()}) > 1
    near = {key for text in forms if _FLOAT.search(text) for key in fingerprints(forms[text], ROUGH, convert)}
    return {
        form: [*fingerprints(form, EXACT, convert), *(near and near.intersection(fingerprints(form, ROUGH, convert)))]
        for form in forms.values()
    }


def _joins(form: Form, members: list[Form]) -> bool:
    """25% is the same as both 25 and 0.25, which must not vote together through it. So it has to match them all."""
    # Equal formulas stand for each other.
    distinct = {each.unit if isinstance(each, Expression) else each: each for each in reversed(members)}
    return all(_same(form, member) for member in distinct.values())


async def _places(forms: dict[str, Form]) -> dict[Form, int]:
    """The number of each form's group, which is the earliest that it can join."""
    if len(forms) == 1:
        return dict.fromkeys(forms.values(), 0)
    members: list[list[Form]] = []
    by_key: dict[Hashable, set[int]] = defaultdict(set)
    places: dict[Form, int] = {}
    for form, keys in _keys(forms).items():
        for place in sorted({place for key in keys for place in by_key[key]})[:_RIVALS]:
            if await symbolic.adecide(partial(_joins, form, members[place])):
                break
        else:
            place = len(members)
            members.append([])
        members[place].append(form)
        places[form] = place
        for key in keys:
            by_key[key].add(place)
        if len(places) % 128 == 0:
            await asyncio.sleep(0)  # lets the caller be cancelled
    return places


async def labels(stated: Sequence[str | None]) -> list[str | None]:
    """For each answer, the label of its group: the bare value, with its unit or words if another group shares that."""
    votes = Counter(text for text in stated if text is not None)
    # Commonest first, and never in the order of the branches.
    forms = _forms(sorted(votes, key=lambda text: (-votes[text], len(text), text)))
    places, groups = await _places(forms), defaultdict(list)
    for text, form in forms.items():
        groups[places[form]].append(text)
    shared = Counter(bare(texts[0]) for texts in groups.values())
    found: dict[str | None, str] = {}
    for texts in groups.values():
        worded = next((text for text in texts if text != bare(text)), texts[0])
        found |= dict.fromkeys(texts, worded if shared[bare(texts[0])] > 1 else bare(texts[0]))
    return [found.get(text) for text in stated]


async def group(values: Sequence[str | None]) -> list[str | None]:
    """For each value, the first value that it votes with."""
    first: dict[str | None, str | None] = {}
    return [first.setdefault(label, value) for label, value in zip(await labels(values), values, strict=True)]


async def tally(values: Sequence[str | None]) -> dict[str, int]:
    """The votes for each answer, most first, and ties in the order first seen. None does not vote."""
    return dict(Counter(value for value in await group(values) if value is not None).most_common())


def standing_for(vote: str | None, votes: Sequence[str | None], stated: Sequence[str | None]) -> int:
    """The place of the answer that a group is graded by: the first that is its label, as others may only be near."""
    places = [place for place, each in enumerate(votes) if each == vote]
    return next((place for place in places if (text := stated[place]) and vote in (text, bare(text))), places[0])
