"""The server put together, for the command and for Python."""

from collections.abc import Iterable
from contextlib import ExitStack
from threading import Thread
from typing import Any, Self

from forethought.config import name_or_model, resolve
from forethought.endpoints import variable
from forethought.errors import InputError
from forethought.files import Location, several
from forethought.model import Model
from forethought.runtime import Runtime
from forethought.server.access import KEY_VARIABLE
from forethought.server.listening import Server, bind
from forethought.server.offers import Limits, Offers, offered
from forethought.server.service import Service

_USUAL = Limits()


class Serving:
    """A server that listens at `url`, with its models loaded. `models` are the names that a request may give."""

    def __init__(
        self,
        model: Location | Model | None = None,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        offer: Location | Iterable[Location] | None = None,
        free_form: bool = True,
        branch_limit: int | None = None,
        token_limit: int = _USUAL.tokens,
        request_tokens: int | None = None,
        queue_limit: int = _USUAL.queue,
        body_limit: int = _USUAL.body,
        trace_limit: int = _USUAL.traces // 2**20,
        **settings: Any,
    ) -> None:
        counts = body_limit, queue_limit, token_limit, branch_limit, request_tokens, trace_limit
        if wrong := [count for count in counts if not (count is None or (isinstance(count, int) and count > 0))]:
            raise InputError(f"A limit cannot be {wrong[0]!r}. Give a whole number above 0.")
        limits = Limits(*counts[:-1], trace_limit * 2**20)
        name, opened = name_or_model(model)
        chosen, key = resolve({**settings, "model": name}), variable(KEY_VARIABLE)
        table = offered(chosen, several(offer))
        with ExitStack() as resources:
            self._listener = resources.enter_context(bind(host, port, key))
            runtime = resources.enter_context(Runtime(chosen, opened))
            offers = Offers(table, runtime.model, limits, free_form=free_form)
            for each in (runtime.model, *map(runtime.models, offers.other_models)):
                each.load()
            self._server = Server(Service(offers, runtime, limits), key)
            self._resources = resources.pop_all()
        address, port = self._listener.getsockname()[:2]
        self.url = f"http://[{address}]:{port}/v1" if ":" in address else f"http://{address}:{port}/v1"
        self.model, self.models = runtime.model.info.name, offers.names
        self.notes = [*runtime.model.info.notes, *offers.notes]
        self._thread = Thread(target=self.run, name="forethought-server", daemon=True)

    def run(self) -> None:
        """Serve on this thread until `close`, or on the main thread until Ctrl-C."""
        with self._resources:
            self._server.run([self._listener])

    def start(self) -> Self:
        self._thread.start()
        return self

    def wait(self) -> None:
        """Keep the program alive while the server runs."""
        self._thread.join()

    def close(self) -> None:
        """Requests in progress get a few seconds to finish."""
        self._server.should_exit = True
        self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def serve(model: Location | Model | None = None, **options: Any) -> Serving:
    """Start the server in the background. Options and settings are named as the command's flags are.

    ```python
    with forethought.serve(port=0) as server:
        client = OpenAI(base_url=server.url, api_key="unused")
    ```
    """
    return Serving(model, **options).start()
