"""What the commands return in Python. The attributes are the keys of the command's JSON."""

from typing import Any

from pydantic import BaseModel, ConfigDict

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
