"""How well the optimiser's judge tells right MATH replies from wrong ones, by the exact grader's verdict.

Usage: python benchmarks/optimizer_judge.py --data-dir DATA --output benchmarks/results/optimizer_judge.json

DATA holds recorded/solutions/math_cot_100.jsonl.gz: 8 recorded replies to each of 100 problems. Few of them are wrong,
so every distinct wrong answer is marked once, beside one right reply to each of those problems and to --right others.
The interval comes from resampling problems. The judge is shown the final answers as the grader reads them, so this
measures whether it compares them well, and not whether it finds faults in the working. `auroc_of_same_text` is what
needs no model: a mark for stating the reference's final answer letter for letter.

Run again, it continues from the output file. Each model gets an entry of its own.
"""

import argparse
import gzip
import json
import random
from itertools import islice
from pathlib import Path

from forethought.answers import Maths, grade
from forethought.budget import total
from forethought.config import resolve
from forethought.files import Output
from forethought.optimizer.judge import TOP_MARK, MarkingJudge
from forethought.records import Question
from forethought.report.statistics import auroc, quantile
from forethought.runtime import Runtime
from forethought.sampler import together
from forethought.scorers import Candidate, NoScore
from forethought.settings.groups import DEFAULT_MODEL

RECORDING = "recorded/solutions/math_cot_100.jsonl.gz"
BATCH, RESAMPLES = 8, 2000


def replies(path, right):
    """Each is an id, what the judge is given, and whether it is right."""
    rows = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    random.Random(0).shuffle(rows)
    for row in rows:
        distinct = {}
        for number, text in enumerate(row["response"]):
            stated = Maths().read(text).stated
            is_right = grade(stated, row["gt"]).correct
            candidate = Candidate(Question(row["question"]), text, reference=row["solution"])
            distinct.setdefault(is_right or stated, (f"{row['idx']}.{number}", candidate, is_right))
        if set(distinct) != {True} or (right := right - 1) >= 0:
            yield from distinct.values()


def summary(marks):
    """A reply without a mark counts as 0, as it does in a search."""
    by_problem = {}
    for name, (mark, right, _) in marks.items():
        by_problem.setdefault(name.partition(".")[0], []).append((mark or 0, right))

    def area(problems):
        return auroc(*zip(*(pair for pairs in problems for pair in pairs), strict=True))

    draw, problems = random.Random(0), list(by_problem.values())
    areas = [found for _ in range(RESAMPLES) if (found := area(draw.choices(problems, k=len(problems)))) is not None]
    return {
        "problems": len(problems),
        "replies": len(marks),
        "wrong": sum(not right for _, right, _ in marks.values()),
        "unreadable": sum(mark is None for mark, _, _ in marks.values()),
        "auroc": area(problems),
        "interval": [quantile(areas, 0.025), quantile(areas, 0.975)] if areas else None,
        "tokens": sum(tokens for _, _, tokens in marks.values()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--base-url", help="default: the model runs here in int8, without thinking")
    parser.add_argument("--right", type=int, default=25, help="problems to which every reply is right")
    parser.add_argument("--limit", type=int, help="replies")
    options = parser.parse_args()
    where = {"base_url": options.base_url} if options.base_url else {"precision": "int8", "thinking": False}
    settings = resolve({"model": options.model, "temperature": 0, **where})
    results = json.loads(options.output.read_text()) if options.output.exists() else {"version": 1, "models": {}}
    own, judge = results["models"].setdefault(options.model, {"marks": {}}), MarkingJudge(settings)
    chosen = [*islice(replies(options.data_dir / RECORDING, options.right), options.limit)]

    def save():
        Output(options.output).write(json.dumps(results, separators=(",", ":")) + "\n")

    async def mark(name, candidate, right):
        with runtime.sampler() as sampler:
            try:
                given = round(TOP_MARK * await judge.score(sampler, candidate), 5)
            except NoScore:
                given = None
        own["marks"][name] = given, right, total(sampler.usage)

    with Runtime(settings) as runtime:
        runtime.model.load()
        while batch := [one for one in chosen if one[0] not in own["marks"]][:BATCH]:
            runtime.loop.run(together(mark(*one) for one in batch))
            save()
    same = [Maths().read(one.text).stated == Maths().read(one.reference).stated for _, one, _ in chosen]
    own["summary"] = summary({name: own["marks"][name] for name, _, _ in chosen})
    own["summary"]["auroc_of_same_text"] = auroc([*map(float, same)], [right for _, _, right in chosen])
    save()
    print(json.dumps(own["summary"], indent=2))


if __name__ == "__main__":
    main()
