import json

import pytest
from typer.testing import CliRunner

from forethought import InputError
from forethought.cli import app
from tests.support import forethought

ROWS = [
    {"response": "<seed:think>\\boxed{2}?</seed:think>So it is \\frac{1}{2}.", "gold": 0.5},
    {"response": "The answer is 40 cm.", "gold": "40 m"},
    {"response": "It must be Oslo.", "gold": "B", "choices": ["Rome", "Oslo"]},
    {"response": None, "gold": "007"},
    {"response": "\\boxed{" + "{" * 100_000, "gold": "1"},
]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_each_row_gets_its_answer_and_verdict_in_order(tmp_path):
    report = json.loads(forethought("grade", write(tmp_path / "rows.jsonl", ROWS), "--json").stdout)
    assert [(row["answer"], row["correct"], row["timed_out"]) for row in report["results"]] == [
        ("\\frac{1}{2}", True, False),
        ("40", False, False),
        ("B", True, False),
        (None, False, False),
        (None, False, True),
    ]
    assert report["summary"] == {"total": 5, "correct": 2, "accuracy": 0.4, "abstained": 1, "timed_out": 1}


def test_the_table_shows_text_as_text(tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("Run 3\nSaid;Key\nThe answer is [red]Oslo\x1bc.;Bern\n#### 1,000;1000\n")
    shown = forethought("grade", file, "--response-column", "said", "--gold-column", "key").stdout
    assert "[red]Oslo" in shown
    assert "\x1b" not in shown
    assert "1 of 2 right (50.0%)" in shown


@pytest.mark.parametrize(
    ("rows", "flags", "cause"),
    [
        ([{"response": "1"}], [], "--gold-column"),
        ([{"response": "1", "gold": "1"}, {"response": "2"}], [], "row 2"),
        ([{"response": ["1", "2"], "gold": "1"}], [], "its own row"),
        (ROWS[:1], ["--tolerance", "nan"], "--tolerance"),
    ],
)
def test_bad_input_is_named(tmp_path, rows, flags, cause):
    result = CliRunner().invoke(app, ["grade", str(write(tmp_path / "rows.jsonl", rows)), *flags])
    assert (type(result.exception), result.stdout) == (InputError, "")
    assert cause in str(result.exception)
