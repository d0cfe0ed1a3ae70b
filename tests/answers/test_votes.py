from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forethought.answers import agrade, as_number, grade, group, same, tally


@pytest.mark.parametrize(
    ("values", "votes"),
    [
        (["0.5", "1/2", None, r"\frac{1}{2}"], {"0.5": 3}),
        (["17.999999999999996", "18", "18.0", "18.000000000000004"], {"17.999999999999996": 4}),
        (["0.0000002", "0.0000004"], {"0.0000002": 1, "0.0000004": 1}),
        (["25%", "25", "0.25"], {"25%": 2, "0.25": 1}),
        (["40", "40 cm", "40 m"], {"40": 2, "40 m": 1}),
        (["4:20", "2:10"], {"4:20": 1, "2:10": 1}),
        (["3", r"\sqrt{8}", r"2\sqrt{2}", "2.8284271247461903"], {r"\sqrt{8}": 3, "3": 1}),
        (["b", "a", "A", "B", "c"], {"b": 2, "a": 2, "c": 1}),
        ([None, None], {}),
    ],
)
async def test_equal_answers_vote_together_most_first(values, votes):
    assert list((await tally(values)).items()) == list(votes.items())


VALUES = st.sampled_from(
    ["25", "25%", "0.25", "1/4", "x = 25", "25 cm", "25 m", "5^2", r"\sqrt{625}", "x + y = 25", "(1,2)", "1, 2", "yes"]
)


@given(st.lists(VALUES | st.none(), max_size=8), st.integers(0, 8))
async def test_later_votes_never_regroup_earlier_ones(values, count):
    assert await group(values[:count]) == (await group(values))[:count]


@given(VALUES, VALUES)
def test_sameness_is_symmetric(a, b):
    assert same(a, b) == same(b, a)


@given(st.fractions(max_denominator=10**6), st.fractions(max_denominator=10**6))
def test_fractions_are_the_same_only_if_equal(a, b):
    doubled = rf"\frac{{{2 * a.numerator}}}{{{2 * a.denominator}}}"
    assert same(doubled, str(a))
    assert same(doubled, str(b)) == (a == b)


@pytest.mark.parametrize(
    ("value", "number"),
    [("$1,200.50", "1200.5"), ("12.5%", "12.5"), ("3 km", "3"), ("2 million", "2000000"), ("1 1/3", "4/3")],
)
def test_a_value_denotes_an_exact_number(value, number):
    assert as_number(value) == Fraction(number)


@pytest.mark.parametrize("value", ["Paris", "1/0", "3x", "1, 2", "9" * 5000, "1e999999999", "nan"])
def test_other_values_denote_none(value):
    assert as_number(value) is None


async def test_a_tolerance_is_relative_to_the_gold():
    assert (await agrade("1009", "1,000", tolerance=0.01)).correct
    assert not (await agrade("1011", "1,000", tolerance=0.01)).correct
    assert (await agrade("3.14", r"\pi", tolerance=0.001)).correct
    assert not (await agrade("3.1", r"\pi", tolerance=0.001)).correct


def test_no_answer_is_never_right():
    assert not grade(None, "").correct
