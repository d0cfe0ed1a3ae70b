"""MkDocs hooks that let the pages be written for the repository, and still make a site that stands alone."""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

DOCS = Path(__file__).resolve().parent
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
COPIED = "repository"  # where the site keeps the examples, figures and other files that lie outside docs/


def address(path):
    """Where a file of the repository is on the site. Source files become pages."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return f"{COPIED}/{path.relative_to(DOCS.parent).as_posix()}{'' if path.suffix in ('.md', '.png') else '.md'}"


def on_files(files, config):
    pages = [Path(file.abs_src_path) for file in files.documentation_pages()]
    linked = {(page.parent / link).resolve() for page in pages for link in LINK.findall(page.read_text("utf-8"))}
    for path in sorted(each for each in linked if each.is_file() and not each.is_relative_to(DOCS)):
        content = path.read_bytes()
        if path.suffix not in (".md", ".png"):
            content = f"# {path.relative_to(DOCS.parent)}\n\n````{path.suffix[1:]}\n{content.decode()}````\n".encode()
        files.append(File.generated(config, address(path), content=content))
    return files


def on_page_markdown(markdown, page, **_):
    here = Path(page.file.src_uri).parent
    folder = DOCS.parent / here.relative_to(COPIED) if here.is_relative_to(COPIED) else DOCS / here
    markdown = LINK.sub(lambda link: os.path.relpath(address((folder / link[0]).resolve()), here), markdown)
    return re.sub(r"^(```\w+) run$", r"\1", markdown, flags=re.MULTILINE)  # "run" is for tests/test_docs.py
