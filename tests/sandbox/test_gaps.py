"""What Monty cannot run is told apart from a program that is wrong."""

import pytest

from forethought import InputError, evaluate
from forethought.sandbox import failure_of
from tests.sandbox.support import needs_kernel, run
from tests.support import ScriptedModel

RIGHT = {
    "module": "from fractions import Fraction\nans = Fraction(36, 2)",
    "package": "import numpy.linalg\nans = 18",
    "assumed import": "def solution():\n    return Fraction(36, 2)",
    "member of a module": "from collections import OrderedDict\nans = OrderedDict(a=18)['a']",
    "method": "ans = int.from_bytes(b'\\x12', 'big')",
    "method of a date": "ans = date(2024, 5, 1).isocalendar()[1]",
    "builtin": "print(18)\nexit()",
    "syntax": "def rows():\n    yield 18\nans = next(rows())",
    "argument": "ans = sum({3}.union([6], [9]))",
    "inverse": "ans = pow(18, -1, 19)",
    "special method": "class A:\n    def __lt__(self, other): return True\nans = 9 * len(sorted([A(), A()]))",
    "lazy generator": "ans = next(18 // n for n in (1, 0))",
    "endless generator": "ans = next(n for n in itertools.count() if n > 17)",
    "scratch file": "open('note', 'w').close()\nans = 18",
    "order of a set": "assert list(set([3, 1, 2])) == [1, 2, 3]\nans = 18",
    "caught before a test": "try:\n    from heapq import merge\nexcept:\n    merge = 0\nassert merge\nans = 18",
    "caught import": "try:\n    import heapq\n    ans = heapq.nlargest(1, [18])[0]\nexcept Exception:\n    ans = 0",
    "caught name": "def solution():\n    try:\n        return Fraction(18)\n    except Exception:\n        return 0",
}
WRONG = {
    "ans = 1 / 0": "ZeroDivisionError",
    "ans = 1 + 'a'": "TypeError",
    "ans = 1 < 'a'": "TypeError",
    "def f(a): return a\nans = f(1, 2)": "TypeError",
    "ans = [].push(1)": "AttributeError",
    "ans = [].sort().pop()": "AttributeError",
    "from math import average": "ImportError",
    "import requests": "ModuleNotFoundError",
    "import subprocess": "ModuleNotFoundError",
    "def solution():\n    raise NotImplementedError": "NotImplementedError",
    "assert all(n > 1 for n in [1])": "AssertionError",
}


@pytest.mark.parametrize("code", RIGHT.values(), ids=RIGHT)
def test_a_right_program_is_never_called_wrong(code):
    result = run(code, sandbox="monty", memory=32)
    assert result.value == 18 or (result.unsupported and "--sandbox kernel" in result.error)


@needs_kernel
def test_those_programs_are_right():
    assert {run(code).value for code in RIGHT.values()} == {18}


@pytest.mark.parametrize(("code", "cause"), WRONG.items())
def test_a_wrong_program_keeps_its_own_error(code, cause):
    assert run(code, sandbox="monty").require_supported().error.startswith(cause)


async def test_tests_that_cannot_be_run_give_no_verdict():
    with pytest.raises(InputError, match=r"Monty.*No module named 'heapq'"):
        await failure_of("import heapq\nleast = lambda xs: heapq.nsmallest(1, xs)", "assert least([2]) == [2]", "monty")
    assert "AssertionError" in await failure_of("least = max", "assert least([1, 2]) == 1", "monty")


def test_a_set_and_a_random_number_vote_alike_in_every_sandbox():
    code = "ans = ({10, 3, 8}, {'b', 'a'}, random.random())"
    assert run(code, sandbox="monty").text == run(code).text == "(10, 3, 8, a, b, 0.844421851525)"


def test_one_branch_that_cannot_be_run_fails_the_vote(tmp_path):
    (path := tmp_path / "sums.csv").write_text("question,answer\nWhat is 6 * 3?,18\n")
    model = ScriptedModel(["ans = 18", RIGHT["module"], "ans = 18"])
    with pytest.raises(InputError, match=r"Every problem failed.*fractions.*--sandbox kernel"):
        evaluate(path, model, strategy="vote", draw="pal", branches=3, sandbox="monty", store=tmp_path / "store")
