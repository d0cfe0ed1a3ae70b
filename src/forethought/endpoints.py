"""Where a model server is, and which of the user's secrets it may be sent. They leave this module only as headers.

Variables come from two places: the shell, and `.env` in the working folder. The folder may have been downloaded, so
its file can neither read the shell's variables nor choose where they go.
"""

import base64
import ipaddress
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from dotenv import dotenv_values

from forethought.errors import InputError

# The variable that each provider's own documentation names, by domain.
PROVIDER_KEYS = {
    "openai.com": "OPENAI_API_KEY",
    "deepseek.com": "DEEPSEEK_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
    "anthropic.com": "ANTHROPIC_API_KEY",
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "groq.com": "GROQ_API_KEY",
    "together.xyz": "TOGETHER_API_KEY",
    "together.ai": "TOGETHER_API_KEY",
    "fireworks.ai": "FIREWORKS_API_KEY",
    "mistral.ai": "MISTRAL_API_KEY",
    "x.ai": "XAI_API_KEY",
    "huggingface.co": "HF_TOKEN",
}
DEPLOYMENT = re.compile("/openai/deployments/[^/?]+")  # in an address at Azure
_ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
_OLLAMA_PORT = 11434
_SECRET_PARAMETER = re.compile("key|token|secret|password|sig|auth", re.IGNORECASE)
_VARIABLE = re.compile("[A-Z_][A-Z0-9_]*|[a-z_]+")
# The headers that a user's program has sent to each address: in this search, this run of it, and this call.
_LOANS: ContextVar[tuple[dict[object, dict[str, str]], ...]] = ContextVar("forethought_loans", default=())


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str  # without credentials or query
    query: dict[str, str]
    provider: str | None  # a domain of `PROVIDER_KEYS`, or "ollama"
    key_advice: str  # what to do if the server refuses access
    headers: dict[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    borrows: bool = True  # takes what a user's program has lent its server, since no key was chosen for it

    def headers_for(self, url: str) -> dict[str, str]:
        """The secret headers for a request to `url`. A redirect to another server gets none."""
        is_own = _origin(url) in (_origin(self.url), _origin(self.url.replace("http:", "https:")))
        return ((self.borrows and _lent(self.url)) or self.headers) if is_own else {}

    def scrub(self, text: str) -> str:
        lent = (value.rpartition(" ")[2] for value in (_lent(self.url) or {}).values())
        for secret in (*self.secrets, *(secret for secret in lent if len(secret) > 3)):
            text = text.replace(secret, "[hidden]")
        return text


@contextmanager
def lending() -> Iterator[None]:
    """What is lent within this block serves the block and the tasks that it starts, and nothing else."""
    token = _LOANS.set((*_LOANS.get(), {}))
    try:
        yield
    finally:
        _LOANS.reset(token)


def lend(url: str, headers: Mapping[str, str]) -> None:
    """Use the secret headers with which a user's program has just called this address, for this address alone.

    The present task keeps these very headers, whatever other tasks lend meanwhile.
    """
    _LOANS.set(scopes := (*_LOANS.get(), {}))
    for loans in scopes:
        loans[_service(url)] = dict(headers)


def variable(name: str) -> str | None:
    """A variable of the shell, or else of the working folder's `.env`."""
    return _shell(name) or _folder(name)


def public_url(url: str) -> str:
    """An address as it may be saved or shown: without its user name and password."""
    address = _parse(url)
    return address._replace(netloc=address.netloc.rpartition("@")[2]).geturl()


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def extra_secret(base_url: str | None, api_key_env: str | None) -> str | None:
    """The variable whose value the server would get only because `api_key_env` names it.

    A file that leads to one needs its user's consent. Without one, the server gets only the key that is meant for it.
    """
    if not api_key_env or not variable(api_key_env):
        return None
    server = _Server(base_url)
    usual = api_key_env == server.key_variable and server.read(api_key_env) == server.read(api_key_env, named=True)
    return None if usual else api_key_env


def find_endpoint(base_url: str | None, api_key_env: str | None = None) -> Endpoint:
    server = _Server(base_url)
    address, name = server.address, api_key_env or server.key_variable
    keyless = api_key_env == ""  # as for a cascade's second server, to which the first one's key must not go
    headers = {} if keyless else server.openai_headers()
    secrets = list(headers.values())
    borrows = api_key_env is None and not (address.username or address.password)
    is_lent = borrows and _lent(address.geturl()) is not None
    advice = "Check the key that your program sends." if is_lent else f"Check the key in {name}."
    if address.username or address.password:
        user, password = unquote(address.username or ""), unquote(address.password or "")
        token = base64.b64encode(f"{user}:{password}".encode()).decode()
        headers["authorization"], advice = f"Basic {token}", "Check the user name and password in base_url."
        secrets += [token, password or user]
    elif keyless:
        advice = "No key was sent. Put this server's key in a variable, and name that with api_key_env."
    elif key := server.read(name) if is_lent else server.key(name, named=bool(api_key_env)):
        headers["authorization"] = f"Bearer {key}"
        secrets.append(key)
    elif not is_lent:
        advice = (
            f"No key was sent: {name} goes only to OpenAI, to this machine, and to the OPENAI_BASE_URL that is set in "
            "the same place. Put this server's key in a variable, and give --base-url with --api-key-env NAME."
        )
    if not all(text.isascii() and text.isprintable() for header in headers.items() for text in header):
        raise InputError(f"{name} or an OPENAI_ variable holds a character that no API key has. Copy it again.")
    return Endpoint(
        url=f"{address.scheme}://{address.netloc.rpartition('@')[2].lower()}{_path(address)}",
        query=dict(parse_qsl(address.query)),
        provider="ollama" if address.port == _OLLAMA_PORT else server.provider,
        key_advice=advice,
        borrows=borrows,
        headers=headers,
        # A placeholder such as "x" is no secret, and hiding it would garble every message.
        secrets=tuple(form for secret in secrets if len(secret) > 3 for form in (secret, quote(secret, safe=""))),
    )


class _Server:
    """An address, and the variables that may be read for it."""

    def __init__(self, base_url: str | None) -> None:
        chosen = base_url or _shell("OPENAI_BASE_URL")
        from_folder = None if chosen else _folder("OPENAI_BASE_URL")
        self.address = _parse(chosen or from_folder or "https://api.openai.com/v1")
        self._host = self.address.hostname or ""
        self._from_folder = bool(from_folder)
        self.provider = next((domain for domain in PROVIDER_KEYS if f".{self._host}".endswith(f".{domain}")), None)
        self.key_variable = PROVIDER_KEYS[self.provider or "openai.com"]
        if self.provider and self.address.scheme != "https":
            raise InputError(f"base_url would send a key to {self._host} unencrypted. Begin it with https://.")

    def read(self, name: str, *, named: bool = False) -> str | None:
        """A variable's value, if it may go to this server. `named` says that the user chose it for the server."""
        own = self.provider and name == self.key_variable
        places = (_folder,) if self._from_folder and not own else (_shell, _folder)
        return next((value for at in places if (own or named or self._is_meant(at)) and (value := at(name))), None)

    def key(self, name: str, *, named: bool) -> str | None:
        if self.provider and name in PROVIDER_KEYS.values() and name != self.key_variable:
            raise InputError(
                f"{name} is another provider's key and is not sent to {self.provider}. Set {self.key_variable}."
            )
        if (key := self.read(name, named=named)) or not (named or self.provider):
            return key
        if _shell(name):
            raise InputError(f"The shell's {name} is not sent to {self._host}, which .env names. Give --base-url.")
        if not _VARIABLE.fullmatch(name):  # perhaps the key itself, so it is not repeated
            raise InputError("api_key_env names no variable that is set. Give the variable's name, not the key.")
        raise InputError(f"No API key is in {name}. Set it in the environment, or in a .env file in this folder.")

    def openai_headers(self) -> dict[str, str]:
        """The headers that OpenAI's SDK would take from the shell and send to any server."""
        own, headers = self.provider == "openai.com", {}
        if own or (not self._from_folder and self._is_meant(_shell)):
            lines = (line.partition(":") for line in (_shell("OPENAI_CUSTOM_HEADERS") or "").split("\n"))
            headers = {name.strip().lower(): value.strip() for name, colon, value in lines if colon}
        return {header: value for header, name in _ACCOUNT_HEADERS.items() if own and (value := _shell(name))} | headers

    def _is_meant(self, place: Callable[[str], str | None]) -> bool:
        """Whether the OPENAI_ variables of this place may go here: it names this server, or that is on this machine."""
        local = is_loopback(self._host) or self._host == "0.0.0.0"  # the address that many servers print
        return local or _origin(place("OPENAI_BASE_URL") or "") == _origin(self.address.geturl())


def _lent(url: str) -> dict[str, str] | None:
    return next((loans[key] for loans in reversed(_LOANS.get()) if (key := _service(url)) in loans), None)


def _service(url: str) -> object:
    """With its path, since a gateway has one for each provider. Azure's deployments share their resource's key."""
    return _origin(url), DEPLOYMENT.sub("/openai", _path(urlsplit(url)))


def _path(address: SplitResult) -> str:
    return address.path.rstrip("/").removesuffix("/chat/completions") if address.path.strip("/") else "/v1"


def _origin(url: str) -> tuple[str, str | None, int] | None:
    try:
        address = urlsplit(url)
        return address.scheme, address.hostname, address.port or (443 if address.scheme == "https" else 80)
    except ValueError:
        return None


def _parse(url: str) -> SplitResult:
    url = url.strip()
    origin = _origin(url)
    if not (origin and origin[0] in ("http", "https") and origin[1]) or re.search(r"[\s\\]", url):
        shown = re.sub(r"[^/]*(/[^/].*)?@|\?.*", "", url)
        raise InputError(f"base_url cannot be {shown!r}: it should look like http://localhost:8000/v1.")
    address = urlsplit(url)
    for name, _ in parse_qsl(address.query):
        if _SECRET_PARAMETER.search(name):
            raise InputError(
                f"base_url holds {name!r} in its query, where logs would keep it. "
                "Put the key in an environment variable and name that with api_key_env."
            )
    return address


def _shell(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _folder(name: str) -> str | None:
    try:
        value = dotenv_values(Path(".env"), interpolate=False, encoding="utf-8-sig").get(name)
    except (OSError, UnicodeError) as error:
        raise InputError(f".env cannot be read ({type(error).__name__}). Save it as readable UTF-8 text.") from None
    return (value or "").strip() or None
