"""Times `forethought replay` on 10,000 made-up problems of 40 samples, with 20 shuffles, in CPU seconds.

Usage: python benchmarks/replay_speed.py

Each problem's chance of a right sample is uniform from 0 to 1, so votes run far longer than on any recorded pool.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path


def main():
    chance, found = random.Random(0), {}
    with tempfile.TemporaryDirectory() as folder:
        pool = Path(folder, "pool.jsonl")
        with pool.open("w") as file:
            for number in range(10_000):
                success = chance.random()
                answers = ["0" if chance.random() < success else str(chance.randint(1, 8)) for _ in range(40)]
                tokens = [chance.randint(100, 500) for _ in answers]
                print(json.dumps({"id": number, "gold": "0", "answers": answers, "tokens": tokens}), file=file)
        for policy in ("margin", "beta", "esc", "fixed"):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            command = [sys.executable, "-m", "forethought", "replay", str(pool), "--policy", policy, "--json"]
            scores = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            found[policy] = {"cpu_seconds": round(seconds, 1), "mean_branches": scores["mean_branches"]}
    print(json.dumps(found, indent=2))


if __name__ == "__main__":
    main()
