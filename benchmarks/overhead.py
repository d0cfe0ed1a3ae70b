"""Forethought's own time and memory in an evaluation, measured with a model that answers at once.

    python benchmarks/overhead.py [--sizes 1000 10000] [--branches 16] [--keep FOLDER]

Each size runs in a fresh process with a fresh store, through `forethought.evaluate`: reading the task, voting,
grading, storing every sample and computing the metrics. The same call is then repeated, to time a resume.
"""

import argparse
import asyncio
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from forethought import evaluate
from forethought.model import Confidence, ModelInfo, Sample, Sampling, Stream

WORKING = "Each of the two boxes holds the same number of pencils, so we add that number to itself.\n" * 7
TOKENS = 150
CONFIDENCE = Confidence((-0.3,) * TOKENS, (-9.0,) * TOKENS, (0.7,) * TOKENS)


class InstantModel:
    """Writes samples of a usual length, with all three confidence series. A quarter of its answers are wrong."""

    info = ModelInfo("instant", {"backend": "instant"}, Sampling(max_tokens=512), caches_prompts=True)

    def render(self, prompt):
        return "\n".join(message.content for message in prompt.messages)

    def count(self, prompt):
        return 40

    def load(self):
        pass

    def stream(self, requests):
        number = int(re.search(r"\d+", self.render(requests[0].prompt))[0])
        streams = [Stream(lambda: None) for _ in requests]
        for stream, request in zip(streams, requests, strict=True):
            text = f"{WORKING}The answer is {2 * number + max(0, request.seed % 12 - 8)}."
            asyncio.get_running_loop().call_soon(stream.finish, Sample(text, "stop", 40, TOKENS, CONFIDENCE))
        return streams

    async def aclose(self):
        pass


def write_task(path, problems):
    question = "Two boxes hold {} pencils each. How many pencils are there?"
    path.write_text("".join(json.dumps({"question": question.format(n), "answer": 2 * n}) + "\n" for n in problems))
    return path


def timed(task, branches, store):
    wall, cpu = time.perf_counter(), time.process_time()
    run = evaluate(task, InstantModel(), branches=branches, store=store)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    samples = run.metrics["total"] * branches
    assert run.metrics["usage"]["generated_tokens"] == samples * TOKENS
    return {"wall_ms_per_sample": 1000 * wall / samples, "cpu_ms_per_sample": 1000 * cpu / samples}


def measure(problems, branches, folder):
    timed(write_task(folder / "warm-up.jsonl", range(50)), branches, folder / "warm-up.sqlite")  # pays for imports
    task, store = write_task(folder / "pencils.jsonl", range(problems)), folder / "store.sqlite"
    before = psutil.Process().memory_info().rss
    first = timed(task, branches, store)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "problems": problems,
        **first,
        "peak_mib": peak / 2**20,
        "added_kib_per_problem": (peak - before) / 1024 / problems,
        "store_kib_per_sample": store.stat().st_size / 1024 / problems / branches,
        "resume": timed(task, branches, store),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--branches", type=int, default=16)
    parser.add_argument("--keep", type=Path, help="keep each size's store under this folder, to build a report from")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(measure(options.sizes[0], options.branches, options.keep)))
        return
    runs = []
    with tempfile.TemporaryDirectory() as scratch:
        for size in options.sizes:
            folder = (options.keep or Path(scratch)) / str(size)
            folder.mkdir(parents=True)  # an earlier store would turn the measurement into a resume
            flags = ["--child", f"--sizes={size}", f"--branches={options.branches}", f"--keep={folder}"]
            runs.append(json.loads(subprocess.check_output([sys.executable, __file__, *flags])))
    figures = ("wall_ms_per_sample", "cpu_ms_per_sample", "peak_mib", "added_kib_per_problem")
    ratios = {name: runs[-1][name] / runs[0][name] for name in figures if runs[0][name]}
    print(json.dumps({"branches": options.branches, "runs": runs, "last_over_first": ratios}, indent=2))


if __name__ == "__main__":
    main()
