"""The orders in which a tree is grown. `width` is how many of a set of siblings, or of a level, stay in play."""

import math
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable

from forethought.strategies.tree.explorer import Explorer
from forethought.strategies.tree.nodes import Node, ranked

EXPLORATION = 0.5  # UCT's constant, for values from 0 to 1


async def beam(tree: Explorer, width: int) -> None:
    """Breadth first: each level keeps its best states (Yao et al., 2023, algorithm 1)."""
    level = [tree.root]
    while (parents := [node for node in level if tree.expandable(node)]) and not tree.stop_reason:
        level = _select(tree, await tree.expand(parents), width)


async def depth_first(tree: Explorer, width: int) -> None:
    """Follow the best child, prune what the judge calls impossible, and back up at a dead end (algorithm 2).

    Without an exact check, the first finished state that is not pruned is accepted.
    """
    stack = [tree.root]
    while stack and not tree.stop_reason:
        node = stack.pop()
        if node.status == "finished":
            return
        if tree.expandable(node):
            children = await tree.expand([node])
            for child in children:
                if child.hopeless:
                    child.status = "pruned"
            stack += reversed(_select(tree, [child for child in children if not child.hopeless], width))


async def mcts(tree: Explorer, width: int) -> None:
    """Monte Carlo tree search by UCT (Kocsis and Szepesvári, 2006). The judge's value takes the place of a rollout."""
    visits: Counter[Node] = Counter()
    returns: defaultdict[Node, float] = defaultdict(float)
    lowest, highest = 0.0, 1.0  # widened if the puzzle's code judges on a scale of its own
    in_play: dict[Node, list[Node]] = {}  # an expanded node's children that still have something to expand

    def bound(parent: Node, child: Node) -> float:
        seen = visits[child] + 1  # its own value counts as the first visit
        mean = ((child.value or 0.0) + returns[child]) / seen
        return mean + EXPLORATION * (highest - lowest) * math.sqrt(math.log(visits[parent] + 1) / seen)

    while (tree.expandable(tree.root) or in_play.get(tree.root)) and not tree.stop_reason:
        path = [tree.root]
        while path[-1] in in_play:
            path.append(max(in_play[path[-1]], key=lambda child: bound(path[-1], child)))
        children = _select(tree, await tree.expand([path[-1]]), width)
        in_play[path[-1]] = [child for child in children if tree.expandable(child)]
        values = [child.value or 0.0 for child in children]
        lowest, highest = min([lowest, *values]), max([highest, *values])
        reward = max(values, default=lowest)
        for node in reversed(path):
            visits[node] += 1
            returns[node] += reward
            if node.parent and not in_play[node]:
                in_play[node.parent].remove(node)


def _select(tree: Explorer, nodes: list[Node], width: int) -> list[Node]:
    if tree.verified:
        return []
    nodes = ranked(nodes)
    for node in nodes[width:]:
        node.status = "pruned"
    return nodes[:width]


SEARCHES: dict[str, Callable[[Explorer, int], Awaitable[None]]] = {"beam": beam, "dfs": depth_first, "mcts": mcts}
