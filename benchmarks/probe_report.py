"""Does a probe on hidden states help a vote? It replays the pools that benchmarks/probe.py recorded, and runs no model.

Usage: python -m benchmarks.probe_report

Every policy spends exactly a third of the whole vote's tokens, by mixing two settings at random. `probed` and `margin`
mix two neighbouring thresholds, which needs no gold answer. Beta and the fixed vote get their best pair in hindsight,
which favours them.
"""

import json
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

from benchmarks.budgets import at_budget, tokens
from forethought.calibration.probing import appraise
from forethought.calibration.reliability import calibrate_votes
from forethought.files import Output
from forethought.policies import Fixed
from forethought.policies.margin import Margin
from forethought.policies.scored import Probed
from forethought.policies.stopping import Beta
from forethought.replays.pools import Pool, read_pool
from forethought.replays.replay import interval, prepare, replay, summarise
from forethought.report.tradeoff import draw_tradeoff
from forethought.settings import Settings

FOLDER = Path(__file__).parent / "results" / "probe"
SHARE = 1 / 3
JUDGED = 4  # chains a problem that the model gives its own verdict on
PROBES = ("from_gold", "from_vote", "from_more")
THRESHOLDS = (0.51, 0.6, 0.7, 0.8, 0.87, 0.9, 0.93, 0.95, 0.98, 0.99, 0.999)


def read(folder, name):
    path = folder / f"{name}.jsonl.gz"
    return list(read_pool(path).problems) if path.exists() else []


def dialled(cases, policy):
    return [replay(cases, replace(policy, threshold=threshold)) for threshold in THRESHOLDS]


def at_equal_tokens(problems):
    """Each policy's figures with what the probe gains on it, and each one's curve."""
    cases, most = prepare(problems), len(problems[0].ballots)
    grids = {
        "beta": [Beta(most=n, threshold=t) for n, t in product(range(2, most + 1, 2), (0.7, 0.8, 0.85, 0.9, 0.95))],
        "fixed": [Fixed(most=n) for n in range(1, most + 1)],
    }
    curves = {
        "probe": dialled(cases, Probed(most=most)),
        "margin, with log-probability weights": dialled(cases, Margin(most=most)),
    }
    vote = replay(cases, Fixed(most=most))
    rows = {name: at_budget(pairwise(found), found, SHARE * tokens(vote)) for name, found in curves.items()}
    for name, grid in grids.items():
        found = sorted((replay(cases, policy) for policy in grid), key=lambda each: each["correct"].mean())
        rows[name] = at_budget(product(found, found), found, SHARE * tokens(vote))
        curves[name] = [each for n, each in enumerate(found) if all(tokens(each) < tokens(o) for o in found[n + 1 :])]
    gains = {name: rows["probe"]["correct"] - found["correct"] for name, found in rows.items()}
    table = {
        name: summarise(cases, rows[name], vote) | {"probe_gains": gain.mean(), "interval": interval(cases, gain)}
        for name, gain in gains.items()
    }
    return table, {name: [summarise(cases, each) for each in found] for name, found in curves.items()}


def worth(problems, most):
    """How well the scores rank, what they add to fixed votes, and `adaptive` with them against `adaptive` without."""
    cases = prepare(problems)
    margin, probed = replay(cases, Margin(most=most)), replay(cases, Probed(most=most))
    return appraise(problems, most) | {"margin": summarise(cases, margin), "probed": summarise(cases, probed, margin)}


def report(folder):
    results = {}
    for part in ("tuning", "svamp", "test"):
        problems = read(folder, f"{part}_from_gold")
        most, (table, curves) = len(problems[0].ballots), at_equal_tokens(problems)
        results[part] = {
            "problems": len(problems),
            **{name: worth(found, most) for name in PROBES if (found := read(folder, f"{part}_{name}"))},
            "at_a_third": table,
        }
    judged = {problem.id: problem for problem in read(folder, "test_verdict")}
    probed = [replace(each, ballots=each.ballots[:JUDGED]) for each in problems if each.id in judged]
    results["judged"] = {"probe": appraise(probed, JUDGED), "own_verdict": appraise([*judged.values()], JUDGED)}
    results["calibration"] = calibrate_votes(Pool("test", tuple(problems)), Settings(policy=Probed.name))[1]
    Output(folder.with_suffix(".json")).write(json.dumps({"version": 1, **results}) + "\n")
    folder.with_suffix(".png").write_bytes(draw_tradeoff(curves, f"GSM8K: {len(problems)} held-out problems", "png"))


if __name__ == "__main__":
    report(FOLDER)
