"""Numeric questions about your own tables, answered by programs and graded to within half a percent.

Each row of data/finance.csv has a question, the file of its table, and the answer as an analyst would round it.
The same comparison from the command line:

    forethought eval examples/data/finance.csv --strategy pot --tolerance 0.005
    forethought eval examples/data/finance.csv --strategy cot --tolerance 0.005
"""

from pathlib import Path

import forethought

DATA = Path(__file__).parent / "data"


def compare():
    """A program reads the whole table. A chain of thought sees only the first rows of a long one."""
    for strategy in ("pot", "cot"):
        run = forethought.evaluate(DATA / "finance.csv", strategy=strategy, tolerance=0.005, temperature=0)
        print(f"{strategy}: {run.accuracy:.0%} right")


def ask(question):
    """One question, with a vote of three programs. A pandas DataFrame may stand in place of the path."""
    with forethought.Reasoner(strategy="vote", draw="pot", branches=3) as reasoner:
        answer = reasoner.solve(question, tables={"invoices": DATA / "invoices.csv"})
    print(answer.reasoning)
    print(f"{question} {answer.value} ({answer.confidence:.0%} of the programs agree)")


if __name__ == "__main__":
    compare()
    ask("What was the largest invoice?")
