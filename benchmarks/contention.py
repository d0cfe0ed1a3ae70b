"""Times the engine alone, and then beside one process that keeps a core busy.

Usage: python benchmarks/contention.py [--model MODEL]
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from engine import in_own_process


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    arguments = ["--only", "forethought", "--model", parser.parse_args().model, "--branches", 8, "--repeats", 1]

    def rate():
        return in_own_process(sys.executable, Path(__file__).with_name("engine.py"), arguments)["8"][
            "tokens_per_second"
        ]

    alone = rate()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            beside = rate()
        finally:
            neighbour.kill()
    print(json.dumps({"cores": os.cpu_count(), "alone": alone, "beside": beside, "ratio": beside / alone}))


if __name__ == "__main__":
    main()
