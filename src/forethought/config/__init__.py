"""Settings from a YAML file and from flags, which override it."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from forethought.config import trust
from forethought.config.documents import read_yaml
from forethought.config.points import OF_A_MODEL, SERVER, is_code, is_path, portable, read_point, with_model
from forethought.errors import InputError, suggest
from forethought.settings import Settings, validate

# The keys of each block, and the setting that each stands for.
_SAME = {name: name for name in Settings.model_fields}
_ENTRY = _SAME | {name: name for name in ("model_type", "generation_params")} | {"model_name": "model"}
_GENERATION = {name: name for name in ("max_tokens", "temperature", "top_p", "top_k", "stop", "do_sample")} | {
    "max_new_tokens": "max_tokens"
}
_BRANCHING = {
    name: name for name in ("enabled", "min_branches", "max_branches", "default_branches", "prefill_analysis")
}
_ANALYSIS = {name: name for name in ("entropy_threshold", "kl_divergence_threshold", "confidence_threshold")}
_TOP = _SAME | {name: name for name in ("models", "adaptive_branching")}


def resolve(values: Mapping[str, Any]) -> Settings:
    """Settings from keyword values. `config` names a file; `None` means that a value was not given."""
    given = {name: value for name, value in values.items() if value is not None or name not in _SAME}
    if path := given.pop("config", None):
        given = _over_file(given, Path(path).expanduser())
    if is_path(strategy := given.get("strategy")) and not is_code(strategy):
        given = _over_point(given, Path(str(strategy)).expanduser())
    return validate(given)


def model_entry(config: str | Path | None, name: str) -> str | dict[str, Any]:
    """The settings of the entry with this name in a settings file, as a step may give them; or else the name."""
    if config is None:
        return name
    path = Path(config).expanduser()
    entries = _mapping(_block(read_yaml(path, "settings file"), _TOP, str(path)).get("models"), f"models in {path}")
    if name not in entries:
        return name
    own = _model_entry(entries[name], f"models.{name} in {path}")
    settings = resolve({"config": path, "model": name}).model_dump(mode="json", include={*own, *SERVER, "model"})
    return {key: value for key, value in settings.items() if portable(key, value)}


def _over_point(given: dict[str, Any], path: Path) -> dict[str, Any]:
    """A saved workflow runs on the model that it was measured with, unless another is named."""
    point, own = read_point(path), validate(given).model_dump(exclude_unset=True)
    if "model" not in given:
        saved = {name: value for name, value in point.settings.items() if name in OF_A_MODEL}
        given = with_model(saved, own)
    code = point.code(path)
    running = [trust.to_run(code, trust.read_code(code))] if code else []
    trust.require([*running, *trust.servers(point, given)], path, own)
    return given


def _over_file(given: dict[str, Any], path: Path) -> dict[str, Any]:
    values = _block(read_yaml(path, "settings file"), _TOP, str(path))
    entries = _mapping(values.pop("models", None), f"models in {path}")
    models = {str(name): _model_entry(entry, f"models.{name} in {path}") for name, entry in entries.items()}
    values |= _branching(values.pop("adaptive_branching", None), f"adaptive_branching in {path}")

    name = given.get("model", values.get("model"))
    if name is None and len(models) > 1:
        raise InputError(f"{path} has several models ({', '.join(models)}). Choose one with --model.")
    name = next(iter(models), None) if name is None else str(name)
    if name in models:
        values |= {"model": name} | models[name]
        given = {key: value for key, value in given.items() if key != "model"}
    elif name and not (values | given).get("base_url") and _is_mistyped(name, models):
        raise InputError(f"{path} has no model {name!r}. {suggest(name, models)}")
    if is_code(values.get("strategy")) or "trust_workflow" in values:
        raise InputError(f"{path} cannot name a .py strategy, or set trust_workflow. Give that as a flag.")
    for key in ("exemplars", "store", *(["strategy"] if is_path(values.get("strategy")) else [])):
        if isinstance(values.get(key), str):
            values[key] = path.parent / Path(values[key]).expanduser()
    return values | given


def _is_mistyped(name: str, entries: Iterable[str]) -> bool:
    """Whether a model's name is nearly that of an entry, and cannot be meant as a hub id or a folder."""
    return "/" not in name and bool(get_close_matches(name.lower(), entries, cutoff=0.8)) and not Path(name).is_dir()


def _model_entry(entry: object, where: str) -> dict[str, Any]:
    values = _block(entry, _ENTRY, where)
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


def _block(block: object, keys: Mapping[str, str], where: str) -> dict[str, Any]:
    """A block's values under the names of their settings. Keys may be typed in any letter case, with - for _."""
    values: dict[str, Any] = {}
    for typed, value in _mapping(block, where).items():
        key = str(typed).lower().replace("-", "_")
        if key not in keys:
            raise InputError(f"Unknown key {typed!r} in {where}. {suggest(key, keys)}")
        if keys[key] in values:
            raise InputError(f"{typed!r} is given twice in {where}. Keep one.")
        if value is not None:
            values[keys[key]] = value
    return values


def _mapping(block: object, where: str) -> dict[Any, Any]:
    if block is not None and not isinstance(block, dict):
        raise InputError(f"{where} must hold `key: value` lines, with a space after each colon.")
    return block or {}


def _switch(value: object, where: str) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{where} must be true or false.")
    return value
