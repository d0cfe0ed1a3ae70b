"""One attempt over the wire, through the openai SDK."""

import asyncio
import json
import math
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from forethought.backends.http.failures import Failure, read_failure
from forethought.backends.http.prompts import Body
from forethought.backends.http.response import MOST_IDLE_BYTES, Response
from forethought.endpoints import Endpoint
from forethought.model import Prompt

if TYPE_CHECKING:
    from openai import AsyncOpenAI

CHAT = "chat/completions"

_CONNECT_SECONDS = 10.0
_USAGE_SECONDS = 5.0  # to wait for the usage, which comes after the last choice has ended
_LINGER_SECONDS = 0.2  # before hanging up. A model mostly ends just after its answer, and then the count is exact
# The last is how the SDK tells itself to leave the response unread.
_PLAIN_HEADER = re.compile("host|accept(-encoding)?|content-(length|type)|user-agent|x-stainless-raw-response")


class Transport:
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._generated_at = -math.inf
        self._endpoint = endpoint
        self._timeout = timeout

    @cached_property
    def client(self) -> "AsyncOpenAI":
        import openai

        return openai.AsyncOpenAI(
            base_url=self._endpoint.url,
            api_key="unused",  # or the SDK would take OpenAI's from the environment, whatever the host
            default_query=self._endpoint.query,
            max_retries=0,
            timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=openai.DefaultAsyncHttpxClient(event_hooks={"request": [self._sign]}),
        )

    async def _sign(self, request: Any) -> None:
        """Give a request, or a redirect of it, the endpoint's secrets and none that the SDK found by itself."""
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
        import openai

        # As `extra_body` the fields skip the SDK's slow walk over their types.
        api: Any = self.client.chat.completions if route == CHAT else self.client.responses
        required = {"model": "", "messages": []} if route == CHAT else {}
        sending = api.with_streaming_response.create(**required, extra_body=body)
        try:
            async with sending as response, aclosing(_parts(response.iter_bytes())) as parts:
                async for data in parts:
                    yield data
        except openai.APIStatusError as error:
            raise read_failure(error.body, prompt, error.status_code, error.response.headers) from None
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            down = type(cause).__name__ in ("ConnectError", "ConnectTimeout", "ProxyError")
            raise Failure("down" if down else "passing", str(cause) or str(error)) from None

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
            await client.close()


def _event(text: bytearray, prompt: Prompt) -> Body:
    try:
        event: Body = json.loads(text)
        failed = event.get("error") or (event.get("response") or {}).get("error") or event.get("type") == "error"
    except (ValueError, AttributeError, RecursionError):
        raise Failure("passing", f"this is no reply: {text.decode(errors='replace')}") from None
    if failed:
        raise read_failure(event.get("response") or event, prompt)
    return event


async def _parts(body: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    try:
        async for data in body:
            yield data
    except Exception as error:  # which classes these are depends on the HTTP library that the SDK uses
        raise Failure("passing", f"the connection broke ({error or type(error).__name__})") from None
