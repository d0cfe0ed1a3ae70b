"""A user's puzzle, named as FILE.py:Class, can do whatever a built-in one can."""

import re
import runpy

import pytest

from forethought import Reasoner, evaluate, sweep
from forethought.errors import InputError
from tests.support import ROOT, ScriptedModel
from tests.tree.support import play_24

EXAMPLE = ROOT / "examples" / "word_ladder.py"
LADDER = f"{EXAMPLE}:Ladder"
NEXT = {"cold": "bold\nzzzz\ncord", "cord": "core\ncard", "card": "care\nward", "ward": "warm"}


def climber(whole):
    def script(request):
        asked = re.search(r"From (\w+):\n$", request.prompt.prefix)
        return NEXT.get(asked[1], "") if asked else whole

    return ScriptedModel(script)


def variant(folder, body):
    """The example's puzzle with one method changed, which starts on line 4."""
    path = folder / "mine.py"
    path.write_text(f"import runpy\n\nclass Mine(runpy.run_path({str(EXAMPLE)!r})['Ladder']):\n    {body}\n")
    return f"{path}:Mine"


@pytest.mark.parametrize("search", ["beam", "dfs", "mcts"])
def test_a_judge_in_code_steers_the_search_for_no_tokens(search):
    model = climber("")
    with Reasoner(model, task=LADDER, search=search, beam=1) as reasoner:
        answer = reasoner.solve("cold warm")
    assert (answer.value, answer.trace["verified"]) == ("cold -> cord -> card -> ward -> warm", True)
    assert len(model.requests) == 4 and not model.prefills
    tree = answer.trace["tree"]
    assert tree["judge"] == "code" and [node["value"] for node in tree["nodes"][1:4]] == [-4, None, -3]


def test_a_stepwise_verifier_takes_the_judges_place():
    def dislikes_card(question, steps):
        return "card" not in steps and "bold" not in steps

    with pytest.raises(InputError, match="stepwise"):
        Reasoner(climber(""), task=LADDER, verifier=dislikes_card)
    dislikes_card.stepwise = True
    with Reasoner(climber(""), task=LADDER, beam=1, verifier=dislikes_card) as reasoner:
        answer = reasoner.solve("cold warm")
    assert (answer.value, answer.reasoning, answer.trace["verifier"]["scored"]) == (None, "cord\ncore", 4)


@pytest.mark.parametrize(
    ("strategy", "reply", "accuracy"),
    [
        ("tree", "", 1),
        ("direct", "1. cord\n2. card\n3. ward\n4. warm\nworm", 1),
        ("cot", "We could try:\nbold\nNo.\n**Solution:** cold → cord → card → ward → warm.", 1),
        ("vote", "cord\ncard\nward\nwarm", 1),
        ("adaptive", "cord\nward\nwarm", 0),
    ],
)
def test_eval_grades_each_strategy_by_the_puzzles_check(tmp_path, strategy, reply, accuracy):
    (problems := tmp_path / "p.csv").write_text("question,answer\ncold warm,cold cord word worm warm\n")
    run = evaluate(problems, climber(reply), task=LADDER, strategy=strategy, store=tmp_path / "store.db")
    assert run.accuracy == accuracy


def test_an_edited_puzzle_makes_another_run_and_may_grade_for_itself(tmp_path):
    (problems := tmp_path / "p.csv").write_text("question,answer\ncold warm,3\n")
    runs = [
        evaluate(problems, climber(""), task=variant(tmp_path, body), store=tmp_path / "store.db")
        for body in ("pass", "def grade(self, answer, gold): return answer.count('->') <= int(gold)")
    ]
    assert [run.accuracy for run in runs] == [1, 0] and runs[0].run_id != runs[1].run_id


def test_a_class_from_python_is_swept_and_plotted_without_gold_answers_and_is_known_by_its_code(tmp_path):
    (problems := tmp_path / "p.csv").write_text("question\ncold warm\n")
    ladder, plot = runpy.run_path(str(EXAMPLE))["Ladder"], tmp_path / "plot.svg"
    runs = sweep(problems, climber("cord"), task=ladder, strategies="cot,tree", plot=plot).runs
    assert [each.run.accuracy for each in runs] == [0, 1] and "baseline: cot" in plot.read_text()
    assert evaluate(problems, climber(""), task=ladder, strategy="tree").run_id == runs[1].run.id
    ladder.check = lambda self, state: False
    assert evaluate(problems, climber(""), task=ladder, strategy="tree").run_id != runs[1].run.id


def test_an_error_that_rejects_a_step_is_told_once_in_case_it_is_a_slip(tmp_path, caplog):
    with Reasoner(climber(""), task=variant(tmp_path, "def apply(self, state, step): return state[7]")) as reasoner:
        assert reasoner.solve("cold warm").value is None
    assert caplog.text.count("apply failed at mine.py, line 4: IndexError") == 1


def test_a_built_in_puzzle_is_an_ordinary_one(tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "from forethought.strategies.tree.puzzles.game24 import Game24\nclass Mine(Game24): pass\n"
    )
    trees = []
    for task in ("Game24", f"{path}:Mine"):
        model = ScriptedModel(lambda request: play_24(request.prompt.messages[-1].content), continues_prefix=False)
        with Reasoner(model, task=task) as reasoner:
            trees.append(reasoner.solve("4 9 10 13").trace["tree"])
    assert trees[0] == trees[1] and trees[0]["counts"]["verified"]


@pytest.mark.parametrize(
    ("body", "message", "spends"),
    [
        ("def judge(self, state): return None", r"judge \(mine.py, line 4\) returned None", False),
        ("def judge(self, state): return missing", "judge failed at mine.py, line 4: NameError", False),
        ("def judge(self, state): return 1 / 0", "judge failed at mine.py, line 4: ZeroDivisionError", True),
        ("def start(self): return ['cold']", r"start \(mine.py, line 4\) returned \['cold'\]", False),
        ("def __init__(self, question): self.start = question", "hides its method start", False),
        ("def apply(self, state, step): return state.nothing", "apply failed at mine.py, line 4", True),
        ("def apply(self, state, step): return [step]", r"apply \(mine.py, line 4\) returned", True),
        ("def check(self, state): return 'yes'", r"check \(mine.py, line 4\) returned 'yes'", True),
    ],
)
def test_a_fault_is_told_with_its_line(tmp_path, body, message, spends):
    model = climber("")
    with pytest.raises(InputError, match=message), Reasoner(model, task=variant(tmp_path, body)) as reasoner:
        reasoner.solve("cold warm")
    assert bool(model.requests) == spends


def test_a_fault_in_a_baseline_is_not_taken_for_the_models(tmp_path):
    task = variant(tmp_path, "def apply(self, state, step): return state.nothing")
    with pytest.raises(InputError, match="line 4"), Reasoner(climber("cord"), task=task, strategy="cot") as reasoner:
        reasoner.solve("cold warm")


def test_a_method_that_hangs_is_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setenv("FORETHOUGHT_CODE_TIMEOUT", "1")
    task = variant(tmp_path, "def judge(self, state): __import__('time').sleep(60)")
    with pytest.raises(InputError, match="still running"), Reasoner(climber(""), task=task) as reasoner:
        reasoner.solve("cold warm")
