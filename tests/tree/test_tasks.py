"""Word problems, coding challenges and crosswords."""

import gzip
import json

import pytest

from forethought import Reasoner, evaluate
from forethought.errors import InputError
from forethought.model import Message
from forethought.records import Question
from forethought.sampler import Sampler
from forethought.sandbox import failure_of
from forethought.settings import Settings
from forethought.strategies import build_strategy
from forethought.strategies.tree.puzzles.crossword import Crossword, write_clues
from forethought.strategies.tree.puzzles.source import find_code, find_examples, find_stub
from forethought.tasks import load_task
from tests.support import SHARED_DATA, ScriptedModel, needs_shared_data
from tests.tree.support import Judging, nodes

STUB = 'import math\n\n\ndef double(n):\n    """Twice n.\n    >>> double(2)\n    4\n    """'
ROWS = ["heart", "ember", "abuse", "resin", "trend"]
CLUES = ["Pump", "Glowing coal", "Mistreat", "Tree gum", "Fashion"] * 2


def coder(*bodies, verdict=lambda text: "likely"):
    written, steps = iter(bodies * 10), iter(range(1000))
    return Judging(lambda r: next(written) if "```" in r.prompt.prefix else f" Do part {next(steps)}.\n", verdict)


async def test_a_word_problem_grows_from_its_parents_prefix_and_keeps_the_conversation():
    steps = iter(["She has 2 + 2 = 5.\n", "She has 2 + 2 = 4.\n", "The answer is 4 cm.\n", "The answer is 4 cm.\n"])
    model = Judging(lambda request: next(steps), lambda text: "impossible" if "= 5." in text else "sure")
    strategy = build_strategy(Settings(strategy="tree", beam=1, proposals=2), model.info)
    answer = await strategy(Sampler(model), Question("How long?", history=(Message("system", "Be brief."),)))
    assert (answer.value, answer.branches[0].stated, answer.trace["verified"]) == ("4", "4 cm", False)
    assert answer.reasoning == "She has 2 + 2 = 4.\nThe answer is 4 cm."
    parent, child, judged = (model.render(r.prompt) for r in (model.requests[0], model.requests[2], model.prefills[-1]))
    assert parent.startswith("Be brief.") and child.startswith(parent) and judged.startswith(child)


def test_a_word_problem_is_made_to_conclude_at_its_last_step():
    model = Judging(lambda request: " (B).\n" if request.prompt.prefix.endswith("answer is") else "Think first.\n")
    with Reasoner(model, strategy="tree", max_depth=2) as reasoner:
        assert reasoner.solve("Which is a fruit?", ["brick", "pear"]).value == "B"


def test_code_is_graded_by_hidden_tests_that_the_search_never_sees(tmp_path):
    row = {"prompt": STUB, "entry_point": "double", "test": "def check(f):\n    assert f(31337) == 62674"}
    (path := tmp_path / "challenges.jsonl").write_text(json.dumps(row))
    for body, right in [("\n    return n * n", False), ("\n    return n + n", True)]:
        model = coder("\n    return 0", "\n    return (", body)
        (result,) = evaluate(path, model, max_depth=2, beam=1, store=tmp_path / f"{right}").results()
        assert (result["verified"], result["correct"], result["our_answer"]) == (True, right, STUB + body)
        assert result["tree"]["counts"] | {"refuted": 1, "dropped": 1} == result["tree"]["counts"]
        assert not any("31337" in model.render(asked.prompt) for asked in [*model.requests, *model.prefills])


@pytest.mark.parametrize("tests", ["assert double(3) == 6", "def test(): assert double(3) == 6\ntest()"])
def test_a_file_of_your_own_is_graded_by_its_asserts(tmp_path, tests):
    (path := tmp_path / "mine.json").write_text(json.dumps([{"question": STUB, "answer": tests}]))
    model = coder("\n    return n * n")
    assert evaluate(path, model, task="code", strategy="direct", store=tmp_path / "store").accuracy == 0


def test_hidden_tests_that_the_sandbox_cannot_run_fail_the_problem(tmp_path):
    tests = ["import fractions\nassert double(fractions.Fraction(1, 2)) == 1", "assert double(1) == 3"]
    (path := tmp_path / "mine.json").write_text(json.dumps([{"question": STUB, "answer": each} for each in tests]))
    options = {"task": "code", "strategy": "direct", "store": tmp_path / "store"}
    whole = evaluate(path, coder("\n    return n + n"), sandbox="kernel", **options)
    partial = evaluate(path, coder("\n    return n + n"), sandbox="monty", **options)
    assert whole.accuracy == 0.5 and not any(result["error"] for result in whole.results())
    assert ["fractions" in (result["error"] or "") for result in partial.results()] == [True, False]


def test_without_tests_the_model_judges_the_code():
    model = coder("print(1)", "print('hello')", verdict=lambda text: "sure" if "print('hello')" in text else "likely")
    with Reasoner(model, task="code", max_depth=1) as reasoner:
        answer = reasoner.solve("Greet the world.")
    assert (answer.value, answer.trace["verified"]) == ("print('hello')", False)


def test_the_model_writes_the_steps_of_solved_examples(tmp_path):
    (path := tmp_path / "solved.json").write_text(json.dumps([{"question": "Sum a list.", "program": "sum(xs)"}]))
    model = Judging([" Take the list.\n2. Add it up.\n", "print(1)"])
    with Reasoner(model, task="code", exemplars=path, max_depth=1, proposals=1) as reasoner:
        answer = reasoner.solve("Print one.")
    assert "Plan:\n1. Take the list.\n2. Add it up.\n```python\nsum(xs)" in model.render(model.requests[1].prompt)
    assert nodes(answer)[0]["tokens"] == 7


@pytest.mark.parametrize(
    "reply",
    [
        "\n    m = n\n    return m * 2\n",
        "m = n\n    return m * 2",
        "m = n\nreturn m * 2",
        "Here:\n```python\n    return n * 2\n```\nDone.",
        "```python\ndef double(n):\n    return n * K\nK = math.floor(2.5)\nprint(double(input()))\n```",
        "```text\nAdd it to itself.\n```\nSo:\n```python\ndef double(n): return n + n\n```",
        "1. Add.\n```\ndef double(n): return n + n\n```\nUse:\n```python\ndouble(1)\n```",
    ],
)
def test_code_is_read_as_a_body_or_as_a_whole_function(reply):
    exec(find_code(reply, find_stub(STUB)), names := {})
    assert names["double"](4) == 8


def test_examples_are_read_in_their_usual_spellings():
    text = "f(1) => [2]\n* f('a)') ➞ true\nf(3) should return 0.5.\n>>> f(4) == 5\nassert f(5)\n"
    text += "f(n) = f(n - 1)\nf(6) is big"
    assert find_examples(text, "f") == [
        "assert f(1) == ([2])",
        "assert f('a)') == (True)",
        "assert abs(f(3) - (0.5)) < 1e-6",
        "assert f(4) == (5)",
        "assert f(5)",
    ]


@pytest.mark.parametrize("code", ["ans = 'passed'\nexit()", "print('passed')\nraise SystemExit", "while True: pass"])
async def test_code_that_does_not_reach_the_end_of_its_tests_fails(code):
    assert await failure_of(code, "assert True", timeout=0.5)


@needs_shared_data
async def test_humanevals_own_solutions_pass_and_its_stubs_fail():
    task = load_task("humaneval", data_dir=SHARED_DATA / "benchmarks")
    with gzip.open(task.source) as file:
        rows = list(map(json.loads, file))
    assert all(find_stub(p.question.text).name == r["entry_point"] for p, r in zip(task.problems, rows, strict=True))
    for problem, row in list(zip(task.problems, rows, strict=True))[2::16]:
        code = find_code(row["canonical_solution"], find_stub(problem.question.text))
        assert (await task.score(problem, code)).correct, problem.id
        assert not (await task.score(problem, problem.question.text)).correct


def test_a_crossword_backs_out_of_a_wrong_word_and_is_scored_by_letters_and_words(tmp_path):
    (path := tmp_path / "mini.json").write_text(json.dumps([[CLUES, list("".join(ROWS).upper())]]))

    def solver(rows):
        entries = ["h1. pumps", "h9. bad", "v1. toolong", *(f"h{n}. {row}" for n, row in enumerate(rows, 1))]
        return Judging(lambda r: "\n".join(entries), lambda text: "impossible" if "; p e " in text else "sure")

    whole = evaluate(path, solver(ROWS), store=tmp_path / "a", beam=2)
    assert (whole.accuracy, next(whole.results())["tree"]["search"]) == (1, "dfs")
    part = evaluate(path, ScriptedModel(["H E A R T\nember\nlonger\nresin\n"]), store=tmp_path / "b", strategy="direct")
    assert (part.accuracy, part.metrics["letter_accuracy"], part.metrics["word_accuracy"]) == (0, 0.6, 0.3)


def test_a_crossword_takes_only_words_that_fit():
    puzzle = Crossword(write_clues(CLUES))
    state = puzzle.apply(puzzle.start(), "**H1**: HEART (certain)")
    assert puzzle.show(puzzle.apply(state, "v2. e m b e r")) == "HEART _M___ _B___ _E___ _R___"
    with pytest.raises(ValueError, match="does not fit e____"):
        puzzle.apply(state, "v2. coals")
    with pytest.raises(InputError, match="ten clues"):
        Crossword(write_clues(CLUES).replace("v5", "v4"))


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("puzzle\n1 2 3 4\n1 2 3\n", {"task": "game24"}, "problem 1: '1 2 3' is not"),
        ("question,answer\nAdd.,return 1\n", {"task": "code"}, "has no assert"),
        ("question,answer\nAdd.,def test(): assert add(1) == 2\n", {"task": "code"}, "no assert that would run"),
        ("question,answer\nAdd.,['assert add(1) == 2']\n", {"task": "code"}, "no assert that would run"),
        ("Rank,Puzzles\n1,1 2 3 4\n", {"task": "code"}, "Drop --task"),
        ("Rank,Puzzles\n1,1 2 3 4\n", {"strategy": "pal"}, "has no strategy 'pal'"),
        ("question\nAdd.\n", {"task": "gam24"}, "Did you mean 'game24'"),
        ("question\nAdd.\n", {"strategy": "tree", "propose": "enumerate"}, "cannot be enumerated"),
    ],
)
def test_a_file_or_a_setting_that_does_not_suit_the_task_is_refused(tmp_path, content, settings, message):
    (path := tmp_path / "mine.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        evaluate(path, ScriptedModel([]), **settings)
