"""Grouping and grading recorded answers anew, by the kind of answer, tolerance or grader that the user names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from forethought.answers import Kind
from forethought.answers.structured import Json, ToolCalls
from forethought.answers.texts import Text, Whole
from forethought.answers.votes import standing_for
from forethought.records import kind_for
from forethought.store import Result
from forethought.tasks import AnswerSpec

Votes = list[str | None]

# Recorded answers are valid already, so their labels and schemas are not needed.
_RECORDED: dict[str, Kind] = {Json.name: Json("{}"), ToolCalls.name: ToolCalls(()), Text.name: Text()}


@dataclass(frozen=True, slots=True)
class Original:
    """What a pool keeps of a problem beside its votes, so that they can be counted and graded in another way."""

    stated: tuple[str | None, ...] = ()  # each branch's answer in its own words. Empty where those are the votes
    choices: tuple[str, ...] = ()
    kind: str = ""  # its name, unless it is maths or a choice
    user_graded: bool = False  # the verdicts are those of a tolerance or a grader

    @classmethod
    def of(cls, result: Result, settings: Mapping[str, Any]) -> Self:
        """`settings` are those of the result's run."""
        branches, trace = (result.answer.branches, result.answer.trace) if result.answer else ((), {})
        stated = tuple(vote and (b.stated or b.value) for b, vote in zip(branches, result.groups, strict=True))
        is_whole = settings.get("key") or "task" in trace
        kind = Whole.name if is_whole else (settings.get("answer_kind") or "").replace("maths", "")
        kind = kind or ToolCalls.name * any(branch.tool_calls for branch in branches)
        return cls(stated, result.choices, kind, bool(settings.get("tolerance") or settings.get("grader")))

    def answer_kind(self) -> Kind:
        return _RECORDED.get(self.kind, Whole()) if self.kind else kind_for(self.choices)


async def regraded(
    stated: Votes, gold: str | None, kind: Kind, spec: AnswerSpec, votes: Sequence[str | None] | None = None
) -> tuple[Votes, Votes]:
    """Each answer's vote, and those that are right. `votes` are the recorded ones, if they still hold."""
    kind = spec.graded(kind)
    votes = await kind.group(stated) if votes is None else [*votes]
    own = {vote: standing_for(vote, votes, stated) for vote in dict.fromkeys(votes) if vote is not None}
    return votes, [vote for vote, place in own.items() if gold and (await kind.grade(stated[place], gold)).correct]
