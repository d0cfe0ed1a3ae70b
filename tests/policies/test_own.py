"""A user's policy can do what a built-in one does, in replay, live and in a sweep."""

import csv
from functools import partial

import pytest

import forethought
from forethought import InputError
from forethought.policies.dials import expand
from tests.evaluation.sums import doubler, write_sums
from tests.evaluation.test_commands import json_of, text_of
from tests.test_examples import Doubting

FILE = """\
def lead(poll, k=2):
    first, second = poll.top_two
    return max(k - int(first - second), 0)
lead.dial = ("k", [1, 2, 3])
def late(poll):
    return poll.ballots[5] if poll.ballots else 2
def stuck(poll):
    while poll.ballots: poll.tokens += 0
    return 2
def wordy(poll):
    return "more" if poll.ballots else 2
class Lead:
    def __init__(self, k): self.k = k
    def decide(self, poll): return lead(poll, self.k)
"""


@pytest.fixture
def mine(tmp_path):
    (path := tmp_path / "mine.py").write_text(FILE)
    return path


@pytest.fixture
def sums(tmp_path):
    return write_sums(tmp_path / "sums.jsonl", 12)


@pytest.fixture
def pool(sums, tmp_path):
    forethought.evaluate(sums, Doubting(), branches=8, output=tmp_path / "pool.jsonl")
    return tmp_path / "pool.jsonl"


def test_a_list_of_values_turns_a_dial_and_a_bracketed_one_does_not():
    assert expand("beta,a.py:f:k=1,2,how=mean,esc:window=3") == [
        "beta",
        "a.py:f:k=1,how=mean",
        "a.py:f:k=2,how=mean",
        "esc:window=3",
    ]
    assert expand(["a.py:f:at=(1,2)", "deepconf:keep=0.1,measure=tail"]) == [
        "a.py:f:at=(1,2)",
        "deepconf:keep=0.1,measure=tail",
    ]


@pytest.mark.parametrize(("name", "code"), [("margin", "margin:Margin"), ("beta", "stopping:Beta")])
def test_a_built_in_policy_scores_the_same_when_it_is_loaded_as_a_user_s(pool, name, code):
    specs = [f"{each}:threshold=0.8" for each in (name, f"forethought.policies.{code}")]
    built_in, loaded = forethought.replay(pool, policy=specs, shuffles=3).policies
    assert (loaded.mean_tokens, loaded.versus_first.interval) == (built_in.mean_tokens, (0, 0))


def test_several_policies_share_a_table_and_a_plot(pool, mine, tmp_path):
    flags = ["--policy", f"{mine}:lead:k=1,3", "--policy", "beta", "--label", "Mine", "--label", "Beta"]
    found = json_of("replay", pool, *flags, "--shuffles", 3, "--plot", tmp_path / "plot.svg")
    one, three, _ = found["policies"]
    assert [each["name"] for each in found["policies"]] == ["Mine k=1", "Mine k=3", "Beta"]
    assert (one["mean_branches"], found["mean_branches"]) == (1, 1)
    assert three["mean_branches"] > 3
    low, high = three["versus_first"]["interval"]
    assert low < three["versus_first"]["difference"] == pytest.approx(three["accuracy"] - one["accuracy"])
    assert high > three["versus_first"]["difference"]
    assert list(found["frontiers"]) == ["Mine", "Beta", "fixed"]
    assert all(text in (tmp_path / "plot.svg").read_text() for text in ("Mine (k)", "Beta (threshold)", "paired 95%"))
    assert "Against Mine k=1" in text_of("replay", pool, *flags, "--shuffles", 1)


def test_options_reach_a_function_a_class_and_a_partial_alike(pool, mine):
    def lead(poll, k):
        return max(k - int(poll.top_two[0] - poll.top_two[1]), 0)

    found = forethought.replay(pool, policy=[f"{mine}:lead:k=3", f"{mine}:Lead:k=3", partial(lead, k=3)], shuffles=2)
    assert [each.name for each in found.policies] == ["mine.py:lead k=3", "mine.py:Lead k=3", "lead k=3"]
    assert len({each.mean_branches for each in found.policies}) == 1


def test_a_dial_is_turned_from_its_default_and_objects_alike_are_numbered(pool, tmp_path):
    class Lead:
        dial = ("k", [1, 2, 3])

        def __init__(self, k=2):
            self.k = k

        def decide(self, poll):
            return max(self.k - (poll.top_two[0] - poll.top_two[1]), 0)  # a float

    found = forethought.replay(pool, policy=[Lead, Lead(1), Lead(3)], shuffles=1, plot=tmp_path / "plot.pdf")
    names = [[point.name for point in curve] for curve in found.frontiers.values()]
    assert names[:3] == [[f"Lead #1 k={k}" for k in (1, 2, 3)], ["Lead #2"], ["Lead #3"]]
    assert found.policies[2].mean_branches == found.frontiers["Lead #1"][2].mean_branches > 3
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")


def test_a_truth_value_is_not_taken_for_a_count(sums):
    with pytest.raises(InputError, match=r"returned False\. It should return how many more"):
        forethought.evaluate(sums, model := doubler(), policy=lambda poll: poll.top_two[0] >= 3)
    assert model.requests == []


def test_a_policy_sees_the_same_question_text_and_limit_live_and_in_replay(sums, pool, monkeypatch):
    class Watcher:
        def decide(self, poll):
            seen.add((poll.question, poll.most, *(ballot.text for ballot in poll.ballots)))
            return 0 if poll.ballots else 2

    seen = set()
    forethought.evaluate(sums, Doubting(), policy=Watcher(), max_branches=5)
    live = {each for each in seen if each[0]}
    seen.clear()
    forethought.replay(pool, policy=Watcher(), max_branches=5, shuffles=0)
    assert ("What is twice 0?", 5, "The answer is 0.", "The answer is 0.") in live == seen


def test_a_sweep_turns_the_dial_beside_a_plain_vote_and_buys_each_sample_once(sums, mine, tmp_path):
    model, table, plot = doubler(), tmp_path / "sweep.csv", tmp_path / "sweep.svg"
    swept = forethought.sweep(
        sums, model, strategies="vote,adaptive", branches=4, policy=f"{mine}:lead:k=1,2", output=table, plot=plot
    )
    assert [run.metrics["mean_branches"] for run in swept.runs] == [4, 1, 2]
    assert len(model.requests) == 4 * 12
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert [row["name"] for row in rows] == ["vote-4", *(f"adaptive-1..4, mine.py:lead:k={k}" for k in (1, 2))]
    assert float(rows[1]["difference_low"]) == swept.runs[1].versus_first.interval[0]
    assert all(text in plot.read_text() for text in ("mine.py:lead (k)", "baseline: vote of 4"))


def test_a_mistyped_option_is_refused_before_any_sample(sums, mine):
    with pytest.raises(InputError, match=r"mine.py, line 1\).*'kk'"):
        forethought.evaluate(sums, model := doubler(), policy=f"{mine}:lead:kk=4")
    assert model.requests == []


@pytest.mark.parametrize(
    ("name", "message"),
    [("late", "line 6: IndexError"), ("stuck", "running at mine.py, line 8"), ("wordy", r"line 10\) returned 'more'")],
)
def test_a_fault_ends_the_run_at_once_and_its_samples_are_kept(tmp_path, mine, monkeypatch, name, message):
    sums, model = write_sums(tmp_path / "many.jsonl", 20), doubler(concurrency=4)
    monkeypatch.setenv("FORETHOUGHT_CODE_TIMEOUT", "0.5" if name == "stuck" else "")
    with pytest.raises(InputError, match=message):
        forethought.evaluate(sums, model, policy=f"{mine}:{name}")
    assert 0 < len(model.requests) < 20
    assert forethought.evaluate(sums, doubler(), branches=2).reused_samples == len(model.requests) - model.aborted
