"""From what a user typed to settings: flags or keywords, over a settings file, over a saved workflow."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from forethought.errors import InputError
from forethought.model import Model, ModelInfo
from forethought.settings import ModelOptions, Settings, StrategyOptions, declared, layered
from forethought.settings.files import entries_in, over_file
from forethought.settings.groups import is_code, is_path
from forethought.settings.values import SERVER
from forethought.usercode import spec_of
from forethought.workflows.saved import OF_A_MODEL, as_json, portable, read_saved


def resolve(values: Mapping[str, Any], *, any_strategy: bool = False) -> Settings:
    """`config` names a file, and `None` means that a value was not given.

    With `any_strategy`, the caller will choose the strategy, so the file may hold keys for others.
    """
    given = {name: value for name, value in values.items() if value is not None or name not in declared()}
    if isinstance(given.get("task"), type):
        given["task"] = spec_of(given["task"])
    path = given.pop("config", None)
    settings = over_file(Path(path).expanduser(), given) if path else Settings(**given)
    if any_strategy:
        settings.shared |= settings.given.keys() - given.keys() - ModelOptions.names()
    strategy = settings[StrategyOptions].strategy or ""
    if is_path(strategy) and not is_code(strategy):
        return _over_saved(settings, Path(strategy).expanduser())
    return settings


def name_or_model(model: object) -> tuple[object, Model | None]:
    """Python callers give either the `model` setting or an open model. The other of the two is `None`."""
    if model is None or isinstance(model, str | os.PathLike):
        return model, None
    if not isinstance(getattr(model, "info", None), ModelInfo):
        raise InputError(
            f"model cannot be a {type(model).__name__} object. Give the model's name, and for a server its base_url, "
            'as in model="gpt-4o-mini", base_url="https://api.openai.com/v1".'
        )
    return None, cast(Model, model)


def model_entry(own: Mapping[str, Any], name: str) -> str | dict[str, Any]:
    """The settings of the entry with this name in the user's settings file, as a step may give them; or the name."""
    config = own.get("config")
    entries = entries_in(Path(config).expanduser()) if config else {}
    if name not in entries:
        return name
    chosen = resolve({"config": config, "model": name, "trust_workflow": own.get("trust_workflow")})
    values = as_json(chosen, {*entries[name], *SERVER, "model"})
    return {key: value for key, value in values.items() if portable(key, value)}


def _over_saved(own: Settings, path: Path) -> Settings:
    """A saved workflow runs on the model that it was measured with, unless another is named."""
    saved, settings = read_saved(path), own
    if "model" not in own.given:
        model = {name: value for name, value in saved.settings.items() if name in OF_A_MODEL}
        settings = Settings(**layered(model, own.given))
        settings.shared = own.shared | (model.keys() - own.given.keys())
    saved.require_consent(path, settings.given, own.given)
    return settings
