"""Where the server is and how to sign in to it. Secrets leave this module only as a header."""

import base64
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from dotenv import dotenv_values

from forethought.errors import InputError
from forethought.settings import Settings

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
_OLLAMA_PORT = 11434
_SECRET_PARAMETER = re.compile("key|token|secret|password|sig|auth", re.IGNORECASE)
_VARIABLE = re.compile("[A-Z_][A-Z0-9_]*|[a-z_]+")


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str  # without credentials or query
    query: dict[str, str]
    provider: str | None  # a domain of `PROVIDER_KEYS`, or "ollama"
    key_variable: str
    authorization: str | None = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def scrub(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[hidden]")
        return text


def find_endpoint(settings: Settings) -> Endpoint:
    address = _parse(settings.base_url or _variable("OPENAI_BASE_URL") or "https://api.openai.com/v1")
    provider = next((domain for domain in PROVIDER_KEYS if f".{address.hostname}".endswith(f".{domain}")), None)
    variable = settings.api_key_env or PROVIDER_KEYS[provider or "openai.com"]
    if address.username or address.password:
        user, password = unquote(address.username or ""), unquote(address.password or "")
        token = base64.b64encode(f"{user}:{password}".encode()).decode()
        authorization, secrets = f"Basic {token}", [token, password or user]
    elif key := _key(variable, provider, required=bool(provider or settings.api_key_env)):
        authorization, secrets = f"Bearer {key}", [key]
    else:
        authorization, secrets = None, []
    path = address.path.rstrip("/").removesuffix("/chat/completions") if address.path.strip("/") else "/v1"
    return Endpoint(
        url=f"{address.scheme}://{address.netloc.rpartition('@')[2].lower()}{path}",
        query=dict(parse_qsl(address.query)),
        provider="ollama" if address.port == _OLLAMA_PORT else provider,
        key_variable=variable,
        authorization=authorization,
        # A placeholder such as "x" is no secret, and hiding it would garble every message.
        secrets=tuple(form for secret in secrets if len(secret) > 3 for form in (secret, quote(secret, safe=""))),
    )


def _parse(url: str) -> SplitResult:
    url = url.strip()
    try:
        address = urlsplit(url)
        usable = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"\s", url):
        shown = re.sub(r"[^/]*(/[^/].*)?@|\?.*", "", url)
        raise InputError(f"base_url cannot be {shown!r}: it should look like http://localhost:8000/v1.")
    for name, _ in parse_qsl(address.query):
        if _SECRET_PARAMETER.search(name):
            raise InputError(
                f"base_url holds {name!r} in its query, where logs would keep it. "
                "Put the key in an environment variable and name that with api_key_env."
            )
    return address


def _key(variable: str, provider: str | None, *, required: bool) -> str | None:
    if provider and variable in PROVIDER_KEYS.values() and variable != PROVIDER_KEYS[provider]:
        raise InputError(
            f"{variable} is another provider's key and is not sent to {provider}. Set {PROVIDER_KEYS[provider]}."
        )
    key = _variable(variable)
    if key and not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a character that no API key has. Copy the key again.")
    if required and not key:
        if not _VARIABLE.fullmatch(variable):  # perhaps the key itself, so it is not repeated
            raise InputError("api_key_env names no variable that is set. Give the variable's name, not the key.")
        raise InputError(f"No API key is in {variable}. Set it in the environment, or in a .env file in this folder.")
    return key


def _variable(name: str) -> str | None:
    value = os.environ.get(name)
    if not value:
        try:
            value = dotenv_values(Path(".env"), encoding="utf-8-sig").get(name)
        except (OSError, UnicodeError) as error:
            raise InputError(f".env cannot be read ({type(error).__name__}). Save it as readable UTF-8 text.") from None
    return (value or "").strip() or None
