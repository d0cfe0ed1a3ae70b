"""Two LangChain agents for competition maths, after Cognify's MATH example. Nothing here knows of Forethought.

    export OPENAI_API_KEY=... MATH_DATA=data._json
    forethought optimize math_langchain.py:solve --data math_langchain.py:load --judge gpt-4o-mini --models gpt-4o-mini

The data is examples/math/data._json of github.com/GenseeAI/cognify: a JSON array of `problem` and `solution`.
"""

import json
import os
import random
from pathlib import Path

from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI

MODELLER = "Turn the problem into equations. Name each quantity, and do not solve them yet."
SOLVER = 'Solve the equations. End with "The answer is" and the result.'


def agent(role, request):
    prompt = ChatPromptTemplate.from_messages([("system", role), ("human", request)])
    return prompt | ChatOpenAI(model="gpt-4o", temperature=0, max_tokens=300)


def solve(problem):
    equations = agent(MODELLER, "{problem}").invoke({"problem": problem}).content
    solver = agent(SOLVER, "{problem}\n\nEquations:\n{equations}")
    solution = solver.invoke({"problem": problem, "equations": equations}).content
    return {"answer": solution}


def load():
    rows = json.loads(Path(os.environ.get("MATH_DATA", "data._json")).read_bytes())
    random.Random(42).shuffle(rows)
    return rows[:30], None, rows[30:]
