"""A cascade through the Python interface, against servers on loopback that keep their own bills."""

import json
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import pytest

from forethought import BackendError, InputError, Reasoner, evaluate
from forethought.backends.http import retries
from tests.backends.faulty_server import FaultyServer, refusal

PRICES = {"input_price": 100, "output_price": 300, "cheap_input_price": 2, "cheap_output_price": 6}
_different = count(1000)


def said(body):
    """The large model says 4. The small one says 7, but its programs disagree on a question that is "hard"."""
    asked = body["messages"][-1]["content"]
    if body["model"] == "large":
        return "The answer is 4."
    if "Python" in asked and "prose" not in asked:
        return f"```python\ndef solution():\n    return {8 if 'hard' in asked else 7}\n```"
    return f"The answer is {next(_different) if 'wild' in asked else 7}."


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.001)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FORETHOUGHT_STORE", str(tmp_path / "store.sqlite"))
    with ExitStack() as stack:

        def start(reply=said, before=None):
            server = FaultyServer(before, lambda body, index: iter(reply(body).splitlines(keepends=True)))
            return stack.enter_context(closing(server))

        yield start


def cascade(server, **settings):
    return Reasoner("large", base_url=server.url, strategy="cascade", **{"cheap": "small"} | settings)


def models(server):
    return [body["model"] for body in server.bodies]


def test_the_large_model_is_asked_only_where_a_chain_and_a_program_differ(serve):
    server = serve()
    with cascade(server, **PRICES) as reasoner:
        easy = reasoner.solve("What is 3 + 4?")
        assert (easy.value, easy.rung, easy.num_branches, models(server)) == ("7", "cheap", 2, ["small"] * 2)
        hard = reasoner.solve("What is a hard 3 + 4?")
    assert (hard.value, hard.rung, hard.trace["fallback"], models(server).count("large")) == ("4", "main", False, 1)
    assert [(rung["model"], rung["answers"]) for rung in hard.to_dict()["rungs"]] == [
        ("small", ["7", "8"]),
        ("large", ["4"]),
    ]
    billed = server.money({"small": (2, 6, 2), "large": (100, 300, 100)})
    assert easy.trace["cost"] + hard.trace["cost"] == pytest.approx(billed)
    assert sum(a.usage.prompt_tokens + a.usage.generated_tokens for a in (easy, hard)) == server.billed()


def test_a_model_that_writes_no_programs_is_judged_by_three_chains(serve):
    with cascade(serve()) as reasoner:
        steady, wild = reasoner.solve("In prose, what is 3 + 4?"), reasoner.solve("In wild prose, what is 3 + 4?")
    assert (steady.rung, steady.num_branches, wild.rung) == ("cheap", 3, "main")


def test_a_greedy_reply_does_not_confirm_itself(serve):
    server = serve()
    with cascade(server, temperature=0, draw="cot") as reasoner:
        assert reasoner.solve("What is a wild 3 + 4?").rung == "main"
    assert {body["model"]: body["temperature"] for body in server.bodies} == {"small": 0.7, "large": 0}


@pytest.mark.parametrize(
    ("output", "replies"),
    [(["yes", "no"], ("yes", "no")), ({"type": "object"}, ('{"a": 1}', '{"a": 2}')), ("text", ("Oslo", "Bergen"))],
)
def test_other_kinds_of_answer_need_three_replies_and_no_program(serve, output, replies):
    turns = count()
    server = serve(lambda body: replies[body["model"] == "small" and "hard" in str(body) and next(turns) % 2])
    with cascade(server) as reasoner:
        easy, hard = (reasoner.solve(question, output=output) for question in ("Easy?", "Is it hard?"))
    assert (easy.rung, easy.num_branches, hard.rung) == ("cheap", 3, "main")
    assert "Python" not in str(server.bodies)


def test_a_verifiers_doubt_escalates_an_answer_that_was_agreed_on(serve):
    with cascade(serve(), verifier=lambda question, reply: "odd" in question) as reasoner:
        kept, doubted = reasoner.solve("What odd number is 3 + 4?"), reasoner.solve("What is 3 + 4?")
    assert (kept.rung, doubted.rung, doubted.trace["rungs"][0]["stop_reason"]) == ("cheap", "main", "doubted")
    assert doubted.trace["verifier"]["scored"] == 2


def test_a_verifier_that_always_fails_does_not_send_every_question_to_the_large_model(serve):
    with cascade(server := serve(), verifier=lambda question, reply: None) as reasoner:
        with pytest.raises(BackendError, match="No reply could be scored"):
            reasoner.solve("What is 3 + 4?")
        assert "large" not in models(server)


def test_free_text_is_left_to_a_verifier_or_else_to_the_large_model(serve):
    server = serve(lambda body: f"Poem {next(_different)}")
    with cascade(server) as reasoner:
        assert (reasoner.solve("A poem?", output="prose").rung, models(server)) == ("main", ["large"])
    with cascade(server, verifier=lambda question, reply: True) as reasoner:
        assert reasoner.solve("A poem?", output="prose").rung == "cheap"


def test_a_table_that_is_too_long_to_show_is_not_answered_in_words(serve):
    Path("long.csv").write_text("n\n" + "1\n" * 5000)
    with cascade(server := serve()) as reasoner, pytest.raises(InputError, match="Add --draw pot"):
        reasoner.solve("What is the sum?", tables=["long.csv"])
    assert not server.bodies


FAILURES = ["500", refusal(404, "The model does not exist"), refusal(400, "Past the maximum context length")]


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failing_cheap_model_escalates_and_is_reported_once(serve, failure, caplog):
    with cascade(serve(before=lambda body: failure if body["model"] == "small" else None)) as reasoner:
        answers = [reasoner.solve(f"What is {n} + 4?") for n in (3, 5)]
    assert [(a.value, a.rung, bool(a.trace["rungs"][0]["error"])) for a in answers] == [("4", "main", True)] * 2
    assert caplog.text.count("The cheap rung (small) failed") == 1


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failing_large_model_gives_the_cheap_answer_marked(serve, failure):
    with cascade(serve(before=lambda body: failure if body["model"] == "large" else None), retries=0) as reasoner:
        answer = reasoner.solve("What is a hard 3 + 4?")
    assert (answer.value, answer.rung, answer.stop_reason, answer.trace["fallback"]) == ("7", "cheap", "fallback", True)
    assert "main rung gave no answer" in answer.notes[-1]


def test_it_is_an_error_when_both_fail(serve):
    with cascade(serve(before=lambda body: "500"), retries=0) as reasoner, pytest.raises(BackendError):
        reasoner.solve("What is 3 + 4?")


@pytest.mark.parametrize(("cheap", "key"), [("tiny", "LARGE_KEY"), ("small.yaml", "LARGE_KEY"), ("small.yaml", None)])
def test_each_key_and_price_stays_with_its_own_server(serve, monkeypatch, cheap, key):
    large, small = serve(), serve()
    monkeypatch.setenv(key or "OPENAI_API_KEY", "secret-large")
    entry = {"model": "small", "base_url": small.url, "input_price": 2, "output_price": 6}
    main = {"model": "large", "base_url": large.url, "api_key_env": key, "input_price": 9, "output_price": 9}
    Path("small.yaml").write_text(json.dumps(entry))
    Path("all.yaml").write_text(json.dumps(main | {"strategy": "cascade", "cheap": cheap, "models": {"tiny": entry}}))
    with Reasoner(config="all.yaml", trust_workflow=True) as reasoner:
        answer = reasoner.solve("What is a hard 3 + 4?")
    assert (models(small), models(large)) == (["small"] * 2, ["large"])
    assert [headers["authorization"] for headers in large.headers] == ["Bearer secret-large"]
    assert not any("secret-large" in str(headers) for headers in small.headers)
    assert answer.trace["cost"] == pytest.approx(small.money({"small": (2, 6, 2)}) + large.money({"large": (9, 9, 9)}))


def test_a_run_is_continued_from_the_store_with_both_models_billed(serve):
    server = serve()
    Path("sums.csv").write_text("question,answer\nWhat is 3 + 4?,7\nWhat is a hard 2 + 2?,4\n")
    settings = {"base_url": server.url, "strategy": "cascade", "cheap": "small", **PRICES}
    first = evaluate("sums.csv", "large", **settings)
    billed = server.money({"small": (2, 6, 2), "large": (100, 300, 100)})
    again = evaluate("sums.csv", "large", **settings)
    assert (first.accuracy, again.run_id, again.reused_samples) == (1, first.run_id, 5)
    assert [row["rung"] for row in again.results()] == ["cheap", "main"]
    assert again.metrics["money"]["own"] == pytest.approx(billed)


def test_a_calibration_turns_a_target_or_a_budget_into_a_threshold(serve):
    points = [(0.7, 0.8, 0.0), (0.95, 0.9, 0.3), (0.99, 0.92, 0.5)]
    settings = [dict(zip(("settle_threshold", "accuracy", "escalated_share"), p, strict=True)) for p in points]
    Path("c.json").write_text(json.dumps({"cheap": "small", "draw": "mixed", "problems": 9, "settings": settings}))
    server = serve()
    for target, branches in (({"target_accuracy": 0.75}, 1), ({"max_escalated": 0.4}, 2), ({"max_escalated": 1}, 4)):
        with cascade(server, cascade_calibration="c.json", **target) as reasoner:
            assert reasoner.solve("What is 3 + 4?").num_branches == branches
    for wrong, message in (
        ({"target_accuracy": 0.95}, "best calibrated accuracy is 0.920"),
        ({"target_accuracy": 0.91, "max_escalated": 0.4}, "within max_escalated 0.4 is 0.900"),
        ({"target_accuracy": 0.8, "cheap": "other"}, "cheap model small, not other"),
        ({}, "goes with target_accuracy"),
    ):
        with pytest.raises(InputError, match=message), cascade(server, cascade_calibration="c.json", **wrong) as r:
            r.solve("What is 3 + 4?")
