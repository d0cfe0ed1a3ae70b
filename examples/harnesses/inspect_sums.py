"""The sums as an Inspect task."""

from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import match
from inspect_ai.solver import generate


@task
def sums():
    problems = json_dataset("data/test.jsonl", FieldSpec(input="question", target="answer"))
    return Task(dataset=problems, solver=generate(), scorer=match(numeric=True))
