"""Whatever the first release stored still opens whole. `expected` is what that release gave for the same files."""

import csv
import gzip
import json
import re
import shutil
import tempfile
from pathlib import Path

import pyarrow.parquet
import pytest
from filelock import FileLock
from typer.testing import CliRunner

from forethought import InputError, Reasoner, evaluate, optimize
from forethought.cli import app
from tests.released import cases

FILES = Path(__file__).with_name("files")
EXPECTED = json.loads(gzip.decompress((FILES / "expected.json.gz").read_bytes()))
EXPORTS = EXPECTED["exports"]
# Solving again changes the first three. The rest are wording.
OF_A_COMMAND = {"duration", "spent", "reused_samples", "no_answer_reason", "kind"}
# Of an exported configuration: what a file could never say, and the counts as they took effect.
NO_FILE_KEYS = {"trust_workflow", "adaptive_branching", "prompt_id", "min_branches", "max_branches", "default_branches"}


@pytest.fixture(autouse=True)
def _a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FILES, tmp_path / "files"))
    Path("store.sqlite").write_bytes(gzip.decompress(Path("store.sqlite.gz").read_bytes()))
    monkeypatch.setenv("FORETHOUGHT_STORE", str(Path("store.sqlite").absolute()))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "trust"))


@pytest.fixture
def server():
    """Its port is fixed, so parallel test processes take turns."""
    with FileLock(Path(tempfile.gettempdir(), f"forethought-port-{cases.PORT}.lock")), cases.serving() as server:
        yield server


def command(*arguments):
    result = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def differences(old, new, ignored=(), where=""):
    """Where `new` lacks or changes something of `old`. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        parts = [(key, old[key], new.get(key, "nothing")) for key in old if key not in ignored]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        parts = zip(range(len(old)), old, new, strict=True)
    else:
        tolerance = 2e-3 if "interval" in where else 1e-6  # the first release approximated Student's t
        same = new == (pytest.approx(old, rel=tolerance) if isinstance(old, float) else old)
        return [] if same else [f"{where}: {old!r} became {new!r}"]
    return [found for key, *pair in parts for found in differences(*pair, ignored, f"{where}/{key}")]


def joined(results):
    """Results as if thinking and reply were one text with no tags, since the first release did not part them."""

    def whole(branch):
        return re.sub(r"(?i)[<\[◁]/?think(ing)?[>\]▷]|\s", "", branch.get("thinking", "") + branch["text"])

    parted = {"our_reasoning": None, "branch_diversity": None}
    return [row | parted | {"branches": [b | {"text": whole(b)} for b in row["branches"]]} for row in results]


def compared(name, old, new, ignored=()):
    return differences(*map(joined, (old, new)) if name.startswith("thinking") else (old, new), ignored)


def plain(value):
    return json.loads(json.dumps(value))


def run_id(name):
    return EXPORTS[name]["run"]["id"]


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_every_command_flag_and_python_name_is_still_there():
    old, new = json.loads(Path("interface.json").read_text()), cases.interface()
    assert [f"{name} {part}" for name in old for part in old[name] if part not in new.get(name, ())] == []


def test_a_settings_file_may_still_hold_every_key(server):
    keys = {key: value for key, value in EXPORTS["greedy"]["config"].items() if key not in NO_FILE_KEYS}
    Path("all.yaml").write_text(json.dumps(keys))
    assert evaluate("few.csv", config="all.yaml").accuracy == EXPORTS["greedy"]["metrics"]["accuracy"]


def test_runs_are_listed_as_before():
    assert differences(EXPECTED["list"], command("runs", "list")["runs"]) == []


@pytest.mark.parametrize("name", cases.RUNS)
def test_a_run_is_shown_and_exported_as_before(name):
    command("runs", "export", run_id(name), "--output", "again.json")
    old, new = EXPORTS[name], json.loads(Path("again.json").read_text())
    assert compared(name, old["results"], new["results"]) == []
    for overview in (new, command("runs", "show", run_id(name))):
        assert differences(old, overview, {"timestamp", "notes", "results"}) == []  # the timestamp is in local time


def test_tables_and_pools_are_exported_as_before():
    for name, path, read in [
        ("vote", "results.csv", rows),
        ("signals", "signals.csv", rows),
        ("signals", "signals.parquet", lambda path: pyarrow.parquet.read_table(path).to_pylist()),
        ("training", "pool.jsonl", lambda path: [*map(json.loads, Path(path).read_text().splitlines())]),
    ]:
        command("runs", "export", run_id(name), "--output", path)
        assert differences(read(FILES / path), read(path), {"format_version"}) == []


def test_the_report_holds_every_run_with_answers(monkeypatch):
    monkeypatch.setattr("forethought.report.page.draw", lambda *_: [])  # drawing is slow, and tested elsewhere
    answered = {run_id(name) for name in cases.RUNS if "signals" not in name}
    assert set(command("report", "--output", "report.html")["runs"]) == answered
    page = Path("report.html").read_text()
    assert all(one in page for one in answered)


@pytest.mark.parametrize(
    ("name", "source"), [("vote", "few.csv"), ("training", "train.jsonl"), ("workflow", "flow.py")]
)
def test_a_run_is_not_exported_over_its_sources(name, source):
    with pytest.raises(InputError, match="also an input"):
        command("runs", "export", run_id(name), "--output", source)


@pytest.mark.parametrize("name", cases.RUNS)
def test_a_repeated_run_draws_no_sample_and_gives_the_same_answers(name, server):
    old, given = EXPORTS[name], cases.arguments(name)
    if name in ("capped", "stopped", "failed"):
        given["limit"] = next((row["problem_id"] - 1 for row in old["results"] if row["error"]), old["run"]["done"])
    if name == "real-signals":  # it was ignored, and is now refused
        del given["max_tokens"]
    again = evaluate(**given)
    if name == "thinking-field-forced":  # only the follow-up is asked again, as it now has thinking switched off
        assert [body for body in server.bodies if len(body["messages"]) == 1 and "crates" in str(body)] == []
        assert all(row["our_answer"] for row in again.results())
        return
    assert again.spent.generated_tokens == 0
    ignored = OF_A_COMMAND | ({"prompt_tokens"} if name in ("baseline", "workflow") else set())  # these left them out
    assert compared(name, old["results"][: given.get("limit")], plain([*again.results()]), ignored) == []


@pytest.mark.parametrize("policy", EXPECTED["replays"])
def test_a_pool_replays_as_before(policy):
    for source in ("pool.jsonl", run_id("training")):
        new = command("replay", source, "--policy", policy)
        # A stop without a majority is no longer called settled.
        assert differences(EXPECTED["replays"][policy], new, {"name", "settled"}) == []


@pytest.mark.parametrize("source", ["pool.jsonl", "train"])
def test_a_pool_and_stored_signals_calibrate_as_before(source):
    old = EXPECTED["pool"] if source == "pool.jsonl" else json.loads(Path("calibration.json").read_text())
    new = command("calibrate", source)
    # Another library fits the trees now.
    old, new = (one | {"allocators": [a for a in one["allocators"] if "trees" not in a["name"]]} for one in (old, new))
    assert differences(old, new, {"files"}) == []


@pytest.mark.parametrize("method", cases.METHODS)
def test_an_allocator_predicts_as_before(method):
    run = evaluate("unseen.jsonl", cases.Signalling(), allocator=f"allocators/{method}.json", allocate_only=True)
    assert differences(EXPECTED["predictions"][method], plain([*run.results()]), OF_A_COMMAND) == []


def test_results_can_be_read_as_problems(server):
    assert evaluate(**cases.arguments("vote") | {"task_or_file": "results.csv"}).accuracy == 1


def test_a_tree_is_written_as_before():
    given = cases.arguments("tree")
    del given["task_or_file"]
    with Reasoner(**given, store="store.sqlite") as reasoner:
        tree = reasoner.solve("1 2 3 4").to_dict()["tree"]
    assert differences(json.loads(Path("tree.json").read_text()), plain(tree)) == []


@pytest.mark.parametrize("path", EXPECTED["points"])
def test_a_saved_workflow_is_inspected_as_before_and_runs(path, server):
    assert differences(EXPECTED["points"][path], command("inspect", path), {"needs"}) == []
    solved = command("solve", "How many pears are in 7 crates of 3?", "--strategy", path, "--trust-workflow")
    assert solved["answer"] == "21"


@pytest.fixture
def _no_picture(monkeypatch):
    monkeypatch.setattr("forethought.report.frontier.draw", lambda summary: {"svg": b"", "png": b""})


@pytest.mark.usefixtures("_no_picture")
def test_an_unfinished_search_continues_at_its_next_trial(server):
    before = json.loads(Path("unfinished/search.json").read_text())["trials"]
    search = optimize("flow.py", output="unfinished", **cases.SEARCH)
    after = json.loads(Path("unfinished/search.json").read_text())["trials"]
    assert (search.status, len(before), len(after)) == ("finished", 2, 5)
    assert differences(before, after[:2]) == []
    assert search.frontier[0]["test"]["quality"] == 1


@pytest.mark.usefixtures("_no_picture")
def test_a_finished_search_is_kept_and_knows_its_own_files(server):
    search = optimize("flow.py", output="finished", **cases.SEARCH)
    assert differences(EXPECTED["search"], plain(search.summary), {"this_command", "spent", "notes"}) == []
    assert search.summary["this_command"]["tokens"] == 0


@pytest.mark.usefixtures("_no_picture")
def test_starting_over_removes_the_old_points_and_no_copy_of_one(server):
    shutil.copy("finished/point-3.yaml", "finished/point-4.yaml")
    optimize("flow.py", output="finished", force=True, **cases.SEARCH | {"trials": 1})
    assert {path.name for path in Path("finished").glob("point-*")} == {"point-0.yaml", "point-4.yaml"}
