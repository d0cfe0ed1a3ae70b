"""A two-step workflow on sums, and a model that adds well only after it has seen worked examples."""

import re
from pathlib import Path

from forethought.model import Sample
from tests.support import ScriptedModel

SOURCE = """
import forethought

flow = forethought.Workflow("sums")
restate = flow.step("restate", "Restate: {problem}", optional=True)
add = flow.step("add", "{problem} {restated}", instruction="Add them.", answers=True)
flow.exact("total")
flow.search(strategies=[], reasoning=[], demonstrations=[2])


@flow.main
def run(problem):
    return add(problem=problem, restated=restate(problem=problem))


@flow.data
def load():
    rows = [{"problem": f"What is {n} + 1?", "total": n + 1} for n in range(100, 172)]
    return rows[:8], rows[8:32], rows[32:]
"""
TRAIN, VALIDATION, TEST = range(100, 108), range(108, 132), range(132, 172)


def workflow_file(*replacements, name="flow.py"):
    source = SOURCE
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    Path(name).write_text(source)
    return Path(name)


def number(text):
    return int(re.search(r"What is (\d+)", text)[1])


def reply(messages):
    """`messages` are the texts of a conversation."""
    n = number(messages[-1])
    if messages[-1].startswith("Restate"):
        return "In other words, one more than it. " * 5
    return f"The answer is {n + 1 if len(messages) > 1 or n % 2 else 0}."


def model(**info):
    """A word takes a tenth of a second."""

    def script(request):
        text = reply([message.content for message in request.prompt.messages])
        words = len(text.split())
        return Sample(text, "stop", scripted.count(request.prompt), words, seconds=words / 10)

    scripted = ScriptedModel(script, **info)
    return scripted


def asked(scripted):
    """The number in each request's question, in order."""
    return [number(request.prompt.messages[-1].content) for request in scripted.requests]
