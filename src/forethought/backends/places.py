"""Finds a model on the hub or in a folder, and tells its states apart without reading the weights at every start."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_cache_path

from forethought.backends.complaints import explained
from forethought.errors import InputError
from forethought.files import protect

_LISTED = {".safetensors", ".bin", ".json", ".jinja", ".model"}
_READ = _LISTED | {".txt", ".tiktoken", ".spm", ".vocab", ".codes", ".tokenizer"}
SAVING = 2 * 10**9  # nanoseconds in which the rest of a checkpoint's files are written and renamed


class Place(NamedTuple):
    """Where a model is, and which state of it."""

    location: str  # a folder, or a name on the hub
    revision: str
    contents: str  # a name for what its files hold
    fetching: dict[str, Any]  # for `from_pretrained`


def locate(name: str) -> Place:
    with explained(name):
        folder = Path(name).expanduser()
        is_folder = folder.is_dir()
    if not is_folder:
        revision, cached_only = _hub_revision(name)
        return Place(name, revision, revision, {"revision": revision, "local_files_only": cached_only})
    if not (folder / "config.json").is_file():
        raise InputError(f"The folder {name} has no config.json. Name the folder that the model was saved in.")
    with explained(name):
        return Place(str(folder), *fingerprint(folder), {})


def _hub_revision(name: str) -> tuple[str, bool]:
    """The model's commit, and whether the hub is out of reach so that only the cached copy can serve."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

    cached = ""
    with suppress(errors.HFValidationError, errors.LocalEntryNotFoundError):
        cached = Path(hf_hub_download(name, "config.json", local_files_only=True)).parent.name
    try:
        # This asks once. Without a connection, a download would retry each file for half a minute.
        if get_hf_file_metadata(hf_hub_url(name, "config.json")).commit_hash == cached:
            return cached, False
        return Path(hf_hub_download(name, "config.json")).parent.name, False
    except errors.HFValidationError:
        cause = "it is neither a folder nor a hub id such as HuggingFaceTB/SmolLM2-360M-Instruct"
    except errors.GatedRepoError:
        cause = "it is gated. Accept its terms on the hub, and sign in with `hf auth login`"
    except Exception:
        cause = "it is not a folder, and the Hugging Face hub did not supply it. Check the name and the connection"
    if cached:
        return cached, True
    raise InputError(f"Unknown model {name!r}: {cause}.")


def fingerprint(folder: Path) -> tuple[str, str]:
    """The folder's revision, and a digest of the contents of the files that matter.

    Stores know a folder by a digest of its path and of its files' sizes and modification times. That stays its
    revision only where it can stand for nothing but the present contents. Otherwise the contents are the revision.
    """
    paths = [*sorted(folder.iterdir()), *sorted(folder.glob("additional_chat_templates/*"))]
    files = {path: path.stat() for path in paths if path.suffix in _READ and path.is_file()}
    # Libraries open these outside Python, where the guard on outputs does not see them.
    protect(path for path in files if path.suffix != ".json" or path.name.startswith(("tokenizer", "vocab")))
    listed = {path: stat for path, stat in files.items() if path.suffix in _LISTED and path.parent == folder}
    listing = _digest((str(folder.resolve()), [(path.name, s.st_size, s.st_mtime_ns) for path, s in listed.items()]))
    # The system sets a file's change time at every write, and no program can set it back.
    stamp = _digest([(path.name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for path, s in files.items()])

    memo, known = user_cache_path("forethought") / "checkpoints" / f"{listing}.json", {}
    with suppress(OSError, ValueError):
        known = json.loads(memo.read_text())
    if known.get("stamp") != stamp:
        contents = _digest([(path.name, _read(path)) for path in files])
        untouched = max(s.st_ctime_ns for s in files.values()) <= max(s.st_mtime_ns for s in listed.values()) + SAVING
        known = {"listed": contents if untouched else None} | known | {"stamp": stamp, "contents": contents}
        with suppress(OSError):
            memo.parent.mkdir(parents=True, exist_ok=True)
            memo.write_text(json.dumps(known))
    return listing if known["listed"] == known["contents"] else known["contents"], known["contents"]


def _read(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:40]
