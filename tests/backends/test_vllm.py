"""What the vLLM backend promises beyond the contract. The local backend is the reference."""

import importlib.util
import os
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import pytest_asyncio

from forethought import Reasoner
from forethought.backends import open_model
from forethought.errors import InputError
from forethought.model import PrefillRequest, Prompt, Request, Sampling
from forethought.settings import ModelOptions
from tests.backends.rounds import STORY, ask, draw, needs_vllm, results, start, under_way
from tests.engine import tiny
from tests.support import SMALL_MODEL

on_one_loop = pytest.mark.asyncio(loop_scope="module")

SETTINGS = ModelOptions(model=SMALL_MODEL, backend="vllm", dtype="float32", max_parallel_branches=4, cache_memory=1)
QUESTIONS = [
    "A baker has 48 rolls and sells 19 of them. How many are left?",
    "What is the remainder when 7 to the power of 100 is divided by 13?",
    "Which river flows through Vienna?",
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def models():
    pair = open_model(SETTINGS), open_model(SETTINGS.model_copy(update={"backend": "local"}))
    for model in pair:
        model.load()
    yield pair
    for model in pair:
        await model.aclose()


@pytest.fixture
def outputs(models, monkeypatch):
    """What each of vLLM's steps gave."""
    engine, steps = models[0].worker.engine.vllm, []
    step = engine.step
    monkeypatch.setattr(engine, "step", lambda: steps.append(step()) or steps[-1])
    return steps


def test_int8_is_refused():
    with pytest.raises(InputError, match="precision"):
        Reasoner(SMALL_MODEL, backend="vllm", precision="int8")


@pytest.mark.skipif(bool(importlib.util.find_spec("vllm")), reason="vLLM is installed")
def test_a_missing_vllm_names_the_extra():
    with pytest.raises(InputError, match=r"\[vllm\]"):
        open_model(SETTINGS)


@pytest.fixture
def stand_in(monkeypatch):
    """In vLLM's place, an engine that writes the last token that it may, or else token 64, until its length is full."""
    running, seen = {}, SimpleNamespace(arguments={}, requests=[])
    vllm = MagicMock(__spec__=importlib.util.spec_from_loader("vllm", None), EngineArgs=seen.arguments.update)
    vllm.SamplingParams = vllm.StructuredOutputsParams = SimpleNamespace
    engine = seen.engine = vllm.LLMEngine.from_engine_args.return_value

    def add_request(name, prompt, parameters):
        seen.requests.append((prompt["prompt_token_ids"], parameters))
        running[name] = list(prompt["prompt_token_ids"]), (parameters.allowed_token_ids or [64])[-1]

    def step():
        for name, (tokens, token) in running.items():
            tokens.append(token)
            reason = "length" if len(tokens) == engine.model_config.max_model_len else None
            logprobs = SimpleNamespace(start_indices=[0], end_indices=[2], token_ids=[token] * 2, logprobs=[0.0] * 2)
            new = SimpleNamespace(token_ids=[token], logprobs=logprobs, finish_reason=reason)
            yield SimpleNamespace(request_id=name, outputs=[new], finished=bool(reason))

    engine.model_config.max_model_len, engine.step, engine.add_request = 10, step, add_request
    engine.abort_request = lambda names: [running.pop(name) for name in names]
    monkeypatch.setattr(os, "environ", dict(os.environ))
    for name in ("vllm", "vllm.config", "vllm.sampling_params"):
        monkeypatch.setitem(sys.modules, name, vllm)
    return seen


async def test_a_request_is_made_anew_where_its_thinking_ends_and_its_constraint_begins(tmp_path, stand_in):
    stand_in.engine.model_config.max_model_len = 99
    tiny.save(tmp_path, chat_template="{# </think> #}?")
    model = open_model(ModelOptions(model=tmp_path, backend="vllm"))
    sampling, samples = Sampling(30, thinking_tokens=len("<think>\n") + 2), []
    for held in ({"format": '{"type": "null"}'}, {"labels": ("x", "y")}):
        streams = model.stream([Request(replace(ask("Well?"), **held), sampling)])
        samples += await results(streams, return_exceptions=True)
    await model.aclose()
    prompts = [model.checkpoint.decode(tokens) for tokens, _ in stand_in.requests]
    assert prompts == ["?<think>\n", "?<think>\naa\n</think>\n\n"] * 2
    assert [bool(parameters.structured_outputs) for _, parameters in stand_in.requests] == [False, True, False, False]
    assert "cannot be held to its schema" in str(samples[0].error), "the stand-in took no notice of the grammar"
    assert (samples[1].thinking, samples[1].text, samples[1].finish) == ("aa", "y", "stop")


async def test_a_request_beyond_the_length_that_vllm_fitted_fails_alone(tmp_path, stand_in):
    tiny.save(tmp_path, vocab_size=2000)
    model = open_model(ModelOptions(model=tmp_path, backend="vllm"))
    biased = Sampling(1, logit_bias=tuple((token, 1.0) for token in range(1025)))
    asked = [("abc", Sampling(7)), ("abc", Sampling(8)), ("x" * 10, Sampling(1)), ("abc", biased)]
    streams = model.stream([Request(Prompt((), text), sampling) for text, sampling in asked])
    fits, outgrown, too_long, too_many = await results(streams, return_exceptions=True)
    await model.aclose()
    assert stand_in.arguments["max_model_len"] == -1
    assert (fits.generated_tokens, outgrown.usage.generated_tokens) == (7, 7)
    assert "Lower max_tokens to 7 " in str(outgrown.error)
    assert "Shorten the question" in str(too_long)
    assert "1,024 tokens at most" in str(too_many)


@needs_vllm
@on_one_loop
async def test_greedy_text_and_confidences_are_the_local_backends(models):
    (ours,), (reference,) = [await draw(model, text=STORY, temperature=0, max_tokens=12) for model in models]
    assert ours.text == reference.text
    assert ours.confidence.logprob == pytest.approx(reference.confidence.logprob, abs=0.01)
    assert ours.confidence.top20 == pytest.approx(reference.confidence.top20, abs=0.01)
    assert ours.confidence.entropy == ()


@needs_vllm
@on_one_loop
@pytest.mark.parametrize("question", QUESTIONS)
async def test_signals_are_marked_approximate_and_near_the_exact_ones(models, question):
    request = PrefillRequest(ask(question), question, Sampling(max_tokens=1, top_k=50, top_p=0.9), content_steps=4)
    ours, exact = [await model.prefill(request) for model in models]
    print({name: round(ours.signals[name] - value, 4) for name, value in exact.signals.items()})
    assert ours.approximate
    assert ours.generated_tokens == exact.generated_tokens
    assert ours.signals.keys() == exact.signals.keys()
    for name, value in exact.signals.items():
        needs_the_tail = name.startswith(("entropy", "kl_", "tvd_uniform"))
        assert ours.signals[name] == pytest.approx(value, abs=0.25 if needs_the_tail else 0.005), name


@needs_vllm
@on_one_loop
async def test_a_long_prompt_is_computed_once_and_no_more_branches_run_than_the_cap(models, outputs):
    await draw(models[0], 7, "Remember this: " + STORY * 20, max_tokens=3)
    cached = {output.request_id: output.num_cached_tokens for step in outputs for output in step}
    assert sorted(tokens >= 256 for tokens in cached.values()) == [False] + [True] * 6
    assert max(map(len, outputs)) == 4


@needs_vllm
@on_one_loop
async def test_a_cancelled_branch_leaves_vllm(models):
    (stream,) = start(models[0], text=STORY, temperature=0, max_tokens=1500)
    await under_way(stream)
    await stream.aclose()
    assert not models[0].worker.engine.vllm.has_unfinished_requests()


@needs_vllm
@on_one_loop
async def test_a_temperature_that_vllm_refuses_fails_alone(models):
    streams = start(models[0], temperature=3) + start(models[0], max_tokens=1)
    refused, fine = await results(streams, return_exceptions=True)
    assert isinstance(refused, InputError)
    assert fine.generated_tokens == 1
