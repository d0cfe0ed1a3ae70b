"""What the commands take and return in Python. A result's attributes are the keys of the command's JSON."""

import os
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict

Location = str | os.PathLike[str]
Bounds = tuple[float, float]  # a 95% interval


class Typed(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return self.model_dump(mode="json", exclude_unset=True)


class Paired(Typed):
    """A difference in accuracy, from 0 to 1, on the same problems."""

    difference: float | None
    interval: Bounds | None


def several(given: Location | Iterable[Location] | None) -> list[str]:
    """What may be one name or a list of them, as a list."""
    return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given or ())]


def listed(given: Location | Iterable[Location] | None) -> list[str]:
    """The same, where names may also be joined by commas. The name of a file that exists is never split."""
    parts = ([name] if os.path.exists(name) else name.split(",") for name in several(given))  # noqa: PTH110
    return list(dict.fromkeys(name.strip() for names in parts for name in names if name.strip()))
