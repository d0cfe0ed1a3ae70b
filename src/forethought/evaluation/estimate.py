"""What experiments would newly spend, worked out without calling the model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean

from forethought.errors import InputError
from forethought.evaluation.experiment import Experiment
from forethought.model import Model, Prompt, Usage
from forethought.records import Question
from forethought.runtime import Runtime
from forethought.sampler import NotStored, Sampler
from forethought.store import Store, StoredRun
from forethought.strategies.vote import Vote

ASSUMED_LENGTH, ASSUMED_THINKING_LENGTH = 300, 8000  # tokens a sample
ASSUMED_SPEED = 40  # tokens a second: in all on this machine, and for each sample at once on a server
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


@dataclass(slots=True)
class _Need:
    """Samples that are neither stored nor counted yet."""

    keys: set[str] = field(default_factory=set)
    usage: Usage = field(default_factory=Usage)

    def add(self, keys: Collection[str], prompt_tokens: int, length: float, *, prompt_each: bool = False) -> None:
        if new := set(keys) - self.keys:
            self.keys |= new
            self.usage += Usage(prompt_tokens * (len(new) if prompt_each else 1), round(len(new) * length))


async def estimate(experiments: Sequence[Experiment], runtime: Runtime, store: Store) -> Estimate:
    """Samples that several of the experiments share are counted once."""
    model = runtime.model
    history = [run for run in store.runs() if run.identity == model.info.identity]
    expected, most, basis, stored = _Need(), _Need(), [], 0
    for experiment in experiments:
        _vote(experiment)  # refused even if it looks stored, since other strategies may ask other models
        sampler = runtime.sampler(seed=experiment.seed, stored_only=True, asks_server=False)
        questions = [problem.question for problem in experiment.problems]
        unsolved = [question for question in questions if not await _is_stored(experiment, question, sampler)]
        stored += len(questions) - len(unsolved)
        if unsolved:
            length, branches, reasons = _habits(experiment, model, store, history)
            basis += reasons
            for question in unsolved:
                _add(experiment, question, sampler, expected, most, length, branches)
    speed, reason = _speed(model, history, len(expected.keys))
    prices = experiments[0].spec.prices

    def cost(need: _Need) -> Cost:
        usage, money = need.usage, prices.of(need.usage) if prices else None
        return Cost(len(need.keys), usage.prompt_tokens, usage.generated_tokens, usage.generated_tokens / speed, money)

    basis = [*basis, reason, UNCOUNTED] if most.keys else ["No new sample is needed."]
    problems = sum(len(experiment.problems) for experiment in experiments)
    return Estimate(problems, stored, cost(expected), cost(most), tuple(dict.fromkeys(basis)))


def _vote(experiment: Experiment) -> Vote:
    if not isinstance(experiment.strategy, Vote):
        raise InputError(
            f"Only votes and single branches can be estimated, and {experiment.strategy.name} is neither. "
            "Run it with a small --limit, or under --max-total-tokens."
        )
    return experiment.strategy


async def _is_stored(experiment: Experiment, question: Question, sampler: Sampler) -> bool:
    try:
        await experiment.strategy(sampler.child(), question)
    except (NotStored, InputError):
        return False
    return True


def _add(
    experiment: Experiment,
    question: Question,
    sampler: Sampler,
    expected: _Need,
    most: _Need,
    length: float,
    branches: float,
) -> None:
    vote, model = _vote(experiment), sampler.model
    for turn, draw in enumerate(vote.draws):
        prompt, limit = draw.prompt(question), draw.sampling.max_tokens
        likely, possible = (len(range(turn, n, len(vote.draws))) for n in (round(branches), vote.policy.most))
        missing = sampler.missing(prompt, draw.sampling, range(possible))
        expected.add(
            [key for index, key in missing.items() if index < likely], _length(model, prompt), min(length, limit)
        )
        most.add(missing.values(), model.count(prompt), limit, prompt_each=not model.info.caches_prompts)


def _length(model: Model, prompt: Prompt) -> int:
    """A prompt's likely tokens. What a server's backend counts is only an upper bound."""
    return len(model.render(prompt)) // 4 if model.info.identity.get("backend") == "http" else model.count(prompt)


def _habits(
    experiment: Experiment, model: Model, store: Store, history: Sequence[StoredRun]
) -> tuple[float, float, list[str]]:
    """Tokens a sample and branches a problem, from the most similar run of this model, and the reasons for both."""
    vote = _vote(experiment)
    spec, policy, drawn = experiment.spec, vote.policy, {draw.name for draw in vote.draws}
    length: float = ASSUMED_THINKING_LENGTH if model.info.thinks else ASSUMED_LENGTH
    length = min(length, vote.draws[0].sampling.max_tokens)
    branches: float = (policy.least + policy.most) / 2 if policy.varies else policy.most
    why_length = f"Sample length is assumed to be {length:,} tokens. Run with a small limit first to measure it."
    why_branches = f"Branches a problem are assumed to be {branches:g}, midway between the fewest and the most."
    for run in sorted(history, key=lambda run: (run.task != spec.task, run.strategy != spec.strategy, -run.done)):
        answers = [result.answer for result in islice(store.results(run.id), CONSULTED) if result.answer]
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
