"""Which token's keys and values lie in which slot.

The slots form a prefix tree with one token a node, so sequences share exactly what they have in common: a few-shot
prefix, a question, or the words that two branches happened to begin with. Forking copies nothing.
"""

from array import array
from collections import OrderedDict

ROOT = -1
IDLE_TOKENS = 2048


class PrefixTree:
    """A sequence holds its last slot, and a held slot holds its parent.

    A slot that nothing holds is idle: it keeps its content for a later round or a child, until its room is needed.
    A drafted token is lent a slot outside the tree, which joins the tree only if the draft is right.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.clear()

    def clear(self) -> None:
        self._children: dict[tuple[int, int], int] = {}  # (parent, token) -> slot
        self.parents, self.tokens = array("i"), array("i")  # by slot. One outside the tree has ROOT for its parent
        self._holds: list[int] = []
        self._free: list[int] = []
        # Oldest first. A slot goes idle before its parent does, so the first is always a leaf.
        self._idle: OrderedDict[int, None] = OrderedDict()

    @property
    def size(self) -> int:
        """How many slots have ever been in use, which is how many need memory."""
        return len(self._holds)

    @property
    def held(self) -> int:
        return self.size - len(self._idle) - len(self._free)

    @property
    def room(self) -> int:
        return self.capacity - self.held

    def has(self, slot: int, token: int) -> bool:
        return (slot, token) in self._children

    def extend(self, slot: int, token: int, lent: int | None = None) -> int:
        """Move a sequence's hold from `slot` to its child for `token`. A new child takes the `lent` slot, if any."""
        child = self._children.get((slot, token))
        if child is None:
            child = self._children[slot, token] = self.lend() if lent is None else lent
            self.parents[child], self.tokens[child] = slot, token
        elif self._holds[child]:
            self.release(slot)  # the child holds it already
        else:
            del self._idle[child]
        if lent is not None and lent != child:
            self.take_back(lent)
        self._holds[child] += 1
        return child

    def hold(self, slot: int) -> None:
        """Add a hold to a slot that is held."""
        if slot != ROOT:
            self._holds[slot] += 1

    def release(self, slot: int) -> None:
        while slot != ROOT:
            self._holds[slot] -= 1
            if self._holds[slot]:
                return
            self._idle[slot] = None
            slot = self.parents[slot]

    def lend(self) -> int:
        if self._free:
            return self._free.pop()
        # Idle slots are reused well before the capacity is reached, so that memory follows the live sequences.
        if self.size == self.capacity or len(self._idle) > max(IDLE_TOKENS, self.held // 4):
            slot, _ = self._idle.popitem(last=False)
            del self._children[self.parents[slot], self.tokens[slot]]
            self.parents[slot] = ROOT
            return slot
        self.parents.append(ROOT)
        self.tokens.append(0)
        self._holds.append(0)
        return self.size - 1

    def take_back(self, slot: int) -> None:
        self._free.append(slot)
