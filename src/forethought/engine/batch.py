"""One step's tokens laid end to end, and which cached keys each may attend to."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from forethought.engine.scheduler import Span

Slots = NDArray[np.int32]
TILE = 64  # queries that the portable attention takes at once


class Batch:
    """The rows' slots are cut into segments, each shared by a run of neighbouring rows.

    A prompt is then one segment, read once for all its branches, and each branch's own tokens are another.
    """

    def __init__(self, spans: Sequence[Span], device: torch.device) -> None:
        rows = [np.array(span.row.slots, dtype=np.int32) for span in spans]
        starts = [0, *accumulate(len(span.positions) for span in spans)]
        found = list(_segments(rows))
        self.device = device
        self.tokens = torch.tensor([s.row.tokens[p] for s in spans for p in s.positions], device=device)
        self.positions = torch.tensor([p for span in spans for p in span.positions], device=device)
        self.slots = torch.tensor([s.row.slots[p] for s in spans for p in s.positions], device=device)  # to write
        self.keys = np.concatenate([rows[first][begin:end] for first, _, begin, end in found])  # slots to read
        # For each segment: its number of keys, its first key's position, its first query, and one past its last.
        self.segments = np.array(
            [(end - begin, begin, starts[first], starts[last]) for first, last, begin, end in found], dtype=np.int32
        )

    @cached_property
    def tiles(self) -> list[tuple[slice, torch.Tensor, torch.Tensor]]:
        """For each run of queries: the slots that any of them reads, and how far behind each query each key is.

        The distances are [queries, keys], and negative where a key is ahead of a query or in another branch.
        """
        counts = self.segments[:, 0]
        _, position, first, last = self.segments.repeat(counts, axis=0).T
        position = position + np.arange(len(self.keys)) - (counts.cumsum() - counts).repeat(counts)
        keys = torch.from_numpy(np.stack([self.keys, position, first, last])).to(self.device)
        tiles = []
        for start in range(0, len(self.tokens), TILE):
            queries = torch.arange(start, min(start + TILE, len(self.tokens)), device=self.device)[:, None]
            slots, positions, firsts, lasts = keys[:, (keys[2] < start + TILE) & (keys[3] > start)]
            behind = (
                (self.positions[queries] - positions).int().masked_fill((queries < firsts) | (queries >= lasts), -1)
            )
            tiles.append((slice(start, start + TILE), slots, behind))
        return tiles


def _segments(rows: list[Slots]) -> Iterator[tuple[int, int, int, int]]:
    """(first, last, begin, end) for each run of positions begin:end that exactly the sorted rows first:last share."""
    shared = [_common_length(a, b) for a, b in pairwise(rows)]
    stack = [(0, len(rows), 0)]
    while stack:
        first, last, begin = stack.pop()
        end = min(shared[first : last - 1], default=len(rows[first]))
        if end > begin:
            yield first, last, begin, end
        if last - first > 1:
            cuts = [first, *(i + 1 for i in range(first, last - 1) if shared[i] == end), last]
            stack += [(a, b, end) for a, b in pairwise(cuts)]


def _common_length(a: Slots, b: Slots) -> int:
    # Sequences that have parted never share a slot again, so counting the equal ones is enough.
    length = min(len(a), len(b))
    return int(np.count_nonzero(a[:length] == b[:length]))
