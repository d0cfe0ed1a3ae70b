"""What the server must hand from an application to its provider, and back, without a change."""

import itertools
import json

import openai
import pytest

from forethought.server import Limits
from tests.backends.faulty_server import FaultyServer, refusal
from tests.server.conftest import Served, until
from tests.server.test_applications import ASKED, TOOLS, Address, both_ways, calling, complete, respond
from tests.support import ScriptedModel

KEY = "sk-only-for-the-provider"
AUDIO = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
FILE = {"filename": "a.pdf", "file_data": "data:application/pdf;base64,AAAA"}
SQL = {"type": "custom", "custom": {"name": "sql"}}
USAGE = {"prompt_tokens": 7, "completion_tokens": 5, "total_tokens": 12}


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    provider, store = FaultyServer(), tmp_path_factory.mktemp("passing") / "samples.sqlite"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THEIR_KEY", KEY)
        settings = {"model": "theirs", "base_url": provider.url, "api_key_env": "THEIR_KEY", "retries": 0}
        served = Served(**settings, strategy="vote", branches=3, store=store, limits=Limits(tokens=9000))
    yield served, provider
    served.close()
    provider.close()
    assert not any(KEY.encode() in file.read_bytes() for file in store.parent.iterdir() if file.is_file())


@pytest.fixture
def served(started):
    return started[0]


@pytest.fixture
def provider(started):
    provider = started[1]
    provider.bodies.clear()
    provider.pace, provider.whole = 0, False
    provider.before, provider.script = lambda body: None, lambda body, index: ["Yes"]
    return provider


def text(words, **more):
    return {"type": "text", "text": words, **more}


def image(name, **more):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{name}", **more}}


def events(*bodies):
    return "".join(f"data: {json.dumps(body)}\n\n" for body in bodies).encode()


def test_parts_keep_their_order_and_their_own_fields(served, provider):
    parts = [text("Before:"), image("AAAA", detail="low"), text("After:", cache_control={"ttl": "1h"}), image("BBBB")]
    messages = [{"role": "user", "content": parts}]
    assert complete(served.client, False, messages=messages).forethought["num_branches"] == 3
    assert [body["messages"] for body in provider.bodies] == [messages] * 2


@both_ways
@pytest.mark.parametrize("part", [AUDIO, {"type": "file", "file": FILE}])
def test_audio_or_a_file_is_one_call(served, provider, stream, part):
    messages = [{"role": "user", "content": [part, text("What is 6 times 7?")]}]
    assert complete(served.client, stream, messages=messages).choices[0].message.content == "Yes"
    assert [(body.get("n", 1), body["messages"]) for body in provider.bodies] == [(1, messages)]


def test_a_responses_file_becomes_a_chats(served, provider):
    respond(served.client, False, input=[{"role": "user", "content": [{"type": "input_file", **FILE}]}])
    assert provider.bodies[0]["messages"][0]["content"] == [{"type": "file", "file": FILE}]


@both_ways
def test_what_a_provider_wants_back_with_a_calls_result_goes_there_and_back(served, provider, stream):
    signed, details = {"google": {"thought_signature": "c2ln"}}, [{"type": "reasoning.encrypted", "data": "ZW5j"}]
    call = calling("Oslo")["tool_calls"][0] | {"extra_content": signed}
    provider.script = lambda body, index: [
        {"reasoning_content": "Hm.", "reasoning_details": details},
        {"tool_calls": [call]},
    ]
    messages = [{"role": "developer", "content": [text("Be kind.")]}, *ASKED]
    reply = complete(served.client, stream, messages=messages, tools=TOOLS).choices[0].message
    result = {"role": "tool", "tool_call_id": "id0", "content": "Rain"}
    complete(served.client, stream, messages=[*messages, reply, result], tools=TOOLS)
    *asked, called, answered = provider.bodies[-1]["messages"]
    assert (asked, answered) == (messages, result)
    assert (called["reasoning_content"], called["reasoning_details"]) == ("Hm.", details)
    assert called["tool_calls"] == [
        {"id": "id0", "type": "function", "function": call["function"], "extra_content": signed}
    ]


def test_a_provider_that_refuses_messages_as_written_gets_them_plain(served, provider):
    provider.before = lambda body: refusal(400, "Unexpected message role.") if "developer" in str(body) else None
    messages = [{"role": "developer", "content": "Be kind."}, {"role": "user", "content": [AUDIO]}]
    complete(served.client, False, messages=messages, tools=TOOLS)
    assert provider.bodies[-1]["messages"] == [messages[0] | {"role": "system"}, messages[1]]


def test_every_field_that_may_change_a_reply_reaches_the_provider(served, provider):
    fields = {"frequency_penalty": 0.5, "presence_penalty": -1, "logit_bias": {"7": -100}, "reasoning_effort": "low"}
    fields |= {"min_p": 0.1, "repetition_penalty": 1.2, "thinking": {"type": "disabled"}, "brand_new": [1]}
    complete(served.client, False, user="u", extra_body=fields)
    assert [{name: body.get(name) for name in fields} for body in provider.bodies] == [fields] * 2


def test_a_model_in_this_process_is_given_the_fields_that_it_must_refuse_and_the_rest_are_named(serve):
    served = serve(ScriptedModel(lambda request: "Yes"))
    reply = served.ask("Well?", "plain", guided_choice=["No"], chat_id="7")
    assert json.loads(served.model.requests[0].sampling.extra) == {"guided_choice": ["No"]}
    assert reply.forethought["notes"] == ["chat_id is ignored."]


@both_ways
def test_a_refusal_is_no_content(served, provider, stream):
    provider.script = lambda body, index: [{"refusal": "I cannot "}, {"refusal": "help with that, and I am sorry."}]
    said = "I cannot help with that, and I am sorry."
    for fields in ({}, {"response_format": Address}):
        message = complete(served.client, stream, **fields).choices[0].message
        assert (message.refusal, message.content or None, message.parsed) == (said, None, None)
    assert respond(served.client, stream, input="Go.", text_format=Address).output[0].content[0].refusal == said


def test_a_filtered_reply_says_so(served, provider):
    choice = {"message": {"content": "Once upon"}, "finish_reason": "content_filter"}
    provider.before = lambda body: json.dumps({"choices": [choice], "usage": USAGE}).encode()
    assert served.ask("Tell a tale.").choices[0].finish_reason == "content_filter"
    assert respond(served.client, False, input="Tell a tale.").incomplete_details.reason == "content_filter"


def test_a_reply_is_as_long_as_it_would_be_without_the_server(served, provider):
    provider.script, provider.whole = lambda body, index: ["[", *["1,"] * 4200, "1]"], True
    form = {"type": "json_schema", "json_schema": {"name": "ones", "schema": {"type": "array"}}}
    for fields in ({"model": "plain"}, {"response_format": form}):
        assert len(json.loads(served.ask("Ones.", **{"model": "vote-2"} | fields).choices[0].message.content)) == 4201


@pytest.mark.parametrize("tools", [TOOLS, [SQL]])
@pytest.mark.parametrize(
    ("fault", "status", "code"),
    [
        (refusal(429, f"Slow down, {KEY}.", {"Retry-After": "7"}), 429, "rate_limit_exceeded"),
        (refusal(400, "This model's maximum context length is 8 tokens."), 400, "context_length_exceeded"),
        (refusal(400, f"{KEY} may not use tools."), 400, "refused_by_model"),
        (refusal(401, f"Incorrect API key: {KEY}"), 502, "model_failed"),
        (refusal(200, f"{KEY} broke it.", code=500), 502, "model_failed"),
    ],
)
def test_a_providers_error_keeps_its_meaning_and_loses_the_key(served, provider, caplog, tools, fault, status, code):
    provider.before = lambda body: fault
    with pytest.raises(openai.APIStatusError) as caught:
        served.ask(ASKED, tools=tools)
    response = caught.value.response
    assert (response.status_code, caught.value.code) == (status, code)
    assert response.headers.get("retry-after") == ("7" if status == 429 else None)
    assert KEY not in response.text + caplog.text


@both_ways
def test_a_tool_that_is_no_function_is_passed_on_and_counted(served, provider, stream):
    call = {"index": 0, "id": "c", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
    message, ending = {"role": "assistant", "tool_calls": [call]}, {"finish_reason": "tool_calls"}
    chunks = [
        {"choices": [{"delta": message}]},
        {"choices": [{"delta": {}, **ending}]},
        {"choices": [], "usage": USAGE},
    ]
    whole = {"choices": [{"message": message, **ending}], "usage": USAGE}
    provider.before = lambda body: events(*chunks) + b"data: [DONE]\n\n" if stream else json.dumps(whole).encode()
    asked = {"model": "gpt-4o", "messages": ASKED, "tools": [SQL], "stream": stream, "temperature": 1.5}
    response = served.fetch("POST", "/v1/chat/completions", asked | {"branches": 2})
    [body] = provider.bodies
    assert body | {"stream_options": 0} == asked | {
        "model": "theirs",
        "max_completion_tokens": 4096,
        "stream_options": 0,
    }
    lines = [line.removeprefix("data: ") for line in response.text.splitlines() if line]
    assert (lines.pop() == "[DONE]") if stream else len(lines) == 1
    replies = [json.loads(line) for line in lines]
    trace = replies[-1].pop("forethought")["trace_id"]
    assert (replies, response.headers["x-forethought-trace"]) == (chunks[:2] if stream else [whole], trace)
    assert json.loads(served.fetch("GET", f"/traces?id={trace}").text)["data"][0]["tokens"] == 12
    assert served.fetch("GET", f"/traces/{trace}").status == 200


@pytest.mark.parametrize(
    ("schema", "branches"),
    [({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 3), ({"items": [{}]}, 3), ({"type": "dict"}, 1)],
)
def test_a_schema_of_an_older_draft_is_voted_on_and_an_unknown_one_is_passed_on(served, provider, schema, branches):
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": schema}}}}]
    assert served.ask(ASKED, "vote", tools=tools).forethought["num_branches"] == branches
    assert [body["tools"] for body in provider.bodies] == [tools]


def test_a_client_that_leaves_ends_the_call_that_was_passed_on(served, provider):
    provider.script, provider.pace = lambda body, index: itertools.repeat("word "), 0.01
    provider.hung_up.clear()
    with served.ask(ASKED, tools=[SQL], stream=True) as chunks:
        next(chunks)
    assert provider.hung_up.wait(20)
    until(lambda: served.metric("requests_total", status="499") == 1)


@pytest.mark.parametrize("more", [{"max_tokens": 9001}, {"n": 65}, {"api_base": "x"}, {"base_url": "x"}])
def test_what_is_passed_on_keeps_to_the_limits(served, provider, more):
    with pytest.raises(openai.BadRequestError) as caught:
        served.ask(ASKED, tools=[SQL], **more)
    assert ([caught.value.param], provider.bodies) == ([*more], [])


@both_ways
def test_a_built_in_tool_goes_to_the_providers_responses_with_the_conversation(served, provider, stream):
    first = respond(served.client, stream, input="Hello?")
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Rain."}]}
    searched = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    whole = {"id": "resp_theirs", "object": "response", "output": [searched, said]}
    whole["usage"] = {"input_tokens": 7, "output_tokens": 5}
    created = {"type": "response.created", "sequence_number": 0, "response": whole | {"output": []}}
    completed = {"type": "response.completed", "sequence_number": 1, "response": whole}
    provider.before = lambda body: events(created, completed) if stream else json.dumps(whole).encode()
    tools = [{"type": "web_search"}]
    second = respond(served.client, stream, input="Oslo?", tools=tools, previous_response_id=first.id)
    assert (second.output_text, provider.paths[-1], provider.bodies[-1]["tools"]) == ("Rain.", "/v1/responses", tools)
    respond(served.client, stream, input="And Bergen?", previous_response_id=second.id)
    items = provider.bodies[-1]["input"]
    assert [item.get("role") for item in items] == ["user", "assistant", "user", None, "assistant", "user"]
    assert "previous_response_id" not in provider.bodies[-1]


def test_a_passed_stream_that_breaks_off_is_an_error(served, provider):
    provider.before = lambda body: events({"choices": [{"delta": {"content": "Once"}}]})
    with pytest.raises(openai.APIError, match="model failed"):
        list(served.ask(ASKED, tools=[SQL], stream=True))


def test_a_built_in_tools_secrets_reach_the_provider_and_no_trace(served, provider):
    provider.before = lambda body: json.dumps({"id": "resp_theirs", "object": "response", "output": []}).encode()
    secrets = {"server_url": "https://tools.invalid/hush", "authorization": "hush", "headers": {"x-token": "hush"}}
    function = {"type": "function", "name": "f", "parameters": {"properties": {"headers": {"title": "Shown"}}}}
    tools = [{"type": "mcp", "server_label": "orders", **secrets}, function]
    path = f"/traces/{respond(served.client, False, input='Oslo?', tools=tools).id}"
    assert provider.bodies[-1]["tools"] == tools
    until(lambda: served.fetch("GET", path).status == 200)
    trace = served.fetch("GET", path, headers={"accept": "application/json"}).text
    assert "orders" in trace and "Shown" in trace and "hush" not in trace
