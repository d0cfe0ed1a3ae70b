"""From branches to an answer. Votes, trees and workflows all count this way."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from forethought.answers import Kind, Maths
from forethought.model import Usage
from forethought.records import Answer, Branch

CUT = "cut"  # why a branch that the policy ended abstains
SHOWN_REASONS = 4


async def votes_of(branches: Sequence[Branch], kind: Kind) -> list[str | None]:
    """For each branch, the answer that it votes for. Where some passed an exact check, only those vote."""
    checked = any(branch.verified for branch in branches)
    return await kind.group(
        [b.value and (b.stated or b.value) if b.verified or not checked else None for b in branches]
    )


def answer_of(
    branches: Sequence[Branch],
    votes: Sequence[str | None],
    usage: Usage,
    stop_reason: str = "fixed",
    winner: str | None = None,
    **more: Any,
) -> Answer:
    """Without a `winner`, the commonest answer wins. A tie goes to the branch that was launched first."""
    counts = Counter(vote for vote in votes if vote is not None)
    distribution = dict(sorted(counts.items(), key=lambda item: (item[0] != winner, -item[1])))
    value = next(iter(distribution), None)
    more.setdefault("no_answer_reason", None if counts else _why_none(branches))
    answer: Answer = Answer(
        value=value,
        reasoning="",
        distribution=distribution,
        stop_reason=stop_reason,
        branches=tuple(branches),
        votes=tuple(votes),
        usage=usage,
        **more,
    )
    return replace(answer, reasoning=(answer.winner or branches[0]).reply)


def with_value(answer: Answer) -> str:
    """The winning text, which ends in its result where a program or a path through a tree does not state that."""
    text, value, winner = answer.reasoning.strip(), answer.value, answer.winner
    if (
        value is None
        or (winner and winner.stated)
        or (value in text if "\n" in value else Maths().read(text).value == value)
    ):
        return text
    return "\n\n".join(filter(None, [text, value if "\n" in value else f"The answer is {value}."]))


def cut_notes(answer: Answer) -> list[str]:
    """Where the whole reply is the answer, the token limit leaves half of one, or tilts the vote to short ones."""
    cut, winner = sum(branch.finish == "length" for branch in answer.branches), answer.winner
    if not (cut and answer.distribution):
        return []
    if winner and winner.finish == "length":
        return ["This reply was cut off at the token limit. Raise max_tokens."]
    return [f"{cut} of {answer.num_branches} replies were cut off at the token limit, and lost. Raise max_tokens."]


def _why_none(branches: Sequence[Branch]) -> str:
    reasons = Counter(branch.abstained for branch in branches)
    summary = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common(SHOWN_REASONS))
    summary += ", and others" * (len(reasons) > SHOWN_REASONS)
    advice = " Raise max_tokens." if any(branch.finish == "length" for branch in branches) else ""
    return f"Every branch abstained: {summary}.{advice or ' Raise question_tokens.' * (CUT in reasons)}"
