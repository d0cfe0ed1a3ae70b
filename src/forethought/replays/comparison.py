"""`forethought replay`'s work: settings and pools to the policies' scores, and to their frontiers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain, pairwise
from statistics import median
from typing import Any

from forethought.errors import InputError, suggest
from forethought.policies import Allocator, Fixed, Policy
from forethought.policies.allocation import SignalOptions, heuristic_for, load_allocator, was_fitted_on
from forethought.policies.catalogue import VoteOptions
from forethought.policies.dials import families
from forethought.policies.features import load_signals
from forethought.policies.fitted import Fitted
from forethought.policies.scored import SCORED, Scored
from forethought.replays.pools import Pool, worst_status
from forethought.replays.replay import Case, Replayed, interval, prepare, replay, summarise
from forethought.settings import Settings
from forethought.strategies.draws.draw import MIXES
from forethought.strategies.vote import vote_policy
from forethought.usercode import reads, split_options, with_options

USUAL = ("margin", "beta", "esc")  # the rivals of a policy that is given alone

Data = dict[str, Any]


class Comparison:
    """Policies on the same shuffles of the same problems. `variants` are settings that differ only in the policy."""

    def __init__(
        self, pools: Sequence[Pool], variants: Sequence[Settings], shuffles: int, labels: Sequence[str] = ()
    ) -> None:
        settings = variants[0]
        self._allocator: Allocator = heuristic_for(settings)
        if spec := settings[SignalOptions].allocator:
            self._allocator = load_allocator(spec)
        self._pools, self._settings, self._shuffles = pools, settings, shuffles
        # A run with a verifier replays as it ran.
        self._verifier = pools[0].verifier_id if all(pool.verifier_id and pool.scored for pool in pools) else None
        self._kinds = _kinds(pools, settings[VoteOptions].draw, vote_policy(settings, self._allocator))
        given = [(each[VoteOptions].policy, self._policy(each)) for each in variants]
        self._given = {spec or policy.name: policy for spec, policy in given}
        self.policy = given[0][1]
        self._families = families(self._given)
        if labels and len(labels) != len(self._families):
            raise InputError(f"Give one label for each policy, in their order: {', '.join(self._families)}.")
        self._labels = dict(zip(self._families, labels or self._families, strict=True))
        self._replayed: dict[str, Replayed] = {}
        prepared = [self._prepare(pool) for pool in pools]
        fewest = min(self.policy.most, 2, max((case.size for case in chain(*prepared)), default=1))
        self._parts = [
            cases if pool.adaptive else _voted(cases, fewest, self.policy.most)
            for pool, cases in zip(pools, prepared, strict=True)
        ]
        self._cases, self._usable = list(chain(*self._parts)), sum(map(len, prepared))
        if not any(case.size for case in self._cases):
            raise InputError(f"No problem can be replayed. {' '.join(self.notes())} Give another pool.")

    def _policy(self, settings: Settings) -> Policy:
        return vote_policy(settings, self._allocator, self._verifier).for_draws(self._kinds)

    def _prepare(self, pool: Pool) -> list[Case]:
        if isinstance(self._allocator, Fitted):
            self._allocator.check(str(self._settings[SignalOptions].allocator), pool.subject)
        own = load_signals(self._settings[SignalOptions].signal)
        unseen = [p.with_signals(own) for p in pool.problems if not was_fitted_on(self._allocator, p.question or p.id)]
        for spec, policy in self._given.items():
            if policy.reads_certainty and not any(b.certainty for problem in pool.problems for b in problem.ballots):
                raise InputError(f"{pool.name} has no token confidences, which {spec} needs. Choose another.")
            if isinstance(policy, SCORED) and not pool.scored:
                raise InputError(
                    f"{pool.name} has no verifier's scores, which {spec} needs. Record it with --verifier."
                )
        if self.policy.tokens and not any(b.tokens for problem in pool.problems for b in problem.ballots):
            raise InputError(f"{pool.name} has no token counts, which a budget needs. Drop question_tokens.")
        allocator = self._allocator if any(policy.adapts for policy in self._given.values()) else None
        return prepare(unseen, self._kinds, allocator, self._shuffles, self._settings.seed)

    def notes(self) -> list[str]:
        problems, cases, most = [p for pool in self._pools for p in pool.problems], self._cases, self.policy.most
        seen = sum(was_fitted_on(self._allocator, problem.question or problem.id) for problem in problems)
        unusable, sampled = len(problems) - self._usable - seen, [case for case in cases if case.size]
        counts = {
            "are left out, since the allocator was fitted on them.": seen,
            f"are left out: they have no gold answer, or no {' or no '.join(self._kinds)} sample.": unusable,
            "are left out: they have far fewer samples than the others, too few to vote.": self._usable - len(cases),
            f"have fewer than {most} samples, and stop at those that they have.": sum(c.size < most for c in sampled),
            "have no token counts.": sum(not any(ballot.tokens for ballot in case.ballots) for case in sampled),
        }
        if any(reads(getattr(policy, "own", None), "text") for policy in self._given.values()):
            textless = sum(not any(ballot.text for ballot in case.ballots) for case in sampled)
            counts["were recorded without their branches' text, so your policy reads an empty one."] = textless
        notes = [note for pool in self._pools for note in pool.notes()]
        return notes + [f"{count:,} of {len(problems):,} problems {what}" for what, count in counts.items() if count]

    def scores(self) -> Data:
        policy = self.policy
        found, vote = self._replay(policy), self._replay(Fixed(most=policy.most))
        policies = [
            self._point(spec, self._given[spec], family, setting)
            for family, specs in self._families.items()
            for spec, setting in specs.items()
        ]
        episodes, edges = found.stop_reasons.total(), pairwise(accumulate(map(len, self._parts), initial=0))
        pools = [
            {"name": pool.name, "status": pool.status, "planned": pool.planned}
            | summarise(own, *(replace(each, figures=each.figures[start:end]) for each in (found, vote)))
            for pool, own, (start, end) in zip(self._pools, self._parts, edges, strict=True)
            if own
        ]
        return {
            **policies[0],
            "draw": "+".join(self._kinds),
            "max_branches": policy.most,
            "shuffles": self._shuffles,
            "seed": self._settings.seed,
            "policies": policies,
            "stop_reasons": {reason: count / episodes for reason, count in found.stop_reasons.most_common()},
            "status": worst_status(self._pools),
            "pools": pools,
            "notes": self.notes(),
        }

    def frontiers(self) -> dict[str, list[Data]]:
        """Each policy over the range of its dial, beside fixed votes and, if only one was given, the usual ones."""
        most, curves = self.policy.most, {}
        for family, specs in self._families.items():
            first = next(iter(specs))
            points = [self._point(spec, self._given[spec], family, setting) for spec, setting in specs.items()]
            if len(specs) == 1 and (dial := self._given[first].dial):
                value = self._given[first].option(dial[0])
                given = self._point(first, self._given[first], family, "" if value is None else f"{dial[0]}={value}")
                others = [point for point in self._turned(self._settings, first, family) if point["dial"] != value]
                points = sorted([given | {"chosen": True}, *others], key=lambda point: point["mean_branches"])
            curves[self._labels[family]] = points
        usual = [*USUAL, *([Scored.name] if all(pool.scored for pool in self._pools) else [])]
        for name in usual if len(self._families) == 1 else ():
            if name not in self._families:
                curves[name] = self._turned(Settings(max_branches=most), name, name)
        counts = sorted({min(count, most) for count in (1, 3, *(2**power for power in range(2, 13)))})
        return curves | {
            Fixed.name: [self._point(Fixed.name, Fixed(most=n), Fixed.name, f"branches={n}") for n in counts]
        }

    def _turned(self, settings: Settings, spec: str, family: str) -> list[Data]:
        option, values = self._policy(settings.changed(policy=spec)).dial or ("", ())
        specs = {f"{option}={value}": with_options(spec, {option: value}) for value in values}
        return [self._point(s, self._policy(settings.changed(policy=s)), family, at) for at, s in specs.items()]

    def _point(self, spec: str, policy: Policy, family: str, setting: str) -> Data:
        found, first = self._replay(policy), self._replay(self.policy)
        gain, turned = found["correct"] - first["correct"], list(split_options(f":{setting}")[1].values())
        paired = {"difference": float(gain.mean()), "interval": interval(self._cases, gain)}
        return {
            "policy": spec,
            "name": f"{self._labels.get(family, family)} {setting}".strip(),
            "setting": setting,
            "dial": turned[0] if len(turned) == 1 else None,
            **summarise(self._cases, found, self._replay(Fixed(most=self.policy.most))),
            "versus_first": None if found is first else paired,
        }

    def _replay(self, policy: Policy) -> Replayed:
        if (key := repr(policy)) not in self._replayed:
            self._replayed[key] = replay(self._cases, policy)
        return self._replayed[key]


def _voted(cases: Sequence[Case], fewest: int, most: int) -> list[Case]:
    """Leave out the problems that have at most half of the usual number of samples, or fewer than `fewest`.

    A policy and the full vote cannot differ much on those, so they would hide what the policy loses on the others.
    """
    sizes = [min(case.size, most) for case in cases if case.size > 1]
    usual = median(size for size in sizes for _ in range(size)) if sizes else 0  # by samples, not by problems
    return [case for case in cases if case.problem.failed or case.size >= max(usual // 2 + 1, fewest)]


def _kinds(pools: Sequence[Pool], draw: str | None, policy: Policy) -> Sequence[str]:
    held = list(dict.fromkeys(b.kind for pool in pools for problem in pool.problems for b in problem.ballots))
    if draw and draw not in (*held, *MIXES):
        raise InputError(f"No pool holds {draw!r} samples. {suggest(draw, held or MIXES)}")
    name = draw or (policy.draw if policy.draw in (*held, *MIXES) or not held else held[0])
    return MIXES.get(name, [name])
