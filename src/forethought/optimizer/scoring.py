"""Evaluators: the exact grader, a user's function, or a model as the judge."""

import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from forethought.answers import Kind, Verdict
from forethought.errors import InputError
from forethought.optimizer.examples import OUTPUT, Example
from forethought.optimizer.judge import TOP_MARK, MarkingJudge
from forethought.records import Question
from forethought.scorers import Candidate, NoScore
from forethought.settings import Settings
from forethought.tasks import Task
from forethought.usercode import wrong_result
from forethought.workflows.definition import Exact, Judge, Workflow, as_text, parameters
from forethought.workflows.execution import OpenSampler, WorkflowResult
from forethought.workflows.steps import runners_of, settings_of
from forethought.workflows.strategy import answer_in
from forethought.workflows.unedited.execution import execution_of


class Assessment(NamedTuple):
    score: float | None  # `None` is a failure to score
    feedback: str = ""  # for the model that rewrites instructions


@dataclass(frozen=True, slots=True)
class Evaluator:
    name: str
    score: Callable[[Example, WorkflowResult, OpenSampler], Awaitable[Assessment]]
    top: float | None = None  # the best score, where that is known
    judge: MarkingJudge | None = None
    reference: str | None = None  # the field that the judge marks against
    identity: tuple[object, ...] = ()  # what decides its scores, beside its name and the workflow's code


def evaluator_of(workflow: Workflow, base: Settings, kind: Kind) -> Evaluator:
    match workflow.scorer:
        case None:
            raise InputError(
                f"Workflow {workflow.name} has no evaluator. Call .exact() or .judge(), or use @....evaluator."
            )
        case Exact(gold):
            return _exact(gold, kind)
        case Judge(reference, settings, rubric):
            own = settings_of(base, {"temperature": 0.0, "stop": (), "stop_regex": None, **settings})
            return _judged(MarkingJudge(own, rubric), reference)
        case function:
            return _function(function, workflow, base)


def of_task(task: Task) -> Evaluator:
    async def score(example: Example, outcome: WorkflowResult, _: OpenSampler) -> Assessment:
        problem = example.fields["problem"]
        return _graded(await task.score(problem, await stated(outcome, problem.question.kind)), outcome, problem.gold)

    return Evaluator("exact grader", score, 1)


async def stated(outcome: WorkflowResult, kind: Kind) -> str | None:
    """The output's answer with its unit, so that 40 cm is not 40 m."""
    winner = (await answer_in(outcome, kind)).winner
    return (winner.stated or winner.value) if winner else None


def _exact(field: str, kind: Kind) -> Evaluator:
    async def score(example: Example, outcome: WorkflowResult, _: OpenSampler) -> Assessment:
        gold = str(example.fields[field])
        return _graded(await kind.grade(await stated(outcome, kind), gold), outcome, gold)

    return Evaluator("exact grader", score, 1)


def _graded(verdict: Verdict | None, outcome: WorkflowResult, gold: str) -> Assessment:
    """An output that is the gold text itself is right, even if no short answer can be read from it."""
    if outcome.text.split() == gold.split():
        return Assessment(1.0)
    score = None if verdict is None or verdict.timed_out else float(verdict.correct)
    return Assessment(score, f"The right answer is: {gold}")


def _function(function: Callable[..., Any], workflow: Workflow, base: Settings) -> Evaluator:
    """The steps that it calls run as they were written, so that every version is marked alike."""
    named, runners = parameters(function), runners_of(workflow, workflow.original, base)

    async def score(example: Example, outcome: WorkflowResult, open_sampler: OpenSampler) -> Assessment:
        arguments = {name: example.fields[name] for name in named if name in example.fields}
        arguments |= _output_for(named, arguments, outcome.output)
        result = await execution_of(workflow, runners, base, open_sampler).call(
            "The evaluator", partial(function, **arguments)
        )
        if isinstance(result, Mapping) and "score" in result:
            result = result["score"], result.get("feedback")
        given, feedback = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        with suppress(TypeError, ValueError):
            if given is None or (not isinstance(given, str) and 0 <= float(given) < math.inf):
                return Assessment(None if given is None else float(given), str(feedback or ""))
        raise wrong_result("The evaluator", function, result, "a number from 0 up, or None if it cannot")

    return Evaluator(getattr(function, "__name__", "function"), score)


def _output_for(named: Mapping[str, bool], filled: Mapping[str, Any], output: Any) -> dict[str, Any]:
    """It goes to `output`. Without that, a dictionary's keys go to their parameters, or all to the one left."""
    if OUTPUT in named:
        return {OUTPUT: output}
    left = [name for name, needed in named.items() if needed and name not in filled]
    if isinstance(output, Mapping) and all(name in output for name in left):
        return {name: output[name] for name in left}
    if len(left) != 1:
        raise InputError(
            f"The evaluator takes {' and '.join(left)}, which neither the example nor the output has. "
            f"Call its parameter for the workflow's result {OUTPUT!r}, and the others after the example's fields."
        )
    return {left[0]: output}


def _judged(judge: MarkingJudge, field: str | None) -> Evaluator:
    async def score(example: Example, outcome: WorkflowResult, open_sampler: OpenSampler) -> Assessment:
        reference = str(example.fields[field]) if field else None
        candidate = Candidate(Question(as_text(example.inputs)), outcome.text, reference=reference)
        feedback = [judge.rubric and f"The rubric: {judge.rubric}", reference and f"The reference: {reference}"]
        try:
            mark = round(TOP_MARK * await judge.score(open_sampler(judge.settings, "judge"), candidate), 6)
        except NoScore:
            return Assessment(None)
        return Assessment(mark, "\n".join(filter(None, feedback)))

    return Evaluator(judge.name, score, TOP_MARK, judge, field, ("expected mark", judge.rubric))
