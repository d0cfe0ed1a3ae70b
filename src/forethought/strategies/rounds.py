"""The branches of one vote: each is drawn, read, scored and shown to the observer as it ends."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from forethought.model import Sample
from forethought.policies import More, Stop
from forethought.policies.cuts import Cut
from forethought.policies.scored import TRIES
from forethought.records import Branch, Question
from forethought.sampler import Sampler, together
from forethought.scorers import Candidate, Score, Verifier
from forethought.strategies.draws.draw import Draw
from forethought.strategies.tally import CUT, votes_of


class Rounds:
    def __init__(self, sampler: Sampler, question: Question, draws: Sequence[Draw], verifier: Verifier | None) -> None:
        self.branches: list[Branch] = []  # in launch order
        self.kind = draws[0].kind_of(question)
        self._sampler, self._question, self._draws, self._verifier = sampler, question, draws, verifier
        self._scores: list[Score] = []
        self._groups: dict[tuple[object, ...], str | None] = {}  # for the live tally: where each answer's vote goes

    async def adopt(self, branches: Sequence[Branch]) -> None:
        """Take on branches that were drawn elsewhere."""
        if branches:
            self.branches += await together(self._scored(branch, None) for branch in branches)

    def afford(self, step: More) -> More | Stop:
        """A round under a question's budget, with room left for what the verifier generates for each branch."""
        if not (self._verifier and (extra := self._verifier.scorer.tokens) and step.cut and step.cut.limit):
            return step
        room, each = step.count * step.cut.limit, extra + max((b.generated_tokens for b in self.branches), default=0)
        if self.branches and room < each:
            return Stop("budget")
        count = max(min(step.count, room // each), 1)
        return More(count, replace(step.cut, limit=max(room // count - extra, 1)))

    async def draw(self, count: int, cut: Cut | None) -> None:
        """Each draw counts its own samples from 0, whatever it is mixed with."""
        sampler, question, turns = self._sampler, self._question, len(self._draws)
        numbers = range(len(self.branches), len(self.branches) + count)
        ended: dict[int, Branch] = {}

        async def launch(turn: int, draw: Draw) -> None:
            async def read(index: int, sample: Sample) -> None:
                if sample.finish == "cancelled":
                    branch = replace(draw.unread(sample), abstained=CUT)
                else:
                    branch = await draw.read(sampler, question, index, sample)
                number = index * turns + turn
                ended[number] = await self._scored(branch, sample)
                if sampler.observer.live:
                    tally = await self._tally([*self.branches, *ended.values()])
                    sampler.observer.voted(sampler.span, number, ended[number], tally)

            if own := [number for number in numbers if number % turns == turn]:
                prompt, sampling = draw.opening(question)
                sampling = replace(sampling, layers=self._verifier.scorer.layers) if self._verifier else sampling
                cuts = cut if cut and cut.reaches(sampling.max_tokens) else None
                await sampler.branches(prompt, sampling, [number // turns for number in own], read, cuts, own)

        try:
            await together(launch(turn, draw) for turn, draw in enumerate(self._draws))
        finally:
            self.branches += [ended[number] for number in numbers if number in ended]
        if self._verifier and len(self._scores) >= TRIES:
            self._verifier.require_a_score(self._sampler, self._scores)

    def trace(self) -> dict[str, Any]:
        own = dict(self._draws[0].trace(self.branches))
        return own | {"verifier": self._verifier.report(self._sampler, self._scores)} if self._verifier else own

    async def _scored(self, branch: Branch, sample: Sample | None) -> Branch:
        """A branch that has no answer cannot win, so nothing is spent on its score."""
        if self._verifier is None or branch.value is None:
            return branch
        score = await self._verifier(self._sampler, Candidate(self._question, branch.reply, sample))
        self._scores.append(score)
        return replace(branch, score=score.chance, score_tokens=score.usage.generated_tokens)

    async def _tally(self, branches: Sequence[Branch]) -> dict[str, int]:
        """The count so far, the leader first. Only an answer that is new can change the groups."""
        answers = [(branch.value, branch.stated, branch.verified) for branch in branches]
        if not self._groups.keys() >= set(answers):
            self._groups.update(zip(answers, await votes_of(branches, self.kind), strict=True))
        return dict(Counter(vote for answer in answers if (vote := self._groups[answer]) is not None).most_common())
