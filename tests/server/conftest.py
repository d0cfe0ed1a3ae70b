import http.client
import json
import threading
import time
from contextlib import ExitStack

import pytest
from openai import OpenAI

from forethought.runtime import Runtime
from forethought.server import Limits, Offers, Server, Service, bind, offered
from forethought.settings import Settings
from tests.backends.faulty_server import FaultyServer


class Served:
    """A real server on loopback, on a thread of this process."""

    def __init__(self, model=None, /, *, key=None, offer=(), limits=None, free_form=True, **settings):
        settings, limits = Settings(**settings), limits or Limits()
        self._runtime = Runtime(settings, model)
        self.model = self._runtime.model
        self.service = Service(
            Offers(offered(settings, offer), self.model, limits, free_form=free_form), self._runtime, limits
        )
        self._server = Server(self.service, key, grace=0)
        listener = bind("127.0.0.1", 0, key)
        self.port = listener.getsockname()[1]
        self.client = OpenAI(base_url=f"http://127.0.0.1:{self.port}/v1", api_key=key or "unused", max_retries=0)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def close(self):
        self._server.should_exit = True
        self._thread.join(20)
        assert not self._thread.is_alive()
        self._runtime.close()

    def ask(self, text, model="adaptive", **fields):
        """Through the official SDK. Fields that it does not know go in `extra_body`."""
        messages = [{"role": "user", "content": text}] if isinstance(text, str) else text
        streaming = {name: fields.pop(name) for name in ("stream", "stream_options") if name in fields}
        return self.client.chat.completions.create(model=model, messages=messages, **streaming, extra_body=fields)

    def send(self, method, path, body=None, headers=None):
        """The connection, with the request sent and its response unread."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
        return connection

    def fetch(self, *request, **options):
        connection = self.send(*request, **options)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def metric(self, name, **labels):
        return self.service.metrics.registry.get_sample_value(f"forethought_{name}", labels)


@pytest.fixture
def serve():
    with ExitStack() as servers:

        def start(*arguments, **options):
            served = Served(*arguments, **options)
            servers.callback(served.close)
            return served

        yield start


@pytest.fixture
def remote():
    server = FaultyServer(pace=0.002)
    yield server
    server.close()


def until(condition):
    for _ in range(2000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("It never came to pass.")
