"""What share of the engine's time goes into holding replies to a schema, to labels or to tools.

    python benchmarks/constraints.py HuggingFaceTB/SmolLM2-135M-Instruct

It uses one thread and counts that thread's processor time, so other work on the machine does not enter. Steps that
compute a prompt are left out, since they would flatter the share.
"""

import argparse
import json
import time
from collections.abc import Callable
from typing import Any

import torch

from forethought.backends.local import LocalModel
from forethought.engine import sampling
from forethought.engine.constraints import GrammarConstraint, LabelConstraint
from forethought.model import Message, Prompt, Request, Sampling, Tool
from forethought.settings import ModelOptions

TOKENS = 40
BOOKING = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "people": {"type": "integer"}, "wishes": {"type": "string"}},
    "required": ["name", "people", "wishes"],
}
ASKED = (Message("user", "Book a table for four under the name Okafor, by the window."),)
BOOK = Tool("book_table", "Books a table.", json.dumps(BOOKING))
LABELS = tuple(f"{verb} {noun} {n}" for verb in ("book", "cancel") for noun in ("table", "room") for n in range(20))
PROMPTS = {
    "schema": Prompt(ASKED, format=json.dumps(BOOKING)),
    "80 labels": Prompt(ASKED, labels=LABELS),
    "required call": Prompt(ASKED, tools=(BOOK,), tool_choice="required"),
    "text or calls": Prompt(ASKED, tools=(BOOK,)),
}


class Stopwatch:
    seconds = 0.0

    def timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            began = time.thread_time()
            result = function(*arguments)
            self.seconds += time.thread_time() - began
            return result

        return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model")
    parser.add_argument("--precision", default="int8")
    options = parser.parse_args()
    model = LocalModel(ModelOptions(model=options.model, precision=options.precision, device="cpu"))
    engine, masks = model.worker.load(), Stopwatch()
    torch.set_num_threads(1)
    for owner, name in ((sampling, "_apart"), (GrammarConstraint, "advance"), (LabelConstraint, "advance")):
        setattr(owner, name, masks.timed(getattr(owner, name)))
    for name, prompt in PROMPTS.items():
        for branches in (1, 8):
            tokens = model.checkpoint.encode(prompt)
            jobs = [model._branch(tokens, Request(prompt, Sampling(TOKENS), seed)) for seed in range(branches)]
            engine.add(tokens, jobs)
            while not jobs[0].tokens:
                engine.step()
            masks.seconds, steps = 0.0, Stopwatch()
            while not all(job.done for job in jobs):
                steps.timed(engine.step)()
            first = jobs[0].result().text
            print(f"{name}, {branches} at once: {masks.seconds / steps.seconds:.1%} of the steps' time. {first!r}")


if __name__ == "__main__":
    main()
