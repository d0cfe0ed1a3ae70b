"""What every backend promises, on the real thing."""

import asyncio
import math
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import pytest_asyncio

from forethought.backends import open_model
from forethought.errors import InputError
from forethought.model import Message, PrefillRequest, Prompt, Request, Sampling
from forethought.sampler import Sampler
from forethought.settings import ModelOptions
from tests.backends.faulty_server import FaultyServer
from tests.backends.rounds import PATIENCE, STORY, ask, draw, needs_vllm, results, start, under_way
from tests.support import SMALL_MODEL

pytestmark = pytest.mark.asyncio(loop_scope="module")

GREEDY = {"text": STORY, "temperature": 0, "max_tokens": 10}


@contextmanager
def transformers_serve():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", SMALL_MODEL, "--dtype", "float32"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    # A second thread only slows it down where other tests have the other cores.
    server = psutil.Popen(command, stdout=subprocess.DEVNULL, env={**os.environ, "OMP_NUM_THREADS": "1"})
    try:
        deadline = time.monotonic() + PATIENCE
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
                break
            time.sleep(0.2)
        else:
            pytest.fail("`transformers serve` did not start. It needs the dev extra.")
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [server, *server.children(recursive=True)]:
                process.kill()
        server.wait()


@pytest_asyncio.fixture(
    scope="module",
    loop_scope="module",
    params=["local", "real-server", "scripted-server", pytest.param("vllm", marks=needs_vllm)],
)
async def model(request):
    with ExitStack() as stack:
        if request.param == "real-server":
            chosen = {"base_url": stack.enter_context(transformers_serve())}
        elif request.param == "scripted-server":
            server = stack.enter_context(closing(FaultyServer(pace=0.002)))
            chosen = {"base_url": server.url}
        else:
            chosen = {"backend": request.param, "dtype": "float32"}
        model = open_model(ModelOptions(model=SMALL_MODEL, **chosen))
        model.load()
        yield model
        await model.aclose()


@pytest.fixture(scope="module")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(SMALL_MODEL)


async def test_it_describes_itself_in_plain_text(model):
    assert all(isinstance(value, str) for value in model.info.identity.values())
    assert "backend" in model.info.identity
    assert model.render(ask("One")) == model.render(ask("One")) != model.render(ask("Two"))
    assert 0 < model.count(ask("One")) < model.count(ask(STORY))


async def test_each_request_gets_its_own_sample_in_order(model):
    limits = [5, 1, 3]
    samples = await results(model.stream([Request(ask(STORY), Sampling(limit, temperature=0)) for limit in limits]))
    assert [(sample.finish, sample.generated_tokens) for sample in samples] == [("length", limit) for limit in limits]
    assert samples[0].text.startswith(samples[2].text)
    assert samples[2].text.startswith(samples[1].text)


async def test_a_short_reply_ends_by_itself(model):
    (sample,) = await draw(model, text="What is the capital of France? Answer in one word.", temperature=0)
    assert sample.finish == "stop"
    assert sample.text.strip()
    assert "<|" not in sample.text
    assert 1 < sample.generated_tokens < 100


async def test_chunks_spell_the_sample(model):
    (stream,), chunks = start(model, **GREEDY), []
    stream.listener = chunks.append
    (sample,) = await results([stream])
    assert len(chunks) > 1
    assert "".join(chunk.text for chunk in chunks).endswith(sample.text)


async def test_a_seed_repeats_its_sample_and_the_samples_of_a_round_differ(model):
    settings = {"text": STORY, "temperature": 1.5, "max_tokens": 8}
    (first,), (again,) = await draw(model, **settings), await draw(model, **settings)
    assert first.text == again.text
    assert len({sample.text for sample in await draw(model, 3, **settings)}) == 3


async def test_text_ends_before_a_stop_string_and_after_a_stop_pattern(model):
    (whole,) = await draw(model, **GREEDY)
    words = whole.text.split(" ")
    stop = f"{words[2][-1]} {words[3]}"  # it spans tokens
    (stopped,) = await draw(model, **GREEDY, stop=("#a", "#b", "#c", "#d", stop))
    assert (stopped.text, stopped.finish) == (whole.text.partition(stop)[0], "stop")
    (matched,) = await draw(model, **GREEDY, stop_regex=r"\S+ \S+ ")
    assert (matched.text, matched.finish) == (f"{words[0]} {words[1]} ", "stop")


async def test_a_round_is_counted_exactly(model):
    async def keep(index, sample):
        return sample

    run = Sampler(model)
    samples = await run.branches(ask(STORY), Sampling(max_tokens=4), range(3), keep)
    payments = 1 if model.info.caches_prompts else round(sum(1 / sample.sharers for sample in samples))
    assert run.usage.generated_tokens == 12
    assert run.usage.prompt_tokens == payments * samples[0].prompt_tokens > 0
    assert not run.usage.estimated


async def test_the_prompt_is_counted_as_the_tokenizer_counts_it(model, tokenizer, request):
    if "scripted-server" in request.node.name:
        pytest.skip("its tokens are words")
    expected = tokenizer.apply_chat_template([{"role": "user", "content": STORY}], add_generation_prompt=True)
    assert (await draw(model, text=STORY, max_tokens=1))[0].prompt_tokens == len(expected["input_ids"])


async def test_confidences_are_absent_or_one_a_token(model):
    (sample,) = await draw(model, **GREEDY)
    confidence = sample.confidence
    assert {len(confidence.logprob), len(confidence.top20), len(confidence.entropy)} <= {0, sample.generated_tokens}
    assert all(-math.inf < value <= 0 for value in confidence.logprob + confidence.top20)
    assert all(chosen > top for chosen, top in zip(confidence.logprob, confidence.top20, strict=False))


async def test_cancelling_returns_what_was_spent_and_leaves_others_running(model):
    (cancelled,) = start(model, text=STORY, temperature=0, max_tokens=1500)
    await under_way(cancelled)
    (kept,) = start(model, **GREEDY)
    sample = await asyncio.wait_for(cancelled.aclose(), PATIENCE)
    assert sample.finish == "cancelled"
    # A server does not say how far it had got, so its count is an estimate that errs on the high side.
    assert 3 <= sample.generated_tokens <= (1500 if sample.estimated else 1499)
    assert (await results([kept]))[0].finish == "length"


async def test_a_round_can_be_cancelled_before_it_starts(model):
    streams = start(model, 4, STORY, max_tokens=1500)
    samples = await asyncio.wait_for(asyncio.gather(*(stream.aclose() for stream in streams)), PATIENCE)
    assert [sample.finish for sample in samples] == ["cancelled"] * 4
    assert (await draw(model, **GREEDY))[0].finish == "length"


async def test_a_prompt_beyond_the_context_fails_alone(model):
    sampling = Sampling(max_tokens=2)
    streams = model.stream([Request(ask("story " * 9000), sampling), Request(ask(STORY), sampling)])
    too_long, fine = await results(streams, return_exceptions=True)
    assert isinstance(too_long, InputError)
    assert fine.generated_tokens == 2


async def test_a_prefix_is_continued_or_refused(model):
    prompt = Prompt((Message("user", "Count to ten in words."),), prefix="One, two, three,")
    drawing = Sampler(model).sample(prompt, Sampling(max_tokens=2, temperature=0))
    if model.info.continues_prefix:
        assert (await drawing).text == " four,"
    else:
        with pytest.raises(InputError, match="cannot continue"):
            await drawing


async def test_bias_and_bans_work_or_are_refused(model, tokenizer, request):
    if "scripted-server" in request.node.name:
        pytest.skip("it has no logits")
    (cat,) = tokenizer.encode(" cat")
    biased = Sampling(max_tokens=3, logit_bias=((cat, 100.0),))
    for sampling, offered, holds in (
        (biased, model.info.takes_logit_bias, lambda text: text == " cat cat cat"),
        (Sampling(max_tokens=12, banned=("e", "a")), model.info.bans_text, lambda text: not {"e", "a"} & set(text)),
    ):
        if offered:
            assert holds((await Sampler(model).sample(ask(STORY), sampling)).text)
        else:
            with pytest.raises(InputError, match="on this backend"):
                await Sampler(model).sample(ask(STORY), sampling)


async def test_signals_are_finite_and_cover_the_prompt(model):
    if model.info.signals == "none":
        pytest.skip("it declares no signals")
    prefill = await model.prefill(PrefillRequest(ask(STORY), STORY, Sampling(max_tokens=1), content_steps=2))
    assert prefill.prompt_tokens == model.count(ask(STORY))
    assert prefill.generated_tokens <= 2
    assert prefill.signals
    assert all(math.isfinite(value) for value in prefill.signals.values())
