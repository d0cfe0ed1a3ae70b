"""Drafts save steps, and change nothing else."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forethought.engine.cache import ROOT, PrefixTree
from forethought.engine.drafts import drafts_for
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
def pair(llama):
    drafting, plain = tiny.local(llama[0]), tiny.local(llama[0])
    plain.worker.load().scheduler.free_tokens = 0
    return drafting, plain


def few_words(length, **more):
    """Sampling among three tokens, so that the text repeats itself and some drafts are right."""
    return tiny.Sampling(length, 3.0, logit_bias=((1, 60.0), (2, 58.0), (3, 56.0)), **more)


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(1, 40), st.sampled_from([1.0, 1.02]))
def test_a_seed_gives_the_same_sample_with_drafts_as_without(pair, seed, branches, length, penalty):
    prompt, sampling = [1, 2, 1, 1, 3, 1, 2], few_words(length, repetition_penalty=penalty, layers=(1, 2))
    found = []
    for model in pair:
        jobs = tiny.add(model, prompt, sampling, range(seed, seed + branches))
        found.append((tiny.finish(model, jobs), [job.result() for job in jobs]))
        assert model.worker.load().scheduler.tree.held == 0
    assert found[0][0] == found[1][0]
    for ours, theirs in zip(found[0][1], found[1][1], strict=True):
        assert ours.confidence.logprob == pytest.approx(theirs.confidence.logprob, abs=1e-3)
        assert np.frombuffer(ours.states, "<f2") == pytest.approx(np.frombuffer(theirs.states, "<f2"), abs=2e-3)


def test_a_branch_that_a_sibling_wrote_before_takes_far_fewer_steps(llama):
    model, prompt = tiny.local(llama[0]), tiny.random_tokens(20)
    engine, written = model.worker.load(), tiny.finish(model, tiny.add(model, prompt, tiny.endless(60)))
    before = engine.steps
    assert tiny.finish(model, tiny.add(model, prompt, tiny.endless(60))) == written
    assert engine.steps - before <= 60 / 4


def test_a_wide_batch_drafts_nothing(llama):
    model = tiny.local(llama[0])
    engine = model.worker.load()
    prompts = [[n + 10, 1, 2, 1, 1, 2, 1] for n in range(engine.scheduler.free_tokens)]
    tiny.finish(model, [tiny.add(model, prompt, few_words(20))[0] for prompt in prompts])
    assert engine.computed_tokens == len(prompts) * (7 + 19)
