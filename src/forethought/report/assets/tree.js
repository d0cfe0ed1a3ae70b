// A search's tree. The marked path starts unfolded, and a node's children are built when it is first opened.

function treeView(tree) {
  const children = tree.nodes.map(() => []);
  for (const node of tree.nodes) if (node.parent !== null) children[node.parent].push(node);
  const counts = Object.entries(tree.counts).map(([status, count]) => `${counted(count)} ${status}`);
  const marked = tree.solved ? "path" : "furthest";
  const root = element("div", "", nodeView(tree.nodes[0], children, marked));
  const button = (label, open) => {
    const node = element("button", "", label);
    node.addEventListener("click", () => root.replaceChildren(nodeView(tree.nodes[0], children, marked, open)));
    return node;
  };
  const heading = element(
    "div",
    "tree-heading",
    element("b", "", tree.solved ? "Tree" : "Tree, not solved"),
    note(`${tree.search} search, judged by ${tree.judge}: ${counts.join(", ")}`),
    button("Unfold all", true),
    button("Fold all", false),
  );
  return element("div", "card tree", heading, keyView(tree, marked), scrolling(root));
}

function keyView({ counts }, marked) {
  const meanings = {
    path: "the answer's path",
    furthest: "the best path found, which is no solution",
    verified: "verified: passed the check",
    refuted: "refuted: failed the check",
    pruned: "pruned: judged too weak to keep",
    merged: "merged: the same as an earlier state",
    dropped: "dropped: not a legal step",
  };
  const shown = Object.keys(meanings).filter((name) => name === marked || name in counts);
  const entries = shown.map((name) => element("span", name, element("span", "leaf", element("span", "step", meanings[name]))));
  return element("div", "key", entries, note("A higher value is a more promising state."));
}

function nodeView(node, children, marked, open) {
  const long = node.step.includes("\n");
  const parts = [element("bdi", "step", long ? `${node.step.split("\n")[0]} …` : node.caption), note(node.facts)];
  const className = `node ${node.status} ${node.on_path ? marked : ""}`;
  if (children[node.id].length === 0 && !long) return element("div", className, element("div", "leaf", parts));
  const build = () =>
    element(
      "div",
      "children",
      long && element("pre", "", node.step),
      children[node.id].map((child) => nodeView(child, children, marked, open)),
    );
  return fold(className, parts, build, open ?? node.on_path);
}
