// The work behind an answer: a cascade's rungs, a workflow's steps, and each call to a model.

const tokenCells = (usage) => [counted(usage.prompt_tokens), counted(usage.generated_tokens)];
const toolCalls = (calls = []) => calls.map((call) => `${call.name}(${call.arguments})`);

function rungsView(rungs) {
  const priced = rungs.some((rung) => rung.cost !== null);
  const row = (rung) => [
    [rung.name, rung.answered && [" ", badge("answered")]],
    rung.model,
    rung.answers.map((answer) => [element("span", "vote", rich(answer)), " "]),
    rung.why,
    ...tokenCells(rung.usage),
    ...(priced ? [rung.cost?.toFixed(6) ?? "–"] : []),
  ];
  const headings = ["Rung", "Model", "Answers", "Stopped because", "Prompt tokens", "Generated", ...(priced ? ["Cost"] : [])];
  return [element("h3", "", "Rungs"), table("rungs", 4, headings, rungs.map(row))];
}

function stepView(step, index) {
  const title = [element("b", "", step.name), step.cut && badge("cut off"), note(...step.notes)];
  const build = () => [
    fold("aside", "Input from the workflow", () => element("pre", "", step.input)),
    tallyView(step.votes),
    replyView(step),
    step.tree && treeView(step.tree),
  ];
  return fold("card workflow-step", title, build, index < OPEN_BRANCHES);
}

/** What no call accounts for, such as a reward model's reading, gets a line of its own. */
function callsView(calls, usage) {
  const rest = Object.keys(usage).map((name) => calls.reduce((left, call) => left - call.usage[name], usage[name]));
  const line = (className, title, counts) =>
    element("span", `tokens ${className}`, element("span", "", title), counts.map((count) => element("span", "figure", count)));
  const call = (one, index) => {
    const work = one.samples.length ? plural(one.samples.length, "sample") : one.body ? "passed on as it came" : "reading the prompt";
    const failed = one.samples.some((sample) => sample.finish === null);
    const title = [element("b", "", `Call ${index + 1} `), failed && [badge("unfinished"), " "], note(one.step, one.model, work)];
    return fold("call", line("", title, tokenCells(one.usage)), () => callView(one));
  };
  return element(
    "div",
    "calls",
    element("h3", "", "Calls to models"),
    line("heading", "", ["Prompt", "Generated"]),
    calls.map(call),
    rest.some(Boolean) && line("", "Outside these calls, as by a reward model", rest.map(counted)),
    line("total", "Tokens in all", tokenCells(usage)),
    calls.some((one) => !one.usage.prompt_tokens && one.usage.generated_tokens) &&
      element("p", "note", "A prompt that the model still holds from an earlier call is counted only there."),
  );
}

function callView(call) {
  if (call.body) return verbatim("Sent", "sent", call.body);
  const message = ({ role, name, content, images, files = [], tool_calls }) => {
    const text = [content, images && `[${plural(images, "image")}]`, ...files.map((kind) => `[${kind}]`), ...toolCalls(tool_calls)].filter(Boolean).join("\n");
    return verbatim(`Sent as ${role}${name ? ` ${name}` : ""}`, "sent", text || " ");
  };
  const sample = (one, index) => {
    const title = one.finish && [plural(one.generated_tokens, "token"), FINISHES[one.finish], one.reused && "from the store"];
    return [
      element("h4", "", [`Sample ${index + 1}`, ...(title || ["it failed, or was abandoned"])].filter(Boolean).join(" · ")),
      one.thinking && fold("aside", "Thinking", () => element("pre", "", one.thinking)),
      [one.text, ...toolCalls(one.tool_calls)].filter(Boolean).map((text) => element("pre", "", text)),
    ];
  };
  const settings = { ...call.sampling, tool_choice: call.tool_choice, parallel_calls: call.parallel_calls };
  return [
    call.messages.map(message),
    call.continues_tokens > 0 && element("p", "note", `It goes on from ${plural(call.continues_tokens, "token")} of an earlier sample.`),
    verbatim("Sent as thinking so far", "sent", call.thinking),
    verbatim("Sent as the start of the reply", "sent", call.prefix),
    verbatim("Tools", "sent", call.tools.map((tool) => `${tool.name}: ${tool.description}\n${tool.parameters}`).join("\n\n")),
    verbatim("Format", "sent", call.format),
    verbatim("Labels", "sent", call.labels?.join("\n")),
    facts(Object.fromEntries(Object.entries(settings).map(([name, value]) => [name, JSON.stringify(value)]))),
    call.samples.map(sample),
  ];
}
