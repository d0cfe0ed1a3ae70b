"""One sample, a vote and adaptive on labels (Banking77), JSON (Restaurants-8k) and tool calls (BFCL).

Usage: python benchmarks/structured.py DATA/benchmarks [--output benchmarks/results/structured.json]

Only the vote draws samples; the other two reuse them. Run it again to continue. Nothing is tuned. It prints a table in
the form of those in docs/results/applications.md. With SmolLM2 it computes about 67,000 tokens, half of them
prompts.
"""

import argparse
import csv
import json
import random
import re
import tempfile
from pathlib import Path
from statistics import fmean

from structured_replay import on_surest

from forethought import evaluate
from forethought.report.statistics import tango, wilson

SLOTS = ("date", "time", "people", "first_name", "last_name")
BOOKING = (
    "You take bookings for a restaurant. Copy the details that the customer gives, in the customer's own words. "
    "Leave out any that they do not give."
)
PYTHON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


def chosen(rows, count):
    """A longer draw starts with a shorter one, so that a run can be extended."""
    return random.Random(0).sample(rows, len(rows))[:count]


def saved(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def banking77(data, folder):
    with (data / "banking77" / "test.csv").open(newline="") as file:
        rows = [{"question": row["text"], "answer": row["category"]} for row in csv.DictReader(file)]
    labels = sorted({row["answer"] for row in rows})
    system = "You sort the messages of a bank's customers by their intent."
    return saved(folder / "banking77.jsonl", chosen(rows, 200)), {"labels": labels, "system": system, "max_tokens": 24}


def booking(row):
    text, asked = row["userInput"]["text"], row.get("context", {}).get("requestedSlots")
    spans = {label["slot"]: label["valueSpan"] for label in row.get("labels", ())}
    values = {s: text[spans[s].get("startIndex", 0) : spans[s]["endIndex"]] for s in SLOTS if s in spans}
    return {"question": f"Asked for {', '.join(asked)}: {text}" if asked else text, "answer": json.dumps(values)}


def restaurant8k(data, folder):
    test, train = (json.loads((data / "restaurant8k" / name).read_text()) for name in ("test.json", "train_3.json"))
    schema = {
        "type": "object",
        "properties": {slot: {"type": "string"} for slot in SLOTS},
        "additionalProperties": False,
    }
    examples = saved(folder / "examples.jsonl", map(booking, chosen(train, 12)))
    settings = {"schema": schema, "system": BOOKING, "exemplars": examples, "max_tokens": 64}
    return saved(folder / "restaurant8k.jsonl", map(booking, chosen(test, 200))), settings


def as_json_schema(node):
    """BFCL names its types as Python does."""
    node = {name: value for name, value in node.items() if name != "optional" and (name, value) != ("type", "any")}
    if "type" in node:
        node["type"] = PYTHON_TYPES.get(node["type"], node["type"])
    if "properties" in node:
        node["properties"] = {name: as_json_schema(each) for name, each in node["properties"].items()}
        node["additionalProperties"] = False
    return node | ({"items": as_json_schema(node["items"])} if "items" in node else {})


def matches(value, wanted):
    """BFCL's rule. An object lists each field's allowed values, where "" lets it be left out."""
    if isinstance(wanted, dict):
        known = isinstance(value, dict) and value.keys() <= wanted.keys()
        return known and all(any(matches(value.get(name, ""), each) for each in wanted[name]) for name in wanted)
    if isinstance(wanted, list):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(matches, value, wanted))
    if isinstance(wanted, str) and isinstance(value, str):
        value, wanted = (re.sub(r"[ ,./\-_*^]", "", text).lower() for text in (value, wanted))
    return value == wanted


def is_allowed(answer, gold):
    calls, ((name, arguments),) = [] if answer == "no call" else json.loads(answer), json.loads(gold)[0].items()
    return len(calls) == 1 and calls[0]["name"] == name and matches(calls[0]["arguments"], arguments)


def bfcl(data, folder):
    files = (data / "bfcl" / inside / "BFCL_v4_simple_python.json" for inside in ("", "possible_answer"))
    items, golds = (map(json.loads, file.read_text().splitlines()) for file in files)
    rows = [
        {
            "messages": item["question"][0],
            "tools": [each | {"parameters": as_json_schema(each["parameters"])} for each in item["function"]],
            "answer": gold["ground_truth"],
        }
        for item, gold in zip(items, golds, strict=True)
    ]
    return saved(folder / "bfcl.jsonl", chosen(rows, 100)), {"grader": is_allowed, "max_tokens": 96}


# With the size of its vote. A call is five times as long as a label, so BFCL's is smaller.
TASKS = {"Banking77": (banking77, 5), "Restaurants-8k": (restaurant8k, 5), "BFCL": (bfcl, 3)}


def methods(branches):
    """The vote comes first, since it draws every sample of a question from one reading of its prompt."""
    return {
        f"Vote of {branches}": {"strategy": "vote", "branches": branches},
        f"`adaptive`, at most {branches}": {"strategy": "adaptive", "max_branches": branches},
        "One sample": {"strategy": "cot"},
    }


def item(row):
    """Right or not, agreement, the best winning reply's log-probability, tokens, replies, valid ones."""
    if row["error"]:
        raise SystemExit(f"Item {row['id']} failed: {row['error']}")
    branches = row["branches"]
    winners = [branch for branch in branches if branch["value"] == row["our_answer"]]
    logprob = max(((b["mean_logprob"] or 0) * b["generated_tokens"] for b in winners), default=0)
    valid, tokens = sum(b["value"] is not None for b in branches), row["usage"]["generated_tokens"]
    return [int(row["correct"]), round(row["confidence"], 3), round(logprob, 3), tokens, len(branches), valid]


def table(results):
    yield "| Task | Method | Accuracy | Against one sample | Generated tokens | On the surest 80% | Valid replies |"
    yield "|---|---|---|---|---|---|---|"
    for task, found in results.items():
        single = [each[0] for each in found["One sample"]]
        for method in ("One sample", *list(found)[:2]):
            right, agreement, logprob, tokens, replies, valid = zip(*found[method], strict=True)
            count, gains = len(right), [a - b for a, b in zip(right, single, strict=True)]
            (low, high), (less, more) = wilson(sum(right), count), tango(gains.count(1), gains.count(-1), count)
            cells = (
                f"{task}, {count}" if method == "One sample" else "",
                method,
                f"{fmean(right):.1%} ({low:.0%} to {high:.0%})",
                "" if method == "One sample" else f"{100 * fmean(gains):+.1f} ({100 * less:+.1f} to {100 * more:+.1f})",
                f"{fmean(tokens):.1f}",
                f"{on_surest(list(zip(agreement, logprob, strict=True)), right):.1%}",
                f"{sum(valid):,} of {sum(replies):,}",
            )
            yield f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    for flag in ("--model", "--store"):
        parser.add_argument(flag)
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--limit", type=int, help="Only the first N items of each task.")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--output", type=Path, help="Keep each item's figures here, task by task.")
    common = vars(parser.parse_args())
    data, tasks, output = (common.pop(name) for name in ("data", "tasks", "output"))
    results = json.loads(output.read_text())["items"] if output and output.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        for task in tasks:
            make, branches = TASKS[task]
            file, settings = make(data, Path(folder))
            runs = {name: evaluate(file, **method, **settings, **common) for name, method in methods(branches).items()}
            results[task] = {name: [*map(item, run.results())] for name, run in runs.items()}
            print(
                task, "newly generated:", {name: run.spent.generated_tokens for name, run in runs.items()}, flush=True
            )
            if output:
                model = next(iter(runs.values())).overview["run"]["model"]
                kept = {"model": model, "precision": common["precision"], "columns": item.__doc__, "items": results}
                output.write_text(json.dumps(kept, separators=(",", ":")) + "\n")
    print("\n".join(table(results)))


if __name__ == "__main__":
    main()
