"""One attempt over the wire. OpenAI's SDK would add half a second to the start, and a third to the work of a call."""

import asyncio
import json
import math
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import cached_property, partial

import httpx2

from forethought.backends.http.failures import Failure, read_failure
from forethought.backends.http.prompts import Body
from forethought.backends.http.response import MOST_IDLE_BYTES, Response
from forethought.endpoints import Endpoint
from forethought.model import Prompt

CHAT = "chat/completions"

_CONNECT_SECONDS = 10.0
_USAGE_SECONDS = 5.0  # to wait for the usage, which comes after the last choice has ended
_LINGER_SECONDS = 0.2  # before hanging up. A model mostly ends just after its answer, and then the count is exact
_HEADERS = {"accept": "application/json", "content-type": "application/json", "user-agent": "forethought"}
_PLAIN_HEADER = re.compile("host|accept(-encoding)?|content-(length|type)|user-agent")


class Transport:
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._generated_at = -math.inf
        self._endpoint = endpoint
        self._timeout = timeout

    @cached_property
    def client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=_HEADERS,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),  # the model's slots bound them
            follow_redirects=True,
            event_hooks={"request": [self._sign]},
        )

    async def _sign(self, request: httpx2.Request) -> None:
        """Give a request, or a redirect of it, the endpoint's secrets, unless it goes to another server."""
        for name in [name for name in request.headers if not _PLAIN_HEADER.fullmatch(name)]:
            del request.headers[name]
        request.headers.update(self._endpoint.headers_for(str(request.url)))

    @property
    def busy(self) -> bool:
        """Whether the server has sent tokens, on any call, within the time-out."""
        return asyncio.get_running_loop().time() - self._generated_at < self._timeout

    async def exchange(self, body: Body, reply: Response) -> Failure | None:
        """Send `body`, and read into `reply` until it is over. Returns what kept a wanted choice from its end."""
        try:
            async with asyncio.timeout(self._timeout) as deadline:
                reply.on_abort = partial(self._shorten, deadline, reply)
                async with aclosing(self._send(CHAT, body, reply.prompt)) as parts:
                    async for data in parts:
                        if reply.feed(data):
                            self._extend(deadline, reply)
            reply.end()
        except TimeoutError:
            return Failure("silent", f"it sent no token for {self._timeout:g} seconds") if reply.wanted else None
        except Failure as failure:
            return failure if reply.wanted or not reply.generating else None
        return None

    async def relay(self, route: str, body: Body) -> AsyncGenerator[Body]:
        """Each event of the reply, or else the whole of it. Raises `Failure`."""
        unread, nothing = bytearray(), Prompt(())
        async with aclosing(self._send(route, body, nothing)) as parts:
            while True:
                try:
                    async with asyncio.timeout(self._timeout):
                        data = await anext(parts, None)
                except TimeoutError:
                    raise Failure("silent", f"it sent nothing for {self._timeout:g} seconds") from None
                unread += b"\n" if data is None else data
                if len(unread) > MOST_IDLE_BYTES:
                    raise Failure("passing", "the reply goes on without saying anything")
                if body.get("stream") and (data is None or b"\n" in data):
                    *lines, unread = unread.split(b"\n")
                    texts = [line[5:] for line in lines if line.startswith(b"data:") and b"{" in line]
                else:
                    texts = [unread] * (data is None)
                for text in texts:
                    yield _event(text, nothing)
                if data is None:
                    return

    async def _send(self, route: str, body: Body, prompt: Prompt) -> AsyncGenerator[bytes]:
        """The reply's bytes as they come. Raises `Failure`."""
        url, query = f"{self._endpoint.url}/{route}", self._endpoint.query or None
        sending = self.client.stream("POST", url, params=query, content=json.dumps(body).encode())
        try:
            async with sending as response:
                if response.is_success:
                    async for data in response.aiter_bytes():
                        yield data
                    return
                said = (await response.aread()).decode(errors="replace")
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise Failure("down", str(error) or type(error).__name__) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            raise Failure("passing", f"the connection broke ({str(error) or type(error).__name__})") from None
        raise read_failure(said.strip(), prompt, response.status_code, response.headers)

    def _extend(self, deadline: asyncio.Timeout, reply: Response) -> None:
        self._generated_at = now = asyncio.get_running_loop().time()
        # Moving the timer for every token would cost more than reading the token.
        if not deadline.expired() and (deadline.when() or 0) < now + self._timeout:
            deadline.reschedule(now + 1.01 * self._timeout)
        self._shorten(deadline, reply)

    def _shorten(self, deadline: asyncio.Timeout, reply: Response) -> None:
        if not deadline.expired() and (reply.done or not reply.wanted):
            seconds = _USAGE_SECONDS if reply.ended and not reply.done else _LINGER_SECONDS
            deadline.reschedule(min(deadline.when() or 0, asyncio.get_running_loop().time() + seconds))

    async def aclose(self) -> None:
        if client := self.__dict__.pop("client", None):
            await client.aclose()


def _event(text: bytearray, prompt: Prompt) -> Body:
    try:
        event: Body = json.loads(text)
        failed = event.get("error") or (event.get("response") or {}).get("error") or event.get("type") == "error"
    except (ValueError, AttributeError, RecursionError):
        raise Failure("passing", f"this is no reply: {text.decode(errors='replace')}") from None
    if failed:
        raise read_failure(event.get("response") or event, prompt)
    return event
