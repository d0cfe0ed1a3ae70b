"""Two agents for competition maths, scored by a judge: the MATH example of Cognify, ported from LangChain.

    MATH_DATA=data._json forethought optimize examples/math_workflow.py --models HuggingFaceTB/SmolLM2-360M-Instruct

The data is examples/math/data._json of github.com/GenseeAI/cognify: a JSON array of `problem` and `solution`.
"""

import json
import os
import random
from pathlib import Path

import forethought

flow = forethought.Workflow("math")

model = flow.step(
    "model",
    "{problem}",
    instruction="Model this problem, and do not solve it yet. Name each quantity and write the equations between them.",
    temperature=0,
    max_tokens=300,
)
solve = flow.step(
    "solve",
    "{problem}\n\nA model of the problem:\n{equations}",
    instruction='Solve the model, then finish with "The answer is" and your final answer.',
    answers=True,
    temperature=0,
    max_tokens=300,
)


@flow.main
def math(problem):
    equations = model(problem=problem)
    return solve(problem=problem, equations=equations)


@flow.data
def load():
    rows = json.loads(Path(os.environ.get("MATH_DATA", "data._json")).read_bytes())
    random.Random(42).shuffle(rows)
    return rows[:30], None, rows[30:]


flow.judge(reference="solution")
flow.search(reasoning=["chain"], demonstrations=[2], strategies=["pal", {"strategy": "adaptive", "max_branches": 8}])
