"""Feeds the GPT-4 logs of Tree of Thoughts (Yao et al., 2023) to our beam search, checker and crossword scorer.

Usage: python benchmarks/tree_replay.py DATA [--humaneval] [--output benchmarks/results/tree_replay.json]

DATA holds `benchmarks/` as for --data-dir, and in `recorded/tot/` the files of `logs/` in
github.com/princeton-nlp/tree-of-thought-llm, each gzipped.
"""

import argparse
import asyncio
import gzip
import json
import re
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

from forethought.sandbox import failure_of
from forethought.strategies.tree.explorer import Explorer
from forethought.strategies.tree.nodes import ranked
from forethought.strategies.tree.proposers import Proposal
from forethought.strategies.tree.puzzle import Puzzle
from forethought.strategies.tree.puzzles.arithmetic import fault_in, read_numbers, stated_expression
from forethought.strategies.tree.puzzles.crossword import BLANK, SLOTS, shares_right
from forethought.strategies.tree.puzzles.game24 import Game24
from forethought.strategies.tree.puzzles.source import find_code, find_examples, find_stub
from forethought.strategies.tree.searches import beam
from forethought.tasks import load_task, read_table

BEAM, STEPS = 5, 4
GAME24_LOGS = {
    "search": "gpt-4_0.7_propose1_value3_greedy5_start900_end1000",
    "cot": "gpt-4_0.7_naive_cot_sample_100_start900_end1000",
    "direct": "gpt-4_0.7_naive_standard_sample_100_start900_end1000",
}


class AsInThePaper(Puzzle):
    """No step is checked and nothing merges: a state is a level, and a place among that level's proposals."""

    def __init__(self, log):
        self.levels = log["steps"]

    def start(self):
        return (-1, 0)

    def apply(self, state, step):
        return (state[0] + 1, int(step))

    def finished(self, state):
        return state[0] == STEPS - 1

    def show(self, state):
        return self.levels[state[0]]["new_ys"][state[1]] if state[0] >= 0 else ""

    def propose(self, state, count):
        raise AssertionError("the log stands in for the model")

    judge = propose

    async def offers(self, parents):
        """The log lists a level's proposals parent by parent, each as its parent's text and one more line."""
        proposals = list(enumerate(self.levels[parents[0].depth]["new_ys"]))
        offers = []
        for parent in parents:
            own = []
            while proposals and re.fullmatch(re.escape(self.show(parent.state)) + r".*\n", proposals[0][1]):
                own.append(str(proposals.pop(0)[0]))
            offers.append([Proposal(own, len(own))] if own else [])
        return offers

    async def values(self, nodes):
        for node in nodes:
            node.value = self.levels[node.state[0]]["values"][node.state[1]]


def read_log(data, folder, name):
    with gzip.open(data / "recorded" / "tot" / folder / f"{name}.json.gz") as file:
        return json.load(file)


def fault(text, puzzle):
    return fault_in(stated_expression(text.strip().rpartition("\n")[2]), read_numbers(puzzle))


async def replay(log):
    """What our search keeps at each level."""
    puzzle = AsInThePaper(log)
    tree = Explorer(puzzle, puzzle.offers, puzzle.values, max_depth=STEPS, max_steps=BEAM * STEPS)
    await beam(tree, BEAM)
    levels = [[n for n in tree.nodes if n.depth == depth and n.status != "pruned"] for depth in range(1, STEPS + 1)]
    return [[puzzle.show(node.state) for node in ranked(level)] for level in levels]


def legal_paths(log):
    """Whether each of the log's paths of up to three steps is legal, and whether one of them makes 24."""
    game, legal, solved = Game24(log["steps"][0]["x"]), [], False
    for path in (path for level in log["steps"][:3] for path in level["new_ys"]):
        state = game.start()
        try:
            for line in path.splitlines():
                state = game.apply(state, line)
        except ValueError:
            legal.append(False)
        else:
            legal.append(True)
            solved |= game.finished(state) and game.check(state)
    return legal, solved


def search(data):
    logs, counts = read_log(data, "game24", GAME24_LOGS["search"]), Counter()
    for log in logs:
        kept = asyncio.run(replay(log))
        right = [fault(text, log["steps"][0]["x"]) is None for text in kept[-1]]
        legal, solved = legal_paths(log)
        counts.update(
            puzzles=1,
            levels=STEPS,
            levels_as_logged=sum(
                ours == level["select_new_ys"] for ours, level in zip(kept, log["steps"], strict=True)
            ),
            any_right=int(any(right)),
            first_right=int(right[0]),
            paths=len(legal),
            paths_that_we_reject=legal.count(False),
            solved_by_the_steps_alone=int(solved),
        )
    return dict(counts)


def checker(data):
    puzzles = dict(enumerate(load_task("game24", data_dir=data / "benchmarks").problems, 900))
    summary = {}
    for name, file in GAME24_LOGS.items():
        answers, differences = 0, Counter()
        for log in read_log(data, "game24", file):
            puzzle = puzzles[log["idx"]].question.text
            for text, label in zip(log["ys"], log.get("accs") or [info["r"] for info in log["infos"]], strict=True):
                answers += 1
                if ((why := fault(text, puzzle)) is None) != bool(label):
                    differences[puzzle, text.strip().rpartition("\n")[2], bool(label), why] += 1
        keys = ("puzzle", "answer", "logged_right", "our_fault")
        listed = [dict(zip(keys, key, strict=True), times=times) for key, times in differences.items()]
        summary[name] = {"answers": answers, "agreed": answers - differences.total(), "differences": listed}
    return summary


def crosswords(data):
    """Our scorer on the deepest state of each logged depth-first search."""
    problems = load_task("crosswords", data_dir=data / "benchmarks").problems
    scores = []
    for problem, states in zip(problems, read_log(data, "crosswords", "infoss_dfs_prune"), strict=True):
        cells = [BLANK] * 25
        for action in max(states, key=lambda state: len(state["actions"]))["actions"]:
            slot, word = action.split(". ")
            cells[SLOTS[slot]] = word
        scores.append(shares_right("".join(cells), problem.gold))
    letters, words = zip(*scores, strict=True)
    return {"letters": round(fmean(letters), 4), "words": round(fmean(words), 4), "games": letters.count(1)}


def examples(data):
    """HumanEval's own solutions, on the examples that we read from the docstrings and on the hidden tests."""
    task, found = load_task("humaneval", data_dir=data / "benchmarks"), defaultdict(list)
    for problem, row in zip(task.problems, read_table(task.source), strict=True):
        stub = find_stub(problem.question.text)
        code, visible = find_code(row["canonical_solution"], stub), find_examples(problem.question.text, stub.name)
        if not visible:
            found["without_examples"].append(problem.id)
        elif asyncio.run(failure_of(code, "\n".join(visible))):
            found["solution_fails_its_examples"].append(problem.id)
        found["passed"].append(asyncio.run(task.score(problem, code)).correct)
    return found | {"passed": sum(found["passed"]), "problems": len(task.problems)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", type=Path)
    parser.add_argument("--humaneval", action="store_true", help="also run HumanEval's own solutions in the sandbox")
    options = parser.parse_args()
    parts = [search, checker, crosswords, *[examples] * options.humaneval]
    text = json.dumps({part.__name__: part(options.data) for part in parts}, indent=2)
    if options.output:
        options.output.write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
