"""Records a thinking model once, so that benchmarks/ladder_report.py can replay every way of thinking less.

Usage: python -m benchmarks.ladder --data-dir DATA [--stages record,time,cascade] [--hours 5]

record   For each problem: one whole thinking call; the ladder's and DEER's probes along it; DEER's reply; chains and
         programs without thinking. Probes do not change a trace, so an early exit is exactly a part of this one.
time     One call and each frozen method, run live from an empty store on the first test problems.
cascade  `forethought.compare` on GSM8K's test problems, with a small local model as the cheap one. The thinking model's
         samples are those of the recording, so its rows also check the replay against the live strategies.

Each stage adds to its file in benchmarks/results, and is skipped as far as that file has it. No problem is started
after `--hours`. Expect about 600,000 generated tokens to record, 56,000 to time and 35,000 for the cascade. The samples
stay in the store, so after a change to how answers are read or probes scored, delete ladder.jsonl and run it again.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import ladder_report
from benchmarks.ladder_report import RESULTS, read_lines
from forethought import compare, evaluate
from forethought.files import Output
from forethought.policies.exits import follow
from forethought.records import Probe
from forethought.runtime import Runtime
from forethought.sampler import together
from forethought.settings import Settings
from forethought.store import Store
from forethought.strategies.draws.chain import Chain
from forethought.strategies.draws.early_exit import Deer, EarlyExit
from forethought.strategies.draws.no_thinking import without_thinking
from forethought.strategies.rungs import ProgramOrWords
from forethought.strategies.tally import votes_of
from forethought.tasks import load_task

# Without a bound on thinking, a few contest problems would take the whole time. The report says how many reach it.
SETTINGS = {"model": "HuggingFaceTB/SmolLM3-3B", "precision": "int8", "thinking_tokens": 3072, "max_tokens": 4096}
SETTINGS |= {"force_answer": True}  # so that one call is not marked wrong for running out of room
SIZES = {"gsm8k": (100, 24), "math500": (60, 12)}  # the first rows are for the test, and the next for tuning
TIMED = {"gsm8k": 16, "math500": 6}
CHEAP = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
AT_ONCE = 32  # problems


class Recorder:
    def __init__(self, settings, info):
        quick = settings.without({"thinking_tokens"}), without_thinking(info), None
        self.chain, self.program = Chain(*quick), ProgramOrWords(*quick)
        self.whole, self.early, self.deer = (draw(settings, info, None) for draw in (Chain, EarlyExit, Deer))

    async def __call__(self, sampler, task, problem):
        async def is_right(value):
            return (await task.score(problem, value)).correct

        parts = self.quick(sampler, problem.question, is_right), self.thinking(sampler, problem.question, is_right)
        quick, thinking = await together(parts)
        return quick | thinking

    async def quick(self, sampler, question, is_right):
        """Where the first two chains agree they win any vote of up to four, so no more are drawn."""
        *chains, program = await together(
            draw.branch(sampler, question, index)
            for draw, index in ((self.chain, 0), (self.chain, 1), (self.program, 0))
        )
        programs, (first, second, computed) = [program], await votes_of([*chains, program], question.kind)
        if first is None or first != second:
            chains += await together(self.chain.branch(sampler, question, index) for index in (2, 3))
        if first is None or first != computed:
            programs.append(await self.program.branch(sampler, question, 1))
        branches = [*chains, *programs]
        rows = [
            [vote, branch.kind, branch.generated_tokens, await is_right(vote and (branch.stated or branch.value))]
            for branch, vote in zip(branches, await votes_of(branches, question.kind), strict=True)
        ]
        return {
            "chains": rows[: len(chains)],
            "programs": rows[len(chains) :],
            "logprob": chains[0].mean_logprob,
            "chain_prompt": chains[0].prompt_tokens,
            "program_prompt": program.prompt_tokens,
        }

    async def thinking(self, sampler, question, is_right):
        sample = await sampler.sample(*self.whole.opening(question))
        branch, (early, _), (deer, reply) = await together(
            [
                self.whole.read(sampler, question, 0, sample),
                *(self.probed(draw, sampler, question, is_right) for draw in (self.early, self.deer)),
            ]
        )
        whole = [branch.generated_tokens, await is_right(branch.stated or branch.value)]
        found = {"whole": whole, "whole_prompt": sample.prompt_tokens, "thought": sample.reasoning_tokens}
        return found | {"early-exit": early, "deer": deer, "deer_reply": reply}

    async def probed(self, draw, sampler, question, is_right):
        """Every probe along the stored trace, and DEER's reply where it exits.

        Where a rule probes does not depend on the answers, so all are asked at once, while the trace is still cached.
        """
        pauses, places = [], []
        so_far = await draw.think_on(sampler, question, 0, None, places)
        while so_far.finish == "paused":
            pauses.append(so_far)
            places.append(Probe(so_far.generated_tokens, None, None, 0))
            so_far = await draw.think_on(sampler, question, 0, so_far, places)
        found = await together(draw.probe(sampler, question, pause) for pause in pauses)
        taken, exits = follow(draw.rule, [probe for probe, _ in found])
        reply, rows = None, []
        if exits and draw is self.deer:
            ended = await draw.exit(sampler, question, 0, pauses[len(taken) - 1], found[len(taken) - 1][1])
            branch = await self.whole.read(sampler, question, 0, ended)
            reply = [branch.generated_tokens - taken[-1].at, await is_right(branch.stated or branch.value)]
        for probe, forced in found:
            stated = probe.value and question.kind.read(forced.text).stated
            cost = probe.tokens + forced.prompt_tokens  # the forcing words count too
            rows.append([probe.at, probe.value, probe.confidence, cost, await is_right(stated or probe.value)])
        return rows, reply


def planned(data_dir, sizes):
    """Tuning problems come first, and then one task after the other, so that a short recording completes one."""
    plan = []
    for name, (test, tuning) in sizes.items():
        task = load_task(name, data_dir=data_dir)
        for split, problems in (("tuning", task.problems[test : test + tuning]), ("test", task.problems[:test])):
            plan += [(name, split, task, problem) for problem in problems]
    return sorted(plan, key=lambda each: each[1] == "test")


def record(folder, settings, data_dir, sizes=SIZES, hours=5, model=None):
    path, deadline = folder / "ladder.jsonl", time.monotonic() + hours * 3600
    lines = read_lines(path)
    if any(line["settings"] != settings for line in lines):
        sys.exit(f"{path} was recorded with other settings. Choose another --results.")
    done = {(line["task"], line["id"]) for line in lines}
    queue = [each for each in planned(data_dir, sizes) if (each[0], each[3].id) not in done]
    if not queue:
        return True

    async def work(runtime, recorder):
        while queue and time.monotonic() < deadline:
            name, split, task, problem = queue.pop(0)
            found = await recorder(runtime.sampler(), task, problem)
            lines.append({"version": 1, "settings": settings, "task": name, "split": split, "id": problem.id} | found)
            Output(path).write("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))
            print(f"{len(lines)} recorded, {len(queue)} not started", file=sys.stderr, flush=True)

    with Runtime(Settings(**settings), model, store=Store) as runtime:
        recorder = Recorder(runtime.settings, runtime.model.info)
        runtime.loop.run(together(work(runtime, recorder) for _ in range(AT_ONCE)))
    return not queue


def measure_time(folder, settings, data_dir, counts=TIMED, model=None):
    """A task's runs are written together, so that no ratio is between two machines."""
    path = folder / "ladder_time.jsonl"
    frozen, lines = ladder_report.tune(read_lines(folder / "ladder.jsonl")), read_lines(path)
    for name, limit in counts.items():
        if any(line["task"] == name for line in lines):
            continue
        for way in ({"strategy": "cot"}, *({"strategy": method, **own} for method, own in frozen.items())):
            with tempfile.TemporaryDirectory() as empty:
                given = settings | way | ({"model": model} if model else {})
                found = evaluate(name, data_dir=data_dir, limit=limit, store=Path(empty) / "store", **given).metrics
            figures = {"problems": found["total"], "accuracy": found["accuracy"], "duration": found["duration"]}
            figures |= {"latency": found["latency"]["mean"], "tokens": found["usage"]["generated_tokens"]}
            lines.append({"version": 1, "task": name, "way": way} | figures)
        Output(path).write("".join(json.dumps(line) + "\n" for line in lines))


def run_cascade(folder, settings, data_dir, task="gsm8k", limit=SIZES["gsm8k"][0]):
    if not (path := folder / "cascade_live.json").exists():
        frozen = ladder_report.tune(read_lines(folder / "ladder.jsonl"))["early-exit"]
        given = settings | frozen | {"cheap": CHEAP, "max_branches": 2}
        found = compare(task, data_dir=data_dir, limit=limit, **given)
        Output(path).write(json.dumps({"version": 1, "settings": given, **found.to_dict()}, indent=1) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-dir", required=True)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--stages", default="record,time,cascade")
    parser.add_argument("--hours", type=float, default=5)
    options = parser.parse_args()

    stages, folder = options.stages.split(","), options.results
    if "record" in stages and not record(folder, SETTINGS, options.data_dir, hours=options.hours):
        print("The time is up before the last problem. The same command continues the recording.", file=sys.stderr)
    if "time" in stages:
        measure_time(folder, SETTINGS, options.data_dir)
    if "cascade" in stages:
        run_cascade(folder, SETTINGS, options.data_dir)
    if (folder / "ladder.jsonl").exists():
        ladder_report.report(folder)


if __name__ == "__main__":
    main()
