"""Optimising programs that call the OpenAI SDK or LangChain themselves."""

import asyncio
import json
import re
from datetime import datetime
from enum import Enum
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forethought import InputError, Reasoner, deploy, optimize
from forethought.endpoints import find_endpoint, lend, lending
from forethought.optimizer.plan import PRESETS, Preset
from forethought.workflows.execution import WorkflowResult
from forethought.workflows.unedited.templates import filled, learned, masked, values_in
from tests.support import ROOT
from tests.workflows import apps
from tests.workflows.apps import CHAIN, search

pytestmark = pytest.mark.usefixtures("no_picture")


def names(result):
    return [step["name"] for step in result.summary["steps_found"]]


def test_a_program_is_tuned_resumed_and_deployed_without_an_edit(server, caplog):
    result = search(server, apps.TWO_STEPS, trials=2, reflect="large")
    best = result.frontier[0]
    assert "many times" in caplog.records[0].message
    assert (names(result), best["changes"]) == (["restate", "total"], "total: rewritten instruction")
    assert sum(step["share"] for step in result.summary["steps_found"]) == pytest.approx(1)
    assert best["validation"]["quality"] == 1 > result.original["validation"]["quality"]
    assert len({json.dumps(body) for body in server.bodies}) == len(server.bodies)
    assert {headers["authorization"] for headers in server.headers} == {"Bearer the-programs-own"}
    assert not [path for path in Path().rglob("*.*") if path.name != "app.py" and b"programs-own" in path.read_bytes()]
    again = search(server, apps.TWO_STEPS, trials=2, reflect="large")
    assert (again.frontier, again.summary["this_command"]["tokens"] < 30) == (result.frontier, True)

    assert deploy(best["path"])("What is 200 + 1?") == 201
    sent = server.bodies[-1]
    assert sent["messages"][0]["content"] == 'Add with care, and carry.\n\nReply as {"total": N}.'
    assert sent["response_format"] == {"type": "json_object"}
    with Reasoner(strategy=best["path"]) as reasoner:
        assert reasoner.solve("What is 300 + 1?").value == "301"

    apps.write(server, apps.TWO_STEPS.replace("Add the numbers", "Add these numbers"))
    with pytest.raises(InputError, match=r"Step 'total' no longer matches.*--trust-workflow"):
        deploy(best["path"])
    assert deploy(best["path"], trust_workflow=True)("What is 200 + 1?") == 0
    assert "Step 'total' no longer matches what the program sends at app.py:17 > app.py:10" in caplog.text
    assert "'restate' no longer" not in caplog.text


CHAT = 'model="large", messages=[{"role": "user", "content": "Add: " + question}]'
FORMS = {
    "streamed": (
        f"""
def answer(question):
    for chunk in client.chat.completions.create({CHAT}, stream=True):
        yield chunk.choices[0].delta.content or ""
""",
        ["answer"],
    ),
    "async, with a blocking call and a shared lock": (
        f"""
lock = asyncio.Semaphore(1)
async def answer(question):
    hint = ask("Restate it.", question)
    async with lock:
        added = await waiting.chat.completions.create({CHAT})
    return added.choices[0].message.content
""",
        ["ask", "added"],
    ),
    "responses, chained and streamed": (
        """
async def answer(question):
    draft = await waiting.responses.create(model="large", instructions="Restate it.", input=question)
    await waiting.responses.create(model="large", input="Once more.", previous_response_id=draft.id)
    async with waiting.responses.stream(model="large", input="Add: " + question) as stream:
        return (await stream.get_final_response()).output_text
""",
        ["draft", "once_more", "add"],
    ),
    "threads, a loop and a branch": (
        """
pool = ThreadPoolExecutor(2)
def answer(question):
    views = [*pool.map(lambda system: ask(system, question), ["Restate briefly.", "Restate slowly."])]
    for attempt in range(2):
        added = ask("Add.", f"Attempt {attempt}: {question}")
    if question[10] in "02468":
        checked = ask("Check.", question)
    return added.content
""",
        ["restate_briefly", "restate_slowly", "added", "checked"],
    ),
    "two prompts in one async chain": (
        CHAIN
        + """
async def answer(question):
    return await ({"restated": first, "q": lambda given: given["q"]} | second).ainvoke({"q": question})
""",
        ["restate_it", "add_up"],
    ),
    "a graph": (
        CHAIN
        + """
from langgraph.graph import START, StateGraph
graph = StateGraph(dict)
graph.add_node("plan", lambda state: state | {"plan": first.invoke(state)})
graph.add_node("solve", lambda state: {"answer": second.invoke(state)})
graph = graph.add_edge(START, "plan").add_edge("plan", "solve").compile()
def answer(question):
    return graph.invoke({"q": question})
""",
        ["plan", "solve"],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_steps_are_found_and_named_however_the_model_is_called(server, form):
    body, steps = FORMS[form]
    result = search(server, body)
    assert sorted(names(result)) == sorted(steps)
    assert 0 < result.original["validation"]["quality"] < 1
    assert result.original["validation"]["failed"] == 0
    with Reasoner(strategy=result.frontier[0]["path"]) as reasoner:
        answer = reasoner.solve("What is 998 + 1?")
    assert {call["step"] for call in answer.trace["steps"]} == set(steps)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def answer(question):\n    return 1", "made no call"),
        ("def answr(question):\n    return 1", "Did you mean 'answr'"),
        ("def answer(question):\n    return {}[question]", "app.py, line 12: KeyError"),
        ("def answer(question):\n    return ask('Add.', question).nothing", "every example.*line 12: AttributeError"),
        ("def answer(question):\n    time.sleep(5)", "still running at app.py, line 12"),
        ("async def answer(question):\n    await asyncio.sleep(5)", "still running at app.py, line 12"),
        (
            "from functools import cache\nasked = cache(ask)\n"
            "def answer(question):\n    ask('Restate it.', question)\n    return asked('Add.', question)",
            "seems to cache its replies.*app.py:15",
        ),
        (
            "def answer(question):\n    client.post('/messages', cast_to=object, body={'messages': []})",
            "cannot see: 127.0.0.1:.*/v1/messages",
        ),
    ],
)
def test_a_program_that_cannot_be_optimised_is_told_why(server, body, message, monkeypatch):
    if "sleep" in body:
        monkeypatch.setattr("forethought.workflows.execution.PATIENCE", 0.2)
    server.before = lambda body: b"{}" if not body["messages"] else None
    with pytest.raises(InputError, match=message):
        search(server, body)


def test_steps_are_named_from_the_code_as_it_is_now(server):
    for name in ("added", "summed"):
        body = f"def answer(question):\n    {name} = ask('Add.', question)\n    again = ask('Check.', question)"
        assert names(search(server, body, force=True)) == [name, "again"]


@pytest.mark.parametrize("imports", ["from .calls import ask", "from shop.calls import ask", "from calls import ask"])
@pytest.mark.parametrize("is_marked", [True, False])
def test_a_method_in_a_package_is_optimised(server, imports, is_marked):
    apps.write(server, "")
    Path("shop").mkdir()
    Path("app.py").rename("shop/calls.py")
    Path(f"shop/{'__init__.py' if is_marked else 'README'}").touch()
    method = "class Bot:\n    def add(self, question):\n        return ask('Add.', question).content\nbot = Bot()"
    Path("shop/bot.py").write_text(f"{imports}\n{method}")
    best = optimize("shop/bot.py:bot.add", data="data.csv", trials=1, limit=1).frontier[0]
    assert deploy(best["path"])("What is 3 + 1?") == "The answer is 4."
    Path("shop/calls.py").write_text(Path("shop/calls.py").read_text() + "\nVERSION = 2")
    with pytest.raises(InputError, match="--force"):
        optimize("shop/bot.py:bot.add", data="data.csv", trials=1, limit=1)


@pytest.fixture
def on_the_small_model(monkeypatch):
    monkeypatch.setattr("forethought.optimizer.search.opening", lambda *_: {"answer.model": 1})


def test_a_model_that_has_only_prices_is_on_the_programs_server(server, on_the_small_model):
    prices = {"large": {"input_price": 8, "output_price": 8}, "small": {"input_price": 1, "output_price": 1}}
    Path("prices.yaml").write_text(json.dumps({"models": prices}))
    body = f"def answer(question):\n    return client.chat.completions.create({CHAT})"
    result = search(server, body, trials=2, model="large", models=["small"], config="prices.yaml")
    assert result.summary["cost_unit"] == "money"
    assert result.frontier[-1]["versus_original"]["cost_ratio"] == pytest.approx(1 / 8)


def test_each_model_at_azure_needs_its_deployment_and_gets_the_programs_key(server, on_the_small_model):
    body = f"""
from openai import AzureOpenAI
azure = AzureOpenAI(azure_endpoint=URL, api_key="for-azure", api_version="2024-10-21")
def answer(question):
    return azure.chat.completions.create({CHAT})
"""
    with pytest.raises(InputError, match="Azure would answer for small with the deployment of large") as refusal:
        search(server, body, trials=2, models=["small"])
    url = str(refusal.value).split()[-1].replace("ITS_DEPLOYMENT", "small")
    Path("azure.yaml").write_text(json.dumps({"models": {"small": {"base_url": url}}}))
    search(server, body, trials=2, models=["small"], config="azure.yaml")
    sent = zip(server.bodies, server.paths, server.headers, strict=True)
    assert {(body["model"], path, headers["api-key"]) for body, path, headers in sent} == {
        (name, f"/v1/openai/deployments/{name}/chat/completions?api-version=2024-10-21", "for-azure")
        for name in ("large", "small")
    }


def test_a_version_whose_loop_runs_away_is_stopped_early(server, on_the_small_model):
    server.script = lambda body, _: ["Done" if body["model"] == "large" else "Again"]
    said = f"client.chat.completions.create({CHAT}).choices[0].message.content"
    body = f"def answer(question):\n    while {said} != 'Done': ..."
    tried = search(server, body, trials=2, models=["small"]).summary["trials"][1]["validation"]
    assert "over 30 calls" in tried["first_error"]
    assert sum(body["model"] == "small" for body in server.bodies) == 30 * tried["examples"]


def test_a_call_that_sets_things_up_once_is_no_cache_of_replies(server):
    body = """
from functools import cache
guide = cache(lambda: ask("Restate it.", "What is 1 + 1?"))
def answer(question):
    return guide() and ask("Add.", question).content
"""
    assert search(server, body).original["validation"]["cost"] > 0


def test_a_cap_holds_in_the_first_pass(server):
    assert search(server, apps.TWO_STEPS, max_total_tokens=100).status == "capped"
    assert server.billed() <= 100


def test_a_programs_key_goes_to_its_own_server_alone(server):
    own, key = find_endpoint(url := server.url), {"authorization": "Bearer lent"}
    with lending():
        lend(url, key)
        assert (own.headers_for(url), own.scrub("a lent key")) == (key, "a [hidden] key")
        for other in ("http://127.0.0.1:1/v1", f"{url}/another-provider"):
            assert find_endpoint(other).headers_for(other) == {}
        assert own.headers_for("http://127.0.0.1:1/v1") == find_endpoint(url, "").headers_for(url) == {}
    assert own.headers_for(url) == {}


def test_each_call_has_its_own_key_and_none_outlasts_the_program(server):
    body = """
async def answer(question):
    async def call(key):
        messages = [{"role": "user", "content": f"{key} {question}"}]
        return await waiting.with_options(api_key=key).chat.completions.create(model="large", messages=messages)
    return (await asyncio.gather(call("first"), call("second")))[0]
"""
    result = search(server, body)
    assert result.original["validation"]["quality"] > 0
    asyncio.run(deploy(result.frontier[0]["path"])("What is 2 + 1?"))
    for sent, headers in zip(server.bodies, server.headers, strict=True):
        assert headers["authorization"] == f"Bearer {sent['messages'][-1]['content'].split()[0]}"
    with Reasoner("large", base_url=server.url, strategy="plain") as reasoner:
        reasoner.solve("What is 3 + 1?")
    assert "authorization" not in server.headers[-1]


def test_a_point_follows_its_program_to_another_server_and_gives_back_its_pieces(server, monkeypatch):
    body = """
import os
def answer(question):
    chat = client.with_options(base_url=os.environ["SERVER"]).chat.completions
    chunks = chat.create(model="large", messages=[{"role": "user", "content": question}], stream=True, max_tokens=9)
    return (chunk.choices[0].delta.content for chunk in chunks)
"""
    monkeypatch.setenv("SERVER", f"{server.url}/trial")
    monkeypatch.setattr("forethought.optimizer.search.opening", lambda *_: {"answer.reasoning": 1})
    result = search(server, body, trials=2, max_tokens=77)
    assert result.original["validation"]["quality"] > 0
    assert {sent["max_tokens"] for sent in server.bodies} == {9, 77}
    monkeypatch.setenv("SERVER", server.url)
    pieces = deploy(result.frontier[0]["path"])("What is 3 + 1?")
    assert [*filter(None, pieces)] == ["The answer is 4."]
    assert (server.paths[-1], server.headers[-1]["authorization"]) == (
        "/v1/chat/completions",
        "Bearer the-programs-own",
    )


def test_a_point_needs_no_key_of_its_own_at_a_provider(server):
    point = Path(search(server, apps.TWO_STEPS).frontier[0]["path"])
    point.write_text(point.read_text().replace(server.url, "https://api.openai.com/v1"))
    assert deploy(point, trust_workflow=True).__name__ == "answer"  # loading it sends nothing


def test_the_answer_is_read_from_a_reply_or_a_conversation():
    from langchain_core.messages import AIMessage, HumanMessage
    from openai.types.responses import Response

    said = AIMessage([{"type": "text", "text": "Four"}])
    output = [{"type": "message", "content": [{"type": "output_text", "text": "Four"}]}]
    states = {"messages": [HumanMessage("2 + 2?"), said]}, {"messages": [said], "turns": 1}
    assert {WorkflowResult(one, ()).text for one in (said, *states, Response.construct(output=output))} == {"Four"}
    assert WorkflowResult(Enum("Count", {"FOUR": "Four"}).FOUR, ()).text == "Four"


@pytest.mark.parametrize(
    "form", ["%A, %B %d, %Y", "%a %d %b %Y", "%B %Y", "%A", "%m/%d/%Y %I:%M %p", "%d.%m.%Y", "%Y-%m-%dT%H:%M:%S", "%c"]
)
@given(st.datetimes(datetime(2000, 1, 1)), st.datetimes(datetime(2000, 1, 1)))
def test_a_prompt_that_says_the_date_fits_on_any_other_day(form, day, other):
    then, now = (f"Today is {one:{form}}. We shut on Sunday, 1 May 2016." for one in (day, other))
    template = learned([masked(then, {}, [], '"Today is {}. We shut on Sunday, 1 May 2016."')])
    assert values_in(template, now, {}) is not None
    assert values_in(template, now.replace("shut on Sunday", "shut on Monday"), {}) is None


@pytest.mark.parametrize("sent", [str, str.strip, str.lower, lambda text: json.dumps(text)[1:-1]])
def test_an_input_is_known_in_a_form_that_the_examples_did_not_show(sent):
    inputs = {"question": ' Is "é"\na vowel?\n'}
    text = f"Q: {sent(inputs['question'])}\nA:"
    assert filled("Q: {question}\nA:", values_in("Q: {question}\nA:", text, inputs)) == text
    assert values_in("Q: {question}\nA:", text.replace("\nA:", " Be brief.\nA:"), inputs) is None


WORDS = st.lists(st.sampled_from(["cat", "sat", "12", " ", "\n", ".", "Draft:"]), max_size=8).map("".join)


@given(st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=5))
def test_every_prompt_fits_the_template_that_was_learned_from_it(cases):
    prompts = [(f"Check {question} now.\nDraft: {draft}", {"question": question}) for question, draft in cases]
    template = learned([masked(text, inputs, [], "") for text, inputs in prompts])
    for text, inputs in prompts:
        assert filled(template, values_in(template, text, inputs)) == text
    assert values_in(template, "Grade" + prompts[0][0], prompts[0][1]) is None


def test_the_math_example_runs_with_its_loader_and_a_judge(server, monkeypatch):
    def marking(body, index):
        found = re.findall(r"final answer: (\d+)", body["messages"][-1]["content"])
        return [json.dumps({"score": 10 * (found[0] == found[1])})] if found else apps.reply(body, index)

    server.script = marking
    rows = [{"problem": f"What is {n} + 1?", "solution": f"So it is $\\boxed{{{n + 1}}}$."} for n in range(100, 133)]
    Path("data._json").write_text(json.dumps(rows))
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    example = ROOT / "examples" / "math_langchain.py"
    monkeypatch.setitem(PRESETS, "light", Preset(1, 4))
    result = optimize(f"{example}:solve", data=f"{example}:load", judge="marker", limit=1)
    assert names(result) == ["equations", "solution"]
    assert set(result.summary["judge_test"].values()) == {1}
    assert 0 < result.original["validation"]["quality"] < 10


AGENT = """
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]
def answer(question):
    messages = [{"role": "user", "content": question}]
    while True:
        message = client.chat.completions.create(model="large", messages=messages, tools=TOOLS).choices[0].message
        if not message.tool_calls:
            return message.content
        total = sum(json.loads(message.tool_calls[0].function.arguments).values())
        messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": str(total)}]
"""


def calling(body):
    """It calls the tool, and then repeats its result. Of several choices, the first is wrong."""
    asked = max(place for place, one in enumerate(body["messages"]) if "What is" in (one["content"] or ""))
    results = [one["content"] for one in body["messages"][asked:] if one["role"] == "tool"]
    n, choices = int(re.search(r"\d+", body["messages"][asked]["content"])[0]), []
    for index in range(body.get("n", 1)):
        arguments = json.dumps({"a": n, "b": int(index > 0 or body.get("n", 1) < 3)})
        calls = [{"id": "call1", "type": "function", "function": {"name": "add", "arguments": arguments}}]
        says = results or body.get("tool_choice") == "none"
        message = {"content": (results or ["Use the tool."])[0]} if says else {"tool_calls": calls}
        choices.append({"index": index, "message": message, "finish_reason": "stop"})
    return json.dumps({"choices": choices, "usage": {"prompt_tokens": 9, "completion_tokens": 9}}).encode()


def test_every_choice_of_the_search_keeps_an_agents_tools(server, monkeypatch):
    server.before = calling
    knobs = ["model", "strategy", "strategy", "strategy", "reasoning", "demonstrations"]
    genomes = iter({f"answer.{knob}": n} for knob, n in zip(knobs, (1, 1, 2, 4, 1, 1), strict=True))
    monkeypatch.setattr("forethought.optimizer.search.opening", lambda *_: None)
    monkeypatch.setattr("forethought.optimizer.search.propose", lambda *_: next(genomes, None))
    result = search(server, AGENT, trials=9, models=["small"], limit=1)
    assert [(step["name"], step["calls"]) for step in result.summary["steps_found"]] == [("answer", 2)]
    assert [trial["validation"]["quality"] for trial in result.summary["trials"]] == [1] * 7
    assert all(body["tools"][0]["function"]["name"] == "add" for body in server.bodies)
    assert {("large", 4), ("small", 1), ("small", 2)} <= {(body["model"], body.get("n", 1)) for body in server.bodies}
    assert any("Your reasoning so far:\nUse the tool." in body["messages"][0]["content"] for body in server.bodies)
    assert ["user", "assistant", "tool"] * 2 + ["user"] in [[m["role"] for m in b["messages"]] for b in server.bodies]


def test_an_evaluator_may_call_a_model_itself_and_is_given_the_outputs_keys(server):
    body = """
def answer(text):
    return {"said": ask("Add.", text).content, "to": "me"}

def agrees(text, said, ground_truth):
    return ask("Add, and carry.", text).content == said and ground_truth in said
"""
    result = search(server, body, evaluator="app.py:agrees")
    assert 0 < result.original["validation"]["quality"] < 1
    assert len(names(result)) == 1
    assert result.summary["spent"]["tokens"] + result.summary["spent"]["judge_tokens"] == server.billed()
    assert result.summary["spent"]["judge_tokens"] > 0


LABELLER = """
def answer(question):
    return ask("Say odd or even.", question).content.strip()
"""


def parity(body, index):
    """It names a label only after it has seen more than four."""
    n = int(body["messages"][-1]["content"].split()[0])
    return [("even", "odd")[n % 2] if len(body["messages"]) > 10 else "That is a number."]


def test_a_program_that_is_never_right_is_taught_by_the_training_labels(server):
    server.script = parity
    rows = [{"question": f"{n}", "gold": "odd" if n % 2 else "even"} for n in (*range(0, 40, 2), 1, 3, *range(50, 60))]
    splits = rows[:22], rows[22:30], rows[30:]
    result = search(server, LABELLER, data=lambda: splits, evaluator=lambda output, gold: output == gold, trials=2)
    best = result.frontier[0]
    assert (best["changes"], best["test"]["quality"]) == ("ask: 16 demonstrations", 1)
    shown = [{"question": one["prompt"], "gold": one["reply"]} for one in best["steps"][0]["demonstrations"]]
    assert all(row in splits[0] for row in shown)
    assert {row["gold"] for row in shown[:2]} == {"odd", "even"}


@pytest.mark.parametrize(
    ("body", "reply", "evaluator", "shown"),
    [
        (LABELLER.replace("strip()", "strip('[]')"), "[[odd]]", lambda output, gold: output == gold, {"[[odd]]"}),
        (LABELLER, '{"is": "?"}', lambda output, gold: json.loads(output)["is"] == gold, set()),
        (LABELLER.replace('"Say odd or even.", question', 'question, "Odd?"'), "odd", lambda output, gold: 1, set()),
        (LABELLER, "odd", lambda output, gold: output == gold, {"odd", "even"}),
    ],
    ids=["the program parses it", "the evaluator parses it", "the input is elsewhere", "beside a logged output"],
)
def test_a_demonstration_holds_its_input_and_a_reply_of_the_form_that_is_read(server, body, reply, evaluator, shown):
    server.script = lambda *_: [reply]
    rows = [{"question": f"Is {n} odd?", "output": "old", "gold": "odd" if n % 2 else "even"} for n in range(9)]
    search(server, body, data=lambda: (rows[:6], rows[6:8], rows[8:]), evaluator=evaluator, output="found")
    (found,) = json.loads(Path("found/search.json").read_text())["demonstrations"].values()
    assert {one["reply"] for one in found} == shown
