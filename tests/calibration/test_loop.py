"""The whole loop: signals and a vote, `calibrate`, and the saved allocator in use."""

import csv
import re

import pyarrow.parquet
import pytest

from forethought import InputError, Reasoner, backends, evaluate
from forethought.errors import BackendError
from forethought.model import Prefill
from tests.evaluation.sums import asked, write_rows
from tests.evaluation.test_commands import json_of, text_of
from tests.support import SMALL_MODEL, ScriptedModel

PLUGINS = """
def odd(question, prefill):
    return int(question.split()[-1].rstrip("?")) % 2

def allocator(question, prefill):
    return (5, 0.2) if prefill.signals["entropy_next"] > 1 else (1, 0.9)

def broken(question, prefill):
    return "many"
"""


class Halting(ScriptedModel):
    """Right on even numbers and a quarter of the time on odd ones, which its prefill shows. `sure` is always right."""

    def __init__(self, name="halting", sure=False, **info):
        def script(request):
            number = asked(request)
            wrong = number % 2 and request.seed % 4 and not sure
            return f"The answer is {2 * number + (1 + request.seed % 5 if wrong else 0)}."

        info = {"name": name, "identity": {"backend": "scripted", "revision": name}, "gives_hidden": True} | info
        super().__init__(script, {"any": 0}, **info)

    async def prefill(self, request):
        self.prefills.append(request)
        number = asked(request)
        signals = {"entropy_next": 2 * (number % 2) + number % 7 / 10, "tvd_decode_next": number % 3 / 3}
        return Prefill(signals, 9, hidden=[number % 2, 1 / 3] if request.hidden else ())


def write_task(name, numbers):
    return write_rows(name, [(f"What is twice {n}?", str(2 * n)) for n in numbers])


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FORETHOUGHT_STORE", str(tmp_path / "store.sqlite"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(PLUGINS)


@pytest.fixture
def train(tmp_path):
    path = write_task(tmp_path / "train.jsonl", range(10, 34))
    evaluate(path, Halting(), strategy="signals")
    evaluate(path, Halting(), branches=6)
    return path


@pytest.fixture
def unseen(tmp_path):
    return write_task(tmp_path / "unseen.jsonl", range(50, 60))


def rows_of(study):
    return {row["name"]: row for row in study["allocators"]}


def test_signals_samples_nothing_scores_nothing_and_resumes(unseen):
    model = Halting()
    assert evaluate(unseen, model, strategy="signals", limit=4).accuracy is None
    evaluate(unseen, model, strategy="signals")
    assert (len(model.prefills), model.requests) == (10, [])
    with pytest.raises(InputError, match="no prefill signals"):
        evaluate(unseen, ScriptedModel([]), strategy="signals")


def test_the_latest_signals_are_exported_as_csv_and_parquet(tmp_path):
    path = write_rows(tmp_path / "q.jsonl", [("=1+1 twice 3", "6"), ("What is twice 4?", "8")])
    evaluate(path, Halting(), strategy="signals")
    evaluate(path, Halting(), branches=1)
    for name in ("s.csv", "s.parquet"):
        text_of("runs", "export", "latest:signals:q", "--output", name)
    with (tmp_path / "s.csv").open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    assert (row["question"], row["entropy_next"], row["hidden_1"]) == ("'=1+1 twice 3", "2.3", "0.33333")
    row = pyarrow.parquet.read_table(tmp_path / "s.parquet").to_pylist()[0]
    assert (row["question"], row["entropy_next"], row["hidden"]) == ("=1+1 twice 3", 2.3, [1, 0.33333])
    with pytest.raises(InputError, match="no run 'latest:signals:other'"):
        text_of("runs", "show", "latest:signals:other")


def test_a_report_leaves_signals_out(train):
    assert len(json_of("report", "--output", "report.html")["runs"]) == 1
    with pytest.raises(InputError, match="signals"):
        text_of("report", "latest:signals", "--output", "report.html")


def test_signals_reads_a_real_model(unseen, tmp_path):
    flags = ["--model", SMALL_MODEL, "--limit", 2, "--top-k", 7, "--content-steps", 2, "--output", "s.parquet"]
    signals = json_of("signals", unseen, *flags)["results"][0]["signals"]
    assert signals["decode_set_size"] == signals["decode_set_size_content"] == 7
    first, second = pyarrow.parquet.read_table(tmp_path / "s.parquet")["hidden"].to_pylist()
    assert len(first) == 576
    assert first != second


def test_calibrate_joins_the_latest_runs_and_draws_them(train, tmp_path):
    evaluate(train, Halting(), branches=2)
    study = json_of("calibrate", train, "--figures", "figures", "--format", "svg", "--table", "join.csv", "--folds", 2)
    assert (study["problems"], study["branches"], len(study["runs"])) == (24, 6, 2)
    assert study["signals"][0]["name"] == "entropy_next"
    assert study["signals"][0]["spearman_success"]["value"] < -0.7
    assert rows_of(study)["probe"]["auroc"]["value"] > 0.8
    assert [study["results"][0][name] for name in ("success_rate", "branches_needed")] == [1, 1]
    assert len((tmp_path / "join.csv").read_text().splitlines()) == 25
    assert "entropy_next" in (tmp_path / "figures" / "auroc.svg").read_text()


def test_a_pool_file_calibrates_as_its_run_does(train):
    text_of("runs", "export", "--output", "pool.jsonl.gz")
    of_run = json_of("calibrate", "latest", "--branches", 4)
    of_pool = json_of("calibrate", "pool.jsonl.gz", "--branches", 4, "--signals", "latest:signals")
    assert of_pool["allocators"] == of_run["allocators"]


def test_failures_count_as_wrong_in_every_accuracy_and_teach_nothing(tmp_path):
    model, task = Halting(sure=True), write_task(tmp_path / "half.jsonl", range(10, 26))
    right = model.script
    model.script = lambda request: BackendError("Down.") if asked(request) % 2 else right(request)
    assert evaluate(task, model, branches=3, output="pool.jsonl").accuracy == 0.5
    for source, more in (("latest", ["--figures", "figures", "--table", "join.csv"]), ("pool.jsonl", [])):
        study = json_of("calibrate", source, *more)
        assert (study["problems"], study["failed"], study["status"], len(study["results"])) == (16, 8, "finished", 16)
        assert {row["accuracy"]["value"] for row in study["fixed"] + study["allocators"]} == {
            study["success_rate"],
            0.5,
        }
        assert study["success_rate"] == 0.5 < study["results"][0]["predicted_success"]
    evaluate(task, Halting(), output="adaptive.jsonl")
    with pytest.raises(InputError, match="adaptive run"):
        text_of("calibrate", "adaptive.jsonl")


def test_a_saved_allocator_sets_the_count_on_its_own_model_and_prompt_only(train, unseen):
    assert "Points over fixed N" in text_of("calibrate", "train", "--output", "a.json", "--risk", 0.7)
    using = {"allocator": "a.json", "allocate_only": True}
    counts = [row["num_branches"] for row in evaluate(unseen, Halting(), **using).results()]
    assert max(counts[::2]) < min(counts[1::2])
    for task, model, settings, message in (
        (unseen, Halting("other"), {}, "model halting, not other"),
        (unseen, Halting(identity={"revision": "retrained"}), {}, "revision halting, not retrained"),
        (unseen, Halting(), {"prompt": "Quick! {question}"}, "with prompt"),
        (unseen, Halting(), {"analysis_prompt": True}, "analysis_prompt False, not True"),
        (unseen, Halting(), {"top_k": 5}, "top_k 0, not 5"),
        (train, Halting(), {}, "fitted on 24 of these problems"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate(task, model, **using, **settings)
        assert model.prefills == model.requests == []


def test_an_allocator_is_scored_on_another_task(train, unseen):
    text_of("calibrate", "train", "--method", "probe", "--output", "a.json")
    evaluate(unseen, Halting(), strategy="signals")
    evaluate(unseen, Halting(), branches=6)
    rows = rows_of(json_of("calibrate", "train", "--test", "unseen", "--allocator", "a.json"))
    assert rows["a.json"] | {"name": "probe"} == rows["probe"]
    evaluate(unseen, Halting("other"), branches=6)
    with pytest.raises(InputError, match="model halting, not other"):
        text_of("calibrate", "train", "--test", "unseen")


def test_replay_refuses_an_allocator_of_another_model(train, unseen):
    text_of("calibrate", "train", "--method", "single", "--output", "a.json")
    evaluate(unseen, Halting(), branches=6)
    assert json_of("replay", "latest", "--allocator", "a.json")["problems"] == 10
    evaluate(unseen, Halting("other"), branches=6)
    with pytest.raises(InputError, match="model halting, not other"):
        text_of("replay", "latest", "--allocator", "a.json")


def test_a_plugged_in_policy_reads_the_model_s_signals_and_plugged_in_ones(tmp_path, unseen):
    (tmp_path / "rule.py").write_text(
        "def policy(poll):\n"
        "    return int(1 + 2 * poll.signals['odd'] + (poll.signals['entropy_next'] > 1)) - len(poll.ballots)"
    )
    rows = list(evaluate(unseen, Halting(), policy="rule.py", signal="mine.py:odd").results())
    assert [(row["signals"]["odd"], row["num_branches"]) for row in rows] == [(0, 1), (1, 4)] * 5
    evaluate(unseen, Halting(), branches=4)
    assert json_of("replay", "latest", "--policy", "rule.py", "--signal", "mine.py:odd")["mean_branches"] == 2.5


@pytest.mark.parametrize("plugin", ["allocator", "signal"])
def test_an_edited_allocator_or_signal_is_another_run(tmp_path, unseen, plugin):
    runs = []
    for count in (1, 2, 2):
        (tmp_path / "edited.py").write_text(f"def {plugin}(question, prefill): return {count}")
        runs.append(evaluate(unseen, Halting(), limit=1, **{plugin: "edited.py"}).run_id)
    assert runs[0] != runs[1] == runs[2]


def test_an_edited_cheap_model_is_another_run_and_a_route_is_estimated(tmp_path, unseen, monkeypatch):
    monkeypatch.setattr(backends, "open_model", lambda settings: Halting())
    routing, runs = {"strategy": "route", "cheap": "cheap.yaml", "allocator": "mine.py", "limit": 1}, []
    for temperature in (0.5, 0.9):
        (tmp_path / "cheap.yaml").write_text(f"model: halting\ntemperature: {temperature}\n")
        runs.append(evaluate(unseen, Halting("main"), **routing).run_id)
    assert runs[0] != runs[1]
    evaluate(unseen, Halting("main"), temperature=0.3, limit=1)
    (tmp_path / "cheap.yaml").write_text("model: halting\ntemperature: 0.3\n")
    estimate = evaluate(unseen, Halting("main"), dry_run=True, **routing).estimate
    assert estimate["stored_problems"] == 0  # the main model's samples are not the cheap one's


def test_a_plugged_in_signal_is_fitted_on_and_then_required(train):
    fitting = ["--signal", "mine.py:odd", "--method", "single", "--feature", "odd", "--output", "a.json"]
    assert rows_of(json_of("calibrate", "train", *fitting, "--allocator", "mine.py"))["mine.py"]["mean_branches"] == 3
    with Reasoner(Halting(), allocator="a.json", signal="mine.py:odd", allocate_only=True) as reasoner:
        assert reasoner.solve("What is twice 70?").num_branches < reasoner.solve("What is twice 71?").num_branches
    with Reasoner(Halting(), allocator="a.json") as reasoner, pytest.raises(InputError, match="the signal odd"):
        reasoner.solve("What is twice 70?")


def test_a_plugged_in_allocator_runs_live():
    with Reasoner(Halting(), allocator="mine.py", allocate_only=True) as reasoner:
        assert [reasoner.solve(f"What is twice {n}?").num_branches for n in (2, 3)] == [1, 5]
    with (
        Reasoner(Halting(), allocator="mine.py:broken") as reasoner,
        pytest.raises(InputError, match="returned 'many'"),
    ):
        reasoner.solve("What is twice 2?")


def test_easy_questions_never_reach_the_main_model(train, unseen, monkeypatch):
    text_of("calibrate", "train", "--method", "single", "--output", "a.json")
    cheap, main = Halting(), Halting("main", sure=True)
    monkeypatch.setattr(backends, "open_model", lambda settings: cheap)
    run = evaluate(unseen, main, strategy="route", cheap="halting", allocator="a.json")
    rows = list(run.results())
    assert run.accuracy == 1
    assert [row["route"]["model"] for row in rows] == ["halting", "main"] * 5
    assert {asked(request) % 2 for request in main.requests + main.prefills} == {1}
    assert {asked(request) % 2 for request in cheap.requests} == {0}
    assert len(cheap.prefills) == 10
    for row in rows:
        assert sum(part["prompt_tokens"] for part in row["route"]["usage"].values()) == row["usage"]["prompt_tokens"]
    with pytest.raises(InputError, match="model halting, not tiny"):
        evaluate(unseen, main, strategy="route", cheap="tiny", allocator="a.json")


def test_a_cheap_model_from_a_file_gets_no_key_and_hands_on_what_it_cannot_answer(tmp_path, monkeypatch):
    (tmp_path / "cheap.yaml").write_text("model: mute\n")
    opened, mute = [], Halting("mute")
    mute.script = lambda request: ""
    monkeypatch.setattr(backends, "open_model", lambda settings: opened.append(settings) or mute)
    routing = {"strategy": "route", "cheap": "cheap.yaml", "allocator": "mine.py", "api_key_env": "MAIN_KEY"}
    with Reasoner(Halting("main"), base_url="http://127.0.0.1:9/v1", **routing) as reasoner:
        answer = reasoner.solve("What is twice 2?")
    assert (answer.value, answer.trace["route"]["model"]) == ("4", "main")
    assert mute.requests
    assert [(settings.model, settings.api_key_env) for settings in opened] == [("mute", None)]


def test_bad_input_is_named(train):
    for arguments, message in (
        (["gsm8k"], "Run `forethought eval gsm8k --branches 16` first"),
        (["train", "--branches", 7], "--branches 7` first"),
        (["latest:signals"], "needs a fixed vote"),
        (["missing.jsonl"], "missing.jsonl"),
        (["train", "--method", "tree"], "Did you mean 'trees'"),
        (["train", "--feature", "entropy_nxt"], "Did you mean 'entropy_next'"),
        (["train", "--risk", "nan"], "risk cannot be"),
        (["train", "--signal", "mine.py:broken"], "should return a finite number"),
        (["train", "--table", "join.xlsx"], "cannot hold a table"),
    ):
        with pytest.raises(InputError, match=re.escape(message)):
            text_of("calibrate", *arguments)
