"""Early exit, DEER and the ladder, on a scripted model whose tokens are words."""

import math
from contextlib import closing

import pytest

from benchmarks import ladder, ladder_report
from forethought import InputError, Reasoner, evaluate
from forethought.model import Confidence, Sample, Sampling, TokenLogprob
from forethought.policies.exits import Confident
from tests.backends.faulty_server import FaultyServer
from tests.support import ScriptedModel

THOUGHT = 1000  # tokens, of which every 200th is "Wait"
TRACE = " ".join("Wait" if place % 200 == 0 else "so" for place in range(1, THOUGHT + 1)) + " done"


def thinker(knows_from=300, final=4, sure=0.98):
    """Forced to answer, it guesses 9 until it has thought for `knows_from` tokens. Quick programs differ if "hard"."""

    def script(request):
        prompt, sampling, asked = request.prompt, request.sampling, request.prompt.messages[-1].content
        if sampling.thinking is False:
            return f"def solution():\n    return {4 + ('hard' in asked)}" if "Python" in asked else "The answer is 4."
        if "boxed" in prompt.prefix:
            value, chance = (4, sure) if len(sampling.begun) >= knows_from else (9, 0.5)
            return Sample(f"{{{value}}}", "stop", 5, 3, Confidence((math.log(chance),) * 3))
        return "So the answer is 4." if prompt.thinking else f"<think>{TRACE}</think> The answer is {final}."

    traits = {"thinks": True, "switches_thinking": True, "pauses_thinking": True}
    return ScriptedModel(script, sampling=Sampling(5000), **traits)


def solved(model, question="What is 2 + 2?", **settings):
    with Reasoner(model, **settings) as reasoner:
        return reasoner.solve(question)


def test_thinking_ends_after_two_confident_probes_that_agree_and_they_are_counted():
    answer = solved(thinker(), strategy="early-exit")
    (branch,) = answer.branches
    assert [(probe.at, probe.value) for probe in branch.probes] == [(128, "9"), (256, "9"), (384, "4"), (512, "4")]
    assert (answer.value, len(branch.thinking.split())) == ("4", 512)
    assert branch.generated_tokens == answer.usage.generated_tokens == 512 + 4 * 3


@pytest.mark.parametrize(("sure", "thought"), [(0.9995, 384), (0.97, 512), (0.96, THOUGHT + 1)])
def test_a_new_answer_needs_more_confidence_than_a_steady_one(sure, thought):
    assert len(solved(thinker(sure=sure), strategy="early-exit").branches[0].thinking.split()) == thought


def test_a_steady_guess_does_not_end_the_thinking():
    answer = solved(thinker(knows_from=5000), strategy="early-exit")
    assert (answer.value, answer.branches[0].thinking, answer.reasoning) == ("4", TRACE, "The answer is 4.")


@pytest.mark.parametrize(
    ("first", "endings", "exits"),
    [(1, {"}.": 0.6, "}": 0.39}, True), (1, {"}.": 0.6, "0": 0.39}, False), (0.93, {"}": 1}, False)],
)
def test_a_probe_is_as_sure_as_its_least_likely_token_whatever_follows_the_box(first, endings, exits):
    top = tuple((text, math.log(chance)) for text, chance in endings.items())
    tokens = TokenLogprob("{-", math.log(first)), TokenLogprob("3", 0), TokenLogprob(*top[0], top)
    forced = Sample("{-3}", "stop", 5, 3, Confidence(tuple(each.logprob for each in tokens)), logprobs=tokens)
    model, usual = thinker(), thinker().script
    model.script = lambda request: forced if request.prompt.prefix.endswith("boxed") else usual(request)
    assert solved(model, strategy="early-exit").value == ("-3" if exits else "4")


@pytest.mark.parametrize(("finish", "value"), [("stop", "-256"), ("length", None)])
def test_a_model_that_ends_its_turn_on_a_final_answer_inside_its_thinking_has_answered(finish, value):
    thought = "Say 3.\n\n**Final Answer**\nThe answer is \\boxed{-256}."
    answer = solved(ScriptedModel([Sample("", finish, 5, 20, thinking=thought)], thinks=True), strategy="cot")
    assert (answer.value, answer.branches[0].thinking) == (value, thought)


def test_a_reply_without_thinking_is_forced_to_answer_under_the_same_switch():
    model = ScriptedModel([Sample("First,", "length", 5, 1), " 4."], thinks=True, switches_thinking=True)
    assert solved(model, strategy="no-thinking", force_answer=True).value == "4"
    assert [request.sampling.thinking for request in model.requests] == [False, False]


def test_deer_probes_before_each_wait_and_then_writes_a_reply():
    answer = solved(thinker(), strategy="deer")
    (branch,) = answer.branches
    assert [(probe.at, probe.value) for probe in branch.probes] == [(199, "9"), (399, "4")]
    assert [probe.exits for probe in branch.probes] == [False, True]
    assert (answer.value, answer.reasoning) == ("4", "So the answer is 4.")
    assert branch.generated_tokens == answer.usage.generated_tokens == 399 + 2 * 3 + 5


def test_probes_are_stored_and_replayed(tmp_path):
    (tmp_path / "sums.csv").write_text("question,answer\nWhat is 2 + 2?,4\n")
    settings, later = {"strategy": "early-exit", "store": tmp_path / "store.sqlite"}, thinker()
    first, again = (evaluate(tmp_path / "sums.csv", model, **settings) for model in (thinker(), later))
    assert not later.requests
    assert again.metrics["usage"] == first.metrics["usage"]
    assert len(next(again.results())["branches"][0]["probes"]) == 4


def test_the_ladder_thinks_only_where_quick_replies_disagree():
    model = thinker()
    easy = solved(model, strategy="ladder")
    assert (easy.value, easy.rung, [request.sampling.thinking for request in model.requests]) == (
        "4",
        "quick",
        [False, False],
    )
    hard = solved(thinker(), "What is a hard 2 + 2?", strategy="ladder")
    assert (hard.value, hard.rung, len(hard.branches[0].probes)) == ("4", "thinking", 4)
    assert hard.usage.generated_tokens == sum(rung["usage"]["generated_tokens"] for rung in hard.trace["rungs"])


def test_the_ladder_gives_up_a_quick_reply_that_runs_long():
    model, usual = thinker(), thinker().script
    model.script = lambda request: "so " * 1500 + reply if (reply := usual(request)) == "The answer is 4." else reply
    answer = solved(model, strategy="ladder")
    quick = answer.trace["rungs"][0]
    assert (answer.rung, quick["answers"]) == ("thinking", [None, "4"])


def test_on_a_server_a_long_quick_reply_is_read_to_its_end_and_counted_as_billed():
    with closing(FaultyServer(script=lambda body, index: ["so "] * 1500 + ["The answer is 4."])) as server:
        answer = solved("qwen3", strategy="ladder", draw="cot", base_url=server.url)
        assert (answer.rung, answer.usage.generated_tokens) == ("quick", server.billed("generated"))


@pytest.mark.parametrize(
    ("final", "settings", "rung"),
    [
        (6, {}, "thinking"),
        (6, {"settle_threshold": 0.98}, "more"),
        (5, {"settle_threshold": 0.98}, "thinking"),
        (5, {"verifier": lambda question, reply: False}, "more"),
    ],
)
def test_more_branches_follow_a_thinking_one_that_is_doubted_or_unconfirmed(final, settings, rung):
    model = thinker(5000, final)
    answer = solved(model, "What is a hard 2 + 2?", strategy="ladder", max_branches=3, **settings)
    started = [r for r in model.requests if r.sampling.thinking is not False and not r.sampling.begun]
    assert (answer.rung, answer.num_branches > 1) == (rung, rung == "more")
    assert len(started) == answer.num_branches  # the first is not drawn again


@pytest.mark.parametrize("strategy", ["ladder", "early-exit", "deer"])
def test_a_model_that_does_not_think_is_refused(strategy):
    with pytest.raises(InputError, match="needs a model that thinks"):
        solved(ScriptedModel([]), strategy=strategy)


def test_the_recording_replays_to_what_the_strategies_do_live(tmp_path, monkeypatch):
    questions = [f"What is {'a hard ' * (n % 2)}2 + 2, for the {n}th time?" for n in range(6)]
    (tmp_path / "sums.csv").write_text("question,answer\n" + "".join(f'"{text}",4\n' for text in questions))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FORETHOUGHT_STORE", str(tmp_path / "store.sqlite"))
    settings, sizes, resumed = {"model": "scripted", "thinking_tokens": 3000}, {"sums.csv": (4, 2)}, thinker()
    for model in (thinker(), resumed):
        assert ladder.record(tmp_path, settings, None, sizes, model=model)
    assert not resumed.requests

    hard = next(line for line in ladder.read_lines(tmp_path / "ladder.jsonl") if line["id"].endswith("1"))
    for way, replayed in (
        ("early-exit", ladder_report.early_exit(hard, 0.999)),
        ("ladder", ladder_report.ladder(hard, 0.95, "mixed", 0.999)),
        ("deer", ladder_report.exiting(hard, Confident(), "deer", replies=True)),
    ):
        live = solved(thinker(), questions[1], strategy=way)
        forcing = sum(row[3] - 3 for row in hard[live.branches[0].kind][: len(live.branches[0].probes)])
        assert replayed == (True, live.usage.generated_tokens + forcing)
    ladder.measure_time(tmp_path, settings, None, {"sums.csv": 2}, model=thinker())
    ways = ladder_report.report(tmp_path)["tasks"]["sums.csv"]["ways"]
    assert ways["early-exit"]["time"]["tokens"] < 0.6
    assert ways["ladder"]["tokens"] == ways["never thinking"]["tokens"]  # which is never wrong here
