"""A search so far, as one JSON file. It is rewritten after every trial, so a kill loses at most the trial in hand."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from forethought.config.points import Demonstration
from forethought.errors import InputError
from forethought.optimizer.bench import Measure
from forethought.report import writing

NAME = "search.json"


class Trial(BaseModel):
    number: int  # 0 is the workflow as it was written
    genome: dict[str, int]
    status: Literal["complete", "dropped", "failed"]
    measures: list[Measure]  # on the first validation examples, or on all if it is complete


class Journal(BaseModel):
    version: Literal[1] = 1
    fingerprint: dict[str, str]  # a digest of each thing that the results depend on
    demonstrations: dict[str, list[Demonstration]] | None = None
    trials: list[Trial] = []
    # Why the search ended. From then on test is scored, so no trial may be added.
    ended: Literal["trials", "space", "cap"] | None = None
    tests: dict[str, list[Measure]] = {}  # by a trial's number or a control's name
    spent: dict[str, float] = {}  # newly, by every command so far


def open_journal(folder: Path, fingerprint: Mapping[str, str], force: bool) -> Journal:
    path = folder / NAME
    if force or not path.exists():
        return Journal(fingerprint=dict(fingerprint))
    again = "Choose another --output, or add --force to start over; stored samples are reused either way."
    try:
        journal = Journal.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        raise InputError(f"{path} is no search that this release can continue. {again}") from None
    if changed := [name for name, digest in fingerprint.items() if journal.fingerprint.get(name) != digest]:
        raise InputError(f"{folder} holds a search that differs in its {' and '.join(changed)}. {again}")
    return journal


def write(path: Path, content: str | bytes) -> None:
    writing.write(path, [content.encode(errors="replace") if isinstance(content, str) else content])
