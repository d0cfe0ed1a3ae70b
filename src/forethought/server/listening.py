"""The socket, and the server's life from start to shutdown."""

import asyncio
import ipaddress
import socket

import uvicorn

from forethought.errors import InputError
from forethought.server.access import KEY_VARIABLE
from forethought.server.app import build_app
from forethought.server.service import Service

GRACE = 5.0  # seconds that requests get to finish at shutdown


def bind(host: str, port: int, key: str | None) -> socket.socket:
    """Claim the address, so that a wrong one is refused before a model is loaded. Early clients wait."""
    if port not in range(2**16):
        raise InputError(f"port cannot be {port!r}. Give a number up to 65535, or 0 for any free one.")
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        raise InputError(f"{host!r} is not an address. Give --host one such as 127.0.0.1 or 0.0.0.0.") from None
    if key is None and not ipaddress.ip_address(address[0]).is_loopback:
        raise InputError(f"Other machines can reach {host}, so it needs an API key. Set one in {KEY_VARIABLE}.")
    # With the protocol named, asyncio switches off Nagle's algorithm, which would delay each reply by 40 ms.
    claimed = socket.socket(family, kind, protocol)
    claimed.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        claimed.bind(address)
        claimed.listen()
    except OSError as error:
        claimed.close()
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another.") from None
    return claimed


class Server(uvicorn.Server):
    """Serves until Ctrl-C, SIGTERM or `should_exit`, and then closes the service's models."""

    def __init__(self, service: Service, key: str | None = None, grace: float = GRACE) -> None:
        app = build_app(service, key)
        timeout = int(grace) + 5  # for clients that will not take their refusal
        super().__init__(uvicorn.Config(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=timeout))
        self._service, self._grace = service, grace

    def handle_exit(self, sig: int, frame: object) -> None:
        """A second signal ends the grace. Uvicorn's own handler would also raise the signal again, and exit by it."""
        if self.should_exit:
            self._grace = 0
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        loop = asyncio.get_running_loop()
        began, closing = loop.time(), asyncio.create_task(super().shutdown(sockets))
        while not closing.done():
            if loop.time() - began >= self._grace:
                self._service.abandon()
            await asyncio.wait([closing], timeout=0.1)
        await self._service.aclose()
        closing.result()
