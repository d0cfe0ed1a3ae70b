"""Bounded, paused and forked thinking, and what else a request may ask of the engine, on a tiny model."""

from dataclasses import replace

import numpy as np
import pytest
import pytest_asyncio
import torch

from forethought.model import Message, Prefill, PrefillRequest, Prompt, Sampling
from forethought.sampler import Sampler, keys
from forethought.sampler.pieces import beginning
from forethought.store import Store
from tests.engine import tiny
from tests.engine.tiny import one_thread  # noqa: F401

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROMPT = Prompt((Message("user", "Well?"),))
TEMPLATE = (
    "{% set off = enable_thinking is defined and not enable_thinking %}{{ 'Be quick.' if off }}"
    "{{ messages[0].content }}{{ '<think></think>' if off else '<think>' }}"
)
CLOSING = len("\n</think>\n\n")
# It writes only the letters a to e, and never ends.
LETTERS = Sampling(60, 3.0, logit_bias=tuple((token, 200.0) for token in range(64, 69)), thinking_tokens=40)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def pair(tmp_path_factory):
    reference = tiny.save(folder := tmp_path_factory.mktemp("tiny"), chat_template=TEMPLATE, num_hidden_layers=3)
    yield (model := tiny.local(folder, cache_memory=0.01)), reference
    await model.aclose()


@pytest.fixture
def model(pair):
    return pair[0]


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store.db") as store:
        yield store


async def in_stretches(sampler, **pause):
    steps = [await sampler.think(PROMPT, LETTERS, 3, **pause)]
    while steps[-1].finish == "paused":
        steps.append(await sampler.think(PROMPT, LETTERS, 3, steps[-1], **pause))
    return [(one.thinking, one.text, one.tokens, one.offsets, one.reasoning_tokens, one.finish) for one in steps]


@pytest.mark.parametrize("most", [0, 1, 25])
async def test_thinking_ends_at_its_budget_and_the_reply_follows(model, most):
    sample = await Sampler(model).sample(PROMPT, replace(LETTERS, thinking_tokens=most))
    assert (len(sample.thinking), sample.reasoning_tokens) == (most, most + CLOSING)
    assert len(sample.text) == LETTERS.max_tokens - most - CLOSING


async def test_a_request_uses_the_template_s_own_switch(model):
    sampler = Sampler(model)
    sample, _, _ = [await sampler.sample(PROMPT, Sampling(2, thinking=each)) for each in (False, None, True)]
    assert sampler.spent.prompt_tokens == sample.prompt_tokens + len("Well?<think>")
    assert (sample.thinking, sample.prompt_tokens) == ("", len("Be quick.Well?<think></think>"))
    assert model.count(PROMPT) == sample.prompt_tokens, "a cap must allow for the longer prompt"


@pytest.mark.parametrize("pause", [{"tokens": 7}, {"until": ["a"]}, {"tokens": 3, "until": ["b", "c"]}])
async def test_stretches_add_up_to_the_whole_sample_and_are_cut_from_it_for_nothing(model, store, pause):
    live = await in_stretches(drawing := Sampler(model), **pause)
    whole = await (first := Sampler(model, store=store)).sample(PROMPT, LETTERS, 3)
    assert len(live) > 2
    assert live[-1][:3] == (whole.thinking, whole.text, whole.tokens)
    assert await in_stretches(reusing := Sampler(model, store=store, stored_only=True), **pause) == live
    assert drawing.usage == reusing.usage == first.usage


@pytest.mark.parametrize(("close", "added"), [(True, CLOSING + 3), (False, 3)])
async def test_a_forced_answer_computes_and_pays_for_only_what_it_adds(pair, close, added):
    model, reference = pair
    sampler, engine = Sampler(model), model.worker.load()
    so_far = await sampler.think(PROMPT, LETTERS, int(close), tokens=20)
    engine.scheduler.free_tokens, computed, paid = 0, engine.computed_tokens, sampler.spent.prompt_tokens
    probe = await sampler.conclude(PROMPT, replace(LETTERS, max_tokens=2), so_far, "So ", close=close)
    assert (probe.thinking, probe.text[:3], probe.generated_tokens) == (so_far.thinking, "So ", 2)
    assert sampler.spent.prompt_tokens - paid == added
    assert engine.computed_tokens - computed <= added + 2
    before = model.checkpoint.tokenizer.encode(f"Well?<think>{so_far.thinking}" + "\n</think>\n\n" * close + "So ")
    expected = tiny.logprobs_of(reference, before, list(probe.tokens))[[0, 1], list(probe.tokens)]
    assert probe.confidence.logprob == pytest.approx(expected.tolist(), abs=1e-3)


async def test_the_beginning_of_a_stored_sample_is_the_text_of_its_first_tokens(model, store):
    await Sampler(model, store=store).sample(PROMPT, LETTERS)
    whole = await Sampler(model, store=store, stored_only=True).sample(PROMPT, LETTERS)
    for place in (0, 9, 45, 55):
        cut = beginning(whole, place)
        assert (cut.thinking, cut.text) == (whole.thinking[:place], whole.text[: max(place - 40 - CLOSING, 0)])


async def test_states_are_the_mean_of_unit_outputs_and_change_no_text(pair, store):
    model, reference = pair
    sampling = replace(LETTERS, max_tokens=12)
    await Sampler(model, store=store).sample(PROMPT, replace(sampling, layers=(2, 1)))
    stored = Sampler(model, store=store, stored_only=True)
    sample = await stored.sample(PROMPT, replace(sampling, layers=(2, 1)))
    assert sample.text == (await stored.sample(PROMPT, sampling)).text
    assert sample.tokens == (await Sampler(model).sample(PROMPT, sampling)).tokens
    prompt = model.checkpoint.encode(PROMPT)
    with torch.inference_mode():
        outputs = reference(torch.tensor([[*prompt, *sample.tokens[:-1]]]), output_hidden_states=True).hidden_states
    expected = [torch.nn.functional.normalize(outputs[layer][0, len(prompt) :], dim=-1).mean(0) for layer in (2, 1)]
    assert np.frombuffer(sample.states, "<f2") == pytest.approx(torch.cat(expected).numpy(), abs=1e-3)


async def test_penalties_and_alternatives_are_those_of_a_plain_pass(pair, store):
    model, reference = pair
    sampling = tiny.endless(30, 0, thinking=False, presence_penalty=-3, frequency_penalty=1.5, logprobs=3)
    await Sampler(model, store=store).sample(PROMPT, sampling)
    sample = await Sampler(model, store=store, stored_only=True).sample(PROMPT, sampling)
    logprobs = tiny.logprobs_of(reference, list(model.checkpoint.encode(PROMPT, False)), list(sample.tokens))
    counts = torch.zeros(logprobs.shape[1])
    for row, token, given in zip(logprobs, sample.tokens, sample.logprobs, strict=True):
        scores = row + 3 * (counts > 0) - 1.5 * counts
        assert scores[token] >= scores[: tiny.END].max() - 1e-3
        assert given.logprob == pytest.approx(row[token].item(), abs=1e-3)
        assert [logprob for _, logprob in given.top] == pytest.approx(row.topk(3).values.tolist(), abs=1e-3)
        counts[token] += 1
    assert counts.max() > 1


async def test_a_prefill_gives_entropies_and_logits_even_where_an_older_one_is_stored(pair, store):
    model, reference = pair
    request = PrefillRequest(PROMPT, "Well?", LETTERS, entropies=True, logits=True)
    older = Sampler(model, store=store)
    store.put_prefill(keys.prefill_key(older.identity, model.render(PROMPT), request), Prefill({}, 1))
    await Sampler(model, store=store).prefill(request)
    prefill = await Sampler(model, store=store, stored_only=True).prefill(request)
    assert (len(prefill.entropies), np.mean(prefill.entropies)) == (5, pytest.approx(prefill.signals["entropy_seq"]))
    expected = tiny.logprobs_of(reference, list(model.checkpoint.encode(PROMPT)), [0])[0]
    assert torch.allclose(torch.tensor(prefill.logits).log_softmax(0), expected, atol=1e-3)
