"""A verifier and an error rate, as a server's client meets them."""

import json
from itertools import cycle

import pytest
from openai import BadRequestError

from forethought import reliability
from tests.support import ScriptedModel

PROBLEM = "A crate holds 3 apples. How many are in 3 crates?"


def writing(*replies):
    turns = cycle(replies)
    return ScriptedModel(lambda _: next(turns))


@pytest.mark.parametrize("name", ["forethought", "some-model"])
def test_the_reply_is_the_best_scored_branch(serve, name):
    model = writing(*(f"<think>{way}</think>I {way} them. The answer is 9." for way in ("guess", "count")))
    reply = serve(model, verifier=lambda question, reply: "count" in reply).ask(PROBLEM, name)
    message = reply.choices[0].message
    assert "count" in message.content and message.reasoning_content == "count"
    assert reply.forethought["verifier"]["scored"] >= 2


@pytest.mark.parametrize("question", ["Write double(x).", "What program turns 2 into 4?"])
def test_tests_choose_the_program_that_is_sent(serve, question, tmp_path):
    (tests := tmp_path / "tests.py").write_text("assert double(2) == 4")
    model = writing(*(f"Here is the function:\n```python\ndef double(x):\n    return {x}\n```" for x in ("x", "2 * x")))
    reply = serve(model, verifier=f"tests:{tests}", strategy="vote", branches=2).ask(question, "vote")
    assert "2 * x" in reply.choices[0].message.content


def test_a_clients_sampling_does_not_reach_the_judge(serve):
    model = ScriptedModel(lambda r: "Yes" if "Yes or No" in r.prompt.messages[-1].content else "The answer is 9.")
    serve(model, verifier="judge", strategy="cot").ask(PROBLEM, "cot", logprobs=False, frequency_penalty=1)
    assert [bool(request.sampling.frequency_penalty) for request in model.requests] == [True, False]


def calibration(tmp_path):
    lines = ({"id": f"{n}", "gold": "9", "answers": ["9", "9"] if n % 2 else ["7", "8"]} for n in range(80))
    (pool := tmp_path / "pool.jsonl").write_text("\n".join(json.dumps(line | {"format_version": 1}) for line in lines))
    reliability(pool, output=(path := tmp_path / "calibration.json"))
    return path


def test_a_withheld_answer_is_not_sent_as_the_reply(serve, tmp_path):
    path = calibration(tmp_path)
    served = serve(writing('{"n": 7}', '{"n": 8}'), branches=2, strategy="vote", calibration=path, error_rate=0.2)
    message = served.ask(PROBLEM, "vote", response_format={"type": "json_object"}).choices[0].message
    assert message.content is None and message.refusal.startswith("Abstained")
    served.model.script = writing("The answer is 7.", "The answer is 8.").script
    reply = served.ask(PROBLEM, "vote")
    assert reply.choices[0].message.content.startswith("Abstained") and reply.forethought["withheld"] == "7"
    streamed = "".join(chunk.choices[0].delta.content or "" for chunk in served.ask(PROBLEM, "vote", stream=True))
    assert streamed == reply.choices[0].message.content


def test_a_client_cannot_void_a_calibration_by_the_providers_own_fields(serve, remote, tmp_path):
    served = serve(model="m", base_url=remote.url, branches=2, strategy="vote", calibration=calibration(tmp_path))
    for field, value in (("reasoning_effort", "low"), ("min_p", 0.99)):
        with pytest.raises(BadRequestError, match=f"fitted without {field}"):
            served.ask(PROBLEM, "vote", **{field: value})


def test_another_model_as_the_judge_leaves_a_poem_to_one_call(serve, remote):
    remote.script = lambda body, index: ["The sea is wide and grey tonight, and all the boats are gone. " * 9]
    serve(model="m", base_url=remote.url, verifier="judge:other").ask("Write a poem.", "m")
    assert len(remote.bodies) == 1
