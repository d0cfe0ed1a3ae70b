"""Who may use the server: whoever has its key or, if it has none, programs on this machine."""

import base64
import secrets
from urllib.parse import urlsplit

from fastapi import Request

from forethought.endpoints import is_loopback
from forethought.server.refusals import Refusal

KEY_VARIABLE = "FORETHOUGHT_API_KEY"


def check_access(request: Request, key: str | None) -> None:
    if key is None:
        # Any web page can make a browser send to loopback, under its own origin or a name that it has pointed there.
        for url in (f"//{request.headers.get('host', 'localhost')}", request.headers.get("origin")):
            if url and not _is_local(url):
                message = f"Without a key, only requests to localhost from this machine are served. Set {KEY_VARIABLE}."
                raise Refusal(403, "not_local", message)
    elif not secrets.compare_digest(_offered_key(request), key.encode()):
        challenge = 'Basic realm="Forethought"' if request.method == "GET" else "Bearer"
        message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
        raise Refusal(401, "invalid_api_key", message, headers={"WWW-Authenticate": challenge})


def _offered_key(request: Request) -> bytes:
    """A browser can send the key only as a password. It then does so unasked, so a password may only read."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic" and request.method == "GET":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False
