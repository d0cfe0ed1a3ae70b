// The list of problems: one page of rows at a time, from blocks that are unpacked when they are needed.

const PAGE = 25;
const KEPT_BLOCKS = 64;

const has = (outcome) => (row) => row.outcome === outcome;
const gained = (row) => row.correct === true && row.other.correct === false;
const lost = (row) => row.correct === false && row.other.correct === true;
const OUTCOMES = {
  "": ["All", () => true],
  right: ["Right", has("right")],
  wrong: ["Wrong", has("wrong")],
  outvoted: ["Wrong, with a right branch", (row) => row.outcome === "wrong" && row.anyRight],
  unanswered: ["No answer", has("no answer")],
  failed: ["Failed", has("failed")],
  "timed-out": ["Timed out", has("timed out")],
  ungraded: ["Ungraded", has("ungraded")],
};
const DIFFERENCES = {
  changed: ["Gained or lost", (row) => gained(row) || lost(row)],
  gained: ["Gained", gained],
  lost: ["Lost", lost],
  different: ["Different answers", (row) => row.answer !== row.other.answer && !(row.correct && row.other.correct)],
};
const ORDERS = {
  "": ["As in the task", () => 0],
  tokens: ["Most tokens", (a, b) => b.tokens - a.tokens],
  branches: ["Most branches", (a, b) => b.branches - a.branches],
  split: ["Least agreement", (a, b) => (a.agreement ?? 2) - (b.agreement ?? 2)],
  agreed: ["Most agreement", (a, b) => b.agreement - a.agreement],
};

const all = (selector) => [...document.querySelectorAll(selector)];
const unpacked = new Map();
let latest = 0;
let listed; // what the rows on the screen were chosen by
let page = 0;

/** The text of an element, once the browser has read to its end. */
async function arrived(id) {
  while (document.readyState === "loading" && !byId(id)?.nextElementSibling) await new Promise((done) => setTimeout(done, 20));
  return byId(id).textContent;
}

function block(run, name) {
  const id = `block-${run}-${name}`;
  if (!unpacked.has(id)) {
    if (unpacked.size >= KEPT_BLOCKS) unpacked.delete(unpacked.keys().next().value);
    unpacked.set(id, arrived(id).then(unpack));
  }
  return unpacked.get(id);
}

async function rowsOf(run) {
  return (await block(run, "index")).map(([id, key, blockName, place, outcome, correct, answer, anyRight, branches, agreement, tokens]) => (
    { run, id, key, blockName, place, outcome, correct, answer, anyRight, branches, agreement, tokens }
  ));
}

/** A number is matched whole, so that the id gsm8k-4 does not find gsm8k-40. */
function pattern(words) {
  const literal = words.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
  return new RegExp(`${/^\d/.test(words) ? "(?<!\\d)" : ""}${literal}${/\d$/.test(words) ? "(?!\\d)" : ""}`, "i");
}

async function matchingRows({ run, against, search, outcome, order }) {
  let rows = await rowsOf(run);
  if (search.trim()) {
    const [texts, wanted] = [await block(run, "search"), pattern(search.trim())];
    rows = rows.filter((_, i) => wanted.test(texts[i]));
  }
  if (against) {
    const others = new Map((await rowsOf(against)).map((row) => [row.key, row]));
    rows = rows.filter((row) => (row.other = others.get(row.key)));
  }
  return rows.filter((OUTCOMES[outcome] ?? DIFFERENCES[outcome])[1]).sort(ORDERS[order][1]);
}

/** Sets each control as the address says, and gives their values. A choice that is not on offer is the first one. */
function setControls(state) {
  const select = (node, offered = () => true) => {
    for (const option of node.options) option.hidden = option.disabled = !offered(option);
    const options = [...node.options].filter(offered);
    (options.find((option) => option.value === state.get(node.id)) ?? options[0]).selected = true;
    return node.value;
  };
  const run = select(byId("run"));
  const task = byId("run").selectedOptions[0].dataset.task;
  const against = select(byId("against"), ({ value, dataset }) => !value || (value !== run && dataset.task === task));
  const outcome = select(byId("outcome"), ({ value }) => against || value in OUTCOMES);
  const search = state.get("search") ?? "";
  if (byId("search").value !== search) byId("search").value = search;
  byId("source").checked = state.has("source");
  for (const node of all(".differences select")) {
    select(node);
    node.closest(".differences").querySelectorAll("tbody").forEach((rows, i) => (rows.hidden = i !== node.selectedIndex));
  }
  for (const node of all("details.more")) node.open = state.getAll("open").includes(node.id);
  for (const link of all("a[data-at]")) link.href = addressWith({ at: link.dataset.at });
  return { run, against, search, outcome, order: select(byId("order")) };
}

async function show() {
  const [turn, state] = [++latest, chosen()];
  const [controls, opened] = [setControls(state), state.getAll("problem")];
  const rows = await matchingRows(controls);
  const place = rows.findIndex((row) => row.id === opened.at(-1));
  const asked = place >= 0 ? Math.floor(place / PAGE) : (parseInt(state.get("page")) || 1) - 1;
  const wanted = Math.max(Math.min(asked, Math.ceil(rows.length / PAGE) - 1), 0);
  const [first, key] = [wanted * PAGE, JSON.stringify([controls, wanted])];
  const shown = rows.slice(first, first + PAGE);
  const load = async (row) => (row.view = (await block(row.run, row.blockName))[row.place]);
  await Promise.all(shown.flatMap((row) => [row, row.other ?? []].flat()).map(load));
  if (turn !== latest) return; // the reader has asked for something else meanwhile

  if (key !== listed) byId("list").replaceChildren(...shown.map(problemView));
  [listed, page] = [key, wanted];
  for (const node of byId("list").children) if ((node.open = opened.includes(node.problem))) node.fill();
  const range = `${counted(first + 1)}–${counted(first + shown.length)} of ${counted(rows.length)}`;
  const sides = controls.against ? ` A is ${runName(controls.run)}, and B is ${runName(controls.against)}.` : "";
  byId("count").textContent = (shown.length ? range + (sides && ".") : "No problem matches.") + sides;
  for (const button of all("[data-step]")) button.disabled = button.dataset.step < 0 ? page === 0 : first + PAGE >= rows.length;
}

function runName(run) {
  return [...byId("against").options].find((option) => option.value === run).text;
}

function problemView(row) {
  const sides = row.other ? [row, row.other] : [row];
  const letter = (i) => row.other && element("span", "note", `${"AB"[i]} `);
  const cell = (className, label, content, rows = sides) => {
    const node = element("span", className, rows.map((side, i) => element("span", "line", content(side, i))));
    if (label) node.dataset.label = label;
    return node;
  };
  const summary = element(
    "span",
    "row",
    cell("", "", (side, i) => [letter(i), badge(side.outcome)]),
    element("span", "preview", element("span", "id", row.id), " ", rich(row.view.preview)),
    cell("value", "Answer", ({ view }) => (view.value ? rich(view.value) : "–")),
    cell("value", "Gold", ({ view }) => (view.gold ? rich(view.gold) : "–"), [row]),
    cell("figure", "Branches", (side) => counted(side.branches)),
    cell("figure", "Agreement", (side) => percent(side.agreement)),
    cell("figure", "Tokens", (side) => counted(side.tokens)),
  );
  const link = () => {
    const address = new URLSearchParams({ run: row.run, ...(row.other && { against: row.other.run }), problem: row.id });
    return Object.assign(element("a", "link", "Link to this problem"), { href: `#${address}` });
  };
  const side = (one, i) =>
    element("div", "side", element("h3", "", letter(i), runName(one.run), " ", badge(one.outcome)), answerView(one.view));
  const work = () => (row.other ? element("div", "sides", sides.map(side)) : answerView(row.view));
  const node = fold("problem", summary, () => element("div", "body", link(), questionView(row.view), work()));
  remember(node, "problem", (node.problem = row.id));
  // Closing the problem that a link led to must not turn the page.
  node.firstChild.addEventListener("click", () => go({ run: row.run, page: page && page + 1 }, { replace: true }));
  return node;
}

function on(selector, event, handle) {
  for (const node of all(selector)) node.addEventListener(event, () => handle(node));
}

const options = (named) => Object.entries(named).map(([value, [text]]) => new Option(text, value));
const relisted = (node) => ({ run: byId("run").value, [node.id]: node.value, page: "", problem: "" });
byId("outcome").append(...options({ "": OUTCOMES[""], ...DIFFERENCES, ...OUTCOMES }));
byId("order").append(...options(ORDERS));
on(".filters select", "input", (node) => go(relisted(node)));
on("#search", "input", (node) => go(relisted(node), { replace: chosen().has("search") && node.value !== "" }));
on("#source", "input", (node) => go({ source: node.checked && "yes" }));
on(".differences select", "input", (node) => go({ [node.id]: node.value }));
on("[data-step]", "click", async (button) => {
  await go({ run: byId("run").value, page: page + 1 + Number(button.dataset.step), problem: "" });
  byId("problems").scrollIntoView();
  if (button.disabled) byId("problems").focus({ preventScroll: true });
});
for (const node of all("details.more")) remember(node, "open", node.id);
addEventListener("popstate", () => arrive());
arrive(true);
