import datetime
import json
import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forethought.errors import InputError
from forethought.sandbox import run_program
from forethought.sandbox.values import read_reply, write_answer
from tests.sandbox.support import needs_kernel, run

both = pytest.mark.parametrize("sandbox", [pytest.param("kernel", marks=needs_kernel), "monty"])


@both
@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("ans = 0\nprint(5)\n7", 0),
        ("def solution():\n    return 18\nprint('working')", 18),
        ("def solver(rows=3):\n    return rows * 6", 18),
        ("def solution():\n    print(18)", 18),
        ("def solution(rows):\n    return rows * 6\nprint(solution(3))", 18),
        ("solution = {'x': 18}\nsolution['x']", 18),
        ("print(5)\n3 * 6", 18),
        ("print(5)\nprint(2.5)\nprint()", 2.5),
        ("print('Total:', 18)", "Total: 18"),
        ("if __name__ == '__main__':\n    print(18)", 18),
        ("def main():\n    return 18\nif __name__ == '__main__':\n    main()\n", 18),
        ("print('=' * 9)\nprint(18)\nprint('=' * 9)", 18),
        ("result = 18", 18),
        ("solution = 18", 18),
        ("def count_seats():\n    return 18", 18),
        ("ans = math.floor(sqrt(330))", 18),
        ("ans = (datetime(2024, 3, 1) - timedelta(days=1)).day", 29),
        ("ans = datetime.date(2024, 3, 1)", datetime.date(2024, 3, 1)),
        ("ans = (1, [2.5, 'a'], {3: None})", (1, [2.5, "a"], {3: None})),
        ("```python\nreturn 18\n```", 18),
    ],
)
def test_the_answer_is_taken_from_wherever_the_program_left_it(code, value, sandbox):
    result = run(code, sandbox=sandbox)
    assert (result.value, type(result.value), result.error) == (value, type(value), None)


@needs_kernel
@pytest.mark.parametrize(
    ("expression", "value", "text"),
    [
        ("18.0", 18.0, "18"),
        ("17.999999999999996", 17.999999999999996, "18"),
        ("0.1 + 0.2", 0.1 + 0.2, "0.3"),
        ("1234567890123.5", 1234567890123.5, "1234567890123.5"),
        ("2.5e-7", 2.5e-7, "0.00000025"),
        ("-0.0", 0.0, "0"),
        ("2**80", 2**80, "1208925819614629174706176"),
        ("Fraction(3, 4)", Fraction(3, 4), "3/4"),
        ("Decimal('2.50')", 2.5, "2.5"),
        ("np.int64(7)", 7, "7"),
        ("np.float64(1.5)", 1.5, "1.5"),
        ("np.array([2]) > 1", [True], "True"),
        ("np.longdouble(1.5)", 1.5, "1.5"),
        ("__import__('mpmath').mpf(18)", 18.0, "18"),
        ("sympy.Integer(7)", 7, "7"),
        ("Rational(3, 4)", Fraction(3, 4), "3/4"),
        ("sympy.Float(1.5)", 1.5, "1.5"),
        ("sympy.sqrt(2)", math.sqrt(2), r"\sqrt{2}"),
        ("Symbol('x') ** 2 / 3", "x**2/3", r"\frac{x^{2}}{3}"),
        ("solve(Symbol('x') - 4)", [4], "4"),
        ("solve(Symbol('x') ** 2 - 4)", [-2, 2], "-2, 2"),
        ("solve(Symbol('x') - 4, dict=True)", [{"x": 4}], "4"),
        ("sympy.solveset(Symbol('x') - 4)", [4], "4"),
        ("solve_it([Symbol('x') - 4, Symbol('y') - 5], symbols('x y'))", {"x": 4, "y": 5}, "x = 4, y = 5"),
        ("solve_it(Symbol('x', positive=True) + 4, Symbol('x', positive=True))", {"x": None}, None),
        ("Eq(1, 1)", True, "True"),
        ("(3, 4.0)", (3, 4.0), "(3, 4)"),
        ("1 - 2j", 1 - 2j, "1 - 2i"),
        ("datetime(2024, 1, 31) + relativedelta(months=1)", datetime.datetime(2024, 2, 29), "2024-02-29"),
        ("float('inf')", math.inf, None),
        ("-sympy.oo", -math.inf, None),
        ("[]", [], None),
        ("'a\\ud800'", "a?", "a?"),
    ],
)
def test_a_value_comes_back_as_plain_data_with_a_text_to_vote_with(expression, value, text):
    result = run(f"ans = {expression}")
    assert (result.value, type(result.value), result.text) == (value, type(value), text)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("After 3 days: 18.0", "18"),
        ("Ann's stall makes $1,250.50 a day.", "1250.5"),
        ("She makes $18 at the farmers' mid-week market.", "18"),
        ("It opens on March 3", "It opens on March 3"),
        ("The answer is 17.999999999999996", "18"),
        ("x = 3/4", "3/4"),
        ("x = 1, y = 2", "x = 1, y = 2"),
        ("The date is March 3", "March 3"),
        ("12:30", "12:30"),
        ("2 + x", "2 + x"),
        ("Total: nan", None),
    ],
)
def test_a_printed_sentence_votes_with_the_answer_in_it(line, text):
    result = run(f"print({line!r})")
    assert (result.value, result.text) == (line, text)
    assert run(f"ans = {line!r}").text == line


@both
def test_of_several_numbers_in_a_sentence_the_computed_one_votes(sandbox):
    assert run("print(f'She earns ${6 * 3} in every 7 days.')", sandbox=sandbox).text == "18"
    assert run("print(f'It takes {7 - 4} hours and {5 * 6} minutes')", sandbox=sandbox).text.startswith("It takes")


@needs_kernel
@pytest.mark.parametrize("code", ["import sys\nsys.stdout.write('18\\n')", "print(18)\nopen('f', 'w').write('note')"])
def test_the_count_that_a_last_write_returns_is_not_the_answer(code):
    assert run(code).value == 18


@both
def test_an_integer_too_long_for_str_comes_back_whole(sandbox):
    result = run("ans = 10**5000", sandbox=sandbox)
    assert result.value - 10**5000 == 0
    assert result.text == "1" + "0" * 5000


@needs_kernel
def test_a_printed_object_counts_as_the_object():
    result = run("from sympy import sqrt\nprint([sqrt(8)])")
    assert (result.output, result.text) == ("[2*sqrt(2)]\n", r"2 \sqrt{2}")


@needs_kernel
def test_libraries_that_are_not_preloaded_can_be_imported_and_others_are_missing():
    assert run("from scipy.special import comb\nans = comb(5, 2)").value == 10
    assert run("import pytest").error == "ModuleNotFoundError: No module named 'pytest' (line 1)"


@needs_kernel
def test_a_random_program_repeats():
    code = "ans = (random.random(), np.random.rand(), list({'a', 'b', 'c', 'd'}))"
    assert run(code).value == run(code).value != None  # noqa: E711


@needs_kernel
def test_exiting_keeps_the_answer_unless_it_reports_failure():
    assert run("print(18)\nexit()").value == 18
    assert run("ans = 18\nexit(1)").error == "SystemExit: 1 (line 2)"


@both
def test_a_failure_names_the_exception_and_line_and_keeps_the_output(sandbox):
    result = run("print('start')\ndef solution():\n    return 1 / 0", sandbox=sandbox)
    assert (result.value, result.text, result.output) == (None, None, "start\n")
    assert result.error == "ZeroDivisionError: division by zero (line 3)"


@both
@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("", "no answer"),
        ("x = 1", "no answer"),
        ("def half():\n    return 9\nwhole = 2 * half()", "no answer"),
        ("ans = (", "SyntaxError"),
        ("ans = hats", "NameError"),
        ("ans = 1\0", "Error"),
    ],
)
def test_a_program_without_an_answer_says_why(code, cause, sandbox):
    result = run(code, sandbox=sandbox)
    assert result.value is None
    assert cause in result.error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"code": None}, "string"),
        ({"timeout": 0}, "timeout=0"),
        ({"timeout": math.nan}, "timeout=nan"),
        ({"memory": "1G"}, "MiB"),
        ({"sandbox": "kernal"}, "Did you mean 'kernel'"),
    ],
)
def test_a_bad_argument_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        run_program(**{"code": "ans = 1"} | arguments)


SCALARS = st.one_of(
    st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(), st.fractions(), st.dates(), st.timedeltas()
)


@given(
    st.recursive(
        SCALARS, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(SCALARS, inner), max_leaves=8
    )
)
def test_plain_data_survives_the_journey(value):
    assert repr(read_reply(write_answer(value), "").value) == repr(value)


KINDS = ["int", "fraction", "complex", "date", "datetime", "timedelta", "bytes", "dict", "set", "list", "eval"]
LEAVES = st.none() | st.integers() | st.floats() | st.sampled_from(["1e999999999", "ff", ""])


@given(
    st.recursive(
        LEAVES,
        lambda inner: st.builds(
            lambda kind, parts: [kind, *parts], st.sampled_from(KINDS), st.lists(inner, max_size=3)
        ),
    )
)
def test_a_forged_reply_gives_a_value_or_an_error(value):
    result = read_reply(json.dumps({"value": value, "text": None}).encode(), "")
    assert (result.value is None) == (result.error is not None)


@needs_kernel
@pytest.mark.parametrize(
    "reply",
    [
        "b'[' * 60000",
        "__import__('pickle').dumps(1)",
        """b'{"value": ["fraction", "1e999999999", null], "text": null}'""",
    ],
)
def test_what_a_program_writes_to_the_reply_pipe_is_only_read_as_data(reply):
    assert "cannot be read" in run(f"import os\nos.write(3, {reply} + b'\\n')\nos._exit(0)").error
