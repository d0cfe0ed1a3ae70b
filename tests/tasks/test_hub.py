"""The real `datasets` library against a hub on loopback."""

import hashlib
import io
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from forethought.tasks.benchmarks import find_benchmark
from forethought.tasks.tables import as_cell

COMMIT = "a" * 40
CARD = """---
configs:
- config_name: main
  data_files:
  - {split: test, path: test.parquet}
  - {split: train, path: train.parquet}
---
"""
SCRIPT = """
from forethought.errors import InputError
from forethought.tasks import hub, load_task
hub._ANSWER_WITHIN = {seconds}
try:
    task = load_task("gsm8k")
    print(task.source, task.problems[0].gold, task.exemplars(1, 0)[0].answer)
except InputError as error:
    print(error)
"""


def parquet(gold):
    data = io.BytesIO()
    pq.write_table(pa.table({"question": ["How many?"], "answer": [f"Count.\n#### {gold}"]}), data)
    return data.getvalue()


FILES = {"README.md": CARD.encode(), "test.parquet": parquet(3), "train.parquet": parquet(4)}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "/resolve/" in path:
            body = FILES.get(path.rpartition("/")[2])
        elif "/tree/" in path or "/paths-info/" in path:
            listing = [{"type": "file", "path": name, "size": len(data), "oid": name} for name, data in FILES.items()]
            body = json.dumps(listing).encode()
        else:
            body = json.dumps({"id": "openai/gsm8k", "sha": COMMIT}).encode()
        self.send_response(200 if body else 404)
        if body is None:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(body or b"").hexdigest())
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        if body and self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def load_from(tmp_path):
    def load(port, seconds=30):
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        env |= {name: str(tmp_path) for name in ("HOME", "HF_HOME", "XDG_CACHE_HOME")}
        command = [sys.executable, "-c", SCRIPT.format(seconds=seconds)]
        return subprocess.check_output(command, env=env, text=True, timeout=180).strip()

    return load


def test_a_benchmark_comes_from_the_hub_once_and_then_needs_no_network(load_from):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            assert load_from(server.server_port) == "openai/gsm8k 3 4"
        finally:
            server.shutdown()
        # Still bound, but silent.
        assert load_from(server.server_port, seconds=0.2) == "openai/gsm8k 3 4"


@pytest.mark.parametrize("listening", [False, True], ids=["refusing", "silent"])
def test_an_unreachable_hub_points_to_the_folder_option(load_from, listening):
    with socket.socket() as hub:
        hub.bind(("127.0.0.1", 0))
        if listening:
            hub.listen()
        message = load_from(hub.getsockname()[1], seconds=0.2)
    assert "openai/gsm8k" in message
    assert "--data-dir" in message


@pytest.mark.parametrize(
    ("name", "row", "text", "gold"),
    [
        ("svamp", {"question_concat": "Bo. How?", "Answer": 5.0}, "Bo. How?", "5"),
        ("asdiv", {"body": "Bo.", "question": "How?", "answer": "5 (figs)"}, "Bo. How?", "5"),
        (
            "aqua",
            {"query": "Q: How? Answer Choices: (A)1 (B)2\nA: It is", "choices": ["(A)1", "(B)2"], "gold": [1]},
            "How?",
            "B",
        ),
        (
            "olympiad",
            {"question": "How?", "final_answer": ["$5$"], "is_multiple_answer": False, "unit": None},
            "How?",
            "5",
        ),
        ("repeat_copy", {"inputs": "repeat:\n\nQ: Say a twice\nA:", "targets": ["a a"]}, "Say a twice", "a a"),
    ],
)
def test_the_hubs_own_columns_are_read(name, row, text, gold):
    (entry,) = find_benchmark(name).layout(as_cell(row))
    assert (entry.text.strip(), entry.gold) == (text, gold)
