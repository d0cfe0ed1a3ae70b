"""A model that is asked whether a reply is right: P(True) of Kadavath et al. (2022)."""

from forethought.model import Message, Prompt
from forethought.sampler import Sampler
from forethought.sampler.servers import SHORTEST_REPLY
from forethought.scorers.scorer import Candidate, NoScore, Scorer
from forethought.settings import Settings

# What a bare Yes or No stands for, where a server gives no probabilities. A judge's word alone is never sure.
_STATED = {1.0: 0.9, 0.0: 0.1}

# The question comes first, so that the branches of a vote share all that precedes their own text.
_ASK = """Check a solution to this problem.

Problem:
{question}

Solution:
{reply}

Is the solution correct, as far as it goes? Reply with one word: Yes or No."""


class JudgeScorer(Scorer):
    """With `settings`, another model judges. Otherwise the one that wrote the reply does."""

    stepwise = True
    tokens = SHORTEST_REPLY

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings
        self.name = self.id = f"judge:{settings.model}" if settings else "judge"

    async def score(self, sampler: Sampler, candidate: Candidate) -> float:
        asked = _ASK.format(question=candidate.conversation, reply=candidate.text)
        message = Message("user", asked, candidate.question.images)
        prompt = Prompt((message,)) if sampler.info.chats else Prompt((), f"{asked}\n")
        if (chances := await sampler.chances(prompt, ("Yes", "No"))) is None:
            raise NoScore("The judge's reply began with neither Yes nor No.")
        return _STATED.get(chances[0], chances[0])
