import json
import shlex
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

from forethought.errors import InputError
from forethought.report import figures
from forethought.report.figures import draw
from forethought.report.frontier_text import command
from forethought.report.metrics import outcomes, score, summarise
from forethought.report.page import write_report
from forethought.report.statistics import wilson
from forethought.report.study import Measured, arrange
from tests.report.records import put, result, run
from tests.support import forethought


def measured(run_id, strategy, values="1", **changes):
    stored, results = run(id=run_id, strategy=strategy, **changes), [result(0, values)]
    return Measured(stored, summarise(stored, results), outcomes(map(score, results)))


def test_the_command_writes_the_page_and_figures_in_each_format(store, tmp_path):
    chosen = put(store, [result(0, "1")], task="../up/sums")
    put(store, [result(0, "1")], task="left out")
    page, folder = tmp_path / "new" / "r.html", tmp_path / "figures"
    formats = ("--format", "png", "--format", "SVG", "--format", "pdf")
    done = forethought(
        "report", chosen.id[:8], "--output", page, "--figures", folder, *formats, "--store", store.path, "--json"
    )
    files = [folder / f"up_sums-tokens.{name}" for name in ("png", "svg", "pdf")]
    assert json.loads(done.stdout) == {"path": str(page), "runs": [chosen.id], "figures": list(map(str, files))}
    assert [file.read_bytes()[:4] for file in files] == [b"\x89PNG", b"<?xm", b"%PDF"]
    assert "up/sums" in page.read_text("utf-8") and "left out" not in page.read_text("utf-8")


def test_without_matplotlib_the_page_has_no_figures_and_says_so(store, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    write_report(store, [put(store, [result(0, "1")])], tmp_path / "r.html")
    assert "Matplotlib is not installed" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(("name", "cause"), [("store.sqlite", "has no runs"), ("absent.sqlite", "does not exist")])
def test_a_store_without_runs_is_refused(store, tmp_path, name, cause):
    done = forethought("report", "--output", tmp_path / "r.html", "--store", tmp_path / name)
    assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "r.html").exists() and not (tmp_path / "absent.sqlite").exists()


@pytest.mark.parametrize(
    ("name", "formats", "cause"),
    [
        ("store.sqlite", [], "Name an HTML file"),
        ("store.sqlite/r.html", [], "Cannot write"),
        ("r.html", ["gif"], "gif"),
    ],
)
def test_a_bad_destination_is_refused_and_the_store_is_kept(store, tmp_path, name, formats, cause):
    stored = put(store, [result(0, "1")])
    with pytest.raises(InputError, match=cause):
        write_report(store, [stored], tmp_path / name, figures=tmp_path, formats=formats)
    assert store.runs() == [stored]


def test_a_sweeps_branch_counts_form_one_curve_whose_seeds_are_pooled():
    runs = [
        measured(f"{n}{seed}", f"vote-{n}", "12"[seed] * n, settings={"strategy": "vote", "seed": seed, "branches": n})
        for seed in (0, 1)
        for n in (4, 2)
    ]
    first, second = arrange([*runs, measured("a", "adaptive-1..16"), measured("b", "cot", task="other")])
    assert {curve.name: [member.run.id for member in curve.members] for curve in first.curves} == {
        "vote, mean of 2 seeds": ["20", "21", "40", "41"],
        "adaptive-1..16": ["a"],
    }
    assert (first.labels["41"], second.labels) == ("vote-4, seed 1", {"b": "cot"})
    pooled = first.points[0]
    assert (pooled.mean("accuracy"), pooled.mean("mean_tokens"), pooled.interval) == (0.5, 20, wilson(0.5, 1))


def test_a_run_that_ended_early_is_never_pooled_and_is_drawn_apart():
    runs = [measured(str(n), "cot", settings={"seed": n}, status="capped", done=1) for n in range(2)]
    [study] = arrange([*runs, measured("whole", "cot", settings={"seed": 2})])
    assert [len(point.seeds) for point in study.points] == [1, 1, 1]
    axes = Figure().subplots()
    legend = figures._tokens(axes, study)
    assert ["only 1 of 4 problems" in name for name in legend] == [True, True, False]
    assert [line.get_markerfacecolor() == "white" for line in axes.lines] == [True, True, False]


def test_the_names_of_close_points_do_not_overlap():
    axes, places = Figure().subplots(), [(1, 1), (1.001, 1), (1, 1.001)]
    axes.plot(*zip((0, 0), *places, (2, 2), strict=True), "o")
    axes.figure.draw_without_rendering()
    figures.name_points(axes, [(f"point {n}", place, "black") for n, place in enumerate(places)])
    boxes = [text.get_window_extent() for text in axes.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1]


def test_a_frontier_points_command_runs_from_any_folder():
    words = shlex.split(command({"path": "Ann's points/point-3.yaml"}))
    assert words[:4] == ["forethought", "solve", "--strategy", str(Path.cwd() / "Ann's points" / "point-3.yaml")]


def test_a_curve_is_parted_by_its_draw_and_not_by_a_setting_that_changes_no_result():
    settings = [{"draw": "cot", "backend": "http"}, {"draw": None, "timeout": 5}, {"draw": "pal"}, {"draw": "pal"}]
    [study] = arrange([measured(str(n), "any", settings={"strategy": "vote", **s}) for n, s in enumerate(settings)])
    assert {curve.name: len(curve.members) for curve in study.curves} == {"vote": 2, "vote-pal": 2}


def test_runs_that_look_alike_get_different_names():
    runs = [measured(name, "cot", settings={"prompt": "The same long beginning, and then " + name}) for name in "ab"]
    [study] = arrange(runs)
    assert len(set(study.labels.values())) == len({curve.name for curve in study.curves}) == 2


def test_names_stay_text_in_figures():
    task, strategy = r"$\nonsense{$ <b> 数学", "_$x^2$"
    [study] = arrange([measured("a", strategy, task=task + "\x1b")])
    [picture] = draw(study, ["svg"])
    assert {task, strategy} <= set(ElementTree.fromstring(picture.files["svg"]).itertext())
