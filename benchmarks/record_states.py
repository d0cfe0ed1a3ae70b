"""Records chains with their pooled hidden states, from which benchmarks/probe.py fits and tests a probe.

Usage: python benchmarks/record_states.py --data-dir DATA [--store STORE]

It writes ten problems at a time, to files that never change afterwards, so they can be committed as they come. Run
again, it continues, and reuses whatever samples the store holds. The three parts grow in step.

A chain's states are 10,240 numbers, too many to commit. What is kept is each problem's mean at four bits a number, and
for each chain one bit a number: on which side of that mean it lies. That is 1.6 kB a chain. Unlike a projection, it
keeps every number in its place, so a probe that is fitted to these files applies to a live chain's states.
"""

import argparse
import asyncio
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from forethought.backends import open_model
from forethought.calibration.probes import Chains
from forethought.calibration.probing import chains_of, layers_of
from forethought.evaluation.export import as_text
from forethought.files import Output
from forethought.policies.fitted import Subject
from forethought.replays.pools import Pool, read_pool, write_pool
from forethought.sampler import Sampler, together
from forethought.scorers import Candidate, Verifier
from forethought.scorers.judge import JudgeScorer
from forethought.scorers.probe import require_states, subject_of_probe
from forethought.settings import ModelOptions, Settings
from forethought.settings.groups import DEFAULT_MODEL
from forethought.store import Store
from forethought.strategies.vote import Vote
from forethought.tasks import load_task

FOLDER = Path(__file__).parent / "results" / "states"
SETTINGS = {"strategy": "vote", "precision": "int8", "max_tokens": 400, "temperature": 0.7, "seed": 0}
# The task, its rows, the chains a problem, and how many of those the model is asked to judge.
# Rows before 300 tuned the stopping rule, and those from 1,100 on are kept unused.
PARTS = {
    "tune": ("gsm8k", range(400, 550), 12, 0),
    "test": ("gsm8k", range(550, 750), 16, 4),
    "svamp": ("svamp", range(50), 8, 0),
}
SHARD = 10  # problems
STEP = 0.45  # between the 16 levels of a problem's mean, in standard deviations of the first problems' states


def pack(states, centre, spread):
    """`states` is [problems, chains, features]."""
    standard = (states - centre) / spread
    means = standard.mean(axis=1)
    levels = np.clip(np.floor(means / STEP) + 8, 0, 15).astype(np.uint8)
    offsets = standard - means[:, None]
    return {
        "means": levels[:, ::2] << 4 | levels[:, 1::2],
        "sides": np.packbits(offsets > 0, axis=-1),
        "distances": np.abs(offsets).mean(axis=-1, keepdims=True).astype(np.float16),
    }


def unpack(packed, centre, spread):
    levels = np.stack([packed["means"] >> 4, packed["means"] & 15], axis=-1).reshape(-1, 1, len(centre))
    sides = np.unpackbits(packed["sides"], axis=-1, count=len(centre)).astype(np.float32) * 2 - 1
    return centre + spread * ((levels.astype(np.float32) - 7.5) * STEP + sides * packed["distances"])


def load(folder, part):
    """A part's problems. Their ballots' scores are the model's own verdicts."""
    scale, problems = np.load(folder / "scale.npz"), []
    for path in sorted(folder.glob(f"{part}-*.npz")):
        states = unpack(np.load(path), scale["centre"], scale["spread"])
        problems += map(Chains, read_pool(path.with_suffix(".jsonl.gz")).problems, states)
    return problems


def save(path, problems, subject, layers):
    states, scale = np.array([each.states for each in problems], np.float32), path.with_name("scale.npz")
    if not scale.exists():
        centre, spread = states.mean(axis=(0, 1)), np.maximum(states.std(axis=(0, 1)), 1e-6)
        about = {"format_version": 1, "subject": subject.model_dump_json(), "layers": layers}
        with Output(scale).open() as file:
            np.savez_compressed(file, centre=centre, spread=spread, **about)
    with as_text(Output(path.with_suffix(".jsonl.gz"))) as file:
        write_pool(file, Pool("", tuple(each.problem for each in problems), subject))
    with Output(path).open() as file, np.load(scale) as known:  # last, since it marks the shard as done
        np.savez_compressed(file, **pack(states, known["centre"], known["spread"]))


async def record(folder, parts, tasks, settings, model, store):
    require_states(model.info)
    vote, judge = Vote(settings, model.info), Verifier(JudgeScorer())
    subject, layers = subject_of_probe(model.info, vote.wording), layers_of(model.info.layers)
    folder.mkdir(parents=True, exist_ok=True)
    if (scale := folder / "scale.npz").exists() and Subject.model_validate_json(
        str(np.load(scale)["subject"])
    ) != subject:
        sys.exit(f"{folder} holds another model or prompt. Choose another --output.")

    async def one(task, row, count, judged):
        sampler, problem = Sampler(model, seed=settings.seed, store=store), task.problems[row]
        chains, branches = await chains_of(sampler, vote.draws[0], task, problem, count, layers)
        ballots, asked = list(chains.problem.ballots), [n for n in range(judged) if branches[n].value is not None]
        for n in asked:  # in turn, so that each finds the question in the engine's cache
            verdict = await judge(sampler, Candidate(problem.question, branches[n].text))
            ballots[n] = replace(ballots[n], score=verdict.chance)
        return chains._replace(problem=replace(chains.problem, ballots=tuple(ballots)))

    shards = sorted(
        (
            (start / len(rows), name, start)
            for name, (_, rows, *_) in parts.items()
            for start in range(0, len(rows), SHARD)
        ),
        key=lambda shard: shard[0],
    )
    try:
        for number, (_, name, start) in enumerate(shards, 1):
            if not (path := folder / f"{name}-{start:03}.npz").exists():
                task, rows, count, judged = parts[name]
                problems = await together(one(tasks[task], row, count, judged) for row in rows[start : start + SHARD])
                save(path, problems, subject, layers)
                print(f"{path.name}: {number} of {len(shards)}", file=sys.stderr)
    finally:
        await model.aclose()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, default=FOLDER)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--num-fewshot", type=int, help="By default the prompt is the one that `solve` uses.")
    parser.add_argument("--data-dir")
    parser.add_argument("--store", type=Path)
    options = parser.parse_args()

    tasks = {name: load_task(name, data_dir=options.data_dir) for name in {part[0] for part in PARTS.values()}}
    settings = Settings(**SETTINGS, model=options.model, num_fewshot=options.num_fewshot)
    with Store(options.store) as store:
        asyncio.run(record(options.output, PARTS, tasks, settings, open_model(settings[ModelOptions]), store))


if __name__ == "__main__":
    main()
