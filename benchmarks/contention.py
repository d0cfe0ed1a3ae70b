"""Times the engine alone, and then beside one process that keeps a core busy.

Usage: python benchmarks/contention.py [--model MODEL]
"""

import argparse
import json
import os
import subprocess
import sys

from engine import Contender


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    engine = Contender("forethought", parser.parse_args().model)
    alone = engine.time(8)["tokens_per_second"]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            beside = engine.time(8)["tokens_per_second"]
        finally:
            neighbour.kill()
    engine.close()
    print(json.dumps({"cores": os.cpu_count(), "alone": alone, "beside": beside, "ratio": beside / alone}))


if __name__ == "__main__":
    main()
