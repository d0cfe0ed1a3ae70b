"""The two programs as they would be written with the OpenAI SDK. Forethought optimises them as they are."""

import os

from openai import OpenAI
from scoring import MAX_TOKENS

client = OpenAI(base_url=os.environ["VERSUS_URL"], api_key="unused")


def ask(task, system, user):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    reply = client.chat.completions.create(model="plain", messages=messages, temperature=0, max_tokens=MAX_TOKENS[task])
    return reply.choices[0].message.content


def banking77(question):
    labels = os.environ["VERSUS_LABELS"]
    return ask("banking77", f"Classify the bank customer's message by intent. Reply with one of: {labels}", question)


def svamp(question):
    equations = ask("svamp", "Write the equations that model the problem, without solving them.", question)
    system = 'Solve the problem, given its equations. End with "The answer is" and a number.'
    return ask("svamp", system, f"{question}\n\nEquations:\n{equations}")
