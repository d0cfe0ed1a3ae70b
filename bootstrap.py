"""Sets Forethought up in `.venv` beside this file, and runs it.

python3 bootstrap.py solve "A question"    any forethought command
python3 bootstrap.py test [PYTEST ARGS]    the tests; with no arguments, all of them in two processes
python3 bootstrap.py docs [serve]          the manual as a site: built in build/manual, or served on this machine
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# On Linux the usual torch brings gigabytes of CUDA libraries. These are tried in turn where there is no GPU: the
# tested version from wherever pip is set to look, and then PyTorch's own index.
CPU_TORCH = (
    ["torch==2.13.0+cpu"],
    ["torch", "--index-url", "https://download.pytorch.org/whl/cpu", "--retries", "1"],
)
# Each one's module, and its arguments where none are given.
TOOLS = {"test": ("pytest", "--numprocesses", "2", "--dist", "loadfile"), "docs": ("docs.website",)}


def pip(*arguments: str, quiet: bool = False) -> bool:
    command = [str(PYTHON), "-m", "pip", "install", "--disable-pip-version-check", "--quiet", *arguments]
    return subprocess.call(command, stdout=sys.stderr, stderr=subprocess.DEVNULL if quiet else None) == 0


def set_up(extras: str) -> None:
    """Install the project, unless it was installed from these same build files."""
    sources = [ROOT / "pyproject.toml", ROOT / "setup.py", *sorted(ROOT.glob("src/**/*.[ch]"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    stamp = ENVIRONMENT / f"installed{extras}"
    if any(each.exists() and each.read_text() == digest for each in (stamp, ENVIRONMENT / "installed[dev]")):
        return
    print("Installing Forethought in .venv. The first time takes a few minutes.", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    wants_cpu_build = sys.platform == "linux" and not shutil.which("nvidia-smi")
    if wants_cpu_build and not any(pip(*source, "--no-deps", quiet=True) for source in CPU_TORCH):
        print("No CPU build of torch is within reach, so the usual, larger one is used.", file=sys.stderr)
    if not pip("--editable", f"{ROOT}{extras}"):
        sys.exit("The installation failed. The messages above say why.")
    stamp.write_text(digest)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Forethought needs Python 3.11 or later.")
    tool = TOOLS.get(arguments[0]) if arguments else None
    set_up("[dev]" if tool else "")
    if tool:
        os.chdir(ROOT)
    command = [str(PYTHON), "-m", *([tool[0], *(arguments[1:] or tool[1:])] if tool else ["forethought", *arguments])]
    # Replacing this process leaves Ctrl-C to the command itself. Windows cannot do that.
    return subprocess.call(command) if os.name == "nt" else os.execv(PYTHON, command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
