import asyncio
import json
import math
import time
from contextlib import closing
from itertools import cycle

import pytest
from typer.testing import CliRunner

from forethought import Reasoner, evaluate
from forethought.cli import app
from forethought.errors import BackendError, ForethoughtError, InputError
from forethought.model import Sample, TokenLogprob
from forethought.policies import Ballot, Fixed, More, Poll, Prior
from forethought.policies.scored import BestOfN, Scored, Weighted
from forethought.replays.pools import read_pool
from forethought.replays.replay import prepare, replay
from tests.backends.faulty_server import FaultyServer
from tests.support import SHARED_DATA, ScriptedModel, needs_shared_data


def saying(*answers):
    replies = cycle(answers)
    return ScriptedModel(lambda _: f"The answer is {next(replies)}.")


def solve(model, question="How many?", **settings):
    with Reasoner(model, **settings) as reasoner:
        return reasoner.solve(question)


def is_nine(question, reply):
    return "9" in reply


async def likes_nine(question, reply):
    await asyncio.sleep(0)
    return 0.9 if "9" in reply else 0.1


FAULTS = [lambda: 1 / 0, lambda: "yes", lambda: None, lambda: 2, lambda: math.nan, lambda: 10**400, exit, pytest.fail]


@pytest.fixture
def problems(tmp_path):
    path = tmp_path / "problems.jsonl"
    path.write_text("".join(json.dumps({"question": f"How many in box {n}?", "answer": "9"}) + "\n" for n in range(12)))
    return path


@pytest.mark.parametrize("verifier", [is_nine, likes_nine])
@pytest.mark.parametrize("how", [{}, {"strategy": "vote"}, {"branches": 8, "policy": "best-of-n"}])
def test_a_right_minority_wins(verifier, how):
    answer = solve(saying(7, 7, 7, 7, 9, 7, 7, 7), verifier=verifier, **how)
    assert answer.value == "9"
    assert answer.confidence <= 0.2
    assert answer.probability is None
    assert answer.trace["verifier"]["scored"] == answer.num_branches


def test_a_sure_verdict_ends_the_sampling():
    answer = solve(saying(9), verifier=is_nine)
    assert (answer.num_branches, answer.stop_reason) == (1, "verified")


def test_a_sure_verdict_on_an_answer_that_is_behind_verifies_nothing():
    ballots = [Ballot("7", "cot", 9, score=0.94)] * 2 + [Ballot("9", "cot", 9, score=0.95)]
    policy, poll = Scored(most=8), Poll(Prior(), {}, most=8)
    for ballot in ballots:
        poll.add(ballot, policy.weigh(ballot))
    assert (poll.leader, type(policy.step(poll))) == ("7", More)


def test_where_every_reply_is_rejected_all_are_drawn_and_the_commonest_wins():
    answer = solve(saying(8, 7, 7), verifier=is_nine, max_branches=9)
    assert (answer.value, answer.num_branches) == ("7", 9)


@pytest.mark.parametrize("chance", [0.3, 0.5, 0.8])
def test_a_verifier_that_tells_nothing_leaves_the_vote_to_decide(chance):
    answer = solve(saying(8, 7, 7, 7, 7), verifier=lambda question, reply: chance)
    assert (answer.value, answer.stop_reason) == ("7", "settled")


@pytest.mark.parametrize(("power", "winner"), [(1, "7"), (2, "9")])
def test_the_power_sets_how_far_scores_outweigh_the_count(power, winner):
    settings = {"branches": 4, "policy": f"weighted:power={power}"}
    assert solve(saying(7, 7, 7, 9), verifier=lambda _, reply: 0.7 if "9" in reply else 0.5, **settings).value == winner


def test_the_reasoning_is_that_of_the_best_scored_branch():
    model = ScriptedModel(["Guess. The answer is 9.", "Count. The answer is 9."])
    answer = solve(model, branches=2, verifier=lambda question, reply: 0.8 if "Count" in reply else 0.6)
    assert answer.reasoning.startswith("Count")


def test_free_text_is_chosen_by_the_verifier():
    model = ScriptedModel(["A long poem about nothing.", "A poem about 9 cats.", "Another poem."])
    with Reasoner(model, verifier=is_nine) as reasoner:
        assert "9 cats" in reasoner.solve("Write a poem.", output="prose").value


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_costs_that_branch_its_score_and_is_told_once(fault, caplog):
    with Reasoner(saying(7, 9), branches=4, verifier=lambda _, reply: "9" in reply or fault()) as reasoner:
        answers = [reasoner.solve(question) for question in ("How many?", "And now?")]
    assert [branch.score for branch in answers[0].branches] == [None, 1, None, 1]
    assert answers[0].trace["verifier"]["failed"] == 2
    assert len(caplog.records) == 1
    assert "test_verifier.py, line" in caplog.text or fault is exit


def test_a_task_that_is_cancelled_within_a_verifier_costs_only_that_score():
    async def check(question, reply):
        if "7" in reply:
            raise asyncio.CancelledError
        return True

    assert [branch.score for branch in solve(saying(7, 9), branches=2, verifier=check).branches] == [None, 1]


def test_a_verifier_that_hangs_is_given_up_on(monkeypatch):
    monkeypatch.setenv("FORETHOUGHT_CODE_TIMEOUT", "1")
    answer = solve(saying(7, 9), branches=2, verifier=lambda _, reply: "9" in reply or time.sleep(60))
    assert [branch.score for branch in answer.branches] == [None, 1]


def test_a_verifier_that_always_fails_stops_the_work_and_says_why(problems, tmp_path):
    def broken(question, reply):
        raise KeyError("gold")

    with pytest.raises(BackendError, match=r"No reply could be scored.*KeyError"):
        solve(model := saying(1, 2, 3, 4), verifier=broken)
    assert len(model.requests) == 7
    for limit in (1, 12):
        with pytest.raises(ForethoughtError, match="KeyError"):
            evaluate(problems, model=saying(9), limit=limit, verifier=broken, store=tmp_path / "store")
    with (
        Reasoner(model := saying(9), branches=2, verifier=broken) as reasoner,
        pytest.raises(BackendError, match="Key"),
    ):
        reasoner.solve_all([f"How many in box {n}?" for n in range(200)], progress=False)
    assert len(model.requests) < 200


def test_a_first_question_that_cannot_be_scored_keeps_its_answer_in_a_batch(problems, tmp_path):
    settings = {"branches": 2, "verifier": lambda question, reply: "box 0" not in question or None}
    for _ in ("drawn", "replayed"):
        metrics = evaluate(problems, model=saying(9), limit=3, store=tmp_path / "store", **settings).metrics
        assert (metrics["correct"], metrics["verifier"]["scored"], metrics["verifier"]["failed"]) == (3, 4, 2)
    with Reasoner(saying(9), **settings) as reasoner:
        assert [each.value for each in reasoner.solve_all(["In box 0?", "In box 1?"], progress=False)] == ["9", "9"]


def test_a_right_minority_of_a_trees_finished_paths_wins():
    def check(question, steps):
        return 0.9 if "9" in steps else 0.2

    check.stepwise = True
    steps = cycle(["One way: the answer is 7.\n", "Another: the answer is 7.\n", "The answer is 9.\n"])
    answer = solve(ScriptedModel(lambda _: next(steps)), strategy="tree", beam=3, proposals=3, verifier=check)
    assert (answer.distribution, answer.winner.score) == ({"9": 1, "7": 2}, 0.9)


def test_what_a_verifier_prints_stays_out_of_the_json(tmp_path):
    (code := tmp_path / "check.py").write_text("def f(question, reply):\n    print('checking')\n    return True\n")
    with closing(FaultyServer(None, lambda body, index: iter(["The answer is 9."]))) as server:
        flags = ["--model", "m", "--base-url", server.url, "--verifier", f"{code}:f", "--json"]
        result = CliRunner().invoke(app, ["solve", "How many?", *flags])
    assert json.loads(result.stdout)["verifier"]["scored"] == result.stderr.count("checking") == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"verifier": "jugde"}, "Unknown verifier"),
        ({"verifier": lambda reply: True}, "is given"),
        ({"verifier": "absent.py:f"}, "Cannot read"),
        ({"verifier": "absent.json"}, "Cannot read"),
        ({"policy": "best-of-n"}, "--verifier"),
    ],
)
def test_what_cannot_work_is_refused_before_a_token_is_spent(settings, message):
    with pytest.raises(InputError, match=message):
        Reasoner(saying(9), **settings)


def test_scores_are_stored_until_the_code_changes(problems, tmp_path):
    code, calls = tmp_path / "check.py", tmp_path / "calls"
    source = f"def f(question, reply):\n    open({str(calls)!r}, 'a').write('.')\n    return '9' in reply\n"

    def run():
        evaluate(problems, model=saying(7, 9), limit=2, branches=2, verifier=f"{code}:f", store=tmp_path / "store")
        return len(calls.read_text())

    code.write_text(source)
    assert (run(), run()) == (4, 4)
    code.write_text(source.replace("'9'", "'7'"))
    assert run() == 8


def test_an_exported_pool_replays_the_run(problems, tmp_path):
    pool, store = tmp_path / "pool.jsonl", tmp_path / "store"
    evaluate(problems, model=saying(7, 7, 7, 9), branches=4, verifier=likes_nine, store=store, output=pool)
    recorded = read_pool(pool)
    assert recorded.verifier_id == read_pool("latest", store).verifier_id is not None
    cases = prepare(recorded.problems, shuffles=0)
    policies = Fixed(most=4), Weighted(most=4), BestOfN(most=4), Scored(most=4)
    assert [replay(cases, policy)["correct"].mean() for policy in policies] == [0, 1, 1, 1]


@needs_shared_data
def test_best_of_n_on_recorded_rewards_gives_the_published_figures():
    path = SHARED_DATA / "recorded/solutions/math_cot_100.jsonl.gz"
    cases = prepare(read_pool(path).problems, shuffles=0)
    assert [replay(cases, policy)["correct"].sum() for policy in (Fixed(most=8), BestOfN(most=8))] == [93, 94]


def judging(*answers, sure=None):
    """A model that writes these answers in turn, and says Yes of a 9."""
    replies = cycle(answers)

    def script(request):
        asked = request.prompt.messages[-1].content
        if "Yes or No" not in asked:
            return f"The answer is {next(replies)}."
        said, other = ("Yes", "No") if "is 9" in asked else ("No", "Yes")
        top = ((said, math.log(sure)), (other, math.log(1 - sure) if sure < 1 else -9999)) if sure else ()
        return Sample(said, "stop", 30, 1, logprobs=(TokenLogprob(said, top[0][1], top),) if sure else ())

    return ScriptedModel(script, caches_prompts=False)


@pytest.mark.parametrize(("sure", "scores"), [(None, [0.1, 0.1, 0.9]), (0.99, [0.01, 0.01, 0.99]), (1, [0, 0, 1])])
def test_a_judge_gives_its_chance_of_yes_and_its_tokens_are_counted(sure, scores):
    answer = solve(judging(7, 7, 9, sure=sure), branches=3, verifier="judge")
    assert answer.value == "9"
    assert [branch.score for branch in answer.branches] == pytest.approx(scores, abs=1e-9)
    assert answer.trace["verifier"]["usage"]["prompt_tokens"] == 3 * 30
    assert answer.usage.generated_tokens == 3 * 4 + 3


def test_another_model_as_the_judge_is_paid_at_its_own_prices(tmp_path):
    (file := tmp_path / "sums.csv").write_text("question,answer\nWhat is 3 + 4?,7\n")
    with closing(
        FaultyServer(script=lambda body, _: ["Yes" if body["model"] == "b" else "The answer is 7."])
    ) as server:
        own = {"base_url": server.url, "strategy": "cot", "verifier": "judge:b", "input_price": 0, "output_price": 0}
        with pytest.raises(InputError, match=r"b has none.* judge_"):
            evaluate(file, "a", max_cost=1, **own)
        run = evaluate(file, "a", max_cost=1, judge_input_price=0, judge_output_price=1000, **own)
    judged = next(part for part in run.metrics["by_model"] if part["model"] == "b")
    assert 0 < run.metrics["money"]["own"] == pytest.approx(judged["usage"]["generated_tokens"] / 1000)


def test_a_judge_spends_from_the_questions_budget():
    answer = solve(judging(7, sure=0.99), verifier="judge", question_tokens=40)
    assert answer.stop_reason == "budget"
    assert answer.usage.generated_tokens <= 40
    assert all(branch.score is not None for branch in answer.branches)


@pytest.mark.parametrize("how", ["assert", "return"])
def test_tests_choose_the_program_that_passes_them(how, tmp_path):
    (tests := tmp_path / "tests.py").write_text(
        f"from __future__ import annotations\ndef test_two(): {how} double(2) == 4"
    )
    bodies = cycle(["x", "x", "2 * x"])
    model = ScriptedModel(lambda _: f"```python\ndef double(x):\n    return {next(bodies)}\n```")
    answer = solve(model, "Write double(x).", branches=3, verifier=f"tests:{tests}")
    assert [branch.score for branch in answer.branches] == [0, 0, 1]
    assert "2 * x" in answer.value


@pytest.mark.parametrize(
    "source",
    [
        "N = 2\ndef check(f): assert f(N) == 4",
        "assert double(0) == 0\nclass TestIt:\n    def test_it(self): assert double(2) == 4",
        "assert double(0) == 0\nasync def test_it(): assert double(2) == 4",
        "from solution import double\nassert double(2) == 4",
        "def test_it(fixture): ...",
        "assert (",
    ],
)
def test_tests_that_would_check_nothing_are_refused(source, tmp_path):
    (tests := tmp_path / "tests.py").write_text(source)
    with pytest.raises(InputError, match="tests"):
        Reasoner(saying(9), verifier=f"tests:{tests}")
