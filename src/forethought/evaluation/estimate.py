"""What experiments would newly spend, worked out without calling the model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from statistics import fmean

from forethought.budget import Bill
from forethought.errors import InputError
from forethought.evaluation.experiment import Experiment
from forethought.model import Model, Prompt, Usage
from forethought.records import Answer, Question
from forethought.runtime import Runtime
from forethought.sampler import NotStored, Sampler
from forethought.store import Store, StoredRun
from forethought.strategies.rungs import CheckedRung, Climbing
from forethought.strategies.vote import Vote

ASSUMED_LENGTH, ASSUMED_THINKING_LENGTH = 300, 8000  # tokens a sample
ASSUMED_SPEED = 40  # tokens a second: in all on this machine, and for each sample at once on a server
ASSUMED_SHARES = (1, 0.4, 0.05)  # of the problems, that reach each rung
CONSULTED = 200  # results of an earlier run
UNCOUNTED = "Further calls (content signals, forced answers, repairs, verifiers, later steps, retries) are not counted."


@dataclass(frozen=True, slots=True)
class Cost:
    samples: int
    prompt_tokens: int
    generated_tokens: int
    seconds: float
    money: float | None


@dataclass(frozen=True, slots=True)
class Estimate:
    problems: int
    stored_problems: int  # those that need no new sample
    expected: Cost
    most: Cost  # if every problem drew all its branches, and each ran to its token limit
    basis: tuple[str, ...]  # what the figures rest on


@dataclass(frozen=True, slots=True)
class _Stage:
    """A vote, or one rung of a strategy that has several, and what it is expected to draw for a problem."""

    vote: Vote
    sampler: Sampler
    length: float
    branches: int
    share: float = 1  # of the problems, that it is asked


@dataclass(slots=True)
class _Need:
    """Samples that are neither stored nor counted yet."""

    keys: set[str] = field(default_factory=set)
    samples: float = 0
    bill: Bill = field(default_factory=Bill)

    def add(self, sampler: Sampler, keys: Collection[str], prompt: int, length: float, share: float = 1) -> None:
        """`prompt` is paid for once, and `length` by each sample."""
        new = len(set(keys) - self.keys)
        self.keys.update(keys)
        self.samples += share * new
        self.bill.add(sampler.span.account, Usage(round(share * prompt * bool(new)), round(share * new * length)))


async def estimate(experiments: Sequence[Experiment], runtime: Runtime, store: Store) -> Estimate:
    """Samples that several of the experiments share are counted once."""
    model = runtime.model
    history = [run for run in store.runs() if run.identity == model.info.identity]
    expected, most, basis, stored = _Need(), _Need(), [], 0
    for experiment in experiments:
        sampler = runtime.sampler(seed=experiment.seed, stored_only=True, asks_server=False)
        stages, reasons = _stages(experiment, sampler, store, history)
        questions = [problem.question for problem in experiment.problems]
        unsolved = [question for question in questions if not await _is_stored(experiment, question, sampler)]
        stored += len(questions) - len(unsolved)
        if unsolved:
            basis += reasons
        for question, stage in product(unsolved, stages):
            _add(stage, question, expected, most)
    speed, reason = _speed(model, history, len(expected.keys))

    def cost(need: _Need) -> Cost:
        usage, money = need.bill.usage, need.bill.money if need.bill or not experiments[0].spec.prices else 0.0
        seconds = usage.generated_tokens / speed
        return Cost(round(need.samples), usage.prompt_tokens, usage.generated_tokens, seconds, money)

    basis = [*basis, reason, UNCOUNTED] if most.keys else ["No new sample is needed."]
    problems = sum(len(experiment.problems) for experiment in experiments)
    return Estimate(problems, stored, cost(expected), cost(most), tuple(dict.fromkeys(basis)))


def _stages(
    experiment: Experiment, sampler: Sampler, store: Store, history: Sequence[StoredRun]
) -> tuple[list[_Stage], list[str]]:
    strategy = experiment.strategy
    if isinstance(strategy, Vote):
        length, branches, reasons = _habits(experiment, strategy, store, history)
        return [_Stage(strategy, sampler, length, round(branches))], reasons
    if isinstance(strategy, Climbing):
        return _rungs(experiment, strategy, sampler, store, history)
    raise InputError(
        f"Only votes, single branches and cascades can be estimated, and {strategy.name} is none of them. "
        "Run it with a small --limit, or under --max-total-tokens."
    )


async def _is_stored(experiment: Experiment, question: Question, sampler: Sampler) -> bool:
    try:
        await experiment.strategy(sampler.child(), question)
    except (NotStored, InputError):
        return False
    return True


def _add(stage: _Stage, question: Question, expected: _Need, most: _Need) -> None:
    vote, sampler, model = stage.vote, stage.sampler, stage.sampler.model
    for turn, draw in enumerate(vote.draws):
        prompt, limit = draw.prompt(question), draw.sampling.max_tokens
        likely, possible = (len(range(turn, n, len(vote.draws))) for n in (stage.branches, vote.policy.most))
        missing = sampler.missing(prompt, draw.sampling, range(possible))
        first = [key for index, key in missing.items() if index < likely]
        expected.add(sampler, first, _length(model, prompt), min(stage.length, limit), stage.share)
        payments = 1 if model.info.caches_prompts else len(set(missing.values()) - most.keys)
        most.add(sampler, missing.values(), payments * model.count(prompt), limit)


def _length(model: Model, prompt: Prompt) -> int:
    """A prompt's likely tokens. What a server's backend counts is only an upper bound."""
    return len(model.render(prompt)) // 4 if model.info.identity.get("backend") == "http" else model.count(prompt)


def _assumed(vote: Vote) -> tuple[float, float]:
    """Tokens a sample and branches a problem, where no run has shown them."""
    draw, policy = vote.draws[0], vote.policy
    length = min(ASSUMED_THINKING_LENGTH if draw.info.thinks else ASSUMED_LENGTH, draw.sampling.max_tokens)
    return length, (policy.least + policy.most) / 2 if policy.varies else policy.most


def _answers(store: Store, run: StoredRun) -> list[Answer]:
    return [result.answer for result in islice(store.results(run.id), CONSULTED) if result.answer]


def _rungs(
    experiment: Experiment, strategy: Climbing, sampler: Sampler, store: Store, history: Sequence[StoredRun]
) -> tuple[list[_Stage], list[str]]:
    """Each rung as it was in a run with the same models and threshold. Attempts that failed say nothing of it."""
    spec, stages, reasons = experiment.spec, [], []
    alike = [run for run in history if run.strategy == spec.strategy]
    alike = [run for run in alike if run.settings.get("cheap_model") == spec.settings.get("cheap_model")]
    run = min(alike, key=lambda run: (run.task != spec.task, -run.done), default=None)
    climbs = [answer.trace["rungs"] for answer in _answers(store, run)] if run else []
    climbs = [climb for climb in climbs if not any(each["error"] for each in climb)]
    for place, rung in enumerate(strategy.rungs):
        own = sampler.child(rung.model)
        (length, branches), share = _assumed(vote := rung.vote_on(own.info)), ASSUMED_SHARES[place]
        branches, source = vote.first_round if isinstance(rung, CheckedRung) else branches, "is assumed to get"
        if run and (tried := [climb[place] for climb in climbs if climb[place:] and climb[place]["answers"]]):
            drawn = sum(len(each["answers"]) for each in tried)
            length, branches = sum(each["usage"]["generated_tokens"] for each in tried) / drawn, drawn / len(tried)
            share, source = len(tried) / len(climbs), f"got, in run {run.id},"
        stages.append(_Stage(vote, own, length, round(branches), share * branches / round(branches)))
        reasons.append(f"The {rung.name} rung {source} {share:.0%} of the problems, at {length:,.0f} tokens a sample.")
    return stages, reasons if climbs else [*reasons, "Run with a small limit first to measure these."]


def _habits(
    experiment: Experiment, vote: Vote, store: Store, history: Sequence[StoredRun]
) -> tuple[float, float, list[str]]:
    """Tokens a sample and branches a problem, from the most similar run of this model, and the reasons for both."""
    spec, policy, drawn = experiment.spec, vote.policy, {draw.name for draw in vote.draws}
    length, branches = _assumed(vote)
    why_length = f"Sample length is assumed to be {length:,} tokens. Run with a small limit first to measure it."
    why_branches = f"Branches a problem are assumed to be {branches:g}, midway between the fewest and the most."
    for run in sorted(history, key=lambda run: (run.task != spec.task, run.strategy != spec.strategy, -run.done)):
        answers = _answers(store, run)
        if lengths := [b.generated_tokens for answer in answers for b in answer.branches if b.kind in drawn]:
            length, source = fmean(lengths), f"run {run.id} on {run.task}"
            why_length = f"Sample length is {length:,.0f} tokens, the mean of {len(lengths):,} stored in {source}."
            if run.strategy == spec.strategy:
                branches = fmean(answer.num_branches for answer in answers)
                why_branches = f"Branches a problem are {branches:.1f}, the mean over {len(answers):,} in {source}."
            break
    return length, branches, [why_length, why_branches] if policy.varies else [why_length]


def _speed(model: Model, history: Sequence[StoredRun], samples: int) -> tuple[float, str]:
    """Generated tokens a second, and the reason for it."""
    if timed := [run for run in history if run.spent.generated_tokens and run.seconds]:
        run = max(timed, key=lambda run: run.spent.generated_tokens)
        speed = run.spent.generated_tokens / run.seconds
        return speed, f"Speed is {speed:,.0f} tokens a second, as in run {run.id}."
    at_once = min(model.info.concurrency, samples or 1) if model.info.identity.get("backend") == "http" else 1
    assumed = ASSUMED_SPEED * at_once
    return assumed, f"Speed is assumed to be {assumed:,} tokens a second, which may be off by a factor of ten or more."
