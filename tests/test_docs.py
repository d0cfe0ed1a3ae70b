"""The manual is true: its links resolve, its commands parse, its examples run, and its reference is current.

Every `sh`, `console` and `python` block of the README and of docs/ is checked. One whose fence says `run`, as in
```sh run, is also run. A page's examples run in order in one new folder, which holds `problems.csv` and
`examples`. A block whose first line is a comment such as `# mine.py` is saved there under that name. Whatever model
they name is a scripted one, and any benchmark is like that file. Of a shell block, only the `forethought`
commands are run.
"""

import ast
import json
import re
import shlex
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from docs import reference, website
from forethought import backends
from forethought.cli import app
from forethought.tasks import loading
from tests.support import ROOT, ScriptedModel

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SHELLS = {"sh", "bash", "shell", "console"}
PROBLEMS = "question,answer\n" + "".join(f"What is {n} times 6?,{6 * n}\n" for n in range(4, 10))
SIGNALS = {"entropy": 1.0, "kl_divergence": 5.0, "confidence": 0.5}


def name_of(page):
    return str(page.relative_to(ROOT))


each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    seen, found = Counter(), set()
    for opening, inline in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            slug = re.sub(r"[^\w\- ]", "", "".join(part.content for part in inline.children).lower()).replace(" ", "-")
            found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return found


def broken_links(page):
    for part in (part for token in tokens(page) for part in token.children or ()):
        link = part.attrGet("href") or part.attrGet("src")
        if link and not (url := urlsplit(link)).scheme:
            target = page.parent / unquote(url.path) if url.path else page
            anchor = unquote(url.fragment) if target.suffix == ".md" else ""
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield link


def blocks(page, languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info.partition(" ")[0] in languages]


def commands(block):
    """The arguments of each `forethought` command in a block, up to any pipe, redirection or comment."""
    text = block.content.replace("\\\n", " ")
    prompt = r"\$ " if block.info.startswith("console") else r"(?:\$ )?"
    for start in re.finditer(rf"^{prompt}(?:\w+=\S+ +)*(?:forethought|python3? -m forethought) ", text, re.MULTILINE):
        # Reads on past the end of the line only while a quotation is open.
        words = re.match(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|(?!\s+(?:#|\d>))[^\n|&;<>])*""", text[start.end() :])[0]
        yield shlex.split(words)


def parse(arguments):
    """Does all that the command line does before it calls the command."""
    command = typer.main.get_command(app)
    while arguments and arguments[0] in getattr(command, "commands", ()):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    if not {"--help", "-h"} & set(arguments):
        assert not hasattr(command, "commands"), f"There is no command {arguments[:1]}"
        command.make_context("forethought", list(arguments))


@each_page
def test_links_resolve(page):
    assert list(broken_links(page)) == []


@each_page
def test_commands_and_code_parse(page):
    for block in blocks(page, SHELLS):
        for arguments in commands(block):
            try:
                parse(arguments)
            except Exception as error:
                pytest.fail(f"{page.name}:{block.map[0] + 1}: forethought {shlex.join(arguments)}\n{error}", False)
    for block in blocks(page, {"python"}):
        compile(placed(block), page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


def placed(block):
    """The block's code, on the lines that it has in its page."""
    return "\n" * (block.map[0] + 1) + block.content


def runnable(page):
    return [block for block in blocks(page, {*SHELLS, "python"}) if "run" in block.info.split()]


def reply(request):
    prompt = request.prompt
    if prompt.labels:
        return prompt.labels[request.seed % 4 == 0]
    if prompt.format:
        return '{"name": "Okafor", "people": 3}'
    if "python" in "".join(message.content for message in prompt.messages).lower():
        return "ans = 6 * 7\n```" if "```" in prompt.prefix else "```python\nans = 6 * 7\n```"
    return f"The answer is {42 if request.seed % 4 else 36}."


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    def open_model(settings):
        return ScriptedModel(reply, SIGNALS, name=settings.model, identity={"model": settings.model})

    def benchmark_task(benchmark, _, split):
        name = "-".join(filter(None, [benchmark.name, split]))
        (tmp_path / f"{name}.csv").write_text(PROBLEMS.replace("What", f"({name}) What"))
        return loading.load_task(f"{name}.csv")

    (tmp_path / "problems.csv").write_text(PROBLEMS)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("FORETHOUGHT_STORE", str(tmp_path / "store.sqlite"))
    monkeypatch.setattr("socket.getaddrinfo", lambda host, *_, **__: pytest.fail(f"An example reached for {host}"))
    monkeypatch.setattr(backends, "open_model", open_model)
    monkeypatch.setattr(loading, "_benchmark_task", benchmark_task)


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=name_of)
def test_examples_run(page, stand_ins, tmp_path):
    def chosen(text):
        """Which points a search keeps depends on their latency, so a reader names one that is there."""
        return re.sub(r"([\w-]+)/point-\d+\.yaml", lambda found: str(min(Path(found[1]).glob("point-*"))), text)

    for block in blocks(page, {"python", "yaml"}):
        if named := re.match(r"# (\w+\.(?:py|yaml))\n", block.content):
            (tmp_path / named[1]).write_text(block.content)
    names = {}
    for block in runnable(page):
        if block.info.startswith("python"):
            exec(compile(chosen(placed(block)), page, "exec"), names)
            continue
        found = list(commands(block))
        assert found, f"{page.name}:{block.map[0] + 1} has no forethought command to run"
        for arguments in found:
            result = CliRunner().invoke(app, [*map(chosen, arguments)], catch_exceptions=False)
            assert result.exit_code == 0, f"forethought {shlex.join(arguments)}\n{result.output}"


def test_the_reference_is_current():
    for path, text in reference.pages().items():
        assert path.read_text("utf-8") == text, "Run python docs/reference.py"


def test_the_site_has_every_page_in_its_menu_and_search_and_fetches_nothing(tmp_path):
    assert website.build(tmp_path) == 0
    site = tmp_path / "site"
    indexed = {entry["location"] for entry in json.loads((site / "search.json").read_bytes())["items"]}
    for page in PAGES[1:]:
        name = page.relative_to(ROOT / "docs").with_suffix(".html").as_posix().replace("README", "index")
        html = (site / name).read_text("utf-8")
        assert name in indexed
        assert "md-nav__link--active" in html, f"Add {page.name} to the menu in docs/website.yml"
        assert "```" not in re.sub(r"(?s)<code.*?</code>", "", html), f"A fence of {name} was not understood"
        assert not re.findall(r"<(?:script|link|img)[^>]+(?:src|href)=.(?:https?:)?//", html)


def test_the_checks_find_mistakes(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `--b`, c\n[1](#a---b-c) [2](#a) [3](page.md#a) ![4](gone.png) `[5](code)`\n"
        "```sh\nKEY=1 forethought solve 'a #1 |\nb' \\\n  --json | jq  # comment\nforethought tasks > out\n```\n"
    )
    assert list(broken_links(page)) == ["#a", "page.md#a", "gone.png"]
    assert list(commands(blocks(page, SHELLS)[0])) == [["solve", "a #1 |\nb", "--json"], ["tasks"]]
    for line, message in [
        ("solv", "no command"),
        ("runs lst", "no command"),
        ("eval gsm8k --limt 3", "No such option"),
        ("eval gsm8k --limit few", "valid integer"),
        ("eval", "Missing"),
    ]:
        with pytest.raises(Exception, match=message):
            parse(line.split())
