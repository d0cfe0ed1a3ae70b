"""`optimize`, `inspect` and `solve` as a user runs them, against a server with a cheap and a dear model."""

import json
import subprocess
import sys
import threading
from pathlib import Path

from tests.backends.faulty_server import FaultyServer
from tests.support import forethought
from tests.workflows import sums

SETTINGS = """
base_url: {url}
max_tokens: 100
models:
  dear: {{input_price: 10, output_price: 10}}
  cheap: {{input_price: 1, output_price: 1}}
"""


def test_a_killed_search_continues_and_its_points_can_be_inspected_and_used():
    reached, marked = threading.Event(), "<script>alert(1)</script>"

    def script(body, index):
        if body["model"] == "cheap" and Path("sums-frontier/search.json").exists() and not reached.is_set():
            reached.set()
            process.kill()
        return [f"{marked} {sums.reply([message['content'] for message in body['messages']])}"]

    server = FaultyServer(script=script)
    try:
        Path("models.yaml").write_text(SETTINGS.format(url=server.url.replace("//", "//user:made-up-password@")))
        sums.workflow_file("def load():", "def load():\n    print('noise')", "172", "144")
        command = ["optimize", "flow.py", "--config", "models.yaml", "--model", "dear", "--models", "cheap", "--json"]
        process = subprocess.Popen([sys.executable, "-m", "forethought", *command], stderr=subprocess.DEVNULL)
        assert process.wait() != 0
        assert reached.is_set()
        kept = json.loads(Path("sums-frontier/search.json").read_text())["trials"]

        done = forethought(*command)
        assert done.returncode == 0, done.stderr
        result = json.loads(done.stdout)
        assert json.loads(Path("sums-frontier/search.json").read_text())["trials"][: len(kept)] == kept
        best = result["frontier"][0]
        assert (result["cost_unit"], best["test"]["quality"]) == ("money", 1)
        assert best["versus_original"]["cost_ratio"] < 0.5
        assert not [path for path in Path("sums-frontier").iterdir() if b"made-up-password" in path.read_bytes()]
        assert marked not in (page := Path(result["report"]).read_text())
        assert "&lt;script&gt;" in page

        shown = forethought("inspect", best["path"]).stdout
        assert f"model: cheap at {server.url}  (was dear at {server.url})" in shown
        assert "Demonstration 2" in shown
        solved = forethought("solve", "What is 200 + 1?", "--strategy", best["path"], "--json")
        assert json.loads(solved.stdout)["answer"] == "201", solved.stderr
        assert server.bodies[-1]["model"] == "cheap"
    finally:
        server.close()
