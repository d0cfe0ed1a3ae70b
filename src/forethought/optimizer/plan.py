"""All that is settled, and refused if it is wrong, before a model is opened."""

import inspect
import math
import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from forethought.answers import Maths
from forethought.endpoints import DEPLOYMENT, public_url
from forethought.errors import InputError, suggest
from forethought.optimizer.examples import Splits, from_file, from_loader, from_task, truth_field
from forethought.optimizer.scoring import Evaluator, evaluator_of, of_task
from forethought.optimizer.space import STRATEGIES, strategy_option
from forethought.settings import ModelOptions, Settings, Trait, layered, named
from forethought.tasks import AnswerSpec, load_task
from forethought.tasks.benchmarks import find_benchmark
from forethought.usercode import is_plugin, load_object, source_id
from forethought.workflows.definition import Exact, Judge, ModelChoice, Workflow, as_text, needed_inputs
from forethought.workflows.loading import SHIPPED, Loaded, load_source
from forethought.workflows.saved import SavedProgram, portable, read_code, split_function, step_settings
from forethought.workflows.unedited.program import Program

Location = str | os.PathLike[str]
Data = Location | Callable[[], Any] | None  # a benchmark, a file, or a loader
OwnEvaluator = Callable[..., Any] | Exact | Judge | None


@dataclass(frozen=True, slots=True)
class Preset:
    trials: int
    examples: int  # the most that are used of train, and of validation
    strategies: Sequence[ModelChoice] = STRATEGIES


PRESETS = {
    "light": Preset(20, 64),
    "medium": Preset(60, 128),
    "heavy": Preset(160, 256, (*STRATEGIES, "pot", {"strategy": "vote", "branches": 16}, "tree")),
}


def preset_of(name: str) -> Preset:
    if str(name).lower() not in PRESETS:
        raise InputError(f"Unknown preset {name!r}. {suggest(str(name), PRESETS)}")
    return PRESETS[name.lower()]


def check_numbers(counts: Mapping[str, Any], amounts: Mapping[str, Any]) -> None:
    for name, value in counts.items():
        if value is not None and (type(value) is not int or value < 1):
            raise InputError(f"{name} cannot be {value!r}: it should be a whole number of at least 1.")
    for name, value in amounts.items():
        if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise InputError(f"{name} cannot be {value!r}: it should be a number above 0.")


def check_settings(base: Settings) -> None:
    """A point could not hold these, so it would not do what was measured."""
    for name, value in base.chosen.items():
        if name in named(Trait.PER_STEP):
            raise InputError(f"{name} belongs to a step. Give it in .step(), or as a choice in .search().")
        if name not in ("store", "sandbox", "trust_workflow") and not portable(name, value):
            raise InputError(f"A saved workflow cannot hold {name} {value!r}. Optimise without it.")


def check_deployments(models: Sequence[Settings]) -> None:
    """Azure chooses the model by the address alone, so two names at one would be the same model."""
    named_at: dict[str, str] = {}
    for one in models:
        url = one[ModelOptions].base_url or ""
        if DEPLOYMENT.search(url) and (first := named_at.setdefault(url, one.model)) != one.model:
            own = DEPLOYMENT.sub("/openai/deployments/ITS_DEPLOYMENT", public_url(url))
            raise InputError(
                f"Azure would answer for {one.model} with the deployment of {first}. "
                f"Give {one.model} an entry in --config, with base_url: {own}"
            )


def load(workflow: Workflow | Location | Callable[..., Any]) -> Loaded:
    if isinstance(workflow, str | os.PathLike):
        return load_source(os.fspath(workflow))
    if not isinstance(workflow, Workflow):
        if not inspect.isfunction(inspect.unwrap(workflow)):
            raise InputError(f"Cannot optimise a {type(workflow).__name__}. Give a function, a Workflow or a file.")
        workflow = Program(SavedProgram(function=workflow.__name__), workflow)
    path = Path(inspect.getfile(inspect.unwrap(workflow.entry))).resolve()
    if SHIPPED.get(workflow.name) is workflow or path.suffix != ".py" or not path.is_file():
        return Loaded(workflow, workflow.original)
    return Loaded(workflow, workflow.original, path, read_code(path))


@dataclass(frozen=True, slots=True)
class Scoring:
    """What the command says of how outputs are scored, which goes before what the workflow's file says."""

    evaluator: str | Callable[..., Any] | None = None
    judge: Mapping[str, Any] | None = None  # its settings
    rubric: str | None = None
    answers: Mapping[str, Any] = field(default_factory=dict)  # the arguments of an `AnswerSpec`

    def scorer(self, own: OwnEvaluator) -> OwnEvaluator:
        """`None` if it says nothing."""
        named = self.evaluator.lower() if isinstance(self.evaluator, str) else self.evaluator
        if named == "judge" or self.judge or self.rubric:
            if named not in (None, "judge"):
                raise InputError(
                    "judge and rubric are for a judge, but another evaluator is named. Drop one or the other."
                )
            own = own if isinstance(own, Judge) else Judge("reference", {})
            return Judge(
                own.reference, layered(own.settings, step_settings(self.judge or {})), self.rubric or own.rubric
            )
        if named == "exact":
            return own if isinstance(own, Exact) else Exact("gold")
        return None if self.evaluator is None else _function(self.evaluator, "evaluator", "exact, judge")


def examples_for(
    workflow: Workflow, seed: int, data: Data, files: Mapping[str, Any], scoring: Scoring
) -> tuple[Splits, Callable[[Settings], Evaluator]]:
    """The workflow's own examples and evaluator, but for what `data` and `scoring` name. `files` go to `load_task`.

    The evaluator is made from the settings, since those of an unedited program are known only once it has been run.
    """
    if isinstance(workflow, Program) and not data:
        raise InputError(f"{workflow.name} needs examples. Give --data a file with the columns question and answer.")
    flow, chosen, answers = copy(workflow), scoring.scorer(workflow.scorer), AnswerSpec(**scoring.answers)
    flow.scorer, name, task = chosen or workflow.scorer, None, None
    if callable(data) or (data and split_function(os.fspath(data))[0].lower().endswith(".py")):
        flow.loader = _function(data, "loader", "a file of problems")
    elif data:
        name = os.fspath(data)
    if name and len(needed_inputs(flow)) == 1 and (find_benchmark(name) or isinstance(chosen, Exact | None)):
        flow.scorer, benchmark = None if isinstance(chosen, Exact) else chosen, find_benchmark(name)
        trains = benchmark is not None and "train" in benchmark.splits
        task = load_task(name, **files, **scoring.answers).shuffled(seed)
        training = load_task(name, split="train", **files, **scoring.answers).shuffled(seed) if trains else None
        splits = from_task(flow, task, training, seed)
    else:
        flow.scorer = flow.scorer or (Exact("gold") if data else None)
        splits = _own_examples(flow, name, files, seed, may_lack_reference=bool(scoring.rubric))
    if answers.config and not isinstance(flow.scorer, Exact | None):
        raise InputError(f"{', '.join(answers.config)} is for the exact grader, and the evaluator is another. Drop it.")
    code = source_id(scoring.evaluator) if callable(chosen) and isinstance(scoring.evaluator, str) else None

    def evaluator(base: Settings) -> Evaluator:
        kind = answers.graded(answers.answer_kind() or Maths()) if not task else Maths()
        made = of_task(task) if task and not flow.scorer else evaluator_of(flow, base, kind)
        return replace(made, identity=(*made.identity, *filter(None, [answers.config, code])))

    return splits, evaluator


def _own_examples(
    flow: Workflow, path: str | None, files: Mapping[str, Any], seed: int, may_lack_reference: bool
) -> Splits:
    columns = {
        needed_inputs(flow)[0]: files.get("question_column"),
        truth_field(flow) or "gold": files.get("answer_column"),
    }
    try:
        return from_file(flow, path, columns, seed) if path else from_loader(flow, seed)
    except InputError:
        if not (may_lack_reference and isinstance(flow.scorer, Judge) and flow.scorer.reference):
            raise
    flow.scorer = replace(flow.scorer, reference=None)
    return _own_examples(flow, path, files, seed, may_lack_reference=False)


def _function(source: Any, what: str, others: str) -> Callable[..., Any]:
    if not callable(source) and not is_plugin(os.fspath(source)):
        raise InputError(f"There is no {what} called {source!r}. Give {others}, or a function as FILE.py:name.")
    found: object = source if callable(source) else load_object(os.fspath(source), what)
    if not callable(found):
        raise InputError(f"The {what} {source} is not a function. Name one as FILE.py:name.")
    return found


def control(workflow: Workflow, strategy: str, base: Settings) -> Workflow:
    """A plain strategy on the main model, in the shape of the workflow."""
    names, plain = needed_inputs(workflow), Workflow("control")
    step = plain.step("solve", "{question}", **strategy_option(strategy, base))

    @plain.main
    async def solve(**inputs: Any) -> Any:
        return await step(question=as_text({name: inputs[name] for name in names}))

    return plain
