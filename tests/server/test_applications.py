"""What applications send, by their real clients, through the server to a provider on loopback."""

import json

import openai
import pytest
from pydantic import BaseModel

from forethought.model import Sample, TokenLogprob
from tests.backends.faulty_server import FaultyServer, refusal
from tests.server.conftest import Served
from tests.strategies.test_thinking_ladder import THOUGHT, thinker
from tests.support import ScriptedModel

ASKED = [{"role": "user", "content": "Send it to Boston, 02134."}]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "Today's weather.", "parameters": CITY, "strict": True}
TOOLS = [{"type": "function", "function": WEATHER}]
ADDRESSES = [
    '{"city": "Boston", "zip": "2134"}',
    '```json\n{"zip":"02134","city":"Boston"}\n```',
    '{"city": 5}',
    '{\n  "city": "Boston",\n  "zip": "02134"\n}',
]


class Address(BaseModel):
    city: str
    zip: str


def calling(*cities):
    calls = [{"name": "weather", "arguments": json.dumps({"city": city})} for city in cities]
    return {"tool_calls": [{"index": n, "id": f"id{n}", "function": call} for n, call in enumerate(calls)]}


def provide(body, index):
    """The first branch of each vote is the odd one out. An agent looks up Oslo, and then two more cities at once."""
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    if not body.get("tools"):
        return [ADDRESSES[index % 4]] if body.get("response_format") else [f"It is {word}. " for word in "abcdefghij"]
    if len(results) > 1:
        return [f"Draft {index}: {', '.join(results)}."]
    if index == 0:
        return [calling("Rome")]
    return [calling(*["Bergen", "Bodø"][:: 1 if index % 2 else -1]) if results else calling("Oslo")]


@pytest.fixture(scope="module")
def started():

    provider = FaultyServer(script=provide)
    served = Served(model="theirs", base_url=provider.url, strategy="vote", branches=4)
    yield served, provider
    served.close()
    provider.close()


@pytest.fixture
def client(started):
    return started[0].client


@pytest.fixture
def bodies(started):
    started[1].bodies.clear()
    return started[1].bodies


def complete(client, stream, **fields):
    if not stream:
        return client.chat.completions.parse(**{"model": "gpt-4o", "messages": ASKED} | fields)
    with client.chat.completions.stream(**{"model": "gpt-4o", "messages": ASKED} | fields) as events:
        return events.get_final_completion()


def respond(client, stream, **fields):
    if not stream:
        return client.responses.parse(model="gpt-4o", **fields)
    with client.responses.stream(model="gpt-4o", **fields) as events:
        numbers = [event.sequence_number for event in events]
        assert numbers == [*range(len(numbers))]
        return events.get_final_response()


both_ways = pytest.mark.parametrize("stream", [False, True])


@both_ways
def test_json_is_voted_on_with_its_prompt_untouched(client, bodies, stream):
    reply = complete(client, stream, response_format=Address)
    assert reply.choices[0].message.parsed == Address(city="Boston", zip="02134")
    [body] = bodies
    assert (body["model"], body["messages"]) == ("theirs", ASKED)
    form = body["response_format"]["json_schema"]
    assert (form["name"], form["strict"], [*form["schema"]["properties"]]) == ("Address", True, ["city", "zip"])


@both_ways
def test_the_headers_give_the_trace_and_the_confidence_of_a_vote(client, stream):
    create = client.chat.completions.with_raw_response.create
    voted = create(model="gpt-4o", messages=ASKED, response_format={"type": "json_object"}, stream=stream)
    single = create(model="gpt-4o", messages=ASKED, stream=stream)
    last, _ = ([*reply.parse()][-1] if stream else reply.parse() for reply in (voted, single))
    assert voted.headers["x-forethought-trace"] == last.forethought["trace_id"] != single.headers["x-forethought-trace"]
    assert float(voted.headers["x-forethought-confidence"]) == last.forethought["confidence"] == 0.5
    assert last.forethought["field_agreement"] == {"city": 0.75, "zip": 0.5}
    assert "x-forethought-confidence" not in single.headers


@both_ways
def test_an_agent_goes_through_several_turns(client, bodies, stream):
    messages = [{"role": "system", "content": " Be kind. "}, *ASKED, {"role": "user", "content": "Hurry."}]
    while (choice := complete(client, stream, messages=messages, tools=TOOLS).choices[0]).message.tool_calls:
        assert choice.finish_reason == "tool_calls"
        calls = choice.message.tool_calls
        functions = [{"name": call.function.name, "arguments": call.function.arguments} for call in calls]
        listed = [{"id": c.id, "type": "function", "function": f} for c, f in zip(calls, functions, strict=True)]
        messages.append({"role": "assistant", "content": None, "tool_calls": listed})
        for call in calls:
            messages.append(
                {"role": "tool", "content": call.function.parsed_arguments["city"], "tool_call_id": call.id}
            )
    assert (choice.message.content, choice.finish_reason) == ("Draft 0: Oslo, Bergen, Bodø.", "stop")
    assert (len(bodies), bodies[-1]["messages"], bodies[-1]["tools"]) == (3, messages, TOOLS)


@pytest.mark.parametrize("choice", ["none", "required", {"type": "function", "function": {"name": "weather"}}])
def test_the_choice_of_tool_reaches_the_provider(client, bodies, choice):
    complete(client, False, tools=TOOLS, tool_choice=choice, parallel_tool_calls=False)
    assert (bodies[0]["tool_choice"], bodies[0]["parallel_tool_calls"]) == (choice, False)


def test_the_older_form_of_functions_works_too(client, bodies):
    first = client.chat.completions.create(model="gpt-4", messages=ASKED, functions=[WEATHER]).choices[0]
    assert (first.finish_reason, first.message.function_call.arguments) == ("function_call", '{"city": "Oslo"}')
    later = [*ASKED, first.message, {"role": "function", "name": "weather", "content": "Rain"}]
    client.chat.completions.create(model="gpt-4", messages=later, functions=[WEATHER])
    _, called, result = bodies[-1]["messages"]
    assert called["tool_calls"][0]["id"] == result["tool_call_id"]


def test_a_providers_refusal_is_the_clients_to_mend(serve, remote):
    remote.before = lambda body: refusal(400, "This model cannot see images.")
    with pytest.raises(openai.BadRequestError, match="cannot see images") as caught:
        serve(model="theirs", base_url=remote.url).ask("Describe it.")
    assert remote.url not in str(caught.value)


@both_ways
def test_several_choices_and_logprobs_are_the_models_own(serve, stream):
    def reply(request):
        token = TokenLogprob(str(request.seed), -0.5, (("é", float("-inf")),) * request.sampling.logprobs)
        return Sample(token.text, "stop", 3, 1, logprobs=(token,))

    served = serve(ScriptedModel(reply))
    choices = complete(served.client, stream, n=3, logprobs=True, top_logprobs=2).choices
    assert [choice.message.content for choice in choices] == [str(request.seed) for request in served.model.requests]
    for choice in choices:
        [token] = choice.logprobs.content
        assert (token.token, token.logprob, choice.finish_reason) == (choice.message.content, -0.5, "stop")
        assert [(other.bytes, other.logprob) for other in token.top_logprobs] == [([195, 169], -9999)] * 2


@pytest.mark.parametrize(
    "fields", [{"model": "tree", "tools": TOOLS}, {"messages": [*ASKED, {"role": "assistant", "content": "So"}]}]
)
def test_what_cannot_be_voted_on_is_one_call_and_says_so(client, bodies, fields):
    reply = complete(client, False, **fields)
    assert [(body.get("n", 1), body["messages"]) for body in bodies] == [(1, fields.get("messages", ASKED))]
    assert "own reply is passed on" in reply.forethought["notes"][-1]


@both_ways
def test_responses_gives_text_and_structured_output(client, bodies, stream):
    reply = respond(client, stream, input="Tell a tale.", instructions="Be brief.", max_output_tokens=50)
    assert (reply.status, reply.usage.output_tokens) == ("completed", 11)
    assert reply.output_text.strip() == " ".join(f"It is {word}." for word in "abcdefghij")
    assert [message["content"] for message in bodies[0]["messages"]] == ["Be brief.", "Tell a tale."]
    assert respond(client, stream, input=ASKED, text_format=Address).output_parsed.zip == "02134"


@both_ways
@pytest.mark.parametrize("by_id", [False, True])
def test_an_agent_goes_through_several_responses(client, stream, by_id):
    fields = {"input": [*ASKED], "tools": [{"type": "function", **WEATHER}]}
    while not (reply := respond(client, stream, **fields)).output_text:
        results = [
            {"type": "function_call_output", "call_id": call.call_id, "output": json.loads(call.arguments)["city"]}
            for call in reply.output
        ]
        if by_id:
            fields |= {"input": results, "previous_response_id": reply.id}
        else:
            fields["input"] += [*reply.output, *results]
    assert reply.output_text == "Draft 0: Oslo, Bergen, Bodø."


def test_a_response_is_valid_whole_and_in_each_event_with_thinking_and_a_cut(serve):
    from openai.types.responses import Response, ResponseStreamEvent
    from pydantic import TypeAdapter

    served = serve(ScriptedModel(lambda request: Sample("Once upon", "length", 3, 5, thinking="A tale.")))
    asked = {"model": "plain", "input": "Tell a tale.", "store": False}
    whole = Response.model_validate_json(served.fetch("POST", "/v1/responses", asked).text)
    assert (whole.incomplete_details.reason, whole.output_text) == ("max_output_tokens", "Once upon")
    assert whole.output[0].content[0].text == "A tale."
    lines = served.fetch("POST", "/v1/responses", asked | {"stream": True}).text.splitlines()
    validate = TypeAdapter(ResponseStreamEvent).validate_json
    events = [validate(line[6:]) for line in lines if line.startswith("data: ")]
    assert "".join(event.delta for event in events if event.type == "response.output_text.delta") == "Once upon"
    assert events[-1].type == "response.incomplete"
    with pytest.raises(openai.BadRequestError, match="not kept"):
        served.client.responses.create(model="plain", input="Go on.", previous_response_id=whole.id)


@pytest.mark.parametrize("use_responses_api", [False, True])
def test_langchain_gets_structured_output_and_tool_calls(client, monkeypatch, use_responses_api):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    chat_model = pytest.importorskip("langchain_openai").ChatOpenAI
    chat = chat_model(model="gpt-4o", base_url=str(client.base_url), api_key="no", use_responses_api=use_responses_api)
    assert chat.with_structured_output(Address).invoke(ASKED) == Address(city="Boston", zip="02134")
    bound = chat.bind_tools(TOOLS)
    first, *chunks = bound.stream(ASKED)
    for reply in (bound.invoke(ASKED), sum(chunks, first)):
        assert [(call["name"], call["args"]) for call in reply.tool_calls] == [("weather", {"city": "Oslo"})]


def test_a_cascade_answers_with_its_cheap_model_and_keeps_a_failures_address_to_itself(serve, remote):
    remote.script = lambda body, index: [calling("Oslo") if body.get("tools") else "positive"]
    served = serve(model="dear", cheap="cheap", base_url=remote.url, strategy="cascade")
    for fields in ({}, {"tools": TOOLS}):
        assert complete(served.client, False, **fields).forethought["rung"] == "cheap"
    assert {(body["model"], str(body["messages"])) for body in remote.bodies} == {("cheap", str(ASKED))}
    remote.before = lambda body: refusal(400, "No.") if body["model"] == "cheap" else None
    reply = complete(served.client, False)
    assert (reply.choices[0].message.content, reply.forethought["rung"]) == ("positive", "main")
    assert remote.url not in served.fetch("GET", f"/traces/{reply.id}", headers={"Accept": "application/json"}).text


@pytest.mark.parametrize("wording", [{}, {"num_fewshot": 2}])
def test_a_cascade_never_asks_its_main_model_first(serve, remote, wording):
    remote.script = lambda body, index: ["The answer is Oslo."]
    serve(model="dear", cheap="cheap", base_url=remote.url, strategy="cascade", **wording).ask(
        "Norway's capital?", "dear"
    )
    assert {body["model"] for body in remote.bodies} == {"cheap"}


@pytest.mark.parametrize(("wording", "cheap"), [({}, 1), ({"num_fewshot": 2}, 3)])
def test_a_poem_costs_a_cascade_one_call_to_its_main_model(serve, remote, wording, cheap):
    remote.script = lambda body, index: ["The sea is wide and grey tonight, and all the boats are gone. " * 9]
    serve(model="dear", cheap="cheap", base_url=remote.url, strategy="cascade", **wording).ask("Write a poem.", "dear")
    *first, last = (body["model"] for body in remote.bodies)
    assert (set(first), last) == ({"cheap"}, "dear")
    assert sum(body.get("n", 1) for body in remote.bodies[:-1]) <= cheap


@pytest.mark.parametrize("question", ["What is 2 + 2?", "How many legs has a cat?"])
@pytest.mark.parametrize(("strategy", "most"), [("ladder", 20), ("no-thinking", 10), ("early-exit", THOUGHT + 10)])
def test_a_way_of_thinking_less_never_comes_on_top_of_a_whole_call(serve, strategy, most, question):
    reply = serve(thinker(), strategy=strategy).ask(question, "large")
    assert "4" in reply.choices[0].message.content
    assert reply.usage.completion_tokens <= most
