"""Find the cheapest way to keep a thinking model's accuracy, and use it: `python thinking_bill.py [MODEL [FILE]]`.

For a model on a server, add `base_url`, `input_price` and `output_price` to SETTINGS, and `cheap` for a cascade.
"""

import sys
from pathlib import Path

import forethought

MODEL = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM3-3B"
PROBLEMS = sys.argv[2] if len(sys.argv) > 2 else Path(__file__).parent / "data" / "sums.csv"
SETTINGS = {"max_tokens": 2000}

found = forethought.compare(PROBLEMS, MODEL, **SETTINGS)
for row in found.rows:
    print(f"{row.name}: {row.accuracy:.0%} right, with {row.generated_tokens:,.0f} tokens a problem")
print(*found.notes, f"Use: {found.recommended.flags}", sep="\n")

with forethought.Reasoner(MODEL, **SETTINGS, **found.recommended.settings) as reasoner:
    print(reasoner.solve("A box holds 6 eggs. How many eggs are in 7 boxes?"))
