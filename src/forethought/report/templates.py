"""What every HTML page is made from."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

PROBLEM_SCRIPTS = ("text.js", "problem.js", "tree.js")  # these draw one problem


def environment() -> Environment:
    made = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {"base64": _base64, "digest": _digest}
    return made


def assets(*names: str) -> str:
    """These scripts or style sheets, as one."""
    return "\n".join((files(__package__) / "assets" / name).read_text("utf-8") for name in names)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _digest(source: str) -> str:
    """What a Content-Security-Policy calls this script or style sheet."""
    return "sha256-" + _base64(hashlib.sha256(source.encode()).digest())
