"""Writes the report: one HTML file that needs nothing else, and its figures."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from forethought.errors import InputError
from forethought.files import Output, explained
from forethought.report.metrics import outcomes, score, summarise_scores
from forethought.report.payload import Payload
from forethought.report.study import Measured, Study, arrange
from forethought.report.templates import render
from forethought.store import Store, StoredRun

if TYPE_CHECKING:
    from forethought.report.figures import Picture


def write_report(
    store: Store,
    runs: Sequence[StoredRun],
    output: Path,
    *,
    figures: Path | None = None,
    formats: Sequence[str] = ("png",),
    advance: Callable[[], object] = lambda: None,
) -> list[Path]:
    """Write the page, and return the figures that went into the folder. `advance` is called for each problem."""
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise InputError(f"The report cannot be written to {output}. Name an HTML file, such as report.html.")
    if figures:
        from forethought.report.figures import check_formats

        check_formats(formats)
        with explained(figures):
            figures.mkdir(parents=True, exist_ok=True)
    page = Output(output)

    measured, blocks, keys = [], {}, dict[object, int]()
    for run in runs:
        payload, scores = Payload(), []
        for result in store.results(run.id):
            scores.append(score(result))
            payload.add(result, keys.setdefault(scores[-1].key, len(keys)))
            advance()
        measured.append(Measured(run, summarise_scores(run, scores), outcomes(scores)))
        blocks[run.id] = payload.finish()

    studies = arrange(measured)
    pictures = {study.task: draw(study, {"svg", *(formats if figures else ())}) for study in studies}
    written = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    with page.open() as file:
        file.writelines(render("page", studies=studies, pictures=pictures, blocks=blocks, written=written))
    return _export(pictures, figures, formats) if figures else []


def draw(study: Study, formats: set[str]) -> list["Picture"]:
    """The slim install has no Matplotlib, and its page no figures."""
    if not find_spec("matplotlib"):
        return []
    from forethought.report import figures

    return figures.draw(study, formats)


def _export(pictures: Mapping[str, list["Picture"]], folder: Path, formats: Sequence[str]) -> list[Path]:
    paths: list[Path] = []
    taken: set[str] = set()
    for task, drawn in pictures.items():
        stem = re.sub(r"[\W_]+", "_", task.lower()).strip("_")[-50:] or "task"
        stem += f"-{len(taken) + 1}" * (stem in taken)
        taken.add(stem)
        for picture in drawn:
            for name in dict.fromkeys(formats):
                paths.append(folder / f"{stem}-{picture.kind}.{name}")
                Output(paths[-1]).write(picture.files[name])
    return paths
