"""Policies on a model, and the same policies replayed on what the model gave."""

import asyncio
import random

import pytest

from forethought import Reasoner, evaluate
from forethought.errors import InputError
from forethought.model import Chunk, Confidence, Prompt, Sample, Sampling, Stream
from forethought.policies.cuts import Cut
from forethought.replays.comparison import Comparison
from forethought.replays.pools import read_pool
from forethought.sampler import Sampler
from forethought.settings import ModelOptions, Settings
from forethought.store import Store
from tests.evaluation.sums import write_sums
from tests.support import ROOT, SMALL_MODEL, ScriptedModel


class Writer(ScriptedModel):
    """Writes a few tokens a turn of the loop, so that an abort lands late by an amount that `pace` sets."""

    def __init__(self, pace=8):
        super().__init__(None)
        self.pace, self.written = pace, 0

    def _start(self, request):
        chance = random.Random(request.seed)
        top20 = tuple(-chance.uniform(2, 14) for _ in range(chance.randint(20, 99)))
        text, aborted = f"The answer is {chance.choice([0, 0, 2, 4])}.", []

        def write(count):
            more = () if aborted else top20[count : count + self.pace]
            if more:
                self.written += len(more)
                stream.put(Chunk("", len(more), more))
                asyncio.get_running_loop().call_soon(write, count + len(more))
            else:
                finish = "stop" if count == len(top20) else "cancelled"
                confidence = Confidence(top20[:count], top20[:count])
                stream.finish(Sample(text, finish, self.count(request.prompt), count, confidence))

        stream = Stream(lambda: aborted.append(True))
        asyncio.get_running_loop().call_soon(write, 0)
        return stream


PRUNING = "deepconf-online:warmup=5,keep=0.5"


def decisions(answer):
    return answer.value, answer.stop_reason, [(b.value, b.abstained, b.generated_tokens) for b in answer.branches]


def test_pruning_saves_tokens_counts_those_that_it_spent_and_does_not_depend_on_timing():
    slow, fast = Writer(1), Writer(50)
    answers = [Reasoner(model, policy=PRUNING, seed=1).solve("How many?") for model in (slow, fast)]
    assert decisions(answers[0]) == decisions(answers[1])
    assert "cut" in [branch.abstained for branch in answers[0].branches]
    assert answers[0].usage.generated_tokens == slow.written < fast.written == answers[1].usage.generated_tokens


@pytest.mark.parametrize("pace", [1, 50])
def test_a_pruned_sample_is_resumed_as_a_prefix_and_never_passes_for_a_whole_one(store, pace):
    def solve(model, **settings):
        with Reasoner(model, store=store, seed=1, **settings) as reasoner:
            return reasoner.solve("How many?")

    first, unused = solve(Writer(pace), policy=PRUNING), Writer()
    assert "cut" in [branch.abstained for branch in first.branches]
    assert solve(unused, policy=PRUNING) == first
    assert not unused.rounds
    assert solve(Writer(), branches=16).branches == Reasoner(Writer(), branches=16, seed=1).solve("How many?").branches
    assert solve(unused, policy=PRUNING) == first


@pytest.mark.parametrize("pace", [1, 99])
def test_resuming_a_pruned_run_keeps_what_each_problem_cost(tmp_path, pace):
    task = write_sums(tmp_path / "sums.jsonl", 2)
    first, again = (list(evaluate(task, Writer(pace), policy=PRUNING).results()) for _ in range(2))
    assert "cut" in [branch["abstained"] for row in first for branch in row["branches"]]
    assert again == first


def test_the_tokens_of_an_attempt_that_broke_off_do_not_count_towards_a_cut():
    passed = Cut(limit=10).watch()
    chunks = Chunk("", 8), Chunk("", 0, anew=True), Chunk("", 10), Chunk("", 1)
    assert list(map(passed, chunks)) == [False, False, False, True]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"policy": "beta"},
        {"policy": "esc:window=3"},
        {"policy": PRUNING},
        {"policy": "deepconf:keep=0.3"},
        {"question_tokens": 170},
        {"policy": ROOT / "examples" / "policy.py"},
    ],
    ids=lambda settings: str(settings)[-24:],
)
def test_replaying_the_stored_order_repeats_a_live_run(tmp_path, settings):
    task, exported = write_sums(tmp_path / "sums.jsonl", 3), tmp_path / "pool.jsonl"
    whole = evaluate(task, Writer(99), branches=12, output=exported)
    live = evaluate(task, Writer(), max_branches=12, **settings)
    assert live.spent.generated_tokens == 0
    for source in (exported, whole.run_id):
        scores = Comparison([read_pool(source)], [Settings(**{"max_branches": 12, **settings})], 0).scores()
        for name in ("accuracy", "mean_branches", "mean_tokens"):
            assert scores[name] == pytest.approx(live.metrics[name])
        assert 3 * scores["mean_prompt_tokens"] == live.metrics["usage"]["prompt_tokens"]


def test_a_run_s_budget_holds_is_mostly_used_and_leaves_one_run(tmp_path, store):
    task, costs = write_sums(tmp_path / "sums.jsonl", 10), []
    for budget in (2500, 5000):
        model = Writer(99)
        run = evaluate(task, model, run_tokens=budget, store=tmp_path / str(budget))
        costs.append(run.metrics["usage"]["prompt_tokens"] + run.metrics["usage"]["generated_tokens"])
        assert (run.status, run.metrics["total"]) == ("finished", 10)
        assert budget / 2 < costs[-1] <= run.spent.prompt_tokens + model.written <= budget
        with Store(tmp_path / str(budget)) as opened:
            assert [stored.id for stored in opened.runs()] == [run.run_id]
    with pytest.raises(InputError, match="adaptive"):
        evaluate(task, Writer(), run_tokens=2500, branches=4)


def test_an_edited_plug_in_is_another_run_and_its_faults_are_named(tmp_path):
    task, path, runs = write_sums(tmp_path / "sums.jsonl", 1), tmp_path / "mine.py", []
    for count in (2, 5):
        path.write_text(f"def policy(poll):\n    return {count} - len(poll.ballots)\n")
        runs.append(evaluate(task, Writer(99), policy=path))
    assert [run.metrics["mean_branches"] for run in runs] == [2, 5]
    assert runs[0].run_id != runs[1].run_id
    for body, message in (("return 'more'", "returned 'more'"), ("return 1 / 0", "ZeroDivisionError")):
        path.write_text(f"def policy(poll):\n    {body}\n")
        with pytest.raises(InputError, match=message):
            Reasoner(Writer(), policy=path).solve("How many?")


def test_a_plug_in_may_weigh_votes(tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "class Wordy:\n    def decide(self, poll): return 0\n    def weigh(self, ballot): return ballot.tokens ** 3\n"
        "wordy = Wordy()"
    )
    model = ScriptedModel(["The answer is 1.", "The answer is 1.", "After some thought: the answer is 2."])
    answer = Reasoner(model, policy=f"{path}:wordy", branches=3).solve("How many?")
    assert (answer.value, list(answer.distribution.items()), answer.confidence) == ("2", [("2", 1), ("1", 2)], 1 / 3)


async def test_the_engine_stops_a_branch_whose_confidence_sinks():
    from forethought.backends import open_model

    async def keep(_, sample):
        return sample

    model = open_model(ModelOptions(model=SMALL_MODEL))
    run, sampling = Sampler(model), Sampling(200, logit_bias=((0, -100), (2, -100)))
    try:
        [sample] = await run.branches(Prompt((), "Once upon a time"), sampling, [0], keep, cut=Cut(floor=99))
    finally:
        await model.aclose()
    assert (sample.finish, sample.generated_tokens, len(sample.confidence.top20)) == ("cancelled", 16, 16)
    assert 16 < run.usage.generated_tokens == run.usage.cancelled_tokens < 200
