"""How many tokens a step gives with drafts, on chains, programs and thinking.

Usage: python benchmarks/drafting.py --data-dir DATA [--kinds chains programs thinking] [--output FILE]

The model answers GSM8K test problems at int8, with several branches each. Drafts do not change a branch's text, so each
branch is then replayed through the engine's drafter as a batch of one: first with only its prompt in the cache, and
then with its siblings there too.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

from forethought import evaluate
from forethought.backends.local import LocalModel
from forethought.engine.cache import ROOT, PrefixTree
from forethought.engine.drafts import drafts_for
from forethought.engine.jobs import BranchJob
from forethought.engine.loading import FREE_INT8_TOKENS
from forethought.settings import ModelOptions
from forethought.settings.groups import DEFAULT_MODEL

KINDS = {
    "chains": (DEFAULT_MODEL, {"limit": 12, "branches": 3}),
    "programs": (DEFAULT_MODEL, {"limit": 12, "branches": 3, "draw": "pal"}),
    "thinking": ("HuggingFaceTB/SmolLM3-3B", {"limit": 6, "branches": 3, "max_tokens": 400}),
}


def branches_of(name, settings, data_dir):
    """The tokens of each prompt's branches."""
    model, jobs = LocalModel(ModelOptions(model=name, precision="int8")), {}
    model.load()
    add = model.worker.engine.add

    def keep(prompt, added):
        jobs.setdefault(tuple(prompt), []).extend(job for job in added if isinstance(job, BranchJob))
        add(prompt, added)

    model.worker.engine.add = keep
    with tempfile.TemporaryDirectory() as folder:
        evaluate("gsm8k", model, strategy="vote", store=f"{folder}/store.sqlite", data_dir=data_dir, **settings)
    return {prompt: [job.tokens for job in own] for prompt, own in jobs.items() if own}


def replay(prompt, branch, siblings):
    """The tokens that follow the branch's first, the steps that they take, and the tokens drafted on the way."""
    tree = PrefixTree(10**6)
    for text in (*siblings, []):
        tip = ROOT
        for token in (*prompt, *text):
            tip = tree.extend(tip, token)
    known, done, steps, drafted = 0, 1, 0, 0
    while done < len(branch):
        for token in branch[known:done]:
            tip = tree.extend(tip, token)
        (draft,) = drafts_for(tree, [[*prompt, *branch[:done]]], FREE_INT8_TOKENS - 1)
        right = next((i for i, token in enumerate(draft) if branch[done + i : done + i + 1] != [token]), len(draft))
        known, done, steps, drafted = done, done + right + 1, steps + 1, drafted + len(draft)
    return len(branch) - 1, steps, drafted


def summary(branches, with_siblings):
    tokens, steps, drafted = np.transpose(
        [
            np.sum([replay(prompt, one, [b for b in own if with_siblings and b is not one]) for one in own], 0)
            for prompt, own in branches.items()
        ]
    )
    resampled = stats.bootstrap((tokens, steps), lambda a, b: a.sum() / b.sum(), paired=True, rng=0)
    return {
        "tokens": int(tokens.sum()),
        "tokens_a_step": tokens.sum() / steps.sum(),
        "interval_over_problems": list(resampled.confidence_interval),
        "share_of_drafted_kept": (tokens - steps).sum() / drafted.sum(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--output", type=Path)
    options, found = parser.parse_args(), {}
    for kind in options.kinds:
        branches = branches_of(*KINDS[kind], options.data_dir)
        found[kind] = {
            "problems": len(branches),
            "alone": summary(branches, False),
            "siblings": summary(branches, True),
        }
        print(kind, found[kind], flush=True)
        if options.output:
            options.output.write_text(json.dumps(found, indent=2) + "\n")


if __name__ == "__main__":
    main()
