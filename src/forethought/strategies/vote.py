"""Self-consistency (Wang et al., 2023): draw branches in rounds and take the commonest answer.

It is one loop with some draws and a policy; one chain of thought is a vote of one.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from forethought.answers import group, tally
from forethought.model import Chunk, Prefill, PrefillRequest, Prompt, Sample, Sampling
from forethought.policies import Adaptive, More, Policy
from forethought.records import Answer, Branch, Question
from forethought.run import Run, together
from forethought.strategies.draw import Draw


@dataclass(frozen=True, slots=True)
class Reading:
    """How to read a question's signals."""

    content_steps: int
    analysis_prompt: bool


@dataclass(frozen=True, slots=True)
class Vote:
    name: str
    draws: Sequence[Draw]  # branches take these in turn
    policy: Policy
    reading: Reading | None = None
    notes: tuple[str, ...] = ()

    @property
    def kinds(self) -> set[str]:
        return {draw.kind for draw in self.draws}

    @property
    def label(self) -> str:
        """Such as "cot", "vote-8" or "adaptive-pal-1..16"."""
        policy, name, drawn = self.policy, self.name, "+".join(sorted(self.kinds))
        if drawn == name and policy.most == 1:
            return name
        if drawn not in (name, "cot"):
            name += f"-{drawn}"
        return f"{name}-{policy.least}..{policy.most}" if isinstance(policy, Adaptive) else f"{name}-{policy.most}"

    @property
    def first_round(self) -> int:
        step = self.policy.decide({}, {}, 0)
        return step.count if isinstance(step, More) else 1

    @property
    def config(self) -> dict[str, Any]:
        policy, sampling = self.policy, self.draws[0].sampling
        return {
            "adaptive_branching": isinstance(policy, Adaptive),
            "min_branches": policy.least if isinstance(policy, Adaptive) else policy.most,
            "max_branches": policy.most,
            **({} if isinstance(policy, Adaptive) else {"default_branches": policy.most}),
            **{name: getattr(sampling, name) for name in ("temperature", "top_p", "top_k", "max_tokens")},
        }

    def openings(self, question: Question) -> list[tuple[Prompt, Sampling]]:
        return [(draw.prompt(question), draw.sampling) for draw in self.draws]

    async def __call__(self, run: Run, question: Question) -> Answer:
        prefill = await self._prefill(run, question)
        branches: dict[int, Branch] = {}
        votes: dict[str, int] = {}
        rounds = []
        while isinstance(step := self.policy.decide(prefill.signals, votes, len(branches)), More):
            rounds.append(step.count)
            await self._round(run, question, range(len(branches), len(branches) + step.count), branches)
            votes = await tally(_values(branches))

        ordered = tuple(branches[number] for number in range(len(branches)))
        value = next(iter(votes), None)
        return Answer(
            value=value,
            reasoning=ordered[(await group(_values(branches))).index(value)].text,
            distribution=votes,
            stop_reason=step.reason,
            branches=ordered,
            usage=run.usage,
            signals=prefill.signals,
            signals_approximate=prefill.approximate,
            allocated=rounds[0] if isinstance(self.policy, Adaptive) else None,
            no_answer_reason=None if votes else _why_none(ordered),
        )

    async def _prefill(self, run: Run, question: Question) -> Prefill:
        if self.reading is None:
            return Prefill({}, 0)
        draw = self.draws[0]
        bare = Prompt((), f"Problem: {question.text}\nSolution:")
        prompt = bare if self.reading.analysis_prompt else draw.prompt(question)
        return await run.prefill(PrefillRequest(prompt, question.text, draw.sampling, self.reading.content_steps))

    async def _round(self, run: Run, question: Question, numbers: range, branches: dict[int, Branch]) -> None:
        """Add the branches with these numbers. Each draw counts its own samples from 0, whatever it is mixed with."""
        kinds, watcher = len(self.draws), run.watcher

        async def launch(turn: int, draw: Draw) -> None:
            def wrote(index: int, chunk: Chunk) -> None:
                if watcher:
                    watcher.wrote(index * kinds + turn, chunk)

            async def read(index: int, sample: Sample) -> None:
                number = index * kinds + turn
                branches[number] = await draw.read(run, question, index, sample)
                if watcher:
                    watcher.ended(number, branches[number], await tally(_values(branches)))

            if indices := [number // kinds for number in numbers if number % kinds == turn]:
                await run.branches(draw.prompt(question), draw.sampling, indices, read, wrote if watcher else None)

        if watcher:
            watcher.started(numbers)
        await together(launch(turn, draw) for turn, draw in enumerate(self.draws))


def _values(branches: dict[int, Branch]) -> list[str | None]:
    """In launch order. Finishing order would favour short answers in a tie."""
    return [branches[number].value for number in sorted(branches)]


def _why_none(branches: Sequence[Branch]) -> str:
    reasons = Counter(branch.abstained for branch in branches)
    summary = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
    advice = ""
    if cut := {branch.kind for branch in branches if branch.finish == "length"}:
        advice = " Raise max_tokens or set force_answer." if "cot" in cut else " Raise max_tokens."
    return f"Every branch abstained: {summary}.{advice}"
