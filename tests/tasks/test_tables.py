import csv
import datetime
import gzip
import io
from zipfile import ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forethought.errors import InputError
from forethought.tasks import find_column, read_table

ROWS = [{"question": "One, or two?", "answer": "007"}, {"question": "Three?", "answer": "NA"}]
CLEAN = 'question,answer\n"One, or two?",007\nThree?,NA\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("A.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("a.csv", "Quiz 4, spring term\n\n" + CLEAN + ",\n\n"),
        ("a.csv", "sep=;\nquestion;answer\nOne, or two?;007\n;\nThree?;NA"),
        ("a.csv", 'question , answer,\n"One, or two?", 007,\nquestion , answer,\nThree?, NA,\n'),
        ("a.csv", CLEAN.replace("\n", "\n---,---\n", 1) + "Total,7\n"),
        ("a.csv", f"```csv\n{CLEAN}```\n"),
        ("a.tsv", "question\tanswer\nOne, or two?\t007\nThree?\tNA\n"),
        ("a.jsonl", ROWS),
        ("a.json", ROWS),
        ("a.json", '{"question": "One, or two?", "answer": "007"}\n\n{"question": "Three?", "answer": "NA"}\n'),
        ("a.json", {"name": "quiz", "data": ROWS}),
        ("a.json", {"first": ROWS[0], "second": ROWS[1]}),
        ("a.json", {"question": ["One, or two?", "Three?"], "answer": ["007", "NA"]}),
        ("a.json", {"question": {"0": "One, or two?", "1": "Three?"}, "answer": {"0": "007", "1": "NA"}}),
        ("a.yaml", "- question: One, or two?\n  answer: 007\n- question: Three?\n  answer: NA\n"),
    ],
)
def test_a_file_gives_the_same_rows_however_it_was_saved(write, name, content):
    assert read_table(write(name, content)) == ROWS


@pytest.mark.parametrize("more", [{}, {"tools": [{"name": "f"}], "answer": [{"name": "f"}]}])
def test_a_lone_conversation_is_one_row(write, more):
    row = {"messages": [{"role": "user", "content": "Hi"}], **more}
    assert read_table(write("a.jsonl", [row])) == [row]


def test_json_numbers_keep_their_spelling_and_missing_cells_are_empty(write):
    path = write(
        "a.jsonl", '{"gold": 1.10, "choices": [1e3, 2]}\n{"gold": true, "response": null}\n{"gold": NaN, "n": 0}'
    )
    assert read_table(path) == [
        {"gold": "1.10", "choices": ["1e3", "2"], "response": "", "n": ""},
        {"gold": "true", "choices": "", "response": "", "n": ""},
        {"gold": "", "choices": "", "response": "", "n": "0"},
    ]


def test_a_workbook_reads_as_it_is_shown_from_the_sheet_that_holds_the_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes for markers"])
    sheet = book.create_sheet("Quiz")
    for row in (["Spring quiz"], [], [None, "Question", "Answer"]):
        sheet.append(row)
    for answer in (18, 1.1 * 3, "007", datetime.date(2020, 3, 4), None):
        sheet.append([None, "What?", answer])
    book.save(tmp_path / "a.xlsx")
    assert [row["Answer"] for row in read_table(tmp_path / "a.xlsx")] == ["18", "3.3", "007", "2020-03-04", ""]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="'Quiz', 'Quiz Copy' all hold a table"):
        read_table(tmp_path / "a.xlsx")


def test_a_hidden_sheet_is_not_read(tmp_path):
    book = openpyxl.Workbook()
    for sheet, answer in ((book.active, "old"), (book.create_sheet("Quiz"), "new")):
        sheet.append(["question", "answer"])
        sheet.append(["Which?", answer])
    book.active = 1
    book.worksheets[0].sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx") == [{"question": "Which?", "answer": "new"}]


@pytest.mark.parametrize(
    ("saved", "computed", "value"),
    [
        ("><f>B1</f><v/>", False, None),
        ("><f>B1</f>", True, None),
        ("><f>B1</f><v>0</v>", False, None),
        ("><f>B1</f><v>0</v>", True, "0"),
        ("><f>B1</f><v>6</v>", False, "6"),
        (' t="str"><f>B1</f><v></v>', True, ""),
    ],
)
def test_a_formula_gives_its_saved_value_and_is_refused_without_one(tmp_path, saved, computed, value):
    book, data, path = openpyxl.Workbook(), io.BytesIO(), tmp_path / "a.xlsx"
    book.active.append(["question", "answer"])
    book.active.append(["What?", 1])
    book.calculation.fullCalcOnLoad = not computed
    book.save(data)
    with ZipFile(data) as source, ZipFile(path, "w") as edited:
        for name in source.namelist():
            edited.writestr(name, source.read(name).replace(b' t="n"><v>1</v>', saved.encode()))
    if value is None:
        with pytest.raises(InputError, match="formula in cell B2 has no saved value"):
            read_table(path)
    else:
        assert read_table(path)[0]["answer"] == value


def test_a_formula_without_a_value_is_harmless_where_it_is_not_read(tmp_path):
    book = openpyxl.Workbook()
    for row in (["question", "answer", "length"], ["What?", 1, "=LEN(A2)"], ["Total", "=SUM(B2:B2)"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx") == [{"question": "What?", "answer": "1", "length": ""}]


def test_a_last_question_that_begins_like_a_row_of_totals_is_kept(write):
    assert len(read_table(write("a.csv", 'question,answer\nOne?,1\n"Average 3, 4, 8",5\n'))) == 2


def test_parquet_values_become_text(tmp_path):
    table = {"a": [18.0, None], "b": pa.array([0.1, 2], pa.float32()), "c": [[1, 2], []], "d": [2**60 + 1, None]}
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet") == [
        {"a": "18", "b": "0.1", "c": ["1", "2"], "d": str(2**60 + 1)},
        {"a": "", "b": "2", "c": [], "d": ""},
    ]


def test_empty_and_very_long_responses_keep_their_places(write):
    rows = read_table(write("a.csv", f"response,gold\n,1\n{'{' * 300_000},2\nlast,3\n"))
    assert [(len(row["response"]), row["gold"]) for row in rows] == [(0, "1"), (300_000, "2"), (4, "3")]


def test_a_named_column_marks_the_header(write):
    rows = read_table(write("a.csv", "Test;Mai;2020\nFrage;Lösung\nWelches Metall?;gold\n"), named=["frage", "LÖSUNG"])
    assert rows == [{"Frage": "Welches Metall?", "Lösung": "gold"}]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "question,answer\n", "no rows"),
        ("a.csv", "question,answer\nHow many?,1,000\n", "row 2 has more cells"),
        ("a.csv", 'question,answer\nOne?,1\n"Two?,2\nThree?,3\n', "row 3 has a double quote"),
        ("a.csv", "question,answer,Answer\nOne?,1,2\n", "two columns"),
        ("a.csv", CLEAN.encode("utf-16"), "Save it as UTF-8"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "Compressed file ended"),
        ("a.jsonl", '{"question": "One?"}\n{"question": ', "line 2"),
        ("a.json", ["One?", "Two?"], "not a list of objects"),
        ("a.json", "[" * 5000, "nested too deeply"),
        ("a.yaml", "- &a {question: x}\n- *a", "alias"),
        ("a.yaml", "- question: [", "not YAML"),
        ("a.xlsx", "words", "not a workbook"),
        ("a.parquet", "words", "not a whole Parquet file"),
        ("a.xml", "<a>", "not XML"),
        ("a.docx", "words", ".csv, .tsv"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(write, name, content, cause):
    with pytest.raises(InputError) as caught:
        read_table(write(name, content))
    assert name in str(caught.value)
    assert cause in str(caught.value)


cells = st.text('ab01 ,;|\t\n"é', min_size=1).map(lambda text: f"x{text}")


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_survives_any_separator(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("question", "answer"), *rows])
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.getvalue().encode())
    assert [tuple(row.values()) for row in read_table(path)] == rows


def test_columns_are_found_in_any_case_and_a_missing_named_one_is_an_error():
    rows = [{"Answer": "", "Ground Truth": ""}]
    assert find_column(rows, ["ground_truth", "answer"]) == "Ground Truth"
    assert find_column(rows, ["ground_truth"], "ANSWER") == "Answer"
    assert find_column(rows, ["choices"]) is None
    with pytest.raises(InputError, match=r"no column 'key'.*'Answer'"):
        find_column(rows, ["answer"], "key")
