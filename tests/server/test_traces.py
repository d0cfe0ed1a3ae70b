"""The front page, and listing, keeping and deleting traces."""

import html
import json
import random
import re
import shlex
import sqlite3
from contextlib import closing

import openai
import pytest

from forethought.errors import BackendError, InputError
from forethought.model import FailedAttempt, Usage
from forethought.server.traces import Filter, Trace, Traces
from forethought.store import Result
from forethought.store.codec import dump_result
from tests.support import ScriptedModel

SUM = "What is 6 times 7?"
BROWSER = {"Accept": "text/html"}


def as_json(served, trace_id):
    return json.loads(served.fetch("GET", f"/traces/{trace_id}", headers={"Accept": "application/json"}).text)


def listed(served, query=""):
    return [trace["id"] for trace in json.loads(served.fetch("GET", f"/traces?{query}").text)["data"]]


def test_the_front_page_has_an_example_that_works_and_what_was_spent(serve):
    served = serve(ScriptedModel(lambda request: "The answer is 48."), input_price=0, output_price=1e6)
    assert "--input-price" not in served.fetch("GET", "/").text
    command = shlex.split(html.unescape(re.search("<pre>(.*)</pre>", served.fetch("GET", "/").text, re.DOTALL)[1]))
    reply = json.loads(served.fetch("POST", command[2].partition(str(served.port))[2], command[-1]).text)
    assert reply["forethought"]["answer"] == "48"
    assert f"<td>{reply['usage']['completion_tokens']}.0000</td>" in served.fetch("GET", "/").text


def test_traces_are_listed_and_filtered_and_a_failure_has_one(serve, caplog):
    replies = ["42", "42", "The answer is 41.", "The answer is 42.", BackendError("private is down")]
    served = serve(ScriptedModel(replies), input_price=0, output_price=1e6)
    sure, split = (served.ask(f"{SUM} <img src=x>", "vote-2").forethought["trace_id"] for _ in range(2))
    with pytest.raises(openai.InternalServerError) as caught:
        served.ask(SUM, "cot")
    failed = caught.value.response.headers["x-forethought-trace"]
    assert failed in str(caught.value)
    assert re.search(rf"\d\d:\d\d:\d\d\S* Request {failed} failed: 502", caplog.text)
    for query, expected in {
        "min_cost=&failed=": [failed, split, sure],
        "failed=true": [failed],
        "max_confidence=0.5": [split],
        "min_cost=3": [split],
        "min_tokens=1&limit=1&offset=1": [sure],
        "since=2020-01-01T00:00&failed=false": [split, sure],
        "until=2020-01-01": [],
    }.items():
        assert listed(served, query) == expected
    page = served.fetch("GET", "/traces", headers=BROWSER).text
    assert "&lt;img src=x&gt;" in page
    assert "private" not in page + json.dumps(as_json(served, failed))
    for path, status in [("/traces?faild=1", 400), ("/traces/gone", 404), (f"/traces/{failed}", 200)]:
        response = served.fetch("GET", path, headers=BROWSER)
        assert (response.status, response.text[:15]) == (status, "<!doctype html>")


def test_with_a_store_traces_outlast_the_server_until_they_are_deleted(serve, tmp_path):
    model, store = ScriptedModel(lambda request: "The answer is 42."), tmp_path / "store.sqlite"
    first = serve(model, store=store)
    one, other = (first.ask(f"{SUM} Keep it secret.").forethought["trace_id"] for _ in range(2))
    first.close()
    second = serve(model, store=store)
    assert listed(second) == [other, one]
    assert second.fetch("DELETE", "/traces?until=").status == 400
    assert second.fetch("DELETE", f"/traces/{one}").status == 200
    assert (listed(second), second.fetch("GET", f"/traces/{one}").status) == ([other], 404)
    assert json.loads(second.fetch("DELETE", "/traces").text) == {"deleted": 1}
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.glob("*.traces*"))


def test_the_oldest_traces_go_to_keep_the_file_within_its_limit(tmp_path):
    with closing(Traces(tmp_path / "store", 200_000)) as traces:
        for number in range(100):
            question = random.Random(number).randbytes(10**6 if number == 98 else 8000).hex()
            traces.add(Trace(id=str(number)), Result(id=str(number), question=question))
        kept = [int(trace["id"]) for trace in traces.find(Filter(), 100)]
    assert 10 < len(kept) < 25
    assert kept == [*range(99, 99 - len(kept), -1)]
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 200_000


def test_traces_of_the_first_format_are_kept(tmp_path):
    with closing(Traces(tmp_path / "store", 10**6)) as traces:
        traces.add(Trace(id="old"), Result(id="old", question=SUM))
    with closing(sqlite3.connect(traces.path)) as old:
        old.execute("UPDATE traces SET result = ?", [dump_result(Result(id="old", question=SUM))])
        old.executescript("ALTER TABLE traces DROP work; PRAGMA user_version = 1")
    with closing(Traces(tmp_path / "store", 10**6)) as traces:
        traces.add(Trace(id="new", calls=[{"model": "m"}]), Result(id="new", question=SUM))
        found = [(result.question, calls) for _, result, calls in map(traces.get, ("old", "new"))]
    assert found == [(SUM, []), (SUM, [{"model": "m"}])]


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("caches", [False, True])
def test_a_traces_calls_hold_what_was_sent_and_add_up_to_the_usage(serve, tmp_path, stored, caches):
    def script(request):
        if request.seed % 3 == request.failures == 0:
            return FailedAttempt(BackendError("Busy."), Usage(11, 2), retry_in=0)
        return f"{'So. ' * 60 * ('long' in request.prompt.messages[-1].content)}The answer is {request.seed % 2}."

    model = ScriptedModel(script, {"entropy": 1.0}, caches_prompts=caches)
    served = serve(model, **({"store": tmp_path / "store"} if stored else {}))
    for name, asked in [("vote-9", SUM), ("vote-9", SUM), ("tree", SUM), ("model-solve", SUM), ("vote", "A long one")]:
        model.rounds.clear()
        reply = served.ask(asked, name, seed=1)
        calls = as_json(served, reply.id)["calls"]
        assert sum(call["usage"]["prompt_tokens"] for call in calls) == reply.usage.prompt_tokens
        assert sum(call["usage"]["generated_tokens"] for call in calls) == reply.usage.completion_tokens > 0
        shown = {(*(one["content"] for one in call["messages"]), call.get("prefix", "")) for call in calls}
        assert shown >= {(*(one.content for one in r.prompt.messages), r.prompt.prefix) for r in model.requests}


def test_a_trace_holds_a_long_answer_whole_and_no_image(serve):
    value, image = json.dumps({"words": "many " * 100}), "data:image/png;base64,QUJD"
    served = serve(ScriptedModel(lambda request: value))
    content = [{"type": "text", "text": "JSON?"}, {"type": "image_url", "image_url": {"url": image}}]
    reply = served.ask([{"role": "user", "content": content}], response_format={"type": "json_object"})
    trace = as_json(served, reply.id)
    assert (trace["answer"], trace["calls"][0]["messages"][-1]["images"]) == (value, 1)
    assert image not in json.dumps(trace)


def test_another_programs_file_is_left_alone(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "store.traces")) as other:
        other.execute("CREATE TABLE mine (x)")
    before = path.read_bytes()
    with pytest.raises(InputError, match="another program"):
        Traces(tmp_path / "store", 10**6)
    assert path.read_bytes() == before
