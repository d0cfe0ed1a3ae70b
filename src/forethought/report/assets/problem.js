// The viewer: a question, and what one run or request made of it.

const OPEN_BRANCHES = 32; // later ones start folded
const FINISHES = { length: "cut at the token limit", cancelled: "cancelled", paused: "paused" };

function questionView({ context, question, choices, gold, tests }) {
  return [
    context && fold("aside", "Given with the question", () => prose("context", context), true),
    prose("question", question),
    choices && element("ol", "choices", choices.map((choice) => element("li", "", rich(choice)))),
    tests ? fold("aside", "Hidden tests", () => element("pre", "code", tests)) : gold && facts({ Gold: rich(gold) }),
  ];
}

function answerView(problem) {
  const { value, signals, steps, branches = [] } = problem;
  const answer = problem.module ? verbatim("Answer", "code", problem.module) : value && facts({ Answer: element("b", "answer", rich(value)) });
  return [
    element(
      "div",
      "verdict",
      problem.error && element("pre", "error", problem.error),
      answer,
      problem.unanswered && element("p", "", problem.unanswered),
      tallyView(problem.votes),
      problem.decided && element("p", "note", problem.decided),
      facts(problem.facts),
      signals && fold("aside", problem.approximate ? "Signals (approximate)" : "Signals", () => facts(signals)),
    ),
    problem.fields && fieldsView(problem.fields),
    problem.rungs && rungsView(problem.rungs),
    steps && [element("h3", "", "Steps"), steps.map(stepView)],
    problem.tree && treeView(problem.tree),
    (steps || problem.rungs || problem.fields) && element("h3", "", branchesTitle(problem)),
    branches.map(branchView),
    problem.calls?.length > 0 && callsView(problem.calls, problem.usage),
  ];
}

function branchesTitle({ rungs, steps }) {
  return rungs ? "Branches of the rung that answered" : steps ? "Where the answer was read" : "Branches";
}

function tallyView(votes) {
  const ballot = ([value, count], place) =>
    element("span", place ? "vote" : "vote winner", rich(value), " ", note(`(${plural(count, "vote")}${place ? "" : ", wins"})`));
  return votes && facts({ Tally: votes.map(ballot) });
}

function fieldsView(fields) {
  const graded = fields.some(([, , gold]) => gold !== null);
  const code = (text) => (text === null ? note("absent") : element("code", "", text));
  const rows = fields.map(([path, value, gold, share]) => [
    path,
    code(value),
    ...(graded ? [[code(gold), gold !== value && [" ", badge("differs")]]] : []),
    percent(share),
  ]);
  const headings = ["Field", "Answer", ...(graded ? ["Gold"] : []), "Branches that agree"];
  return [element("h3", "", "Fields"), table("fields", headings.length - 1, headings, rows)];
}

function branchView(branch, index) {
  const isOutput = branch.kind === "step" && !branch.tokens; // a workflow's own words, which no model wrote
  const exit = branch.probes?.find(([, , , , exits]) => exits);
  const title = [
    element("b", "", isOutput ? "Output" : `Branch ${index + 1}`),
    branch.outcome && badge(branch.outcome),
    branch.chosen && badge("chosen"),
    branch.value && element("span", "brief", rich(branch.value)),
    note(
      branch.abstained,
      !isOutput && `${branch.kind} · ${plural(branch.tokens ?? 0, "token")}`,
      FINISHES[branch.finish],
      branch.score,
      branch.check,
      exit && `exited early, after ${plural(exit[0], "thinking token")}`,
    ),
  ];
  return fold("card branch", title, () => replyView(branch), index < OPEN_BRANCHES);
}

/** What a branch or a step wrote. */
function replyView({ thinking, probes, text, calls = [], programs = [] }) {
  return [
    thinking && fold("aside thinking", "Thinking", () => prose("text", thinking)),
    probes && fold("aside", `Answers forced while thinking (${probes.length})`, () => probesView(probes)),
    text && prose("text", text),
    calls.map((call) => verbatim("Tool call", "code", call)),
    programs.map(([code, output, error], index) => {
      const number = programs.length > 1 ? ` ${index + 1}` : "";
      return [verbatim(`Program${number}`, "code", code), verbatim(`Output${number}`, "output", output), verbatim(`Error${number}`, "error", error)];
    }),
  ];
}

function probesView(probes) {
  const row = ([at, value, confidence, tokens, exits]) => [
    [value ? rich(value) : "–", exits && [" ", badge("exit")]],
    counted(at),
    percent(confidence),
    counted(tokens),
  ];
  return table("probes", 1, ["Answer", "Thinking tokens before", "Confidence", "Tokens"], probes.map(row));
}
