"""A search's tree in the terminal."""

from collections import Counter

from rich.text import Text
from rich.tree import Tree as Drawing

from forethought.cli.output import console, plain
from forethought.report.tree import Node, Tree, caption, children_of, facts

SHOWN_NODES = 150  # a larger tree shows only the answer's path and the children along it
STEP_WIDTH = 70

_STYLES = {"verified": "bold green", "refuted": "red", "pruned": "dim", "dropped": "dim"}


def print_tree(tree: Tree) -> None:
    nodes = tree["nodes"]
    shown = [node for node in nodes if node["status"] != "merged"]
    merged = Counter(node["parent"] for node in nodes if node["status"] == "merged")
    children, whole = children_of(shown), len(shown) <= SHOWN_NODES
    drawn = {0: Drawing(_line(nodes[0], merged[0], 0), guide_style="dim")}
    for node in shown[1:]:
        if whole or nodes[node["parent"]]["on_path"]:
            folded = 0 if whole or node["on_path"] else len(children[node["id"]])
            drawn[node["id"]] = drawn[node["parent"]].add(_line(node, merged[node["id"]], folded))
    console().print(drawn[0])
    console().print()


def _line(node: Node, merged: int, folded: int) -> Text:
    """`merged` and `folded` count the children that get no line."""
    step = Text(plain(caption(node)), _STYLES.get(node["status"], "bold" if node["on_path"] else ""))
    step.truncate(STEP_WIDTH, overflow="ellipsis")
    unseen = [f"{count} {what}" for count, what in ((merged, "merged below"), (folded, "more below")) if count]
    known = " · ".join(filter(None, [plain(facts(node)), *unseen]))
    return Text.assemble(("* " * node["on_path"], "bold"), step, (f"  {known}" if known else "", "dim"))
