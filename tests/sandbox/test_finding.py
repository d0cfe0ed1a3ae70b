import pytest
from hypothesis import given
from hypothesis import strategies as st

from forethought.sandbox import find_program
from tests.sandbox.support import run

REPLIES = {
    "bare": "rows = 3\nans = rows * 6",
    "fenced": "Here it is:\n```python\nans = 18\n```\nSo the total is 99.",
    "no language": "```\nans = 18\n```",
    "capitals and CRLF": "```Python\r\nrows = 3\r\nans = rows * 6\r\n```\r\n",
    "tildes": "~~~py\nans = 18\n~~~",
    "never closed": "Sure!\n```python\nans = 18",
    "opened by the prompt": "ans = 18\n```\nThat prints:\n```\n99\n",
    "on one line": "```python ans = 18```",
    "opened after prose": "The code: ```python\nans = 18\n```",
    "in a list": "1. Run this:\n   ```python\n   rows = 3\n   ans = rows * 6\n   ```",
    "output block": "```python\nprint(3 * 6)\n```\n```output\nans = 99\n```",
    "untagged output": "```python\nprint(3 * 6)\n```\nOutput:\n```\n99\n```",
    "output that looks like code": "```python\ndef solution():\n    return 18\n```\nIt gives:\n```\nans = 99\n```",
    "heading after": "Try this:\ndef solution():\n    return 18\n\nOutput\n99",
    "one calculation": "(16 - 3 - 4) * 2",
    "one fenced calculation": "```\nsum([9, 9])\n```",
    "shell block first": "```bash\npip install sympy\n```\n```python\nans = 18\n```",
    "definition then use": "```python\ndef area(w):\n    return 3 * w\n```\nNow:\n```python\nprint(area(6))\n```",
    "built in steps": "```python\nn = 3\n```\n```python\nn += 3\n```\n```python\nn = n * 3\nprint(n)\n```",
    "corrected": "```python\nn = 1 / 0\nans = n\n```\nOops.\n```python\nn = 18\nprint(n)\n```",
    "after thinking": "<think>\n```python\nans = 99\n```\n</think>\nans = 18",
    "prose around": "Let's count (it's easy:\nrows = 3\nans = rows * 6\nThat's the total.",
    "prose between": "First, the rows:\nrows = 3\nThen we multiply them.\nans = rows * 6",
    "runs on to another question": "ans = 18\n\nQuestion: How many hats?\nans = 99",
    "label after": "print(18)\nOutput:\n99",
    "prose in a docstring": 'Try:\ndef solution():\n    """Count.\nThe hats are red.\n"""\n    return 18\nDone!',
    "open brackets": "We sum:\nans = sum([\n9,\n9,\n])\nThat is all.",
    "function body": "    # six a row\n    rows = 3\n    return rows * 6\n",
    "trimmed function body": "rows = 3\n    seats = 6\n    return rows * seats",
    "body then call": "    rows = 3\n    return rows * 6\nans = solver()",
    "fenced body": "```python\n    rows = 3\n    return rows * 6\n```",
    "top-level return": "from math import *\nfor n in range(99):\n    if sqrt(2 * n) == 6:\n        return n",
    "helper then return": "def triple(n):\n    return 3 * n\nreturn triple(6)",
    "tags": "<code>\nans = 18\n</code>",
}


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_the_program_in_a_reply_is_found_and_runs(reply):
    assert run(find_program(reply)).value == 18
    assert run(reply).value == 18


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "The answer is 18.",
        "18",
        "12/25/2020",
        "It is 6 * 3",
        "if it rains, we stay",
        "```json\n{}\n```",
        "```python\n```",
    ],
)
def test_a_reply_without_code_has_no_program(reply):
    assert find_program(reply) is None


def test_a_program_is_returned_as_written():
    program = "# Seats in the hall\nrows = 3  # front only\n\nans = rows * 6"
    assert find_program(f"Solution:\n{program}\n\nI hope this helps.") == program


@pytest.mark.parametrize("reply", ["ans = 9\nans = ans * (1 +", "total = 1\ntotal cost = 5\nans = total"])
def test_broken_code_fails_rather_than_giving_a_partial_answer(reply):
    assert "SyntaxError" in run(find_program(reply)).error


def test_valid_python_is_run_as_it_is_even_with_a_fence_in_a_string():
    assert run('ans = """\n```python\nans = 1\n```\n""".count("`")').value == 6


@pytest.mark.parametrize("unit", ["`", " ", "(", '"', "a,", "a ", "a:", "x = (\n", "```py\nx=1\n", "\\", "if a:", "\n"])
def test_repetitive_text_does_not_stall_the_search(unit):
    found = find_program("```python\nans = 1\n" + unit * (30_000 // len(unit)))
    assert found.startswith(("ans = 1", "def solution"))
    assert find_program("ans = 1\n" + unit * 1_000_000) is None


PIECES = [
    "```",
    "```python",
    "\n",
    "\n",
    "    ",
    "x = 1",
    "return x",
    '"""',
    "(",
    ")",
    "#",
    "Some words",
    "def f():",
    "\r",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join))
def test_any_text_gives_a_program_or_none(text):
    found = find_program(text)
    assert found is None or found.strip()
