"""How much longer the engine's steps take when it pools hidden states for a probe.

    python benchmarks/pooling.py [MODEL]

The same branches are written with pooling and without, in turns. Steps that compute a prompt are left out.
"""

import argparse
import time
from statistics import fmean

from forethought.backends.local import LocalModel
from forethought.calibration.probing import layers_of
from forethought.model import Message, Prompt, Request, Sampling
from forethought.report.statistics import mean_interval
from forethought.settings import ModelOptions
from forethought.settings.groups import DEFAULT_MODEL

TOKENS, PAIRS = 6, 24
PROMPT = Prompt((Message("user", "Describe a harbour at dawn."),))


def seconds(model, branches, layers):
    engine, tokens = model.worker.load(), model.checkpoint.encode(PROMPT)
    requests = (Request(PROMPT, Sampling(TOKENS, layers=layers), seed) for seed in range(branches))
    engine.add(tokens, jobs := [model._branch(tokens, request) for request in requests])
    while not jobs[0].tokens:
        engine.step()
    began = time.perf_counter()
    while not all(job.done for job in jobs):
        engine.step()
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", nargs="?", default=DEFAULT_MODEL)
    model = LocalModel(ModelOptions(model=parser.parse_args().model, precision="int8", device="cpu"))
    ways = ((), layers_of(model.info.layers))
    for branches in (1, 8):
        seconds(model, branches, ())  # later runs find its text in the cache, and so guess alike
        pairs = [{way: seconds(model, branches, way) for way in ways[:: (-1) ** pair]} for pair in range(PAIRS)]
        added = [pair[ways[1]] / pair[ways[0]] - 1 for pair in pairs]
        low, high = mean_interval(added)
        print(f"{branches} at once: {fmean(added):+.1%} ({low:+.1%} to {high:+.1%}, over {PAIRS} pairs)")


if __name__ == "__main__":
    main()
