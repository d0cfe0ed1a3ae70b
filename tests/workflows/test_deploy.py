"""A deployed program behaves, for its caller, as the program does."""

import asyncio
import gc
import importlib
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from forethought import InputError, deploy, optimize
from tests.backends.faulty_server import refusal
from tests.workflows import apps
from tests.workflows.apps import CHAIN, search

pytestmark = pytest.mark.usefixtures("no_picture")


def deployed(server, body, **settings):
    return deploy(search(server, body).frontier[0]["path"], **settings)


def test_an_async_program_is_deployed_as_an_async_function_that_raises_its_own_errors(server):
    body = "async def answer(question):\n    ask('Add.', question)\n    return 1 / int(question[8])"
    tuned = deployed(server, body)
    assert asyncio.run(tuned("What is 2 + 1?")) == 0.5
    with pytest.raises(ZeroDivisionError):
        asyncio.run(tuned("What is 0 + 1?"))


def test_a_function_that_has_not_been_optimised_is_told_what_to_do():
    with pytest.raises(InputError, match="Run `forethought optimize` on it"):
        deploy("app.py:answer")


FALLING_BACK = """
import openai
def answer(question):
    try:
        return ask("Add.", question).content
    except openai.APIError as error:
        messages = [{"role": "system", "content": "Add."}, {"role": "user", "content": question}]
        client.with_options(max_retries=0).chat.completions.create(model="small", messages=messages)
        return type(error).__name__ + (error.code or "")
"""


def test_a_program_handles_its_models_failures_as_it_always_has(server, caplog):
    tuned = deployed(server, FALLING_BACK, retries=0)
    for status, error in {400: "BadRequest", 401: "Authentication", 429: "RateLimit", 503: "InternalServer"}.items():
        server.before = lambda body, status=status: refusal(status, "No") if body["model"] == "large" else None
        server.bodies.clear()
        assert tuned("What is 3 + 1?") == f"{error}Error"
        assert status == 400 or [body["model"] for body in server.bodies] == ["large", "small"]
    for code in ("context_length_exceeded", "content_filter"):
        server.before = lambda body, code=code: refusal(400, "No", code=code) if body["model"] == "large" else None
        assert tuned("What is 3 + 1?") == f"BadRequestError{code}"
    server.before = lambda _: None
    assert tuned("What is 3 + 1?") == "The answer is 4."
    assert "no longer matches" not in caplog.text
    server.before = lambda body: "stall" if body["model"] == "large" else None
    assert deploy("answer-frontier/point-0.yaml", retries=0, timeout=0.5)("What is 3 + 1?") == "APIConnectionError"


@pytest.mark.parametrize("imported_first", [True, False])
def test_its_classes_are_the_callers(server, imported_first):
    body = "class Sum(str): ...\ndef answer(question):\n    return Sum(ask('Add.', question).content)"
    folder = Path.cwd() / "mine"
    point = search(server, body).frontier[0]["path"]
    folder.symlink_to(Path.cwd())  # a path of the caller's own, and not the one that the search added
    sys.path.insert(0, str(folder))
    if imported_first:
        importlib.import_module("app")
    result = deploy(point)("What is 3 + 1?")
    assert type(result) is importlib.import_module("app").Sum


def test_it_runs_on_its_callers_thread_lazily_and_with_no_time_limit(server, monkeypatch, caplog):
    body = """
def answer(question, log=[]):
    log.append(ask("Add.", question).content)
    yield log[-1]
    yield getattr(log, "wait", str)()
"""
    tuned = deployed(server, body)
    monkeypatch.setattr("forethought.workflows.execution.PATIENCE", 0.01)

    class Log(list):
        def wait(self):
            time.sleep(0.3)
            return threading.get_ident()

    pieces = tuned("What is 3 + 1?", log := Log())
    assert log == []
    assert [*pieces] == ["The answer is 4.", threading.get_ident()]
    assert "no longer matches" not in caplog.text


@pytest.mark.parametrize("verb", ["return", "yield"])
def test_it_runs_in_its_callers_event_loop_and_knows_its_steps_there(server, verb, caplog):
    body = f"""
async def answer(question, hint=None):
    reply = await waiting.chat.completions.create(model="large", messages=[{{"role": "user", "content": question}}])
    {verb} reply.choices[0].message.content + (await hint if hint else "")
"""
    tuned = deployed(server, body)

    async def caller():
        result = tuned("What is 3 + 1?", asyncio.create_task(asyncio.sleep(0.2, " Sure.")))
        return await result if verb == "return" else "".join([piece async for piece in result])

    assert asyncio.run(caller()) == "The answer is 4. Sure."
    assert "no longer matches" not in caplog.text


PLAIN = "def answer(question):\n    return ask('Add.', question).content"


def test_a_generator_outlasts_the_deployed_function_and_takes_what_is_sent(server):
    body = """
def answer(question):
    def pieces():
        return (yield ask("Add.", question).content)
    return pieces()
"""
    pieces = deployed(server, body)("What is 3 + 1?")
    gc.collect()
    assert next(pieces) == "The answer is 4."
    with pytest.raises(StopIteration, match="Thanks"):
        pieces.send("Thanks")


def test_a_chain_is_tuned_whether_it_is_given_a_text_or_a_dictionary(server, caplog):
    tuned = deployed(server, f"{CHAIN}answer = second")
    assert {tuned(given).content for given in ("What is 3 + 1?", {"q": "What is 3 + 1?"})} == {"The answer is 4."}
    assert "no longer matches" not in caplog.text


def test_a_program_that_deploys_itself_can_be_optimised_again_and_one_that_calls_another_is_told(server, caplog):
    point = search(server, PLAIN, trials=2, reflect="large").frontier[0]["path"]
    line = f"\nimport forethought\ntuned = forethought.deploy({point!r}, trust_workflow=True)\n"
    again = search(server, f"{PLAIN}{line}answer = tuned", output="again")
    assert again.original["validation"]["quality"] < 1
    assert deploy(again.frontier[0]["path"])("What is 4 + 1?") == "The answer is 0."
    outer = "def outer(question):\n    return ask('Restate.', question) and tuned(question)"
    apps.write(server, PLAIN + line + outer)
    optimize("app.py:outer", data="data.csv", trials=1, limit=1)
    assert "not tuned, counted or capped: answer (it is deployed" in caplog.text


FORKING = """
import os, sys, forethought
tuned = forethought.deploy(sys.argv[1])
print(tuned("What is 1 + 1?"), flush=True)
if not os.fork():
    sys.exit(print(tuned("What is 3 + 1?")))
assert os.wait()[1] == 0
print(tuned("What is 5 + 1?"))
"""


def test_it_works_in_a_worker_that_is_forked_afterwards(server):
    point = search(server, PLAIN).frontier[0]["path"]
    ran = subprocess.run([sys.executable, "-c", FORKING, point], capture_output=True, text=True, timeout=60, check=True)
    assert ran.stdout.splitlines() == [f"The answer is {n}." for n in (2, 4, 6)]
