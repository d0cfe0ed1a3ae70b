"""The optimiser on live models: `model-solve` on SVAMP.

Usage: python benchmarks/optimizer_live.py --data-dir DATA --output benchmarks/results/optimizer_svamp.json

It runs the light preset from the greedy original on the strong model, with `cot` and `vote` as controls. It asks for
a point that is 10 points more accurate on test, and for one that is no less accurate at half the cost. The first 150
test problems served to develop the search, so the next 150 are scored.

The output file holds the search's journal, with a mark in place of each problem's text. Run again, it continues from
that file alone, at the trial where it stopped. The points and the report go to --folder.
"""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from forethought import optimize
from forethought.files import Output, guarded
from forethought.optimizer import plan
from forethought.optimizer.journal import NAME
from forethought.optimizer.optimization import Follower
from forethought.settings.groups import DEFAULT_MODEL
from forethought.tasks import load_task

SEEN = 150  # test problems of SVAMP that are passed over


class Results(Follower):
    """Keeps the output file level with the search's journal."""

    def __init__(self, options, problems):
        self._file, self._journal = Output(options.output), options.folder / NAME
        self._marks = {json.dumps(text)[1:-1]: f"<problem {n}>" for n, text in enumerate(problems)}
        self.values = json.loads(options.output.read_text()) if options.output.exists() else {"version": 1}
        if "journal" in self.values:
            text = json.dumps(self.values["journal"])
            for problem, mark in self._marks.items():
                text = text.replace(mark, problem)
            Output(self._journal).write(text)

    def doing(self, words):
        print(words, file=sys.stderr)

    @guarded()  # the search would not replace a file that it had seen read
    def update(self, outputs):
        text = json.dumps(json.loads(self._journal.read_text("utf-8")))
        for problem, mark in self._marks.items():
            text = text.replace(problem, mark)
        self.save(journal=json.loads(text))

    def save(self, **values):
        self.values |= values
        self._file.write(json.dumps(self.values, separators=(",", ":")) + "\n")


def search(workflow, options, results, **more):
    found = optimize(
        workflow,
        options.strong,
        models=[options.cheap],
        precision=options.precision,
        trials=options.trials,
        output=options.folder,
        store=options.store,
        _follower=results,
        **more,
    ).summary
    results.update(None)  # the journal now lists the points and the report as its own
    frontier = [{name: point[name] for name in point if name not in ("steps", "path")} for point in found["frontier"]]
    return {name: found[name] for name in ("cost_unit", "examples", "original", "controls", "spent")} | {
        "frontier": frontier
    }


def unseen(*arguments, examples_for=plan.examples_for):
    splits, evaluator = examples_for(*arguments)
    return replace(splits, test=splits.test[SEEN:]), evaluator


@patch.object(plan, "examples_for", unseen)
def svamp(options):
    problems = load_task("svamp", data_dir=options.data_dir).problems
    results = Results(options, [problem.question.text for problem in problems])
    summary = search(
        "model-solve",
        options,
        results,
        data="svamp",
        data_dir=options.data_dir,
        limit=SEEN + (options.limit or 150),
        controls=["cot", "vote"],
        temperature=0,
        max_tokens=options.max_tokens,
        concurrency=64,
    )
    compared = {point["name"]: point["versus_original"] for point in summary["frontier"] if point["trial"]}
    summary["ten_points_better"] = [name for name, v in compared.items() if v["gain"] >= 0.1]
    summary["no_worse_at_half_the_cost"] = [n for n, v in compared.items() if v["gain"] >= 0 and v["cost_ratio"] <= 0.5]
    results.save(summary=summary)
    return summary


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds svamp/")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--folder", type=Path, help="default: build/ and the output's name")
    parser.add_argument("--strong", default=DEFAULT_MODEL)
    parser.add_argument("--cheap", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--precision", choices=("full", "int8"), default="int8")
    parser.add_argument("--limit", type=int, help="test problems. Default: 150")
    parser.add_argument("--trials", type=int, help="default: those of the light preset")
    parser.add_argument("--max-tokens", type=int, default=300, help="of a SVAMP step")
    parser.add_argument("--store", type=Path)
    options = parser.parse_args()
    options.folder = options.folder or Path("build", options.output.stem)
    print(json.dumps(svamp(options), indent=2))


if __name__ == "__main__":
    main()
