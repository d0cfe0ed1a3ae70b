"""The search, from Python."""

import importlib
import json
import math
import re
import sys
from pathlib import Path

import pytest

import forethought
from forethought import InputError, Reasoner, optimize
from forethought.errors import BackendError
from forethought.model import Sample, TokenLogprob
from forethought.optimizer.judge import read_mark
from tests.support import ScriptedModel
from tests.workflows import sums

pytestmark = pytest.mark.usefixtures("no_picture")


def trials(folder="sums-frontier"):
    return json.loads(Path(folder, "search.json").read_text())["trials"]


def test_it_finds_a_better_and_a_cheaper_version_and_saves_them_as_strategies():
    result = optimize(sums.workflow_file(), sums.model())
    best, *_, cheapest = result.frontier
    assert (result.status, result.summary["ended"], len(result.summary["trials"])) == ("finished", "space", 6)
    assert (result.original["test"]["quality"], best["test"]["quality"]) == (0.5, 1)
    assert best["changes"] == "restate: left out; add: 2 demonstrations"
    assert best["versus_original"]["verdict"] == "better"
    assert cheapest["versus_original"]["verdict"] == "within noise"
    assert cheapest["versus_original"]["cost_ratio"] < 0.5
    with Reasoner(sums.model(), strategy=best["path"]) as reasoner:
        answer = reasoner.solve("What is 200 + 1?")
    assert answer.value == "201"
    assert answer.usage.prompt_tokens + answer.usage.generated_tokens == best["test"]["cost"]


def test_demonstrations_are_right_train_traces_and_test_is_touched_last_and_once():
    result = optimize(sums.workflow_file(), model := sums.model())
    shown = [sums.number(one["prompt"]) for one in result.frontier[0]["steps"][1]["demonstrations"]]
    assert len(shown) == 2
    assert all(n in sums.TRAIN and n % 2 for n in shown)
    on_test = [n in sums.TEST for n in sums.asked(model)]
    assert on_test == sorted(on_test)
    again = optimize("flow.py", idle := sums.model(), trials=50, store="empty.sqlite")
    assert (idle.requests, again.frontier) == ([], result.frontier)


def test_stored_steps_cost_nothing_new_yet_are_charged_in_full():
    first = optimize(sums.workflow_file(), model := sums.model())
    assert len(set(model.requests)) == len(model.requests)
    again = optimize("flow.py", idle := sums.model(), force=True)
    assert (idle.requests, again.summary["this_command"]["tokens"]) == ([], 0)
    assert again.summary["trials"] == first.summary["trials"]
    assert again.original["test"]["latency"] == pytest.approx((35 + 4) / 10)


@pytest.mark.parametrize("force", [False, True])
def test_latency_is_the_longest_path_whether_or_not_samples_are_stored(force):
    flow = sums.workflow_file(
        "def run(problem):",
        "async def run(problem):\n    import asyncio\n"
        "    await asyncio.gather(restate(problem=problem), restate(problem=problem + ' Please.'))",
        "return add(problem=problem, restated=restate(problem=problem))",
        "return await add(problem=problem, restated='')",
        "answers=True",
        "strategy='vote', branches=3",
    )
    for _ in range(1 + force):
        result = optimize(flow, sums.model(signals={"entropy_seq": 1.0}), trials=1, force=True)
    assert result.original["test"]["latency"] == pytest.approx((35 + 4) / 10, abs=0.35)


def test_a_weak_candidate_is_dropped_early_and_a_floor_removes_cheap_ones():
    result = optimize(sums.workflow_file(), sums.model(), min_quality=0.9)
    assert [point["validation"]["quality"] for point in result.frontier] == [1]
    assert min(len(trial["measures"]) for trial in trials() if trial["status"] == "dropped") == 8


def test_an_interrupted_search_continues_as_if_it_had_not_stopped():
    whole = optimize(sums.workflow_file(), full := sums.model(), output="whole", store="whole.sqlite")
    broken = sums.model()
    working = broken.script
    broken.script = lambda request: working(request) if len(broken.requests) < 90 else BackendError("Down.")
    with pytest.raises(BackendError):
        optimize("flow.py", broken)
    assert 1 <= len(trials()) < len(trials("whole"))
    resumed = optimize("flow.py", rest := sums.model())
    assert resumed.summary["trials"] == whole.summary["trials"]
    assert len(rest.requests) <= len(full.requests) - 80


def test_a_changed_search_starts_over_only_when_forced():
    optimize(sums.workflow_file(), sums.model(), trials=2)
    sums.workflow_file("Add them.", "Sum them.")
    with pytest.raises(InputError, match=r"differs in its code.*--force"):
        optimize("flow.py", sums.model(), trials=2)
    assert len(trials()) == 2
    optimize("flow.py", sums.model(), trials=1, force=True)
    assert [path.name for path in Path("sums-frontier").glob("*.yaml")] == ["point-0.yaml"]


def test_a_search_of_version_1_on_a_file_of_problems_continues():
    Path("p.csv").write_text("question,answer\n" + "".join(f"What is {n} + 3?,{n + 3}\n" for n in range(1, 25)))
    first = optimize(sums.workflow_file(), sums.model(), data="p.csv", seed=1, trials=1)
    journal = json.loads((path := Path("sums-frontier/search.json")).read_text())
    journal["fingerprint"]["examples"] = "861f0d13fe6af27c"  # as the released code digested these problems
    path.write_text(json.dumps(journal | {"version": 1}))
    assert optimize("flow.py", sums.model(), data="p.csv", seed=1, trials=1).original == first.original


@pytest.mark.parametrize("in_a_file", [True, False], ids=["script", "notebook"])
def test_a_workflow_from_python_is_held_to_the_imported_code_that_it_really_runs(in_a_file, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "finishing", raising=False)
    Path("finishing.py").write_text("calls = 0\ndef finish(reply):\n    global calls\n    calls += 1\n    return reply")
    path = sums.workflow_file("import forethought", "import forethought, finishing", "add(p", "finishing.finish(add(p")
    path.write_text(path.read_text().replace("(problem=problem))", "(problem=problem)))"))
    exec(compile(path.read_text(), path.resolve() if in_a_file else "<cell>", "exec"), cell := {})

    def quality(**options):
        return optimize(cell["flow"], sums.model(), trials=1, **options).original["test"]["quality"]

    assert quality() == quality() == 0.5
    Path("finishing.py").write_text("def finish(reply):\n    return 0")
    assert quality(force=True) == 0.5  # the edit is not loaded yet
    importlib.reload(sys.modules["finishing"])
    with pytest.raises(InputError, match="differs in its code"):
        quality()
    assert quality(force=True) == 0


@pytest.mark.parametrize(("cap", "status"), [(100, "capped"), (3000, "capped"), (17_000, "finished")])
@pytest.mark.parametrize("unit", ["max_total_tokens", "max_cost"])
def test_a_cap_holds_and_leaves_room_for_the_test_where_it_can(cap, status, unit):
    prices = {"input_price": 1e6, "output_price": 1e6} if unit == "max_cost" else {}
    result = optimize(sums.workflow_file(), sums.model(), **{unit: cap}, **prices)
    assert result.status == status
    assert result.summary["this_command"]["tokens"] <= cap
    assert result.summary["ended"] == ("cap" if status == "finished" else None)
    if status == "capped":
        assert optimize("flow.py", sums.model(), **prices).summary["ended"] == "space"


def test_the_time_cap_stops_a_model_that_hangs():
    model = ScriptedModel(lambda _: None)
    assert optimize(sums.workflow_file(), model, max_seconds=0.3).status == "capped"
    assert model.aborted == len(model.requests)


@pytest.mark.parametrize(("cap", "votes"), [(25_000, False), (1_000_000, True)])
def test_the_opening_vote_is_passed_over_where_the_cap_may_not_hold_it(cap, votes):
    path = sums.workflow_file("strategies=[]", 'strategies=[{"strategy": "vote", "branches": 40}]')
    result = optimize(path, sums.model(), trials=3, max_total_tokens=cap, max_tokens=50, output="out")
    third = json.loads(Path("out/search.json").read_text())["trials"][2]
    assert result.status == "finished"
    assert ("add.strategy" in third["genome"]) == votes


def test_local_cost_is_parameters_times_tokens():
    test = optimize(sums.workflow_file(), sums.model(parameters=2 * 10**9), trials=1).original["test"]
    assert test["cost"] == pytest.approx(2 * test["tokens"])


def judged(mark, tested=lambda right: " 10" if right else " 0"):
    """`tested` marks references and corrupted ones, and `mark` the outputs."""
    model = sums.model()
    solver = model.script

    def script(request):
        text = request.prompt.messages[-1].content
        if not request.prompt.prefix:
            return solver(request)
        n, attempt = sums.number(text), re.search(r"Attempt:\n(.*)", text)[1]
        given = tested(attempt == str(n + 1)) if attempt.isdigit() else mark(n)
        return Sample(given, "stop", 1000, 1) if isinstance(given, str) else given

    model.script = script
    return optimize(sums.workflow_file('exact("total")', 'judge("total")'), model, trials=1)


def test_an_unreadable_mark_counts_as_zero_and_is_shown_and_the_judge_is_counted_apart():
    result = judged(lambda n: " 8" if n % 8 else " great")
    test = result.original["test"]
    assert (test["quality"], test["unscored"], test["judge_tokens"]) == (7, 5, 1001)
    assert test["cost"] == test["tokens"] < 100
    assert result.summary["spent"]["judge_tokens"] == (72 + 35) * 1001  # its own test takes 35 distinct texts


def test_a_judge_that_gives_everything_full_marks_is_pointed_out():
    assert "top score on every validation example" in " ".join(judged(lambda n: " 10").summary["notes"])


def test_the_interval_of_a_mark_stays_on_the_scale():
    result = judged(lambda n: " 0" if n in (120, 140) else " 10")
    assert [result.original[split]["quality_interval"][1] for split in ("validation", "test")] == [10, 10]
    assert "top score" not in " ".join(result.summary["notes"])


@pytest.mark.parametrize(
    ("tested", "message"),
    [
        (lambda right: " 10", "cannot tell references from .* AUROC is 0.50"),
        (lambda right: " ?", "12 of 12 references"),
    ],
)
def test_a_judge_that_fails_on_references_is_refused_before_the_workflow_runs(tested, message):
    with pytest.raises(InputError, match=message):
        judged(lambda n: pytest.fail("An output was marked."), tested)


def marked(*places):
    """A judge's reply, given the chances of the tokens at each place, of which the first was written."""
    tops = [tuple((token, math.log(chance)) for token, chance in place.items()) for place in places]
    logprobs = tuple(TokenLogprob(*top[0], top) for top in tops)
    return Sample("".join(token.text for token in logprobs), "stop", 1, 1, logprobs=logprobs)


@pytest.mark.parametrize(
    ("reply", "mean"),
    [
        (marked({" ": 1}, {"8": 0.5, "2": 0.25, "good": 0.25}), 6),
        (marked({" 10": 0.6, " 1": 0.4}), 6.4),
        (marked({" ": 1}, {"1": 0.8, "0": 0.2}, {"0": 0.5, "}": 0.5}), 4.4),  # 10 is two tokens
    ],
)
def test_the_expected_mark_is_used_where_chances_are_given(reply, mean):
    assert judged(lambda n: reply).original["test"]["quality"] == pytest.approx(mean)


def test_a_judge_that_is_never_readable_stops_the_search():
    with pytest.raises(InputError, match="no readable score for 8 of 8"):
        judged(lambda n: " 11")


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ('{"score": 0}', 0),
        ('Fine.\n```json\n{ "why": "x^{2}", "score": 7.5 }\n```', 7.5),
        ('It claims {"score": 10}. I say {"score": 2}', 2),
        *((text, None) for text in ("7", "", '{"score": true}', '{"score": "7"}', '{"score": NaN}', '{"score": -1}')),
    ],
)
def test_marks_are_read_strictly(reply, score):
    assert read_mark(reply) == score


ROWS = "return rows[:8], rows[8:32], rows[32:]"
SCORER = 'flow.exact("total")'


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        (("run(problem)", "run(problem, level)"), {}, "Example 1 of train has no field 'level', which the workflow"),
        (("run(problem)", "run(problem, total)"), {}, "which it is scored against"),
        ((SCORER, 'flow.exact("totl")'), {}, "Did you mean 'total'"),
        ((SCORER, "flow.evaluator(lambda output, gold: 1)"), {}, "no field 'gold', which the evaluator"),
        ((SCORER, "flow.evaluator(lambda total: 1)"), {}, "no parameter 'output'"),
        ((SCORER, ""), {}, "has no evaluator"),
        ((ROWS, "return 7"), {}, "should be a list of dictionaries"),
        ((ROWS, "return rows, None, rows[:-1] + [{}]"), {}, "Example 72 of test"),
        (('"total": n + 1', '"total": float("nan")'), {}, "Example 1 of train has nothing in 'total'"),
        ((ROWS, "return rows, None, rows"), {}, "0 examples to choose by"),
        ((ROWS, "open('gone.json')"), {}, "flow.py, line 19: FileNotFoundError"),
        (("strategies=[]", "strategies=['vot']"), {}, "Did you mean 'vote'"),
        (("reasoning=[]", "reasoning=['plans']"), {}, "Did you mean 'plan'"),
        ((), {"preset": "lite"}, "Did you mean 'light'"),
        ((), {"min_quality": 80}, "scores 0 to 1"),
        ((), {"max_cost": 1}, "needs prices"),
        ((), {"trials": 0}, "at least 1"),
        ((), {"output": "flow.py"}, "Cannot use flow.py as a folder"),
    ],
)
def test_a_mismatch_is_named_before_any_token_is_spent(edit, options, message):
    with pytest.raises(InputError, match=message):
        optimize(sums.workflow_file(*edit), model := sums.model(), **options)
    assert not model.requests


def test_a_workflow_object_with_pairs_a_function_evaluator_and_no_validation():
    flow = forethought.Workflow("pairs")
    ask = flow.step("ask", "{question}")
    flow.main(lambda question: {"words": ask(question=question), "odd": 1 // (sums.number(question) % 2)})
    flow.evaluator(lambda output, truth: 2.5 * (output["words"].value == truth))
    rows = [({"question": f"What is {n} + 1?"}, {"truth": str(n + 1)}) for n in range(40)]
    flow.data(lambda: (rows[:31], None, rows[30:]))
    result = optimize(flow, sums.model(), trials=1)
    assert sum(result.summary["examples"].values()) == 40
    assert (result.original["test"]["quality"], result.original["test"]["failed"]) == (1.25, 5)
    assert any("ZeroDivisionError" in note for note in result.summary["notes"])


def test_a_file_of_problems_can_stand_in_for_the_loader_and_controls_are_scored_on_test():
    Path("own.csv").write_text("question,answer\n" + "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(1, 49, 2)))
    result = optimize("model-solve", sums.model(), data="own.csv", trials=1, controls=["cot", "vote"])
    cot, vote = result.summary["controls"]
    assert result.summary["examples"] == {"train": 4, "validation": 8, "test": 12}
    assert cot["test"]["quality"] == vote["test"]["quality"] == 1
    assert vote["test"]["cost"] - cot["test"]["cost"] == 7 * 4


def test_puzzles_are_refused_as_data_rather_than_scored_zero():
    Path("own.csv").write_text("Rank,Puzzles\n" + "".join(f"{n},1 2 3 {n}\n" for n in range(1, 13)))
    with pytest.raises(InputError, match="holds puzzles"):
        optimize("model-solve", ScriptedModel([]), data="own.csv")


def test_a_tuned_version_is_not_shown_the_problem_that_it_is_asked():
    best = optimize(sums.workflow_file(), sums.model()).frontier[0]
    shown = [sums.number(one["prompt"]) for one in best["steps"][1]["demonstrations"]]
    with Reasoner(model := sums.model(), strategy=best["path"]) as reasoner:
        reasoner.solve(f"What is {shown[0]} + 1?")
    assert [sums.number(m.content) for m in model.requests[-1].prompt.messages if m.role == "user"] == shown[::-1]


def test_an_output_that_gets_no_score_counts_against_its_version():
    scorer = "@flow.evaluator\ndef score(output, total):\n    return 10 if total % 4 else None"
    tested = optimize(sums.workflow_file('flow.exact("total")', scorer), sums.model(), trials=1).original["test"]
    assert (tested["quality"], tested["unscored"]) == (7.5, 10)


def test_eval_does_not_pass_over_a_workflows_own_evaluator_in_silence():
    Path("problems.csv").write_text("question,answer\nWhat is 101 + 1?,102\nWhat is 102 + 1?,103\n")
    flow = sums.workflow_file(
        'flow.exact("total")', "@flow.evaluator\ndef brevity(output):\n    return 1 / len(output)"
    )
    with pytest.raises(InputError, match=r"its own evaluator \(brevity\)"):
        forethought.evaluate("problems.csv", sums.model(), strategy=flow)
    assert forethought.evaluate("problems.csv", sums.model(), strategy=flow, tolerance=0).accuracy == 0.5


@pytest.mark.parametrize(("right", "shown"), [("The answer is {}.", {"The"}), ("{}", {"odd", "even"})])
def test_the_truth_is_shown_only_where_a_right_reply_says_no_more(right, shown):
    flow = sums.workflow_file("restated=restate(problem=problem)", "restated=''", "=[2]", "=[8]")
    model = ScriptedModel(lambda r: right.format((n := sums.number(r.prompt.messages[-1].content)) % 2 * (n + 1)))
    optimize(flow, model, trials=1)
    found = json.loads(Path("sums-frontier", "search.json").read_text())["demonstrations"]["add"]
    assert {("even", "odd")[int(one) % 2] if one.isdigit() else one[:3] for one in (d["reply"] for d in found)} == shown
