"""Builds the manual as a searchable site in build/manual/site: python docs/website.py [serve]

The pages are written to be read in the repository, so the site is built from a copy whose links stay inside it.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parent
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")


def address(path: Path) -> Path:
    """Where a file is on the site. Examples and other text from outside docs/ become pages."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS)
    return Path("repository", f"{path.relative_to(DOCS.parent)}{'' if path.suffix in ('.md', '.png') else '.md'}")


def copy(path: Path, pages: Path) -> None:
    """Copy a file, and all that it links to."""
    target = pages / address(path)
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.suffix != ".md":
        shutil.copy(path, target)
        return
    text = path.read_text("utf-8")
    if path.suffix != ".md":
        target.write_text(f"# `{path.relative_to(DOCS.parent)}`\n\n````{path.suffix[1:]}\n{text}````\n", "utf-8")
        return
    linked = {link: (path.parent / link).resolve() for link in LINK.findall(text)}
    text = LINK.sub(lambda link: os.path.relpath(pages / address(linked[link[0]]), target.parent), text)
    target.write_text(re.sub(r"(?m)^(```\w+) run$", r"\1", text), "utf-8")  # "run" is for tests/test_docs.py
    for each in linked.values():
        copy(each, pages)


def build(folder: Path, *command: str) -> int:
    shutil.rmtree(folder, ignore_errors=True)
    for path in [*DOCS.rglob("*.md"), DOCS / "website.css"]:
        copy(path, folder / "pages")
    shutil.copy(DOCS / "website.yml", folder / "mkdocs.yml")
    return subprocess.call([sys.executable, "-m", "zensical", *(command or ["build", "--strict"])], cwd=folder)


if __name__ == "__main__":
    sys.exit(build(DOCS.parent / "build" / "manual", *sys.argv[1:]))
