"""Guesses a row's next tokens from what followed its last few elsewhere in the cache.

The cache holds the prompt, the row's own text, and its siblings, running or ended. A guess costs only a line in a step
that had lines to spare, and cannot change any text: see `Engine._sample`. After Song et al., 2025 (STAND).
"""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from forethought.engine.cache import ROOT, PrefixTree

BySlot = NDArray[np.int64]

CONTEXT = 6  # the most tokens that are matched
GAIN = 4.0  # each further token that matches makes a place count this many times as much
DOUBT = 2.0  # the weight of "none of these", beside 1 for a place where only the last token matches
REPEATS = 0.9  # the chance of the surest guess
LEAST_CHANCE = 0.06  # that a guess and all those before it are right


def drafts_for(tree: PrefixTree, rows: Sequence[Sequence[int]], spare: int) -> list[list[int]]:
    """A draft for each row of tokens. The `spare` lines go to the guesses that are likeliest to be kept."""
    drafts: list[list[int]] = [[] for _ in rows]
    # One more entry stands for ROOT, which as an index means the last. No token matches it.
    parents, tokens = np.append(tree.parents, ROOT), np.append(tree.tokens, np.iinfo(np.int32).min)
    before = tokens[parents]
    guesses = [_guesses(row, parents, tokens, before) for row in rows]
    best: list[tuple[float, int, int]] = []
    asked: Sequence[int] = range(len(rows))
    for _ in range(spare):
        for i in asked:
            if guess := next(guesses[i], None):
                heapq.heappush(best, (-guess[1], i, guess[0]))
        if not best:
            break
        _, row, token = heapq.heappop(best)
        drafts[row].append(token)
        asked = [row]
    return drafts


def _guesses(row: Sequence[int], parents: BySlot, tokens: BySlot, before: BySlot) -> Iterator[tuple[int, float]]:
    """One token after another, each with the chance that the draft is right up to it."""
    context, chance = list(row[-CONTEXT:]), 1.0
    while len(slots := np.flatnonzero(before == context[-1])):
        weights, matches, earlier = np.ones(len(slots)), np.ones(len(slots), bool), parents[slots]
        for token in context[-2 : -CONTEXT - 1 : -1]:
            earlier = parents[earlier]
            matches &= tokens[earlier] == token
            weights[matches] *= GAIN
        followers, kinds = np.unique(tokens[slots], return_inverse=True)
        votes = np.bincount(kinds, weights)
        chance *= REPEATS * votes.max() / (votes.sum() + DOUBT)
        if chance < LEAST_CHANCE:
            return
        context.append(int(followers[votes.argmax()]))
        yield context[-1], chance
