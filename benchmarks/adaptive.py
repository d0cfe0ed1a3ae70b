"""Compares policies on the recording that record.py makes, at half the tokens of a vote of 16 chains.

Usage: python benchmarks/adaptive.py [--recording FILE] [--output FILE.json] [--live [--data-dir DATA]]

Every allocator is cross-validated by problem. A policy meets the budget exactly by mixing two settings at random. Ours
mixes the two neighbouring thresholds, which needs no gold answer; each rival gets its best pair in hindsight. The
figure is written beside the output. `--live` then runs the vote and our policy on the task's last 30 problems, which
no fit has seen, and continues from the output if it is run again.
"""

import argparse
import asyncio
import json
import sys
import time
from itertools import pairwise, product
from pathlib import Path

from budgets import at_budget, tokens
from record import FULL, RECORDING, SETTINGS

from forethought.backends import open_model
from forethought.calibration.examples import folds
from forethought.calibration.fitting import fit
from forethought.cli.tables import difference
from forethought.policies.deepconf import DeepConf, DeepConfOnline
from forethought.policies.margin import Margin
from forethought.policies.stopping import Agreement, Beta, Esc, Fixed
from forethought.replays.pools import read_pool
from forethought.replays.replay import interval, prepare, replay, summarise
from forethought.report.metrics import compare_outcomes
from forethought.report.tradeoff import draw_tradeoff
from forethought.sampler import Sampler, together
from forethought.settings import ModelOptions, Settings
from forethought.strategies.vote import Vote
from forethought.tasks import load_task

MOST, LIVE_PROBLEMS = FULL["cot"], 30
FEWEST = 20
DRAWS = {"cot": ("cot",), "mixed": ("cot", "pal")}
# The controls calibrate the votes too, but "constant" knows nothing of the question and "length" only its length.
METHODS = (None, "constant", "length", "linear", "probe")
HEADLINE = ("probe", "cot")  # named before any recording was made
CONTROL = ("constant", "cot")
THRESHOLDS = (0.51, 0.8, 0.87, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.997, 0.9999)
CAPS = (2, 4, 6, 8, 10, 12, 16)
RIVALS = {
    "beta": ("cot", [Beta(most=most, threshold=t) for most, t in product(CAPS, (0.7, 0.8, 0.85, 0.9, 0.95, 0.99))]),
    "fixed": ("cot", [Fixed(most=most) for most in range(1, MOST + 1)]),
    "esc": ("cot", [Esc(most=most, window=window) for most, window in product(CAPS, (2, 3, 5))]),
    "deepconf": (
        "cot",
        [DeepConf(most=n, keep=k, measure=m) for n, k, m in product(CAPS, (0.1, 0.5, 0.9, 1), ("mean", "lowest"))],
    ),
    "deepconf-online": (
        "cot",
        [DeepConfOnline(most=n, keep=k, warmup=w) for n, k, w in product((8, 16), (0.1, 0.9), (2, 4, 8))],
    ),
    "agreement": ("mixed", [Agreement(most=most) for most in CAPS]),
}


def label(method, draw):
    return f"margin, {method or 'uncalibrated'}, {draw}"


def cross_validated(problems, full, method, shuffles):
    """For each draw, the full problems in their order, each under an allocator that was fitted without it."""
    fold = dict(zip((problem.id for problem in problems), folds(problems), strict=True))
    fits = {f: method and fit([p for p in problems if fold[p.id] != f], method) for f in set(fold.values())}
    return {
        draw: [case for problem in full for case in prepare([problem], kinds, fits[fold[problem.id]], shuffles)]
        for draw, kinds in DRAWS.items()
    }


def replay_all(problems, full, shuffles):
    """The plain cases, and what each setting of our policy and of each rival makes of them."""
    cases = {method: cross_validated(problems, full, method, shuffles) for method in METHODS}

    def dial(own, draw):
        return [replay(own[draw], Margin(most=MOST, threshold=t).for_draws(DRAWS[draw])) for t in THRESHOLDS]

    ours = {label(method, draw): dial(cases[method], draw) for method, draw in product(METHODS, DRAWS)}
    ours["our weights, fixed"] = [replay(cases["constant"]["cot"], Margin(most=n, least=n)) for n in range(1, MOST + 1)]
    rivals = {name: [replay(cases[None][draw], policy) for policy in grid] for name, (draw, grid) in RIVALS.items()}
    return cases[None]["cot"], ours, rivals


def compare(plain, ours, rivals):
    vote, curves = rivals["fixed"][-1], dict(ours)
    budget = tokens(vote) / 2
    rows = {name: at_budget(pairwise(found), found, budget) for name, found in ours.items()}
    for name, grid in rivals.items():
        found = sorted(grid, key=lambda f: f["correct"].mean())
        rows[name] = at_budget(product(found, found), found, budget)
        best = [f for place, f in enumerate(found) if all(tokens(f) < tokens(other) for other in found[place + 1 :])]
        curves[name] = best

    def versus(found, other):
        gain = found["correct"] - rows[other]["correct"]
        return {"difference": gain.mean(), "interval": interval(plain, gain)}

    table = {
        name: summarise(plain, found, vote)
        | {"versus_beta": versus(found, "beta"), "versus_control": versus(found, label(*CONTROL))}
        for name, found in rows.items()
        if found
    }
    shown = (label(*HEADLINE), label(None, "cot"), "beta", "fixed", "deepconf", "agreement")
    affordable = [t for t, found in zip(THRESHOLDS, ours[shown[0]], strict=True) if tokens(found) <= budget]
    summary = {"problems": len(plain), "vote": summarise(plain, vote), "threshold": affordable[-1], "at_half": table}
    return summary, {name: [summarise(plain, found) for found in curves[name]] for name in shown}


def show(summary):
    print(f"{summary['problems']} problems, on which the vote scores {summary['vote']['accuracy']:.1%}")
    for name, row in summary["at_half"].items():
        gaps = (f"{difference(row[f'versus_{who}'])} on {who}" for who in ("vote", "beta", "control"))
        print(f"{name:30}{row['accuracy']:6.1%} {row['mean_tokens']:6.0f} tokens", *gaps, sep="  ")


async def live(pool, task, threshold, results, save):
    """All the problems are asked at once, and nothing comes from a store."""
    problems = task.problems[-LIVE_PROBLEMS:]
    asked = {problem.id for problem in problems}
    allocator = fit([problem for problem in pool.problems if problem.id not in asked], HEADLINE[0])
    settings = Settings(**SETTINGS | {"model": pool.subject.model, "draw": HEADLINE[1]})
    model = open_model(settings[ModelOptions])
    adaptive = Vote(settings.changed(settle_threshold=threshold), model.info)
    adaptive.allocator = allocator
    model.load()
    votes = {
        "adaptive": adaptive,
        "vote": Vote(settings.changed(branches=MOST), model.info),
    }
    for name, vote in votes.items():
        if name not in results:
            started = time.monotonic()
            answers = await together(vote(Sampler(model, seed=settings.seed), problem.question) for problem in problems)
            seconds = time.monotonic() - started
            outcomes = {
                problem.id: ((await task.score(problem, answer.value)).correct, answer.usage.generated_tokens)
                for problem, answer in zip(problems, answers, strict=True)
            }
            results[name] = {"seconds": seconds, "outcomes": outcomes}
            save()
    await model.aclose()
    results["paired"] = compare_outcomes(results["adaptive"]["outcomes"], results["vote"]["outcomes"])
    save()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--recording", type=Path, default=RECORDING)
    parser.add_argument("--output", type=Path, default=RECORDING.with_name("adaptive.json"))
    parser.add_argument("--shuffles", type=int, default=20)
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--task", default="gsm8k")
    parser.add_argument("--data-dir")
    options = parser.parse_args()

    if not options.recording.exists():
        sys.exit(f"There is no recording at {options.recording}. Make one with benchmarks/record.py.")
    pool = read_pool(options.recording)
    full = [problem for problem in pool.problems if len(problem.ballots) >= sum(FULL.values())]
    if len(full) < FEWEST:
        sys.exit(f"The recording has {len(full)} problems in full, too few to compare. Run record.py for longer.")
    summary, curves = compare(*replay_all(pool.problems, full, options.shuffles))
    summary["fitted_on"] = len(pool.problems)
    show(summary)
    earlier = json.loads(options.output.read_text()).get("live", {}) if options.output.exists() else {}
    basis = {name: summary[name] for name in ("fitted_on", "problems", "threshold")}
    summary["live"] = earlier if earlier.get("basis") == basis else {"basis": basis}

    def save():
        options.output.write_text(json.dumps({"version": 1, "model": pool.subject.model, **summary}) + "\n")

    save()
    title = f"{pool.name}: {summary['problems']} problems"
    options.output.with_suffix(".png").write_bytes(draw_tradeoff(curves, title, "png"))
    if options.live:
        task = load_task(options.task, data_dir=options.data_dir)
        asyncio.run(live(pool, task, summary["threshold"], summary["live"], save))
        seconds = {name: round(summary["live"][name]["seconds"]) for name in ("adaptive", "vote")}
        print(json.dumps({"seconds": seconds, "adaptive minus vote": summary["live"]["paired"]}, indent=2))


if __name__ == "__main__":
    main()
