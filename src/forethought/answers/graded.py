"""A kind of answer under the user's own tolerance or grader."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from forethought.answers.extraction import bare
from forethought.answers.grading import Verdict
from forethought.answers.kinds import Maths, Wrapped

_RIVALS = 64  # the commonest groups, which a further answer may join


@dataclass(frozen=True)
class Graded(Wrapped):
    """Numbers within `tolerance` of each other are one answer, in the vote too.

    A `grader` has the last word on what is right. It may know the gold answers, so it has a part in the vote only
    if it `groups`. It is then given two answers, and never the gold.
    """

    tolerance: float = 0.0
    grader: Callable[[str, str], Awaitable[bool]] | None = None
    groups: bool = False

    async def group(self, stated: Sequence[str | None]) -> list[str | None]:
        """Commonest first, each answer joins the first group whose every member is near it, so no group can drift."""
        votes = await self.inner.group(stated)
        if not (self.tolerance or self.groups) or self.options:
            return votes
        counts = Counter(vote for vote in votes if vote is not None)
        # The longest statement has the unit, if any has.
        texts = dict(sorted(zip(votes, stated, strict=True), key=lambda pair: (len(pair[1] or ""), pair[1] or "")))
        groups: list[list[str]] = []
        for vote in sorted(counts, key=lambda vote: (-counts[vote], len(vote), vote)):
            for members in groups[:_RIVALS]:
                if await self._is_near(texts[vote] or vote, [texts[member] or member for member in members]):
                    members.append(vote)
                    break
            else:
                groups.append([vote])
        leaders: dict[str | None, str] = {vote: members[0] for members in groups for vote in members}
        return [leaders.get(vote) for vote in votes]

    async def _is_near(self, text: str, members: list[str]) -> bool:
        for pair in (pair for member in members for pair in ((text, member), (member, text))):
            if self.groups:
                verdict = await self.grade(pair[0], self._as_given(pair[1]))
            else:
                verdict = await self.inner.grade(*pair, tolerance=self.tolerance)
            if not verdict.correct:
                return False
        return True

    async def grade(self, stated: str | None, gold: str, *, tolerance: float = 0.0) -> Verdict:
        if self.grader is None or stated is None:
            return await self.inner.grade(stated, gold, tolerance=max(tolerance, self.tolerance))
        return Verdict(await self.grader(self._as_given(stated), gold))

    def _as_given(self, stated: str) -> str:
        return bare(stated) if isinstance(self.inner, Maths) else stated
