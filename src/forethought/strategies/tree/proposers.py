"""Where a state's next steps come from: one reply that lists them, a reply each, or the puzzle's own code."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from forethought.model import Sample
from forethought.strategies.tree.asking import Asker
from forethought.strategies.tree.nodes import Node
from forethought.strategies.tree.puzzle import Ask, Puzzle, as_ask, lines_of


@dataclass(frozen=True, slots=True)
class Proposal:
    """One reply. Its steps are tried in order until `wanted` of them have been new and legal."""

    steps: Sequence[str]
    wanted: int
    tokens: int = 0
    cut_off: str | None = None  # what was left unfinished at the token limit
    thinking: str = ""


Proposer = Callable[[Sequence[Node]], Awaitable[list[list[Proposal]]]]


def ask_for_steps(puzzle: Puzzle[Any], state: Any, count: int) -> Ask:
    """The puzzle's ask. A reply that is begun has no preamble, so it can end with its last line."""
    ask = as_ask(puzzle.propose(state, count))
    if ask.whole or not ask.opening:
        return ask
    wants = "the next line" if count == 1 else f"up to {count} lines"
    return replace(ask, stop_regex=ask.stop_regex or rf"(?:\S[^\n]*+\n++){{{count}}}", wants=wants)


async def propose_steps(
    puzzle: Puzzle[Any], asker: Asker, how: str, count: int, parents: Sequence[Node]
) -> list[list[Proposal]]:
    """For each parent, up to `count` steps. `how` is the `propose` setting."""
    if how == "enumerate":
        return [[Proposal(moves := list(puzzle.moves(parent.state)), len(moves))] for parent in parents]
    per_reply, jobs = count if how == "list" else 1, []
    for parent in parents:
        ask = ask_for_steps(puzzle, parent.state, per_reply)
        replies = 1 if how == "list" and not ask.whole else count
        # A path that outgrows the context is a dead end. A question that does is an error, which the model raises.
        jobs.append((ask, range(replies if parent.parent is None or asker.fits(ask) else 0)))
    drawn = await asker.samples(jobs)
    return [[_proposal(ask, s, per_reply) for s in samples] for (ask, _), samples in zip(jobs, drawn, strict=True)]


def _proposal(ask: Ask, sample: Sample, wanted: int) -> Proposal:
    text, cut_off = sample.text, None
    if sample.finish == "length":
        text, _, cut_off = ("", "", text) if ask.whole else text.rpartition("\n")
    steps = [text] if ask.whole and cut_off is None else lines_of(text)
    return Proposal(steps, 1 if ask.whole else wanted, sample.generated_tokens, cut_off, sample.thinking)
