import asyncio
import threading

import numpy as np
import pytest

from forethought.errors import InputError
from forethought.usercode import as_bool, as_number, is_plugin, load_function, split_options, supervised

FILE = """\
import asyncio, sys, time
def fine(answer, gold, slack=0):
    return abs(int(answer) - int(gold)) <= slack
def raises(answer, gold):
    return {}[answer]
def exits(answer, gold):
    sys.exit(3)
def spins(answer, gold):
    while True: answer += ""
def sleeps(answer, gold):
    time.sleep(5)
async def waits(answer, gold):
    await asyncio.sleep(5)
def forgets(answer, gold):
    answer == gold
async def later(answer, gold):
    return answer == gold
def short(answer):
    return True
"""


@pytest.fixture
def grader(tmp_path):
    (tmp_path / "mine.py").write_text(FILE)
    return lambda name: load(f"{tmp_path}/mine.py:{name}")


def load(source):
    return load_function(source, "grader", ("answer", "gold"), as_bool, "True or False")


def blocking(function, *args):
    return function(*args)


def awaited(function, *args):
    return asyncio.run(function.acall(*args))


def in_bulk(function, *args):
    return supervised(lambda: function(*args))


@pytest.mark.parametrize("way", [blocking, awaited, in_bulk])
def test_options_reach_the_function_and_it_may_be_async(grader, way):
    assert [way(grader(name), "1", "3") for name in ("fine", "fine:slack=2", "later")] == [False, True, False]


@pytest.mark.parametrize("way", [blocking, awaited, in_bulk])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("raises", "failed at mine.py, line 5: KeyError"),
        ("exits", "failed at mine.py, line 7: SystemExit"),
        ("forgets", r"\(mine.py, line 14\) returned None. It should return True or False"),
    ],
)
def test_a_fault_is_told_with_its_file_and_line(grader, way, name, message):
    with pytest.raises(InputError, match=message):
        way(grader(name), "1", "1")


@pytest.mark.parametrize(
    ("way", "name", "line"), [(in_bulk, "spins", 9), (awaited, "sleeps", 11), (awaited, "waits", 13)]
)
def test_a_hang_is_told_with_the_line_that_it_was_on(grader, monkeypatch, way, name, line):
    function, before = grader(name), set(threading.enumerate())
    monkeypatch.setenv("FORETHOUGHT_CODE_TIMEOUT", "0.5")
    with pytest.raises(InputError, match=f"still running at mine.py, line {line} after 0.5 seconds"):
        way(function, "1", "1")
    if name == "spins":
        for thread in set(threading.enumerate()) - before:
            thread.join(60)
            assert not thread.is_alive()


@pytest.mark.parametrize(("name", "message"), [("short", "line 18.*too many"), ("fine:slak=1", "line 2.*'slak'")])
def test_a_function_that_cannot_be_called_is_refused_as_it_loads(grader, name, message):
    with pytest.raises(InputError, match=message):
        grader(name)


def test_other_code_or_other_options_have_another_id(grader):
    def within(slack):
        return lambda answer, gold: abs(answer - gold) <= slack

    specs = [grader(name) for name in ("fine", "fine:slack=1", "later")]
    functions = [load(f) for f in (within(1), within(2), lambda a, g: a == g, lambda a, g: a != g)]
    assert len({each.id for each in specs + functions}) == 7
    assert (load(within(1)).id, grader("fine").id) == (functions[0].id, specs[0].id)


def test_options_are_split_from_the_code_that_they_follow():
    assert split_options(r"C:\a\b.py:lead:k=4,how=mean:on=true,at=(1,2)") == (
        r"C:\a\b.py:lead",
        {"k": 4, "how": "mean", "on": True, "at": (1, 2)},
    )
    assert [is_plugin(spec) for spec in ("esc:keep=0.5", "mine:lead:k=4", "a.py:k=4")] == [False, True, True]


def test_numpy_results_are_taken_and_text_is_not():
    assert (as_bool(np.True_), as_number(np.float32(0.5))) == (True, 0.5)
    for convert, result in [(as_bool, "False"), (as_bool, 0.5), (as_number, "1"), (as_number, float("nan"))]:
        with pytest.raises((TypeError, ValueError)):
            convert(result)
