"""The latest requests' branches, kept in memory for their pages."""

from collections import OrderedDict

from forethought.store import Result

MOST_TRACES = 1000
MOST_CHARACTERS = 2**26


class Traces:
    def __init__(self, count: int = MOST_TRACES, characters: int = MOST_CHARACTERS) -> None:
        self._kept: OrderedDict[str, tuple[Result, int]] = OrderedDict()
        self._count, self._room = count, characters

    def add(self, result: Result) -> None:
        size = len(result.question)
        if answer := result.answer:
            size += sum(len(branch.text) for branch in answer.branches) + len(str(answer.trace))
        self._kept[result.id] = result, size
        self._room -= size
        while len(self._kept) > 1 and (len(self._kept) > self._count or self._room < 0):
            _, (_, freed) = self._kept.popitem(last=False)
            self._room += freed

    def get(self, trace_id: str) -> Result | None:
        return self._kept[trace_id][0] if trace_id in self._kept else None
