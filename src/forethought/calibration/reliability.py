"""`forethought reliability`'s work: from recorded samples to a calibration, and how well it holds on other problems."""

import os
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from pydantic import Field

from forethought.calibration import learners
from forethought.config import resolve
from forethought.errors import InputError
from forethought.files import Location, Output, guarded
from forethought.policies import Allocator, More, Policy, Poll
from forethought.policies.allocation import SignalOptions, heuristic_for, load_allocator, was_fitted_on
from forethought.policies.calibrated import CalibrationOptions, VoteCalibration, of_vote
from forethought.policies.catalogue import VoteOptions
from forethought.policies.guarantee import FEWEST, certify, require_enough
from forethought.policies.predictors import Logistic
from forethought.replays.pools import Pool, read_pool
from forethought.replays.replay import Case, prepare
from forethought.report.figures import GREY, look_of, plot_bars, save, styled
from forethought.report.statistics import auroc, wilson
from forethought.report.tradeoff import PlotFile
from forethought.report.typed import Typed
from forethought.sampler import digest
from forethought.settings import Settings
from forethought.store import Store
from forethought.strategies.draws.draw import MIXES
from forethought.strategies.vote import VOTES, vote_policy, voting

SHUFFLES = 8
BINS = 10

Data = dict[str, Any]


class Voted(NamedTuple):
    """One vote that gave an answer."""

    problem: int
    first: bool  # it is the first order of its problem's samples. Only those are independent of each other
    features: dict[str, float]
    agreement: float
    right: bool


class CalibrationQuality(Typed):
    """Of a figure that is read as the chance of being right, on held-out problems."""

    ece: float
    brier: float
    auroc: float | None
    bins: list[Data] = Field(repr=False)


class ErrorGuarantee(Typed):
    threshold: float  # the least probability at which an answer is given
    coverage: float  # the share of held-out problems that are answered


class Reliability(Typed):
    problems: int
    accuracy: float
    probability: CalibrationQuality
    agreement: CalibrationQuality
    guarantee: ErrorGuarantee | None  # with an `error_rate`
    notes: list[str]


@guarded()
def reliability(
    pool: Location, *, output: Location | None = None, plot: Location | None = None, **settings: Any
) -> Reliability:
    """Fit `Answer.probability` on a pool or a stored run, and measure it on held-out problems.

    `settings` say how the votes are held. Without any, they are held as in the run. `output` takes the calibration.
    """
    chosen = resolve(settings)
    recorded = read_pool(os.fspath(pool), chosen.store)
    file, picture = Output(output) if output else None, PlotFile(os.fspath(plot)) if plot else None
    if not chosen.given.keys() & {"strategy", "allocator", *VoteOptions.names() - {"draw"}}:
        chosen = _as_recorded(recorded, chosen)
    calibration, report = calibrate_votes(recorded, chosen)
    if file:
        file.write(calibration.model_dump_json())
    if picture:
        picture.write(draw_reliability(report, picture.form))
    return Reliability.model_validate(
        report | {"output": output and os.fspath(output), "plot": plot and os.fspath(plot)}
    )


def _as_recorded(pool: Pool, settings: Settings) -> Settings:
    """With the pool's own way of voting. Only a stored run tells its policy; a file, whether the count was fixed."""
    if pool.runs:
        with Store(settings.store, create=False) as store:
            own = store.find(pool.runs[0]).settings
        names = ["policy", "settle_threshold", "question_tokens", "allocator", "allocate_only"]
        names += ["min_branches", "max_branches", "default_branches"] * bool(pool.adaptive)
        names += ["draw"] * (own.get("draw") in MIXES and "draw" not in settings.given)
        settings = settings.changed(**{name: own[name] for name in names if own.get(name)})
    if pool.adaptive:
        return settings
    kinds = _kinds(pool, settings)
    size = max((sum(ballot.kind in kinds for ballot in p.ballots) for p in pool.problems), default=0)
    return settings.changed(branches=size or 1)


def calibrate_votes(pool: Pool, settings: Settings) -> tuple[VoteCalibration, Data]:
    """Half of the problems fit it, and the others test it. For the error, the halves then also change places."""
    options, kinds = settings[CalibrationOptions], _kinds(pool, settings)
    spec = settings[SignalOptions].allocator
    allocator: Allocator = load_allocator(spec) if spec else heuristic_for(settings)
    verifier = (pool.verifier_id or "") if pool.scored else None
    policy = vote_policy(settings, allocator, verifier).for_draws(kinds)
    unseen = [p for p in pool.problems if not p.failed and not was_fitted_on(allocator, p.question or p.id)]
    # A repeated question is one piece of evidence. The order is a shuffle, so that the two halves are alike.
    unseen = sorted({p.question or p.id: p for p in unseen}.values(), key=lambda p: digest(settings.seed, p.id))
    shuffles = 0 if pool.adaptive else SHUFFLES
    cases = prepare(unseen, kinds, allocator if policy.adapts else None, shuffles, settings.seed)
    cases = [case for case in cases if pool.adaptive or case.size >= policy.most]
    votes = [vote for number, case in enumerate(cases) for vote in _votes(policy, case, number, pool.name)]
    halves = [[vote for vote in votes if vote.problem % 2 == half] for half in (0, 1)]
    tuning, held_out = ([vote for vote in half if vote.first] for half in halves)
    if options.error_rate and cases:
        require_enough(len(held_out), options.error_rate, options.error_confidence)
    if len(tuning) + len(held_out) < FEWEST or not (tuning and held_out):
        raise InputError(
            f"A calibration needs at least {FEWEST} answered problems that have a gold answer and {policy.most} "
            f"{'+'.join(kinds)} samples, and {pool.name} has {len(tuning) + len(held_out)}. "
            "Record more with `forethought eval`, or calibrate a smaller vote with --branches or --max-branches."
        )
    (curve, usual), swapped = (_fit(half, shuffles or 1) for half in halves)
    calibration = VoteCalibration(
        subject=pool.subject,
        voting=voting(policy, kinds, allocator),
        verifier=verifier,
        chance=curve,
        usual=usual,
        tuning=tuple((curve(usual | vote.features), vote.right) for vote in tuning),
        held_out=tuple((curve(usual | vote.features), vote.right) for vote in held_out),
    )
    fits = swapped, (curve, usual)
    chances = [fit(means | vote.features) for vote in votes for fit, means in [fits[vote.problem % 2]]]
    left_out = len(pool.problems) - len(cases)
    notes = [f"{left_out:,} problems are left out: they repeat, or lack a gold answer or enough samples."] * bool(
        left_out
    )
    report = {
        "format_version": 1,
        "pool": pool.name,
        "voting": calibration.voting,
        "problems": len(cases),
        "accuracy": sum(vote.right for vote in votes) / len(cases) / (shuffles or 1),
        "probability": _quality(chances, votes, shuffles or 1),
        "agreement": _quality([vote.agreement for vote in votes], votes, shuffles or 1),
        "guarantee": None,
        "notes": [*pool.notes(), *notes],
    }
    if options.error_rate:
        passed = certify(calibration.tuning, calibration.held_out, options.error_rate, options.error_confidence)
        report["guarantee"] = {
            "error_rate": options.error_rate,
            "confidence": options.error_confidence,
            "threshold": passed.threshold,
            "held_out": len(cases) // 2,
            "answered": passed.answered,
            "wrong": passed.wrong,
            "coverage": passed.answered / (len(cases) // 2),
        }
    return calibration, report


def _kinds(pool: Pool, settings: Settings) -> Sequence[str]:
    held = list(dict.fromkeys(ballot.kind for problem in pool.problems for ballot in problem.ballots)) or ["cot"]
    strategy = settings.given.get("strategy")
    name = settings[VoteOptions].draw or (strategy if strategy not in (None, *VOTES) else held[0])
    return MIXES.get(name, [name])


def _votes(policy: Policy, case: Case, number: int, source: str) -> list[Voted]:
    """Unlike a replay, it never stops short at the end of the samples: a live vote would have gone on."""
    votes = []
    for turn, order in enumerate(case.orders.tolist()):
        poll = Poll(case.prior, case.problem.prefill.signals, case.problem.question, policy.most)
        while isinstance(step := policy.step(poll), More):
            if len(places := order[len(poll.ballots) :][: step.count]) < step.count:
                raise InputError(
                    f"{source} stopped drawing sooner than these settings would. Give the policy's settings that the "
                    "run had, or record every sample with --strategy vote."
                )
            for ballot in (case.ballots[place] for place in places):
                poll.add(step.cut.on(ballot) if step.cut else ballot, policy.weigh(ballot))
        if (winner := policy.choose(poll)) in poll.votes:
            share = poll.votes[winner or ""] / len(poll.ballots)
            votes.append(Voted(number, not turn, of_vote(poll, winner), share, case.problem.is_right(winner)))
    return votes


def _fit(votes: Sequence[Voted], shuffles: int) -> tuple[Logistic, dict[str, float]]:
    """A logistic curve over the features that most votes have, and their means."""
    counts = Counter(name for vote in votes for name in vote.features)
    known = {name: [vote.features[name] for vote in votes if name in vote.features] for name in counts}
    usual = {name: fmean(own) for name, own in known.items() if len(own) > len(votes) / 2 and min(own) < max(own)}
    columns = np.array([[vote.features.get(name, mean) for name, mean in usual.items()] for vote in votes])
    # The orders of one problem's samples are little more evidence than one, so the penalty grows with them.
    curve = learners.logistic(columns, list(usual), np.array([vote.right for vote in votes], float), shuffles)
    return curve, {name: usual[name] for name in curve.weights}


def _quality(chances: Sequence[float], votes: Sequence[Voted], shuffles: int) -> Data:
    """The expected calibration error is over bins of equal width. A bin's interval counts problems, not orders."""
    said, right = np.array(chances), np.array([vote.right for vote in votes])
    places, bins = np.minimum(said * BINS, BINS - 1).astype(int), list[Data]()
    for place in np.unique(places):
        own = places == place
        count, accuracy = max(round(own.sum() / shuffles), 1), float(right[own].mean())
        figures = {"mean": float(said[own].mean()), "accuracy": accuracy, "share": float(own.mean())}
        bins.append(figures | {"interval": wilson(accuracy * count, count)})
    return {
        "ece": sum(each["share"] * abs(each["mean"] - each["accuracy"]) for each in bins),
        "brier": float(((said - right) ** 2).mean()),
        "auroc": auroc(chances, right.tolist()),
        "bins": bins,
    }


def draw_reliability(report: Data, form: str) -> bytes:
    with styled():
        figure = Figure(figsize=(7, 3.7), layout="constrained")
        panels = {"probability": "Probability", "agreement": "Share of branches that agree"}
        for number, (axes, name) in enumerate(zip(figure.subplots(1, 2, sharey=True), panels, strict=True)):
            bins, look = report[name]["bins"], look_of(number)
            means = [each["mean"] for each in bins]
            axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
            axes.bar(means, [each["share"] for each in bins], 0.04, color=GREY, alpha=0.3, label="Share of the answers")
            plot_bars(axes, means, [(each["accuracy"], each["interval"]) for each in bins], look)
            axes.set(
                xlabel=panels[name],
                xlim=(0, 1.03),
                ylim=(0, 1.03),
                title=f"Calibration error {report[name]['ece']:.3f}",
            )
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.axes[0].set_ylabel("Answers that are right")
        figure.axes[0].legend(loc="upper left")
        figure.suptitle(f"{report['pool'][:50]}: {report['problems']:,} problems, each held out", parse_math=False)
        return save(figure, form)
