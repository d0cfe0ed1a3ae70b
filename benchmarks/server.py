"""What `serve` adds to a request, and what 64 clients at once gain from sharing the engine's batch.

Run from the repository's root: python -m benchmarks.server overhead | clients | routing POOL...
Each part replaces its own entry in benchmarks/results/server.json.
"""

import asyncio
import gzip
import http.client
import json
import multiprocessing
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil
from openai import AsyncOpenAI

from forethought.answers.open import Open
from forethought.model import Sample, ToolCall
from forethought.records import Branch
from forethought.report.statistics import wilson
from forethought.runtime import Runtime
from forethought.server import Limits, Offers, Server, Service, bind, offered
from forethought.settings import Settings
from forethought.strategies.draws.draw import answered
from forethought.wire import has_answer
from tests.support import SMALL_MODEL, ScriptedModel

RESULTS = Path(__file__).parent / "results" / "server.json"
ROUNDS, REQUESTS = 5, 200
CLIENTS, ALONE, TOKENS, REPEATS = 64, 6, 32, 3
WORKING = "Each crate holds the same number of apples, so we multiply the two numbers together. " * 8
SCHEMA = {"type": "object", "properties": {"crates": {"type": "integer"}, "apples": {"type": "integer"}}}
CASES = {
    **{name: {"model": name} for name in ("cot", "adaptive", "vote-16")},
    "adaptive, JSON": {"response_format": {"type": "json_schema", "json_schema": {"name": "count", "schema": SCHEMA}}},
    "adaptive, tools": {"tools": [{"type": "function", "function": {"name": "count", "parameters": SCHEMA}}]},
    "adaptive, responses": {"input": ""},
}


def question(number):
    return f"There are {number + 2} crates with 12 apples in each. How many apples are there?"


def instant(request):
    """Every branch has a text of its own, so that no cache of ours flatters the figure."""
    fields = json.dumps({"crates": 4, "apples": 48}, indent=request.seed % 4)
    if request.prompt.tools:
        return Sample("", "stop", 40, 12, tool_calls=(ToolCall("count", fields),))
    return fields if request.prompt.format else f"{WORKING}({request.seed}) The answer is 42."


def serve_instant(pipe):
    model = ScriptedModel(instant, context_length=8192)
    settings, listener = Settings(), bind("127.0.0.1", 0, None)
    service = Service(Offers(offered(settings), model, Limits()), Runtime(settings, model), Limits())
    pipe.send(listener.getsockname()[1])
    Server(service).run([listener])


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def spread(values):
    return {"median": statistics.median(values), "least": min(values), "most": max(values)}


def overhead():
    """Whole round trips over an instant model, one at a time, from another process."""
    near, far = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve_instant, args=(far,), daemon=True)
    server.start()
    connection, process = http.client.HTTPConnection("127.0.0.1", near.recv()), psutil.Process(server.pid)

    def trip(case, stream, number):
        path, field = ("responses", "input") if "input" in CASES[case] else ("chat/completions", "messages")
        body = CASES[case] | {"stream": stream, field: [{"role": "user", "content": question(number)}]}
        start = time.perf_counter()
        connection.request("POST", f"/v1/{path}", json.dumps(body).encode())
        text = connection.getresponse().read()
        elapsed = time.perf_counter() - start
        assert b'"trace_id"' in text, text
        return elapsed * 1000

    cases = [(case, stream) for case in CASES for stream in (False, True)]
    walls, cpus = {case: [] for case in cases}, {case: [] for case in cases}
    for case in cases:
        trip(*case, 0)
    for _ in range(ROUNDS):
        for case in cases:
            before = cpu_seconds(process)
            walls[case] += [trip(*case, number) for number in range(REQUESTS)]
            cpus[case].append((cpu_seconds(process) - before) / REQUESTS * 1000)
    server.terminate()
    return {
        f"{model}{', streamed' * stream}": {
            "requests": ROUNDS * REQUESTS,
            "server_cpu_ms": spread(cpus[model, stream]),
            "round_trip_ms_median": statistics.median(walls[model, stream]),
            "round_trip_ms_p95": statistics.quantiles(walls[model, stream], n=20)[-1],
        }
        for model, stream in cases
    }


async def _clients(url, process):
    client, numbers = AsyncOpenAI(base_url=url, api_key="unused", max_retries=0), iter(range(10**6))
    outcomes = Counter()

    async def ask(stream):
        fields = {"model": "cot", "messages": [{"role": "user", "content": question(next(numbers))}]}
        try:
            if stream:
                fields |= {"stream": True, "stream_options": {"include_usage": True}}
            reply = await client.chat.completions.create(**fields, max_tokens=TOKENS, seed=0)
            usage = [chunk async for chunk in reply][-1].usage if stream else reply.usage
        except Exception as error:
            outcomes[type(error).__name__] += 1
            return 0
        outcomes["answered"] += 1
        return usage.completion_tokens

    await ask(False)
    rates = {"alone": [], "together": []}
    for _ in range(REPEATS):
        before = cpu_seconds(process)
        tokens = sum([await ask(turn % 2) for turn in range(ALONE)])
        rates["alone"].append(tokens / (cpu_seconds(process) - before))
        before = cpu_seconds(process)
        tokens = sum(await asyncio.gather(*(ask(turn % 2) for turn in range(CLIENTS))))
        rates["together"].append(tokens / (cpu_seconds(process) - before))
    return {
        "model": SMALL_MODEL,
        "outcomes": outcomes,
        "tokens_per_server_cpu_second": {name: spread(values) for name, values in rates.items()},
        "gain": spread([many / one for one, many in zip(*rates.values(), strict=True)]),
    }


def clients():
    """The real command and the official SDK. Half of the clients stream, and every question is another."""
    command = [sys.executable, "-m", "forethought", "serve", "--model", SMALL_MODEL, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            return asyncio.run(_clients(server.stdout.readline().split()[-1], psutil.Process(server.pid)))
        finally:
            server.terminate()


def routing(*files):
    """How often the first recorded reply to a question with a short answer would be taken for one, and so voted on."""
    found = {}
    for file in map(Path, files):
        with gzip.open(file, "rt") as lines:
            pairs = [(row["question"], row["texts"][0]) for row in map(json.loads, lines) if row.get("texts")]
        voted = sum(has_answer(asked, answered(Branch(text, None), Open(asked))) for asked, text in pairs)
        found[file.name] = {"questions": len(pairs), "voted": voted, "interval": wilson(voted, len(pairs))}
    return found


if __name__ == "__main__":
    part, *arguments = sys.argv[1:]
    measured = {part: {"overhead": overhead, "clients": clients, "routing": routing}[part](*arguments)}
    print(json.dumps(measured, indent=2))
    earlier = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.write_text(json.dumps(earlier | measured, indent=2) + "\n")
