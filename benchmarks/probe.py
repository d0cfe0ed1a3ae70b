"""Does a probe on hidden states help a vote? It reads what benchmarks/record_states.py recorded, and runs no model.

Usage: python benchmarks/probe.py [--test] [--probe FILE.json]

The probe and its stopping rule are chosen on the tuning problems. Without --test nothing else is read, so the method
can be worked on. With it, that choice is scored on the test problems and on SVAMP, and results/probe.* are written.
The rivals get their best setting in hindsight on the test problems, which favours them.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from record_states import FOLDER, PARTS, load

from forethought.calibration.probes import CENTRING, fit_probe
from forethought.calibration.probing import appraise, within_auroc
from forethought.calibration.reliability import calibrate_votes
from forethought.policies import Fixed
from forethought.policies.fitted import Subject
from forethought.policies.margin import Margin
from forethought.policies.scored import Scored, Weighted
from forethought.policies.stopping import THRESHOLDS, Beta
from forethought.replays.pools import Pool
from forethought.replays.replay import prepare, replay, summarise
from forethought.report.tradeoff import draw_tradeoff
from forethought.scorers.probe import LinearProbe
from forethought.settings import Settings

POWERS = (1, 2, 4)
FULL = 16  # the vote to match
SHARE = 1 / 3  # of its tokens
SLACK = 1.05  # a rival may spend this many times our tokens


def dialled(kind, most):
    return [kind(most=cap, threshold=threshold) for cap in range(2, most + 1) for threshold in THRESHOLDS[:6]]


def best(cases, policies, tokens):
    """The most accurate of the policies that spend at most `tokens` a problem, with its figures."""
    tried = [(policy, replay(cases, policy)) for policy in policies]
    return max(
        (each for each in tried if each[1]["tokens"].mean() <= tokens), key=lambda each: each[1]["correct"].mean()
    )


def choose(tuning):
    """The probe that ranks held-out chains best, and the policy that does best with its held-out scores."""
    fits = {centring: fit_probe(tuning, centring=centring) for centring in (0.4, CENTRING, 1.0)}
    ranks = {centring: within_auroc(fit.held_out, lambda ballot: ballot.score) for centring, fit in fits.items()}
    centring = max(ranks, key=lambda each: ranks[each]["value"])
    fit, most = fits[centring], len(tuning[0].problem.ballots)
    cases = prepare(fit.held_out)
    allowed = SHARE * FULL * replay(cases, Fixed(most=1))["tokens"].mean()
    plain = [*dialled(Scored, most), *(Weighted(most=n) for n in range(2, most + 1))]
    policy, figures = best(cases, [replace(each, power=power) for power in POWERS for each in plain], allowed)
    choice = {"centring": centring, "penalty": fit.penalty, "policy": repr(policy), "auroc_by_centring": ranks}
    return fit, policy, choice | summarise(cases, figures) | appraise(fit.held_out, most)


def scored(problems, fit):
    return [each.scored(each.states @ fit.weights + fit.bias) for each in problems]


def first(problems, count):
    return [replace(problem, ballots=problem.ballots[:count]) for problem in problems]


def against_rivals(problems, policy):
    cases = prepare(problems)
    ours = replay(cases, policy)
    found = {f"vote of {FULL}": summarise(cases, ours, replay(cases, Fixed(most=FULL)))}
    for name, kind in (("tuned Beta", Beta), ("tuned margin, with log-probability weights", Margin)):
        rival, theirs = best(cases, [Fixed(most=1), *dialled(kind, FULL)], SLACK * ours["tokens"].mean())
        found[name] = {"policy": repr(rival)} | summarise(cases, ours, theirs)["versus_vote"]
    families = {
        "probe, adaptive": [Scored(most=FULL, threshold=threshold, power=policy.power) for threshold in THRESHOLDS],
        "probe, weighted vote": [Weighted(most=n, power=policy.power) for n in (1, 2, 4, 8, FULL)],
        "log-probability weights": [Margin(most=FULL, threshold=threshold) for threshold in THRESHOLDS],
        "beta": [Beta(most=FULL, threshold=threshold) for threshold in THRESHOLDS],
        "vote": [Fixed(most=n) for n in (1, 3, 5, 8, FULL)],
        "probe, as chosen": [policy],
    }
    return found, {name: [summarise(cases, replay(cases, each)) for each in own] for name, own in families.items()}


def on_test(folder, tuning, fit, policy):
    test, svamp, judged = load(folder, "test"), load(folder, "svamp"), PARTS["test"][3]
    problems = scored(test, fit)
    rivals, curves = against_rivals(problems, policy)
    dials = (
        {"max_branches": policy.most, "settle_threshold": policy.threshold}
        if policy.adapts
        else {"branches": policy.most}
    )
    return {
        "test": appraise(problems, FULL),
        "against": rivals,
        "without_labels": appraise(scored(test, fit_probe(tuning, gold=False)), FULL),
        f"first_{judged}_chains": {
            "probe": appraise(first(problems, judged), judged),
            "own_verdict": appraise(first([each.problem for each in test], judged), judged),
        },
        "svamp": appraise(scored(svamp, fit), PARTS["svamp"][2]),
        "probability": calibrate_votes(
            Pool("test", tuple(problems)), Settings(policy=f"{policy.name}:power={policy.power}", **dials)
        )[1],
        "curves": curves,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--states", type=Path, default=FOLDER)
    parser.add_argument("--test", action="store_true")
    parser.add_argument("--probe", type=Path, help="Write the chosen probe here.")
    options = parser.parse_args()

    tuning = load(options.states, "tune")
    fit, policy, choice = choose(tuning)
    results = {"tuning": choice}
    if options.test:
        results |= on_test(options.states, tuning, fit, policy)
        (options.states.parent / "probe.json").write_text(json.dumps(results))
        picture = draw_tradeoff(results.pop("curves"), "A probe on GSM8K's test problems", "png")
        (options.states.parent / "probe.png").write_bytes(picture)
    if options.probe:
        scale = np.load(options.states / "scale.npz")
        about = {"subject": Subject.model_validate_json(str(scale["subject"])), "layers": scale["layers"].tolist()}
        probe = LinearProbe(**about, labels="gold", bias=fit.bias, weights=fit.weights.tolist())
        options.probe.write_text(probe.model_dump_json())
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
