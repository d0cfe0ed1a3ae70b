"""One problem or request as the viewer shows it. Whatever is empty is left out."""

import json
from collections.abc import Mapping
from typing import Any

from forethought.answers.json_values import fields_of, is_calls
from forethought.model import Usage
from forethought.records import Answer, Branch
from forethought.report.markdown import markdown
from forethought.report.maths import Rich, bare_answer, prose
from forethought.report.reasons import STOPS
from forethought.report.tree import Tree, caption, facts, is_solved
from forethought.store import Result

View = dict[str, Any]

PREVIEW = 300  # characters of a question in a list


def problem_view(result: Result) -> View:
    answer = result.answer
    view = {
        "question": markdown(result.question),
        "context": result.context and markdown(result.context),
        "preview": prose(_preview(result.question)),
        "choices": [bare_answer(choice) for choice in result.choices],
        "gold": _value(result.gold),
        "error": result.error,
        "facts": _facts(result),
        **(_answer(result, answer) if answer else {}),
    }
    return _filled(_as_code(view, result, answer) if answer and answer.trace.get("task") == "code" else view)


def _filled(view: View) -> View:
    return {name: value for name, value in view.items() if value}


def _preview(question: str) -> str:
    """Questions about one table or passage all begin alike, and differ in their last line."""
    if len(question) <= PREVIEW:
        return question
    last = question.rstrip().rpartition("\n")[2]
    return f"… {last}" if len(last) < PREVIEW and last.endswith("?") else f"{question[:PREVIEW]}…"


def _answer(result: Result, answer: Answer) -> View:
    verdicts, trace, winner = result.branch_correct or (None,) * answer.num_branches, answer.trace, answer.winner
    voted = answer.num_branches > 1 and bool(answer.distribution)
    return {
        "value": _value(answer.value and ((winner and winner.stated) or answer.value)),
        "unanswered": answer.no_answer_reason,
        "votes": voted and _votes(answer.distribution),
        "decided": voted and _decided(answer),
        "fields": _fields(answer, result.gold),
        "signals": {name: f"{value:.6g}" for name, value in answer.signals.items()},
        "approximate": answer.signals_approximate,
        "tree": _tree(trace.get("tree")),
        "rungs": [_rung(rung, answer) for rung in trace.get("rungs", ())],
        "steps": [_step(step) for step in trace.get("steps", ())],
        "branches": [
            _branch(branch, correct, chosen=voted and branch is winner)
            for branch, correct in zip(answer.branches, verdicts, strict=True)
        ],
    }


def _value(value: str | None) -> Rich | None:
    """JSON is no formula, whatever signs it holds, and calls of tools read best as calls."""
    if value is None:
        return None
    if not (value[:1] in "{[" and fields_of(value)):
        return bare_answer(value)
    if is_calls(calls := json.loads(value)):
        value = "\n".join(f"{call['name']}({json.dumps(call['arguments'], ensure_ascii=False)})" for call in calls)
    return [["code", {}, value]]


def _votes(distribution: Mapping[str, int]) -> list[Any]:
    return [[_value(value), count] for value, count in distribution.items()]


def _decided(answer: Answer) -> str | None:
    """Why the winner won, where its count does not say."""
    winner, *others = answer.distribution.items()
    rivals = {value for value, count in others if count >= winner[1]}
    if not rivals:
        return None
    first = next((vote for vote in answer.votes if vote in rivals or vote == winner[0]), None)
    if first == winner[0] and max(answer.distribution.values()) == winner[1]:
        return "The count is tied. Of the tied answers, the winner was launched first."
    return "The count alone did not decide: scores, weights or agreement on each field did."


def _fields(answer: Answer, gold: str | None) -> list[list[Any]]:
    """For each field of a JSON answer: its path, its value, the gold one, and the share of branches that agree."""
    if not (shares := answer.field_agreement):
        return []
    own, wanted = fields_of(answer.value) or {}, fields_of(gold) or {}
    return [[path, own.get(path), wanted.get(path), shares.get(path)] for path in {**own, **wanted, **shares}]


def _branch(branch: Branch, correct: bool | None, *, chosen: bool) -> View:
    plain = branch.abstained == "free-form"
    outcome = "abstained" if branch.value is None else {True: "right", False: "wrong", None: None}[correct]
    text, programs = branch.text, [[program.code, program.output, program.error] for program in branch.programs]
    for program in programs:  # each is shown once
        if (code := str(program[0]).strip()) and code in text:
            if not text.replace(code, "").replace("```python", "").strip("` \n"):
                text = ""
            elif "\n" in code or "```" in text:
                program[0] = ""
    view = {
        "text": text and _reply(text, is_code=bool(programs) and text.count("```") < 2 and branch.kind != "calculator"),
        "thinking": branch.thinking and markdown(branch.thinking),
        "calls": [f"{call.name}({call.arguments})" for call in branch.tool_calls],
        "value": _value(branch.stated or branch.value),
        "outcome": not plain and outcome,
        "chosen": chosen,
        "abstained": not plain and branch.abstained,
        "kind": branch.kind,
        "finish": branch.finish != "stop" and branch.finish,
        "tokens": branch.generated_tokens,
        "score": branch.score is not None and f"verifier score {branch.score:.2f}",
        "check": {True: "passed the check", False: "failed the check", None: None}[branch.verified],
        "probes": [[one.at, _value(one.value), one.confidence, one.tokens, one.exits] for one in branch.probes],
        "programs": programs,
    }
    return _filled(view)


def _reply(text: str, *, is_code: bool = False) -> Rich:
    is_json = text.lstrip()[:1] in "{[" and fields_of(text)
    return [["pre", {}, text]] if is_code or is_json else markdown(text)


def _rung(rung: Mapping[str, Any], answer: Answer) -> View:
    answered, reason = rung["name"] == answer.rung, rung["stop_reason"]
    own = {None: "it was passed over", "fixed": "its answer stands" if answered else "its answer was not confirmed"}
    why = rung["error"] or (STOPS | own).get(reason, reason)
    if (chance := rung.get("predicted_success")) is not None:
        why += f"; its predicted success was {chance:.0%}"
    answers = [_value(value) or ["–"] for value in rung["answers"]]
    return {**rung, "answers": answers, "why": why, "answered": answered}


def _step(step: Mapping[str, Any]) -> View:
    """A step that did not finish has only its name and its prompt."""
    voted = step.get("branches", 1) > 1
    notes = [
        step.get("model", "it did not finish"),
        "usage" in step and _tokens(Usage(**step["usage"])),
        voted and f"{step['branches']} branches",
        voted and STOPS.get(reason := step.get("stop_reason", ""), reason),
    ]
    view = {
        "name": step["step"],
        "notes": [note for note in notes if note],
        "cut": step.get("truncated"),
        "input": step["prompt"],
        "thinking": step.get("thinking") and markdown(step["thinking"]),
        "text": step.get("reply") and _reply(step["reply"]),
        "votes": voted and _votes(step.get("answer_distribution", {})),
        "programs": [[one["code"], one["output"], one["error"]] for one in step.get("programs", ())],
        "tree": _tree(step.get("tree")),
    }
    return _filled(view)


def _tree(tree: Tree | None) -> View | None:
    if tree is None:
        return None
    kept = ("id", "parent", "step", "status", "on_path")
    nodes = [{**{k: node[k] for k in kept}, "caption": caption(node), "facts": facts(node)} for node in tree["nodes"]]
    return {**tree, "nodes": nodes, "solved": is_solved(tree)}


def _as_code(view: View, result: Result, answer: Answer) -> View:
    """Code is no formula, and too long for a cell, so it is shown as it stands under the question."""
    branches = [
        shown | {"text": _reply(branch.text, is_code=True), "value": branch.value and ["code"]}
        for shown, branch in zip(view["branches"], answer.branches, strict=True)
    ]
    cells = {"value": answer.value and ["code"], "gold": result.gold and ["tests"], "votes": None, "decided": None}
    whole = {"question": _reply(result.question, is_code=True), "module": answer.value, "tests": result.gold}
    return view | cells | whole | {"branches": branches}


def _tokens(usage: Usage) -> str:
    about = "about " * usage.estimated
    parts = {"thinking": usage.reasoning_tokens, "cancelled": usage.cancelled_tokens}
    of_which = ", ".join(f"{count:,} {name}" for name, count in parts.items() if count)
    both = f"{about}{usage.prompt_tokens:,} prompt + {usage.generated_tokens:,} generated"
    return f"{both} ({of_which})" if of_which else both


def _facts(result: Result) -> dict[str, str]:
    answer = result.answer
    told = {
        **(_answer_facts(answer) if answer else {}),
        "Tokens": _tokens(result.usage),
        "Samples reused": result.reused,
        "Seconds": f"{result.seconds:.2f}",
        "Difficulty": result.difficulty is not None and f"{result.difficulty:g}",
    }
    return {name: str(value) for name, value in told.items() if value}


def _why_stopped(answer: Answer) -> str:
    why = STOPS.get(answer.stop_reason, answer.stop_reason)
    if not (answer.rung or "steps" in answer.trace):
        return why
    whole = "the workflow ended" if "steps" in answer.trace else f"the {answer.rung} rung answered"
    return whole if answer.stop_reason == "fixed" else f"{whole}, and {why}"


def _answer_facts(answer: Answer) -> View:
    verifier = answer.trace.get("verifier")
    return {
        "Agreement": answer.distribution and answer.num_branches > 1 and answer.agreement,
        "Chance of being right": answer.probability is not None and f"{answer.probability:.0%}",
        "Withheld": answer.withheld,
        "Stopped because": _why_stopped(answer),
        "Verified": {True: "yes", False: "no", None: None}[answer.trace.get("verified")],
        "Verifier": verifier
        and f"{verifier['name']}, which gave {verifier['scored']:,} scores"
        + f" and failed on {verifier['failed']:,}" * bool(verifier["failed"]),
        "Branches allocated": answer.allocated,
    }
