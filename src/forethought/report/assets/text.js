// Everything on the page is built as nodes. No text is ever parsed as markup.

const MATHML = "http://www.w3.org/1998/Math/MathML";
const FIRST_SLOT = 0xe000; // private-use characters mark the places of runs
const TOKENS = new Set(["mi", "mn", "mo", "mtext"]);
const ROWS = new Set(["math", "menclose", "mphantom", "mrow", "msqrt", "mstyle", "mtd"]);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

function mathElement(tag, attributes, children) {
  const node = document.createElementNS(MATHML, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  if (tag === "mi" && /^[a-z]{2,}$/.test(node.textContent)) node.classList.add("name"); // sin, log
  if (ROWS.has(tag)) children.forEach(markSign);
  return node;
}

/** A browser spaces every minus inside a row as a subtraction, even that in f(−2). */
function markSign(node) {
  if (node.textContent === "−" && /^[(\[=,<>≤≥×·⋅]$/.test(node.previousSibling?.textContent)) {
    node.setAttribute("form", "prefix");
  }
}

/** The MathML for a run of numbers, letters and plain operators. */
function atoms(run) {
  return run.match(/\d+(?:\.\d+)?|\S/g).map((atom) => {
    const tag = /\d/.test(atom) ? "mn" : /[a-z]/i.test(atom) ? "mi" : "mo";
    return mathElement(tag, "()".includes(atom) ? { stretchy: "false" } : {}, [atom.replace("-", "−")]);
  });
}

/** A shape with its runs put back. */
function formula([tag, attributes, ...children], runs) {
  const nodes = children.flatMap((child) => {
    if (typeof child === "string") return child;
    if (Array.isArray(child)) return formula(child, runs);
    if (TOKENS.has(tag)) return runs[child].replaceAll(" ", "\u00a0");
    return ROWS.has(tag) ? atoms(runs[child]) : mathElement("mrow", {}, atoms(runs[child]));
  });
  return mathElement(tag, attributes, nodes);
}

/** Text with formulas and fenced code in it. */
function rich(parts, shapes) {
  const node = element("span", "rich");
  for (const part of parts) {
    if (typeof part === "string") {
      part.split(/(```[^]*?(?:```|$))/).forEach((text, i) => node.append(i % 2 ? element("code", "", text) : text));
      continue;
    }
    const [shape, ...runs] = part;
    const [written, tree] = shapes[shape];
    const source = written.replace(/[\ue000-\uefff]/g, (slot) => runs[slot.charCodeAt(0) - FIRST_SLOT]);
    const drawn = element("span", `formula ${tree[1].display}`, formula(tree, runs));
    drawn.title = source;
    node.append(drawn, element("code", "source", source));
  }
  return node;
}
