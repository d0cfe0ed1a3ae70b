"""How states get their values: from code, from the labels' probabilities, sampled verdicts, votes or a scorer."""

import math
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from forethought.policies.scored import TRIES
from forethought.records import Question
from forethought.sampler import together
from forethought.scorers import Candidate, Score, Verifier
from forethought.strategies.tree.asking import Asker
from forethought.strategies.tree.nodes import Node
from forethought.strategies.tree.puzzle import Ask, Judgement, Puzzle, as_ask, awaited

# The weights of Yao et al. (20, 1 and 0.001), scaled so that a value runs from 0 to 1.
WORTH = {"sure": 1.0, "likely": 0.05, "impossible": 0.00005}
VOTE_TOKENS = 8

_LABEL = rf"(?i)\b(?:{'|'.join(WORTH)})\b"
_ONE_WORD = "{request}\n\nReply with one word: sure, likely or impossible."
_VOTE = "{goal}\n\nHere are {count} attempts.\n\n{candidates}\n\nWhich is the most promising? Reply with its number."

Shares = Mapping[str, float]  # of each label


class StateJudge:
    """Gives each of some nodes its value."""

    relative = False  # whether values from different calls cannot be compared

    def __init__(self, puzzle: Puzzle[Any], asker: Asker, evaluations: int) -> None:
        self.cached = 0  # asks that had been answered before
        self.unread = 0  # replies without a verdict
        self.in_code = False  # whether the puzzle gave a number
        self._puzzle, self._asker, self._evaluations = puzzle, asker, evaluations
        self._known: dict[Ask, Shares] = {}

    async def __call__(self, nodes: Sequence[Node]) -> None:
        asked: dict[Node, list[Ask]] = {}
        for node in nodes:
            judgement: Any = await awaited(self._judgement(node.state))
            if isinstance(judgement, Ask | str | Sequence):
                asked[node] = _verdict_asks(judgement)
            else:
                node.value, node.hopeless = float(judgement), judgement is False
                self.in_code = True
        new: dict[Ask, Node] = {}
        for node, asks in asked.items():
            for ask in asks:
                if ask in self._known or ask in new:
                    self.cached += 1
                elif self._asker.fits(ask):
                    new[ask] = node
        await self._learn(new)
        for node, asks in asked.items():
            if verdicts := [self._known[ask] for ask in asks if ask in self._known]:
                node.value = fmean(sum(WORTH[label] * share for label, share in v.items()) for v in verdicts)
                node.hopeless = any(shares.get("impossible", 0) > 0.5 for shares in verdicts)
                node.unread = not any(verdicts)

    def _judgement(self, state: Any) -> Judgement | Awaitable[Judgement]:
        return self._puzzle.judge(state)

    async def _learn(self, new: Mapping[Ask, Node]) -> None:
        raise NotImplementedError


class LabelJudge(StateJudge):
    """One forward pass an ask, and no token generated."""

    async def _learn(self, new: Mapping[Ask, Node]) -> None:
        labels = tuple(f" {label}" for label in WORTH)
        for ask, logprobs in zip(new, await together(self._asker.labels(ask, labels) for ask in new), strict=True):
            odds = [math.exp(logprob - max(logprobs)) for logprob in logprobs]
            self._known[ask] = {label: odd / sum(odds) for label, odd in zip(WORTH, odds, strict=True)}


class ValueJudge(StateJudge):
    """The mean of several sampled verdicts. One that names no label is worth nothing."""

    def _judgement(self, state: Any) -> Judgement | Awaitable[Judgement]:
        return self._puzzle.deliberate(state)

    async def _learn(self, new: Mapping[Ask, Node]) -> None:
        drawn = await self._asker.samples([(ask, range(self._evaluations)) for ask in new])
        for (ask, node), samples in zip(new.items(), drawn, strict=True):
            node.tokens += sum(sample.generated_tokens for sample in samples)
            said = [found[-1].lower() for sample in samples if (found := re.findall(_LABEL, sample.text))]
            self.unread += len(samples) - len(said)
            if samples:
                self._known[ask] = {label: times / len(samples) for label, times in Counter(said).items()}


class VoteJudge(StateJudge):
    """The model sees the candidates side by side. A value is a candidate's share of the votes."""

    relative = True

    async def __call__(self, nodes: Sequence[Node]) -> None:
        if len(nodes) == 1:
            nodes[0].value = 1.0
            return
        listed = "\n\n".join(f"Attempt {n}:\n{self._puzzle.show(node.state)}" for n, node in enumerate(nodes, 1))
        request = _VOTE.format(goal=self._puzzle.goal, count=len(nodes), candidates=listed).lstrip()
        ask = Ask(request, "The most promising is attempt", VOTE_TOKENS, stop_regex=r"\d+", wants="the number")
        if not self._asker.fits(ask):
            half = len(nodes) // 2
            for part in (nodes[:half], nodes[half:]):  # in turn, or each would count on all the tokens that are left
                await self(part)
            return
        (samples,) = await self._asker.samples([(ask, range(self._evaluations))])
        named = [int(found[0]) for sample in samples if (found := re.search(r"\d{1,4}", sample.text))]
        votes = Counter(number for number in named if 1 <= number <= len(nodes))
        self.unread += len(samples) - votes.total()
        share_out(sum(sample.generated_tokens for sample in samples), nodes)
        for number, node in enumerate(nodes, 1):
            node.value = votes[number] / len(samples) if samples else None
            node.unread = bool(samples) and not votes


class VerifierJudge(StateJudge):
    """A step-wise verifier reads the path so far, in place of the puzzle's own judge."""

    def __init__(self, puzzle: Puzzle[Any], asker: Asker, verifier: Verifier, question: Question) -> None:
        super().__init__(puzzle, asker, evaluations=0)
        self.scores: list[Score] = []
        self._verifier, self._question = verifier, question

    async def __call__(self, nodes: Sequence[Node]) -> None:
        candidates = [Candidate(self._question, reasoning_of(self._puzzle, node)) for node in nodes]
        scores = await together(self._verifier(self._asker.sampler, candidate) for candidate in candidates)
        self.scores += scores
        if len(self.scores) >= TRIES:
            self._verifier.require_a_score(self._asker.sampler, self.scores)
        for node, score in zip(nodes, scores, strict=True):
            node.value, node.hopeless = score.chance, score.chance == 0
            node.tokens += score.usage.generated_tokens
            self._asker.tokens += score.usage.generated_tokens


JUDGES: dict[str, type[StateJudge]] = {"labels": LabelJudge, "values": ValueJudge, "votes": VoteJudge}
Judging = Callable[[Sequence[Node]], Awaitable[None]]


def reasoning_of(puzzle: Puzzle[Any], node: Node) -> str:
    return puzzle.reasoning(node.state) or "\n".join(step.step for step in node.path[1:])


def share_out(tokens: int, nodes: Sequence[Node]) -> None:
    each, extra = divmod(tokens, len(nodes))
    for place, node in enumerate(nodes):
        node.tokens += each + (place < extra)


def _verdict_asks(given: Ask | str | Sequence[Ask | str]) -> list[Ask]:
    """Each ends where a label comes next, and its reply ends with the label."""
    asks = []
    for item in [given] if isinstance(given, Ask | str) else given:
        ask = as_ask(item)
        if not ask.opening:
            ask = replace(ask, request=_ONE_WORD.format(request=ask.request), opening="Verdict:")
        wants = "a verdict that ends in sure, likely or impossible"
        asks.append(replace(ask, max_tokens=ask.max_tokens or VOTE_TOKENS, stop_regex=_LABEL, wants=wants))
    return asks
