"""One step's tokens laid end to end, and which cached keys each may attend to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from forethought.engine.hardware import send
from forethought.engine.scheduler import RowSpan

Slots = NDArray[np.int32]
TILE = 64  # the most queries in a tile
CPU_KEYS, GPU_KEYS = 2048, 32_768  # tiles are stacked until their keys, which are copied, number this many


@dataclass(frozen=True, slots=True)
class Tiles:
    """What one call of torch's attention takes. A tile is a run of queries, with every key that any of them reads."""

    queries: torch.Tensor  # [tiles, queries]: places in the batch
    slots: torch.Tensor  # [tiles, keys]
    visible: torch.Tensor  # [tiles, queries, keys]


class Batch:
    """The rows' slots are cut into segments, each shared by a run of neighbouring rows.

    A prompt is then one segment, read once for all its branches, and each branch's own tokens are another.
    """

    def __init__(self, spans: Sequence[RowSpan], device: torch.device) -> None:
        rows = [np.array(span.row.slots, dtype=np.int32) for span in spans]
        starts = [0, *accumulate(len(span.positions) for span in spans)]
        shared = [_common_length(a, b) for a, b in pairwise(rows)]
        found = list(_segments(rows, shared))
        self._positions = [p for span in spans for p in span.positions]
        self._shared = dict(zip(starts[1:], shared, strict=False))  # with the row before, by a row's first query
        self._tiles: dict[int, list[Tiles]] = {}
        self.device = device
        self.tokens = send([s.row.tokens[p] for s in spans for p in s.positions], device)
        self.positions = send(self._positions, device)
        self.slots = send([s.row.slots[p] for s in spans for p in s.positions], device)  # to write
        self.keys = np.concatenate([rows[first][begin:end] for first, _, begin, end in found])  # slots to read
        # For each segment: its number of keys, its first key's position, its first query, and one past its last.
        self.segments = np.array(
            [(end - begin, begin, starts[first], starts[last]) for first, last, begin, end in found], dtype=np.int32
        )

    def tiles(self, window: int) -> list[Tiles]:
        """The work of a layer whose queries each see their last `window` keys. Tiles of like size are stacked."""
        if window not in self._tiles:
            alike: dict[tuple[int, int], list[tuple[range, Slots]]] = {}
            for queries in self._runs(window):
                keys = self._keys_of(queries, window)
                alike.setdefault((len(queries), len(keys).bit_length()), []).append((queries, keys))
            self._tiles[window] = []
            for (_, bits), tiles in alike.items():
                most = max((CPU_KEYS if self.device.type == "cpu" else GPU_KEYS) >> bits, 1)
                self._tiles[window] += [self._stack(tiles[i : i + most], window) for i in range(0, len(tiles), most)]
        return self._tiles[window]

    def _runs(self, window: int) -> Iterator[range]:
        """Cut the queries into tiles, each as long as it can be while half of its scores are of use.

        Branches then read their prompt together until their own keys outnumber it. So the work is at most twice what
        each row needs, and the keys that are read are about twice the distinct ones at most.
        """
        first = keys = useful = 0
        for query, position in enumerate(self._positions):
            seen = min(position + 1, window)
            before = self._positions[query - 1] if query else -1
            common = min(self._shared.get(query, position), before + 1, position + 1)
            added = seen - max(common - max(max(before, position) + 1 - window, 0), 0)  # unseen by the query before
            if query - first == TILE or (query - first + 1) * (keys + added) > 2 * (useful + seen):
                yield range(first, query)
                first, keys, useful, added = query, 0, 0, seen
            keys, useful = keys + added, useful + seen
        yield range(first, len(self._positions))

    def _keys_of(self, queries: range, window: int) -> Slots:
        """[keys, 4]: the slot and position of each key that these queries read, and its segment's range of queries."""
        counts, _, firsts, lasts = self.segments.T
        offsets, parts = counts.cumsum() - counts, []
        for i in np.flatnonzero((firsts < queries.stop) & (lasts > queries.start)):
            count, begin, first, last = self.segments[i].tolist()
            readers = self._positions[max(first, queries.start) : min(last, queries.stop)]
            places = np.arange(max(min(readers) + 1 - window - begin, 0), min(max(readers) + 1 - begin, count))
            parts.append(np.stack(np.broadcast_arrays(self.keys[offsets[i] + places], begin + places, first, last), 1))
        return np.concatenate(parts, dtype=np.int32)

    def _stack(self, tiles: list[tuple[range, Slots]], window: int) -> Tiles:
        padded = np.zeros((len(tiles), max(len(keys) for _, keys in tiles), 4), dtype=np.int32)
        padded[..., 0] = tiles[0][1][0, 0]  # no query sees the padding, but it must be a slot that holds numbers
        for target, (_, keys) in zip(padded, tiles, strict=True):
            target[: len(keys)] = keys
        slots, positions, firsts, lasts = send(padded, self.device)[:, None].unbind(-1)
        queries = send([list(queries) for queries, _ in tiles], self.device)[..., None]
        own = self.positions[queries]
        visible = (firsts <= queries) & (queries < lasts) & (positions <= own) & (positions > own - window)
        return Tiles(queries[..., 0], slots[:, 0].contiguous(), visible)


def _segments(rows: list[Slots], shared: list[int]) -> Iterator[tuple[int, int, int, int]]:
    """(first, last, begin, end) for each run of positions begin:end that exactly the sorted rows first:last share."""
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
