"""Labels, and the `runs` and `report` commands as functions."""

import pytest

import forethought
from forethought import InputError
from tests.evaluation.sums import doubler, write_sums
from tests.evaluation.test_commands import json_of, text_of


def test_a_label_names_a_run_everywhere_and_is_no_part_of_its_identity(tmp_path):
    sums = write_sums(tmp_path / "sums.jsonl", 5)
    ids = {forethought.evaluate(sums, doubler(), branches=2, label=label).run_id for label in ("old", "Mine", None)}
    assert [(run.id, run.label) for run in forethought.list_runs().runs] == [(*ids, "Mine")]
    assert "Mine" in text_of("runs", "list")
    assert forethought.replay("Mine").problems == forethought.show_run("Mine").run.done == 5
    forethought.report_runs(output=tmp_path / "report.html", figures=tmp_path, formats="svg")
    assert ">Mine<" in (tmp_path / "sums-tokens.svg").read_text()
    with pytest.raises(InputError, match="one line"):
        forethought.evaluate(sums, doubler(), label="a\nb")


def test_any_number_of_runs_are_set_against_the_last_on_the_problems_that_all_have(tmp_path):
    sums = write_sums(tmp_path / "sums.jsonl", 10)
    wrong = doubler(dict.fromkeys(range(10), "The answer is -1."), name="poor", identity={"backend": "poor"})
    runs = [
        forethought.evaluate(sums, doubler(), branches=2, label="a"),
        forethought.evaluate(sums, doubler(), branches=3, limit=5),
        forethought.evaluate(sums, wrong, branches=2),
    ]
    found = forethought.compare_runs(ids := [run.run_id for run in runs])
    assert [(each.problems, each.difference) for each in found.differences] == [(5, runs[1].accuracy)] * 2
    assert [found.names[each] for each in ids] == ["a", "vote-3, scripted, 5 problems", "vote-2, poor, 10 problems"]
    assert json_of("runs", "compare", *ids) == found.to_dict()
    with pytest.raises(InputError, match="two runs or more"):
        forethought.compare_runs("latest")
