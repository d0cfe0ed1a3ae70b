import json
import random

import pytest

from forethought import Reasoner, evaluate
from forethought.calibration.reliability import reliability
from forethought.errors import InputError
from forethought.policies.guarantee import Accepted, certify
from tests.support import ScriptedModel


def answer_to(question, seed):
    """Half of the questions are easy. On the others the model is seldom right, and has a favourite mistake."""
    easy, luck = random.Random(question).random() < 0.5, random.Random(seed)
    return 9 if luck.random() < (0.97 if easy else 0.15) else luck.choice([1, 1, 2, 3, 4, 5, 6])


def model(**info):
    def script(request):
        value = answer_to(request.prompt.messages[-1].content, request.seed)
        return f"{value}" if request.prompt.labels else f"The answer is {value}."

    return ScriptedModel(script, **info)


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    path = tmp_path_factory.mktemp("pool") / "pool.jsonl"
    answers = ([str(answer_to(f"{n}", f"{n}.{i}")) for i in range(4)] for n in range(400))
    about = {"gold": "9", "model": "scripted", "format_version": 1}
    path.write_text("\n".join(json.dumps({"id": f"{n}", "answers": own} | about) for n, own in enumerate(answers)))
    return path


@pytest.fixture(scope="module")
def calibrated(pool):
    path = pool.with_name("calibration.json")
    return path, reliability(pool, output=path, error_rate=0.1).to_dict()


def test_the_probability_is_calibrated_where_agreement_is_not(calibrated):
    report = calibrated[1]
    assert report["probability"]["ece"] < 0.05 < 0.1 < report["agreement"]["ece"]
    assert 0.35 < report["guarantee"]["coverage"] < 0.65


def test_an_unsure_answer_is_withheld_and_coverage_is_reported(calibrated, tmp_path):
    rows = (json.dumps({"question": f"How many in box {n}?", "answer": "9"}) for n in range(40))
    (file := tmp_path / "problems.jsonl").write_text("\n".join(rows))
    run = evaluate(file, model(), branches=4, calibration=calibrated[0], error_rate=0.1, store=tmp_path / "store")
    threshold, results = calibrated[1]["guarantee"]["threshold"], list(run.results())
    withheld = [each for each in results if each["our_answer"] is None]
    assert withheld == [each for each in results if each["probability"] < threshold]
    assert all(
        each["withheld"] and "Abstained" in each["no_answer_reason"] and not each["correct"] for each in withheld
    )
    assert 0 < run.metrics["abstention"]["coverage"] == pytest.approx(1 - len(withheld) / 40)
    assert withheld


def test_free_text_has_no_probability_and_so_is_withheld_under_an_error_rate(calibrated):
    for rate in (None, 0.1):
        with Reasoner(model(), branches=4, calibration=calibrated[0], error_rate=rate) as reasoner:
            answer = reasoner.solve("Write a poem.", output="prose")
        assert (answer.probability, answer.value is None) == (None, bool(rate))


@pytest.mark.parametrize(
    "way", [{"max_branches": 4, "settle_threshold": 0.9}, {"branches": 2, "policy": "best-of-n"}, {"temperature": 0}]
)
def test_a_run_calibrates_the_way_that_it_voted(way, tmp_path):
    settings = {"verifier": lambda question, reply: 0.7 if "9" in reply else 0.4, **way}
    store, path = tmp_path / "store", fitted_on_a_run(tmp_path, **settings)
    reliability("latest", store=store, plot=tmp_path / "plot.svg")
    assert "Answers that are right" in (tmp_path / "plot.svg").read_text()
    with Reasoner(model(), calibration=path, **settings) as reasoner:
        assert 0 < reasoner.solve("How many?").to_dict()["probability"] < 1
    with pytest.raises(InputError, match=r"stopped drawing sooner|Record more"):
        reliability("latest", store=store, branches=16)


@pytest.mark.parametrize(
    ("info", "settings", "message"),
    [
        ({"name": "another"}, {"branches": 4}, "model scripted, not another"),
        ({}, {"branches": 2}, r"most=4.*, not .*most=2"),
        ({}, {}, "not the policy margin"),
        ({}, {"branches": 4, "error_rate": 0.001}, "at least 2,302 held-out answers"),
        ({}, {"calibration": None, "error_rate": 0.05}, "needs a calibration"),
    ],
)
def test_a_calibration_is_refused_where_it_does_not_hold(calibrated, info, settings, message):
    with pytest.raises(InputError, match=message):
        Reasoner(model(**info), **{"calibration": calibrated[0]} | settings)


def fitted_on_a_run(tmp_path, **settings):
    rows = (json.dumps({"question": f"How many in box {n}?", "answer": "9"}) for n in range(45))
    (file := tmp_path / "problems.jsonl").write_text("\n".join(rows))
    evaluate(file, model(), store=tmp_path / "store", **settings)
    reliability("latest", store=tmp_path / "store", output=(path := tmp_path / "calibration.json"))
    return path


@pytest.mark.parametrize("forcing", [{"thinking_tokens": 0}, {"force_answer": True}])
def test_a_calibration_is_refused_where_branches_are_made_to_answer_sooner(forcing, tmp_path):
    with pytest.raises(InputError, match=f"fitted with {next(iter(forcing))}"):
        Reasoner(model(thinks=True), branches=2, calibration=fitted_on_a_run(tmp_path, branches=2), **forcing)


@pytest.mark.parametrize("of_labels", [False, True])
def test_a_calibration_holds_for_labels_or_for_chains_as_it_was_fitted(of_labels, tmp_path):
    labels = [f"{n}" for n in range(1, 10)]
    path = fitted_on_a_run(tmp_path, branches=2, **{"labels": labels} if of_labels else {})
    with Reasoner(model(), branches=2, calibration=path) as reasoner:
        chances = [reasoner.solve("How many?", output=output).probability for output in (None, labels)]
    assert [chance is not None for chance in chances] == [not of_labels, of_labels]


def test_a_run_of_chains_and_programs_is_calibrated_whole(tmp_path):
    with Reasoner(
        model(), draw="mixed", branches=2, calibration=fitted_on_a_run(tmp_path, draw="mixed", branches=2)
    ) as own:
        assert own.solve("How many?").probability is not None


def test_too_few_examples_are_told_how_many_are_needed():
    sure = [(0.99, True)]
    assert certify(sure, sure * 45, 0.05, 0.9).answered == 45
    assert certify(sure, [(0.9, True), *sure * 44], 0.05, 0.9).answered == 45
    with pytest.raises(InputError, match="calibrate on 40 labelled problems"):
        certify(sure, sure, 0.3, 0.9)
    with pytest.raises(InputError, match="at least 45 held-out answers"):
        certify(sure, sure * 44, 0.05, 0.9)
    with pytest.raises(InputError, match=r"about \d+ labelled problems are needed"):
        certify(sure, sure * 58 + [(0.99, False)] * 2, 0.05, 0.9)


def test_the_p_value_is_the_binomial_tail():
    assert Accepted(0, 10, 1).p_value(0.2) == pytest.approx(0.8**10 + 10 * 0.2 * 0.8**9)


@pytest.mark.parametrize("slope", [0.3, 0.6])
def test_the_error_rate_holds_as_often_as_is_promised(slope):
    """At probability p the error rate is slope × (1 - p), so from a threshold t up it is slope × (1 - t) / 2."""
    luck, trials, certified, broken = random.Random(0), 200, 0, 0
    for _ in range(trials):
        tuning, held_out = ([(p := luck.random(), luck.random() > slope * (1 - p)) for _ in range(200)] for _ in "ab")
        try:
            threshold = certify(tuning, held_out, 0.12, 0.9).threshold
        except InputError:
            continue
        certified += 1
        broken += slope * (1 - threshold) / 2 > 0.12
    assert certified > trials / 5
    assert broken <= 0.1 * trials
