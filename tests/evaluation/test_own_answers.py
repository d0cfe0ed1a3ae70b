import asyncio
import json
from itertools import permutations

import pytest

import forethought
from forethought import InputError
from forethought.answers import Maths
from forethought.model import Sample, ToolCall
from forethought.replays.pools import read_pool
from forethought.tasks import AnswerSpec, load_task
from tests.support import ScriptedModel

WEATHER = {"name": "weather", "parameters": {"properties": {"days": {"type": "integer", "minimum": 1}}}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sums.csv").write_text("question,answer\nHow much?,100\n")
    return tmp_path


def lines(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run(file, replies, **settings):
    return forethought.evaluate(file, ScriptedModel(replies), store="s.db", **{"branches": len(replies)} | settings)


def test_labels_may_come_from_the_files_golds(folder):
    (folder / "mail.csv").write_text("Text;Category\nWin now;spam\nLunch?;(1)\n")
    done = run("mail.csv", ["Spam.", "spam"], kind="label", branches=1)
    assert [(row["our_answer"], row["correct"]) for row in done.results()] == [("spam", True), ("spam", False)]
    with pytest.raises(InputError, match=r"row 1.*Did you mean 'spams'"):
        load_task("mail.csv", labels="spams,ham")


def test_a_run_says_how_many_branches_were_cut_off(caplog):
    done = run("sums.csv", ["100", Sample("100", "length", 5, 100)], kind="text")
    assert done.accuracy == 1 and "cut off 1 of the branches" in caplog.text


def test_golds_that_are_objects_need_a_kind_or_a_grader(folder):
    file = lines(folder / "a.jsonl", {"question": "q", "answer": {"n": 2}})
    with pytest.raises(InputError, match="--kind json"):
        load_task(file)
    assert load_task(file, grader=lambda answer, gold: True).problems[0].gold == '{"n": 2}'


def test_golds_that_differ_in_letter_case_are_one_label(folder):
    (folder / "mail.csv").write_text("text,label\na,SPAM.\nb,Spam\nc,ham\nd,ｓｐａｍ\n")
    assert [problem.gold for problem in load_task("mail.csv", kind="label").problems] == ["Spam", "Spam", "ham", "Spam"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pandas.csv", "question,answer\nq,\"{'zip': '02134', 'n': 2, 'ok': True, 'none': None, 's': '7'}\""),
        ("a.jsonl", '{"question": "q", "answer": {"zip": "02134", "n": 2, "ok": true, "none": null, "s": "7"}}'),
        ("a.yaml", '- question: q\n  answer: {zip: 02134, n: 2.0, ok: true, s: "7"}'),
        ("a.csv", 'question,answer\nq,"{""zip"": ""02134"", ""n"": 2, ""ok"": true, ""s"": ""7""}"'),
    ],
)
def test_a_json_gold_keeps_its_types_in_any_file(folder, name, text):
    (folder / name).write_text(text)
    right = {"s": "7", "ok": True, "n": 2, "zip": "02134"}
    replies = [json.dumps(right | change) for change in ({}, {"zip": "2134"}, {"n": "2"}, {"s": 7})]
    (row,) = run(name, replies, kind="json").results()
    assert [branch["correct"] for branch in row["branches"]] == [True, False, False, False]


def test_rows_bring_their_own_messages_and_tools_through_to_a_replay(folder):
    asked = {"messages": [{"role": "user", "content": "Rain?"}], "tools": [WEATHER]}
    call = {"name": "weather", "arguments": {"days": 2}}
    file = lines(folder / "calls.jsonl", asked | {"answer": [call]}, asked | {"answer": []})
    model = ScriptedModel(lambda _: Sample("", "stop", 5, 5, tool_calls=(ToolCall("weather", '{"days":2}'),)))
    done = forethought.evaluate(file, model, store="s.db", output="pool.jsonl")
    assert [row["correct"] for row in done.results()] == [True, False]
    assert json.loads(model.requests[0].prompt.tools[0].parameters) == WEATHER["parameters"]
    assert forethought.replay("pool.jsonl").accuracy == forethought.replay("pool.jsonl", tolerance=0.1).accuracy == 0.5


def test_a_tolerance_or_a_grader_makes_another_run_from_the_same_samples(folder):
    replies = [f"The answer is {n}." for n in ("7", "7", "$100.4", "100.3", "100.3")]
    plain = run("sums.csv", replies, output="pool.jsonl")
    (folder / "mine.py").write_text("def small(answer, gold):\n    return float(answer) < float(gold)\n")
    near, small = (run("sums.csv", [], branches=5, **how) for how in ({"tolerance": 0.01}, {"grader": "mine.py:small"}))
    assert (plain.accuracy, near.accuracy, small.accuracy) == (0, 1, 1)
    assert next(near.results())["answer_distribution"] == {"100.3": 3, "7": 2}
    assert len({plain.run_id, near.run_id, small.run_id}) == 3
    assert near.reused_samples == small.reused_samples == 5
    for source in ("pool.jsonl", plain.run_id):
        ways = ({}, {"tolerance": 0.01}, {"grader": "mine.py:small"})
        found = [forethought.replay(source, store="s.db", branches=5, shuffles=0, **how).accuracy for how in ways]
        assert found == [0, 1, 1]


def test_a_grader_that_says_so_groups_the_vote_in_any_order_and_is_not_shown_the_gold_for_it():
    def same(answer, gold):
        asked.append({answer, gold})
        return any(abs(float(answer) * scale / float(gold) - 1) < 0.001 for scale in (0.01, 1, 100))

    asked, replies = [], [f"The answer is {n}." for n in ("7", "7", "100.01", "100.02", "1.0001")]
    plain = run("sums.csv", replies, grader=same)
    same.groups = True
    grouped = run("sums.csv", [], branches=5, grader=same)
    assert (plain.accuracy, grouped.accuracy, grouped.reused_samples) == (0, 1, 5)
    assert forethought.replay(plain.run_id, store="s.db", branches=5, shuffles=0, grader=same).accuracy == 1
    kind, asked[:] = AnswerSpec(grader=same).graded(Maths()), []
    for order in permutations(["7", "100.01", "100.02", "1.0001"]):
        assert sorted(asyncio.run(kind.group(order))) == ["1.0001"] * 3 + ["7"]
    assert not any("100" in pair for pair in asked)


def test_a_pool_graded_loosely_can_be_graded_strictly_again():
    run("sums.csv", ["The answer is 100.3."], tolerance=0.01, output="pool.jsonl")
    for spec, right in (
        (None, True),
        (AnswerSpec(tolerance=0), False),
        (AnswerSpec(grader=lambda a, g: a == g), False),
    ):
        (problem,) = read_pool("pool.jsonl", spec=spec).problems
        assert problem.is_right(problem.ballots[0].value) == right


@pytest.mark.parametrize(("body", "cause"), [("return close(answer)", "line 2.*NameError"), ("pass", "returned None")])
def test_a_broken_grader_is_found_before_a_token_is_spent(folder, body, cause):
    (folder / "mine.py").write_text(f"def grader(answer, gold):\n    {body}\n")
    model = ScriptedModel([])
    with pytest.raises(InputError, match=cause):
        forethought.evaluate("sums.csv", model, store="s.db", grader="mine.py")
    assert not model.requests


def test_a_grader_that_fails_later_names_its_arguments_and_loses_no_sample():
    with pytest.raises(InputError, match="the answer 'Paris' and the gold '100'"):
        run("sums.csv", ["The answer is Paris."], grader=lambda answer, gold: float(answer) == float(gold))
    assert run("sums.csv", [], branches=1, grader=lambda answer, gold: answer == gold).reused_samples == 1


def test_grade_takes_a_kind_and_a_grader(folder):
    file = lines(folder / "replies.jsonl", {"response": "<think>x</think>the U.K.", "gold": ["Britain", "UK"]})
    (folder / "mine.py").write_text("import json\ndef grader(answer, gold):\n    return answer in json.loads(gold)\n")
    for how, correct in (({"kind": "text"}, 1), ({"kind": "text", "grader": "mine.py"}, 0)):
        assert forethought.grade(file, **how).summary.correct == correct
