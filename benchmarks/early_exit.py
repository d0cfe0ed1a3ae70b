"""What early exit saves on top of the default stopping rule, on pools that hold interim answers.

Usage: python -m benchmarks.early_exit POOLS_FOLDER [--output benchmarks/results/early_exit.json]

These pools have no confidences, so only `Steady`'s `patience` and `guessing` are at work. They are tuned on AIME 2024,
to save the most within half a point, and reported on AIME 2025 and HMMT 2025. "In hindsight" is the setting that saves
the most on those while it stays within half a point on both, and is no estimate for other problems.
"""

import argparse
import json
from dataclasses import replace
from itertools import product
from pathlib import Path

from forethought.policies.exits import Steady
from forethought.policies.margin import Margin
from forethought.replays.pools import read_pool
from forethought.replays.replay import interval, prepare, replay

TOLERANCE = 0.005
GRID = [Steady(patience=p, guessing=g) for p, g in product((3000, 4000, 6000, 8000), (1000, 2000, 4000, 8000))]
TUNING, TEST = ["aime2024*autotts*"], ["aime2025*autotts*", "hmmt2025*autotts*"]
POLICY = Margin(most=40)


def replayed(folder, patterns, rule, shuffles, like=None):
    """With `like`, the samples come in the same orders as there, so that the two are paired."""
    paths = sorted(path for pattern in patterns for path in folder.glob(pattern))
    cases = [case for path in paths for case in prepare(read_pool(path, exit_rule=rule).problems, shuffles=shuffles)]
    if like:
        cases = [replace(case, orders=other.orders) for case, other in zip(cases, like[0], strict=True)]
    return cases, replay(cases, POLICY)


def compared(whole, early):
    (cases, before), (_, after) = whole, early
    gain, total = after["correct"] - before["correct"], before["tokens"].mean()
    saved = 1 - after["tokens"].mean() / total
    # By the delta method: a ratio's error is that of its residuals, over the mean of its denominator.
    residuals = interval(cases, ((1 - saved) * before["tokens"] - after["tokens"]) / total)
    return {
        "problems": len(cases),
        "accuracy_without": before["correct"].mean(),
        "difference": gain.mean(),
        "interval": interval(cases, gain),
        "tokens_saved": saved,
        "saved_interval": [saved + bound for bound in residuals],
    }


def within(trials):
    return [rule for rule, found in trials.items() if found["difference"] >= -TOLERANCE]


def show(label, found):
    low, high = (100 * bound for bound in found["interval"])
    least, most = found["saved_interval"]
    print(
        f"{label:22}{100 * found['difference']:+6.2f} points ({low:+.2f} to {high:+.2f}), "
        f"{found['tokens_saved']:.1%} of tokens saved ({least:.1%} to {most:.1%})",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shuffles", type=int, default=100)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results" / "early_exit.json")
    options = parser.parse_args()

    def run(patterns, rule=None, like=None):
        return replayed(options.folder, patterns, rule, options.shuffles, like)

    def trial(patterns, rule, whole):
        found = {"patience": rule.patience, "guessing": rule.guessing} | compared(whole, run(patterns, rule, whole))
        show(f"{'tuning' if patterns is TUNING else 'test'} {rule.patience}, {rule.guessing}", found)
        return found

    whole = run(TUNING)
    tuning = {rule: trial(TUNING, rule, whole) for rule in GRID}
    whole = run(TEST)
    test = {rule: trial(TEST, rule, whole) for rule in within(tuning)}
    frozen = test[max(test, key=lambda rule: tuning[rule]["tokens_saved"])]
    hindsight = max((test[rule] for rule in within(test)), key=lambda found: found["tokens_saved"], default=None)
    show("frozen", frozen)
    found = {"version": 1, "shuffles": options.shuffles, "tuning": [*tuning.values()], "test": [*test.values()]}
    found |= {"frozen": frozen, "in_hindsight": hindsight}
    options.output.write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    main()
