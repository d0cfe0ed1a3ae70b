"""Several policies at once, and a policy at several settings of its dial."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product

from forethought.policies.catalogue import POLICIES
from forethought.usercode import short_name, specs_of, split_options, with_options


def expand(given: object) -> list[str]:
    """One spec for each policy and each value of a dial, from such as `beta,mine.py:lead:k=2,3` or a list of those."""
    another = re.compile(rf",\s*(?=(?:{'|'.join(POLICIES)})(?:[:,]|$)|[^,=]*\.py\b)")
    specs = (part.strip() for each in specs_of(given) for part in another.split(str(each)))
    return list(dict.fromkeys(turned for spec in specs for turned in _turned(spec)))


def _turned(spec: str) -> list[str]:
    """Values in brackets or quotes are one value, commas and all."""
    typed = re.findall(r"(\w+)\s*=\s*([\w.+-]+(?:\s*,\s*[\w.+-]+)+)\s*(?=$|[:,]\s*\w+\s*=)", spec)
    dials = {name: [split_options(f":x={value}")[1]["x"] for value in values.split(",")] for name, values in typed}
    return (
        [with_options(spec, dict(zip(dials, values, strict=True))) for values in product(*dials.values())]
        if dials
        else [spec]
    )


def families(specs: Iterable[str]) -> dict[str, dict[str, str]]:
    """The specs that differ only in numbers, under their common name. Each has its own numbers, as in "k=4"."""
    alike = defaultdict(list)
    for spec in specs:
        code, options = split_options(spec)
        alike[with_options(code, {k: v for k, v in options.items() if type(v) not in (int, float)})].append(spec)
    names = names_of(list(alike))
    return {names[common]: {spec: _setting(spec, common) for spec in own} for common, own in alike.items()}


def names_of(specs: Sequence[str]) -> dict[str, str]:
    """Short names for tables and legends, numbered in their order where two would be the same."""
    short = [short_name(spec) for spec in specs]
    return {
        spec: name if short.count(name) == 1 else f"{name} #{short[: place + 1].count(name)}"
        for place, (spec, name) in enumerate(zip(specs, short, strict=True))
    }


def _setting(spec: str, common: str) -> str:
    shared = split_options(common)[1]
    return ", ".join(f"{name}={value}" for name, value in split_options(spec)[1].items() if name not in shared)
