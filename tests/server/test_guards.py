"""Limits, access, disconnects and shutdown."""

import base64
import json

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forethought.errors import InputError
from forethought.report.reasons import STOPS
from forethought.server import Limits, bind, offered
from forethought.server.refusals import Refusal
from forethought.server.traces import Filter
from forethought.settings import Settings, declared
from forethought.wire import Invalid, read_responses
from forethought.wire.chat import SETTINGS, Chat, read_chat
from tests.server.conftest import Served, until
from tests.support import ScriptedModel

PATH = "/v1/chat/completions"
ASKED = {"model": "vote-3", "messages": [{"role": "user", "content": "What is 6 times 7?"}]}


def saying(content, role="user"):
    return {"messages": [{"role": role, "content": content}]}


@pytest.fixture(scope="module")
def strict():
    model = ScriptedModel(lambda request: "The answer is 42.", context_length=100)
    served = Served(model, max_branches=4, limits=Limits(body=2000, tokens=500))
    yield served
    served.close()


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        ({"strategy": "another/model"}, 404, "model_not_found"),
        ({"model": "pal"}, 404, "model_not_found"),
        ({"model": "vote-5"}, 400, "limit_exceeded"),
        ({"max_branches": 10**30}, 400, "limit_exceeded"),
        ({"max_tokens": 501}, 400, "limit_exceeded"),
        ({"max_tokens": 0}, 400, "invalid_value"),
        ({"branches": True}, 400, "invalid_value"),
        ({"min_branches": 3, "max_branches": 2}, 400, "invalid_value"),
        ({"num_fewshot": 1000}, 400, "invalid_value"),
        ({"temperature": float("nan")}, 400, "invalid_value"),
        ({"store": "samples.sqlite"}, 400, "invalid_value"),
        ({"n": 5}, 400, "limit_exceeded"),
        ({"modalities": ["audio"]}, 400, "unsupported_parameter"),
        ({"tools": [{"type": "custom", "custom": {"name": "sql"}}]}, 400, "unsupported_parameter"),
        *(({name: "x"}, 400, "unsupported_parameter") for name in ("api_base", "models", "lora_path", "best_of")),
        ({"inputs": {"topic": "cats"}}, 400, "invalid_value"),
        ({"top_logprobs": 2}, 400, "invalid_value"),
        ({"tool_choice": "required"}, 400, "invalid_value"),
        ({"tools": [{"function": {"name": "f"}}], "tool_choice": {"function": {"name": "g"}}}, 400, "invalid_value"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 1}}}}, 400, "invalid_value"),
        ({"tools": [{"type": "function"}]}, 400, "invalid_value"),
        ({"messages": []}, 400, "invalid_value"),
        (saying(" "), 400, "invalid_value"),
        (saying("\ud800"), 400, "invalid_value"),
        (saying("42", "tool"), 400, "invalid_value"),
        (saying([{"type": "input_audio", "input_audio": {}}]), 400, "invalid_value"),
        (saying("word " * 100) | {"stream": True}, 400, "context_length_exceeded"),
        (saying("word " * 400), 413, "body_too_large"),
    ],
)
def test_a_bad_request_is_refused_before_a_token_is_spent(strict, fields, status, code):
    before = len(strict.model.requests)
    response = strict.fetch("POST", PATH, ASKED | fields)
    error = json.loads(response.text)["error"]
    assert (response.status, error["code"]) == (status, code)
    assert error.keys() == {"message", "type", "param", "code"}
    assert (trace := response.headers["x-forethought-trace"]) in error["message"]
    assert json.loads(strict.fetch("GET", f"/traces?id={trace}").text)["data"][0]["status"] == status
    assert len(strict.model.requests) == before


@pytest.mark.parametrize("model", ["adaptive", "vote", "plain"])
def test_the_limits_hold_for_a_request_that_asks_for_nothing(serve, model):
    served = serve(ScriptedModel(lambda request: f"The answer is {request.seed}."), limits=Limits(tokens=9, branches=3))
    served.ask("What is 6 times 7?", model)
    assert [request.sampling.max_tokens for request in served.model.requests] == [9] * (1 if model == "plain" else 3)


@pytest.mark.parametrize("model", ["vote-64", "tree"])
def test_a_strategy_that_outgrows_the_limit_gives_way_to_one_call(serve, model):
    served = serve(ScriptedModel(lambda _: "The answer is 42."), limits=Limits(request=100))
    reply = served.ask("What is 6 times 7?", model)
    assert (reply.choices[0].message.content, reply.forethought["stop_reason"]) == ("The answer is 42.", "free_form")
    assert "more tokens than" in reply.forethought["notes"][-1]
    with pytest.raises(openai.BadRequestError, match="limit of 100 tokens"):
        served.ask("Word " * 100, model)


def test_a_vote_that_runs_into_the_limit_counts_the_branches_that_it_has(serve, remote):
    remote.script = lambda body, index: [json.dumps({"seed": body["seed"] + index})]
    remote.most_choices = 1
    served = serve(model="theirs", base_url=remote.url, limits=Limits(request=4000))
    reply = served.ask("word " * 400, "vote-16", response_format={"type": "json_object"})
    assert 1 < reply.forethought["num_branches"] == len(reply.forethought["answer_distribution"]) < 16
    assert (reply.forethought["stop_reason"], reply.usage.total_tokens) == ("cap", remote.billed())
    assert remote.billed() <= 4000
    assert reply.forethought["stop_reason"] in STOPS  # so that its trace gives the reason in words


def test_a_prompt_of_more_bytes_than_the_usual_limit_has_tokens_is_served(serve, remote):
    assert serve(model="theirs", base_url=remote.url).ask("x" * 300_000).choices[0].finish_reason == "stop"


def test_no_setting_outside_the_allow_list_can_be_given(strict):
    for name in declared().keys() - {*SETTINGS, "model", "strategy", "seed"} | {"config"}:
        response = strict.fetch("POST", PATH, ASKED | {name: "x"})
        assert (response.status, json.loads(response.text)["error"]["param"]) == (400, name)


def test_fields_that_ask_for_nothing_are_let_through(strict):
    usual = {"n": 1, "logprobs": False, "stop": [], "tools": None, "store": False, "user": "u", "max_tokens": None}
    assert strict.fetch("POST", PATH, ASKED | usual | {"response_format": {"type": "text"}}).status == 200


def test_bodies_and_routes_that_are_wrong_get_errors_in_the_same_form(strict):
    for method, path, body, status in [
        ("POST", PATH, b"{", 400),
        ("POST", PATH, b"[" * 1900, 400),
        ("POST", PATH, b"\xff", 400),
        ("POST", PATH, iter([b" " * 1500] * 2), 413),  # in chunks, with no length stated
        ("GET", PATH, None, 405),
        ("POST", "/v1/completions", b"{}", 404),
        ("GET", "/traces/none", None, 404),
    ]:
        response = strict.fetch(method, path, body)
        assert response.status == status
        assert json.loads(response.text)["error"]["message"]
        assert strict.fetch("GET", f"/traces/{response.headers['x-forethought-trace']}").status == 200


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["role", "content", "text", "type", "function", "name"]), inner)
    ),
    max_leaves=5,
)


@given(st.dictionaries(st.sampled_from([*Chat.model_fields]), VALUES, max_size=2))
def test_any_value_in_any_field_is_planned_or_refused(strict, fields):
    try:
        plan = strict.service.offers.order(read_chat(json.dumps(ASKED | fields).encode()))
    except (Refusal, InputError) as error:
        assert str(error)
    else:
        assert plan.strategy.config["max_branches"] <= 4


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_refuses_and_a_disconnect_cancels_the_work(serve, stream):
    served = serve(ScriptedModel(lambda request: None), limits=Limits(queue=1))
    connection = served.send("POST", PATH, ASKED | {"stream": stream})
    until(lambda: served.model.requests)
    with pytest.raises(openai.RateLimitError) as caught:
        served.ask("What is 1 + 1?")
    assert caught.value.response.headers["retry-after"]
    connection.close()
    until(lambda: served.metric("requests_total", status="499") == 1)
    assert served.model.aborted == 3
    assert served.metric("tokens_total", strategy="vote", kind="cancelled") == 6
    assert served.metric("requests_in_progress") == 0


def test_shutdown_stops_the_work_and_tells_the_clients(serve):
    served = serve(ScriptedModel(lambda request: None))
    whole, stream = (served.send("POST", PATH, ASKED | {"stream": stream}) for stream in (False, True))
    until(lambda: len(served.model.requests) == 6)
    served.close()
    assert whole.getresponse().status == 503
    assert stream.getresponse().status == 503
    assert served.model.aborted == 6


def test_a_key_guards_everything_but_health(serve):
    served = serve(ScriptedModel(lambda request: "The answer is 42."), key="sesame")
    trace = f"/traces/{served.ask('What is 6 times 7?').forethought['trace_id']}"
    password = {"Authorization": f"Basic {base64.b64encode(b'anyone:sesame').decode()}"}
    for path in ("/", "/v1/models", "/metrics", "/traces", trace):
        for wrong in ("", "Bearer sesam", "Bearer é", "Basic é", "sesame"):
            assert served.fetch("GET", path, headers={"Authorization": wrong}).status == 401
        assert served.fetch("GET", path, headers=password).status == 200
    for method, path in [("POST", PATH), ("POST", "/v1/responses"), ("DELETE", "/traces")]:
        assert served.fetch(method, path, ASKED, password).status == 401
    assert served.service.traces.count(Filter()) == 1
    assert served.fetch("GET", "/health").status == 200


def test_without_a_key_no_other_site_can_use_a_browser_to_reach_it(strict):
    for headers in ({"Origin": "https://site.invalid"}, {"Origin": "null"}, {"Host": "site.invalid"}):
        assert strict.fetch("POST", PATH, ASKED, headers).status == 403
    assert strict.fetch("POST", PATH, ASKED, {"Origin": "http://localhost:3000", "Host": "[::1]:80"}).status == 200


def test_an_open_address_needs_a_key_and_a_taken_port_is_named(strict):
    with pytest.raises(InputError, match="FORETHOUGHT_API_KEY"):
        bind("0.0.0.0", 0, None)
    with pytest.raises(InputError, match=f"port {strict.port}"):
        bind("127.0.0.1", strict.port, None)


def test_offers_must_exist_and_have_names_of_their_own():
    with pytest.raises(InputError, match="Unknown strategy"):
        offered(Settings(), ["pall"])
    with pytest.raises(InputError, match="Two offers"):
        offered(Settings(), ["flows/vote.yaml"])


def test_an_image_does_not_count_against_the_limit_for_text(serve):
    served = serve(ScriptedModel(lambda request: "A cat"), limits=Limits(body=500, images=3000))
    for size, status in [(2000, 200), (4000, 413)]:
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * size}}
        audio = {"type": "input_audio", "input_audio": {"data": "A" * size, "format": "wav"}}
        assert [served.fetch("POST", PATH, saying([part])).status for part in (image, audio)] == [status] * 2


def test_a_stream_with_nothing_to_say_is_kept_alive(serve, monkeypatch):
    monkeypatch.setattr("forethought.server.exchange.HEADERS_WAIT", 0.01)
    response = serve(ScriptedModel(lambda request: None)).send("POST", PATH, ASKED | {"stream": True}).getresponse()
    assert [response.readline()[:5] for _ in range(3)] == [b"data:", b"\n", b": wor"]


def test_a_long_request_is_answered_like_any_other(serve):
    reply = serve(ScriptedModel(lambda request: "The answer is 42.")).ask("Some words. " * 5000 + "What is 6 times 7?")
    assert reply.forethought["answer"] == "42"


PARTS = st.sampled_from(["type", "role", "content", "text", "name", "call_id", "output", "format", "tools", "mode"])
WORDS = st.sampled_from(["function", "function_call", "function_call_output", "user", "input_image", "allowed_tools"])
ITEMS = st.recursive(
    st.none() | st.integers(0, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(PARTS, inner, max_size=3),
    max_leaves=5,
)


@given(st.sampled_from(["input", "tools", "tool_choice", "text", "reasoning", "n", "top_logprobs", "messages"]), ITEMS)
def test_any_value_in_a_request_for_a_response_is_read_or_refused_by_name(name, value):
    try:
        chat = read_responses(json.dumps({"input": "Hello", name: value}).encode())
    except Invalid as error:
        assert error.param
    else:
        assert chat.question.sent.messages
