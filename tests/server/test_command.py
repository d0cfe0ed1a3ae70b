import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from openai import OpenAI

from forethought import InputError, serve
from forethought.server import bind
from tests.backends.faulty_server import FaultyServer
from tests.server.test_chat import saved
from tests.support import SMALL_MODEL, ScriptedModel, forethought


def test_it_serves_the_small_model_and_exits_cleanly():
    command = [sys.executable, "-m", "forethought", "serve", "--model", SMALL_MODEL, "--port", "0", "--json"]
    command += ["--dtype", "float32"]  # in which a sample does not depend on the processor or the batch
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            started = json.loads("".join(iter(lambda: server.stdout.readline() or "}\n", "}\n")) + "}")
            client = OpenAI(base_url=started["url"], api_key="unused", max_retries=0)

            def ask(text, model, **fields):
                messages = [{"role": "user", "content": text}]
                return client.chat.completions.create(model=model, messages=messages, max_tokens=12, seed=0, **fields)

            with ThreadPoolExecutor() as clients:
                voting = clients.submit(ask, "What is 2 + 3?", "vote-2")
                chunks = list(ask("Write a long story.", "adaptive", stream=True))
            assert voting.result().forethought["num_branches"] == 2
            assert sum(bool(chunk.choices[0].delta.content) for chunk in chunks) > 1
            assert chunks[-1].choices[0].finish_reason == "length"
            schema = {"type": "object", "properties": {"even": {"type": "boolean"}}, "additionalProperties": False}
            form = {"type": "json_schema", "json_schema": {"name": "parity", "schema": schema | {"required": ["even"]}}}
            assert [*json.loads(ask("Is 4 even?", "vote-2", response_format=form).choices[0].message.content)] == [
                "even"
            ]
            server.send_signal(signal.SIGTERM)
            assert server.wait(60) == 0
            assert "Traceback" not in server.stderr.read()
        finally:
            server.kill()


def test_python_serves_in_the_background_and_gives_the_port_back():
    with serve(ScriptedModel(lambda request: "Yes"), port=0, offer="pal", branch_limit=3) as server:
        client = OpenAI(base_url=server.url, api_key="unused", max_retries=0)
        assert client.responses.create(model="vote", input="Well?").forethought["answer_distribution"] == {"Yes": 3}
        assert "pal" in server.models
    bind("127.0.0.1", client.base_url.port, None).close()
    with pytest.raises(InputError, match="limit cannot be 0"):
        serve(queue_limit=0)


def test_an_open_address_without_a_key_exits_2_before_any_model_is_looked_for():
    done = forethought("serve", "--host", "0.0.0.0", "--model", "./none", env={"FORETHOUGHT_API_KEY": ""})
    assert (done.returncode, done.stdout) == (2, "")
    assert "FORETHOUGHT_API_KEY" in done.stderr


def test_a_step_on_a_model_that_does_not_exist_exits_2_at_the_start(tmp_path):
    path = saved(tmp_path / "best.yaml", steps={"solve": {"settings": {"backend": "local", "model": "./none"}}})
    with closing(FaultyServer()) as remote:
        done = forethought("serve", "--base-url", remote.url, "--model", "m", "--port", 0, "--offer", path, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    assert "./none" in done.stderr
