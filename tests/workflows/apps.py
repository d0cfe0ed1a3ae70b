"""Programs that call a model themselves, and a server that answers them."""

import json
import re
from pathlib import Path

from forethought import optimize
from tests.backends.faulty_server import FaultyServer

HEAD = """
import asyncio, json, time
from concurrent.futures import ThreadPoolExecutor
from openai import AsyncOpenAI, OpenAI

client, waiting = (kind(base_url=URL, api_key="the-programs-own") for kind in (OpenAI, AsyncOpenAI))

def ask(system, user, **more):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    return client.chat.completions.create(model="large", messages=messages, temperature=0, **more).choices[0].message
"""
TWO_STEPS = """
def restate(question):
    return ask("Restate the problem.", question).content

def answer(question):
    restated = restate(question)
    total = ask('Add the numbers. Reply as {"total": N}.', f"Problem: {question}\\nRestated: {restated}",
                response_format={"type": "json_object"})
    return json.loads(total.content)["total"]
"""
CHAIN = """
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
llm = ChatOpenAI(model="large", base_url=URL, api_key="k", temperature=0)
first = ChatPromptTemplate.from_messages([("system", "Restate it."), ("human", "{q}")]) | llm | StrOutputParser()
second = ChatPromptTemplate.from_template("Add up: {q}") | llm
"""


def reply(body, index):
    """It gets an even sum right only if it has seen an example, or is told to carry."""
    texts = [str(message.get("content")) for message in body["messages"]]
    if "<instruction>" in texts[-1]:
        return ["<instruction>Add with care, and carry.</instruction>"]
    n = int(re.findall(r"What is (\d+)", " ".join(texts))[-1])
    if texts[0].startswith("Restate"):
        return [f"One more than {n}."]
    helped = "carry" in " ".join(texts) or any(message["role"] == "assistant" for message in body["messages"])
    total = n + 1 if helped or n % 2 else 0
    return [json.dumps({"total": total}) if body.get("response_format") else f"The answer is {total}."]


def serve(script=reply):
    Path("data.csv").write_text("question,answer\n" + "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(100, 112)))
    return FaultyServer(script=script)


def write(server, body):
    Path("app.py").write_text(f"URL = {server.url!r}{HEAD}{body}")


def search(server, body, **options):
    write(server, body)
    return optimize("app.py:answer", **{"data": "data.csv", "trials": 1, "limit": 1} | options)
