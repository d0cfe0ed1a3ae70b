import itertools
import json
import subprocess
import sys

import pytest

from forethought.answers import extract
from forethought.errors import InputError
from forethought.records import Exemplar
from forethought.tasks import load_task
from forethought.tasks.benchmarks import BENCHMARKS, find_benchmark
from tests.support import ROOT, SHARED_DATA, forethought, needs_shared_data

PUBLISHED = SHARED_DATA / "benchmarks"
SIZES = {
    "gsm8k": 1319,
    "gsm_hard": 1319,
    "svamp": 1000,
    "asdiv": 2305,
    "multiarith": 600,
    "aqua": 254,
    "math": 5000,
    "math500": 500,
    "aime_2024": 30,
    "aime_2025": 30,
    "olympiad": 675,
    "finqa": 500,
    "convfinqa": 421,
    "tatqa": 1668,
    "date_understanding": 250,
    "colored_objects": 250,
    "penguins": 146,
    "object_counting": 250,
    "repeat_copy": 32,
}


def sums(count):
    return [{"question": f"{n} and 1000?", "answer": f"Add them.\n#### {n + 1000:,}"} for n in range(count)]


@needs_shared_data
@pytest.mark.parametrize("name", [benchmark.name for benchmark in BENCHMARKS if not benchmark.kind])
async def test_every_published_gold_is_right_when_boxed(name):
    task = load_task(name, data_dir=PUBLISHED)
    assert len({problem.id for problem in task.problems}) == SIZES[name]
    for problem in task.problems:
        value = extract(rf"\boxed{{{problem.gold}}}", problem.question.choices).stated
        assert (await task.score(problem, value)).correct, (problem.id, problem.gold, value)


@needs_shared_data
@pytest.mark.parametrize("name", [name for name in SIZES if name != "math"])
def test_a_published_file_given_by_path_holds_the_same_problems(name):
    by_name = load_task(name, data_dir=PUBLISHED)
    for ours, theirs in zip(load_task(by_name.source).problems, by_name.problems, strict=True):
        assert (ours.question.text, ours.question.choices) == (theirs.question.text, theirs.question.choices)
        assert len({gold.replace(",", "").strip("()").lstrip("0") for gold in (ours.gold, theirs.gold)}) == 1


@needs_shared_data
def test_the_last_box_of_a_solution_is_the_answer_that_math500_publishes():
    boxes = {problem.question.text: problem.gold for problem in load_task("math", data_dir=PUBLISHED).problems}
    subset = load_task("math500", data_dir=PUBLISHED).problems
    assert [boxes[problem.question.text] for problem in subset] == [problem.gold for problem in subset]


@pytest.mark.parametrize(
    ("file", "given"), [("gsm8k/test.jsonl", ""), ("gsm8k/test.jsonl", "gsm8k"), ("test.jsonl", "")]
)
def test_the_folder_may_be_the_parent_the_benchmarks_own_or_flat(write, tmp_path, monkeypatch, file, given):
    path = write(file, sums(2))
    monkeypatch.setenv("FORETHOUGHT_DATA_DIR", str(tmp_path / given))
    task = load_task("gsm8k")
    assert task.source == str(path)
    assert [(problem.id, problem.gold) for problem in task.problems] == [("gsm8k-0", "1000"), ("gsm8k-1", "1001")]


def test_another_benchmarks_file_is_not_taken_for_this_one(write):
    folder = write("aime2024/test.jsonl", [{"problem": "q", "answer": "1"}]).parent
    with pytest.raises(InputError, match=r"no test\.jsonl for aime_2025"):
        load_task("aime_2025", data_dir=folder)
    with pytest.raises(InputError, match=r"not in the layout of gsm8k \(it has no 'question'\)"):
        load_task("gsm8k", data_dir=folder)


def test_exemplars_are_a_seeded_sample_of_the_training_split_read_on_demand(write, tmp_path, caplog):
    write("test.jsonl", sums(1))
    assert load_task("gsm8k", data_dir=tmp_path).exemplars(5, 0) is None
    assert "no train.jsonl" in caplog.text
    task = load_task("gsm8k", data_dir=tmp_path)
    write("train.jsonl", sums(50))
    assert task.exemplars(5, 0) == task.exemplars(5, 0) != task.exemplars(5, 1)
    assert Exemplar("7 and 1000?", "1007", "Add them.\n#### 1,007") in task.exemplars(50, 0)
    with pytest.raises(InputError, match="has 50"):
        task.exemplars(51, 0)


def test_every_problem_of_the_training_split_has_enough_examples_besides_itself(write, tmp_path):
    write("train.jsonl", sums(6) * 2)
    task = load_task("gsm8k", data_dir=tmp_path, split="train")
    assert task.name == "gsm8k-train"
    for count, problem in itertools.product((1, 5), task.problems):
        assert len({exemplar.question for exemplar in task.exemplars(count, 0)} - {problem.question.text}) >= count
    with pytest.raises(InputError, match="has 5"):
        task.exemplars(6, 0)


@pytest.mark.parametrize(
    ("typed", "name"),
    [("GSM8K", "gsm8k"), ("MATH-500", "math500"), ("aime2024", "aime_2024"), ("bbh_date", "date_understanding")],
)
def test_a_name_may_be_spelled_as_papers_spell_it(typed, name):
    assert find_benchmark(typed).name == name


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gsm8", {}, "Did you mean 'gsm8k'"),
        ("gsm8k", {"split": "tset"}, "Did you mean 'test'"),
        ("gsm8k", {"answer_column": "a"}, "for your own files"),
        ("tatqa", {}, "tatqa_dataset_dev.json .*--data-dir"),
        ("missing.csv", {}, "missing.csv: No such file"),
        (ROOT / "docs", {}, "is a folder"),
    ],
)
def test_a_wrong_name_or_option_says_what_to_do(name, options, message):
    with pytest.raises(InputError, match=message):
        load_task(name, **options)


def test_the_command_and_the_manual_list_every_benchmark():
    listing = {task["name"]: task for task in json.loads(forethought("tasks", "--json").stdout)["tasks"]}
    assert listing.keys() == {*SIZES, "game24", "humaneval", "crosswords"}
    assert (listing["gsm8k"]["hub_id"], listing["gsm8k"]["files"]) == ("openai/gsm8k", ["gsm8k/test.jsonl"])
    table, manual = forethought("tasks").stdout, (ROOT / "docs" / "topics" / "tasks.md").read_text()
    for name, task in listing.items():
        assert name in table
        assert all(f"`{text}`" in manual for text in (name, task["hub_id"] or name, task["files"][0]))


def test_importing_tasks_loads_nothing_heavy():
    code = (
        "import sys, forethought.tasks; print({'pandas', 'pyarrow', 'datasets', 'sympy', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
