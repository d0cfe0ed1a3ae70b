import json
from functools import partial
from importlib.resources import files

import numpy as np
import pytest

from forethought import Reasoner, evaluate, replay, sweep
from forethought.calibration.probing import probe
from forethought.calibration.reliability import reliability
from forethought.errors import BackendError, InputError
from forethought.model import Confidence, Sample
from forethought.settings.groups import DEFAULT_MODEL
from tests.support import ScriptedModel

WIDTH = 16


def model(signal=1.5, right=0.4, **info):
    """Its chains are right by chance. Their states differ much between questions, and a little by being right."""

    def script(request):
        own = np.random.default_rng(request.seed)
        question = np.random.default_rng(list(request.prompt.messages[-1].content.encode()))
        is_right, size = own.random() < right, len(request.sampling.layers) * WIDTH
        states = question.normal(size=size) + own.normal(size=size) / 2 + signal * is_right * (np.arange(size) < 2)
        text = f"The answer is {9 if is_right else own.integers(1, 4)}."
        return Sample(text, "stop", 10, 4, states=states.astype("<f2").tobytes())

    return ScriptedModel(script, **{"layers": 2} | info)


def problems(path, numbers, answer="9"):
    path.write_text("\n".join(json.dumps({"question": f"How many in box {n}?", "answer": answer}) for n in numbers))
    return path


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    file, path = problems(folder / "labelled.jsonl", range(40)), folder / "probe.json"
    return path, probe(file, output=path, model=model(), branches=4, store=folder / "store").to_dict()


def test_a_probe_finds_a_signal_and_helps_on_new_problems(fitted, tmp_path):
    path, report = fitted
    assert report["auroc"]["probe"]["value"] > 0.9
    assert report["votes"][-1]["weighted"]["interval"][0] > 0
    assert report["votes"][-1]["over_logprob"] == report["votes"][-1]["weighted"]  # this model gives none
    fresh = problems(tmp_path / "fresh.jsonl", range(100, 130))
    plain, probed = (evaluate(fresh, model(), branches=4, verifier=v, store=tmp_path / "store") for v in (None, path))
    assert probed.accuracy > plain.accuracy + 0.1
    assert probed.metrics["usage"] == plain.metrics["usage"]


def test_doubted_chains_that_agree_settle_a_probed_vote_live_and_in_replay(fitted, tmp_path):
    fresh, store = problems(tmp_path / "fresh.jsonl", range(100, 110)), tmp_path / "store"
    usual, wary = (
        evaluate(fresh, model(right=0), verifier=fitted[0], policy=policy, store=store) for policy in (None, "scored")
    )
    assert usual.metrics["mean_tokens"] < wary.metrics["mean_tokens"]
    evaluate(fresh, model(right=0), verifier=fitted[0], branches=16, store=store)
    replayed = replay("latest", store=store, shuffles=0).to_dict()
    assert replayed["mean_tokens"] == usual.metrics["mean_tokens"]


def test_a_probe_reads_the_log_probability_too(tmp_path):
    def script(request):
        is_right = np.random.default_rng(request.seed).random() < 0.5
        sure = Confidence(logprob=(-0.2 if is_right else -0.4,))
        states = np.random.default_rng(request.seed + 1).normal(size=WIDTH).astype("<f2").tobytes()
        return Sample(f"The answer is {9 if is_right else 1}.", "stop", 10, 1, confidence=sure, states=states)

    file, path = problems(tmp_path / "labelled.jsonl", range(20)), tmp_path / "probe.json"
    report = probe(file, output=path, model=ScriptedModel(script, layers=1), branches=4, store=tmp_path / "store")
    assert report.votes[0]["logprob"] == report.votes[0]["weighted"]
    with Reasoner(ScriptedModel(script, layers=1), verifier=path, branches=8) as reasoner:
        assert all((branch.score > 0.5) == (branch.value == "9") for branch in reasoner.solve("How many?").branches)


def test_held_out_figures_do_not_flatter_states_that_hold_nothing(tmp_path):
    file = problems(tmp_path / "labelled.jsonl", range(40))
    report = probe(file, output=tmp_path / "probe.json", model=model(0, layers=6), branches=4, store=tmp_path / "store")
    assert report.auroc["probe"]["interval"][0] < 0.55


def test_without_labels_it_learns_from_the_vote(tmp_path):
    file, path = problems(tmp_path / "labelled.jsonl", range(30)), tmp_path / "probe.json"
    settings = {"output": path, "from_vote": True, "branches": 6, "store": tmp_path / "store"}
    assert probe(file, model=model(right=0.6), **settings).auroc["probe"]["value"] > 0.85
    weights, again = json.loads(path.read_text())["weights"], model(right=0.6)
    assert probe(problems(file, range(30), None), model=again, **settings).votes == []
    assert json.loads(path.read_text())["weights"] == weights
    assert not again.requests


@pytest.mark.parametrize(
    ("info", "settings", "message"),
    [
        ({"name": "another"}, {}, "fitted with model scripted, not another"),
        ({}, {"num_fewshot": 2}, "fitted with prompt"),
        ({}, {"draw": "mixed"}, "fitted with prompt"),
        ({"layers": 0}, {}, "local backend"),
    ],
)
def test_it_is_refused_on_another_model_or_prompt(fitted, info, settings, message):
    with pytest.raises(InputError, match=message):
        Reasoner(model(**info), verifier=fitted[0], **settings)


def test_it_is_refused_where_the_question_or_a_plain_draw_changes_the_prompt(tmp_path):
    file, path = problems(tmp_path / "labelled.jsonl", range(20)), tmp_path / "probe.json"
    where = {"output": path, "model": model(), "branches": 4, "store": tmp_path / "store"}
    probe(file, draw="plain", system="Be terse.", **where)
    with pytest.raises(InputError, match="fitted with prompt"):
        Reasoner(model(), verifier=path, draw="plain", system="Answer in verse.")
    probe(file, num_fewshot=2, **where)
    with Reasoner(model(), verifier=path, num_fewshot=2) as reasoner, pytest.raises(BackendError, match="only the"):
        reasoner.solve("How many?", choices=["9", "3", "2", "1"])


@pytest.mark.parametrize("way", [{}, {"strategy": "cascade", "cheap": "scripted", "draw": "cot"}])
def test_it_is_not_scored_on_its_own_problems(fitted, tmp_path, way):
    with pytest.raises(InputError, match="fitted on 2 of these problems"):
        seen = problems(tmp_path / "seen.jsonl", [1, 2, 300])
        evaluate(seen, model(), verifier=fitted[0], store=tmp_path / "store", **way)


def test_it_gives_labels_no_score_since_they_have_another_prompt(fitted):
    with Reasoner(model(), verifier=fitted[0], branches=4) as reasoner:
        answer = reasoner.solve("How many?", output=["9", "1", "2", "3"])
    assert ({branch.score for branch in answer.branches}, "another prompt" in answer.notes[0]) == ({None}, True)


def test_on_a_thinking_model_it_keeps_to_the_chains_that_it_was_fitted_to(tmp_path):
    thinker = partial(model, thinks=True, switches_thinking=True, pauses_thinking=True)
    file, path = problems(tmp_path / "labelled.jsonl", range(20)), tmp_path / "probe.json"
    where = {"output": path, "model": thinker(), "branches": 4, "store": tmp_path / "store"}
    probe(file, draw="no-thinking", **where)
    for way in ({"draw": "no-thinking"}, {"strategy": "ladder", "draw": "cot", "settle_threshold": 0.7}):
        with Reasoner(thinker(right=1, signal=9), verifier=path, **way) as reasoner:
            assert reasoner.solve("How many?").branches[0].score > 0.5
    probe(file, **where)
    for draw, message in (("no-thinking", "thinking True, not False"), ("early-exit", "in pieces")):
        with pytest.raises(InputError, match=message):
            Reasoner(thinker(), verifier=path, draw=draw)
    with pytest.raises(InputError, match="in pieces"):
        probe(file, draw="early-exit", **where)


def test_a_chain_that_ends_at_once_is_left_out_of_the_fit(tmp_path):
    sometimes, usual = model(), model().script
    sometimes.script = lambda request: usual(request) if request.seed % 5 else Sample("", "stop", 10, 1)
    file = problems(tmp_path / "labelled.jsonl", range(40))
    report = probe(file, output=tmp_path / "probe.json", model=sometimes, branches=4, store=tmp_path / "store")
    assert report.auroc["probe"]["value"] > 0.85


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 2}, "version 2"), ({"format": "other"}, "not a probe"), ({"weights": ["x"]}, "damaged")],
)
def test_a_file_that_is_not_its_own_is_refused(fitted, tmp_path, change, message):
    (path := tmp_path / "probe.json").write_text(json.dumps(json.loads(fitted[0].read_text()) | change))
    with pytest.raises(InputError, match=message):
        Reasoner(model(), verifier=path)


def test_too_few_problems_are_refused_before_any_chain_is_drawn(tmp_path):
    with pytest.raises(InputError, match="at least 10"):
        probe(problems(tmp_path / "few.jsonl", range(3)), output=tmp_path / "p.json", model=(unused := model()))
    with pytest.raises(InputError, match="needs 3 or more"):
        probe(problems(tmp_path / "a.jsonl", range(20)), unused, output=tmp_path / "p.json", from_vote=True, branches=2)
    assert not unused.requests


SHIPPED = json.loads((files("forethought.scorers") / "shipped_probe.json").read_text())
SUM = "A jug holds 3 litres. How many jugs fill 27 litres?"


def default_model():
    """It is right two times in five, and then its states lie along the shipped probe's weights."""
    weights = np.array(SHIPPED["weights"][:-1])

    def script(request):
        is_right = np.random.default_rng(request.seed).random() < 0.4
        states = ((2 if is_right else -2) - SHIPPED["bias"]) * weights / (weights @ weights)
        states = states.astype("<f2").tobytes() if request.sampling.layers else b""
        return Sample(f"The answer is {9 if is_right else 7}.", "stop", 10, 150, states=states)

    return ScriptedModel(script, name=DEFAULT_MODEL, layers=24)


def solve(question=SUM, output=None, **settings):
    with Reasoner(default_model(), **{"num_fewshot": 4, "seed": 0} | settings) as reasoner:
        return reasoner.solve(question, output=output)


def test_the_shipped_probe_is_used_unasked_on_its_model_and_prompt(tmp_path):
    rows = (json.dumps({"question": f"{SUM} There are {n} cups.", "answer": "9"}) for n in range(60))
    (file := tmp_path / "sums.jsonl").write_text("\n".join(rows))
    settings, path = {"num_fewshot": 4, "store": tmp_path / "store"}, tmp_path / "calibration.json"
    accuracies = []
    for policy in ("margin", None):
        accuracies.append(evaluate(file, default_model(), policy=policy, **settings).accuracy)
        reliability("latest", store=settings["store"], output=path)
        answer = solve(calibration=path)  # which says whether it was made with the probe
        assert (answer.probability is not None, "verifier" in answer.trace) == (True, policy is None)
    assert accuracies[1] > accuracies[0] + 0.15
    assert solve("How many legs has a cat?", calibration=path).probability is None


@pytest.mark.parametrize("how", [{"temperature": 0.7}, {"policy": "probed:power=2"}, {"max_branches": 4}])
def test_the_shipped_probe_stays_where_a_default_is_restated_or_its_vote_is_tuned(how):
    assert all(branch.score for branch in solve(**how).branches)


def test_the_shipped_probe_has_no_sample_drawn_twice(tmp_path):
    (file := tmp_path / "sums.jsonl").write_text(json.dumps({"question": SUM, "answer": "9"}))
    settings, used = {"num_fewshot": 4, "store": tmp_path / "store"}, default_model()
    sweep(file, model=used, strategies=["vote", "adaptive"], branches=[16], **settings)
    assert len(used.requests) == 16
    unread, again = problems(tmp_path / "unread.jsonl", range(5)), default_model()
    evaluate(unread, default_model(), policy="margin", **settings)
    evaluate(unread, again, **settings)
    assert not again.requests
    assert replay("latest", store=settings["store"]).to_dict()["problems"] == 5


@pytest.mark.parametrize(
    "how", [{"num_fewshot": None}, {"policy": "margin"}, {"strategy": "vote"}, {"branches": 4}, {"temperature": 1.2}]
)
def test_the_shipped_probe_stays_out_of_a_vote_that_it_was_not_measured_on(how):
    assert not any(branch.score for branch in solve(**how).branches)


@pytest.mark.parametrize("asked", [("Who wrote Emma?", None), (SUM, ["7", "9"])])
def test_a_question_that_the_shipped_probe_does_not_suit_is_decided_by_margin(asked):
    for seed in range(5):
        usual, plain = solve(*asked, seed=seed), solve(*asked, seed=seed, policy="margin")
        assert (usual.branches, usual.value, usual.stop_reason) == (plain.branches, plain.value, plain.stop_reason)


def test_the_shipped_probe_passes_over_its_own_problems(monkeypatch):
    monkeypatch.setattr("forethought.scorers.probe.question_id", lambda text: SHIPPED["fitted_on"][0])
    assert "verifier" not in solve().trace
