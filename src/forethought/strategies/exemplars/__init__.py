"""Built-in worked examples: one YAML file a topic."""

from functools import cache
from importlib.resources import files

import yaml

from forethought.records import Exemplar


@cache
def builtin(topic: str) -> tuple[Exemplar, ...]:
    rows = yaml.safe_load((files(__name__) / f"{topic}.yaml").read_bytes())
    return tuple(Exemplar(**row) for row in rows)
