"""Whether the prefill predicts which GSM8K problems the model gets right under its model card's protocol.

Usage: python benchmarks/card_signals.py [--data-dir DATA] [--store STORE] [--limit 300]

The outcomes are those that model_card.py recorded in int8, so only prefills are computed, at about a second each on
one core. Run again, it continues from the store.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from model_card import PROTOCOL
from signal_ablation import RESULTS, compact

from forethought import evaluate
from forethought.cli.calibrate import print_study
from forethought.cli.output import note
from forethought.experiments.calibration.join import Joined
from forethought.experiments.calibration.study import Plan, Study
from forethought.experiments.pools import read_pool
from forethought.policies.ballots import Ballot
from forethought.policies.fitted import Subject


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, default=RESULTS / "card_signals.json")
    parser.add_argument("--data-dir")
    parser.add_argument("--store", type=Path)
    parser.add_argument("--limit", type=int, default=300)
    options = parser.parse_args()

    outcomes = json.loads((RESULTS / "model_card.json").read_text())["int8"]["strict_by_problem"][: options.limit]
    where = {"data_dir": options.data_dir, "store": options.store, "limit": len(outcomes)}
    run = evaluate("gsm8k", precision="int8", **where, **PROTOCOL | {"strategy": "signals"})
    pool = read_pool(run.run_id, options.store)
    marked = zip(pool.problems, outcomes, strict=True)
    problems = tuple(replace(problem, gold="1", ballots=(Ballot(mark),)) for problem, mark in marked)
    study = Study(Joined(("gsm8k",), (), Subject(model=pool.model), problems), None, Plan(), note).to_dict()
    print_study(study)
    options.output.write_text(json.dumps(compact(study)) + "\n")


if __name__ == "__main__":
    main()
