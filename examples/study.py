"""Do the prefill's signals tell how hard a problem is? `python study.py [TASK [MODEL]]`.

Forty problems show how the study goes. It takes a few hundred to tell the allocators apart.
"""

import sys

import forethought

TASK = sys.argv[1] if len(sys.argv) > 1 else "gsm8k"
MODEL = sys.argv[2] if len(sys.argv) > 2 else None

forethought.signals(TASK, MODEL, limit=40)
forethought.evaluate(TASK, MODEL, limit=40, branches=4)  # how often the model is right on each problem
study = forethought.calibrate(TASK, mean_branches=2, output="allocator.json")

print("What each allocator adds to the AUROC of the question's length, with a 95% interval:")
for allocator in study.allocators:
    added = allocator.auroc_over_length
    if added.interval:
        print(f"{allocator.name}: {added.value:+.2f} ({added.interval[0]:+.2f} to {added.interval[1]:+.2f})")
print(*study.notes, sep="\n")
