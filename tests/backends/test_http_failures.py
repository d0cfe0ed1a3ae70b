"""The HTTP backend when things go wrong, and what it says that they cost."""

import asyncio
import itertools
import socket
import time
from email.utils import formatdate

import pytest

from forethought.backends.http import HttpModel
from forethought.backends.http.failures import read_failure
from forethought.errors import BackendError
from forethought.model import FailedAttempt, Sampling, Usage
from forethought.sampler import Sampler
from forethought.settings import ModelOptions
from tests.backends.faulty_server import FAULTS, Refusal, every_fifth_call, in_turn, refusal, unruly_server
from tests.backends.rounds import PATIENCE, STORY, ask, draw, results, start, under_way


async def keep(index, sample):
    return sample


async def vote(run, text="Name a colour.", branches=1, max_tokens=100):
    """Draws with retries."""
    return await asyncio.wait_for(run.branches(ask(text), Sampling(max_tokens), range(branches), keep), PATIENCE)


async def test_faults_on_a_fifth_of_calls_lose_and_duplicate_nothing(remote):
    async def rounds(model):
        drawn = await asyncio.gather(*(vote(Sampler(model), f"Question {at}", 4) for at in range(40)))
        return [sample.text for samples in drawn for sample in samples]

    model, server = remote({"timeout": 1.5, "retries": 10}, before=every_fifth_call())
    texts = await rounds(model)
    assert len(server.bodies) >= 40 + len(FAULTS)
    assert texts == await rounds(remote()[0])
    assert sorted(texts) == sorted(set(server.delivered))


@pytest.mark.parametrize("usage", ["total", "each", "apart"])
async def test_hidden_and_cached_tokens_are_counted_as_they_are_billed(remote, usage):
    model, server = remote(usage=usage, hidden=60, together=3, cached=0.5)
    run = Sampler(model)
    for branches in (3, 4):
        await vote(run, branches=branches)
    billed = [server.billed(kind) for kind in ("prompt", "generated", "cached", "hidden")]
    assert all(billed)
    assert run.spent == Usage(billed[0], billed[1], 0, False, *billed[2:])


async def test_the_total_is_an_unruly_servers_bill_or_an_estimate_that_is_not_below_it(remote):
    async def check(seed):
        model, server = remote({"timeout": 1}, server=unruly_server(seed, share=0.4))
        for number in range(3):
            run, before = Sampler(model), (server.billed("prompt"), server.billed("generated"))
            await asyncio.gather(vote(run, f"Question {number}", 3, 70), return_exceptions=True)
            prompt, generated = server.billed("prompt") - before[0], server.billed("generated") - before[1]
            if run.spent.estimated:
                assert run.spent.prompt_tokens >= prompt, seed
                assert run.spent.generated_tokens >= generated, seed
            else:
                assert (run.spent.prompt_tokens, run.spent.generated_tokens) == (prompt, generated), seed

    await asyncio.gather(*map(check, range(16)))


@pytest.mark.parametrize("fault", ["cut", "clean cut", "error midway"])
async def test_a_broken_call_is_charged_its_limit_until_the_server_has_shown_that_it_hides_nothing(remote, fault):
    model, server = remote(before=in_turn(fault, None, fault))
    first = await results(start(model, 3), return_exceptions=True)
    assert [failure.usage.generated_tokens for failure in first] == [100] * 3
    _, later = [await results(start(model, 3), return_exceptions=True) for _ in range(2)]
    assert all(failure.usage.estimated and failure.retry_in is not None for failure in first + later)
    assert all(5 <= failure.usage.generated_tokens < 50 for failure in first + later)
    assert sum(failure.usage.prompt_tokens for failure in later) == server.billed("prompt") / 3


@pytest.mark.parametrize("hidden", [0, 500])
async def test_a_cancelled_call_is_not_counted_below_its_bill(remote, hidden):
    model, server = remote(hidden=hidden, together=2, pace=0.002)
    await draw(model, 2, max_tokens=5000)
    before, streams = server.billed(), start(model, 2, STORY, max_tokens=5000)
    await under_way(streams[0])
    samples = await asyncio.gather(*(stream.aclose() for stream in streams))
    assert await asyncio.to_thread(server.hung_up.wait, PATIENCE)
    assert all(sample.finish == "cancelled" and sample.estimated for sample in samples)
    assert samples[0].prompt_tokens + sum(sample.generated_tokens for sample in samples) >= server.billed() - before


@pytest.mark.parametrize("most_choices", [1, 2])
async def test_a_server_that_ignores_the_limit_is_cut_off_there(remote, most_choices):
    def endless(body, index):
        return itertools.repeat("on ")

    model, server = remote(
        script=endless, most_choices=most_choices, pace=0.005, before=lambda b: b.update(max_tokens=10**9)
    )
    samples = await draw(model, 2, max_tokens=10)
    assert [(sample.text, sample.finish) for sample in samples] == [("on " * 10, "length")] * 2
    assert sum(sample.generated_tokens for sample in samples) >= server.billed("generated")


async def test_a_prompt_is_bounded_by_its_bytes_until_the_server_has_counted_it_or_its_opening(remote):
    model, server = remote()
    opening = "Here is a worked example. " * 100
    assert model.count(ask("数" * 50)) > 150
    assert model.count(ask(opening)) > len(opening)
    await draw(model, text=f"{opening}1 + 1")
    assert model.count(ask(f"{opening}1 + 1")) == server.billed("prompt")
    assert server.billed("prompt") + 200 < model.count(ask(opening + "7 " * 100)) < len(opening) / 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [("500", "Not now"), ("empty", "empty"), (b"", "ended before"), (b"<html>Hello", "no chat completion")],
)
async def test_retries_are_bounded_and_the_error_is_not_fatal(remote, fault, words):
    model, server = remote({"retries": 2}, before=lambda body: fault)
    with pytest.raises(BackendError, match=words) as caught:
        await vote(Sampler(model))
    assert not caught.value.fatal
    assert len(server.bodies) == 3


@pytest.mark.parametrize("fault", ["stall", "stall midway", "empty deltas"])
async def test_silence_that_may_be_thinking_is_paid_for_twice_at_most(remote, fault):
    model, server = remote({"timeout": 0.3}, before=lambda body: fault)
    run = Sampler(model)
    with pytest.raises(BackendError, match="--timeout"):
        await vote(run)
    assert len(server.bodies) <= 2
    assert (run.spent.generated_tokens, run.spent.estimated) == (200, True)


async def test_a_call_in_a_busy_servers_queue_does_not_use_up_its_retries(remote):
    model, _ = remote({"timeout": 0.8, "retries": 0}, script=lambda *_: ["w "] * 40, pace=0.01, turns=1)
    drawn = await asyncio.gather(*(vote(Sampler(model), f"Question {number}") for number in range(4)))
    assert [sample.finish for (sample,) in drawn] == ["stop"] * 4


@pytest.mark.parametrize(
    "answer",
    [
        refusal(429, "Slow down", {"Retry-After": "42"}),
        refusal(503, "Overloaded", {"retry-after-ms": "42000"}),
        Refusal(429, [{"error": {"message": "You exceeded your current quota", "details": [{"retryDelay": "42s"}]}}]),
        refusal(429, "Rate limit reached. Please try again in 42.0s."),
    ],
)
async def test_a_pause_is_as_long_as_the_server_says_and_costs_nothing(remote, answer):
    model, _ = remote(before=lambda body: answer)
    with pytest.raises(FailedAttempt) as caught:
        await draw(model)
    assert (caught.value.retry_in, caught.value.usage) == (42, Usage())


def test_retry_after_may_be_a_date_or_nonsense():
    soon = formatdate(time.time() + 100, usegmt=True)
    assert 50 < read_failure("", ask(""), 429, {"retry-after": soon}).retry_after <= 100
    assert read_failure("", ask(""), 429, {"retry-after": "soon"}).retry_after is None


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (refusal(401, "Incorrect API key provided"), "--api-key-env"),
        (refusal(400, "API key not valid. Please pass a valid API key."), "--api-key-env"),
        (refusal(403, "Invalid API Key"), "--api-key-env"),
        (refusal(404, "The model `words` does not exist"), "--model"),
        (Refusal(400, {"object": "error", "message": "Model Not Exist", "code": 400}), "--model"),
        (refusal(429, "You exceeded your current quota", code="insufficient_quota"), "no credit"),
        (refusal(402, "Insufficient Balance"), "no credit"),
        (refusal(200, "Out of credits", code=402), "no credit"),
        (refusal(429, "Daily limit", {"Retry-After": "86400"}), "86,400 s"),
    ],
)
async def test_what_would_recur_on_every_request_is_fatal_until_it_is_mended(remote, answer, words):
    model, server = remote(before=in_turn(answer))
    with pytest.raises(BackendError, match=words) as caught:
        await draw(model)
    assert caught.value.fatal
    assert (await draw(model))[0].finish == "stop"
    assert len(server.bodies) == 2


@pytest.mark.parametrize("words", ["invalid API key", "insufficient_quota", "model not found", "context length"])
@pytest.mark.parametrize("status", [400, 403])
async def test_a_refusal_that_quotes_the_question_fails_only_that_request(remote, status, words):
    def before(body):
        text = body["messages"][0]["content"]
        return refusal(status, f"Cannot take '{text[:-5]}...'") if words in text else None

    model, _ = remote(before=before)
    refused, other = await results(
        start(model, text=f"Why does it say {words} all the time?") + start(model), return_exceptions=True
    )
    assert not refused.fatal
    assert other.finish == "stop"


async def test_a_bare_403_for_every_prompt_soon_stops_a_run(remote):
    model, _ = remote(before=lambda body: refusal(403, "Forbidden"))
    errors = [(await results(start(model, text=f"Question {at}"), return_exceptions=True))[0] for at in range(8)]
    assert [error.fatal for error in errors] == [False] * 7 + [True]


async def test_nothing_listening_is_fatal_and_free(quick_retries):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        model = HttpModel(ModelOptions(base_url=f"http://127.0.0.1:{held.getsockname()[1]}/v1"))
        run = Sampler(model)
        with pytest.raises(BackendError, match="cannot be reached, after 3 attempts") as caught:
            await vote(run, branches=4)
    assert caught.value.fatal
    assert run.spent == Usage()
    await model.aclose()
