"""What a search shows and leaves in its folder: the summary, the points, and the report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from forethought.errors import InputError
from forethought.files import Output, explained, guarded
from forethought.optimizer.changes import in_brief, steps_of
from forethought.optimizer.frontier import frontier, scores
from forethought.optimizer.journal import NAME, PICTURE, POINT, REPORT, Trial, stamp
from forethought.optimizer.results import figures, point_of, versus
from forethought.optimizer.search import Search
from forethought.report import frontier_text
from forethought.settings import consent
from forethought.workflows.loading import Loaded
from forethought.workflows.saved import SavedWorkflow


class SearchFolder:
    """Making one checks that the search will replace no file but its own."""

    def __init__(self, search: Search, loaded: Loaded, folder: Path, steps: Sequence[Mapping[str, Any]] = ()) -> None:
        """`steps` are those that were found in an unedited program."""
        self._steps = steps
        self._search, self._loaded, self._folder = search, loaded, folder
        self._journal = Output(folder / NAME)
        for path in sorted(folder.iterdir()):
            point = POINT.fullmatch(path.name)
            if path.name in (REPORT, PICTURE) or (
                point and int(point[1]) <= max(search.trials, len(search.journal.trials))
            ):
                self._claim(path)

    def save_journal(self) -> None:
        self._journal.write(self._search.journal.model_dump_json())

    def summary(self) -> dict[str, Any]:
        search, journal = self._search, self._search.journal
        binary, tests = self._binary(), journal.tests
        entries = {trial.number: self._entry(trial, binary) for trial in [*journal.trials[:1], *self._frontier()]}
        return {
            "workflow": search.workflow.name,
            "steps_found": list(self._steps),
            "evaluator": search.bench.evaluator.name,
            "judge_test": journal.judge_test,
            "reflections": {"tried": journal.reflections, "kept": sum(map(len, journal.instructions.values()))},
            "binary": binary,
            "cost_unit": search.bench.unit,
            "concurrency": search.bench.concurrency,
            "min_quality": search.floor,
            "examples": {name: len(getattr(search.splits, name)) for name in ("train", "validation", "test")},
            "ended": journal.ended,
            "original": entries.get(0),
            "frontier": [
                entries[trial.number] | {"path": str(self._path(trial)), "steps": steps_of(self._point(trial))}
                for trial in self._frontier()
            ],
            "controls": [{"name": name} | self._tested(name, binary) for name in tests if not name.isdigit()],
            "trials": [
                {
                    "trial": trial.number,
                    "status": trial.status,
                    "validation": figures(trial.measures, binary, self._top),
                }
                for trial in journal.trials
            ],
        }

    def write(self, summary: dict[str, Any]) -> None:
        from forethought.report.templates import render

        files = {self._path(t).name: self._point(t).to_yaml().encode(errors="replace") for t in self._frontier()}
        pictures = {}
        if find_spec("matplotlib"):  # the slim install has none, and its page has no figure
            from forethought.report.frontier import draw

            files[PICTURE] = (pictures := draw(summary))["png"]
        files[REPORT] = b"".join(render("frontier", summary=summary, text=frontier_text, picture=pictures.get("svg")))
        # The list is saved first, so that after a kill both the old files and the new ones are known as ours.
        journal = self._search.journal
        journal.made = sorted({*journal.made, *(stamp(*file) for file in files.items())})
        self.save_journal()
        for name, content in files.items():
            self._claim(self._folder / name).write(content)
        for path in self._folder.iterdir():
            if POINT.fullmatch(path.name) and path.name not in files:
                with suppress(InputError):  # the user's own stays
                    self._claim(path).path.unlink()

    def grant(self) -> None:
        """Whoever ran the search has already run its code and reached its servers."""
        code, points = self._loaded.code, map(self._point, self._frontier())
        consent.grant([consent.to_run(code, self._loaded.content)] if code else [])
        consent.grant(need for point in points for need in point.servers(point.settings))

    def _claim(self, path: Path) -> Output:
        output = Output(path)
        with guarded(), explained(path):  # looking at it does not make it an input
            if path.exists() and stamp(path.name, path.read_bytes()) not in self._search.journal.made:
                raise InputError(
                    f"The search would replace {path}, which it did not write, or which was edited since. "
                    "Move that file, or choose another --output."
                )
        return output

    @property
    def _top(self) -> float | None:
        return self._search.bench.evaluator.top

    def _frontier(self) -> Sequence[Trial]:
        return frontier(self._search.journal.trials, self._search.floor)

    def _binary(self) -> bool:
        journal = self._search.journal
        everything = [*(trial.measures for trial in journal.trials), *journal.tests.values()]
        return self._top in (None, 1) and all(score in (0, 1) for measures in everything for score in scores(measures))

    def _path(self, trial: Trial) -> Path:
        return self._folder / f"point-{trial.number}.yaml"

    def _point(self, trial: Trial) -> SavedWorkflow:
        search = self._search
        measured = {"validation": trial.measures, "test": search.journal.tests.get(str(trial.number), [])}
        setups = search.space.setups(trial.genome)
        return point_of(self._loaded, search.bench.runtime.settings, setups, self._folder, search.bench.unit, measured)

    def _entry(self, trial: Trial, binary: bool) -> dict[str, Any]:
        return {
            "name": f"point-{trial.number}" if trial.number else "original",
            "trial": trial.number,
            "changes": in_brief(self._point(trial)),
            "validation": figures(trial.measures, binary, self._top),
            **self._tested(str(trial.number), binary),
        }

    def _tested(self, name: str, binary: bool) -> dict[str, Any]:
        tests = self._search.journal.tests
        if name not in tests:
            return {"test": None, "versus_original": None}
        compared = None if name == "0" else versus(tests[name], tests["0"], binary)
        return {"test": figures(tests[name], binary, self._top), "versus_original": compared}
