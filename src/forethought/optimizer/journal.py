"""A search so far, as one JSON file. It is rewritten after every trial, so a kill loses at most the trial in hand."""

import hashlib
import math
import re
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import BaseModel, ValidationError

from forethought.errors import InputError
from forethought.files import explained, guarded
from forethought.optimizer.bench import ScoredExample
from forethought.optimizer.fingerprint import Fingerprint
from forethought.workflows.saved import Demonstration, read_saved

NAME, REPORT, PICTURE = "search.json", "report.html", "frontier.png"
POINT = re.compile(r"point-(0|[1-9][0-9]*)\.yaml")


class Trial(BaseModel):
    number: int  # 0 is the workflow as it was written
    genome: dict[str, int]
    status: Literal["complete", "dropped", "failed"]
    measures: list[ScoredExample]  # on the first validation examples, or on all if it is complete


class Journal(BaseModel):
    version: Literal[1, 2] = 2
    fingerprint: dict[str, str]  # a digest of each thing that the results depend on
    demonstrations: dict[str, list[Demonstration]] | None = None
    judge_test: dict[str, float] = {}  # the judge's AUROC between references and each sort of corrupted one
    evaluator_steps: list[str] = []  # which are not searched
    instructions: dict[str, list[str]] = {}  # the rewrites that were kept, for each step
    reflections: int = 0  # how many were attempted
    trials: list[Trial] = []
    # Why the search ended. From then on test is scored, so no trial may be added.
    ended: Literal["trials", "space", "cap"] | None = None
    tests: dict[str, list[ScoredExample]] = {}  # by a trial's number or a control's name
    spent: dict[str, bool | int | float | None] = {}  # newly, by every command so far. Money may be unknown
    made: list[str] = []  # the `stamp` of each file that a search has written in this folder


@guarded()  # the journal is read in order to be replaced
def open_journal(folder: Path, fingerprint: Fingerprint, force: bool) -> Journal:
    path = folder / NAME
    if not path.exists():
        return Journal(fingerprint=dict(fingerprint.digests))
    with explained(path):
        content = path.read_bytes()
    try:
        journal = Journal.model_validate_json(content)
    except ValidationError:
        is_damaged = content.startswith(b'{"version":') and b'"fingerprint":' in content
        if not (force and is_damaged):
            again = "add --force to start over" if is_damaged else "move that file"
            raise InputError(
                f"{path} is no search that this release can continue. Choose another --output, or {again}."
            ) from None
        journal = Journal(fingerprint={})
    if "made" not in journal.model_fields_set:
        journal.made = [stamp(file.name, file.read_bytes()) for file in folder.iterdir() if _written_for(journal, file)]
    if force:
        return Journal(fingerprint=dict(fingerprint.digests), made=journal.made)
    if journal.version == 1:
        same = [name for name, digest in fingerprint.in_version_1.items() if journal.fingerprint.get(name) == digest]
        journal.fingerprint |= {name: fingerprint.digests[name] for name in same}
        journal.version = 2
    if changed := [name for name, digest in fingerprint.digests.items() if journal.fingerprint.get(name) != digest]:
        raise InputError(
            f"{folder} holds a search that differs in its {' and '.join(changed)}. "
            "Choose another --output, or add --force to start over; stored samples are reused either way."
        )
    return journal


def stamp(name: str, content: bytes) -> str:
    """Changes when a file is edited or renamed, which makes it the user's."""
    return f"{name} {hashlib.sha256(content).hexdigest()[:16]}"


def _written_for(journal: Journal, path: Path) -> bool:
    """Recognise the files of a journal that has no list of them by their content."""
    with suppress(OSError, LookupError, ValueError):
        if path.name == REPORT:
            return b'<body class="frontier">' in path.read_bytes()
        if path.name == PICTURE:
            return b"Matplotlib" in path.read_bytes() and _written_for(journal, path.with_name(REPORT))
        if name := POINT.fullmatch(path.name):
            trial, saved = journal.trials[int(name[1])], read_saved(path).measured["validation"]
            latency = fmean(measure.latency for measure in trial.measures)
            return trial.status == "complete" and math.isclose(saved.latency, latency, rel_tol=1e-3)
    return False
