"""The official SDK against a running server."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import openai
import pytest

from forethought.errors import BackendError, InputError
from forethought.model import Message, Sample
from tests.server.conftest import until
from tests.support import ScriptedModel

SUM = "What is 6 times 7?"


def always(text, **info):
    return ScriptedModel(lambda request: text, **info)


def streamed(chunks, field="content"):
    return [text for chunk in chunks for choice in chunk.choices if (text := getattr(choice.delta, field, None))]


def test_the_reply_is_the_winning_branch_and_usage_covers_every_branch(serve):
    replies = ["I guess the answer is 41.", "Six sevens. The answer is 42.", "The answer is 42."]
    served = serve(ScriptedModel(replies))
    reply = served.ask(SUM, "vote-3")
    assert (reply.model, reply.choices[0].message.content) == ("vote-3", replies[1])
    assert reply.usage.completion_tokens == sum(len(text.split()) for text in replies)
    assert reply.usage.prompt_tokens == served.model.count(served.model.requests[0].prompt)
    assert reply.forethought["answer_distribution"] == {"42": 2, "41": 1}
    assert (reply.forethought["answer"], reply.forethought["confidence"]) == ("42", 2 / 3)
    assert served.metric("tokens_total", strategy="vote", kind="generated") == reply.usage.completion_tokens


def test_the_model_or_a_field_picks_the_strategy(serve):
    served = serve(always("The answer is 42."), strategy="vote", branches=2)
    assert {"adaptive", "vote", "cot", "plain"} <= {model.id for model in served.client.models.list()}
    assert served.client.models.retrieve("cot").id == "cot"
    for model, fields, label in [
        ("forethought", {}, "vote-2"),
        ("HuggingFaceTB/SmolLM2-1.7B-Instruct", {}, "vote-plain-2"),
        ("gpt-4o", {}, "vote-plain-2"),
        ("CoT", {}, "cot"),
        ("forethought", {"strategy": "direct"}, "direct"),
        ("vote", {"branches": 5}, "vote-5"),
        ("adaptive", {}, "adaptive-1..16"),
        ("adaptive", {"max_branches": 6}, "adaptive-1..6"),
    ]:
        assert served.ask(SUM, model, **fields).forethought["strategy"] == label


@pytest.mark.parametrize("model", ["cot", "tree", "model-solve", "plain"])
def test_a_conversation_reaches_the_model(serve, model):
    served = serve(always("The answer is 84."))
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": SUM}]},
        {"role": "assistant", "content": "42"},
        {"role": "user", "content": "Thanks."},
        {"role": "user", "content": "And twice that?"},
    ]
    served.ask(messages, model, free_form=False)
    assert served.model.requests
    for request in served.model.requests:
        *earlier, last = request.prompt.messages
        assert earlier == [Message("system", "Be brief."), Message("user", SUM), Message("assistant", "42")]
        assert "Thanks.\n\nAnd twice that?" in last.content


def test_a_conversation_follows_the_examples_for_a_base_model_too(serve):
    served = serve(always("The answer is 84.", chats=False), system="Ours.", num_fewshot=1)
    turns = [("system", "Theirs."), ("user", SUM), ("assistant", "42"), ("user", "What is 2 times 42?")]
    served.ask([{"role": role, "content": text} for role, text in turns], "cot")
    text = served.model.requests[0].prompt.prefix
    assert text.startswith("Ours.\n\nTheirs.\n\nQuestion: ")
    assert text.endswith(f".\n\nQuestion: {SUM}\nAnswer: 42\n\nQuestion: What is 2 times 42?\nAnswer:")


def test_a_stream_gives_what_a_whole_reply_does(serve):
    served = serve(always("<think>Hm, 6 and 7.</think>\n\nThe answer is 42."))
    whole = served.ask(SUM, seed=1)
    chunks = list(served.ask(SUM, seed=1, stream=True, stream_options={"include_usage": True}))
    assert chunks[0].choices[0].delta.role == "assistant"
    assert streamed(chunks) == [whole.choices[0].message.content] == ["The answer is 42."]
    assert streamed(chunks, "reasoning_content") == [whole.choices[0].message.reasoning_content] == ["Hm, 6 and 7."]
    assert chunks[-2].choices[0].finish_reason == "stop"
    assert chunks[-2].forethought["answer_distribution"] == whole.forethought["answer_distribution"]
    assert (chunks[-1].choices, chunks[-1].usage) == ([], whole.usage)
    with served.client.chat.completions.stream(model="cot", messages=[{"role": "user", "content": SUM}]) as stream:
        assert stream.get_final_completion().choices[0].message.content == "The answer is 42."


@pytest.mark.parametrize("model", ["cot", "plain"])
def test_a_lone_branch_streams_as_it_is_written_and_never_shows_a_stop(serve, remote, model):
    served = serve(model="words", base_url=remote.url)
    whole = served.ask(SUM, model, seed=3).choices[0].message.content
    stop = " ".join(whole.split()[15:18])
    pieces = streamed(served.ask(SUM, model, seed=3, stop=stop, stream=True))
    assert len(pieces) > 1
    assert "".join(pieces).startswith(whole.partition(stop)[0])
    assert stop[:6] not in "".join(pieces)


def test_temperature_0_repeats_and_still_lets_branches_differ(serve):
    served = serve(ScriptedModel(lambda request: f"The answer is {request.seed}."))
    first, second = (served.ask(SUM, "vote-4", temperature=0).forethought for _ in range(2))
    assert first["answer_distribution"] == second["answer_distribution"]
    assert len(first["answer_distribution"]) == 4
    assert {request.sampling.temperature for request in served.model.requests} == {0.7}
    assert "temperature 0" in first["notes"][-1]
    served.ask(SUM, "cot", temperature=0)
    assert served.model.requests[-1].sampling.temperature == 0


def test_asking_again_draws_afresh_unless_the_seed_is_given(serve):
    served = serve(ScriptedModel(lambda request: f"The answer is {request.seed}."))
    first, second = (served.ask(SUM, "cot").forethought for _ in range(2))
    assert first["answer"] != second["answer"]
    assert served.ask(SUM, "cot", seed=first["seed"]).forethought["answer"] == first["answer"]


def test_a_reply_that_is_cut_off_says_so(serve):
    served = serve(always(Sample("First we", "length", 5, 2)), max_tokens=2)
    reply = served.ask(SUM, "vote-2", max_completion_tokens=50)
    assert (reply.choices[0].finish_reason, reply.forethought["answer"]) == ("length", None)
    assert served.model.requests[0].sampling.max_tokens == 2
    assert "lowered" in reply.forethought["notes"][0]


def test_a_program_runs_only_if_it_is_offered_and_its_result_is_in_the_text(serve):
    model = always("def solution():\n    return 6 * 7\n")
    closed = serve(model)
    with pytest.raises(openai.NotFoundError):
        closed.ask(SUM, "pal")
    for draw in ("pal", "mixed", "least-to-most-pal"):
        with pytest.raises(openai.BadRequestError, match="not offered"):
            closed.ask(SUM, "vote", draw=draw)
    assert not model.requests
    reply = serve(model, offer=["pal"]).ask(SUM, "vote-2", draw="pal")
    assert reply.choices[0].message.content.endswith("```\n\nThe answer is 42.")


def saved(path, **point):
    path.write_text(json.dumps({"format": "forethought-workflow", "workflow": "model-solve", **point}))
    return str(path)


def test_only_the_operator_opens_a_program_draw_and_a_files_name_does_not(serve, tmp_path):
    model = always("def solution():\n    return 6 * 7\n")
    with pytest.raises(openai.BadRequestError, match="not offered"):
        serve(model, offer=[saved(tmp_path / "pal.yaml")]).ask(SUM, "vote", draw="pal")
    assert serve(model, draw="mixed").ask(SUM, "vote-2", draw="mixed").forethought["strategy"] == "vote-cot+pal-2"


def test_an_offered_point_keeps_its_settings_and_its_notes_are_for_the_operator(serve, tmp_path):
    steps = {"model": {"skip": True}, "solve": {"settings": {"strategy": "adaptive"}}}
    path = saved(
        tmp_path / "best.yaml", settings={"model": "private", "policy": "fixed", "max_branches": 9}, steps=steps
    )
    served = serve(always("The answer is 42."), offer=[path])
    reply = served.ask(SUM, "best").forethought
    assert (reply["answer_distribution"], reply["notes"]) == ({"42": 9}, [])
    assert "measured with private" in served.service.offers.notes[-1]


def test_a_fault_in_a_workflows_code_is_the_servers_and_a_long_prompt_is_the_clients(serve, tmp_path, caplog):
    path = tmp_path / "flow.py"
    path.write_text(
        "import forethought\n"
        "flow = forethought.Workflow('flow')\n"
        "say = flow.step('say', '{text}')\n"
        "@flow.main\n"
        "def main(text):\n"
        "    raise KeyError(f'private {say(text=text)}')\n"
    )
    served = serve(ScriptedModel(["42", InputError("The prompt is too long.")]), offer=[str(path)])
    with pytest.raises(openai.InternalServerError) as caught:
        served.ask(SUM, "flow")
    assert "private" not in str(caught.value)
    assert "private 42" in caplog.text
    with pytest.raises(openai.BadRequestError, match="too long"):
        served.ask(SUM, "flow")


def test_a_tree_that_takes_no_step_says_why(serve):
    reply = serve(always(Sample("First we", "length", 5, 2))).ask(SUM, "tree")
    assert reply.choices[0].message.content == reply.forethought["no_answer_reason"]


def test_a_workflow_takes_named_inputs_and_gives_its_output(serve, tmp_path):
    path = tmp_path / "letter.py"
    path.write_text(
        "import forethought\n"
        "flow = forethought.Workflow('letter')\n"
        "say = flow.step('say', 'To {name}, about {topic}')\n"
        "@flow.main\n"
        "def main(name, topic):\n"
        "    return {'to': name, 'text': say(name=name, topic=topic)}\n"
    )
    served = serve(ScriptedModel(lambda request: request.prompt.messages[-1].content), offer=[str(path)])
    reply = served.ask("", "letter", inputs={"name": "Ann", "topic": "cats"})
    expected = {"to": "Ann", "text": "To Ann, about cats"}
    assert json.loads(reply.choices[0].message.content) == reply.forethought["output"] == expected


def test_a_workflow_is_offered_by_name_and_never_by_path(serve, tmp_path):
    path = tmp_path / "Shout.py"
    path.write_text(
        "import forethought\n"
        "flow = forethought.Workflow('shout')\n"
        "say = flow.step('say', '{text}')\n"
        "@flow.main\n"
        "def main(text):\n"
        "    return say(text=text).upper()\n"
    )
    served = serve(always("a rose"), offer=[str(path)])
    assert served.ask("Write a poem.", "shout").choices[0].message.content == "A ROSE"
    assert served.ask("Write a poem.", str(path)).choices[0].message.content == "a rose"
    with pytest.raises(openai.NotFoundError):
        served.ask(SUM, strategy=str(path))


@pytest.mark.parametrize("stream", [False, True])
def test_a_model_failure_is_an_error_that_is_not_retried_and_tells_no_address(serve, caplog, stream):
    served = serve(always(BackendError("The host named private is down.")))
    served.client = served.client.with_options(max_retries=2)
    with pytest.raises(openai.APIError, match="model failed") as caught:
        list(served.ask(SUM, "cot", stream=stream))
    assert "private" not in str(caught.value)
    assert "private" in caplog.text
    assert len(served.model.requests) == 1


def test_64_clients_are_all_with_the_model_at_once_and_each_gets_its_own_answer(serve):
    class Gathering(ScriptedModel):
        """Answers nobody until everybody has asked."""

        def stream(self, requests):
            streams = super().stream(requests)
            waiting.extend(zip(requests, streams, strict=True))
            for request, stream in waiting if len(waiting) == 128 else ():
                number = request.prompt.messages[-1].content.split()[2]
                stream.finish(Sample(f"The answer is {number}.", "stop", 1, 4))
            return streams

    waiting = []
    served = serve(Gathering(lambda request: None))
    with ThreadPoolExecutor(64) as clients:
        replies = list(clients.map(lambda number: served.ask(f"What is {number} times 1?", "vote-2"), range(64)))
    assert [reply.forethought["answer"] for reply in replies] == [str(number) for number in range(64)]
    until(lambda: served.metric("requests_total", status="200") == 64)


@pytest.mark.parametrize("same_again", [True, False])
def test_a_stream_outlives_a_broken_attempt_if_the_next_begins_alike(serve, remote, monkeypatch, same_again):
    monkeypatch.setattr("forethought.backends.http.retries.FIRST_PAUSE", 0.1)
    remote.before = lambda body: "error midway" if len(remote.bodies) == 1 else None
    remote.script = lambda body, index: (f"attempt{1 if same_again else len(remote.bodies)}-{n} " for n in range(30))
    chunks = []
    with nullcontext() if same_again else pytest.raises(openai.APIError):
        for chunk in serve(model="words", base_url=remote.url).ask(SUM, "plain", stream=True):
            chunks.append(chunk)
    text = "".join(streamed(chunks))
    assert len(remote.bodies) == 2
    assert text == remote.delivered[0] if same_again else "attempt2" not in text


def test_a_remote_models_thinking_streams_apart_from_its_reply(serve, remote):
    deltas = [{"reasoning_content": "Let me see now. "}] * 2 + [
        {"content": "A rose \ud83c"},
        {"content": "\udf39 blooms."},
    ]
    events = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": "stop"}]
    remote.before = lambda body: "".join(f"data: {json.dumps({'choices': [one]})}\n\n" for one in events).encode()
    chunks = list(serve(model="words", base_url=remote.url).ask("Write a poem.", stream=True))
    assert "".join(streamed(chunks, "reasoning_content")) == "Let me see now. Let me see now."
    assert "".join(streamed(chunks)) == "A rose 🌹 blooms."


@pytest.mark.parametrize("strategy", ["plain", "cot"])
def test_a_final_answer_inside_the_thinking_is_the_reply(serve, strategy):
    ending = "**Final Answer**\n\\boxed{4}"
    served = serve(ScriptedModel(lambda request: Sample("", "stop", 5, 9, thinking=f"Hm.\n\n{ending}"), thinks=True))
    assert served.ask("Find the least prime square.", strategy).choices[0].message.content == ending
    assert "".join(streamed(served.ask("Find the least prime square.", strategy, stream=True))) == ending


def test_least_to_most_keeps_the_conversation_before_its_own_steps(serve):
    served = serve(ScriptedModel([" What is 42 + 42?", "84", "The answer is 84."]), num_fewshot=0)
    turns = [("user", SUM), ("assistant", "42"), ("user", "What is 2 times 42?")]
    served.ask([{"role": role, "content": text} for role, text in turns], "least-to-most")
    assert [len(request.prompt.messages) for request in served.model.requests] == [3, 3, 5]
    assert {request.prompt.messages[0].content for request in served.model.requests} == {SUM}


def test_a_server_for_a_puzzle_searches_it_and_refuses_other_questions(serve):
    served = serve(always("sure"), task="game24", propose="enumerate", beam=200, evaluations=1)
    reply = served.ask("6 6 6 6", "forethought")
    assert (reply.forethought["stop_reason"], reply.forethought["answer"].count("6")) == ("verified", 4)
    assert reply.forethought["answer"] in reply.choices[0].message.content
    assert served.fetch("GET", f"/traces/{reply.id}").status == 200
    with pytest.raises(openai.BadRequestError):
        served.ask("Write a poem.", "tree")
