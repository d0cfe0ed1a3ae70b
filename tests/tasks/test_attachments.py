"""Tables and files that come with a question: how they are read, shown, and used by programs."""

import json
import random
import re

import pandas as pd
import pytest
from openpyxl import Workbook

from forethought import Reasoner, evaluate
from forethought.answers import grade
from forethought.errors import InputError
from forethought.records import Question
from forethought.sandbox import run_program, sandbox_identity
from forethought.strategies.exemplars import builtin
from forethought.tasks import load_task
from forethought.tasks.attachments import attach
from tests.support import ScriptedModel

CLEAN = "day,code,amount\r\n2024-01-31,02134,1250.5\r\n2024-02-01,10115,-3\r\n"


@pytest.fixture
def _confined():
    if sandbox_identity() != "kernel":
        pytest.skip("this kernel cannot confine a program")


def table(source):
    return attach(Question("?"), {"sales": source}).attachments[0]


def saved(path, text):
    path.write_text(text, "utf-8")
    return path


def units(count, last=1):
    return "region,units\n" + "North,1\n" * (count - 1) + f"South,{last}\n"


@pytest.mark.parametrize(
    "text",
    [
        "day;code;amount\n31.01.2024;02134;1.250,5\n01.02.2024;10115;-3\n",
        '\ufeffSales\n\nday,code,amount,\n1/31/2024,02134,"$1,250.5",\n,,,\n2/1/2024,10115,($3),\n\nSource: us\n',
        "day\tcode\tamount\n31 Jan 2024\t02134\t1 250.5\nday\tcode\tamount\n1 Feb 2024\t10115\t3-\nTotal\t\t1247.5",
        "| day | code | amount |\n|---|---|--:|\n| 2024-01-31 | 02134 | 1250.5 |\n| 2024-02-01 | 10115 | −3 |",
        ",day,code,amount\n0,2024-01-31 00:00:00,02134,1250.5\n1,2024-02-01 00:00:00,10115,-3\n",
    ],
)
def test_a_table_as_people_save_it_is_the_clean_one(tmp_path, text):
    read = table(saved(tmp_path / "t.csv", text))
    assert (read.content.decode(), read.layout.types) == (CLEAN, ("date", "text", "number"))


def test_every_form_of_a_table_is_the_same_table(tmp_path):
    rows = [
        {"day": "2024-01-31", "code": "10115x", "amount": 1250.5},
        {"day": "2024-02-01", "code": "b", "amount": None},
    ]
    frame = pd.DataFrame(rows).astype({"day": "datetime64[ns]"})
    frame.to_parquet(tmp_path / "t.parquet")
    book = Workbook()
    for row in (list(rows[0]), *(list(row.values()) for row in rows)):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    forms = [frame, frame.set_index("day"), tmp_path / "t.parquet", tmp_path / "t.xlsx"]
    assert {table(each) for each in (*forms, saved(tmp_path / "t.json", json.dumps(rows)))} == {table(rows)}


def test_numbers_survive_either_spelling(tmp_path):
    chance = random.Random(0)
    numbers = [round(chance.uniform(-1, 1) * 10 ** chance.randrange(9), 2) for _ in range(200)]
    for marks in (",.", ".,"):
        cells = [f"{number:,.2f}".translate(str.maketrans(",.", marks)) for number in numbers]
        read = table(saved(tmp_path / "t.csv", "n;x\n" + "".join(f"1;{cell}\n" for cell in cells)))
        assert [float(line[2:]) for line in read.content.decode().split()[1:]] == numbers


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\nx;1,250\n", "decimals or thousands"),
        ("a,b,c\nx,1,250,3\ny,2,4\n", "has no name"),
        ("a,b,a\n1,2,3\n", "two columns are called 'a'"),
        ("a,b\n", "no rows of data"),
        ('a,b\n"x,1\n', "Mend it"),
    ],
)
def test_a_table_that_cannot_be_read_with_certainty_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table(saved(tmp_path / "t.csv", text))


def test_a_word_among_numbers_is_named(caplog):
    assert table([["n"], ["1"], ["２"], ["3"], ["about 4"]]).layout.types == ("text",)
    assert "'about 4'" in caplog.text


@pytest.mark.usefixtures("_confined")
def test_a_long_table_costs_no_more_tokens_and_is_read_to_its_end(tmp_path):
    model = ScriptedModel(lambda request: "ans = sales['units'].sum()")
    with Reasoner(model, strategy="pot") as reasoner:
        for count in (100, 100_000):
            assert reasoner.solve("How many?", tables=saved(tmp_path / "Sales.csv", units(count))).value == str(count)
    short, long = (model.render(request.prompt) for request in model.requests)
    assert short == long and "| region | units |" in short


@pytest.mark.usefixtures("_confined")
def test_a_statements_rows_go_by_their_labels():
    unnamed, named = (table([[corner, "2019", "2018"], ["Cash", 1, 2], ["Total", 4, 5]]) for corner in ("", "line"))
    assert table(pd.DataFrame({2019: [1, 4], 2018: [2, 5]}, ["Cash", "Total"])) == unnamed
    assert run_program("ans = sales.loc['Cash'].mean()", attachments=[unnamed], timeout=30).value == 1.5
    code = "ans = sales.loc['Total', '2019'] + sales[sales.line == 'Cash']['2018']"
    assert run_program(code, attachments=[named], timeout=30).text == "6"


def test_a_chain_sees_a_small_table_and_does_not_guess_at_a_long_one(tmp_path):
    model = ScriptedModel(lambda request: "The answer is 7.")
    with Reasoner(model) as reasoner:
        with pytest.raises(InputError, match="--draw pot"):
            reasoner.solve("How many?", tables=saved(tmp_path / "t.csv", units(100)))
        assert not model.requests
        reasoner.solve("How many?", tables=saved(tmp_path / "t.csv", units(30, last=7)))
    assert "| South | 7 |" in model.render(model.requests[0].prompt)


@pytest.mark.usefixtures("_confined")
def test_a_cell_that_the_model_never_saw_makes_another_run_from_the_same_samples(tmp_path):
    problems = saved(tmp_path / "p.csv", "question,table,answer\nHow many?,sales.csv,100\n")
    model, runs = ScriptedModel(lambda request: "ans = sales.units.sum() * float(open('rate').read())"), []
    for last in (1, 2):
        saved(tmp_path / "sales.csv", units(100, last))
        files = {"rate": saved(tmp_path / "rate.txt", "1")}
        runs.append(evaluate(problems, model, strategy="pot", files=files, store=tmp_path / "store.db"))
    assert [run.accuracy for run in runs] == [1, 0]
    assert runs[0].run_id != runs[1].run_id and len(model.requests) == 1


def test_a_file_of_problems_reaches_nothing_outside_its_folder(tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    secret = saved(tmp_path / "secret.txt", "key")
    (folder / "link.txt").symlink_to(secret)
    for name in ("../secret.txt", secret, "link.txt"):
        with pytest.raises(InputError, match=r"Data row 1.*outside the folder"):
            load_task(saved(folder / "p.csv", f"question,files,answer\nWhat?,{name},1\n"))


def test_a_row_may_hold_its_table_and_a_remark_is_no_table(tmp_path):
    row = {"question": "What?", "answer": 1, "table": [["", "2019"], ["Cash", "(5)"]]}
    (problem,) = load_task(saved(tmp_path / "p.jsonl", json.dumps(row))).problems
    assert problem.question.with_options == "Table `table`:\n|  | 2019 |\n| Cash | -5 |\n\nWhat?"
    (problem,) = load_task(saved(tmp_path / "p.csv", "question,table,answer\nWhat?,orders,1\n")).problems
    assert not problem.question.attachments


@pytest.mark.usefixtures("_confined")
@pytest.mark.parametrize("topic", ["statements", "tables", "files"])
def test_the_worked_examples_look_as_real_questions_do_and_compute_their_answers(tmp_path, topic):
    for exemplar in builtin(topic):
        name, body, asked = re.fullmatch(
            r"(?s)\w+ `?([\w.]+)`?:\n(.*?)(?:\nTypes.*)?\n\n(.*)", exemplar.question
        ).groups()
        given = {"files" if topic == "files" else "tables": {name: saved(tmp_path / "t.txt", body)}}
        question = attach(Question(asked), **given)
        assert (question.with_options, question.topic) == (exemplar.question, topic)
        result = run_program(exemplar.program, attachments=question.attachments, timeout=30)
        assert grade(result.text, exemplar.answer.strip("%")).correct, result
