"""A user's own Python object, named by its file or its module."""

import hashlib
import importlib
import sys
from functools import lru_cache
from pathlib import Path
from types import ModuleType

from forethought.errors import InputError


def is_plugin(spec: str) -> bool:
    """Whether this names code, and not something built in."""
    return "." in spec.partition(":")[0] or "/" in spec or "\\" in spec or (":" in spec and "=" not in spec)


def load_object(spec: str, what: str) -> object:
    """`file.py`, `file.py:name` or `package.module:name`. Without a name, the object is the one called `what`."""
    source, name = _split(spec, what)
    module = _module(source, what)
    if not hasattr(module, name):
        raise InputError(f"{source} defines no {name!r}. Define it, or name the {what} as {source}:NAME.")
    return getattr(module, name)


def source_id(spec: str) -> str:
    """A digest of the code's file, so that a run under edited code is another run."""
    path = _module(_split(spec, "")[0], "plug-in").__file__
    return hashlib.blake2b(Path(path).read_bytes() if path else b"", digest_size=8).hexdigest()


def _split(spec: str, default: str) -> tuple[str, str]:
    source, colon, name = spec.rpartition(":")
    return (source, name) if colon and name.isidentifier() else (spec, default)


def _module(source: str, what: str) -> ModuleType:
    is_file = source.lower().endswith(".py") or "/" in source or "\\" in source
    path = Path(source).expanduser()
    try:
        code = path.read_bytes() if is_file else b""
    except OSError as error:
        raise InputError(f"Cannot read the {what} {source}: {error.strerror}. Check the path.") from None
    try:
        return _execute(path.resolve(), code) if is_file else importlib.import_module(source)
    except Exception as error:
        raise InputError(f"Cannot load the {what} {source}. Mend this: {type(error).__name__}: {error}") from error


@lru_cache(maxsize=32)
def _execute(path: Path, code: bytes) -> ModuleType:
    module = ModuleType(f"forethought_plugin_{hashlib.blake2b(bytes(path) + code, digest_size=8).hexdigest()}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    exec(compile(code, path, "exec"), module.__dict__)
    return module
