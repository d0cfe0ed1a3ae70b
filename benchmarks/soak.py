"""Keeps a tiny model busy with branches that join, end and are cancelled, and watches the process's memory.

Usage: python benchmarks/soak.py [--minutes 10]
"""

import argparse
import asyncio
import json
import random
import string
import sys
import tempfile
import time
from pathlib import Path

import psutil

from forethought.model import PrefillRequest, Prompt, Request, Sampling

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.engine import tiny


async def soak(model, minutes):
    chance, totals, memory = random.Random(0), {"branches": 0, "cancelled": 0, "tokens": 0}, []

    async def client():
        while len(memory) < minutes:
            question = "".join(chance.choices(string.ascii_letters, k=chance.randint(5, 400)))
            prompt, sampling = Prompt((), f"Question: {question}"), Sampling(chance.randint(1, 200), 1.0)
            await model.prefill(PrefillRequest(prompt, question, sampling, content_steps=2))
            streams = model.stream([Request(prompt, sampling, seed) for seed in range(chance.randint(1, 32))])
            await streams[0].result()
            for stream in streams:
                sample = await (stream.aclose() if chance.random() < 0.3 else stream.result())
                totals["branches"] += 1
                totals["cancelled"] += sample.finish == "cancelled"
                totals["tokens"] += sample.generated_tokens

    async def watch():
        start = time.monotonic()
        for minute in range(1, minutes + 1):
            await asyncio.sleep(start + 60 * minute - time.monotonic())
            memory.append(round(psutil.Process().memory_info().rss / 2**20, 1))

    await asyncio.gather(watch(), *(client() for _ in range(6)))
    held = model.worker.engine.scheduler.tree.held
    await model.aclose()
    return totals | {"resident_mib_by_minute": memory, "slots_held_at_end": held}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=int, default=10)
    with tempfile.TemporaryDirectory() as folder:
        tiny.save(folder, hidden_size=128)
        print(json.dumps(asyncio.run(soak(tiny.local(folder, dtype="bfloat16"), parser.parse_args().minutes))))


if __name__ == "__main__":
    main()
