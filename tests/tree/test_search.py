import asyncio
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forethought.errors import InputError
from forethought.model import Sample
from forethought.sampler import Sampler
from forethought.settings import Settings
from forethought.strategies.tree.strategy import search
from tests.support import ScriptedModel
from tests.tree.support import Judging, Spell, knowing, nodes, searched, state_in

SEARCHES = ("beam", "dfs", "mcts")


def letters(request):
    return "a\nb\nc\n"


@pytest.mark.parametrize("how", SEARCHES)
async def test_a_good_judge_leads_straight_to_the_answer_and_the_check_ends_the_search(how):
    model = Judging(letters, knowing("cab"))
    answer = await searched(Spell(), model, search=how, beam=1 if how == "beam" else 3)
    assert (answer.value, answer.reasoning, answer.stop_reason) == ("cab", "c\na\nb", "verified")
    assert answer.trace["verified"] and answer.confidence == 1
    assert len(model.requests) == 3 and len(model.prefills) == 6
    assert [node["state"] for node in nodes(answer) if node["on_path"]] == ["", "c", "ca", "cab"]


@pytest.mark.parametrize("how", ["dfs", "mcts"])
async def test_a_misled_search_backs_up(how):
    def misled(text):
        return "sure" if state_in(text).startswith("a") else "likely"

    assert (await searched(Spell(), Judging(letters, misled), search=how)).value == "cab"
    assert (await searched(Spell(), Judging(letters, misled), beam=1)).value is None


async def test_depth_first_never_enters_what_is_judged_impossible():
    model = Judging(letters, lambda text: "impossible" if state_in(text) == "c" else "likely")
    answer = await searched(Spell(), model, search="dfs")
    assert (answer.value, answer.stop_reason) == (None, "exhausted")
    assert [node["state"] for node in nodes(answer, "pruned")] == ["c"]
    assert len(nodes(answer, "refuted")) == 18


async def test_the_calls_of_a_level_are_all_made_before_any_has_ended():
    model = Judging(lambda request: None if state_in(request.prompt.prefix) else letters(request))
    task = asyncio.create_task(searched(Spell(), model))
    for _ in range(200):
        await asyncio.sleep(0)
    assert len(model.requests) == 4
    task.cancel()
    await asyncio.wait([task])
    assert model.aborted == 3


async def test_equal_states_merge_and_equal_asks_are_judged_once():
    class Bag(Spell):
        def apply(self, state, step):
            return "".join(sorted(state + step))

        def judge(self, state):
            return f"Is <{state[0]}> good?"

    model = Judging(letters)
    answer = await searched(Bag("zzz"), model, beam=50)
    assert len(model.requests) == 1 + 3 + 6
    assert len(nodes(answer, "merged")) == 3 + 8
    assert (len(model.prefills), answer.trace["tree"]["cached_values"]) == (3, 6)


async def test_malformed_lines_are_dropped_and_counted_and_do_not_use_up_the_proposals():
    reply = Sample("Sure, here:\n\n1. a\n- b\nc\nd\ne", "length", 5, 12, thinking="x")
    answer = await searched(Spell(), Judging(lambda request: reply), proposals=3, max_depth=1)
    assert [node["step"] for node in nodes(answer, "open")] == ["a", "b", "c"]
    assert answer.trace["tree"]["counts"]["dropped"] == 1
    answer = await searched(Spell(), Judging(lambda request: reply), max_depth=1)
    assert nodes(answer, "dropped")[-1]["note"] == "cut off at the token limit"


async def test_sampled_values_follow_the_papers_weights():
    verdicts = {"a": iter(["sure", "Not sure. Impossible!", "who knows"]), "b": iter(["likely"] * 3)}

    def script(request):
        return (
            next(verdicts[state_in(request.prompt.messages[0].content)])
            if "Verdict" in request.prompt.prefix
            else "a\nb"
        )

    answer = await searched(Spell(), ScriptedModel(script), max_depth=1)
    assert [node["value"] * 60 for node in nodes(answer, "open")] == pytest.approx([20.001, 3])
    assert (answer.trace["tree"]["judge"], answer.trace["tree"]["unread_verdicts"]) == ("values", 1)


async def test_votes_choose_among_candidates():
    def script(request):
        attempts = re.findall(r"Attempt (\d+):\n(\w+)", request.prompt.messages[0].content)
        return next((f" {number}." for number, text in attempts if "cab".startswith(text)), "a\nb\nc")

    answer = await searched(Spell(exact=False), ScriptedModel(script), judge="votes", beam=1)
    assert (answer.value, answer.stop_reason, answer.trace["verified"]) == ("cab", "finished", False)


async def test_a_vote_that_is_split_to_fit_the_context_keeps_within_the_budget():
    def script(request):
        if "attempts" not in request.prompt.messages[0].content:
            return "a\nb\nc\nd"
        return Sample("1", "length", 3, request.sampling.max_tokens)

    model = ScriptedModel(script, context_length=30)
    answer = await searched(Spell(), model, judge="votes", search_tokens=12)
    assert "2 attempts" in model.requests[1].prompt.messages[0].content
    assert answer.usage.generated_tokens == 12


async def test_independent_samples_give_a_step_each():
    model = Judging(["a\nz", "b", "a"])
    answer = await searched(Spell(), model, propose="samples", proposals=3, max_depth=1)
    assert [(node["step"], node["status"]) for node in nodes(answer)[1:]] == [
        ("a", "open"),
        ("b", "open"),
        ("a", "merged"),
    ]
    assert len(model.rounds) == 1


@given(st.sampled_from(SEARCHES), st.sampled_from(["labels", "values", "votes"]), st.integers(1, 150), st.data())
def test_whatever_a_model_writes_the_budget_holds_and_every_token_is_on_a_node(how, judge, budget, data):
    def script(request):
        words = data.draw(st.lists(st.sampled_from(["a\n", "b\n", "c\n", "sure ", "2 ", "\n", "<think>", "\0"])))
        words, limit = [*words, ""], request.sampling.max_tokens
        return Sample("".join(words[:limit]), "length" if len(words) > limit else "stop", 3, min(len(words), limit))

    answer = asyncio.run(searched(Spell(), Judging(script), search=how, judge=judge, search_tokens=budget))
    assert sum(node["tokens"] for node in nodes(answer)) == answer.usage.generated_tokens <= budget
    assert answer.value == ("cab" if answer.trace["verified"] else None)


@pytest.mark.parametrize(("limit", "count"), [("search_tokens", 6), ("max_steps", 2)])
async def test_a_search_that_runs_out_gives_its_best_so_far_unverified(limit, count):
    class Partial(Spell):
        def answer(self, state):
            return state

    answer = await searched(Partial(), Judging(letters, knowing("cab")), search="dfs", **{limit: count})
    assert (answer.value, answer.stop_reason, answer.trace["verified"]) == ("ca", limit, False)


async def test_a_path_that_outgrows_the_context_is_a_dead_end():
    class Wordy(Spell):
        def propose(self, state, count):
            return "word " * 20 * len(state) + "go"

    answer = await searched(Wordy(), Judging(letters, context_length=30), beam=1)
    assert (answer.value, answer.reasoning) == (None, "a\na")


async def test_what_cannot_work_is_refused_before_a_token_is_spent():
    for model, settings, message in [
        (ScriptedModel([]), {"judge": "labels"}, "cannot judge by labels"),
        (Judging([], thinks=True), {"judge": "labels"}, "thinks before"),
        (Judging([]), {"propose": "enumerate"}, "cannot list its moves"),
    ]:
        with pytest.raises(InputError, match=message):
            await searched(Spell(), model, **settings)
    with pytest.raises(InputError, match="instance of a Puzzle"):
        await search(Sampler(Judging([])), Settings(), Spell)
