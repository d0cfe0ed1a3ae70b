"""Allocators fitted to simulated problems, whose true success rates are known."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.calibration_truth import simulate
from forethought import InputError
from forethought.calibration import learners
from forethought.calibration.fitting import METHODS, Recipe, fit
from forethought.calibration.join import Joined
from forethought.calibration.study import Calibration, Design
from forethought.model import Prefill
from forethought.policies.allocation import load_allocator
from forethought.policies.ballots import Ballot
from forethought.policies.features import of_question
from forethought.policies.fitted import Subject

TRAINING, _ = simulate(300, 1)
UNSEEN, TRUTH = simulate(300, 2)


def priors(allocator, problems=UNSEEN):
    return [allocator.prior(problem.question, problem.prefill) for problem in problems]


def study_of(problems, test=None, notes=None, **plan):
    training, test = (part and Joined(("pool",), (), Subject(), tuple(part)) for part in (problems, test))
    study = Calibration(training, test, Design(**plan), ([] if notes is None else notes).append).to_dict()
    return study | {"rows": {row["name"]: row for row in json.loads(json.dumps(study, allow_nan=False))["allocators"]}}


@pytest.mark.parametrize("method", METHODS[2:])
def test_each_method_nears_the_truth_and_survives_its_file(method, tmp_path):
    fitted = fit(TRAINING, method)
    chances = np.array([prior.success for prior in priors(fitted)])
    assert np.mean((chances - TRUTH) ** 2) < 0.55 * TRUTH.var()
    (tmp_path / "a.json").write_text(fitted.model_dump_json())
    assert priors(load_allocator(tmp_path / "a.json")) == priors(fitted)
    counts = np.minimum([prior.branches for prior in priors(fitted)], 16)
    assert counts[TRUTH > 0.85].mean() < counts[TRUTH < 0.4].mean() - 2


def test_our_trees_predict_what_the_library_does(monkeypatch):
    models, build = [], learners.GradientBoostingRegressor
    monkeypatch.setattr(learners, "GradientBoostingRegressor", lambda **k: models.append(build(**k)) or models[0])
    columns = np.random.default_rng(0).normal(size=(400, 2)).round(1)
    targets = columns[:, 0] - columns[:, 1] ** 2
    trees = learners.trees(columns, "xy", targets, chances=False)
    expected = targets.mean() + models[0].predict(columns)
    assert [trees.total({"x": x, "y": y}) for x, y in columns] == pytest.approx(expected)


def test_trust_is_calibrated_on_new_problems_and_absent_where_it_was_not_fitted():
    fitted = fit(TRAINING, "linear")
    rows = [
        (fitted.appraise(ballot, prior).trust, ballot.value == problem.gold)
        for problem, prior in zip(UNSEEN, priors(fitted), strict=True)
        for ballot in problem.ballots
    ]
    trust, right = np.array(rows).T
    for low in (0, 0.25, 0.5, 0.75):
        band = (trust >= low) & (trust < low + 0.25)
        assert right[band].mean() == pytest.approx(trust[band].mean(), abs=0.06)
    for unknown in (Ballot("0", "pal", 9, -0.5), Ballot("0", "cot", 9, None)):
        assert fitted.appraise(unknown, priors(fitted)[0]) == unknown


def test_a_vote_is_weighed_against_its_own_questions_votes():
    """Hard questions have long chains, yet within each the longer are right. Programs are mostly wrong."""
    rng, problems = np.random.default_rng(0), []
    for number, problem in enumerate(TRAINING[:100]):
        usual, rate = (400, 0.2) if number % 2 else (50, 0.8)
        chains = [
            Ballot("0" if right else "1", "cot", int(usual * rng.uniform(1, 1.5) * 1.2**right))
            for right in rng.random(8) < rate
        ]
        programs = [Ballot("0" if rng.random() < rate / 4 else "1", "pal") for _ in range(4)]
        problems.append(replace(problem, gold="0", ballots=(*chains, *programs)))
    fitted = fit(problems, "constant")
    short, long, program = (
        fitted.appraise(ballot, priors(fitted)[0])
        for ballot in (Ballot("7", "cot", 100), Ballot("7", "cot", 150), Ballot("7", "pal"))
    )
    assert long.trust < short.trust
    assert long.weight > short.weight > program.weight
    assert fit(problems[:10], "constant").appraise(Ballot("7", "cot", 100), priors(fitted)[0]).weight is None


def test_a_pool_without_its_questions_gives_their_length_or_is_told_that_the_control_is_empty():
    bare = [replace(p, question="") for p in TRAINING[:40]]
    measured = [
        replace(p, question="", prefill=replace(p.prefill, signals=of_question(p.question, p.prefill)))
        for p in TRAINING[:40]
    ]
    assert fit(measured, "length").success == fit(TRAINING[:40], "length").success
    for problems, told in ((bare, True), (measured, False)):
        study_of(problems, notes=(notes := []))
        assert any("only a constant" in note for note in notes) == told


def test_the_ablation_finds_signals_that_are_there():
    study = study_of(TRAINING, folds=3)
    assert [row["name"] for row in study["signals"]] == ["good", "log_length", "noise"]
    assert study["rows"]["constant"]["auroc"]["value"] == pytest.approx(0.5)
    for method in METHODS[2:]:
        assert study["rows"][method]["auroc_over_length"]["interval"][0] > 0


def test_a_budget_is_kept_and_goes_where_votes_help():
    counts = np.array([prior.branches for prior in priors(fit(TRAINING, "linear", Recipe(mean_branches=4)))])
    assert 3.3 < counts.mean() < 4.5
    assert counts[TRUTH > 0.9].mean() < counts[(TRUTH > 0.3) & (TRUTH < 0.6)].mean()


def test_the_ablation_finds_none_in_noise_that_could_be_learnt_by_heart():
    rng = np.random.default_rng(0)
    noise = [Prefill(dict(zip("abcdefgh", rng.random(8), strict=True)), 0, hidden=[*rng.random(200)]) for _ in TRAINING]
    problems = [replace(p, question=f"{n:04}", prefill=noise[n]) for n, p in enumerate(TRAINING[:120])]
    for row in study_of(problems)["rows"].values():
        assert row["auroc"]["interval"][0] <= 0.5 + 1e-9


def test_a_transfer_leaves_out_what_was_fitted_on_and_shows_a_signal_that_fails():
    notes = []
    study = study_of(TRAINING[:100], [*simulate(150, 3, informative=False)[0], *TRAINING[:7]], notes)
    assert (study["problems"], study["folds"]) == (150, None)
    assert notes[0] == "7 problems were fitted on, and are left out of the figures."
    assert study["rows"]["single"]["brier"]["value"] > study["rows"]["constant"]["brier"]["value"]
    with pytest.raises(InputError, match="were fitted on"):
        study_of(TRAINING, others={"mine": fit(TRAINING, "constant")})


@pytest.mark.parametrize("values", ["0000", "1111", "0101"])
def test_five_problems_give_a_table_without_intervals(values):
    problems = [replace(p, ballots=tuple(map(Ballot, values))) for p in TRAINING[:4]]
    for last in (TRAINING[4], replace(TRAINING[4], ballots=problems[0].ballots)):
        assert all(row["auroc"]["interval"] is None for row in study_of([*problems, last])["rows"].values())


def test_votes_are_scored_where_there_are_enough_samples():
    study = study_of([*TRAINING[:30], *(replace(p, ballots=p.ballots[:1]) for p in TRAINING[30:60])])
    assert (study["problems"], study["voted_problems"], study["branches"]) == (60, 30, 16)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: pickle.dumps(json.loads(text)), "not valid JSON"),
        (lambda text: text[:50].encode(), "not valid JSON"),
        (lambda text: b"[" * 100_000, "not valid JSON"),
        (lambda text: b"[]", "not an allocator"),
        (lambda text: text.replace('"format_version":1', '"format_version":2').encode(), "has version 2"),
        (lambda text: text.replace('"risk":0.2', '"risk":NaN').encode(), "damaged at branches"),
    ],
)
def test_a_file_that_is_no_allocator_is_refused(change, message, tmp_path):
    (tmp_path / "a.json").write_bytes(change(fit(TRAINING[:9], "constant").model_dump_json()))
    with pytest.raises(InputError, match=message):
        load_allocator(tmp_path / "a.json")


@pytest.mark.parametrize(("method", "message"), [("single", "the signal good"), ("probe", "hidden state of 24")])
def test_an_allocator_says_what_it_is_missing(method, message):
    with pytest.raises(InputError, match=message):
        fit(TRAINING[:100], method).prior("q", Prefill({}, 0))
