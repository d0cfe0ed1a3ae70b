"""A search's tree as a file: its JSON, or a picture that grows from left to right."""

import json
import re
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from forethought.errors import InputError
from forethought.files import Output

Tree = Mapping[str, Any]  # as in an answer's "tree"
Node = Mapping[str, Any]

ROW, BOX, GAP, MARGIN, HEADER = 40, 34, 36, 16, 44  # pixels
CHARACTER = 7.3  # the width of one, in the monospaced font
LONGEST = 52  # characters of a line in a box
NARROWEST = 14

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_STYLE = """
text { font: 12px ui-monospace, "DejaVu Sans Mono", Menlo, Consolas, monospace; fill: #1c2128 }
.facts, .key { fill: #5d6671 }
.node rect { fill: #f6f7f9; stroke: #8c959f }
.edge { fill: none; stroke: #b6bcc4 }
.pruned rect, .merged rect, .dropped rect { fill: white; stroke: #b6bcc4; stroke-dasharray: 4 3 }
.pruned text, .merged text, .dropped text { fill: #6e7781 }
.refuted rect { fill: #fde9e1; stroke: #e0a790 }
.path rect { fill: #e1effa; stroke: #00649e; stroke-width: 2; stroke-dasharray: none }
.edge.path { stroke: #00649e; stroke-width: 2 }
.furthest rect { fill: #fdf0c8; stroke: #9a7400; stroke-dasharray: 4 3 }
.edge.furthest { stroke: #9a7400; stroke-dasharray: 4 3 }
.verified rect { fill: #dcf3e8; stroke: #0b6b4a }
"""


class TreeFile(Output):
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".svg", ".json"):
            raise InputError(f"The tree cannot be written to {path}. Name a file that ends in .svg or .json.")
        super().__init__(path)

    def write_tree(self, tree: Tree) -> None:
        self.write(as_svg(tree) if self.path.suffix.lower() == ".svg" else json.dumps(tree, indent=2) + "\n")


def caption(node: Node) -> str:
    """A node's step in one line; for the root, its state."""
    text = node["step"] if node["parent"] is not None else node["state"] or "Start"
    return " ".join(_NOT_XML.sub("", text).split()) or "(nothing)"


def facts(node: Node) -> str:
    """What is known of a node beside its step. A short state is shown too."""
    state = node["state"] if node["parent"] is not None else None
    value = None if node["value"] is None else f"value {node['value']:.2f}"
    parts = [
        f"→ {state}" if state and len(state) < 30 and state not in node["step"] and "\n" not in state else None,
        "no verdict could be read" if node.get("unread") else value,
        f"{node['tokens']:,} token{'s' * (node['tokens'] != 1)}" if node["tokens"] else None,
        {"expanded": None, "open": None, "dropped": f"dropped: {node['note']}"}.get(node["status"], node["status"]),
    ]
    return _NOT_XML.sub("", " · ".join(filter(None, parts)))


def is_solved(tree: Tree) -> bool:
    """Whether the marked path ends in an answer that stands. If not, it is only the furthest that the search came."""
    return [node["status"] for node in tree["nodes"] if node["on_path"]][-1] in ("verified", "finished")


def children_of(nodes: Sequence[Node]) -> dict[int | None, list[Node]]:
    children: dict[int | None, list[Node]] = {None: [], **{node["id"]: [] for node in nodes}}
    for node in nodes:
        children[node["parent"]].append(node)
    return children


def as_svg(tree: Tree) -> str:
    nodes = tree["nodes"]
    lines = {node["id"]: (_short(caption(node)), _short(facts(node))) for node in nodes}
    depth: dict[int | None, int] = {None: -1}
    widths: dict[int, float] = {}
    for node in nodes:
        column = depth[node["id"]] = depth[node["parent"]] + 1
        widths[column] = max(widths.get(column, 0), CHARACTER * max(NARROWEST, *map(len, lines[node["id"]])) + 14)
    lefts = [float(MARGIN)]
    for column in range(len(widths)):
        lefts.append(lefts[-1] + widths[column] + GAP)
    rows = _rows(nodes)

    edges, boxes, solved = [], [], is_solved(tree)
    for node in nodes:
        column, on_path = depth[node["id"]], (" path" if solved else " furthest") * node["on_path"]
        x, y = lefts[column], HEADER + ROW * rows[node["id"]]
        if node["parent"] is not None:
            start = f"{x - GAP:.0f} {HEADER + ROW * rows[node['parent']] + BOX / 2:.0f}"
            edge = f'<path class="edge{on_path}" d="M{start}h{GAP // 2}V{y + BOX / 2:.0f}h{GAP // 2}"/>'
            edges.append((node["on_path"], edge))
        step, known = map(escape, lines[node["id"]])
        boxes.append(
            f'<g class="node {escape(node["status"])}{on_path}" transform="translate({x:.0f} {y:.0f})">'
            f'<title>{escape(caption(node))}</title><rect width="{widths[column]:.0f}" height="{BOX}" rx="5"/>'
            f'<text x="7" y="14">{step}</text><text class="facts" x="7" y="28">{known}</text></g>'
        )
    marked = "Blue: the answer's path" if solved else "Not solved. Yellow: the best path found"
    key = f"{tree['search']} search, judged by {tree['judge']}. {marked}. Red: failed the check. Grey: left behind."
    width = max(lefts[-1] - GAP, MARGIN + CHARACTER * len(key)) + MARGIN
    size = f'width="{width:.0f}" height="{HEADER + ROW * (max(rows.values()) + 1) + MARGIN:.0f}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img"><style>{_STYLE}</style>',
            f'<rect {size} fill="white"/><text class="key" x="{MARGIN}" y="24">{escape(key)}</text>',
            *(edge for _, edge in sorted(edges, key=lambda edge: edge[0])),
            *boxes,
            "</svg>\n",
        ]
    )


def _rows(nodes: Sequence[Node]) -> dict[int, int]:
    """Each leaf has a row of its own, and a parent is level with its first child."""
    children, rows, row = children_of(nodes), {}, 0
    stack = children[None][:]
    while stack:
        node = stack.pop()
        rows[node["id"]] = row
        stack += reversed(children[node["id"]])
        row += not children[node["id"]]
    return rows


def _short(text: str) -> str:
    return text if len(text) <= LONGEST else text[: LONGEST - 1] + "…"
