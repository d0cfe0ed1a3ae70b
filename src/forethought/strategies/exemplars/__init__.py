"""Built-in worked examples: one YAML file a topic.

Each example is written once, in steps, and every draw makes its own form of it. A step is one line of the reasoning,
and one block of the program under a comment that asks what the step finds. The program's last line sets `ans`.
"""

from functools import cache
from importlib.resources import files

import yaml

from forethought.records import Exemplar


@cache
def builtin(topic: str) -> tuple[Exemplar, ...]:
    rows = yaml.safe_load((files(__name__) / f"{topic}.yaml").read_bytes())
    return tuple(Exemplar(**row) for row in rows)
