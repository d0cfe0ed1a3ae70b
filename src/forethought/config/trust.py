"""What a saved workflow may do. It is data, and may come from anyone.

Two things that it can ask for need its user's consent: running a Python file, and sending text and a key to a server.
Running the optimiser gives that consent, for that very file and those servers, and `trust_workflow` gives it once.
"""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from forethought.config.documents import read_bytes
from forethought.config.points import SERVER, Point, public_url, with_model
from forethought.errors import InputError


def read_code(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"There is no workflow file {path}. Check the path.")
    return read_bytes(path, "workflow file")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def to_run(path: Path, content: bytes) -> str:
    return f"run the Python file {str(path)!r} (SHA-256 {digest(content)})"


def to_reach(settings: Mapping[str, Any]) -> str | None:
    """`None` for a model on this machine."""
    url, variable = settings.get("base_url"), settings.get("api_key_env")
    if not url and settings.get("backend") != "http":
        return None
    key = f"the key in {variable!r}" if variable else "your default API key"
    return f"send your questions and {key} to {repr(public_url(url)) if url else 'the default server'}"


def servers(point: Point, main: Mapping[str, Any]) -> list[str]:
    """Where the point would send anything, if `main` were the settings of its main model."""
    used = [main, *(with_model(main, setup.settings) for setup in point.steps.values())]
    return list(dict.fromkeys(filter(None, map(to_reach, used))))


def needs(point: Point, path: Path) -> list[str]:
    """All that the point at `path` asks for, when no flag overrides it."""
    code = point.code(path)
    return [*([to_run(code, read_code(code))] if code else []), *servers(point, point.settings)]


def require(wanted: Iterable[str], path: Path, own: Mapping[str, Any]) -> None:
    """Refuse what the user has not agreed to. `own` are the settings that the user chose, and not the file."""
    chosen = to_reach({name: own.get(name) for name in SERVER})
    missing = [need for need in wanted if need != chosen and not is_granted(need)]
    if missing and own.get("trust_workflow") is not True:
        raise InputError(
            f"{path} would {', and '.join(missing)}. You have not optimised with that on this machine, so nothing was "
            "run or sent. Read it with `forethought inspect`, and add --trust-workflow if you agree."
        )


def is_granted(need: str) -> bool:
    return _marker(need).is_file()


def grant(granted: Iterable[str]) -> None:
    for need in granted:
        _marker(need).parent.mkdir(parents=True, exist_ok=True)
        _marker(need).write_text(f"{need}\n", "utf-8")


def _marker(need: str) -> Path:
    return user_data_path("forethought", appauthor=False) / "trusted" / digest(need.encode())
