"""Times `eval` on GSM8K with `adaptive` and with a vote of 16, to see whether time falls as tokens do.

Usage: python benchmarks/real_work.py [--data-dir DATA] [--problems 30] [--contenders adaptive vote] [--output FILE]

Each contender has a process of its own and an empty store, and uses int8 and four worked examples. Loading is not
timed. Add @FOLDER to a contender for the source of another checkout.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONTENDERS = {"adaptive": {"strategy": "adaptive", "max_branches": 16}, "vote": {"strategy": "vote", "branches": 16}}


def measure(options):
    from forethought import evaluate
    from forethought.backends.local import LocalModel
    from forethought.settings import ModelOptions

    model = LocalModel(ModelOptions(model=options.model, precision="int8"))
    model.load()
    with tempfile.TemporaryDirectory() as folder:
        where, start = {"store": f"{folder}/store.sqlite", "data_dir": options.data_dir}, time.perf_counter()
        engine, settings = model.worker.engine, CONTENDERS[options.only]
        evaluation = evaluate("gsm8k", model, limit=options.problems, num_fewshot=4, **where, **settings)
        return {
            "seconds": time.perf_counter() - start,
            "generated_tokens": evaluation.spent.generated_tokens,
            "computed_tokens": engine.computed_tokens,
            "accuracy": evaluation.accuracy,
            "peak_gib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--problems", type=int, default=30)
    parser.add_argument("--contenders", nargs="+", default=CONTENDERS)
    parser.add_argument("--output", type=Path)
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        print(json.dumps(measure(options)))
        return

    found = {"problems": options.problems}
    for contender in options.contenders:
        name, _, source = contender.partition("@")
        variables = os.environ | ({"PYTHONPATH": source} if source else {})
        printed = subprocess.check_output([sys.executable, __file__, *sys.argv[1:], "--only", name], env=variables)
        found[re.sub(r"@.*/", "@", contender.removesuffix("/src"))] = json.loads(printed.splitlines()[-1])
        if options.output:
            options.output.write_text(json.dumps(found, indent=2) + "\n")
    print(json.dumps(found, indent=2))


if __name__ == "__main__":
    main()
