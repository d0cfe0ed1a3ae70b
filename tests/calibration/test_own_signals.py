"""Signals of the user's own, and what a calibration says of each."""

import random

import pytest

import forethought
from forethought import InputError
from forethought.calibration.fitting import Recipe
from forethought.calibration.join import Joined
from forethought.calibration.study import Calibration, Design
from forethought.model import Prefill
from forethought.policies import Ballot
from forethought.policies.fitted import Subject
from forethought.replays.pools import Recorded
from tests.evaluation.sums import doubler, write_rows, write_sums
from tests.test_examples import Doubting


def peak(question, prefill):
    return max(prefill.entropies)


def top(question, prefill):
    return max(prefill.logits)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.sqlite"


def study(count, **recipe):
    """Success follows the signal `real` alone."""
    rng, problems, notes = random.Random(0), [], []
    for number in range(count):
        signals = {"real": rng.random(), "noise": rng.random()}
        ballots = tuple(Ballot(str(int(rng.random() < signals["real"]))) for _ in range(4))
        problems.append(Recorded(str(number), f"{number}" + "?" * rng.randrange(9), "1", ballots, Prefill(signals, 0)))
    joined = Joined(("made",), (), Subject(), tuple(problems))
    return Calibration(joined, None, Design(recipe=Recipe(**recipe), folds=2), notes.append), " ".join(notes)


def test_the_feature_that_matters_is_the_one_that_adds():
    calibration, notes = study(200)
    added = {row["name"]: row["auroc_added"]["interval"] for row in calibration.to_dict()["features"]}
    assert added["real"][0] > 0.1
    assert added["noise"][0] < 0 < added["noise"][1] < 0.05
    assert "too few" not in notes


def test_only_the_chosen_features_are_fitted_on_and_few_problems_are_said_to_be_few():
    calibration, notes = study(50, features=("noi*",))
    assert list(calibration.fit().success.weights) == ["noise"]
    assert "50 problems are too few to tell the methods apart" in notes
    with pytest.raises(InputError, match="Did you mean 'real'"):
        study(50, features=("reel",))


def test_logits_are_computed_only_for_a_signal_that_reads_them(tmp_path, store):
    sums, model = write_sums(tmp_path / "sums.jsonl", 3), Doubting()
    forethought.evaluate(sums, model, signal=peak, store=store)
    assert {(each.entropies, each.logits) for each in model.prefills} == {(True, False)}
    with pytest.raises(InputError, match="reads logits"):
        forethought.evaluate(sums, doubler(), signal=top, store=store)


def test_several_tasks_are_read_at_once_and_entropies_serve_a_signal_written_later(tmp_path, store):
    first = write_sums(tmp_path / "first.jsonl", 4)
    second = write_rows(tmp_path / "second.jsonl", [(f"And twice {n}?", str(2 * n)) for n in (10, 20)])
    table = forethought.signals(f"{first},{second}", Doubting(), limit=-1, store=store)
    assert sorted(row.task for row in table.results) == ["first"] * 4 + ["second"] * 2
    forethought.sweep([first, second], Doubting(), branches=2, store=store)
    found = forethought.calibrate("first,second", signal=peak, folds=2, store=store)
    assert sorted(row["signals"]["peak"] for row in found.results) == [0.5] * 4 + [1, 2]
    with pytest.raises(InputError, match="logits, which was not recorded"):
        forethought.calibrate("first", signal=top, store=store)


def test_a_detail_that_was_not_asked_for_is_an_error_and_not_an_empty_sum(tmp_path, store):
    def total(prefill):
        return sum(prefill.logits)

    def helped(question, prefill):
        return total(prefill)

    sums = write_sums(tmp_path / "sums.jsonl", 3)
    with pytest.raises(InputError, match=r"test_own_signals.py, line .*reads_logits = True"):
        forethought.signals(sums, Doubting(), signal=helped, store=store)
    helped.reads_logits = True
    table = forethought.signals(sums, Doubting(), signal=helped, store=store)
    assert sorted(row.signals["helped"] for row in table.results) == [0, 1, 2]


def test_signals_from_separate_runs_are_calibrated_together_unless_their_prompt_is_another(tmp_path, store):
    sums = write_sums(tmp_path / "sums.jsonl", 6)
    for signal in (top, peak):
        forethought.signals(sums, Doubting(), signal=signal, store=store)
    vote = forethought.evaluate(sums, Doubting(), branches=2, store=store)
    found = forethought.calibrate(vote.run_id, features="top,peak", folds=2, store=store)
    assert sorted(row["signals"]["top"] for row in found.results) == [0, 0, 1, 1, 2, 2]
    other = forethought.evaluate(sums, Doubting(), branches=2, draw="direct", store=store)
    assert "are not used: the vote has" in forethought.calibrate(other.run_id, folds=2, store=store).notes[0]
