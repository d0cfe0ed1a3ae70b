"""`compare`, and a cascade's replay: what they report is what the strategies do."""

import json
import re
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forethought import BackendError, InputError, backends, compare, evaluate, replay
from forethought.policies import Ballot, More, Poll, Prior
from forethought.policies.escalation import SecondOpinion
from tests.evaluation.test_commands import json_of, text_of
from tests.strategies.test_thinking_ladder import thinker
from tests.support import SHARED_DATA, ScriptedModel, needs_shared_data

PRICES = {"input_price": 10, "output_price": 30, "cheap_input_price": 1, "cheap_output_price": 3}


def scripted(name):
    """Only "large" is right on the hard problems, where the other's programs and chains differ."""

    def script(request):
        asked = request.prompt.messages[-1].content
        hard = name != "large" and "hard" in asked
        return f"def solution():\n    return {4 + hard}" if "Python" in asked else f"The answer is {4 + 2 * hard}."

    return ScriptedModel(script, name=name, identity={"backend": name})


@pytest.fixture(autouse=True)
def _problems(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FORETHOUGHT_STORE", str(tmp_path / "store.sqlite"))
    monkeypatch.setattr(backends, "open_model", lambda settings: scripted(settings.model))
    rows = [f"What is {'a hard ' * (n == 0)}2 + 2 on day {n}?,4\n" for n in range(4)]
    Path("sums.csv").write_text("question,answer\n" + "".join(rows))


def write_pool(name, *lines):
    Path(name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return name


def test_every_way_is_shown_and_the_cheapest_sound_one_is_recommended():
    found = compare("sums.csv", thinker(), cheap="small", **PRICES)
    one, never, early, ladder, cascade = found.rows
    assert [row.name for row in found.rows] == ["one call", "never thinking", "early exit", "ladder", "cascade"]
    assert (early.accuracy, early.generated_tokens) == (1, 512 + 4 * 3)
    assert (ladder.rungs, cascade.rungs) == ({"thinking": 0.25, "quick": 0.75}, {"main": 0.25, "cheap": 0.75})
    assert cascade.main_tokens == one.main_tokens / 4
    assert one.money == pytest.approx((10 * one.prompt_tokens + 30 * one.generated_tokens) / 1e6)
    assert (found.recommended, found.recommended.flags, found.cost) == (never, "--strategy no-thinking", "money")
    assert "cannot rule out a loss" in found.notes[0]
    again = compare("sums.csv", stored := thinker(), cheap="small", **PRICES)
    assert not stored.requests
    assert [row.latency for row in again.rows] == [row.latency for row in found.rows]
    assert all(row.latency for row in found.rows)


def test_early_exit_is_left_out_under_a_budget_that_it_cannot_keep():
    found = compare("sums.csv", thinker(), question_tokens=3000)
    assert [row.name for row in found.rows] == ["one call", "never thinking", "ladder"]


def test_a_way_that_loses_accuracy_is_not_recommended():
    flags = ["compare", "sums.csv", "--model", "large", "--cheap", "small"]
    verdict = r"Deploy: --strategy cascade --cheap small  \(25% of what the main model generates.* \d{3,}% of all the"
    assert re.search(verdict, text_of(*flags))
    found = json_of(*flags, "--settle-threshold", "0.7")
    assert [(row["name"], row["difference"]) for row in found["rows"]] == [("one call", 0), ("cascade", -0.25)]
    assert found["recommended"]["flags"] == "--strategy cot"


def test_the_flags_to_deploy_are_all_that_set_a_way_apart_and_a_failing_rung_is_named(monkeypatch):
    Path("v.py").write_text("def f(question, reply):\n    return True\n")
    down = ScriptedModel(lambda request: BackendError("Down."), name="small")
    monkeypatch.setattr(backends, "open_model", lambda settings: down)
    found = compare("sums.csv", scripted("large"), cheap="small", verifier="v.py:f")
    assert [row.settings.get("verifier") for row in found.rows] == [None, "v.py:f"]
    assert "A rung of cascade failed on 4 problems" in found.notes[0]


def test_a_dry_run_of_a_cascade_prices_each_model_and_learns_from_a_pilot():
    rows = [f"What is {'a hard ' * (n % 2)}2 + 2 on day {n}?,4\n" for n in range(8)]
    Path("sums.csv").write_text("question,answer\n" + "".join(rows))
    run = partial(evaluate, "sums.csv", "large", strategy="cascade", cheap="small", **PRICES)
    blind = run(dry_run=True).estimate
    assert (blind["most"]["samples"], "main rung is assumed to get 40%" in blind["basis"][1]) == (8 * (4 + 1), True)
    run(limit=4)
    expected, rest = run(dry_run=True).estimate["expected"], run()
    assert (expected["samples"], expected["generated_tokens"]) == (4 * 2 + 2, rest.spent.generated_tokens)
    assert expected["money"] == pytest.approx(rest.metrics["money"]["own"] / 2, rel=0.05)
    assert evaluate("sums.csv", thinker(), strategy="ladder", dry_run=True).estimate["expected"]["samples"] > 16


def test_a_replay_says_when_the_cheap_model_wrote_no_programs_and_keeps_its_intervals_wide():
    line = {"id": "a", "gold": "1", "answers": ["1", None] * 3, "kinds": ["cot", "pal"] * 3}
    pool = write_pool("pool.jsonl", line, line | {"id": "b"})
    found = replay(pool, escalate_to=pool)
    assert (found.escalated_share, found.escalated_interval[0] < 0.5) == (1, True)
    assert "--draw cot" in found.notes[0]
    assert replay(pool, escalate_to=pool, draw="cot").escalated_share == 0


def test_a_replay_of_two_runs_is_the_live_cascade_and_calibrates_it():
    small = evaluate("sums.csv", "small", strategy="vote", draw="mixed", branches=4).run_id
    large = evaluate("sums.csv", "large", strategy="cot").run_id
    found = json_of("replay", small, "--escalate-to", large, "--output", "c.json")
    assert (found["accuracy"], found["escalated_share"]) == (1, 0.25)
    assert "25.0%" in text_of("replay", small, "--escalate-to", large)
    for target, accuracy in (({"target_accuracy": 0.9}, 1), ({"max_escalated": 0.1}, 0.75)):
        live = evaluate("sums.csv", "large", strategy="cascade", cheap="small", cascade_calibration="c.json", **target)
        assert (live.accuracy, live.spent.generated_tokens) == (accuracy, 0)


def test_pools_are_joined_by_id_whatever_their_order():
    unsure, sure = {"gold": "1", "answers": ["2", "3", "5"]}, {"gold": "1", "answers": ["1"] * 3}
    cheap = write_pool("cheap.jsonl", unsure | {"id": "a"}, sure | {"id": "b"}, sure | {"id": "alone"})
    large = write_pool("large.jsonl", {"id": "b", "gold": "1", "answers": ["9"]}, sure | {"id": "a"})
    found = replay(cheap, escalate_to=large)
    assert (found.problems, found.accuracy, found.escalated_share, found.versus_large.accuracy) == (2, 1, 0.5, 0.5)
    assert "1 of 3 problems are left out" in found.notes[0]
    asked = write_pool("asked.jsonl", sure | {"id": "a", "question": "This?"})
    for lines, message in (
        ([sure | {"id": "z"}], "no problem in common"),
        ([sure | {"id": "a"}] * 2, "an id twice"),
        ([sure | {"id": "a", "question": "That?"}], "is one question in"),
    ):
        with pytest.raises(InputError, match=message):
            replay(asked, escalate_to=write_pool("other.jsonl", *lines))


def test_a_pools_interim_answers_are_replayed_with_their_cost():
    probes = ["9"] * 4 + ["7"] * 4  # the first is a guess, however long it holds
    pool = write_pool("pool.jsonl", {"gold": "7", "answers": ["8"], "tokens": [5000], "probes": [probes]})
    found = replay(pool, exit_patience=1000, branches=1)
    assert (found.accuracy, found.mean_tokens) == (1, 3500 + 7 * 16)


@given(st.lists(st.sampled_from(["1", "2", None]), min_size=12), st.floats(0.51, 0.999), st.booleans())
def test_only_a_strict_majority_stands_and_from_the_usual_threshold_only_unanimity(values, threshold, mixed):
    policy, poll = SecondOpinion.over(["cot", "pal"][: 1 + mixed], threshold), Poll(Prior(), {})
    while isinstance(step := policy.step(poll), More):
        for number in range(len(poll.ballots), len(poll.ballots) + step.count):
            poll.add(Ballot(values[number], policy.kinds[number % len(policy.kinds)]))
    if policy.is_sure(step.reason) and threshold >= 0.8:
        assert poll.votes[poll.leader] > len(poll.ballots) / 2
        assert threshold < 0.95 or poll.votes[poll.leader] == len(poll.ballots)


@needs_shared_data
def test_the_recorded_cascade_keeps_the_large_models_accuracy():
    cheap, large = (SHARED_DATA / "recorded" / "cascade" / f"date__gpt-{n}.jsonl.gz" for n in ("3.5-turbo", "4"))
    found = replay(cheap, escalate_to=large, shuffles=4)
    assert found.versus_large.difference >= -0.015
    assert found.escalated_share <= 0.45
