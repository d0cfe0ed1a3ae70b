"""Compares programs with chains of thought on TAT-QA's tables, given to `eval` as a user's own files.

Usage: python benchmarks/tables.py --data-dir DATA --output tables.json [--limit 100] [--split tune]

The questions are those of the dev set that need arithmetic on the table alone. A table is used if it has at least
two of them and can be saved as a plain sheet: one row of headings, distinct labels, numbers, and no more than
MOST_CELLS cells. A seeded shuffle of the tables gives the first few to `--split tune` and the rest to the test.
Run again, it continues from the stored samples.
"""

import argparse
import csv
import json
import logging
import random
import re
import tempfile
from pathlib import Path

import numpy as np

from forethought import evaluate
from forethought.records import Question
from forethought.report.statistics import wilson
from forethought.settings.groups import DEFAULT_MODEL
from forethought.tasks.attachments import attach

SEED, TUNING_TABLES, MOST_CELLS = 0, 6, 80
TOLERANCE = 0.01  # relative: the golds are rounded to two decimals, and a chain's long division need not be exact
# Both see the same four worked examples, and draw one greedy sample.
SHARED = {"temperature": 0, "num_fewshot": 4, "max_tokens": 200, "tolerance": TOLERANCE}
METHODS = ("cot", "pot")


def as_sheet(table):
    """The table with one row of headings and without the rows that only name a section, or None."""
    rows = [["" if cell.strip().lower() in ("nm", "n/m", "*") else cell.strip() for cell in row] for row in table]

    def has_amount(row):
        return any(
            re.fullmatch(r"[-$€£(\s]*[\d,.]+[%)\s]*", c) and not re.fullmatch(r"(19|20)\d\d", c) for c in row[1:]
        )

    first = next((place for place, row in enumerate(rows) if has_amount(row)), 0)
    headings = [row[1:] for row in rows[:first] if all(row[1:]) and len(set(row[1:])) == len(row) - 1]
    body = [[row[0] or "Total", *row[1:]] for row in rows[first:] if any(row[1:])]
    if not headings or sum(map(len, body)) > MOST_CELLS:
        return None
    dated = [row for row in headings if re.search(r"(19|20)\d\d", " ".join(row))]
    sheet = [["", *(dated or headings)[-1]], *body]
    return sheet if attach(Question(""), sheet).attachments[0].layout.labelled else None


def write_problems(data_dir, split, limit, folder):
    """The file of problems, with each table in a file beside it. The questions of one table are neighbours."""
    contexts = json.loads((data_dir / "tatqa" / "tatqa_dataset_dev.json").read_bytes())
    random.Random(SEED).shuffle(contexts)
    usable = []
    for context in contexts:
        asked = [q for q in context["questions"] if (q["answer_from"], q["answer_type"]) == ("table", "arithmetic")]
        if len(asked) > 1 and (sheet := as_sheet(context["table"]["table"])):
            usable.append((context["table"]["uid"], sheet, asked))
    rows = []
    for name, sheet, asked in usable[:TUNING_TABLES] if split == "tune" else usable[TUNING_TABLES:]:
        save(folder / f"{name}.csv", sheet)
        # A gold is in the table's own unit, so only a percentage needs its scale.
        golds = [f"{q['answer']}{'%' * (q['scale'] == 'percent')}" for q in asked]
        rows += [[q["uid"], q["question"], f"table={name}.csv", gold] for q, gold in zip(asked, golds, strict=True)]
    save(folder / f"tatqa-tables-{split}.csv", [["id", "question", "table", "answer"], *rows[:limit]])
    return folder / f"tatqa-tables-{split}.csv", {row[0]: row[2] for row in rows[:limit]}


def save(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def paired(results, tables):
    """Programs minus chains, with a bootstrap interval over whole tables, since a table's questions go together."""
    sums = {}
    for problem, table in tables.items():
        gain = results["pot"][problem]["correct"] - results["cot"][problem]["correct"]
        sums[table] = np.add(sums.get(table, 0), (gain, 1))
    each = np.array(list(sums.values()))
    drawn = each[np.random.default_rng(SEED).integers(len(each), size=(10_000, len(each)))].sum(axis=1)
    interval = np.quantile(drawn[:, 0] / drawn[:, 1], [0.025, 0.975])
    return {"tables": len(each), "difference": each[:, 0].sum() / len(tables), "interval": interval.tolist()}


def print_table(results, gain):
    print("| | Right, % | No answer | Generated tokens |\n|---|---|---|---|")
    for method, found in results.items():
        right, unanswered = sum(r["correct"] for r in found.values()), sum(r["answer"] is None for r in found.values())
        (low, high), tokens = wilson(right, len(found)), sum(r["tokens"] for r in found.values()) / len(found)
        share = f"{100 * right / len(found):.0f} ({100 * low:.0f} to {100 * high:.0f})"
        print(f"| `{method}` | {share} | {unanswered} | {tokens:.0f} |")
    low, high = (100 * bound for bound in gain["interval"])
    print(
        f"\nPrograms minus chains: {100 * gain['difference']:+.0f} points ({low:+.0f} to {high:+.0f}), "
        f"paired over {len(results['pot'])} questions on {gain['tables']} tables."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--store")
    parser.add_argument("--precision", choices=("full", "int8"), default="int8")
    parser.add_argument("--split", choices=("test", "tune"), default="test")
    parser.add_argument("--limit", type=int, default=100)
    options = parser.parse_args()
    logging.getLogger("forethought.tasks.cells").setLevel(logging.ERROR)  # it warns of the tables that are passed over

    settings = {"model": options.model, "precision": options.precision, **SHARED}
    summary = {"version": 1, "split": options.split, **settings, "results": {}}
    with tempfile.TemporaryDirectory() as folder:
        problems, tables = write_problems(options.data_dir, options.split, options.limit, Path(folder))
        for method in METHODS:
            run = evaluate(problems, strategy=method, store=options.store, **settings)
            summary["results"][method] = {
                r["id"]: {"answer": r["our_answer"], "correct": r["correct"], "tokens": r["usage"]["generated_tokens"]}
                for r in run.results()
            }
            if method == METHODS[-1]:
                summary["pot - cot"] = paired(summary["results"], tables)
            options.output.write_text(json.dumps(summary, separators=(",", ":")))
    print_table(summary["results"], summary["pot - cot"])


if __name__ == "__main__":
    main()
