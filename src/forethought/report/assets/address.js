// The address holds all that the reader has chosen, and the page is drawn from it alone.
// So a link, a reload and Back all give the same view, and no control can name one run while a table shows another.

const chosen = () => new URLSearchParams(location.hash.slice(1));

/** The present address with these changes. A list gives a name several values, and nothing removes it. */
function addressWith(changes) {
  const state = chosen();
  for (const [name, values] of Object.entries(changes)) {
    state.delete(name);
    for (const value of [values].flat()) if (value) state.append(name, value);
  }
  return `#${state}`;
}

/** An entry of the history that has a state has been on the screen, and the browser knows how far it was scrolled. */
function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"]("seen", "", addressWith({ at: "", ...changes }));
  return show();
}

/** Keeps under `name` which of such folds are open. */
function remember(node, name, value) {
  node.firstElementChild.addEventListener("click", (event) => {
    event.preventDefault();
    const others = chosen().getAll(name).filter((each) => each !== value);
    node.open = !node.open;
    go({ [name]: node.open ? [...others, value] : others });
  });
}

/** After a link or a reload, scrolls to what the address points at. */
async function arrive(force) {
  const fresh = force || !history.state;
  history.replaceState("seen", "");
  await show();
  const state = chosen();
  const problem = [...byId("list").children].find((node) => node.problem === state.getAll("problem").at(-1));
  const target = byId(state.get("at")) ?? problem ?? (state.has("run") ? byId("problems") : null);
  if (!fresh || !target) return;
  target.scrollIntoView();
  (problem === target ? problem.firstChild : target).focus({ preventScroll: true });
}
