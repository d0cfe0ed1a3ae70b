"""Workflows with several inputs, scored by the user's own rubric or by an evaluator that calls steps."""

import json
from pathlib import Path

import pytest

from forethought import InputError, Reasoner, deploy, evaluate, optimize, sweep
from tests.support import ScriptedModel

pytestmark = pytest.mark.usefixtures("no_picture")

SOURCE = """
import forethought

flow = forethought.Workflow("notes")
write = flow.step("write", "Tell {reader} of {topic}.")
check = flow.step("check", "Is this polite? {text}", optional=True)
flow.search(reasoning=[], demonstrations=[])

@flow.main
def note(topic, reader):
    return {"text": write(topic=topic, reader=reader), "to": reader}

@flow.data
def load():
    return [{"topic": f"topic {n}", "reader": "Ann"} for n in range(12)]
"""
EVALUATOR = "@flow.evaluator\ndef polite(text):\n    return check(text=text) == 'yes'"


def model():
    def script(request):
        asked = request.prompt.messages[-1].content
        if request.prompt.prefix:
            return " 9" if "Be brief." in asked and "Ann" in asked else " 1"
        return "yes" if asked.startswith("Is this") else asked.upper()

    return ScriptedModel(script)


def saved(scorer):
    Path("flow.py").write_text(SOURCE + scorer)
    return "flow.py"


def test_a_point_takes_its_inputs_by_name_wherever_it_is_used():
    point = optimize(saved(EVALUATOR), model()).frontier[0]["path"]
    wanted = {"text": "TELL BO OF TEA.", "to": "Bo"}
    assert deploy(point, model())("tea", reader="Bo") == wanted
    with Reasoner(model(), strategy=point) as reasoner:
        for inputs in ({"topic": "tea", "reader": "Bo"}, '{"topic": "tea", "reader": "Bo"}'):
            answer = reasoner.solve(inputs)
            assert answer.output == json.loads(answer.reasoning) == wanted
        for inputs, message in (({"topic": "tea"}, "also needs reader"), ({"topc": ""}, "Did you mean 'topic'")):
            with pytest.raises(InputError, match=message):
                reasoner.solve(inputs)


def test_an_evaluators_steps_are_counted_apart_and_never_searched():
    result = optimize(saved(EVALUATOR), model())
    test = result.original["test"]
    assert (test["quality"], test["tokens"], test["judge_tokens"]) == (1, 10, 9)
    assert [step["name"] for step in result.frontier[0]["steps"]] == ["write"]
    assert len(result.summary["trials"]) == 1


@pytest.mark.parametrize(("scorer", "flags"), [("flow.judge(rubric='Be brief.')", {}), ("", {"rubric": "Be brief."})])
def test_a_judge_marks_by_the_users_rubric(scorer, flags):
    assert optimize(saved(scorer), model(), trials=1, **flags).original["test"]["quality"] == 9


def test_a_file_gives_several_inputs_by_its_columns():
    Path("rows.csv").write_text("Topic,Reader\n" + "".join(f"{n},Cy\n" for n in range(8)))
    result = optimize(saved(EVALUATOR), asked := model(), data="rows.csv")
    assert result.summary["examples"] == {"train": 1, "validation": 3, "test": 4}
    assert "Tell Cy of 3." in [request.prompt.messages[-1].content for request in asked.requests]


def test_eval_and_sweep_read_the_inputs_from_their_columns():
    Path("rows.csv").write_text("Reader;Topic;Answer\nBo;tea;Bo\nCy;tax;Di\n")
    flow, asked = saved(""), model()
    run = evaluate("rows.csv", asked, strategy=flow)
    assert {each.prompt.messages[-1].content for each in asked.requests} == {"Tell Bo of tea.", "Tell Cy of tax."}
    swept = sweep("rows.csv", model(), strategies=[flow, "cot"]).runs
    assert (run.status, [each.run.done for each in swept]) == ("finished", [2, 2])
