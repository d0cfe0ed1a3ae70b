"""`forethought probe`'s work: from a labelled file to chains, a fitted probe, and what it adds to a vote."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from forethought.budget import Budget
from forethought.calibration.probes import CONTESTED, Chains, ProbeFit, fit_probe
from forethought.config import resolve
from forethought.errors import InputError
from forethought.evaluation.batch import Batch
from forethought.evaluation.experiment import prepare as prepare_experiment
from forethought.evaluation.progress import Progress
from forethought.files import Location, Output, guarded
from forethought.model import Model, Sample
from forethought.policies import Ballot, Fixed
from forethought.policies.fitted import question_id
from forethought.policies.margin import Margin
from forethought.policies.scored import BestOfN, Weighted
from forethought.records import Branch
from forethought.replays.pools import Recorded
from forethought.replays.replay import prepare, replay, summarise
from forethought.report.statistics import auroc, mean_interval
from forethought.report.typed import Typed
from forethought.runtime import Runtime
from forethought.sampler import Sampler, together
from forethought.scorers.probe import LinearProbe, features_of, require_states, subject_of_probe
from forethought.store import Store
from forethought.strategies import check_settings
from forethought.strategies.draws.draw import Draw
from forethought.strategies.draws.plain import draws_for
from forethought.strategies.tally import votes_of
from forethought.strategies.vote import Vote
from forethought.tasks import Problem, Task

MOST_CHAINS = 12_000  # fitting holds a matrix with a row and a column for each
DEPTHS = (4 / 6, 5 / 6)  # of the layers that are read. Earlier and later ones add nothing to them

Data = dict[str, Any]


class ProbeReport(Typed):
    """Each problem is scored by a probe that was fitted without it."""

    problems: int
    chains: int
    auroc: dict[str, Data | None]  # within a question, of the probe and of the mean log-probability
    votes: list[Data]  # for several sizes: the plain vote's accuracy, and what log-probability and the probe add


@guarded()
def probe(
    task_or_file: Location,
    model: Location | Model | None = None,
    *,
    output: Location = "probe.json",
    from_vote: bool = False,
    max_total_tokens: int | None = None,
    **options: Any,
) -> ProbeReport:
    """Draw chains for a task's problems, fit a probe to them, and write it to `output`.

    With `from_vote` it needs no gold answers. Chains are stored, so the same call continues where it was stopped.
    """
    batch, labels = Batch.of(model, max_total_tokens=max_total_tokens, **options), not from_vote
    chosen = resolve({**batch.settings, "strategy": "vote"})
    check_settings(chosen)
    task = batch.load(task_or_file)
    if not os.fspath(output).lower().endswith(".json"):
        raise InputError(f"--verifier knows a probe by its name, so {output} must end in .json.")
    file, reporter = Output(output), batch.reporter
    with Runtime(chosen, batch.model, budget=Budget(max_total_tokens), store=Store) as runtime:
        require_states(info := runtime.model.info)
        experiment = prepare_experiment(task, batch.caps.problems, chosen, runtime.models)
        vote, problems = experiment.strategy, _usable(experiment.problems, labels=labels)
        if (
            not isinstance(vote, Vote)
            or len(vote.draws) > 1
            or draws_for(problems[0].question, vote.draws) is not vote.draws
        ):
            raise InputError("A probe is fitted to one prompt. Give one --draw, and plain for labels, JSON or tools.")
        vote.draws[0].require_states()
        count, layers = vote.policy.most, layers_of(info.layers)
        if count < (fewest := 2 if labels else 3) or count * len(problems) > MOST_CHAINS:
            raise InputError(
                f"This probe needs {fewest} or more different chains a problem, and {MOST_CHAINS:,} at most in all. "
                f"Here {len(problems):,} problems have {count} each. Change --limit, --branches or --temperature."
            )
        found: dict[str, Chains] = {}

        async def work(queue: Iterator[Problem]) -> None:
            for problem in queue:
                sampler = runtime.sampler()
                found[problem.id], _ = await chains_of(sampler, vote.draws[0], experiment.task, problem, count, layers)
                tokens = runtime.budget.spent.generated_tokens
                reporter.update(Progress(f"{task.name} chains", len(problems), len(found), 0, 0, 0, tokens, False))

        queue = iter(problems)
        try:
            runtime.loop.run(together(work(queue) for _ in range(2 * info.concurrency // count + 1)))
        finally:
            reporter.pause()
    fit = fit_probe([found[problem.id] for problem in problems], gold=labels)
    fitted = as_probe(fit, vote, problems)
    file.write(fitted.model_dump_json())
    about = {"model": info.name, "task": task.name, "labels": fitted.labels, "layers": layers, "penalty": fit.penalty}
    sizes = {"problems": len(problems), "chains": count * len(problems), "output": os.fspath(output)}
    figures = appraise([problem for problem in fit.held_out if problem.gold is not None], count)
    return ProbeReport.model_validate({"format_version": 1, **about, **sizes, **figures})


def as_probe(fit: ProbeFit, vote: Vote, problems: Sequence[Problem]) -> LinearProbe:
    draw = vote.draws[0]
    by_topic = draw.shots and draw.exemplars is None
    return LinearProbe(
        subject=subject_of_probe(draw.info, vote.wording),
        topics=tuple(sorted({problem.question.topic for problem in problems if by_topic})),
        labels="gold" if fit.gold else "vote",
        layers=layers_of(draw.info.layers),
        bias=fit.bias,
        weights=tuple(float(f"{weight:.6g}") for weight in fit.weights),
        fitted_on=tuple(question_id(problem.question.text) for problem in problems),
    )


def layers_of(depth: int) -> tuple[int, ...]:
    return tuple(sorted({max(round(share * depth), 1) for share in DEPTHS}))


def _usable(problems: Sequence[Problem], *, labels: bool) -> list[Problem]:
    """A repeated question has the same chains, which would be in two folds at once."""
    distinct = {
        problem.question.with_options: problem for problem in problems if problem.gold is not None or not labels
    }
    if len(distinct) < CONTESTED:
        which = "problems with a gold answer" if labels else "problems"
        advice = "Give more, or learn from the vote with --from-vote." if labels else "Give more."
        raise InputError(f"A probe needs at least {CONTESTED} {which}, and there are {len(distinct)}. {advice}")
    return list(distinct.values())


async def chains_of(
    sampler: Sampler, draw: Draw, task: Task, problem: Problem, count: int, layers: tuple[int, ...]
) -> tuple[Chains, list[Branch]]:
    """A problem's first chains, graded as in a run, with their features."""

    async def read(index: int, sample: Sample) -> tuple[Branch, Sample]:
        return await draw.read(sampler, problem.question, index, sample), sample

    prompt, sampling = draw.opening(problem.question)
    drawn = await sampler.branches(prompt, replace(sampling, layers=layers), range(count), read)
    # A chain that ended at its first token has no states, so it abstains.
    branches = [branch if sample.states else replace(branch, value=None) for branch, sample in drawn]
    votes, right = await votes_of(branches, draw.kind_of(problem.question)), []
    for vote in filter(None, dict.fromkeys(votes)):
        first = branches[votes.index(vote)]
        if (verdict := await task.score(problem, first.stated or first.value)) and verdict.correct:
            right.append(vote)
    ballots = (Ballot(v, b.kind, b.generated_tokens, b.mean_logprob) for b, v in zip(branches, votes, strict=True))
    recorded = Recorded(problem.id, "", problem.gold, tuple(ballots), right=tuple(right))
    features = [features_of(sample) for _, sample in drawn]
    return Chains(recorded, np.stack([np.resize(row, max(map(len, features))) for row in features])), branches


def within_auroc(problems: Sequence[Recorded], score: Callable[[Ballot], float | None]) -> Data | None:
    """The chance that a right chain scores above a wrong one of the same question, as a mean over the questions."""
    each = []
    for problem in problems:
        scored = [(s, problem.is_right(b.value)) for b in problem.ballots if b.value and (s := score(b)) is not None]
        if (value := auroc([s for s, _ in scored], [right for _, right in scored])) is not None:
            each.append(value)
    if not (bounds := mean_interval(each)):
        return None
    return {"value": float(np.mean(each)), "interval": (max(bounds[0], 0), min(bounds[1], 1)), "problems": len(each)}


class ByLogprob(Fixed):
    """A fixed vote with the weights that `margin` has for nothing, which a probe must beat to be of use."""

    def weigh(self, ballot: Ballot) -> float:
        return Margin(most=self.most).weigh(ballot)


def appraise(problems: Sequence[Recorded], most: int) -> Data:
    """How well scores rank a question's chains, and what they add to votes of several sizes, by replay."""
    cases = prepare(problems, [problems[0].ballots[0].kind]) if problems else []
    sizes = sorted({min(2**power, most) for power in range(1, most.bit_length() + 1)}) if cases else []
    votes = []
    for size in sizes:
        plain, free, weighted, best = (replay(cases, way(most=size)) for way in (Fixed, ByLogprob, Weighted, BestOfN))
        pairs = {"logprob": (free, plain), "weighted": (weighted, plain), "best-of-n": (best, plain)}
        pairs["over_logprob"] = weighted, free
        gains = {name: summarise(cases, *pair)["versus_vote"] for name, pair in pairs.items()}
        paired = {name: {key: gain[key] for key in ("difference", "interval")} for name, gain in gains.items()}
        votes.append({"branches": size, "accuracy": float(plain["correct"].mean()), **paired})
    ranks = {"probe": within_auroc(problems, lambda b: b.score), "logprob": within_auroc(problems, lambda b: b.logprob)}
    return {"auroc": ranks, "votes": votes}
