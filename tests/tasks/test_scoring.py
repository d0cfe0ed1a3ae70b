"""Each benchmark's convention, on rows written in its layout."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forethought.records import Question
from forethought.tasks import Problem, load_task
from forethought.tasks.finance import executed_result, spans_and_scale

FILING = {"pre_text": ["Before."], "post_text": ["After."], "table": [["", "2019"], ["Sales", "$ 7"]]}


@pytest.fixture
def check(write, tmp_path):
    async def accepts(name, file, content, right, wrong):
        write(file, content)
        task = load_task(name, data_dir=tmp_path)
        (problem,) = task.problems
        values = [problem.gold, *right, *wrong]
        assert [v for v in values if (await task.score(problem, v)).correct] == [problem.gold, *right]
        return problem.question

    return accepts


async def test_gsm_hard_allows_a_thousandth_however_large_the_number(check):
    row = {"input": "q", "target": 7000000.666666667}
    await check("gsm_hard", "gsmhardv2.jsonl", [row], ["7,000,000.667", "21000002/3"], ["7000000.67", "7000001"])


async def test_aime_ignores_leading_zeros(check):
    await check("aime_2024", "test.jsonl", [{"problem": "q", "answer": "025"}], ["25", "025"], ["250"])


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [("9 (figs)", ["9"], ["8"]), ("12 (ft); 300 (ft)", ["300, 12", "12; 300"], ["12", "12, 12", "12, 300, 4"])],
)
async def test_asdiv_wants_every_part_and_no_units(check, answer, right, wrong):
    xml = f"<a><Problem><Body>Bo.</Body><Question>How?</Question><Answer>{answer}</Answer></Problem></a>"
    assert (await check("asdiv", "ASDiv.xml", xml, right, wrong)).text == "Bo. How?"


@pytest.mark.parametrize(
    ("gold", "several", "error", "right", "wrong"),
    [
        ("$1$,$234$", True, None, ["234, 1", "1,234"], ["1234", "1", "1, 234, 5"]),
        ("$(1,2),(3,4)$", True, None, ["(3,4), (1,2)"], ["(2,1), (4,3)", "(1,2)"]),
        ("-3,3", True, None, [r"\pm 3"], ["3"]),
        ("7.3", False, "1e-1", ["7.25", "7.4"], ["7.41", "730"]),
    ],
)
async def test_olympiad_wants_every_answer_within_its_error(check, gold, several, error, right, wrong):
    row = {"question": "q", "final_answer": [gold], "is_multiple_answer": several, "unit": "km", "error": error}
    question = await check("olympiad", "test.jsonl", [row], right, wrong)
    assert ("more than one answer" in question.text) == several
    assert "km" in question.text


@pytest.mark.parametrize(
    ("question", "gold", "right", "wrong"),
    [
        ("what share?", 0.23077, ["0.2307692", "23.08%", r"23.1\%", "3/13"], ["23.08", "0.2", "23.2%", "-0.23077"]),
        ("what percent?", 0.23077, ["23.08"], ["2308", "0.0023077"]),
        ("what change?", -1250.0, ["-$1,250 million", "(1,250)", r"-\$1{,}250"], ["1250", "-1251", "-125000"]),
        ("what price?", 10.69, ["10.7", "p = 21.38 / 2 = 10.7"], ["10.70"]),
        ("what ratio?", 0.04, ["4%"], ["0.0", "0"]),
        ("what sum?", 12.0, ["12.00", "t = 5 + 7 = 12"], [r"\frac{1}{2}", r"\sqrt{12}", "12 or 13"]),
        ("is it more?", "yes", ["Yes", "True"], ["no", "False"]),
    ],
)
async def test_finqa_compares_executed_results(check, question, gold, right, wrong):
    asked = await check("finqa", "test.json", [FILING | {"qa": {"question": question, "exe_ans": gold}}], right, wrong)
    assert asked.text == f"Before.\n\n|  | 2019 |\n| Sales | $ 7 |\n\nAfter.\n\n{question}"


@pytest.mark.parametrize(
    "row",
    [
        {"text": "Before.", "table": "Sales | $ 7", "questions": ["sales?", "and twice that?"], "answer": 14.0},
        FILING | {"annotation": {"dialogue_break": ["sales?", "and twice that?"], "exe_ans_list": [7, 14]}},
    ],
)
async def test_convfinqa_shows_every_turn_and_scores_the_last(check, row):
    question = await check("convfinqa", "dev.json", [row], ["14"], ["7"])
    assert "Sales | $ 7" in question.text
    assert question.text.endswith("1. sales?\n2. and twice that?")


@pytest.mark.parametrize(
    ("answer", "scale", "right", "wrong"),
    [
        (
            4.6,
            "million",
            ["4,600 thousand", "4600000", "x = 4.6 million dollars", r"\$4.6\text{ million}"],
            ["4.6", "4.6 thousand"],
        ),
        (-8.33, "percent", ["-8.333%", "-0.0833", "(8.33)%", "−8.33 percent"], ["-8.33", "8.33%", "-8.3%"]),
        (["(1,204)"], "thousand", ["-1204 thousand"], ["1204 thousand"]),
        (["$71", "$66"], "thousand", ["66 and 71 thousand", "71000, 66000"], ["71 thousand", "71; 66"]),
        (["the Lease term", "May 1, 2018"], "", ["May 1, 2018 and lease term."], ["lease term", "lease; May 1, 2018"]),
        (["2.5 years"], "", ["2.5"], ["2.5 million", "25"]),
        (["Rent"], "", ["rent"], ["rent and rates", ""]),
    ],
)
async def test_tatqa_wants_every_span_in_the_right_scale(check, answer, scale, right, wrong):
    row = {
        "table": {"table": FILING["table"]},
        "paragraphs": [{"text": "A note."}],
        "questions": [{"question": "q", "answer": answer, "scale": scale}],
    }
    question = await check("tatqa", "tatqa_dataset_dev.json", [row], right, wrong)
    assert "| Sales | $ 7 |\n\nA note." in question.text


async def test_bbh_options_are_choices(check):
    examples = {"examples": [{"input": "Who?\nOptions:\n(A) Ann\n(B) Bo", "target": "(B)"}]}
    question = await check("penguins", "penguins_in_a_table.json", examples, ["(B)", "Bo"], ["A", "Ann"])
    assert (question.text, question.choices) == ("Who?", ("Ann", "Bo"))


async def test_repeat_copy_wants_the_very_words(check):
    examples = {"examples": [{"input": "Say Hi twice", "target": "Hi Hi"}]}
    await check("repeat_copy", "repeat_copy.json", examples, ['"Hi  Hi".'], ["hi hi", "Hi, Hi", "Hi Hi Hi"])


@given(st.integers(-(10**9), 10**9))
async def test_an_amount_is_the_same_with_separators_and_differs_by_a_cent(cents):
    gold = f"{cents / 100:.2f}"
    problem = Problem("0", Question("q"), gold, parts=(gold,))
    for scorer in (executed_result, spans_and_scale):
        assert (await scorer(f"${cents / 100:,.2f}", gold, problem)).correct
        assert not (await scorer(f"{(cents + 1) / 100:.2f}", gold, problem)).correct


@pytest.mark.parametrize("value", ["9" * 100_000, "1," * 50_000, "1e999", "(" * 100_000], ids=range(4))
async def test_a_runaway_answer_is_not_correct(value):
    problem = Problem("0", Question("q"), "5", parts=("5",))
    for scorer in (executed_result, spans_and_scale):
        assert not (await scorer(value, "5", problem)).correct
