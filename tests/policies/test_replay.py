import io
import json

import pytest

from forethought import evaluate
from forethought.errors import BackendError, InputError
from forethought.model import Prefill
from forethought.policies import Ballot, Fixed
from forethought.policies.fitted import Subject
from forethought.replays.comparison import Comparison
from forethought.replays.pools import Pool, Recorded, read_pool, write_pool
from forethought.replays.replay import interval, prepare, replay
from forethought.settings import Settings
from tests.evaluation.sums import doubler, write_rows, write_sums
from tests.evaluation.test_commands import json_of, text_of
from tests.support import ROOT, SHARED_DATA, ScriptedModel, needs_shared_data


def write(path, *lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def scores(paths, shuffles=20, **settings):
    return Comparison(
        [read_pool(path) for path in paths], [Settings(**{"max_branches": 40, **settings})], shuffles
    ).scores()


def test_a_pool_comes_back_as_it_was_written_and_its_hidden_state_nearly_so(tmp_path):
    hidden = [900.0, *(place / 100 for place in range(129))]
    ballots = (Ballot("007", "cot", 20, -0.25, (8.5, 9.0)), Ballot(None, "pal", 3, verified=True))
    problem = Recorded("p", "Why?", "7", ballots, Prefill({"entropy_seq": 1.5}, 40, 1, hidden=hidden), {"cot": 40})
    write_pool(file := io.StringIO(), Pool("", (problem,), Subject(model="a/model", prompt="abc")))
    (path := tmp_path / "mine.v2.jsonl").write_text(file.getvalue())
    pool = read_pool(path)
    [found] = pool.problems
    assert (pool.name, pool.subject.model, pool.subject.prompt) == ("mine.v2", "a/model", "abc")
    assert (found.ballots, found.gold, found.prompt_tokens) == (ballots, "7", {"cot": 40})
    assert (found.prefill.signals, found.prefill.generated_tokens) == ({"entropy_seq": 1.5}, 1)
    assert list(found.prefill.hidden[64:]) == pytest.approx(hidden[64:], abs=0.006)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ({"question": "?", "answer": "1"}, "no usable 'answers'"),
        ({"gold": 1, "answers": [1, 2], "tokens": [5]}, "2 answers but 1 tokens"),
        ({"gold": 1, "answers": [1], "tokens": [-5]}, "no usable 'tokens.0'"),
        ({"gold": 1, "answers": [1], "format_version": 2}, "Upgrade"),
        ({"question": "?", "answers": [1]}, "no gold answer"),
    ],
)
def test_a_bad_pool_is_refused_with_the_cause(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        scores([write(tmp_path / "pool.jsonl", line)])


@pytest.mark.parametrize(
    ("gold", "answers", "accuracy"),
    [
        (r"\frac{3}{4}", ["2", "2", "0.75", "3/4", r"\dfrac{3}{4}"], 1),
        ("1200", ["7", "$1,200", "1200.0", " ", None], 1),
        ("5", ["5", "0.25", "1/4"], 0),
        ("5", [], 0),
    ],
)
def test_answers_from_elsewhere_are_grouped_and_graded_as_a_run_s_are(tmp_path, gold, answers, accuracy):
    lines = {"gold": gold, "answers": answers}, {"gold": "1", "answers": ["1"] * 3}
    assert scores([write(tmp_path / "pool.jsonl", *lines)], 0, policy="fixed")["accuracy"] == (accuracy + 1) / 2


async def test_our_own_pools_keep_their_verdicts_and_are_read_inside_a_running_loop(tmp_path):
    line = {"gold": "0.5", "answers": ["1/2"], "format_version": 1}
    assert scores([write(tmp_path / "pool.jsonl", line)])["accuracy"] == 0


def test_a_pool_from_elsewhere_may_have_gaps_and_keys_of_its_own(tmp_path):
    line = {"gold": 1, "answers": [1], "signals": {"a": 1.5, "b": None}, "right": [True], "failed": 3, "model": "m"}
    pool = read_pool(write(tmp_path / "pool.jsonl", line, {"gold": 1, "answers": [2]}))
    first = pool.problems[0]
    assert (pool.subject.model, first.prefill.signals, first.is_right("1"), first.failed) == (
        "m",
        {"a": 1.5},
        True,
        False,
    )


def test_two_right_answers_that_voted_apart_stay_apart(tmp_path):
    task, pool = write_rows(tmp_path / "task.jsonl", [("What share?", "25%")]), tmp_path / "pool.jsonl"
    run = evaluate(task, ScriptedModel([f"Answer: {a}" for a in ("25", "0.25", "7", "7")]), branches=4, output=pool)
    assert [branch["correct"] for branch in next(run.results())["branches"]] == [True, True, False, False]
    for source in (run.run_id, pool):
        assert scores([source], 0, policy="fixed")["accuracy"] == run.accuracy == 0
        assert scores([source], 0, branches=2)["accuracy"] == 1


@pytest.mark.parametrize(
    ("settings", "status"),
    [({"branches": 3}, "finished"), ({}, "finished"), ({"branches": 3, "max_total_tokens": 250}, "capped")],
)
def test_a_replay_has_its_run_s_denominator_and_state(tmp_path, settings, status):
    model, pool = doubler(dict.fromkeys(range(1, 20, 2), BackendError("Down."))), tmp_path / "pool.jsonl"
    run = evaluate(write_sums(tmp_path / "sums.jsonl", 20), model, output=pool, **settings)
    assert run.metrics["failed"] > 0
    for source in (run.run_id, pool):
        found = json_of("replay", source)
        assert (found["problems"], found["failed"]) == (run.metrics["total"], run.metrics["failed"])
        assert (found["accuracy"], found["status"]) == (pytest.approx(run.accuracy), status)
        assert any("incomplete" in note for note in found["notes"]) == (status == "capped")
        assert f"{status}, {found['failed']} failed" in text_of("replay", source)


@pytest.mark.parametrize("few", [1, 2, 4])
def test_problems_with_few_samples_do_not_hide_a_loss_against_the_vote(tmp_path, few):
    voted = [{"id": n, "gold": 1, "answers": [2, 2, 2, 1, 1, 1, 1, 1], "tokens": [200] * 8} for n in range(5)]
    short = [{"id": n, "gold": 1, "answers": [1] * few} for n in range(5, 12)]
    found = scores([write(tmp_path / "pool.jsonl", *voted, *short)], 0)
    assert (found["problems"], found["versus_vote"]["difference"]) == (5, -1)
    adaptive = write(tmp_path / "adaptive.jsonl", *(line | {"adaptive": True} for line in voted + short))
    assert scores([adaptive])["problems"] == scores([tmp_path / "pool.jsonl"], branches=1)["problems"] == 12


def test_a_pool_of_lone_samples_is_not_averaged_with_one_of_votes(tmp_path):
    lone, voted = (write(tmp_path / f"{size}.jsonl", {"gold": 1, "answers": [1] * size}) for size in (1, 8))
    assert [pool["name"] for pool in scores([lone, voted])["pools"]] == ["8"]
    assert scores([lone])["problems"] == 1


def test_shuffles_are_seeded_fair_and_the_same_whatever_else_is_replayed(tmp_path):
    lines = [{"id": n, "gold": 1, "answers": [1, 2, 2, None], "tokens": [1, 2, 3, 4]} for n in range(50)]
    both, one = write(tmp_path / "both.jsonl", *lines), write(tmp_path / "one.jsonl", lines[1])
    found = scores([both, one], 200, branches=1)
    assert (found["accuracy"], found["mean_tokens"]) == pytest.approx((0.25, 2.5), rel=0.1)
    assert found["pools"][1]["accuracy"] == scores([one], 200, branches=1)["accuracy"]
    assert found["pools"][1]["accuracy"] != scores([one], 200, branches=1, seed=1)["accuracy"]


def test_a_fixed_count_may_be_above_the_usual_maximum(tmp_path):
    pool = write(tmp_path / "pool.jsonl", {"gold": 1, "answers": [1] * 70})
    assert json_of("replay", pool, "--branches", 64)["mean_branches"] == 64


def test_kinds_take_turns_and_each_round_pays_for_its_prompts(tmp_path):
    line = {
        "gold": "1",
        "answers": ["2", "1", "3", "4", "1"],
        "tokens": [10, 30, 50, 20, 5],
        "kinds": ["cot", "cot", "cot", "pal", "pal"],
        "prompt_tokens": {"cot": 100, "pal": 200},
    }
    found = scores([write(tmp_path / "pool.jsonl", line)], 0, policy="agreement")
    names = ("branches", "tokens", "rounds", "sequential_tokens", "prompt_tokens", "uncached_prompt_tokens")
    assert [found["accuracy"], *(found[f"mean_{name}"] for name in names)] == [1, 4, 65, 2, 50, 300, 600]


def test_a_question_in_many_pools_does_not_narrow_the_interval():
    cases = prepare([Recorded(str(n), f"Q{n}", "1", (Ballot(str(n % 2)),)) for n in range(9)])
    once, thrice = (interval(each, replay(each, Fixed(most=1))["correct"]) for each in (cases, cases * 3))
    assert thrice == pytest.approx(once)


def test_the_command_scores_a_plug_in_and_draws_the_frontiers(tmp_path):
    pool = write(tmp_path / "pool.jsonl", {"gold": "1", "answers": ["1"] * 9, "tokens": [200] * 9})
    plot, example = tmp_path / "new" / "plot.svg", ROOT / "examples" / "policy.py"
    found = json_of("replay", pool, "--policy", example, "--plot", plot)
    assert (found["accuracy"], found["mean_branches"], found["mean_tokens"]) == (1, 3, 600)
    assert "Generated tokens per problem" in plot.read_text()


@needs_shared_data
@pytest.mark.parametrize(
    ("patterns", "beta_samples", "saving"),
    [(["gsm8k__gpt-4o-mini*"], 6.1, 10), (["math500*"], 4.7, 10), (["aime*", "hmmt*"], 13.9, 3)],
)
def test_the_recorded_pools_give_beta_s_known_cost_and_the_default_s_saving(patterns, beta_samples, saving):
    pools = [read_pool(path) for each in patterns for path in (SHARED_DATA / "recorded" / "pools").glob(each)]
    beta, default = (Comparison(pools, [Settings(max_branches=40, policy=p)], 10).scores() for p in ("beta", None))
    assert beta["mean_branches"] == pytest.approx(beta_samples, rel=0.03)
    assert default["versus_vote"]["times_fewer_tokens"] >= saving
    assert default["versus_vote"]["difference"] >= -0.003
