"""How a search opens, and how much bad luck it forgives."""

import pytest

from forethought import Workflow
from forethought.optimizer.bench import ScoredExample
from forethought.optimizer.frontier import is_weak
from forethought.optimizer.journal import Trial
from forethought.optimizer.proposals import opening
from forethought.optimizer.space import Space
from forethought.settings import Settings
from forethought.workflows.loading import SHIPPED


def space_with(*strategies):
    return Space(SHIPPED["model-solve"], Settings(model="strong"), ["cheap"], strategies)


def trial(genome, scores, cost=1):
    measures = [ScoredExample(score=score, cost=cost, latency=cost, tokens=cost) for score in scores]
    return Trial(number=0, genome=genome, status="complete", measures=measures)


@pytest.mark.parametrize("lean_is_better", [False, True])
def test_it_opens_without_the_optional_step_and_then_adds_the_widest_vote_to_the_better_version(lean_is_better):
    space = space_with("pal", {"strategy": "vote", "branches": 5}, {"strategy": "adaptive", "max_branches": 9}, "vote")
    trials = [trial({}, [0, 1] * 8)]
    trials.append(trial(opening(space, trials), [lean_is_better] * 16))
    trials.append(trial(opening(space, trials), [1] * 16))
    lean, voting = (space.setups(t.genome) for t in trials[1:])
    assert lean["model"].skip
    assert voting["model"].skip == lean_is_better
    assert voting["solve"].settings["max_branches"] == 9
    assert opening(space, trials) is None


def test_without_a_vote_to_try_the_opening_ends_with_the_leanest():
    space = space_with("pal")
    assert opening(space, [trial({}, [0, 1]), trial(space.leanest, [1, 1])]) is None


def one_step(**written):
    flow = Workflow("one")
    flow.step("solve", "{problem}", answers=True, **written)
    return Space(flow, Settings(model="strong"))


@pytest.mark.parametrize(
    ("written", "choices"),
    [
        ({"strategy": "adaptive", "min_branches": 16, "max_branches": 32}, 6),
        ({"strategy": "adaptive", "max_branches": 12}, 5),
    ],
)
def test_a_step_written_as_a_wide_vote_gets_no_opening_vote_and_no_copy_of_itself(written, choices):
    space = one_step(**written)
    assert opening(space, [trial({}, [0, 1])]) is None
    assert len(space.knobs["solve.strategy"]) == choices


def test_the_opening_keeps_an_optional_step_that_answers():
    space = one_step(optional=True)
    assert space.setups(opening(space, [trial({}, [0, 1])]))["solve"].settings["max_branches"] == 12


@pytest.mark.parametrize(("right", "trusted", "dropped"), [(2, False, True), (2, True, False), (0, True, True)])
def test_an_opening_version_survives_bad_luck_but_not_clear_failure(right, trusted, dropped):
    candidate = trial({"solve.strategy": 1}, [1] * right + [0] * (8 - right), cost=4)
    assert is_weak(candidate, [trial({}, [0, 1] * 32)], None, trusted) == dropped
