import asyncio
import enum
import json
import uuid
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretStr, create_model, field_validator

from forethought import InputError
from forethought.answers import Maths, extract, grade, kind_of
from forethought.answers.graded import Graded
from forethought.answers.json_values import field_agreement
from forethought.answers.open import Open
from forethought.model import ToolCall

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)

ADDRESS = {
    "type": "object",
    "properties": {"zip": {"type": "string"}, "floor": {"type": "number"}},
    "required": ["zip"],
}
WEATHER = {"name": "weather", "parameters": {"properties": {"city": {"type": "string"}}, "required": ["city"]}}


def votes(kind, *replies):
    return asyncio.run(kind.group([kind.read(reply).stated for reply in replies]))


def right(kind, reply, gold):
    return asyncio.run(kind.grade(kind.read(reply).stated, gold)).correct


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@quick
@given(st.dictionaries(st.text(max_size=3), values, max_size=4))
def test_json_agrees_whatever_its_spacing_order_and_escapes(value):
    backwards = json.dumps(dict(reversed(value.items())), indent=3, ensure_ascii=False)
    first, *others = votes(kind_of("json"), json.dumps(value), backwards, f"Here:\n```json\n{backwards}\n```")
    assert others == [first, first]
    assert json.loads(first) == value


def test_strings_stay_strings_and_invalid_json_abstains():
    replies = ['{"zip": "02134", "floor": 2}', '{"floor": 2.0, "zip": "02134"}', '{"zip": "2134", "floor": 2}']
    invalid = ['{"zip": 2134}', "{}", '{"zip": "1", "floor": NaN}', '{"zip": "1"', "02134", "[" * 5000]
    a, b, c, *rest = votes(kind_of(ADDRESS), *replies, *invalid)
    assert a == b != c
    assert rest == [None] * len(invalid)
    assert len({*votes(kind_of("json"), '{"a": true}', '{"a": 1}', '{"a": "1"}')}) == 3


def test_a_types_own_validator_is_part_of_its_schema():
    class Even(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def even(cls, n):
            assert {0: True, 1: False}[n % 4]
            return n

    assert votes(kind_of(Even), '{"n": 1}', '{"n": 2}', '{"n": 4}') == [None, None, '{"n": 4}']


def test_replies_that_give_equal_objects_agree():
    class Order(BaseModel):
        name: str = Field(alias="fullName")
        count: int = 1
        note: str | None = None
        tags: set[int] = set()

    short, long = '{"fullName": "Al", "tags": [8, 0]}', '{"fullName": "Al", "count": 1, "tags": [0, 8], "other": 2}'
    first, second, third = votes(kind := kind_of(Order), short, long, '{"fullName": "Al", "count": 2, "tags": [0, 8]}')
    assert first == second != third
    assert field_agreement(first, [first, third]) == {"fullName": 1, "count": 0.5, "note": 1, "tags": 1}
    assert right(kind, long, short)


@pytest.mark.parametrize(
    "fields", [{"key": (SecretStr, ...)}, {"key": (str, ...), "id": (uuid.UUID, Field(default_factory=uuid.uuid4))}]
)
def test_a_type_that_cannot_write_its_value_back_keeps_the_replys_text(fields):
    Login = create_model("Login", **fields)
    assert votes(kind_of(Login), '{"key": "a"}', '{"key":"a"}') == ['{"key": "a"}'] * 2


def test_an_invalid_reply_names_the_rule_that_it_breaks():
    kind = kind_of({"properties": {"price": {"type": "number", "multipleOf": 0.01}}})
    assert votes(kind, '{"price": 19.99}', r'{"name": "\ud83d"}') == ['{"price": 19.99}', None]
    assert kind.read('{"price": 0.125}').abstained == 'invalid ($.price breaks "multipleOf": 0.01)'


def test_each_field_has_its_own_agreement():
    answers = ['{"a": 1, "b": {"c": [1]}}', '{"a": 1, "b": {"c": [2]}, "d": 0}', '{"a": 1, "b": {"c": [1]}}', None]
    assert field_agreement(answers[0], answers) == {"a": 0.75, "b.c": 0.5, "d": 0.5}
    assert field_agreement("[1, 2]", ["[1, 2]"]) == field_agreement("7", ["7"]) == {}


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        *[(reply, "card_lost") for reply in ("card_lost", '"card_lost"', "Card lost.", '{"label": "card_lost"}')],
        *[("Intent: **spam**", "spam"), ("not spam", "not spam"), ("C#", "C#"), ("c++.", "C++"), ("c", "C")],
        *[("-1", "-1"), ("1.", "1"), ("It is hardly spam", None), ("- spam\n- C", None), ("C-.", None), ("eggs", None)],
    ],
)
def test_a_label_is_read_only_where_it_is_given(reply, label):
    assert kind_of(["card_lost", "spam", "not spam", "C", "C#", "C++", 1, -1]).read(reply).value == label


def test_labels_keep_their_types():
    Mood = enum.Enum("Mood", {"UP": "glad", "DOWN": "sad"})
    assert kind_of(Mood).parse("sad") is Mood.DOWN
    assert kind_of(bool).parse(kind_of(bool).read("False.").value) is False
    assert kind_of(Literal[1, 2]).parse("2") == 2
    assert kind_of([f"label {n}" for n in range(5000)]).read("Label 4999").value == "label 4999"


def test_calls_agree_by_name_and_arguments_in_any_order():
    kind = kind_of(tools=[{"type": "function", "function": WEATHER}])
    oslo, lima = ToolCall("weather", '{"city":"Oslo"}', "1"), ToolCall("weather", '{ "city": "Lima" }', "2")
    both, reverse, one = (kind.read_sample("", calls).value for calls in ([oslo, lima], [lima, oslo], [oslo]))
    assert both == reverse != one
    assert kind.read_sample("Hello", ()).value == kind.read_sample(one, ()).value == "no call"
    for wrong in (ToolCall("time", "{}"), ToolCall("weather", "{}"), ToolCall("weather", '{"city"')):
        assert kind.read_sample("", [oslo, wrong]).abstained.startswith("invalid")
    assert kind_of(tools=[WEATHER], tool_choice="required").read_sample("Hello", ()).value is None
    assert kind_of(tools=[WEATHER], parallel=False).read_sample("", [oslo, lima]).value is None
    other = kind.read_sample("", [lima]).value
    assert field_agreement(one, [one, other, "no call", one]) == {"weather": 0.75, "weather.city": 0.5}


def test_replies_that_call_nothing_agree_as_their_own_kind_does():
    assert votes(kind_of("maths", tools=[WEATHER]), "The answer is 1/2", "The answer is 0.5") == ["0.5"] * 2
    forbidden = kind_of(tools=[WEATHER], tool_choice="none")
    assert (forbidden.votable(), forbidden.read_sample("Rain", ()).value) == (False, "Rain")
    assert kind_of(tools=[WEATHER], tool_choice={"type": "function", "function": WEATHER}).choice == "weather"


def test_short_text_ignores_case_and_punctuation_but_not_signs():
    assert votes(kind_of("text"), "The Beatles.", "beatles", "Answer: Beatles!", "beatles") == ["beatles"] * 4
    assert len({*votes(kind_of("text"), "-3", "3", "3.5", "35", "02134", "2134", "C#", "C")}) == 8
    assert right(kind_of("text"), "U.S.A.", '["United States", "USA"]')


def test_a_key_says_which_replies_agree():
    kind = kind_of(key=lambda reply: sorted(map(int, reply.split())) or None)
    assert votes(kind, "2 1", "3", "1 2", "one") == ["2 1", "3", "2 1", None]
    assert "ValueError" in kind.read("one").abstained
    assert right(kind, "2 1", "1 2") and right(kind, "2 1", "[1, 2]") and not right(kind, "2 1", "3")


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"output": []}, "empty"),
        ({"output": ["a", " "]}, "not empty"),
        ({"output": ["a", "b", "a "]}, "'a' is repeated"),
        ({"output": "yes, no"}, "Labels go in a list"),
        ({"output": {"type": "dict"}}, r"\$\.type"),
        ({"output": {"name": "string"}}, "no keyword"),
        ({"output": {"$ref": "#/$defs/missing"}}, "not in it"),
        ({"output": {"properties": {"default": {"$ref": "other.json"}}}}, "not in it"),
        ({"output": {"type": "string", "pattern": "("}}, "no regular expression"),
        ({"output": {"enum": ["x" * 300_000]}}, "limit"),
        ({"output": json.loads('{"items":' * 100 + "{}" + "}" * 100)}, "nested"),
        ({"output": asyncio.Lock}, "no JSON Schema"),
        ({"tools": [WEATHER, WEATHER]}, "Two tools"),
        ({"tools": [WEATHER], "tool_choice": "wether"}, "Did you mean 'weather'"),
        ({"tool_choice": "required"}, "no tools"),
        ({"tools": [{"name": "f", "input_schema": ADDRESS}]}, "under 'input_schema'"),
        ({"output": {"type": "json_schema", "json_schema": {"schema": ADDRESS}}}, "wrapped"),
        ({"key": "lower"}, "function"),
    ],
)
def test_what_cannot_be_asked_for_is_refused(asked, cause):
    with pytest.raises(InputError, match=cause):
        kind_of(**asked)


@pytest.mark.parametrize(
    ("asked", "replies"),
    [
        ("Draft a reply about the late parcel.", ["We will refund it within 5 days.", "We resend it within 5 days."]),
        ("What should I do with order 17?", ["You should cancel order 17.", "Please refund order 17."]),
        ("What should I do?", ["The answer is: we cancel order 17.", "The answer is: we refund order 17."]),
        ("Which plan, the 2023 or the 2024?", ["Stay away from the one of 2024.", "Take the one of 2024."]),
        ("Escribe un lema.", ["Café fresco desde 1990.", "El mejor pan del barrio desde 1990."]),
        ("写一句口号", ["新鲜咖啡，始于1990", "最好的面包，始于1990"]),
        ("Extract the address.", ['{\n "city": "Oslo",\n "zip": 150\n}', '{\n "city": "Lima",\n "zip": 150\n}']),
        ("Write a function.", ["```\nx = 1 + 2\nreturn 0\n```", "```\nprint(y)\nreturn 0\n```"]),
        ("What is the postcode?", ["02134", "2134"]),
        ("What is the postcode?", ["The answer is 02134.", "The answer is 2134."]),
        (
            "Order 12 had 3 bad cups. What now?",
            ["We will gladly refund you in 5 days.", "We must ask you to wait 5 days."],
        ),
        ("Can you add 1 to 2 lists?", ["```\nx = 1\nreturn 7\n```", "```\ny = b * 2 == c\nreturn 7\n```"]),
        ("Which 10 users are over 30?", [f"SELECT {c} FROM people WHERE active = 1 LIMIT 10;" for c in ("id", "name")]),
    ],
)
def test_replies_that_differ_do_not_agree_by_their_last_number(asked, replies):
    first, second, again = votes(Open(asked), *replies, replies[0])
    assert first == again != second


@pytest.mark.parametrize(
    ("asked", "replies"),
    [
        ("Tom has 6 bags of 7 nuts. How many nuts?", ["He has 42 nuts.", "So there are 42."]),
        (
            "Tom has 6 bags of 7 nuts. How many?",
            [f"{verb} each bag.\nAll are alike.\nWe get 42." for verb in ("Open", "See")],
        ),
        ("Multiply six by seven.", ["6 * 7 = 42, so that makes 42.", r"We get $\boxed{42}$", "42", "It is 42."]),
        ("Wie viele Nüsse hat Tom?", ["Die Antwort ist 42.", "42 Nüsse"]),
    ],
)
def test_sums_still_agree_when_the_request_does_not_name_its_kind(asked, replies):
    assert votes(Open(asked), *replies) == ["42"] * len(replies)


@quick
@given(st.lists(st.integers(990, 1030).map(lambda n: str(n / 10)), min_size=2, max_size=7), st.randoms())
def test_a_tolerance_groups_alike_in_any_order_and_no_group_drifts(numbers, random):
    kind, shuffled = Graded(Maths(), 0.01), random.sample(numbers, len(numbers))
    found = dict(zip(numbers, votes(kind, *numbers), strict=True))
    assert found == dict(zip(shuffled, votes(kind, *shuffled), strict=True))
    assert all(float(a) / float(b) < 1.0101 for a in found for b in found if found[a] == found[b])


def test_a_tolerance_joins_near_numbers_and_keeps_units_apart():
    kind = Graded(Maths(), 0.001)
    assert votes(kind, "12.5416666667", "12.54", "13", "12.54") == ["12.54", "12.54", "13", "12.54"]
    assert len({*votes(kind, "40.01 cm", "40 m")}) == 2


@pytest.mark.parametrize(
    ("gold", "same", "different"),
    [
        ("12.54%", ["12.5416666667", "0.125416666667", "12.5417%"], ["12.546", "12.5", "-12.541", "0.125417%"]),
        ("25.9%", ["0.25858", "25.86 percent"], ["25.84", "25.95", "25.86 million"]),
        ("-7.50%", ["-7.504"], ["-7.54", "7.504"]),
        ("33%", ["33.333", "1/3"], ["33.4%", "33.51"]),
        ("1%", ["1.02%"], ["0.75"]),
        ("12.54", [], ["12.5416666667"]),
        ("Q3 2023", ["2023Q3", "2023-Q3"], ["Q2 2023", "July 2023", "2023"]),
        ("December 2023", ["2023-12", "Dec 2023"], ["2023-11", "2023-12-01", "2023"]),
    ],
)
def test_golds_accept_the_same_value_written_otherwise(gold, same, different):
    for value in same + different:
        assert grade(extract(f"The answer is {value}.").stated, gold).correct == (value in same), value


def test_a_period_is_found_in_a_sentence():
    assert [extract(f"Sales were highest in {when}.").value for when in ("Q3 2023", "May 2021")] == [
        "Q3 2023",
        "May 2021",
    ]
