"""The two installs. `forethought-slim` has the same code as `forethought`, without the large libraries."""

from importlib.util import find_spec

from forethought.errors import InputError

# What only the full install has, and the work that needs it.
_NEEDED_FOR = {
    "torch": "A local model",
    "transformers": "A local model",
    "datasets": "Downloading a benchmark",
    "huggingface_hub": "Downloading a benchmark",
    "pyarrow": "A Parquet file",
    "pandas": "A data frame",
    "matplotlib": "Drawing figures",
    "scipy": "Calibrating",
    "sklearn": "Calibrating",
}


def explain(error: ModuleNotFoundError) -> InputError | None:
    """What to tell the user, if the missing module is one that the slim install leaves out."""
    library = (error.name or "").partition(".")[0]
    return _not_installed(library) if library in _NEEDED_FOR else None


def require_local() -> None:
    if find_spec("torch") is None:
        raise _not_installed("torch", " To call a remote model instead, give its address with --base-url.")


def version() -> str:
    """Of Forethought, whichever way it was installed."""
    from importlib import metadata

    try:
        return metadata.version("forethought")
    except metadata.PackageNotFoundError:
        return metadata.version("forethought-slim")


def _not_installed(library: str, more: str = "") -> InputError:
    remedy = "Run `pip install .` in Forethought's folder for the full install."
    return InputError(f"{_NEEDED_FOR[library]} needs {library}, which is not installed. {remedy}{more}")
