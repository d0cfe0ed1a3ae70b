// The list of problems: one page of rows at a time, from blocks that are unpacked when they are needed.

const PAGE = 25;
const KEPT_BLOCKS = 64;

const has = (outcome) => (row) => row.outcome === outcome;
const OUTCOMES = {
  All: () => true,
  Right: has("right"),
  Wrong: has("wrong"),
  "Wrong, with a right branch": (row) => row.outcome === "wrong" && row.anyRight,
  "No answer": has("no answer"),
  Failed: has("failed"),
  "Timed out": has("timed out"),
  Ungraded: has("ungraded"),
};
const ORDERS = {
  "As in the task": () => 0,
  "Most tokens": (a, b) => b.tokens - a.tokens,
  "Most branches": (a, b) => b.branches - a.branches,
  "Least consensus": (a, b) => (a.consensus ?? 2) - (b.consensus ?? 2),
  "Most consensus": (a, b) => b.consensus - a.consensus,
};

const byId = (id) => document.getElementById(id);
const unpacked = new Map();
let page = 0;
let latest = 0;
let listed; // the controls that the list was made for

async function unpack(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function block(run, name) {
  const id = `block-${run}-${name}`;
  if (!unpacked.has(id)) {
    if (unpacked.size >= KEPT_BLOCKS) unpacked.delete(unpacked.keys().next().value);
    unpacked.set(id, unpack(byId(id).textContent));
  }
  return unpacked.get(id);
}

function asRow([blockName, place, outcome, anyRight, branches, consensus, tokens]) {
  return { blockName, place, outcome, anyRight, branches, consensus, tokens };
}

async function matchingRows(run) {
  let rows = (await block(run, "index")).map(asRow);
  const wanted = byId("search").value.trim().toLowerCase();
  if (wanted) {
    const texts = await block(run, "search");
    rows = rows.filter((_, i) => texts[i].toLowerCase().includes(wanted));
  }
  return rows.filter(OUTCOMES[byId("outcome").value]).sort(ORDERS[byId("order").value]);
}

async function show(wantedPage = 0) {
  const turn = ++latest;
  const run = byId("run").value;
  listed = controls();
  const rows = await matchingRows(run);
  const first = wantedPage * PAGE;
  const shown = rows.slice(first, first + PAGE);
  const blocks = await Promise.all(shown.map((row) => block(run, row.blockName)));
  if (turn !== latest) return; // the reader has asked for something else meanwhile

  page = wantedPage;
  const views = shown.map((row, i) => problemView(row, blocks[i][row.place]));
  byId("list").replaceChildren(...views);
  const range = `${counted(first + 1)}–${counted(first + shown.length)} of ${counted(rows.length)}`;
  byId("count").textContent = shown.length ? range : "No problem matches.";
  for (const button of document.querySelectorAll("[data-step]")) {
    button.disabled = button.dataset.step < 0 ? page === 0 : first + PAGE >= rows.length;
  }
}

function showDifferences(select) {
  const tables = select.closest(".differences").querySelectorAll("tbody");
  tables.forEach((table, i) => (table.hidden = i !== select.selectedIndex));
}

function controls() {
  return JSON.stringify([...document.querySelectorAll(".filters input, .filters select")].map((node) => node.value));
}

function on(selector, event, handle) {
  for (const node of document.querySelectorAll(selector)) node.addEventListener(event, () => handle(node));
}

byId("outcome").append(...Object.keys(OUTCOMES).map((name) => new Option(name)));
byId("order").append(...Object.keys(ORDERS).map((name) => new Option(name)));
on("#search, #run, #outcome, #order", "input", () => show());
on("[data-step]", "click", (button) => show(page + Number(button.dataset.step)).then(() => byId("problems").scrollIntoView()));
on("[data-run]", "click", (link) => {
  byId("run").value = link.dataset.run;
  show();
});
on(".differences select", "input", showDifferences);
// After Back, the browser restores the controls as the reader left them, and fires no input event.
addEventListener("pageshow", () =>
  setTimeout(() => {
    document.querySelectorAll(".differences select").forEach(showDifferences);
    if (controls() !== listed) show();
  }),
);
show();
