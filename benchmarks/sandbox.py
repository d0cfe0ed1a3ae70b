"""Measures how long a program takes in the sandbox, beside a fresh Python process that runs the same one.

Usage: python benchmarks/sandbox.py [--repeats 200]
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from forethought.sandbox import run_program

PROGRAMS = {
    "arithmetic": "eggs = 19 - 4 - 6\nans = eggs * 2",
    "numpy": "import numpy as np\nans = np.array([3, 6, 9]).sum()",
    "sympy_loaded": "import sympy\nans = sympy.Rational(54, 3)",
    "sympy_solve": "from sympy import Symbol, solve\nage = Symbol('age')\nans = solve(3 * age - 54, age)[0]",
}


def run(code, sandbox="kernel"):
    result = run_program(code, sandbox=sandbox)
    assert result.value == 18, result


def milliseconds(action, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
    times.sort()
    return {
        "median_ms": round(statistics.median(times), 2),
        "p95_ms": round(times[repeats * 95 // 100], 2),
        "n": repeats,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    repeats = parser.parse_args().repeats
    simple = PROGRAMS["arithmetic"]

    report = {
        "machine": platform.machine(),
        "cores": os.cpu_count(),
        "first_call": milliseconds(partial(run, simple), 1),
    }
    for name, code in PROGRAMS.items():
        warm = milliseconds(partial(run, code), repeats)
        fresh = milliseconds(partial(subprocess.run, [sys.executable, "-c", code], check=True), max(repeats // 40, 1))
        speedup = round(fresh["median_ms"] / warm["median_ms"], 1)
        report[name] = {"sandbox": warm, "fresh_unconfined_process": fresh, "speedup": speedup}
    report["monty_arithmetic"] = milliseconds(partial(run, simple, "monty"), max(repeats // 10, 1))

    start = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(run, [simple] * repeats))
    report["programs_per_second"] = round(repeats / (time.perf_counter() - start))
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
