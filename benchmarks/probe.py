"""Fits a probe to one set of GSM8K problems, and records what it makes of chains for others, and for SVAMP.

Usage: python -m benchmarks.probe --data-dir DATA [--store STORE] [--hours 5]

A chain's states are 4,096 numbers, too many to commit. So the probes are fitted once and kept in results/probe, and
each later chain is scored as it is drawn. The pools there hold those scores, which benchmarks/probe_report.py replays.
Two probes learn from the tuning problems, one without gold answers. A third learns from the test problems too, and so
is scored on them by cross-validation. The package's shipped_probe.json is a copy of it.

Run again, it continues from those files. No problem is started after `--hours`. Expect 500,000 generated tokens. To try
another way of fitting, empty the folder: the store still has the states.
"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import probe_report
from benchmarks.probe_report import FOLDER, JUDGED, read
from forethought.calibration.probes import fit_probe
from forethought.calibration.probing import as_probe, chains_of, layers_of
from forethought.evaluation.export import as_text
from forethought.files import Output
from forethought.replays.pools import Pool, write_pool
from forethought.runtime import Runtime
from forethought.sampler import together
from forethought.scorers import Candidate, Verifier
from forethought.scorers.judge import JudgeScorer
from forethought.scorers.probe import LinearProbe, subject_of_probe
from forethought.settings import Settings
from forethought.store import Store
from forethought.strategies.vote import Vote
from forethought.tasks import load_task

SETTINGS = {"strategy": "vote", "precision": "int8", "num_fewshot": 4, "max_tokens": 512, "temperature": 0.7, "seed": 0}
# The task, its rows, and the chains a problem.
PARTS = {
    "tuning": ("gsm8k", range(400, 550), 8),
    "svamp": ("svamp", range(50), 8),
    "test": ("gsm8k", range(550, 750), 16),
}
JUDGED_ROWS = range(550, 610)  # the model's own verdict reads each chain again, so it is asked about fewer
AT_ONCE = 160  # chains, so that the batch stays full while problems wait for their longest


class Recorder:
    def __init__(self, runtime, folder, data_dir, hours):
        self.runtime, self.folder, self.data_dir = runtime, folder, data_dir
        self.deadline, info = time.monotonic() + hours * 3600, runtime.model.info
        self.vote, self.layers = Vote(runtime.settings, info), layers_of(info.layers)
        self.draw, self.subject = self.vote.draws[0], subject_of_probe(info, self.vote.wording)

    def draw_chains(self, part, use, done=()):
        """Awaits `use(row, problem, chains, branches)` for each problem."""
        name, rows, count = PARTS[part]
        task = load_task(name, data_dir=self.data_dir)
        queue = [row for row in rows if task.problems[row].id not in done]

        async def work():
            while queue and time.monotonic() < self.deadline:
                problem = task.problems[row := queue.pop(0)]
                drawn = await chains_of(self.runtime.sampler(), self.draw, task, problem, count, self.layers)
                await use(row, problem, *drawn)
                print(f"{problem.id} recorded, {len(queue)} of {part} not started", file=sys.stderr, flush=True)

        self.runtime.loop.run(together(work() for _ in range(AT_ONCE // count)))
        if queue:
            sys.exit("The time is up before the last problem. The same command continues the recording.")

    def save(self, name, problems):
        with as_text(Output(self.folder / f"{name}.jsonl.gz")) as file:
            write_pool(file, Pool(name, tuple(problems), self.subject))

    def fit(self, name, *parts, gold=True):
        """Writes a probe, and its held-out scores of the last of the parts that it is fitted to."""
        found = {}

        async def keep(row, problem, chains, _):
            found[row] = problem, chains

        if not (path := self.folder / f"{name}.json").exists():
            for part in parts:
                self.draw_chains(part, keep)
            problems, chains = zip(*(found[row] for row in sorted(found)), strict=True)
            fit, last = fit_probe(chains, gold=gold), {found[row][0].id for row in PARTS[parts[-1]][1]}
            self.save(f"{parts[-1]}_{name}", (each for each in fit.held_out if each.id in last))
            Output(path).write(as_probe(fit, self.vote, problems).model_dump_json())
        probe = LinearProbe.model_validate_json(path.read_text())
        if conflict := probe.subject.conflict(self.subject):
            sys.exit(f"{self.folder} was recorded with {conflict}. Choose another --results.")
        return {name: probe}

    def score(self, part, probes):
        pools = {name: {each.id: each for each in read(self.folder, f"{part}_{name}")} for name in ("verdict", *probes)}

        def add(name, problem):
            pools[name][problem.id] = problem
            self.save(f"{part}_{name}", pools[name].values())

        async def keep(row, problem, chains, branches):
            if part == "test" and row in JUDGED_ROWS:
                add("verdict", await self.judged(problem.question, chains.problem, branches))
            for name, probe in probes.items():
                add(name, chains.scored(chains.features @ probe.weights + probe.bias))

        self.draw_chains(part, keep, set.intersection(*(set(pools[name]) for name in probes)))

    async def judged(self, question, recorded, branches):
        """The first chains, with the model's own verdicts. Where all are right, or none, no score could matter."""
        ballots, judge = list(recorded.ballots[:JUDGED]), Verifier(JudgeScorer())
        answered = [place for place, ballot in enumerate(ballots) if ballot.value is not None]
        if len({recorded.is_right(ballots[place].value) for place in answered}) > 1:
            for place in answered:  # in turn, so that each finds the question in the engine's cache
                verdict = await judge(self.runtime.sampler(), Candidate(question, branches[place].text))
                ballots[place] = replace(ballots[place], score=verdict.chance)
        return replace(recorded, ballots=tuple(ballots))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-dir", required=True)
    parser.add_argument("--results", type=Path, default=FOLDER)
    parser.add_argument("--store", type=Path)
    parser.add_argument("--hours", type=float, default=5)
    options = parser.parse_args()

    options.results.mkdir(exist_ok=True)
    with Runtime(Settings(**SETTINGS, store=options.store), store=Store) as runtime:
        recorder = Recorder(runtime, options.results, options.data_dir, options.hours)
        probes = recorder.fit("from_gold", "tuning") | recorder.fit("from_vote", "tuning", gold=False)
        recorder.score("svamp", probes)
        recorder.score("test", probes)
        recorder.score("svamp", recorder.fit("from_more", "tuning", "test"))
    probe_report.report(options.results)


if __name__ == "__main__":
    main()
