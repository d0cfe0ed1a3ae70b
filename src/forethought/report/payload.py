"""A run's problems as the page holds them: compressed blocks, which it unpacks only when they are looked at."""

import base64
import json
import zlib
from typing import Any

from forethought.records import Answer
from forethought.report.maths import bare_answer, prose
from forethought.report.tree import Tree, caption, facts
from forethought.store import Result

BLOCK = 200_000  # characters of text, roughly
NODE = 200  # of them, for a node of a tree


class Payload:
    """Blocks by name: "index" has a row for each problem, "search" its text to match, and numbers the rest."""

    def __init__(self) -> None:
        self._blocks: dict[str, str] = {}
        self._index: list[list[Any]] = []
        self._search: list[str] = []
        self._problems: list[dict[str, Any]] = []  # of the block in hand
        self._size = 0

    def add(self, result: Result) -> None:
        answer = result.answer
        self._index.append(
            [
                len(self._blocks),
                len(self._problems),
                _outcome(result),
                any(result.branch_correct),
                answer.num_branches if answer else 0,
                round(answer.confidence, 4) if answer else None,
                result.usage.generated_tokens,
            ]
        )
        searched = (result.id, result.question, *result.choices, result.gold, answer and answer.value, result.error)
        self._search.append("\n".join(text for text in searched if text))
        problem = _problem(result)
        self._problems.append(_as_code(problem, result) if answer and answer.trace.get("task") == "code" else problem)
        self._size += NODE * len(problem.get("tree", {}).get("nodes", ()))
        self._size += len(result.question)
        self._size += sum(len(branch.text) + len(branch.thinking) for branch in (answer.branches if answer else ()))
        if self._size > BLOCK:
            self._end_block()

    def finish(self) -> dict[str, str]:
        self._end_block()
        return {**self._blocks, "index": _pack(self._index), "search": _pack(self._search)}

    def _end_block(self) -> None:
        self._blocks[str(len(self._blocks))] = _pack(self._problems)
        self._problems, self._size = [], 0


def _problem(result: Result) -> dict[str, Any]:
    return {
        "id": result.id,
        "question": prose(result.question),
        "choices": [bare_answer(choice) for choice in result.choices],
        "gold": _value(result.gold),
        "error": result.error,
        "facts": _facts(result),
        **(_answer(result, result.answer) if result.answer else {}),
    }


def _answer(result: Result, answer: Answer) -> dict[str, Any]:
    verdicts = result.branch_correct or (None,) * answer.num_branches
    first = answer.winner
    return {
        "value": _value(answer.value and ((first and first.stated) or answer.value)),
        "unanswered": answer.no_answer_reason,
        "votes": [[_value(value), count] for value, count in answer.distribution.items()],
        "signals": {name: f"{value:.6g}" for name, value in answer.signals.items()},
        "approximate": answer.signals_approximate,
        **({"tree": _tree(answer.trace["tree"])} if "tree" in answer.trace else {}),
        "branches": [
            {
                "text": prose(branch.reply),
                "thinking": branch.thinking and prose(branch.thinking),
                "value": _value(branch.stated or branch.value),
                "correct": correct,
                "abstained": branch.abstained,
                "kind": branch.kind,
                "finish": branch.finish,
                "tokens": branch.generated_tokens,
                "programs": [[program.code, program.output, program.error] for program in branch.programs],
            }
            for branch, correct in zip(answer.branches, verdicts, strict=True)
        ],
    }


def _value(value: str | None) -> list[Any] | None:
    return None if value is None else bare_answer(value)


def _tree(tree: Tree) -> dict[str, Any]:
    kept = ("id", "parent", "step", "status", "on_path")
    nodes = [{**{k: node[k] for k in kept}, "caption": caption(node), "facts": facts(node)} for node in tree["nodes"]]
    return {**tree, "nodes": nodes}


def _as_code(problem: dict[str, Any], result: Result) -> dict[str, Any]:
    """Code is no formula, and too long for a cell, so it is shown as it stands under the question."""
    assert result.answer
    branches = [
        shown | {"text": [branch.text], "value": branch.value and ["code"]}
        for shown, branch in zip(problem["branches"], result.answer.branches, strict=True)
    ]
    cells = {"value": result.answer.value and ["code"], "gold": result.gold and ["tests"], "votes": []}
    return (
        problem
        | cells
        | {"question": [result.question], "branches": branches, "code": [result.answer.value, result.gold]}
    )


def _outcome(result: Result) -> str:
    if result.answer is None:
        return "failed"
    if result.timed_out:
        return "timed out"
    if result.answer.value is None:
        return "no answer"
    return {True: "right", False: "wrong", None: "ungraded"}[result.correct]


def _facts(result: Result) -> dict[str, str]:
    usage, answer = result.usage, result.answer
    about = "about " * usage.estimated
    facts = {
        "Difficulty": None if result.difficulty is None else f"{result.difficulty:g}",
        "Stopped": answer and answer.stop_reason,
        "Verified": answer and {True: "yes", False: "no", None: None}[answer.trace.get("verified")],
        "Fields in doubt": answer and answer.doubts,
        "Allocated": answer and answer.allocated,
        "Prompt tokens": f"{about}{usage.prompt_tokens:,}",
        "Generated": f"{about}{usage.generated_tokens:,}",
        "Cancelled": usage.cancelled_tokens and f"{about}{usage.cancelled_tokens:,}",
        "Samples reused": result.reused,
        "Seconds": f"{result.seconds:.2f}",
    }
    return {name: str(value) for name, value in facts.items() if value}


def _pack(data: object) -> str:
    """Base64 holds no `<`, so no text can end the element that it is kept in."""
    return base64.b64encode(zlib.compress(json.dumps(data, separators=(",", ":")).encode(), 5)).decode()
