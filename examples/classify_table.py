"""Label a table's rows, and list those that a person should check: `python classify_table.py [MODEL]`."""

import sys
from pathlib import Path

import pandas as pd

import forethought

MODEL = sys.argv[1] if len(sys.argv) > 1 else None
LABELS = ["billing", "delivery", "account"]

tickets = pd.read_csv(Path(__file__).parent / "data" / "tickets.csv")
with forethought.Reasoner(MODEL, store="tickets.sqlite") as reasoner:  # with a store, a second run costs nothing
    answers = reasoner.solve_all(tickets["text"], output=LABELS)

tickets = tickets.join(answers.to_frame()[["answer", "confidence"]])
doubtful = tickets[tickets["confidence"] < 0.8]
print(f"{(tickets['answer'] == tickets['label']).sum()} of {len(tickets)} labels are right. {len(doubtful)} to check:")
print(doubtful.to_string())
