"""Sharing, joining, leaving and queueing change what is computed, and never what is written."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forethought.engine.cache import IDLE_TOKENS
from tests.engine import tiny
from tests.engine.tiny import one_thread  # noqa: F401

BYTES_A_TOKEN = 2 * 2 * 2 * 16 * 4  # keys and values, layers, heads, width, float32


def with_room_for(folder, tokens, drafts=False, **settings):
    model = tiny.local(folder, cache_memory=tokens * BYTES_A_TOKEN / 2**30, **settings)
    assert model.worker.load().scheduler.tree.capacity == tokens
    model.worker.load().scheduler.free_tokens *= drafts
    return model, model.worker.load()


def test_the_prompt_is_computed_and_held_once_for_all_branches(llama):
    model, engine = with_room_for(llama[0], 5000)
    jobs = tiny.add(model, tiny.random_tokens(300), tiny.endless(10, temperature=5), seeds=range(16))
    while len(jobs[0].tokens) < 9:
        engine.step()
    distinct = {tuple(job.tokens[:length]) for job in jobs for length in range(1, 9)}
    assert engine.computed_tokens == engine.scheduler.tree.held == 300 + len(distinct)


def test_branches_share_a_row_until_they_differ(llama):
    model, engine = with_room_for(llama[0], 5000)
    written = tiny.finish(model, tiny.add(model, tiny.random_tokens(20), tiny.endless(10, top_k=1), seeds=range(16)))
    assert written == written[:1] * 16
    assert engine.computed_tokens == 20 + 9


def test_a_few_shot_prefix_is_computed_once_even_for_questions_that_arrive_together(llama):
    model, engine = with_room_for(llama[0], 5000)
    shots = tiny.random_tokens(600)
    tiny.finish(model, [tiny.add(model, [*shots, n, n, n], tiny.endless(1))[0] for n in range(10)])
    assert engine.computed_tokens == 600 + 10 * 3


def test_a_child_reuses_all_that_its_parent_computed(llama):
    model, engine = with_room_for(llama[0], 5000)
    prompt = tiny.random_tokens(50)
    (parent,) = tiny.finish(model, tiny.add(model, prompt, tiny.endless(20)))
    before = engine.computed_tokens
    tiny.finish(model, tiny.add(model, [*prompt, *parent, 1, 2], tiny.endless(1)))
    assert engine.computed_tokens - before == 3


def test_cancelling_frees_slots_before_the_next_step(llama):
    model, engine = with_room_for(llama[0], 5000)
    jobs = tiny.add(model, tiny.random_tokens(50), tiny.endless(100, temperature=5), seeds=range(8))
    for _ in range(21):
        engine.step()
    engine.cancel(jobs[1:])
    assert engine.scheduler.tree.held == 50 + 20
    engine.cancel(jobs[:1])
    assert engine.scheduler.tree.held == 0


def test_memory_follows_the_live_branches_and_not_the_work_done(llama):
    model, engine = with_room_for(llama[0], 100_000)
    for seed in range(25):
        tiny.finish(model, tiny.add(model, tiny.random_tokens(250, seed), tiny.endless(2)))
    assert engine.scheduler.tree.size <= IDLE_TOKENS + 2 * 252


def test_a_prompt_that_was_read_is_not_evicted_while_its_branches_wait(llama):
    model, engine = with_room_for(llama[0], 100_000, max_parallel_branches=1)
    prompt = tiny.random_tokens(100)
    tiny.finish(model, tiny.add(model, prompt, tiny.endless(1)))
    others = [tiny.add(model, [n, *tiny.random_tokens(IDLE_TOKENS // 2, n)], tiny.endless(1))[0] for n in range(1, 5)]
    waiting = tiny.add(model, prompt, tiny.endless(1))
    tiny.finish(model, others)
    before = engine.computed_tokens
    tiny.finish(model, waiting)
    assert engine.computed_tokens - before == 1


def test_waiting_prompts_give_way_when_memory_is_short(llama):
    model, engine = with_room_for(llama[0], 100, max_parallel_branches=1)
    prompt = tiny.random_tokens(80)
    tiny.finish(model, tiny.add(model, prompt, tiny.endless(1)))
    jobs = tiny.add(model, tiny.random_tokens(60, 1), tiny.endless(40)) + tiny.add(model, prompt, tiny.endless(2))
    for _ in range(50):
        engine.step()
    assert all(job.done for job in jobs)
    assert engine.scheduler.tree.held == 0


@pytest.mark.parametrize(("prompt_tokens", "branches"), [(30, 256), (4000, 64)])
def test_more_than_fits_queues_and_finishes_with_the_same_tokens(llama, prompt_tokens, branches):
    prompt, sampling = tiny.random_tokens(prompt_tokens), tiny.endless(4, top_k=3, temperature=5)
    tight, engine = with_room_for(llama[0], prompt_tokens + 60)
    roomy, _ = with_room_for(llama[0], 20_000)
    written = [tiny.finish(model, tiny.add(model, prompt, sampling, range(branches))) for model in (tight, roomy)]
    assert written[0] == written[1]
    assert engine.scheduler.tree.size <= prompt_tokens + 60


def test_a_full_cache_costs_little_work_done_twice(llama):
    model, engine = with_room_for(llama[0], 700)
    tiny.finish(model, tiny.add(model, tiny.random_tokens(50), tiny.endless(100, temperature=5), seeds=range(16)))
    needed = 50 + 16 * 99
    assert needed < engine.computed_tokens < 1.5 * needed


@pytest.fixture(scope="module")
def pair(llama):
    return with_room_for(llama[0], 70, drafts=True, max_parallel_branches=7)[0], with_room_for(llama[0], 5000)[0]


@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(
            st.lists(st.integers(0, 2), min_size=1, max_size=40),  # few tokens, so that prompts overlap
            st.integers(1, 5),  # branches
            st.integers(1, 20),  # their length
            st.integers(0, 4),  # steps before the next arrival
            st.booleans(),  # whether one is then cancelled
        ),
        min_size=1,
        max_size=6,
    )
)
def test_any_traffic_leaves_each_branch_as_it_would_be_alone(pair, arrivals):
    crowded, quiet = pair
    engine, expected = crowded.worker.load(), {}
    for prompt, branches, length, steps, cancel in arrivals:
        sampling = tiny.endless(length, top_k=2, temperature=20)
        jobs = tiny.add(crowded, prompt, sampling, range(branches))
        for _ in range(steps):
            engine.step()
        if cancel:
            engine.cancel([jobs.pop()])
        for seed, job in enumerate(jobs):
            quiet.worker.load().reset()
            (expected[job],) = tiny.finish(quiet, tiny.add(quiet, prompt, sampling, [seed]))
    assert tiny.finish(crowded, list(expected)) == list(expected.values())
    assert engine.scheduler.tree.held == 0
