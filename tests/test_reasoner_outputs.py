import asyncio
import copy
import json

import pytest
from pydantic import BaseModel

from forethought import BackendError, InputError, Reasoner
from forethought.model import Message, Sample, ToolCall
from tests.support import SMALL_MODEL, ScriptedModel

WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"required": ["city"]}}}
ESSAYS = [f"{topic} " * 50 + "in 2024." for topic in ("Cats sleep all day", "Dogs sleep all day", "Dogs run all day")]


class Booking(BaseModel):
    name: str
    people: int


def last_said(request):
    return request.prompt.messages[-1].content


def test_a_type_is_voted_on_and_parsed():
    replies = ['{"name": "Al", "people": 3}', '{"name":"Al","people":2}', '{\n"people": 2, "name": "Al"}', "Sorry"]
    model = ScriptedModel(replies)
    answer = Reasoner(model, branches=4).solve("A table for Al and me", output=Booking)
    assert (answer.parsed, answer.confidence) == (Booking(name="Al", people=2), 0.5)
    assert answer.field_agreement == {"name": 0.75, "people": 0.5}
    prompt = model.requests[0].prompt
    assert json.loads(prompt.format) == Booking.model_json_schema()
    assert prompt.messages[-1].content == "A table for Al and me"


@pytest.mark.parametrize("settings", [{}, {"strategy": "vote", "draw": "mixed"}, {"strategy": "cot"}])
def test_messages_with_tools_go_untouched_under_any_draw(settings):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    messages = [
        {"role": "user", "content": " Oslo, then Lima? "},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "rain", "tool_call_id": "1"},
    ]
    model = ScriptedModel(lambda _: Sample("", "stop", 9, 5, tool_calls=(ToolCall("weather", '{"city":"Lima"}'),)))
    answer = asyncio.run(Reasoner(model, **settings).asolve(messages, tools=[WEATHER]))
    assert answer.parsed == [{"name": "weather", "arguments": {"city": "Lima"}}]
    assert len({request.seed for request in model.requests}) == answer.num_branches
    (prompt,) = {request.prompt for request in model.requests}
    assert prompt.messages == (
        Message("user", " Oslo, then Lima? "),
        Message("assistant", "", tool_calls=(ToolCall("weather", '{"city": "Oslo"}', "1"),)),
        Message("tool", "rain", tool_call_id="1"),
    )


def test_labels_are_shown_once_and_adaptive_stops_when_they_agree():
    model = ScriptedModel(lambda _: "ham")
    reasoner = Reasoner(model)
    assert reasoner.solve("Lunch?", output=["spam", "ham"]).num_branches < 5
    assert model.requests[0].prompt.messages[0].content.endswith("spam\nham")
    reasoner.solve("Spam or ham: lunch?", output=["spam", "ham"])
    assert len(model.requests[-1].prompt.messages) == 1


def test_a_small_model_picks_a_label_by_its_meaning_and_not_its_capital_or_length():
    labels = ["cat", "cattle", "dog", "I_see"]
    with Reasoner(SMALL_MODEL, strategy="cot", temperature=0, dtype="float32") as reasoner:
        answers = reasoner.solve_all(["My cat is a cat that purrs.", "My dog is a dog that barks."], output=labels)
    assert [(answer.value, answer.branches[0].text) for answer in answers] == [("cat", "cat"), ("dog", "dog")]


def test_a_verifier_can_pick_the_minority_label():
    reasoner = Reasoner(ScriptedModel(["a", "a", "b"]), branches=3, verifier=lambda question, reply: reply == "b")
    assert reasoner.solve("Which?", output=["a", "b"]).parsed == "b"


def test_free_text_gets_one_reply_or_the_most_central():
    assert Reasoner(ScriptedModel(ESSAYS)).solve("An essay", output="prose").num_branches == 1
    assert Reasoner(ScriptedModel(ESSAYS), branches=3).solve("An essay", output="central").value == ESSAYS[1]
    answer = Reasoner(ScriptedModel(ESSAYS * 9)).solve("Schreibe einen Aufsatz")
    assert (answer.value, answer.stop_reason) == (ESSAYS[0], "free text")
    assert answer.confidence == 1 / answer.num_branches


@pytest.mark.parametrize(("output", "half"), [(Booking, '{"name": "Al", "people": 1}'), ("central", '{"name": "Al"')])
def test_a_reply_that_is_cut_off_never_wins_and_the_user_is_told(output, half):
    cut, whole = Sample(half, "length", 5, 100), '{"name": "Al", "people": 12}'
    answer = Reasoner(ScriptedModel([cut, cut, whole]), branches=3).solve("a", output=output)
    assert (answer.value, answer.confidence) == (whole, 1 / 3)
    assert "2 of 3 replies were cut off" in answer._repr_html_()
    assert "Raise max_tokens" in Reasoner(ScriptedModel([cut]), branches=1).solve("a", output=output).no_answer_reason
    assert "was cut off" in Reasoner(ScriptedModel([cut])).solve("a", output="prose").notes[0]


def test_a_frame_joins_the_one_that_its_column_came_from(caplog):
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"shop": [*"xxy"], "day": [1, 2, 1], "text": [float("nan"), "b", "a"]}).set_index(
        ["shop", "day"]
    )
    reasoner = Reasoner(ScriptedModel(last_said))
    answers = reasoner.solve_all(table["text"], output=["a", "b"], progress=False)
    answers.reverse()
    assert table.join(answers.to_frame())["answer"].fillna("").tolist() == ["", "b", "a"]
    assert "1 of 3 questions failed" in caplog.text and "not nan" in caplog.text
    assert reasoner.solve_all([], progress=False).to_frame()["answer"].empty


def test_the_first_item_too_fails_alone():
    class Picky(ScriptedModel):
        def render(self, prompt):
            if prompt.messages[-1].content == "bad":
                raise InputError("The template refuses it.")
            return super().render(prompt)

    answers = Reasoner(Picky(lambda _: "{}")).solve_all(["bad", "good"], output="json", progress=False)
    assert [answer.error or answer.value for answer in answers] == ["The template refuses it.", "{}"]


def test_solve_all_fills_the_batch_keeps_order_and_resumes(tmp_path, capsys):
    def script(request):
        return (
            BackendError("refused")
            if last_said(request) == "bad"
            else json.dumps({"name": last_said(request), "people": 1})
        )

    pd = pytest.importorskip("pandas")
    column = pd.Series(["Al", "bad", None, "Cy"], index=[9, 7, 5, 3])
    with Reasoner(ScriptedModel(script), branches=2, store=tmp_path / "s.db") as reasoner:
        answers = reasoner.solve_all(column, output=Booking)
    assert "4/4" in capsys.readouterr().err
    assert [answer.parsed and answer.parsed.name for answer in answers] == ["Al", None, None, "Cy"]
    frame = answers.to_frame()
    assert frame["parsed.name"].dropna().to_dict() == {9: "Al", 3: "Cy"}
    assert frame["error"].dropna().index.tolist() == [7, 5]
    answers.reverse()
    assert copy.deepcopy(answers).to_frame()["question"][3] == "Cy"

    with Reasoner(model := ScriptedModel(script), branches=2, store=tmp_path / "s.db") as reasoner:
        reasoner.solve_all(column, output=Booking, progress=False)
    assert {*map(last_said, model.requests)} == {"bad"}


def test_solve_all_asks_as_many_at_once_as_the_model_takes():
    at_once = []

    class Slow(ScriptedModel):
        def _start(self, request):
            stream = super()._start(request)
            self.open = [*(each for each in getattr(self, "open", ()) if not each.ended), stream]
            at_once.append(len(self.open))
            return stream

    answers = Reasoner(Slow(last_said, concurrency=6)).solve_all([*"abcdefghijkl"], output="prose", progress=False)
    assert ("".join(answer.value for answer in answers), max(at_once)) == ("abcdefghijkl", 6)


def test_a_fatal_error_ends_solve_all_without_losing_answers():
    model = ScriptedModel(["one", BackendError("no quota", fatal=True)], concurrency=1)
    answers = Reasoner(model).solve_all(["a", "b", "c"], output="prose", progress=False)
    assert [answer.value or answer.error for answer in answers] == ["one", "no quota", "Not asked. no quota"]
    with pytest.raises(BackendError, match="bad key"):
        Reasoner(ScriptedModel(lambda _: BackendError("bad key", fatal=True))).solve_all(["a", "b"], progress=False)


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda r: r.solve_all(["a"], output=["x", "x"]), "repeated"),
        (lambda r: r.solve_all("one question"), "takes a list"),
        (lambda r: r.solve("a", ["x", "y"], output=Booking), "Keep one"),
        (lambda r: r.solve("a", outptu=Booking), "Did you mean 'output'"),
        (lambda r: r.solve([{"role": "boss", "content": "a"}]), "role"),
        (lambda r: r.solve([]), "messages"),
        (lambda r: r.solve({"text": "a"}), "Only a workflow"),
    ],
)
def test_mistakes_are_refused_before_a_token_is_spent(ask, cause):
    model = ScriptedModel([])
    with pytest.raises(InputError, match=cause):
        ask(Reasoner(model))
    assert not model.requests


def test_a_notebook_shows_the_models_text_as_text():
    model = ScriptedModel(['{"<b>": "<script>"}', '{"<b>": 1}'])
    page = Reasoner(model, branches=2).solve("a", output="json")._repr_html_()
    assert "1 of 2 branches agree" in page and "&lt;b&gt; 50%" in page
    assert "<script>" not in page and "<b>" not in page
