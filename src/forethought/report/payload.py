"""A run's problems as the page holds them: compressed blocks, which it unpacks only when they are looked at."""

import base64
import json
import zlib
from collections.abc import Iterator
from typing import Any

from forethought.report.view import problem_view
from forethought.store import Result

BLOCK = 400_000  # characters of JSON, roughly

_dump = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Payload:
    """Blocks by name: "index" has a row for each problem, "search" its text to match, and numbers the rest."""

    def __init__(self) -> None:
        self._blocks: dict[str, str] = {}
        self._index: list[list[Any]] = []
        self._search: list[str] = []
        self._problems: list[str] = []  # of the block in hand, as JSON
        self._size = 0

    def add(self, result: Result, key: int) -> None:
        """`key` is the same for one problem in every run of the report."""
        answer = result.answer
        self._index.append(
            [
                result.id,
                key,
                len(self._blocks),
                len(self._problems),
                _outcome(result),
                result.correct,
                zlib.crc32(ascii(answer and answer.value).encode()),
                any(result.branch_correct),
                answer.num_branches if answer else 0,
                round(answer.confidence, 4) if answer and answer.num_branches > 1 else None,
                result.usage.generated_tokens,
            ]
        )
        self._search.append("\n".join(dict.fromkeys(filter(None, _searched(result)))))
        self._problems.append(_dump(problem_view(result)))
        self._size += len(self._problems[-1])
        if self._size > BLOCK:
            self._end_block()

    def finish(self) -> dict[str, str]:
        self._end_block()
        return {"index": pack(self._index), **self._blocks, "search": pack(self._search)}

    def _end_block(self) -> None:
        self._blocks[str(len(self._blocks))] = _packed(f"[{','.join(self._problems)}]")
        self._problems, self._size = [], 0


def pack(data: object) -> str:
    return _packed(_dump(data))


def _packed(text: str) -> str:
    """Base64 holds no `<`, so no text can end the element that it is kept in."""
    return base64.b64encode(zlib.compress(text.encode())).decode()


def _searched(result: Result) -> Iterator[str | None]:
    yield from (result.id, result.question, *result.choices, result.gold, result.error)
    if answer := result.answer:
        yield from (answer.value, answer.no_answer_reason)
        yield from (program.error for branch in answer.branches for program in branch.programs)
        yield from (program["error"] for step in answer.trace.get("steps", ()) for program in step.get("programs", ()))
        yield from (rung["error"] for rung in answer.trace.get("rungs", ()))


def _outcome(result: Result) -> str:
    if result.answer is None:
        return "failed"
    if result.timed_out:
        return "timed out"
    if result.answer.value is None:
        return "no answer"
    return {True: "right", False: "wrong", None: "ungraded"}[result.correct]
