"""Runs the GSM8K protocol of SmolLM2's model card, and compares precisions on the same problems.

Usage: python benchmarks/model_card.py --output model_card.json [--data-dir DATA] [--precisions full int8]

Five training shots in the chat template, greedy, 256 tokens. "strict" counts only `#### number`, as the card does;
"ours" is Forethought's own extraction. Run again, it continues from the stored samples.
"""

import argparse
import json
import re
from pathlib import Path

from forethought import evaluate
from forethought.report.metrics import compare_outcomes
from forethought.report.statistics import wilson

PROTOCOL = {
    "strategy": "cot",
    "prompt": "Question: {question}\nAnswer:",
    "num_fewshot": 5,
    "temperature": 0,
    "max_tokens": 256,
}


def strictly_right(row):
    marked = re.search(r"#### (-?[\d.,]+)", row["our_reasoning"] or "")
    return bool(marked) and marked[1].replace(",", "").rstrip(".") == row["ground_truth"].replace(",", "")


def accuracy(marks):
    return {"accuracy": sum(marks) / len(marks), "interval": wilson(sum(marks), len(marks))}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--data-dir")
    parser.add_argument("--store")
    parser.add_argument("--limit", type=int, default=300)
    parser.add_argument("--precisions", nargs="+", choices=("full", "int8"), default=("full", "int8"))
    options = parser.parse_args()

    summary, outcomes = {"problems": options.limit}, {}
    for precision in options.precisions:
        where = {"data_dir": options.data_dir, "store": options.store, "limit": options.limit}
        rows = list(evaluate("gsm8k", precision=precision, **where, **PROTOCOL).results())
        outcomes[precision] = {row["id"]: (strictly_right(row), row["usage"]["generated_tokens"]) for row in rows}
        summary[precision] = {
            "strict": accuracy([strictly_right(row) for row in rows]),
            "ours": accuracy([bool(row["correct"]) for row in rows]),
            "strict_by_problem": "".join(str(int(strictly_right(row))) for row in rows),
        }
    if len(outcomes) == 2:
        summary["int8 - full"] = compare_outcomes(outcomes["int8"], outcomes["full"])
    options.output.write_text(json.dumps(summary, indent=2) + "\n")
    print(options.output.read_text())


if __name__ == "__main__":
    main()
