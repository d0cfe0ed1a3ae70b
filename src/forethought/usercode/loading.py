"""The one place that loads a user's own Python: a grader, verifier, policy, signal, puzzle or workflow."""

import ast
import hashlib
import importlib
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from functools import lru_cache
from importlib.machinery import PathFinder
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

from forethought.errors import InputError
from forethought.usercode.guard import SLOW, blaming, call

LOADING: ContextVar[bool] = ContextVar("forethought_loading", default=False)
GIVEN: dict[str, object] = {}  # what was passed from Python, by the names that `spec_of` made up

_PACKAGE = Path(__file__).resolve().parents[1]
_STANDARD = Path(sysconfig.get_path("stdlib")).resolve()
_loaded: dict[Path, bytes] = {}  # each of the user's modules, as it was when a file that imports it was last run
_imported_as: dict[Path, bytes] = {}  # each file that `import_file` has given, with its imports, as it was then
_running: dict[Path, ModuleType] = {}
_added: set[str] = set()  # to `sys.path`, by us
_MADE_UP = "_forethought_user_"


def is_plugin(spec: str) -> bool:
    """Whether this names code, and not something built in."""
    return bool(set(split_options(spec)[0]) & set("./\\:"))


def split_options(spec: str) -> tuple[str, dict[str, Any]]:
    """`file.py:name:k=4,how=mean` as `file.py:name` and its options. What is no Python literal stays text."""
    code, *items = re.split(r"[:,]\s*(?=\w+\s*=)", spec)
    pairs = (item.partition("=") for item in items)
    return code, {name.strip(): literal(value.strip()) for name, _, value in pairs}


def with_options(spec: str, changed: Mapping[str, Any]) -> str:
    """The same, with these options added or replaced."""
    code, options = split_options(spec)
    items = [
        f"{name}={value if literal(str(value)) == value else repr(value)}"
        for name, value in {**options, **changed}.items()
    ]
    return ":".join([code, ",".join(items)] if items else [code])


def short_name(spec: str) -> str:
    """For people: without its folder, or the made-up part of the name of an object that was passed from Python."""
    code = split_options(spec)[0]
    return re.sub(r"^python\.[0-9a-f]{16}:|.*[/\\]", "", code) + spec[len(code) :]


def literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (SyntaxError, ValueError):
        return text


def load_object(spec: str, what: str) -> object:
    """`file.py`, `file.py:name` or `package.module:name`. Without a name, the object is the one called `what`."""
    source, name = _split(spec, what)
    if (given := GIVEN.get(f"{source}:{name}")) is not None:
        return given
    module = _module(source, what)
    if not hasattr(module, name):
        raise InputError(f"{source} defines no {name!r}. Define it, or name the {what} as {source}:NAME.")
    return getattr(module, name)


def source_id(spec: str) -> str:
    """A digest of the code and of the user's modules that it imports, so that edited code makes another run."""
    if (given := split_options(spec)[0]) in GIVEN:
        return given
    file = _module(_split(spec, "")[0], "plug-in").__file__
    code = Path(file).read_bytes() if file else b""
    return hashlib.blake2b(with_imports(Path(file or ""), code), digest_size=8).hexdigest()


def with_imports(path: Path, code: bytes) -> bytes:
    """The code of a file, followed by that of the user's own modules which it imports."""
    return code + b"".join(imports_of(path, code).values())


def imports_of(path: Path, code: bytes) -> dict[Path, bytes]:
    """The user's own modules that a file imports, directly or not. They are read, since some load only when called."""
    found: dict[Path, bytes] = {}
    waiting, homes = [(path, code)], _roots(path, code)
    while waiting:
        for module in _imported(*waiting.pop(), homes):
            if module not in found and module != path and _is_users(module):
                found[module] = module.read_bytes()
                waiting.append((module, found[module]))
    return found


def run_file(path: Path, code: bytes) -> ModuleType:
    """Run these very bytes, which may be those that were trusted. As for a script, it can import modules beside it."""
    imports = imports_of(path, code)
    if any(_loaded.get(module, content) != content for module, content in imports.items()):
        for name, module in list(sys.modules.items()):
            if (file := getattr(module, "__file__", None)) and Path(file) in imports:
                del sys.modules[name]  # or this process would go on running the code from before the edit
    _loaded.update(imports)
    return _execute(path, code, b"".join(imports.values()))


def import_file(path: Path, code: bytes) -> ModuleType:
    """The module that this process has imported from the file, or would, so that there is one copy of its classes.

    A file that it could not import, or that has been edited since, is run afresh.
    """
    if LOADING.get() and path in _running:  # it deploys a point of itself
        return _running[path]
    if _imported_as.setdefault(path, source := with_imports(path, code)) == source:
        for name, module in list(sys.modules.items()):
            file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
            if file and file.endswith(path.name) and Path(file).resolve() == path and not name.startswith(_MADE_UP):
                return module
        for root in _roots(path, code):
            name = ".".join(path.relative_to(root).with_suffix("").parts)
            is_found = path in _files_of(name, [one for one in sys.path if one not in _added])
            if is_found and name not in sys.modules:
                with _loading(), blaming(f"Loading {path}"):
                    return importlib.import_module(name)
    return run_file(path, code)


def _roots(path: Path, code: bytes) -> list[Path]:
    """Where a file's imports may begin: beside it, and above the outermost package that it is in or imports from."""
    folders, named = path.parents, [*_named(code)]
    marked = len([*takewhile(lambda folder: (folder / "__init__.py").is_file(), folders)])
    own = (
        depth
        for depth, folder in enumerate(folders, 1)
        for _, name in named
        if name.startswith(f"{folder.name}.") and any(_files_of(name, [str(folder.parent)]))
    )
    depth = max([marked, *own, *(level for level, _ in named)])
    return list(dict.fromkeys([path.parent, folders[min(depth, len(folders) - 1)]]))


def _split(spec: str, default: str) -> tuple[str, str]:
    code = split_options(spec)[0]
    source, colon, name = code.rpartition(":")
    return (source, name) if colon and name.isidentifier() else (code, default)


def _module(source: str, what: str) -> ModuleType:
    if source.lower().endswith(".py") or "/" in source or "\\" in source:
        path = Path(source).expanduser()
        try:
            return run_file(path.resolve(), path.read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read the {what} {source}: {error.strerror}. Check the path.") from None
    try:
        return importlib.import_module(source)
    except Exception as error:
        raise InputError(f"Cannot load the {what} {source}. Mend this: {type(error).__name__}: {error}") from error


@lru_cache(maxsize=64)
def _execute(path: Path, code: bytes, imports: bytes) -> ModuleType:
    module = ModuleType(f"{_MADE_UP}{hashlib.sha256(bytes(path) + code + imports).hexdigest()[:12]}")
    roots = _roots(path, code)
    module.__file__, module.__package__ = str(path), ".".join(path.parent.relative_to(roots[-1]).parts)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    sys.path += (new := [root for root in map(str, roots) if root not in sys.path])
    _added.update(new)
    _running[path] = module
    try:
        with _loading():
            call(f"Loading {path}", lambda: exec(compile(code, path, "exec"), vars(module)), seconds=SLOW)
    finally:
        _running.pop(path, None)
    return module


@contextmanager
def _loading() -> Iterator[None]:
    loading = LOADING.set(True)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        LOADING.reset(loading)


def _imported(path: Path, code: bytes, homes: list[Path]) -> Iterator[Path]:
    """The file of each module, and of each package round it, that an import statement in the code names."""
    for level, name in _named(code):
        yield from _files_of(name, [*map(str, path.parents[level - 1 : level] if level else [*sys.path, *homes])])


def _named(code: bytes) -> Iterator[tuple[int, str]]:
    """Each name that the code imports, after the number of dots before it."""
    with suppress(SyntaxError, ValueError):  # running it will say what is wrong
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package, level = getattr(node, "module", None), getattr(node, "level", 0)
                yield from ((level, f"{package}.{alias.name}" if package else alias.name) for alias in node.names)


def _files_of(dotted: str, roots: list[str]) -> Iterator[Path]:
    for name in dotted.split("."):
        if (spec := PathFinder.find_spec(name, roots)) is None:
            return
        if spec.origin and spec.origin.endswith(".py"):
            yield Path(spec.origin).resolve()
        roots = [str(Path(root, name)) for root in roots] if spec.submodule_search_locations is not None else []


def _is_users(module: Path) -> bool:
    installed = {"site-packages", "dist-packages"} & set(module.parts)
    return not (installed or module.is_relative_to(_STANDARD) or module.is_relative_to(_PACKAGE))
