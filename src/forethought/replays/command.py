"""`forethought.replay`: policies on recorded samples, from Python."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, overload

from pydantic import Field

from forethought.config import resolve
from forethought.errors import InputError
from forethought.files import Location, Output, guarded, several
from forethought.policies.dials import expand
from forethought.policies.exits import Steady
from forethought.replays.comparison import Comparison, Data
from forethought.replays.escalation import CascadeReplay, replay_cascade
from forethought.replays.pools import read_pool
from forethought.report.typed import Bounds, Paired, Typed
from forethought.strategies.draws.early_exit import ExitOptions
from forethought.strategies.registry import refuse_unused
from forethought.strategies.vote import policy_settings, vote_policy
from forethought.tasks import AnswerSpec
from forethought.usercode import supervised

MOST = 40  # samples a problem
MOST_SHUFFLES = 1000


class VersusVote(Paired):
    """Against the plain vote of all the samples that a policy may draw."""

    accuracy: float
    mean_branches: float | None
    times_fewer_tokens: float | None


class PolicyScore(Typed):
    """One policy at one setting of its dial. Means are for a problem."""

    policy: str
    name: str  # as tables and legends show it
    problems: int
    failed: int
    accuracy: float
    accuracy_interval: Bounds | None
    mean_branches: float | None
    mean_tokens: float | None
    mean_rounds: float | None
    mean_sequential_tokens: float | None
    versus_vote: VersusVote
    versus_first: Paired | None = None
    dial: float | str | None = None


class Replay(PolicyScore):
    """The first policy's figures, and every policy's in `policies`."""

    policies: list[PolicyScore] = Field(repr=False)
    frontiers: dict[str, list[PolicyScore]] = Field(default={}, repr=False)  # with a plot
    stop_reasons: dict[str, float]
    status: str | None
    pools: list[dict[str, Any]] = Field(repr=False)
    notes: list[str]


@overload
def replay(pools: Location | Sequence[Location], *, escalate_to: Location, **options: Any) -> CascadeReplay: ...
@overload
def replay(pools: Location | Sequence[Location], *, escalate_to: None = None, **options: Any) -> Replay: ...
@guarded()
def replay(
    pools: Location | Sequence[Location],
    *,
    policy: Any = None,
    label: str | Sequence[str] = (),
    max_branches: int | None = None,
    shuffles: int = 20,
    plot: Location | None = None,
    escalate_to: Location | None = None,
    output: Location | None = None,
    kind: str | None = None,
    key: Any = None,
    tolerance: float | None = None,
    grader: Any = None,
    store: Location | None = None,
    **settings: Any,
) -> Replay | CascadeReplay:
    """Score one policy or several on pool files or stored runs. Settings are named as the command's flags are.

    A policy is a name, `FILE.py:name:k=4` or a function. `k=2,3,4` scores it at each of those values.
    With `escalate_to`, a large model's pool, it scores a cascade, whose calibration is written to `output`.
    """
    if not (sources := several(pools)):
        raise InputError("There is nothing to replay. Give a pool file, or a stored run's id.")
    if not 0 <= shuffles <= MOST_SHUFFLES:
        raise InputError(f"shuffles cannot be {shuffles}. Give 1 to {MOST_SHUFFLES:,}, or 0 for the stored order.")
    spec = AnswerSpec(kind=kind, key=key, tolerance=tolerance, grader=grader)
    reader = partial(read_pool, store=Path(store) if store else None, spec=spec)
    if escalate_to:
        if policy or label or max_branches or plot or len(sources) > 1:
            raise InputError("escalate_to goes with one pool, and no policy, label, max_branches or plot. Drop those.")
        written = Output(output) if output else None
        return replay_cascade(reader(sources[0]), reader(escalate_to), resolve(settings), shuffles, written)
    if output:
        raise InputError("output is for a cascade's calibration. Give escalate_to, or drop output.")
    if max_branches is None:
        max_branches = max(MOST, settings.get("branches") or 0, settings.get("min_branches") or 0)
    values = {**settings, "max_branches": max_branches}
    variants = [resolve({**values, "policy": spec}) for spec in expand(policy)] or [resolve(values)]
    used = {name for each in variants for name in policy_settings(each, vote_policy(each))}
    refuse_unused(variants[0], used | {"exit_patience"} | ({"seed"} if shuffles else set()), "replay")
    picture = None
    if plot:
        from forethought.report.tradeoff import PlotFile

        picture = PlotFile(os.fspath(plot))
    patience = variants[0][ExitOptions].exit_patience
    read = [reader(source, exit_rule=Steady(patience=patience) if patience else None) for source in sources]

    def compare() -> Data:
        trial = Comparison(read, variants, shuffles, several(label))
        return trial.scores() | ({"frontiers": trial.frontiers(), "plot": str(plot)} if plot else {})

    scores = supervised(compare)
    if picture:
        picture.write(_drawn(scores, picture.form))
    return Replay(**scores | spec.config)


def _drawn(scores: Data, form: str) -> bytes:
    from forethought.report.tradeoff import draw_tradeoff

    pools, frontiers = scores["pools"], scores["frontiers"].items()
    title = f"{pools[0]['name'][:50] if len(pools) == 1 else f'{len(pools)} pools'}: {scores['problems']:,} problems"
    curves = {name: [point | {"versus": point["versus_vote"]} for point in points] for name, points in frontiers}
    return draw_tradeoff(curves, title, form, f"vote of all {scores['versus_vote']['mean_branches']:.3g}")
