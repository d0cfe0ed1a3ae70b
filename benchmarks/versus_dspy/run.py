"""The optimiser beside DSPy's BootstrapFewShot and MIPROv2: the same model, examples, metric and token budget.

Usage: python -m venv build/dspy && build/dspy/bin/pip install "dspy==3.5.*" optuna
       python benchmarks/versus_dspy/run.py --data-dir DATA --dspy build/dspy/bin/python \
           --output benchmarks/results/optimizer_dspy.json

DATA holds banking77/ and svamp/. All three call one `forethought serve` on loopback, which this script starts. The
budget counts the prompt and generated tokens of distinct calls, a model's own proposals included, and not the test.
Each seed has training, validation and test examples of its own. DSPy runs with whichever of its adapters does best on
other examples, and with the numbers of demonstrations in SHOTS, but for a second BootstrapFewShot with 2.

Two of our points are tested, both chosen on validation: the best, and the best that costs at most half as much as the
cheaper of the RIVALS' programs (or else the cheapest). Differences are paired by problem, over all seeds. Each side
words its own prompts, so `unparsed` counts the test replies that DSPy lost to its format and not to a wrong answer.

Run again, it skips what the output file has. An optimiser that was cut off starts over with its whole budget, so
that none gains by it, and the server repeats from its store in --folder what it had already written.
"""

import argparse
import csv
import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from scoring import is_right, metric

from forethought import Reasoner, optimize
from forethought.budget import total
from forethought.files import Output
from forethought.report.statistics import tango, wilson
from forethought.settings.groups import DEFAULT_MODEL
from forethought.tasks import load_task
from forethought.workflows.saved import SavedWorkflow
from forethought.workflows.unedited.execution import OTHER

HERE = Path(__file__).parent
RIVALS, OURS = ("BootstrapFewShot", "MIPROv2"), ("ours, best", "ours, cheap")
FEW, ORIGINAL = "BootstrapFewShot, 2 demonstrations", "as written"
OTHERS = (*RIVALS, FEW, ORIGINAL)
ADAPTERS, TRIED = ("ChatAdapter", "JSONAdapter", "XMLAdapter"), 40  # each on this many examples
SHOTS = {"banking77": 16, "svamp": 4}  # DSPy's default of 16 labelled examples is kept where they show the whole reply
# Examples of train, validation and test, and the budget. Most of Banking77's is a prefix that is computed once.
SIZES = {"banking77": (32, 40, 100, 300_000), "svamp": (16, 32, 100, 150_000)}
REASONING = 200  # tokens for a call that we add before a step. A small greedy model may repeat itself without end
SEEN = 300  # of SVAMP's problems, which served to develop the search


def examples(task, options):
    """The rows to tune on, and the rows to test on."""
    if task == "svamp":
        problems = load_task("svamp", data_dir=options.data_dir).problems[SEEN:]
        rows = [{"question": problem.question.text, "gold": problem.gold} for problem in problems]
        random.Random(0).shuffle(rows)
        return rows[: len(rows) // 2], rows[len(rows) // 2 :]
    both = []
    for name in ("train", "test"):
        with (options.data_dir / "banking77" / f"{name}.csv").open(encoding="utf-8") as file:
            both.append([{"question": row["text"].strip(), "gold": row["category"]} for row in csv.DictReader(file)])
        random.Random(0).shuffle(both[-1])
    return both


def job_of(task, seed, options):
    train, validation, test, budget = (max(round(size * options.scale), 2) for size in SIZES[task])
    tuning, testing = examples(task, options)
    own = tuning[seed * (train + validation + 1) :]
    return {
        "task": task,
        "seed": seed,
        "budget": budget,
        "shots": SHOTS[task],
        "labels": sorted({row["gold"] for row in tuning}),
        "train": own[:train],
        "validation": own[train : train + validation],
        "spare": own[train + validation : train + validation + 1],
        "test": testing[seed * test : (seed + 1) * test],
        "development": tuning[-max(round(TRIED * options.scale), 2) :],
    }


@contextmanager
def served(options):
    """The server's address. Its port is fixed, since stored samples are found by it."""
    where = ["--base-url", options.base_url] if options.base_url else ["--precision", "int8"]
    flags = ["--model", options.model, "--port", options.port, "--store", options.folder / "served.sqlite", *where]
    command = [sys.executable, "-m", "forethought", "serve", "--strategy", "plain", "--json", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            text = server.stdout.readline()
            while text and not text.rstrip().endswith("}"):
                text += server.stdout.readline()
            yield json.loads(text or sys.exit("The server did not start."))["url"]
        finally:
            server.terminate()


def rival(name, job, options):
    given, taken = options.folder / "job.json", options.folder / "result.json"
    given.write_text(json.dumps(job | {"optimiser": name}))
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "DSPY_CACHEDIR": str(options.folder / "dspy"), "PYTHONPATH": ""}
    with (options.folder / "dspy.log").open("a") as log:
        command = [options.dspy, HERE / "rival.py", given, taken]
        if subprocess.run(command, env=os.environ | offline, stdout=log, stderr=log, check=False).returncode:
            sys.exit(f"{name} failed: see {log.name}. The same command continues.")
    return json.loads(taken.read_text())


def adapters(job, options):
    """How many examples that no seed uses BootstrapFewShot gets right with each adapter."""
    job = job | {"test": job["development"]}
    return {name: sum(rival(RIVALS[0], job | {"adapter": name}, options)["right"]) for name in ADAPTERS}


def search(job, most_tokens, folder):
    """Our two points. The search's own test is one spare example, so that its cap is the budget of the search alone."""
    shutil.rmtree(folder, ignore_errors=True)
    found = optimize(
        f"{HERE / 'programs.py'}:{job['task']}",
        data=lambda: (job["train"], job["validation"], job["spare"]),
        evaluator=metric,
        reflect="plain",
        max_total_tokens=job["budget"],
        max_tokens=REASONING,
        concurrency=16,
        seed=job["seed"],
        output=folder,
        store=folder / "samples.sqlite",
    )
    points = found.frontier or sys.exit(f"The budget does not hold one trial of {job['task']}. Raise --scale.")
    cheap = [point for point in points if point["validation"]["tokens"] <= most_tokens]
    chosen = points[0], next(iter(cheap), min(points, key=lambda point: point["validation"]["tokens"]))
    spent = sum(found.summary["spent"][name] for name in ("tokens", "judge_tokens", "reflection_tokens"))
    whole = {"spent": spent, "trials": len(found.summary["trials"])}
    return {
        name: whole | {"point": Path(point["path"]).name, "changes": point["changes"]}
        for name, point in zip(OURS, chosen, strict=True)
    }


def untuned(job, folder):
    """A point that changes nothing."""
    program, settings = {"function": job["task"]}, {"model": "plain", "base_url": job["url"]}
    point = SavedWorkflow(workflow=str(HERE.resolve() / "programs.py"), program=program, settings=settings)
    folder.mkdir(exist_ok=True)
    (path := folder / "untuned.yaml").write_text(point.to_yaml())
    return path


def tested(job, point):
    with Reasoner(strategy=str(point), store=point.with_name("samples.sqlite"), trust_workflow=True) as reasoner:
        answers = reasoner.solve_all([row["question"] for row in job["test"]])
    if failed := [answer.error for answer in answers if answer.error]:
        sys.exit(f"{failed[0]} The same command continues.")
    right = [int(is_right(answer.output, row["gold"])) for answer, row in zip(answers, job["test"], strict=True)]
    untuned = sum(call["step"] == OTHER for answer in answers for call in answer.trace["steps"])
    return {"right": right, "tokens": [total(answer.usage) for answer in answers], "untuned_calls": untuned}


def summary(runs):
    """Of the seeds that are finished."""
    runs = [run for run in runs if all("right" in run.get(name, {}) for name in OTHERS + OURS)]
    right, tokens = (
        {name: [x for run in runs for x in run[name][key]] for name in OTHERS + OURS} for key in ("right", "tokens")
    )
    found = {}
    for name in OTHERS + OURS if runs else ():
        found[name] = {
            "accuracy": fmean(right[name]),
            "interval": wilson(sum(right[name]), len(right[name])),
            "by_seed": [fmean(run[name]["right"]) for run in runs],
            "tokens": fmean(tokens[name]),
            "spent": fmean(run[name].get("spent", 0) for run in runs),
        }
        if name in (*RIVALS, FEW):
            found[name]["unparsed"] = sum(run[name]["unparsed"] for run in runs) / len(right[name])
        for other in OTHERS if name in OURS else ():
            gains = [a - b for a, b in zip(right[name], right[other], strict=True)]
            found[name][f"versus {other}"] = {
                "gain": fmean(gains),
                "interval": tango(gains.count(1), gains.count(-1), len(gains)),
                "cost_ratio": sum(tokens[name]) / sum(tokens[other]),
            }
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--dspy", required=True, help="the Python of an environment that has DSPy")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--folder", type=Path, default=Path("build/versus_dspy"))
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--base-url", help="a server that has the model. Default: it runs here in int8")
    parser.add_argument("--port", type=int, default=8765)
    parser.add_argument("--tasks", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="of the examples and the budget")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    setup = {"version": 1, "model": options.model, "scale": options.scale}
    results = json.loads(options.output.read_text()) if options.output.exists() else setup | {"runs": {}}
    if any(results[name] != setup[name] for name in setup):
        sys.exit(f"{options.output} is of another model or scale. Choose another --output.")

    def save():
        results["summary"] = {task: summary(runs.values()) for task, runs in results["runs"].items()}
        Output(options.output).write(json.dumps(results, separators=(",", ":")) + "\n")

    with served(options) as url:
        for seed in range(options.seeds):
            for task in options.tasks:
                job = job_of(task, seed, options) | {"url": url}
                run = results["runs"].setdefault(task, {}).setdefault(str(seed), {})
                if not (tried := results.setdefault("adapters", {}).get(task)):
                    print(f"{task}: DSPy's adapters", file=sys.stderr)
                    tried = results["adapters"][task] = adapters(job, options)
                    save()
                job["adapter"] = max(tried, key=tried.get)
                for name in (name for name in (*RIVALS, FEW) if name not in run):
                    print(f"{task}, seed {seed}: {name}", file=sys.stderr)
                    run[name] = rival(name.partition(",")[0], job | ({"shots": 2} if name == FEW else {}), options)
                    save()
                os.environ.update(VERSUS_URL=url, VERSUS_LABELS=", ".join(job["labels"]))
                folder = options.folder / f"{options.output.stem}-{task}-{seed}"
                if OURS[-1] not in run:
                    print(f"{task}, seed {seed}: Forethought", file=sys.stderr)
                    run |= search(job, min(fmean(run[name]["tokens"]) for name in RIVALS) / 2, folder)
                    save()
                for name in (name for name in OURS if "right" not in run[name]):
                    run[name] |= tested(job, folder / run[name]["point"])
                    save()
                if ORIGINAL not in run:
                    run[ORIGINAL] = tested(job, untuned(job, folder))
                    save()
    print(json.dumps(results["summary"], indent=2))


if __name__ == "__main__":
    main()
