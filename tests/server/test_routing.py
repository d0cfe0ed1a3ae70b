"""Which requests in plain text are voted on, and in whose words."""

import pytest

from forethought.answers.open import Open
from forethought.records import Branch
from forethought.strategies.draws.draw import answered
from forethought.wire.sorting import has_answer, is_problem
from tests.support import ScriptedModel

ESSAY = "Rome rewards walking. " * 20 + "Allow 3 days for the centre, and go in spring."
SUM = "What is 6 times 7?"


def sent(served):
    return [[message.content for message in request.prompt.messages] for request in served.model.requests]


@pytest.mark.parametrize(
    ("expected", "text"),
    [
        (True, "Ann has 3 cats and buys 2 more. How many has she?"),
        (True, "小明有3只猫，又买了2只。他现在有几只？"),
        (True, "لدى سارة ٣ قطط واشترت ٢. كم لديها؟"),
        (True, r"Was ist $\frac{x}{y}$ für x = y?"),
        (True, "Which is a mammal?\n(A) cod\n(B) bat"),
        (False, "Schreib ein Gedicht."),
        (False, "Please write a 4-line poem about 2 cats. Can it rhyme?"),
        (False, "Why does this print 2 and not 3?\n```\nprint(1 + 1)\n```"),
        (False, "Quelle est la capitale du Canada ?"),
    ],
)
def test_a_problem_is_known_by_its_shape_in_any_language(expected, text):
    assert is_problem(text) == expected


@pytest.mark.parametrize(
    ("asked", "replied", "expected"),
    [
        ("Wie viel ist 6 mal 7?", "Wir multiplizieren die Zahlen. " * 8 + "\n6 * 7 = 42", True),
        ("Nenne die Summe von drei und vier.", "Wir zählen beide zusammen. " * 8 + "Die Antwort ist 7.", True),
        ("请给这条评论分类：太好了", "正面", True),
        ("Who is shortest?", ESSAY + " So the answer is Ann.", True),
        ("Extract the order.", '{\n  "order": "A-17",\n  "items": 2\n}', True),
        ("What changed from 1914 to 1918?", ESSAY, False),
        ("List the top 10 buyers in SQL.", "SELECT name FROM buyers ORDER BY total DESC LIMIT 10", False),
        ("Hi", "Hello! How can I help?", False),
        ("Nice one", "Glad to help!", False),
    ],
)
def test_the_first_reply_shows_whether_there_is_an_answer(asked, replied, expected):
    assert has_answer(asked, answered(Branch(replied, None), Open(asked))) == expected


@pytest.mark.parametrize("asked", ["Write a poem.", "Where to go in Rome?", "Écris 3 phrases."])
def test_free_text_costs_one_sample_of_its_own_words(serve, asked):
    served = serve(ScriptedModel(lambda request: ESSAY))
    reply = served.ask(asked)
    assert (sent(served), reply.choices[0].message.content) == ([[asked]], ESSAY)
    assert (reply.forethought["stop_reason"], reply.forethought["confidence"]) == ("free_form", None)


def test_a_first_reply_with_a_short_answer_is_the_first_branch_of_a_vote(serve):
    served = serve(ScriptedModel(["negative", "Positive.", "positive"]))
    reply = served.ask("Classify: I love it", "vote-3")
    assert sent(served) == [["Classify: I love it"]] * 3
    assert len({request.seed for request in served.model.requests}) == 3
    assert (reply.choices[0].message.content, reply.forethought["confidence"]) == ("Positive.", 2 / 3)


def test_replies_do_not_agree_for_ending_in_the_same_number(serve):
    served = serve(ScriptedModel(["Sales rose in 2023", "Costs fell in 2023", "Staff left in 2023"]))
    assert served.ask("Give this report a title.", "vote-3").forethought["confidence"] == 1 / 3


def test_only_a_client_that_names_a_vote_and_gives_no_instructions_has_its_words_added_to(serve):
    served = serve(ScriptedModel(lambda request: "42"))
    system, user = {"role": "system", "content": "Digits only."}, {"role": "user", "content": SUM}
    for messages, model, untouched in [
        ([user], "gpt-4o", True),
        ([system, user], "vote", True),
        ([user], "vote", False),
    ]:
        assert served.ask(messages, model).forethought["num_branches"] > 1
        assert (sent(served)[-1] == [message["content"] for message in messages]) == untouched


def test_the_operators_own_wording_holds_for_any_name(serve):
    served = serve(ScriptedModel(lambda request: "42"), prompt="Mind the units. {question}")
    served.ask(SUM, "gpt-4o")
    assert sent(served)[0] == [f"Mind the units. {SUM}"]


def test_a_vote_that_finds_no_short_answer_gives_way_to_a_plain_reply(serve):
    essay = "The answer is: They differ in how they print and divide, and in much else that would take long to list."
    served = serve(ScriptedModel([essay, essay, ESSAY]))
    reply = served.ask("What is the difference between Python 2 and Python 3?", "vote-2")
    assert (reply.choices[0].message.content, reply.forethought["stop_reason"]) == (ESSAY, "free_form")


def test_another_strategy_follows_a_plain_reply_that_shows_a_short_answer(serve):
    served = serve(ScriptedModel(["It is Toronto.", "The answer is Ottawa."]))
    reply = served.ask("What is the capital of Canada?", "cot")
    assert (reply.forethought["answer"], reply.usage.completion_tokens) == ("Ottawa", 3 + 4)
    assert "plain reply came first" in reply.forethought["notes"][0]


def test_the_client_or_the_operator_can_settle_it(serve):
    model = ScriptedModel(lambda request: "Glad to help!")
    served = serve(model)
    assert served.ask("Write a poem.", "vote", free_form=False).forethought["num_branches"] == 8
    assert served.ask(SUM, "vote", free_form=True).forethought["num_branches"] == 1
    assert serve(model, free_form=False).ask("Write a poem.", "vote").forethought["num_branches"] == 8


def test_a_long_reply_streams_as_it_is_written_and_a_short_one_is_voted_on(serve):
    served = serve(ScriptedModel([ESSAY + " The answer is Rome.", "Toronto", "Ottawa", "Ottawa"]))
    for expected in (ESSAY + " The answer is Rome.", "Ottawa"):
        chunks = served.ask("Which city?", "vote-3", stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected
