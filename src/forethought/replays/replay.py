"""A policy over recorded samples, with no model: the objects that run live, on seeded shuffles of a pool."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forethought.policies import Allocator, Ballot, More, Policy, Poll, Prior
from forethought.policies.ballots import appraised
from forethought.replays.pools import Recorded
from forethought.report.statistics import Interval, mean_interval

# What is measured of each problem, as a mean over its shuffles.
FIGURES = ("correct", "branches", "tokens", "rounds", "sequential_tokens", "prompt_tokens", "uncached_prompt_tokens")


@dataclass(frozen=True, slots=True)
class Case:
    """A problem that is ready to replay."""

    problem: Recorded
    prior: Prior
    ballots: Sequence[Ballot]
    orders: NDArray[np.integer[Any]]  # [shuffles, places in `ballots`], in which the kinds take turns as they do live
    prompts: Sequence[int]  # the length of each kind's prompt

    @property
    def size(self) -> int:
        """The most samples that a policy can draw."""
        return int(self.orders.shape[1])


@dataclass(frozen=True, slots=True)
class Replayed:
    """Figures for each case. Two that come from the same cases are paired."""

    figures: NDArray[np.float64]  # [cases, FIGURES]
    stop_reasons: Counter[str]

    def __getitem__(self, name: str) -> NDArray[np.float64]:
        return self.figures[:, FIGURES.index(name)]


def prepare(
    problems: Iterable[Recorded],
    kinds: Sequence[str] = ("cot",),
    allocator: Allocator | None = None,
    shuffles: int = 20,
    seed: int = 0,
) -> list[Case]:
    """The problems with a gold answer that have samples of every kind, or failed. No shuffles is the stored order."""
    cases = []
    for problem in problems:
        lanes = [[place for place, ballot in enumerate(problem.ballots) if ballot.kind == kind] for kind in kinds]
        if problem.gold is not None and problem.failed:
            cases.append(Case(problem, Prior(), (), np.empty((shuffles or 1, 0), np.int32), ()))
        elif problem.gold is not None and all(lanes):
            prior = allocator.prior(problem.question, problem.prefill) if allocator else Prior()
            ballots = [appraised(ballot, allocator, prior) for ballot in problem.ballots]
            prompts = [problem.prompt_tokens.get(kind, 0) for kind in kinds]
            cases.append(Case(problem, prior, ballots, _orders(problem, lanes, shuffles, seed), prompts))
    return cases


def _orders(problem: Recorded, lanes: Sequence[Sequence[int]], shuffles: int, seed: int) -> NDArray[np.int32]:
    """They depend on the problem, and not on its place among the others."""
    digest = hashlib.blake2b(ascii((seed, problem.id, problem.ballots[0].tokens)).encode(), digest_size=8).digest()
    generator = np.random.default_rng(int.from_bytes(digest))
    size = min(len(lane) * len(lanes) + turn for turn, lane in enumerate(lanes))
    orders = np.empty((shuffles or 1, size), np.int32)
    for turn, lane in enumerate(lanes):
        places, own = np.tile(lane, (len(orders), 1)), orders[:, turn :: len(lanes)]
        own[:] = (generator.permuted(places, axis=1) if shuffles else places)[:, : own.shape[1]]
    return orders


def replay(cases: Sequence[Case], policy: Policy) -> Replayed:
    @cache
    def within(available: int) -> Policy:
        return replace(policy, most=min(policy.most, available), least=min(policy.least, available))

    figures, reasons = np.zeros((len(cases), len(FIGURES))), Counter[str]()
    for row, case in zip(figures, cases, strict=True):
        if case.problem.failed:
            reasons["failed"] += len(case.orders)
            continue
        own = within(case.size)
        weighed = [(ballot, own.weigh(ballot)) for ballot in case.ballots]
        episodes = [_episode(own, case, weighed, order, reasons) for order in case.orders[:, : own.most].tolist()]
        row[:] = np.mean(episodes, axis=0)
    return Replayed(figures, reasons)


def _episode(
    policy: Policy, case: Case, weighed: Sequence[tuple[Ballot, float]], order: Sequence[int], reasons: Counter[str]
) -> tuple[float, ...]:
    """One question, as `Vote` would run it had the samples come in this order."""
    prefill, prompts = case.problem.prefill, case.prompts
    poll = Poll(case.prior, prefill.signals, case.problem.question, policy.most)
    drawn = rounds = waited = uncached = 0
    while isinstance(step := policy.step(poll), More):
        longest, cut = 0, step.cut
        for place in order[drawn : drawn + step.count]:
            ballot, weight = weighed[place]
            if cut:
                ballot = cut.on(ballot)
            poll.add(ballot, weight)
            if ballot.tokens > longest:
                longest = ballot.tokens
        uncached += sum(prompts) if step.count >= len(prompts) else prompts[drawn % len(prompts)]
        drawn += step.count
        rounds += 1
        waited += longest
    reasons[step.reason] += 1
    reading = prefill.generated_tokens * policy.adapts
    right = case.problem.is_right(policy.choose(poll))
    return right, drawn, poll.tokens + reading, rounds, waited + reading, sum(prompts[:drawn]), uncached


def interval(cases: Sequence[Case], values: NDArray[np.float64]) -> Interval | None:
    """95%, for the mean of a figure. A question that several pools hold is one piece of evidence."""
    numbers: dict[str, int] = {}
    clusters = [numbers.setdefault(case.problem.question or case.problem.id, len(numbers)) for case in cases]
    residuals = np.bincount(clusters, values - values.mean()) * len(numbers) / len(cases)
    return mean_interval((values.mean() + residuals).tolist())


def summarise(cases: Sequence[Case], replayed: Replayed, vote: Replayed | None = None) -> dict[str, Any]:
    """Means a problem, and the difference from `vote`. A failure is wrong; a cost is over the problems that tell it."""
    correct, bounds = replayed["correct"], interval(cases, replayed["correct"])
    sampled = np.array([not case.problem.failed for case in cases])
    summary: dict[str, Any] = {
        "problems": len(cases),
        "failed": int((~sampled).sum()),
        "accuracy": float(correct.mean()),
        "accuracy_interval": bounds and (max(bounds[0], 0.0), min(bounds[1], 1.0)),
    }
    counted = np.array([any(ballot.tokens for ballot in case.ballots) for case in cases])
    prompted = np.array([any(case.prompts) for case in cases])
    for name in FIGURES[1:]:
        known = replayed[name][prompted if "prompt" in name else counted if "tokens" in name else sampled]
        summary[f"mean_{name}"] = float(known.mean()) if len(known) else None
    if vote:
        gain, tokens = correct - vote["correct"], replayed["tokens"].sum()
        summary["versus_vote"] = {
            "accuracy": float(vote["correct"].mean()),
            "mean_branches": float(vote["branches"][sampled].mean()) if sampled.any() else None,
            "difference": float(gain.mean()),
            "interval": interval(cases, gain),
            "times_fewer_tokens": float(vote["tokens"].sum() / tokens) if tokens else None,
        }
    return summary
