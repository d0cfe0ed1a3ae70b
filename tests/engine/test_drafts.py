"""Drafts save steps, and change nothing else."""

from operator import attrgetter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forethought.engine.cache import ROOT, PrefixTree
from forethought.engine.drafts import drafts_for
from forethought.model import Message, Prompt, Request
from tests.engine import tiny
from tests.engine.tiny import one_thread  # noqa: F401


def tree_of(*texts):
    tree = PrefixTree(1000)
    for text in texts:
        slot = ROOT
        for token in text.encode():
            slot = tree.extend(slot, token)
    return tree


def drafted(rows, others=(), spare=4):
    return [bytes(draft).decode() for draft in drafts_for(tree_of(*rows, *others), [r.encode() for r in rows], spare)]


def test_a_draft_comes_from_the_rows_own_text_or_a_siblings():
    assert drafted(["abcdefgh-abc"]) == ["defg"]
    assert drafted(["Q:xyz"], others=["Q:-xyz1234"]) == ["1234"]
    assert drafted(["abcdef"]) == [""]


def test_a_long_match_outweighs_several_short_ones():
    assert drafted(["c1 c1 c1 xabc2.xabc"], spare=1) == ["2"]


def test_the_spare_lines_go_to_the_row_whose_guesses_are_surest():
    assert drafted(["ABC-A", "abcdefghij-abcdef"], spare=3) == ["", "ghi"]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    template = "{{ messages[0].content }}{{ '<think>' if enable_thinking else '<think></think>' }}"
    tiny.save(folder := tmp_path_factory.mktemp("thinker"), chat_template=template)
    drafting, plain = tiny.local(folder), tiny.local(folder)
    plain.worker.load().scheduler.free_tokens = 0
    return drafting, plain


def few_words(length, **more):
    """Sampling among a, b and c, so that the text repeats itself and some drafts are right."""
    return tiny.Sampling(length, 3.0, logit_bias=((64, 60.0), (65, 58.0), (66, 56.0)), **more)


OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "repetition_penalty": st.just(1.02),
        "frequency_penalty": st.just(0.2),
        "min_p": st.just(0.3),
        "stop": st.just(("cab",)),
        "thinking_tokens": st.integers(0, 20),
        "pause_after": st.integers(1, 20),
    },
)
HELD = st.sampled_from(
    [{}, {"labels": ("aab", "aabaa", "abc")}, {"format": '{"type": "string", "pattern": "^[ab]+$"}'}]
)


@settings(max_examples=14)
@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(5, 40), st.booleans(), OPTIONS, HELD)
def test_a_seed_gives_the_same_sample_with_drafts_as_without(pair, seed, branches, length, thinking, options, held):
    prompt = Prompt((Message("user", "abaacab"),), **held)
    sampling, found = few_words(length, thinking=thinking, layers=(1, 2), logprobs=2, **options), []
    for model in pair:
        engine, tokens = model.worker.load(), model.checkpoint.encode(prompt, thinking)
        jobs = [model._branch(tokens, Request(prompt, sampling, seed + n)) for n in range(branches)]
        engine.add(tokens, jobs)
        tiny.finish(model, jobs)
        found.append([job.result() for job in jobs])
        assert engine.scheduler.tree.held == 0
    exact = attrgetter("tokens", "offsets", "thinking", "text", "finish", "generated_tokens", "reasoning_tokens")
    for ours, theirs in zip(*found, strict=True):
        assert exact(ours) == exact(theirs)
        assert ours.confidence.logprob == pytest.approx(theirs.confidence.logprob, abs=1e-3)
        assert [one.logprob for one in ours.logprobs] == pytest.approx([x.logprob for x in theirs.logprobs], abs=1e-3)
        assert np.frombuffer(ours.states, "<f2") == pytest.approx(np.frombuffer(theirs.states, "<f2"), abs=2e-3)


def test_a_branch_that_a_sibling_wrote_before_takes_far_fewer_steps(llama):
    """The penalty must not count a drafted token before it is drawn."""
    model, prompt, sampling = tiny.local(llama[0]), tiny.random_tokens(20), tiny.endless(60, repetition_penalty=2)
    engine, written = model.worker.load(), tiny.finish(model, tiny.add(model, prompt, sampling))
    before = engine.steps
    assert tiny.finish(model, tiny.add(model, prompt, sampling)) == written
    assert engine.steps - before <= 60 / 4


def test_a_wide_batch_drafts_nothing(llama):
    model = tiny.local(llama[0])
    engine = model.worker.load()
    prompts = [[n, 64, 65, 64, 64, 65, 64] for n in range(engine.scheduler.free_tokens)]
    tiny.finish(model, [tiny.add(model, prompt, few_words(20))[0] for prompt in prompts])
    assert engine.computed_tokens == len(prompts) * (7 + 19)


def test_a_draft_stays_within_the_positions_that_the_model_has(tmp_path):
    tiny.save(tmp_path, "gpt2", max_position_embeddings=40)
    model = tiny.local(tmp_path)
    jobs = tiny.add(model, [1, 1, 1], tiny.Sampling(99, 0, logit_bias=((1, 99.0),)))
    assert tiny.finish(model, jobs) == [[1] * 37]
    assert model.worker.load().steps < 20
