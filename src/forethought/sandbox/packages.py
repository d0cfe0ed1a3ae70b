"""Finds the packages that a program may import, and the least that must be readable for it to do so."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from forethought.errors import InputError
from forethought.sandbox.conventions import PACKAGES


@dataclass(frozen=True)
class Libraries:
    origins: dict[str, str]  # the file that each top-level module starts from
    readable: list[str]


@cache
def libraries(further: tuple[str, ...] = ()) -> Libraries:
    """The usual packages, and the `further` ones with all that they depend on.

    Each is named by itself, because the folder that holds it may be the user's project or home.
    """
    specs, shared = [find_spec(name) for name in PACKAGES], []
    for name in further:
        if not ((own := find_spec(name)) and own.origin):
            raise InputError(f"No package {name!r} is installed. Install it, and give the name that `import` takes.")
        specs.append(own)
        for distribution in _with_dependencies(_providers().get(name, []), set()):
            # Looked for where it was installed: on the import path, a folder of the user's may have the same name.
            home = Path(str(distribution.locate_file("")))
            modules = [module for module, names in _providers().items() if distribution.name in names]
            specs += [PathFinder.find_spec(module, [str(home)]) for module in modules]
            shared += [home / top for top in {file.parts[0] for file in distribution.files or ()} if ".libs" in top]
    found = {spec.name: spec for spec in reversed(specs) if spec and spec.has_location}
    paths = [*shared, *(path for spec in found.values() for path in _paths(spec))]
    return Libraries({name: str(spec.origin) for name, spec in found.items()}, [*map(str, paths)])


_providers = cache(metadata.packages_distributions)


def _with_dependencies(names: Iterable[str], seen: set[str]) -> Iterator[metadata.Distribution]:
    for name in names:
        with suppress(metadata.PackageNotFoundError, ValueError):
            distribution = metadata.distribution(name)
            if distribution.name not in seen:
                seen.add(distribution.name)
                yield distribution
                needed = [re.split(r"[^\w.-]", each)[0] for each in distribution.requires or () if "extra " not in each]
                yield from _with_dependencies(needed, seen)


def _paths(spec: ModuleSpec) -> list[Path]:
    origin = Path(str(spec.origin))
    if not spec.submodule_search_locations:
        return [origin]
    # Wheels keep their shared libraries next door, and some installers link each file to a copy in their cache.
    cached = origin.resolve().parent
    return [origin.parent, origin.parent.with_suffix(".libs"), cached if cached.name == spec.name else origin]
