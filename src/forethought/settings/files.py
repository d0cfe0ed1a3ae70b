"""A YAML file of settings, under the flags that override it."""

from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from forethought.endpoints import extra_secret
from forethought.errors import InputError, suggest
from forethought.settings import consent
from forethought.settings.declaring import declared
from forethought.settings.documents import read_yaml
from forethought.settings.groups import ModelOptions, is_code, is_path
from forethought.settings.values import SERVER, Settings, layered

# The keys of each block.
_GENERATION = ("max_tokens", "max_new_tokens", "temperature", "top_p", "top_k", "stop", "do_sample")
_BRANCHING = ("enabled", "min_branches", "max_branches", "default_branches", "prefill_analysis")
_ANALYSIS = ("entropy_threshold", "kl_divergence_threshold", "confidence_threshold")
_SYNONYMS = {"max_new_tokens": "max_tokens", "model_name": "model"}
# Flags that choose the way of solving, so that a file's keys for other ways are left aside.
_CHOOSING = {"strategy", "task", "branches", "policy", "draw", "allocator", "allocate_only", "verifier"}
_FILES = ("exemplars", "store", "calibration", "cascade_calibration")  # which are relative to the settings file


def entries_in(path: Path) -> dict[str, dict[str, Any]]:
    """The settings of each of the file's `models`."""
    return _read(path)[1]


def over_file(path: Path, flags: Mapping[str, Any]) -> Settings:
    (values, models), flags = _read(path), dict(flags)
    branching = _branching(values.pop("adaptive_branching", None), f"adaptive_branching in {path}")
    # One file serves several models and strategies, so what it says of one kind does not bar choosing another.
    shared = set(branching)
    if models or flags.keys() & {"backend", "base_url"}:
        shared |= values.keys() & ModelOptions.names()
    if "strategy" in branching or flags.keys() & _CHOOSING:
        shared |= values.keys() - ModelOptions.names()
    values |= branching

    name = flags.get("model", values.get("model"))
    if name is None and len(models) > 1:
        raise InputError(f"{path} has several models ({', '.join(models)}). Choose one with --model.")
    name = next(iter(models), None) if name is None else str(name)
    if name in models:
        values = _for_entry(values, models[name]) | {"model": name} | models[name]
        shared -= models[name].keys() & ModelOptions.names()
        shared |= models[name].keys() - ModelOptions.names()
        flags.pop("model", None)
    elif name and not (values | flags).get("base_url") and _is_mistyped(name, models):
        raise InputError(f"{path} has no model {name!r}. {suggest(name, models)}")
    if (cheap := str(flags.get("cheap", values.get("cheap")))) in models:
        (flags if "cheap" in flags else values)["cheap"] = f"{path}:{cheap}"
    if is_code(values.get("strategy")) or "trust_workflow" in values:
        raise InputError(f"{path} cannot name a .py strategy, or set trust_workflow. Give that as a flag.")
    for key, value in values.items():
        if isinstance(value, str) and (key in _FILES or (key == "strategy" and is_path(value))):
            values[key] = path.parent / Path(value).expanduser()

    # A flag changes one thing about the file's model: it keeps the file's prices and its key.
    of_model = {name: value for name, value in flags.items() if name in ModelOptions.names()}
    settings = Settings(**layered(values | of_model, {k: v for k, v in flags.items() if k not in of_model}))
    if "strategy" in branching and settings.given["strategy"] == "vote":
        settings = _fixed_vote(settings)
    server = settings[ModelOptions]
    if server.runs_on == "http" and extra_secret(server.base_url, server.api_key_env):
        consent.require([consent.to_reach(settings.given)], path, flags)
    settings.shared = frozenset(shared - flags.keys())
    return settings


def _for_entry(top: Mapping[str, Any], entry: Mapping[str, Any]) -> dict[str, Any]:
    """The top level, without its server and that one's key if the entry runs elsewhere."""
    url = top.get("base_url")
    elsewhere = url and (entry.get("base_url", url) != url or str(entry.get("backend", "http")).lower() != "http")
    return {name: value for name, value in top.items() if not (elsewhere and name in SERVER)}


def _fixed_vote(settings: Settings) -> Settings:
    """With `adaptive_branching` switched off, its `default_branches` is the size of the vote."""
    values = settings.to_dict()
    count = max(values["default_branches"], values["min_branches"])
    count = values["branches"] or min(count, values["max_branches"] or count)
    return settings.changed(branches=count, default_branches=None)


def _read(path: Path) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The file's top level, and its `models`."""
    top = _block(read_yaml(path, "settings file"), [*declared(), "models", "adaptive_branching"], str(path))
    entries = _mapping(top.pop("models", None), f"models in {path}")
    return top, {str(name): _model_entry(entry, f"models.{name} in {path}") for name, entry in entries.items()}


def _is_mistyped(name: str, entries: Iterable[str]) -> bool:
    """Whether a model's name is nearly that of an entry, and cannot be meant as a hub id or a folder."""
    return "/" not in name and bool(get_close_matches(name.lower(), entries, cutoff=0.8)) and not Path(name).is_dir()


def _model_entry(entry: object, where: str) -> dict[str, Any]:
    values = _block(entry, [*declared(), "model_name", "model_type", "generation_params"], where)
    # Whether a model thinks is read from its chat template, so its stated type decides nothing.
    values.pop("model_type", None)
    values |= _block(values.pop("generation_params", None), _GENERATION, f"generation_params of {where}")
    if not _switch(values.pop("do_sample", True), f"do_sample of {where}"):
        values["temperature"] = 0.0
    return values


def _branching(block: object, where: str) -> dict[str, Any]:
    values = _block(block, _BRANCHING, where)
    values |= _block(values.pop("prefill_analysis", None), _ANALYSIS, f"prefill_analysis of {where}")
    if not _switch(values.pop("enabled", True), f"enabled of {where}"):
        values["strategy"] = "vote"
    return values


def _block(block: object, keys: Collection[str], where: str) -> dict[str, Any]:
    """A block's values under the names of their settings. Keys may be typed in any letter case, with - for _."""
    values: dict[str, Any] = {}
    for typed, value in _mapping(block, where).items():
        key = str(typed).lower().replace("-", "_")
        if key not in keys:
            raise InputError(f"Unknown key {typed!r} in {where}. {suggest(key, keys)}")
        if (name := _SYNONYMS.get(key, key)) in values:
            raise InputError(f"{typed!r} is given twice in {where}. Keep one.")
        if value is not None:
            values[name] = value
    return values


def _mapping(block: object, where: str) -> dict[Any, Any]:
    if block is not None and not isinstance(block, dict):
        raise InputError(f"{where} must hold `key: value` lines, with a space after each colon.")
    return block or {}


def _switch(value: object, where: str) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{where} must be true or false.")
    return value
