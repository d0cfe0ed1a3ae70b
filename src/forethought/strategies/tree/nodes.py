"""The tree that a search grows, and its form as JSON."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

FORMAT_VERSION = 1

# "open" was never reached, "merged" equals an earlier state, "dropped" was no step, "refuted" failed the check.
Status = Literal["open", "expanded", "pruned", "merged", "dropped", "finished", "refuted", "verified"]


@dataclass(eq=False, slots=True)
class Node:
    id: int
    state: Any
    parent: "Node | None" = None
    step: str = ""
    depth: int = 0
    thinking: str = ""  # what the model thought before the reply that held this step
    status: Status = "open"
    value: float | None = None  # once it is judged: from 0 to 1, unless the puzzle's code gave another number
    hopeless: bool = False  # the judge thinks it more impossible than not
    unread: bool = False  # no reply of the judge held a verdict, which leaves it the value 0
    finished: bool = False
    tokens: int = 0  # generated in writing its step and in judging it
    note: str | None = None

    @property
    def path(self) -> list["Node"]:
        """From the root down to this node."""
        path = [self]
        while path[-1].parent:
            path.append(path[-1].parent)
        return path[::-1]


def ranked(nodes: Sequence[Node]) -> list[Node]:
    """The best first. Ties keep the order in which they were proposed."""
    return sorted(nodes, key=lambda node: -(node.value or 0.0))


def as_json(nodes: Sequence[Node], best: Node, show: Callable[[Any], str], **facts: Any) -> dict[str, Any]:
    """A flat list, parents first, so that no reader meets a limit on nesting."""
    path = set(best.path)
    return {
        "format_version": FORMAT_VERSION,
        **facts,
        "counts": dict(Counter(node.status for node in nodes)),
        "nodes": [
            {
                "id": node.id,
                "parent": node.parent.id if node.parent else None,
                "step": node.step,
                "state": None if node.status == "dropped" else show(node.state),
                "status": node.status,
                "value": node.value,
                "unread": node.unread,
                "tokens": node.tokens,
                "on_path": node in path,
                "note": node.note,
            }
            for node in nodes
        ],
    }
