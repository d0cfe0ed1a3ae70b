"""Runs each kind of task and each remaining draw on a few problems. It shows that they work, and measures nothing.

Usage: python benchmarks/task_kinds.py --data-dir DATA [--limit 3] [--output FILE]
"""

import argparse
import json
from pathlib import Path

from forethought import evaluate

CASES = (
    ("svamp", "pot", 0),
    ("svamp", "calculator", 0),
    ("svamp", "least-to-most", 2),
    ("svamp", "least-to-most-pal", 2),
    *((task, "pot", 2) for task in ("aqua", "math500", "finqa", "convfinqa", "tatqa")),
    *((task, "pal", 2) for task in ("date_understanding", "colored_objects", "penguins", "object_counting")),
    ("repeat_copy", "pal", 2),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag in ("--model", "--data-dir", "--store"):
        parser.add_argument(flag)
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--limit", type=int, default=3)
    parser.add_argument("--output", type=Path)
    settings = vars(parser.parse_args())
    output, lines = settings.pop("output"), []
    for task, strategy, shots in CASES:
        run = evaluate(task, strategy=strategy, num_fewshot=shots, temperature=0, max_tokens=200, **settings)
        counts = {name: run.metrics[name] for name in ("total", "failed", "unanswered", "accuracy")}
        lines.append(json.dumps({"task": task, "strategy": strategy, "num_fewshot": shots, **counts}))
        print(lines[-1], flush=True)
        if output:
            output.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
