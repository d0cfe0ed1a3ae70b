"""The HTTP backend against servers' habits: what they refuse, ignore and leave out."""

import asyncio
import json
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from forethought.backends.http.choice import IncomingChoice, Reading
from forethought.backends.http.dialect import Dialect
from forethought.backends.http.failures import read_failure
from forethought.backends.http.meter import apportion
from forethought.backends.http.response import Response
from forethought.errors import BackendError, InputError
from forethought.model import Message, Prompt, Request, Sampling, Stream, Tool, ToolCall
from forethought.sampler import Sampler
from forethought.thinking import split
from tests.backends.faulty_server import Refusal, refusal
from tests.backends.rounds import PATIENCE, STORY, ask, draw, results, start, under_way


def refusing(name, answer):
    return lambda body: answer if name in body else None


async def keep(index, sample):
    return sample


@pytest.mark.parametrize("habits", [{}, {"usage": "each"}, {"whole": True}], ids=["total", "each", "plain-json"])
async def test_a_round_is_one_call_and_its_tokens_add_up_to_the_servers(remote, habits):
    model, server = remote(**habits)
    run = Sampler(model)
    samples = await run.branches(ask("Name a colour."), Sampling(max_tokens=30), range(8), keep)
    assert [body["n"] for body in server.bodies] == [8]
    assert [sample.text for sample in samples] == server.delivered
    assert {sample.finish for sample in samples} == {"stop", "length"}
    assert all(sample.generated_tokens == 30 for sample in samples if sample.finish == "length")
    assert (run.usage.prompt_tokens, run.usage.generated_tokens) == (server.prompt_tokens, server.completion_tokens)
    assert not run.usage.estimated


async def test_without_usage_the_counts_are_marked_as_estimates(remote):
    model, server = remote(usage=None)
    (sample,) = await draw(model)
    assert sample.estimated
    assert sample.prompt_tokens >= server.billed("prompt")
    assert server.billed("generated") <= sample.generated_tokens < 100


async def test_a_regrouped_round_repeats_no_sample_of_an_earlier_one(remote):
    model, _ = remote()
    earlier, later = await draw(model, 4), await draw(model, 3)
    assert not {sample.text for sample in earlier} & {sample.text for sample in later}


@pytest.mark.parametrize("most", [1, 3])
async def test_a_server_that_ignores_n_is_asked_for_the_rest_and_then_for_fewer(remote, most):
    model, server = remote(most_choices=most)
    run = Sampler(model)
    samples = await run.branches(ask("Name a colour."), Sampling(max_tokens=50), range(8), keep)
    samples += await run.branches(ask("Name a colour."), Sampling(max_tokens=50), range(8, 16), keep)
    assert sorted(sample.text for sample in samples) == sorted(set(server.delivered))
    assert sum(body.get("n", 1) > most for body in server.bodies) == 1
    assert (run.usage.prompt_tokens, run.usage.generated_tokens) == (server.prompt_tokens, server.completion_tokens)


@pytest.mark.parametrize(
    ("answer", "most"),
    [
        (refusal(400, "Invalid n value (currently only n = 1 is supported)"), 1),
        (refusal(400, "That is not supported with this model.", param="n"), 1),
        (Refusal(400, [{"error": {"message": "Only one candidate can be specified"}}]), 1),
        (refusal(400, "Request contains an invalid argument."), 1),
        (refusal(400, "Provider returned error", metadata={"raw": '{"error": {"message": "n must be <= 2"}}'}), 2),
        (refusal(500, "Only one completion choice is allowed"), 1),
        (refusal(400, "n_cmpl cannot be greater than the number of slots"), 4),
        (refusal(400, "Field 'n': Value must be between 1 <= value <= 3, but got 8"), 3),
        (Refusal(422, {"detail": [{"loc": ["body", "n"], "msg": "Too large", "input": {"seed": 1}}]}), 1),
    ],
)
async def test_a_refused_n_is_lowered_once(remote, answer, most):
    model, server = remote(before=lambda body: answer if body.get("n", 1) > most else None)
    samples = await draw(model, 8) + await draw(model, 8, first_seed=9)
    assert len({sample.text for sample in samples}) == len(server.delivered) == 16
    assert max(body.get("n", 1) for body in server.bodies[1:]) == most
    assert all("seed" in body for body in server.bodies)


@pytest.mark.parametrize(
    ("name", "answer", "noted"),
    [
        ("temperature", refusal(400, "'temperature' does not support 0.7. Only the default (1) is supported."), True),
        ("top_k", Refusal(422, {"detail": "Unexpected fields in the request: {'top_k'}"}), True),
        ("seed", Refusal(422, {"message": {"detail": [{"loc": ["body", "seed"], "msg": "Extra input"}]}}), False),
        ("chat_template_kwargs", refusal(400, "Unrecognized request argument: chat_template_kwargs"), False),
        ("top_p", refusal(400, "temperature and top_p cannot both be specified"), False),
        ("logprobs", refusal(403, "You are not allowed to request logprobs from this model"), False),
        ("stream_options", Refusal(400, {"object": "error", "message": "stream_options: extra field"}), False),
        ("stream", refusal(400, "Your organization must be verified to stream this model.", param="stream"), False),
        ("max_tokens", refusal(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."), False),
    ],
)
async def test_a_refused_field_is_given_up_once_with_a_note_if_samples_change(remote, caplog, name, answer, noted):
    model, server = remote({"thinking": True}, before=refusing(name, answer))
    samples = await draw(model, 2, top_k=5, max_tokens=9) + await draw(model, 2, first_seed=3, top_k=5, max_tokens=9)
    assert [sample.generated_tokens for sample in samples] == [9] * 4
    assert [name in body for body in server.bodies] == [True, False, False]
    assert len(server.bodies[-1]) >= len(server.bodies[0]) - 2
    assert caplog.text.count("refuses") == noted


async def test_a_temperature_out_of_range_is_an_error_and_not_dropped(remote):
    model, server = remote(before=refusing("temperature", refusal(400, "temperature must be between 0 and 2")))
    with pytest.raises(BackendError, match="between 0 and 2"):
        await draw(model, temperature=5)
    assert len(server.bodies) == 1


@pytest.mark.parametrize(
    ("answer", "most"),
    [
        (refusal(400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"), 8192),
        (refusal(400, "max_completion_tokens is too large: 32768.This model supports at most 16384 tokens."), 16384),
        (refusal(400, "The limit of 32768 is more than is allowed"), 16384),
        (refusal(413, "Request too large for model `llama-3.3-70b`: Limit 6,000, Requested 32,790"), 3000),
        (refusal(402, "More credits, or fewer max_tokens. You requested 32768, but can only afford 900."), 900),
    ],
)
async def test_a_token_limit_above_the_servers_is_lowered_with_a_note(remote, caplog, answer, most):
    model, server = remote(before=lambda body: answer if body["max_tokens"] > most else None)
    await draw(model, max_tokens=32768)
    assert f"at most {most:,} tokens" in caplog.text
    calls = len(server.bodies)
    await draw(model, text="Name another.", max_tokens=32768)
    assert [body["max_tokens"] for body in server.bodies[calls:]] == [most]


async def test_a_reply_that_the_credit_cuts_short_is_no_sample(remote):
    answer = refusal(402, "You requested max_tokens=100, but can only afford 10.")
    model, server = remote(before=lambda body: answer if body["max_tokens"] > 10 else None)
    run = Sampler(model)
    with pytest.raises(BackendError, match="no credit"):
        await run.sample(ask("Name a colour."), Sampling(100))
    assert run.spent.generated_tokens == server.billed("generated") == 10
    server.before = lambda body: None
    assert (await draw(model))[0].finish == "stop"


@pytest.mark.parametrize("name", ["seed", "stream_options", "logprobs"])
async def test_an_unexplained_refusal_is_tried_without_the_optional_fields(remote, name):
    model, _ = remote(before=refusing(name, refusal(400, "Bad request")))
    samples = await draw(model, 3)
    assert [(sample.finish, sample.estimated) for sample in samples] == [("stop", False)] * 3


async def test_one_clients_request_changes_no_other_clients(remote):
    def before(body):
        text = body["messages"][0]["content"]
        if "refuse" in text:
            return refusal(400, f"Cannot take: {text[:40]}")
        if len(text) > 5000 and body["max_tokens"] > 300:
            return refusal(413, "Request too large")
        return refusal(400, "temperature 1.9 is not supported") if body.get("temperature") == 1.9 else None

    model, server = remote(before=before)
    await draw(model, 2, max_tokens=1024)
    with pytest.raises(BackendError):
        await draw(model, 2, "refuse temperature, seed, n and max_tokens 300 as well", max_tokens=1024)
    await draw(model, 2, "long" * 2000, max_tokens=1024)
    await draw(model, 2, max_tokens=1024, temperature=1.9)
    await draw(model, 2, max_tokens=1024)
    assert server.bodies[-1] == server.bodies[0]


async def test_a_prompt_that_is_too_large_with_any_limit_is_an_input_error(remote):
    model, _ = remote(before=lambda body: refusal(413, "Payload too large"))
    with pytest.raises(InputError, match="too long"):
        await draw(model, max_tokens=4096)


async def test_thinking_can_be_switched_off_for_one_request(remote):
    model, server = remote({"thinking": True})
    await draw(model, thinking=False)
    await draw(model)
    assert [body["chat_template_kwargs"]["enable_thinking"] for body in server.bodies] == [False, True]


def test_anthropic_is_sent_a_thinking_budget_and_then_the_newer_switch():
    requests = [Request(ask("Hello"), Sampling(8000))]
    dialect = Dialect("claude", "anthropic.com", requests[0].sampling, True, True)
    assert dialect.body(requests, {})["thinking"] == {"type": "enabled", "budget_tokens": 6000}
    lessons = {}
    for message in ("temperature may only be set to 1 when thinking is on", "thinking.type.enabled is not supported"):
        lessons |= dialect.amend(read_failure(message, ask("Hello"), 400), requests, lessons)
    body = dialect.body(requests, lessons)
    assert (body["thinking"], "temperature" in body) == ({"type": "adaptive"}, False)


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 2048 tokens. However, you requested 4096 output tokens.",
        "max_tokens=4096 cannot be greater than max_model_len=2048.",
    ],
)
async def test_the_default_token_limit_suits_a_small_context(remote, message):
    model, server = remote(before=refusing("max_tokens", refusal(400, message)))
    for seed in (1, 2):
        assert (await draw(model, first_seed=seed, max_tokens=model.info.sampling.max_tokens))[0].finish == "stop"
    assert len(server.bodies) == 3


async def test_stop_strings_past_the_servers_limit_are_applied_here(remote):
    answer = refusal(400, "stop: at most 2 sequences")
    model, server = remote(
        before=lambda body: answer if len(body["stop"]) > 2 else None, script=lambda *_: ["one ", "tw", "o three"]
    )
    (sample,) = await draw(model, stop=("a", "b", "c", "d", "two"))
    assert (sample.text, sample.finish, sample.estimated) == ("one ", "stop", False)
    assert [len(body["stop"]) for body in server.bodies] == [4, 2]


async def test_a_stop_pattern_waits_for_the_whole_number_and_then_hangs_up(remote):
    model, server = remote(script=lambda *_: ["#### ", "1", "8", *["\nmore"] * 10**4], pace=0.002)
    (sample,) = await draw(model, stop_regex=r"#### \d+", max_tokens=10**4)
    assert (sample.text, sample.finish, sample.estimated) == ("#### 18", "stop", True)
    assert await asyncio.to_thread(server.hung_up.wait, PATIENCE)
    assert server.billed("generated") <= sample.generated_tokens < 10**4


THOUGHT = ["Could be ", "#### 40", " but no.\n\nSo."]
THINKERS = {
    "reasoning": [*({"reasoning": piece} for piece in THOUGHT)],
    "reasoning_content": [*({"reasoning_content": piece, "content": None} for piece in THOUGHT), "\n\n"],
    "parts": [{"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]} for text in THOUGHT],
    "inline": ["<thi", "nk>", *THOUGHT, "</think>", "\n\n"],
    "opened by the template": [*THOUGHT, "</think>", "\n\n"],
}


@pytest.mark.parametrize("pieces", THINKERS.values(), ids=THINKERS)
@pytest.mark.parametrize("stops", [{}, {"stop_regex": r"#### \d+"}, {"stop": ("\n\n",)}])
async def test_thinking_comes_apart_and_no_stop_acts_inside_it(remote, pieces, stops):
    model, server = remote({"model": "deepseek-r1"}, script=lambda *_: [*pieces, "#### ", "42", "\n\nBye"])
    (stream,), chunks = start(model, **stops), []
    stream.listener = chunks.append
    (sample,) = await results([stream])
    assert (sample.thinking, sample.text) == ("".join(THOUGHT), "#### 42" if stops else "#### 42\n\nBye")
    assert "".join(chunk.text for chunk in chunks).endswith(sample.text)
    assert "stop" not in server.bodies[0]


async def test_a_sample_that_ends_while_it_thinks_has_no_text(remote):
    model, _ = remote(script=lambda *_: THINKERS["inline"])
    (sample,) = await draw(model, max_tokens=4, stop_regex=r"#### \d+")
    assert (sample.thinking, sample.text, sample.finish) == ("Could be #### 40", "", "length")


async def test_a_reply_that_the_server_stopped_inside_its_thinking_is_drawn_again(remote):
    whole = [*THINKERS["inline"], "#### 42"]
    model, server = remote(script=lambda body, _: whole[:4] if "stop" in body else whole)
    run = Sampler(model)
    assert (await run.sample(ask("How many?"), Sampling(50, stop=(" but",)))).text == "#### 42"
    assert (run.spent.generated_tokens, run.spent.estimated) == (server.billed("generated"), False)


async def test_tools_images_and_a_format_are_sent_and_tell_prompts_apart(remote):
    call, image = ToolCall("add", '{"a": 1}', "call-1"), "data:image/png;base64,AAAA"
    asked = Message("user", "Add them.")
    prompts = [
        Prompt((asked,)),
        Prompt((asked,), tools=(Tool("add", "Adds.", '{"type": "object"}'),)),
        Prompt((asked,), format='{"type": "integer"}'),
        Prompt((Message("user", "Add them.", images=(image,)),)),
        Prompt((asked, Message("assistant", "", tool_calls=(call,)), Message("tool", "2", tool_call_id="call-1"))),
        Prompt((asked, Message("assistant", ""), Message("tool", "2"))),
    ]
    model, server = remote()
    for prompt in prompts:
        await results(model.stream([Request(prompt, Sampling(5))]))
    _, tools, shaped, seeing, history, _ = server.bodies
    assert tools["tools"][0]["function"] == {"name": "add", "description": "Adds.", "parameters": {"type": "object"}}
    assert shaped["response_format"]["json_schema"]["schema"] == {"type": "integer"}
    assert seeing["messages"][0]["content"][1] == {"type": "image_url", "image_url": {"url": image}}
    assert history["messages"][1]["tool_calls"][0]["function"] == {"name": "add", "arguments": '{"a": 1}'}
    assert history["messages"][2] == {"role": "tool", "content": "2", "tool_call_id": "call-1"}
    assert len({model.render(prompt) for prompt in prompts}) == len(prompts)
    assert model.render(ask("Où?")) == '[["user", "O\\u00f9?"]]'


@pytest.mark.parametrize("indices", [(0, 0, 1), (0, 0, 0), (None, None, None)])
async def test_tool_calls_are_put_together_from_their_pieces(remote, indices):
    parts = [
        {"id": "a", "function": {"name": "add", "arguments": '{"x"'}},
        {"function": {"arguments": ": 1}"}},
        {"id": "b", "function": {"name": "add", "arguments": {"x": 2}}},
    ]
    deltas = [{"tool_calls": [{"index": index, **part}]} for index, part in zip(indices, parts, strict=True)]
    model, server = remote(script=lambda *_: deltas)
    server.says = {"model": "words-2", "system_fingerprint": "fp_1"}
    (sample,) = await draw(model)
    assert sample.tool_calls == (ToolCall("add", '{"x": 1}', "a"), ToolCall("add", '{"x": 2}', "b"))
    assert (sample.text, sample.served_by, sample.fingerprint) == ("", "words-2", "fp_1")


def whole_reply(reason="stop", tokens=5, **choice):
    choices = [{"message": {"content": "It is 4"}, "finish_reason": reason, **choice}]
    usage = {"prompt_tokens": 9, "completion_tokens": tokens}
    return lambda body: json.dumps({"choices": choices, "usage": usage}).encode()


@pytest.mark.parametrize(
    ("reason", "tokens", "finish"),
    [("model_length", 5, "length"), ("MAX_TOKENS", 5, "length"), (None, 100, "length"), ("other", 100, "length"),
     (None, 5, "stop"), ("eos_token", 100, "stop"), ("tool_calls", 5, "stop")],
)  # fmt: skip
async def test_a_reply_at_the_limit_is_cut_off_whatever_the_server_calls_it(remote, reason, tokens, finish):
    model, _ = remote(before=whole_reply(reason, tokens))
    assert (await draw(model))[0].finish == finish


@pytest.mark.parametrize("bad", [-5, float("inf"), float("nan"), "many"])
async def test_impossible_figures_are_not_believed(remote, bad):
    logprob = -float("inf") if bad in (-5, "many") else bad
    model, _ = remote(before=whole_reply(tokens=bad, logprobs={"content": [{"logprob": logprob}]}))
    (sample,) = await draw(model)
    assert (sample.text, sample.estimated, sample.confidence.logprob) == ("It is 4", True, ())
    assert sample.generated_tokens >= 3


async def test_a_reply_in_single_letters_is_not_taken_to_overrun(remote):
    events = [{"delta": {"content": letter}} for letter in "word " * 70] + [{"delta": {}, "finish_reason": "stop"}]
    model, _ = remote(before=lambda body: "".join(f"data: {json.dumps({'choices': [e]})}\n\n" for e in events).encode())
    (sample,) = await draw(model)
    assert (sample.text, sample.finish) == ("word " * 70, "stop")


async def test_null_content_is_an_empty_sample(remote):
    reply = {
        "choices": [{"message": {"content": None}, "finish_reason": "length"}],
        "usage": {"prompt_tokens": 9, "completion_tokens": 100},
    }
    model, _ = remote(before=lambda body: json.dumps(reply).encode())
    (sample,) = await draw(model)
    assert (sample.text, sample.finish, sample.generated_tokens) == ("", "length", 100)


@pytest.mark.parametrize("index", [{}, {"index": 0}])
async def test_whole_choices_stay_apart_without_their_indices(remote, index):
    choices = [{"message": {"content": text}, "finish_reason": "stop", **index} for text in ("12", "34")]
    model, _ = remote(before=lambda body: json.dumps({"choices": choices}).encode())
    assert [sample.text for sample in await draw(model, 2)] == ["12", "34"]


async def test_confidence_is_only_what_the_server_gave(remote):
    (with_logprobs,), (without,) = await draw(remote()[0]), await draw(remote(whole=True)[0])
    assert with_logprobs.confidence.logprob == (-0.5,) * len(with_logprobs.text.split())
    assert with_logprobs.confidence.entropy == with_logprobs.confidence.top20 == without.confidence.logprob == ()


async def test_no_more_samples_run_at_once_than_the_cap(remote):
    model, server = remote({"max_parallel_branches": 6}, pace=0.002)
    await asyncio.gather(draw(model, 14), *(draw(model, 3, f"Question {number}") for number in range(6)))
    assert server.most_running == 6
    assert len(server.delivered) == 32


async def test_what_a_cancelled_choice_goes_on_generating_is_still_counted(remote):
    model, server = remote(script=lambda body, index: ["w "] * (20, 60)[index], pace=0.005)
    cancelled, kept = start(model, 2)
    await under_way(cancelled)
    samples = [await cancelled.aclose(), await kept.result()]
    assert [sample.finish for sample in samples] == ["cancelled", "stop"]
    assert sum(sample.generated_tokens for sample in samples) == server.billed("generated")


async def test_cancelling_hangs_up_and_a_queued_request_is_never_sent(remote):
    model, server = remote({"max_parallel_branches": 1}, pace=0.002)
    running, queued = start(model, 2, STORY, max_tokens=10**5)
    await under_way(running)
    assert (await queued.aclose()).prompt_tokens == 0
    await running.aclose()
    assert await asyncio.to_thread(server.hung_up.wait, PATIENCE)
    assert len(server.bodies) == 1


async def test_closing_the_model_ends_every_stream(remote):
    model, _ = remote({"max_parallel_branches": 2}, pace=0.002)
    streams = start(model, 5, STORY, max_tokens=10**5)
    await under_way(streams[0])
    await model.aclose()
    assert {sample.finish for sample in await results(streams)} == {"cancelled"}


def test_remote_work_imports_neither_torch_nor_the_sdk():
    script = """
import sys
from forethought.backends import open_model
from forethought.settings import ModelOptions
open_model(ModelOptions(base_url="http://127.0.0.1/v1")).load()
print({"openai", "torch", "transformers"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


@given(st.lists(st.text(), min_size=1, max_size=8), st.integers(1, 40), st.sampled_from(["\n", "\r\n"]))
@example(["[THINK]", "é[/TH", "INK]4"], 1, "\n")
def test_text_is_the_same_however_the_network_splits_it(pieces, size, newline):
    events = [{"choices": [{"delta": {"content": piece}}]} for piece in pieces]
    events.append({"choices": [{"delta": {}, "finish_reason": "stop"}]})
    data = "".join(f"data: {json.dumps(event, ensure_ascii=False)}{newline * 2}" for event in events).encode()
    choice = IncomingChoice(Reading(Sampling(max_tokens=1000), 1000), Stream(lambda: None))
    reply = Response(ask(""), [choice], lambda event: None)
    for at in range(0, len(data), size):
        reply.feed(data[at : at + size])
    reply.end()
    sample = choice.sample(1, True)
    assert (sample.thinking, sample.text) == split("".join(pieces))


@given(st.integers(0, 10**6), st.lists(st.integers(0, 1000), min_size=1).filter(any))
def test_shares_add_up_and_are_within_one_of_proportional(total, weights):
    shares = apportion(total, weights)
    assert sum(shares) == total
    assert all(abs(share - total * weight / sum(weights)) <= 1 for share, weight in zip(shares, weights, strict=True))
