"""Benchmarks from the Hugging Face hub. Each is fetched once, so later runs see the same rows and need no network."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from forethought.errors import InputError
from forethought.tasks.columns import Row
from forethought.tasks.tables import aligned, as_cell, read_table

_ANSWER_WITHIN = 8  # seconds
_COPIES = "benchmarks-v1"


@dataclass(frozen=True)
class Hub:
    id: str
    configs: tuple[str, ...] = ("default",)
    split: str = "test"


def read_hub(hub: Hub, instead: str) -> list[Row]:
    """The rows of a data set. `instead` tells the user what to do without the hub."""
    from platformdirs import user_cache_path

    folder = user_cache_path("forethought") / _COPIES / hub.id
    copies = [folder / f"{config}.{hub.split}.json" for config in hub.configs]
    try:
        for config, copy in zip(hub.configs, copies, strict=True):
            if not copy.exists():
                _keep(_download(hub, config), copy)
    # The hub's clients raise errors of many unrelated types, which also differ between their versions.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"Cannot load {hub.id} from the Hugging Face hub ({cause}). {instead}") from error
    return aligned([row for copy in copies for row in read_table(copy)])


def _download(hub: Hub, config: str) -> list[Row]:
    from huggingface_hub import HfApi

    # `datasets` retries a dead or silent hub for minutes, so one short request goes first.
    revision = HfApi().dataset_info(hub.id, timeout=_ANSWER_WITHIN).sha
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # or it reports each load to a counter outside the hub
    rows = datasets.load_dataset(hub.id, config, split=hub.split, revision=revision).to_list()
    return [as_cell(row) for row in rows]


def _keep(rows: list[Row], copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=copy.parent) as scratch:
        whole = Path(scratch, copy.name)
        whole.write_text(json.dumps(rows))
        whole.replace(copy)
