// Everything on the page is built as nodes. No text is ever parsed as markup.

const MATHML = "http://www.w3.org/1998/Math/MathML";

const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${counted(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => (share === null ? "–" : `${Math.round(100 * share)}%`);
const badge = (outcome) => element("span", `badge ${outcome.replace(" ", "-")}`, outcome);
const note = (...parts) => element("span", "note", parts.filter(Boolean).join(" · "));

async function unpack(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

/** A fold whose content is built when it is first opened. */
function fold(className, title, build, open = false) {
  const node = element("details", className, element("summary", "", title));
  node.fill = () => node.children.length === 1 && node.append(element("div", "", build()));
  node.firstChild.addEventListener("click", node.fill);
  node.addEventListener("toggle", node.fill);
  node.open = open;
  if (open) node.fill();
  return node;
}

function scrolling(content) {
  return Object.assign(element("div", "scroll", content), { tabIndex: 0 });
}

/** The first `words` columns hold words, and the others numbers. */
function table(className, words, headings, rows) {
  const line = (tag, cells) => element("tr", "", cells.map((cell, i) => element(tag, i < words ? "name" : "", cell)));
  const body = element("tbody", "", rows.map((cells) => line("td", cells)));
  return scrolling(element("table", className, element("thead", "", line("th", headings)), body));
}

function facts(named) {
  const known = Object.entries(named).filter(([, value]) => value);
  const pairs = known.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value)));
  return element("dl", "facts", pairs);
}

/** A text, a formula as [source, tree], or a tree as [tag, attributes, ...children]. */
function drawn(part) {
  if (typeof part === "string") return part;
  if (Array.isArray(part[1])) {
    const [source, tree] = part;
    const formula = Object.assign(element("span", `formula ${tree[1].display ?? "inline"}`, drawn(tree)), { title: source });
    return element("span", "", formula, element("code", "source", source));
  }
  const [tag, { style, ...attributes }, ...children] = part;
  // A text's headings stay out of the page's outline.
  const node = tag[0] === "m" ? document.createElementNS(MATHML, tag) : /^h\d$/.test(tag) ? element("p", "title") : element(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (style) node.style.cssText = style; // the page's policy refuses it as an attribute
  if (["ol", "ul", "table", "blockquote"].includes(tag)) node.dir = "auto";
  for (const child of children) node.append(drawn(child));
  return tag === "table" ? scrolling(node) : node;
}

const rich = (parts) => element("bdi", "rich", parts.map(drawn));
const prose = (className, parts = []) => element("div", `prose ${className}`, parts.map(drawn));
const verbatim = (title, className, text) => text && [element("h4", "", title), element("pre", className, text)];
