"""Times the engine alone, and then beside one process that keeps a core busy.

Usage: python benchmarks/contention.py --data-dir DATA
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from engine import Contender, prompts_of


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--data-dir", type=Path, required=True)
    options = parser.parse_args()
    engine, prompt = Contender("int8", options.model), next(prompts_of(options))
    alone = engine.time(prompt, 8)["tokens_per_second"]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            beside = engine.time(prompt, 8)["tokens_per_second"]
        finally:
            neighbour.kill()
    engine.close()
    print(json.dumps({"cores": os.cpu_count(), "alone": alone, "beside": beside, "ratio": beside / alone}))


if __name__ == "__main__":
    main()
