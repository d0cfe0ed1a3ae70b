// A search's tree. The answer's path starts unfolded, and a node's children are built when it is first opened.

function treeView(tree) {
  const children = tree.nodes.map(() => []);
  for (const node of tree.nodes) if (node.parent !== null) children[node.parent].push(node);
  const counts = Object.entries(tree.counts).map(([status, count]) => `${counted(count)} ${status}`);
  const root = element("div", "", nodeView(tree.nodes[0], children));
  const button = (label, open) => {
    const node = element("button", "", label);
    node.type = "button";
    node.addEventListener("click", () => root.replaceChildren(nodeView(tree.nodes[0], children, open)));
    return node;
  };
  const heading = element(
    "div",
    "tree-heading",
    element("b", "", "Tree"),
    element("span", "note", `${tree.search} search, judged by ${tree.judge}: ${counts.join(", ")}`),
    button("Unfold all", true),
    button("Fold all", false),
  );
  return element("div", "tree", heading, root);
}

function nodeView(node, children, open) {
  const long = node.step.includes("\n");
  const parts = [
    element("span", "step", long ? `${node.step.split("\n")[0]} …` : node.caption),
    element("span", "note", node.facts),
  ];
  const className = `node ${node.status}${node.on_path ? " path" : ""}`;
  if (children[node.id].length === 0 && !long) return element("div", className, element("div", "leaf", parts));
  const build = () =>
    element(
      "div",
      "children",
      long && element("pre", "", node.step),
      children[node.id].map((child) => nodeView(child, children, open)),
    );
  return fold(className, element("summary", "", parts), build, open ?? node.on_path);
}
