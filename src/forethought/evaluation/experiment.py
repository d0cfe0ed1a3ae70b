"""One strategy on one task: all that is settled before a token is spent."""

import hashlib
import json
import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from typing import Any

from forethought import extras
from forethought.backends import Models
from forethought.budget import prices_of
from forethought.config import resolve
from forethought.endpoints import public_url
from forethought.errors import InputError
from forethought.model import Prompt
from forethought.policies.allocation import SignalOptions, allocator_id, load_allocator, refuse_seen
from forethought.policies.catalogue import VoteOptions
from forethought.records import Exemplar
from forethought.sampler import changed
from forethought.sandbox import sandbox_identity
from forethought.scorers.options import refuse_probed
from forethought.settings import PromptOptions, Settings, StrategyOptions, Trait, named
from forethought.store import RunSpec
from forethought.strategies import Strategy, build_strategy, check_settings, strategy_class
from forethought.strategies.draws.draw import sampling_for
from forethought.strategies.registry import honoured, without_unused
from forethought.tasks import Problem, Task, load_exemplars, posed_as
from forethought.tasks.benchmarks import find_benchmark
from forethought.usercode import is_plugin, source_id

LIBRARIES = ("torch", "transformers", "tokenizers", "vllm", "openai", "datasets", "math-verify", "sympy")


@dataclass(frozen=True, slots=True)
class Experiment:
    task: Task
    problems: Sequence[Problem]  # the first `limit` of the task's
    strategy: Strategy
    seed: int
    key: str  # the same for two commands if, and only if, one may continue the other's run
    spec: RunSpec


def on_task(settings: Settings, task: Task) -> Settings:
    """A benchmark of puzzles sets the `task` itself."""
    return settings.changed(task=task.kind) if task.kind and not settings[StrategyOptions].task else settings


def task_and_settings(load: Callable[[Sequence[Settings]], Task], values: Mapping[str, Any]) -> tuple[Task, Settings]:
    task = load([resolve(values)])  # which looks the strategy up first, so that a mistyped name waits for no download
    settings = on_task(resolve(values, any_strategy=bool(task.kind)), task)
    check_settings(settings)
    return task, settings


def prepare(task: Task, limit: int | None, settings: Settings, models: Models) -> Experiment:
    model = models.main
    task = posed_as(task, settings).shuffled(settings.seed)
    settings = without_unused(settings.changed(task=task.kind))
    exemplars = _exemplars(task, settings)
    strategy = build_strategy(settings, model.info, exemplars)
    if strategy.evaluator and not (find_benchmark(task.name) or task.answers.says_how_to_grade):
        raise InputError(
            f"Workflow {strategy.name} has its own evaluator ({strategy.evaluator}), but eval scores against gold "
            "answers. Use `forethought optimize --trials 1` for the evaluator's score, or say how to grade: "
            "--grader FILE.py:f, or --tolerance 0 for the usual way."
        )
    # Settings that would fail every problem alike are refused here, at the first.
    openings = [(model.render(prompt), changed(how)) for prompt, how in strategy.openings(task.problems[0].question)]
    problems = [problem if strategy.answers else replace(problem, gold=None) for problem in task.problems[:limit]]
    graded = [problem.question.text for problem in problems if problem.gold is not None]
    refuse_seen(strategy.allocator, graded)
    for each in (settings, *strategy.other_models):
        refuse_probed(each, graded)
    spec = RunSpec(
        task=task.name,
        strategy=strategy.label,
        model=model.info.name,
        planned=len(problems),
        task_size=len(task.problems),
        settings=_config(settings, strategy, exemplars) | {"model": model.info.name} | task.answers.config,
        identity=dict(model.info.identity),
        versions=_versions(),
        prices=prices_of(settings),
    )
    # Files count by their content and not by their names, and a sandbox by the one that was found.
    telling = settings.without({*named(Trait.INCIDENTAL), "strategy", "exemplars", "sandbox"})
    identity = [
        [task.name, strategy.label, strategy.config, strategy.identity(telling), settings.seed, openings],
        [_model_and_code(each, models) for each in (settings, *strategy.other_models)],
        [changed(exemplar) for exemplar in exemplars or ()],
        spec.settings["sandbox_id"],
        *filter(None, [task.answers.config]),
    ]
    digest = hashlib.blake2b(json.dumps(identity, sort_keys=True).encode(), digest_size=16)
    for problem in task.problems:
        digest.update(ascii((problem.id, problem.question.with_options, problem.gold)).encode())
        digest.update("".join(each.digest for each in problem.question.attachments).encode())
        if problem.question.sent or problem.question.kind.whole_reply:  # its messages and tools are its own
            digest.update(ascii(changed(problem.question.sent or problem.question.kind.constrain(Prompt(())))).encode())
    return Experiment(task, problems, strategy, settings.seed, digest.hexdigest(), spec)


def _model_and_code(settings: Settings, models: Models) -> list[object]:
    """The model that the settings name, and the user's own code that they run beside it."""
    info, signals, policy = models(settings).info, settings[SignalOptions], settings[VoteOptions].policy
    code = [*signals.signal, *(spec for spec in (policy, settings[StrategyOptions].task) if spec and is_plugin(spec))]
    allocator = signals.allocator and allocator_id(load_allocator(signals.allocator))
    return [dict(info.identity), changed(sampling_for(settings, info)), [*map(source_id, code)], allocator]


def _exemplars(task: Task, settings: Settings) -> Sequence[Exemplar] | None:
    """The user's, or else a sample of the training split, which has solutions in words but no programs."""
    wording = settings[PromptOptions]
    if wording.exemplars:
        return load_exemplars(wording.exemplars)
    if wording.num_fewshot and strategy_class(settings).takes_worded_exemplars(settings):
        return task.exemplars(wording.num_fewshot, settings.seed)
    return None


def _config(settings: Settings, strategy: Strategy, exemplars: Sequence[Exemplar] | None) -> dict[str, Any]:
    """The settings as they took effect, without anything that may hold a secret."""
    config = {name: value for name, value in settings.to_dict().items() if name not in ("store", "api_key_env")}
    config["base_url"] = config["base_url"] and public_url(config["base_url"]).partition("?")[0]
    config["sandbox_id"] = sandbox_identity(config["sandbox"]) if "sandbox" in honoured(settings) else None
    if config["num_fewshot"] is None and (exemplars or strategy.takes_worded_exemplars(settings)):
        config["num_fewshot"] = len(exemplars or ())
    return config | {"strategy": strategy.name, **strategy.config}


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "forethought": extras.version()}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
