"""Early exit: now and then a thinking branch is made to answer, and those answers say when it has thought enough."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from forethought.errors import InputError
from forethought.model import Prompt, Sample, Sampling
from forethought.policies.catalogue import VoteOptions
from forethought.policies.exits import Confident, ExitRule, Steady
from forethought.records import Branch, Probe, Question
from forethought.sampler import Sampler
from forethought.settings import Options, Settings, setting
from forethought.settings.declaring import Share, Whole
from forethought.strategies.draws.chain import CONCLUSION, Chain

_BOX = r"\A\s*(\{(?:[^{}]|(?1))*+\})"  # braces, with any that are nested in them


class ExitOptions(Options):
    title, place = "Early exit", 28
    advice = "It is for --strategy ladder, early-exit or deer, on the local or vllm backend."

    exit_confidence: Share | None = setting(
        None, "How sure the trial answers must be to end the thinking. Default: 0.999, and 0.95 for deer."
    )
    exit_patience: Whole | None = setting(
        None, "Also end it once an answer has held for this many tokens, however unsure. It costs accuracy."
    )


class EarlyExit(Chain):
    """Probe at intervals, and take the last probe for the reply once `Steady` is content."""

    name = "early-exit"
    options = (*Chain.options, ExitOptions)
    streams = False
    thinks_less = True
    has_states = False

    rule: ExitRule
    pauses_before: tuple[str, ...] = ()
    # The box fixes the answer's form, so that a probe's confidence is about the answer and not about its wording.
    # The model writes the brace: "{-" and "{\" are single tokens, so one that is given would rule out -3 and \frac.
    lead, closes_thinking = f"{CONCLUSION} \\boxed", True
    probing = Sampling(32, temperature=0, stop_regex=_BOX, logprobs=20)

    def prepare(self) -> None:
        super().prepare()
        if not (self.info.thinks and self.info.pauses_thinking):
            raise InputError(f"{self.name} needs a model that thinks, on the local or vllm backend. Use cot here.")
        if self.settings[VoteOptions].question_tokens:
            raise InputError(f"question_tokens cannot bound {self.name}. Use thinking_tokens.")
        self.rule = self._rule(self.settings[ExitOptions])

    def _rule(self, options: ExitOptions) -> ExitRule:
        return Steady(confidence=options.exit_confidence or Steady.confidence, patience=options.exit_patience)

    def opening(self, question: Question) -> tuple[Prompt, Sampling]:
        first = replace(self.sampling, pause_after=self.rule.gap([]) or None, pause_before=self.pauses_before)
        return self.prompt(question), first

    async def read(self, sampler: Sampler, question: Question, index: int, sample: Sample) -> Branch:
        probes: list[Probe] = []
        while sample.finish == "paused":
            probe, forced = await self.probe(sampler, question, sample)
            probes.append(probe)
            if self.rule.exits(probes):
                probes[-1] = replace(probe, exits=True)
                sample = await self.exit(sampler, question, index, sample, forced)
            else:
                sample = await self.think_on(sampler, question, index, sample, probes)
        branch = await super().read(sampler, question, index, sample)
        spent = branch.generated_tokens + sum(probe.tokens for probe in probes)
        return replace(branch, generated_tokens=spent, probes=tuple(probes))

    async def think_on(
        self, sampler: Sampler, question: Question, index: int, so_far: Sample | None, probes: Sequence[Probe]
    ) -> Sample:
        """The branch up to its next probe, or to its end."""
        gap = self.rule.gap(probes)
        until = () if gap is None else self.pauses_before
        return await sampler.think(self.prompt(question), self.sampling, index, so_far, tokens=gap or None, until=until)

    async def probe(self, sampler: Sampler, question: Question, so_far: Sample) -> tuple[Probe, Sample]:
        prompt = self.prompt(question)
        forced = await sampler.conclude(prompt, self.probing, so_far, self.lead, close=self.closes_thinking)
        value = question.kind.read(forced.text, truncated=forced.finish == "length").value
        return Probe(so_far.generated_tokens, value, self._confidence(forced), forced.generated_tokens), forced

    def _confidence(self, forced: Sample) -> float | None:
        """The chance of the least likely token. One may hold what follows the box too, so "}" and "}." count as one."""
        chances = [math.exp(logprob) for logprob in forced.confidence.logprob]
        if forced.logprobs and "}" in (last := forced.logprobs[-1]).text:
            ending = last.text[: last.text.rindex("}") + 1]
            chances[-1] = min(sum(math.exp(logprob) for text, logprob in last.top if text.startswith(ending)), 1)
        return min(chances, default=None)

    async def exit(self, sampler: Sampler, question: Question, index: int, so_far: Sample, forced: Sample) -> Sample:
        """The whole branch, ended here. Its count leaves out the probes."""
        return replace(so_far, text=forced.text, thinking=so_far.thinking.strip(), finish="stop")


class Deer(EarlyExit):
    """DEER (Yang et al., 2025): probe before each "Wait", and after one confident probe let the model write its reply.

    As in the authors' code, the probe is asked inside the thinking, has 20 tokens at most, and is scored by the mean
    probability of all but its first token. Unlike there it is greedy, so each token's probability is the largest, as
    the paper defines it.
    """

    name = "deer"

    pauses_before = ("Wait",)
    lead, closes_thinking = "\n**Final Answer**\n\\boxed", False
    probing = Sampling(20, temperature=0, stop_regex=_BOX)

    @classmethod
    def honours(cls, settings: Settings) -> set[str]:
        return super().honours(settings) - {"exit_patience"}

    def _rule(self, options: ExitOptions) -> ExitRule:
        return Confident(confidence=options.exit_confidence or Confident.confidence)

    def _confidence(self, forced: Sample) -> float | None:
        return fmean(map(math.exp, later)) if (later := forced.confidence.logprob[1:]) else None

    async def exit(self, sampler: Sampler, question: Question, index: int, so_far: Sample, forced: Sample) -> Sample:
        rest = replace(self.sampling, max_tokens=max(self.sampling.max_tokens - so_far.generated_tokens, 1))
        reply = await sampler.conclude(self.prompt(question), rest, so_far, index=index)
        tokens = so_far.generated_tokens + reply.generated_tokens
        return replace(so_far, text=reply.text, thinking=reply.thinking, finish=reply.finish, generated_tokens=tokens)
