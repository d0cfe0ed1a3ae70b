"""Runs the programs published with Program of Thoughts (Chen et al., 2022) again, and compares the results.

Usage: python benchmarks/recorded_programs.py FOLDER [--differences]

FOLDER holds the files of `outputs/` in github.com/TIGER-AI-Lab/Program-of-Thoughts, each gzipped.
"""

import argparse
import gzip
import json
import math
from fractions import Fraction
from pathlib import Path

from scipy.stats import binomtest

from forethought.sandbox import run_program

# File, and its published accuracy. AQuA's depends on a second model call, so only its results are compared.
# Its voted run is left out, because it records no single program's result.
RECORDINGS = {
    "gsm8k_few_shot": ("gsm8K_s0_e-1_11_17_10_20", 71.6),
    "gsm8k_zero_shot": ("gsm8K_zs_s0_e-1_11_19_09_55", 56.9),
    "multiarith_zero_shot": ("multiarith_zs_s0_e-1_11_19_20_12", 92.2),
    "aqua_few_shot": ("aqua_s0_e-1_11_06_18_38", None),
    "aqua_zero_shot": ("aqua_zs_s0_e-1_11_19_11_56", None),
}
AQUA_TWO_DECIMALS = "aqua_few_shot"


def read_rows(path):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [row for row in map(json.loads, lines) if "generated" in row]


def number(value):
    try:
        return float(Fraction(value)) if isinstance(value, str) else float(value)
    except (TypeError, ValueError, OverflowError, ZeroDivisionError):
        return None


def first(value):
    """The recordings keep only the first of several values."""
    while isinstance(value, list | tuple | dict) and value:
        value = next(iter(value.values() if isinstance(value, dict) else value))
    return value


def spelling(value):
    """A value as the recordings print it, where SymPy's symbols have no quotes and its fractions a slash."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{spelling(key)}: {spelling(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return ("[%s]" if isinstance(value, list) else "(%s)") % ", ".join(map(spelling, value))
    return str(value)


def agrees(value, recorded, rounded):
    """Allows for what the recordings lose: later items, a sign and, where `rounded`, decimals after the second."""
    if spelling(value) == str(recorded).replace("'", ""):
        return True
    if isinstance(value, dict) and str(recorded).startswith("{"):
        return set(spelling(value)[1:-1].split(", ")) == set(recorded[1:-1].split(", "))
    if isinstance(value, list | tuple) and isinstance(recorded, str) and recorded[:1] in "([":
        parts = recorded[1:-1].split(", ")
        return len(parts) == len(value) and all(agrees(*pair, rounded) for pair in zip(value, parts, strict=True))
    ours, theirs = number(first(value)), number(recorded)
    if ours is None or theirs is None:
        return False
    return math.isclose(abs(ours), abs(theirs), rel_tol=1e-9, abs_tol=0.005 + 1e-9 if rounded else 1e-12)


def is_correct(value, gold):
    """The paper's rule: equal once both are rounded to the coarser of their precisions."""
    if (answer := number(first(value))) is None or not math.isfinite(answer):
        return False
    decimals = min(len(str(each).partition(".")[2]) or 5 for each in (answer, float(gold)))
    return round(answer, decimals) == round(gold, decimals)


def share(count, total):
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    interval = [round(100 * low, 2), round(100 * high, 2)]
    return {"count": count, "of": total, "percent": round(100 * count / total, 2), "interval_95": interval}


def rerun(rows, published, rounded):
    correct, compared, differences = 0, 0, []
    for index, row in enumerate(rows):
        code = row["generated"] if isinstance(row["generated"], str) else row["generated"][0]
        result = run_program(code, sandbox="kernel")
        if published:
            correct += is_correct(result.value, row["answer"])
        if (recorded := row.get("executed", row.get("generated_prediction"))) not in (None, "None"):
            compared += 1
            if not agrees(result.value, recorded, rounded):
                differences.append({"row": index, "recorded": recorded, "now": result.error or repr(result.value)})
    report = {"programs": len(rows), "same_result": share(compared - len(differences), compared)}
    if published:
        report |= {"accuracy": share(correct, len(rows)), "published_accuracy": published}
    return report, differences


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--differences", action="store_true", help="list each result that differs")
    arguments = parser.parse_args()

    reports = {}
    for name, (stem, published) in RECORDINGS.items():
        rows = read_rows(arguments.folder / f"{stem}.jsonl.gz")
        reports[name], differences = rerun(rows, published, rounded=name == AQUA_TWO_DECIMALS)
        if arguments.differences:
            reports[name]["differences"] = differences
    totals = [sum(report["same_result"][key] for report in reports.values()) for key in ("count", "of")]
    print(json.dumps({**reports, "same_result": share(*totals)}, indent=2))


if __name__ == "__main__":
    main()
