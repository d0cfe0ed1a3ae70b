"""A cascade over recordings: `SecondOpinion` on the cheap model's pool, and the large model's where it is unsure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from forethought.errors import InputError, suggest
from forethought.files import Output
from forethought.policies import More, Poll, Prior
from forethought.policies.catalogue import VoteOptions
from forethought.policies.escalation import SecondOpinion
from forethought.policies.stopping import PROGRAMS
from forethought.policies.targets import CascadeCalibration, CascadeSetting
from forethought.replays.pools import Pool, Recorded
from forethought.replays.replay import Case, interval, prepare
from forethought.report.statistics import wilson
from forethought.report.typed import Bounds, Paired, Typed
from forethought.settings import Settings
from forethought.strategies.draws.draw import MIXES
from forethought.strategies.registry import refuse_unused

THRESHOLDS = (0.7, 0.8, 0.87, 0.95, 0.98, 0.99, 0.997)  # each asks for more support than the last


@dataclass(frozen=True, slots=True)
class _Large:
    """One call to the large model on one problem, as a mean over its recorded samples."""

    right: float
    silent: float  # the share that gave no answer, which leaves the cheap one standing
    tokens: float

    @classmethod
    def of(cls, problem: Recorded) -> "_Large":
        if not problem.ballots:
            return cls(0, 1, 0)
        each = [(problem.is_right(b.value), b.value is None, b.tokens) for b in problem.ballots]
        return cls(*np.mean(each, axis=0))


class VersusLarge(Paired):
    """Against one call to the large model on every problem."""

    accuracy: float


class CascadeScore(Typed):
    """A cascade at one threshold. Means are for a problem, and tokens are generated ones."""

    settle_threshold: float
    accuracy: float
    accuracy_interval: Bounds | None
    escalated_share: float
    escalated_interval: Bounds | None
    mean_cheap_samples: float
    mean_cheap_tokens: float | None
    mean_large_tokens: float | None
    versus_large: VersusLarge


class CascadeReplay(CascadeScore):
    """The figures at the chosen threshold, and at each of `thresholds`."""

    draw: str
    problems: int
    thresholds: list[CascadeScore] = Field(repr=False)
    notes: list[str]


def replay_cascade(cheap: Pool, large: Pool, settings: Settings, shuffles: int, output: Output | None) -> CascadeReplay:
    """`output` gets the calibration that a live cascade reads."""
    refuse_unused(settings, {"settle_threshold", "draw", "seed"}, "replay with escalate_to")
    found = CascadeReplay(**Escalation(cheap, large, settings, shuffles).scores())
    if output:
        names = set(CascadeSetting.model_fields)
        calibration = CascadeCalibration(
            cheap=cheap.subject.model,
            main=large.subject.model,
            draw=found.draw,
            problems=found.problems,
            settings=[CascadeSetting(**each.model_dump(include=names)) for each in found.thresholds],
        )
        output.write(calibration.model_dump_json(indent=1) + "\n")
    return found


class Escalation:
    """The problems of two pools, joined by id."""

    def __init__(self, cheap: Pool, large: Pool, settings: Settings, shuffles: int) -> None:
        self._cheap, self._main, self._settings, self._shuffles = cheap, large, settings, shuffles
        self._draw = _draw(cheap, settings[VoteOptions].draw)
        self._kinds = MIXES.get(self._draw, (self._draw,))
        partners = _partners(cheap, large)
        joined = [problem for problem in cheap.problems if problem.id in partners]
        self._cases = prepare(joined, self._kinds, None, shuffles, settings.seed)
        self._large = [_Large.of(partners[case.problem.id]) for case in self._cases]
        if not self._cases:
            raise InputError(
                f"{cheap.name} and {large.name} have no problem in common that has a gold answer and "
                f"{' and '.join(self._kinds)} samples. They are joined by id, so record both on the same file."
            )

    def scores(self) -> dict[str, Any]:
        """At the settings' threshold, with the large model alone beside it, and at each of the other thresholds."""
        threshold = self._settings[VoteOptions].settle_threshold
        found = {each: self._at(each) for each in sorted({threshold, *THRESHOLDS})}
        return {
            "cheap": self._cheap.name,
            "escalate_to": self._main.name,
            "draw": self._draw,
            "shuffles": self._shuffles,
            "seed": self._settings.seed,
            "problems": len(self._cases),
            **found[threshold],
            "thresholds": list(found.values()),
            "notes": self._notes(threshold),
        }

    def _at(self, threshold: float) -> dict[str, Any]:
        policy, cases = SecondOpinion.over(self._kinds, threshold), self._cases
        means = [
            np.mean([_episode(policy, case, order, large) for order in case.orders.tolist()], axis=0)
            for case, large in zip(cases, self._large, strict=True)
        ]
        right, escalated, samples, cheap_tokens, large_tokens = np.array(means).T
        alone = np.array([large.right for large in self._large])
        return {
            "settle_threshold": threshold,
            "accuracy": float(right.mean()),
            "accuracy_interval": wilson(float(right.sum()), len(cases)),
            "escalated_share": float(escalated.mean()),
            "escalated_interval": wilson(float(escalated.sum()), len(cases)),
            "mean_cheap_samples": float(samples.mean()),
            "mean_cheap_tokens": float(cheap_tokens.mean()) or None,
            "mean_large_tokens": float(large_tokens.mean()) if any(large.tokens for large in self._large) else None,
            "versus_large": {
                "accuracy": float(alone.mean()),
                "difference": float((right - alone).mean()),
                "interval": interval(cases, right - alone),
            },
        }

    def _notes(self, threshold: float) -> list[str]:
        first, total = SecondOpinion.over(self._kinds, threshold).first_round, len(self._cheap.problems)
        counts = {
            f"are left out: they lack a gold answer, a kind of sample, or a partner in {self._main.name}.": total
            - len(self._cases),
            f"have fewer than the {first} samples that could confirm an answer, so they always escalate.": sum(
                case.size < first for case in self._cases
            ),
        }
        notes = [*self._cheap.notes(), *self._main.notes()]
        silent = [b.value is None for case in self._cases for b in case.ballots if b.kind in PROGRAMS]
        if len(self._kinds) > 1 and 2 * sum(silent) > len(silent):
            notes.append(
                "Most programs gave no answer, which escalates here. If the model replied in words instead, "
                "a live cascade counts those as chains: replay with --draw cot."
            )
        return notes + [f"{count:,} of {total:,} problems {what}" for what, count in counts.items() if count]


def _episode(policy: SecondOpinion, case: Case, order: Sequence[int], large: _Large) -> tuple[float, ...]:
    """One question, had the cheap samples come in this order. It escalates if the recording runs out."""
    poll = Poll(Prior(), {})
    while isinstance(step := policy.step(poll), More) and (drawn := len(poll.ballots)) < len(order):
        for place in order[drawn : drawn + step.count]:
            poll.add(case.ballots[place], policy.weigh(case.ballots[place]))
    right, cost = case.problem.is_right(policy.choose(poll)), (len(poll.ballots), poll.tokens)
    if not isinstance(step, More) and policy.is_sure(step.reason):
        return right, 0, *cost, 0
    return large.right + large.silent * right, 1, *cost, large.tokens


def _draw(pool: Pool, chosen: str | None) -> str:
    """As in a live cascade, chains and programs take turns where there are both."""
    held = list(dict.fromkeys(ballot.kind for problem in pool.problems for ballot in problem.ballots))
    mixes = [name for name, kinds in MIXES.items() if set(kinds) <= set(held)]
    if chosen and chosen not in (*mixes, *held):
        raise InputError(f"{pool.name} holds no {chosen!r} samples. {suggest(chosen, [*mixes, *held])}")
    return chosen or next(iter([*mixes, *held]), "cot")


def _partners(cheap: Pool, large: Pool) -> dict[str, Recorded]:
    """The large pool's problems by id. Ids that repeat, or that name different questions, would pair them wrongly."""
    for pool in (cheap, large):
        if len({problem.id for problem in pool.problems}) < len(pool.problems):
            raise InputError(f"{pool.name} has an id twice, and the pools are joined by id. Give each its own.")
    partners = {problem.id: problem for problem in large.problems if problem.gold is not None}
    for problem in cheap.problems:
        other = partners.get(problem.id)
        if other and problem.question and other.question and problem.question.split() != other.question.split():
            raise InputError(
                f"The id {problem.id!r} is one question in {cheap.name} and another in {large.name}. "
                "Record both on the same file."
            )
    return partners
