"""Grows the tree. Every search is a way of choosing which nodes to hand to `Explorer.expand`."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from forethought.sampler import together
from forethought.strategies.tree.judges import Judging, share_out
from forethought.strategies.tree.nodes import Node
from forethought.strategies.tree.proposers import Proposal, Proposer
from forethought.strategies.tree.puzzle import REJECTIONS, Puzzle, awaited
from forethought.usercode import UserCodeError

MOST_REJECTED = 32  # lines of one reply, after which the rest of it is not read
KEPT_CHARS = 200  # of a dropped step


class Explorer:
    def __init__(
        self,
        puzzle: Puzzle[Any],
        propose: Proposer,
        judge: Judging,
        *,
        max_depth: int,
        max_steps: int,
        spent: Callable[[], bool] = lambda: False,
        grew: Callable[[Sequence[Node]], None] = lambda nodes: None,
    ) -> None:
        self.root = Node(0, puzzle.start())
        self.nodes = [self.root]
        self.verified: Node | None = None
        self.steps = 0  # states expanded
        self._puzzle, self._propose, self._judge = puzzle, propose, judge
        self._max_depth, self._max_steps, self._spent, self._grew = max_depth, max_steps, spent, grew
        self._seen = {self.root.state: self.root}

    @property
    def stop_reason(self) -> str | None:
        """Why the search may not go on, if it may not."""
        if self.verified:
            return "verified"
        if self._spent():
            return "search_tokens"
        return "max_steps" if self.steps >= self._max_steps else None

    def expandable(self, node: Node) -> bool:
        return node.status == "open" and node.depth < self._max_depth

    async def begin(self) -> None:
        """A puzzle may be solved as it stands."""
        await self._check([self.root])

    async def expand(self, parents: Sequence[Node]) -> list[Node]:
        """Propose, check and judge for all these nodes at once. Returns their children that are new and not refuted."""
        parents = parents[: self._max_steps - self.steps]
        self.steps += len(parents)
        children = []
        for parent, proposals in zip(parents, await self._propose(parents), strict=True):
            if proposals or not self._spent():
                parent.status = "expanded"
            for proposal in proposals:
                children += self._take(parent, proposal)
        await self._check(children)
        children = [child for child in children if child.status != "refuted"]
        if children and not self.verified:
            await self._judge(children)
        self._grew(self.nodes)
        return children

    def _take(self, parent: Node, proposal: Proposal) -> list[Node]:
        made: list[Node] = []
        new: list[Node] = []
        for step in proposal.steps:
            if len(new) == proposal.wanted or len(made) - len(new) == MOST_REJECTED:
                break
            made.append(self._child(parent, step))
            made[-1].thinking = proposal.thinking
            if made[-1].status == "open":
                new.append(made[-1])
        if proposal.cut_off is not None and len(new) < proposal.wanted:
            made.append(self._dropped(parent, proposal.cut_off, "cut off at the token limit"))
        share_out(proposal.tokens, made or [self._dropped(parent, "", "the reply is empty")])
        return new

    def _child(self, parent: Node, step: str) -> Node:
        try:
            state = self._puzzle.apply(parent.state, step)
        except UserCodeError:
            raise
        except REJECTIONS as error:
            return self._dropped(parent, step, str(error) or type(error).__name__)
        if state is None:
            return self._dropped(parent, step, "not a legal step")
        child = self._add(parent, textwrap.dedent(step).strip(), state)
        # A state that is reached sooner than before has more steps left, so it is not the same.
        if (twin := self._seen.get(state)) and twin.depth <= child.depth:
            child.status, child.note = "merged", f"the same as node {twin.id}"
        else:
            self._seen[state] = child
        return child

    def _dropped(self, parent: Node, step: str, why: str) -> Node:
        child = self._add(parent, step.strip()[:KEPT_CHARS], None)
        child.status, child.note = "dropped", why[:KEPT_CHARS]
        return child

    def _add(self, parent: Node, step: str, state: Any) -> Node:
        child = Node(len(self.nodes), state, parent, step, parent.depth + 1)
        self.nodes.append(child)
        return child

    async def _check(self, nodes: Sequence[Node]) -> None:
        """The first in the order of proposal wins, whichever check ends first."""
        finished = [node for node in nodes if self._puzzle.finished(node.state)]
        verdicts = await together(awaited(self._puzzle.check(node.state)) for node in finished)
        for node, right in zip(finished, verdicts, strict=True):
            node.finished = True
            if right is None:
                node.status = "finished"
            else:
                node.status, node.value = ("verified", 1.0) if right else ("refuted", 0.0)
                self.verified = self.verified or (node if right else None)
