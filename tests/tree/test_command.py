"""A search through the command, on a server that cannot continue a reply or give label probabilities."""

import json
from xml.etree import ElementTree

import pytest

from forethought.strategies.tree.puzzles.arithmetic import fault_in
from tests.backends.faulty_server import FaultyServer
from tests.support import forethought
from tests.tree.support import play_24

HOSTILE = "<script>&\x1b[2J[bold]"


@pytest.fixture
def server():
    def script(body, index):
        reply = play_24(body["messages"][-1]["content"])
        return [f"{HOSTILE}\n{reply}" if "=" in reply else reply]

    server = FaultyServer(script=script)
    yield server
    server.close()


def test_solve_prints_the_tree_and_exports_it(server, tmp_path):
    files = ["--tree", tmp_path / "t.svg", "--tree", tmp_path / "t.json"]
    done = forethought("solve", "4 9 10 13", "--task", "game24", "--base-url", server.url, "--model", "m", *files)
    assert done.returncode == 0, done.stderr
    assert fault_in(done.stdout.rpartition("Answer")[2].strip(), (4, 9, 10, 13)) is None
    assert "dropped: 99 is not on the table" in done.stdout and "Verified    yes" in done.stdout
    assert "<script>&[2J[bold]" in done.stdout and "\x1b" not in done.stdout

    tree = json.loads((tmp_path / "t.json").read_text())
    assert sum(node["tokens"] for node in tree["nodes"]) == server.completion_tokens
    boxes = ElementTree.parse(tmp_path / "t.svg").findall("{*}g")
    assert len({box.get("transform") for box in boxes}) == len(tree["nodes"])
    assert sum("path" in box.get("class") for box in boxes) == 4
    assert boxes[1].find("{*}text").text == "<script>&[2J[bold]"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["1 2 3", "--task", "game24"], "four whole numbers"),
        (["1 2 3 4", "--task", "game24", "--tree", "t.png"], ".svg or .json"),
        (["What is 2 + 2?", "--tree", "t.svg"], "Add --strategy tree"),
    ],
)
def test_bad_input_is_refused_before_any_request(server, tmp_path, arguments, message):
    done = forethought("solve", *arguments, "--base-url", server.url, "--model", "m", cwd=tmp_path)
    assert (done.returncode, server.bodies) == (2, []) and message in done.stderr
