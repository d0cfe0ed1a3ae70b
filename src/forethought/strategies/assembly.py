"""From settings to a vote: its draws, its policy and how it reads signals."""

from collections.abc import Callable, Sequence

from forethought.model import ModelInfo
from forethought.policies import Adaptive, Fixed, Heuristic, Policy
from forethought.records import Exemplar
from forethought.settings import Settings
from forethought.strategies.calculator import Calculator
from forethought.strategies.chain import Chain, Direct
from forethought.strategies.decompose import LeastToMost, LeastToMostPrograms
from forethought.strategies.draw import Draw
from forethought.strategies.program import Pal, Pot
from forethought.strategies.vote import Reading, Vote

VOTE_BRANCHES = 8
CONTENT_STEPS = 4

# A draw's name is also the strategy that takes one branch of it.
DRAWS: dict[str, Callable[[Settings, ModelInfo, Sequence[Exemplar] | None], Draw]] = {
    draw.kind: draw for draw in (Direct, Chain, Calculator, Pal, Pot, LeastToMost, LeastToMostPrograms)
}
MIXES = {"mixed": ("cot", "pal")}
VOTES = ("vote", "adaptive")


def build_vote(settings: Settings, info: ModelInfo, exemplars: Sequence[Exemplar] | None = None) -> Vote:
    kind = (settings.draw or "cot") if settings.strategy in VOTES else settings.strategy
    draws = [DRAWS[name](settings, info, exemplars) for name in MIXES.get(kind, [kind])]
    policy, notes = _policy(settings), []
    if settings.draw not in (None, kind):
        notes.append(f"draw applies to vote and adaptive only, so strategy {kind} ignores {settings.draw!r}.")
    if policy.most > len(draws) and all(draw.sampling.temperature == 0 for draw in draws):
        policy = Fixed(len(draws), "greedy")
        notes.append("At temperature 0 every branch would be the same, so no more are drawn than can differ.")

    adapts, reading = isinstance(policy, Adaptive), None
    if info.signals == "free" or (info.signals == "extra" and adapts):
        steps = settings.content_steps if settings.content_steps is not None else CONTENT_STEPS * adapts
        reading = Reading(steps, settings.analysis_prompt)
    elif adapts:
        notes.append("This backend gives no prefill signals, so the number of branches follows from agreement alone.")
    name = "vote" if settings.strategy == "adaptive" and settings.branches else settings.strategy
    return Vote(name, draws, policy, reading, tuple(notes))


def _policy(settings: Settings) -> Policy:
    least, most = settings.min_branches, settings.most_branches
    if settings.branches or settings.strategy in DRAWS:
        return Fixed(settings.branches or 1)
    if settings.strategy == "vote":
        count = settings.default_branches if "default_branches" in settings.model_fields_set else VOTE_BRANCHES
        return Fixed(min(max(count, least), most))
    allocate = Heuristic(
        settings.entropy_threshold,
        settings.kl_divergence_threshold,
        settings.confidence_threshold,
        settings.default_branches,
    )
    return Adaptive(allocate, least, most, settings.settle_threshold, settings.allocate_only)
