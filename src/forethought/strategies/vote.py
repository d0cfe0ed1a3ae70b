"""Self-consistency (Wang et al., 2023): draw branches in rounds and take the commonest answer.

It is one loop with some draws and a policy. One chain of thought is a vote of one, and so is one try at a puzzle.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from forethought.errors import BudgetSpent, InputError, suggest
from forethought.model import ModelInfo, Prefill, PrefillRequest, Prompt, Sampling
from forethought.policies import Allocator, Fixed, More, Policy, Poll, Prior, Stop
from forethought.policies.allocation import (
    THRESHOLDS,
    SignalOptions,
    allocator_for,
    allocator_id,
    signals_for,
    subject_for,
)
from forethought.policies.ballots import appraised, ballot_of
from forethought.policies.calibrated import Calibrated, CalibrationOptions, calibrated_for
from forethought.policies.catalogue import POLICIES, VoteOptions, policy_for
from forethought.policies.features import Signals, details_for, with_signals
from forethought.policies.fitted import Subject
from forethought.policies.margin import Margin
from forethought.policies.scored import SCORED, Probed, Scored, Weighted
from forethought.policies.stopping import Allocated, Verified
from forethought.records import Answer, Branch, Exemplar, Question
from forethought.sampler import Sampler, changed
from forethought.scorers.options import VerifierOptions, shipped_verifier, verifier_for
from forethought.settings import ModelOptions, SamplingOptions, Settings
from forethought.strategies.draws.draw import DRAWS, MIXES, Draw, fingerprint
from forethought.strategies.draws.plain import Plain, draws_for
from forethought.strategies.registry import PUZZLE_STRATEGIES, strategy_name
from forethought.strategies.rounds import Rounds
from forethought.strategies.strategy import Strategy
from forethought.strategies.tally import answer_of, cut_notes, votes_of
from forethought.strategies.tree.attempts import ATTEMPTS
from forethought.strategies.tree.options import TreeOptions
from forethought.strategies.tree.puzzles import WORDS, task_of

VOTES = ("vote", "adaptive")
VOTE_BRANCHES = 8
CONTENT_STEPS = 4
FREE_TEXT = "free text"  # why a vote ends whose replies cannot be compared
CAPPED = "cap"  # why one ends that settles for fewer branches than its policy wants


class Vote(Strategy):
    solves_puzzles = True
    policy: Policy

    @classmethod
    def names(cls) -> Collection[str]:
        """A draw's name is also the strategy that takes one branch of it."""
        return [*VOTES, *DRAWS]

    @classmethod
    def honours(cls, settings: Settings) -> set[str]:
        draws, policy, backend = draws_of(settings), vote_policy(settings), settings[ModelOptions].runs_on
        names = policy_settings(settings, policy).union(*(draw.honours(settings) for draw in draws))
        names |= VerifierOptions.honoured(settings) | CalibrationOptions.honoured(settings)
        # vLLM's prefill costs a call of its own, which only a policy that adapts pays for.
        if draws[0].has_signals and (backend == "local" or (backend == "vllm" and policy.adapts)):
            return names | {"analysis_prompt", "content_steps"}
        return names - THRESHOLDS

    @classmethod
    def takes_worded_exemplars(cls, settings: Settings) -> bool:
        return all(draw.in_words for draw in draws_of(settings))

    def __init__(self, settings: Settings, info: ModelInfo, exemplars: Sequence[Exemplar] | None = None) -> None:
        name, signals = strategy_name(settings), settings[SignalOptions]
        self.name = "vote" if name == "adaptive" and settings[VoteOptions].branches else name
        self.draws = draws = [draw(settings, info, exemplars) for draw in draws_of(settings)]
        self.prompt_id = fingerprint(draws[0]) if draws[0].has_signals else None
        self.signals: Signals = {}  # the user's own, which join the prefill's
        first = self.prompt_id or (fingerprint(draws[0]) if task_of(settings) is WORDS else draws[0].name)
        self.wording = "+".join([first, *(draw.name for draw in draws[1:])])
        verifier = verifier_for(settings, draws[0].info, self.wording)
        if not verifier and self.name == "adaptive" and _samples_as_usual(draws[0].sampling, info.sampling):
            verifier = shipped_verifier(settings, info, self.wording)
        if verifier and verifier.scorer.layers:
            draws[0].require_states()
        self.verifier, verifier_id = verifier, verifier.scorer.id if verifier else None
        self.other_models = [verifier.scorer.settings] if verifier and verifier.scorer.settings else []
        allocator = allocator_for(settings, info, self.prompt_id) if name in VOTES else None
        self._check(policy := vote_policy(settings, allocator, verifier_id), info)
        if policy.most > len(draws) and all(draw.sampling.temperature == 0 for draw in draws):
            counted = Weighted if verifier and len(draws) > 1 else Fixed
            policy = counted(most=len(draws), tokens=policy.tokens, reason="greedy")
            self.notes += ("At temperature 0 every branch would be the same, so no more are drawn than can differ.",)
        elif policy.adapts:
            self.allocator, self.signals = allocator, signals_for(settings, info)
        self.policy = policy.for_draws([draw.name for draw in draws])
        self.first_round = self.policy.first_round
        self.streams = policy.most == 1 and draws[0].streams
        self.calibrated: Calibrated | None = None
        if settings[CalibrationOptions].calibration or settings[CalibrationOptions].error_rate:
            kinds = [draw.name for draw in draws], [Plain.name]
            ways = {"+".join(names): voting(self.policy, names, self.allocator) for names in kinds}
            subject = subject_for(settings, info, self.prompt_id)
            self.calibrated = calibrated_for(settings, subject, ways, verifier_id)
            self.streams = self.streams and not self.calibrated.threshold  # what is withheld must not be shown

        self._bare = signals.analysis_prompt
        self.content_steps = None  # `None` reads no prefill
        if draws[0].has_signals and (info.signals == "free" or (info.signals == "extra" and policy.adapts)):
            usual = CONTENT_STEPS if policy.adapts else 0
            self.content_steps = usual if signals.content_steps is None else signals.content_steps
        elif draws[0].has_signals and policy.varies and not (signals.allocator or verifier):
            source = "default_branches" if isinstance(policy, Allocated) else "agreement alone"
            self.notes += (f"This backend gives no prefill signals, so the number of branches follows from {source}.",)

    def _check(self, policy: Policy, info: ModelInfo) -> None:
        if policy.reads_certainty and info.identity.get("backend") == "http":
            raise InputError(
                f"{policy.name} needs each token's top 20 log-probabilities. Use the local or vllm backend."
            )
        if isinstance(policy, SCORED) and not self.verifier:
            raise InputError(f"The policy {policy.name} reads a verifier's scores. Name one with --verifier.")
        if self.verifier and policy.most > 1 and policy.name in POLICIES and not isinstance(policy, SCORED):
            self.notes += (f"The policy {policy.name} ignores the verifier's scores, which are only recorded.",)

    @property
    def label(self) -> str:
        """Such as "cot", "vote-8", "adaptive-pal-1..16" or "adaptive-beta-1..16"."""
        policy, name, drawn = self.policy, self.name, "+".join(sorted(draw.name for draw in self.draws))
        if drawn == name and policy.most == 1:
            return name
        if policy.name not in (Fixed.name, Verified.name) and not (policy.name == Margin.name and policy.varies):
            name += f"-{policy.name}"
        if drawn not in (self.name, "cot"):
            name += f"-{drawn}"
        return f"{name}-{policy.least}..{policy.most}" if policy.varies else f"{name}-{policy.most}"

    @property
    def config(self) -> dict[str, Any]:
        policy, sampling = self.policy, self.draws[0].sampling
        identities = {"prompt_id": self.prompt_id, "allocator_id": allocator_id(self.allocator), "policy_id": policy.id}
        identities["verifier_id"] = self.verifier.scorer.id if self.verifier else None
        identities["calibration_id"] = self.calibrated.id if self.calibrated else None
        return {
            "adaptive_branching": policy.varies,
            "min_branches": policy.least if policy.varies else policy.most,
            "max_branches": policy.most,
            **({} if policy.varies else {"default_branches": policy.most}),
            **{name: getattr(sampling, name) for name in ("temperature", "top_p", "top_k", "max_tokens")},
            **{name: value for name, value in identities.items() if value},
        }

    def identity(self, settings: Settings) -> object:
        """Settings count by their effect, so `--strategy vote --branches 8` continues the run of `--strategy vote`."""
        known = {
            *VoteOptions.names(),
            *SamplingOptions.names(),
            "content_steps",
            "num_fewshot",
            "verifier",
            "calibration",
        }
        effects = [repr(self.policy), self.content_steps, [(d.shots, changed(d.sampling)) for d in self.draws]]
        return [effects, super().identity(settings.without(known))]

    async def __call__(
        self,
        sampler: Sampler,
        question: Question,
        prefill: Prefill | None = None,
        *,
        drawn: Sequence[Branch] = (),
        settles: bool = False,
    ) -> Answer:
        """Ask the policy for a round, draw it and count it, until the policy stops.

        `drawn` are its first branches, where the caller has them already. If it `settles`, it ends with the branches
        that it has when the sampler's budget is spent.
        """
        verifier = self.verifier if self.verifier and self.verifier.scorer.reads(question) else None
        if verifier and verifier.scorer.kind and self.draws[0].in_words and not question.kind.whole_reply:
            question = replace(question, kind=verifier.scorer.kind)
        draws, policy, prior, notes = draws_for(question, self.draws), self.policy, Prior(), list[str]()
        if draws is self.draws:
            prefill = prefill or await self.prefill(sampler, question)
            prior = self.allocator.prior(question.text, prefill) if self.allocator else prior
        else:  # the signals, the allocator and a probe are those of another prompt
            prefill = Prefill({}, 0)
            if verifier and verifier.scorer.layers:
                notes, verifier = [f"The probe {verifier.scorer.name} is of another prompt, so it gave no score."], None
        rounds = Rounds(sampler, question, draws, verifier)
        if not (verifier or rounds.kind.votable()):
            policy = Fixed(most=1, tokens=policy.tokens, reason=FREE_TEXT)
        await rounds.adopt(drawn)
        branches, votes, spent = rounds.branches, list[str | None](), False
        while True:
            earlier, votes = votes, await votes_of(branches, rounds.kind) if branches else []
            if not earlier or votes[: len(earlier)] != earlier:  # a new answer has regrouped the old ones
                poll = Poll(prior, prefill.signals, question.text, policy.most)
            for number in range(len(poll.ballots), len(branches)):
                ballot = appraised(ballot_of(branches[number], votes[number]), self.allocator, prior)
                poll.add(ballot, policy.weigh(ballot))
            step = policy.step(poll)
            if branches and not (verifier or rounds.kind.votable([branch.stated for branch in branches])):
                step = Stop(FREE_TEXT)
            elif spent and isinstance(step, More):
                step = Stop(CAPPED)
            elif policy.tokens and isinstance(step, More):
                step = rounds.afford(step)
            if isinstance(step, Stop):
                break
            try:
                await rounds.draw(step.count, step.cut)
            except BudgetSpent:
                if not (spent := bool(settles and branches)):
                    raise
        blended = None if verifier and isinstance(policy, SCORED) else draws[0].consensus(question, poll.votes)
        answer = answer_of(
            branches,
            votes,
            sampler.usage,
            step.reason,
            blended or policy.choose(poll),
            signals=prefill.signals,
            signals_approximate=prefill.approximate,
            allocated=prior.branches and min(max(prior.branches, policy.least), policy.most),
            trace=rounds.trace(),
        )
        if rounds.kind.whole_reply:
            answer = replace(answer, notes=[*answer.notes, *notes, *cut_notes(answer)])
        return self.calibrated(answer, poll, "+".join(draw.name for draw in draws)) if self.calibrated else answer

    async def prefill(self, sampler: Sampler, question: Question, *details: str) -> Prefill:
        """With these `details`, such as "hidden", and those that the allocator and the user's signals read."""
        prefill = Prefill({}, 0)
        if self.content_steps is not None:
            wanted = dict.fromkeys({*details, *details_for(self.allocator, *self.signals.values())}, True)
            prefill = await sampler.prefill(self.prefill_request(question, **wanted))
        return with_signals(question.text, prefill, self.signals)

    def prefill_request(self, question: Question, **details: Any) -> PrefillRequest:
        prompt, sampling = self.draws[0].opening(question)
        if self._bare:
            prompt = Prompt((), f"Problem: {question.text}\nSolution:")
        return PrefillRequest(prompt, question.text, sampling, self.content_steps or 0, **details)


def _samples_as_usual(sampling: Sampling, usual: Sampling) -> bool:
    return all(getattr(sampling, name) == getattr(usual, name) for name in Subject.DECODING)


def draws_of(settings: Settings) -> list[type[Draw]]:
    name, task = strategy_name(settings), task_of(settings)
    drawn = (settings[VoteOptions].draw or vote_policy(settings).draw) if name in VOTES else name
    if task is WORDS:
        if drawn not in (known := [*DRAWS, *MIXES]):
            raise InputError(f"Unknown draw {drawn!r}. {suggest(drawn, known)}")
        return [DRAWS[each] for each in MIXES.get(drawn, [drawn])]
    if drawn not in ATTEMPTS:
        what, choices = ("draw", [*ATTEMPTS]) if name in VOTES else ("strategy", [*PUZZLE_STRATEGIES])
        raise InputError(f"The task {task.name} has no {what} {drawn!r}. Choose from: {', '.join(choices)}.")
    return [ATTEMPTS[drawn]]


def vote_policy(settings: Settings, allocator: Allocator | None = None, verifier_id: str | None = None) -> Policy:
    """Adaptive follows its policy. Any other vote has a fixed count: `branches`, else 8 for vote and 1 for a draw.

    The usual policies read scores where there is a verifier. Its id is empty for a pool that does not name it.
    """
    scored = verifier_id is not None or bool(settings[VerifierOptions].verifier)
    by_scores = Probed if (verifier_id or "").startswith("probe:") else Scored
    name, options, is_puzzle = strategy_name(settings), settings[VoteOptions], task_of(settings) is not WORDS
    count = options.branches or (None if name in VOTES else 1)
    if count is None and name == "vote":
        count = min(max(VOTE_BRANCHES, options.min_branches), options.most)
    policy = policy_for(settings, allocator, by_scores.name if scored else Verified.name if is_puzzle else Margin.name)
    if is_puzzle:
        policy = replace(policy, tokens=settings[TreeOptions].tokens(options.question_tokens))
    if count is None:
        return policy
    if name in VOTES and options.policy:  # the count is given, so it only weighs the votes
        return replace(policy, least=count, most=count)
    return (Weighted if scored and count > 1 else Fixed)(most=count, tokens=policy.tokens)


def policy_settings(settings: Settings, policy: Policy) -> set[str]:
    """The settings that decide which branches there are, and how many."""
    name, options = strategy_name(settings), settings[VoteOptions]
    names = {"branches", "question_tokens"}
    if name in VOTES:
        names |= {"draw", "policy"}
    elif options.draw == name:
        names.add("draw")
    if policy.adapts:
        names |= {"allocator", "signal"}  # with a fixed count, they still weigh the votes
    if name != "adaptive" or options.branches:
        # A bound on a fixed count is kept if it sets that count, or is a limit on one that was given.
        bounds = {"min_branches": options.min_branches, "max_branches": options.most}
        return names | {bound for bound, count in bounds.items() if options.branches or count == policy.most}
    names |= {"min_branches", "max_branches", "allocate_only"}
    if policy.adapts and not settings[SignalOptions].allocator:
        names |= {"default_branches", *THRESHOLDS}
    if hasattr(policy, "threshold") and "threshold" not in (options.policy or ""):
        names.add("settle_threshold")
    return names


def voting(policy: Policy, draws: Iterable[str], allocator: Allocator | None) -> str:
    """A way of voting in words, which is the same live and in replay. A calibration holds for one alone."""
    options = ", ".join(f"{name}={value}" for name, value in changed(policy, "own", "reason").items())
    extras = filter(None, [policy.id, policy.adapts and allocator_id(allocator)])
    return " ".join([f"the policy {policy.name} ({options}) over {'+'.join(draws)}", *map(str, extras)])
