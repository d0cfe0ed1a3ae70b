"""Tree of Thoughts (Yao et al., 2023): propose, evaluate, select, backtrack.

Unlike the paper's, this search merges equal states, rejects illegal steps and ends at a verified answer.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Self

from forethought.errors import InputError
from forethought.model import ModelInfo, Prompt, Sampling
from forethought.policies.ballots import Poll, Prior, ballot_of
from forethought.policies.catalogue import VoteOptions
from forethought.policies.scored import odds
from forethought.records import Answer, Branch, Exemplar, Question
from forethought.sampler import Sampler
from forethought.scorers import Verifier
from forethought.scorers.options import VerifierOptions, verifier_for
from forethought.settings import PromptOptions, Settings
from forethought.strategies.draws.draw import can_begin
from forethought.strategies.strategy import Strategy
from forethought.strategies.tally import answer_of, votes_of
from forethought.strategies.tree.asking import Asker, worded
from forethought.strategies.tree.exemplars import with_steps
from forethought.strategies.tree.explorer import Explorer
from forethought.strategies.tree.guarded import Guarded, guarded
from forethought.strategies.tree.judges import JUDGES, StateJudge, VerifierJudge, reasoning_of
from forethought.strategies.tree.nodes import Node, as_json, ranked
from forethought.strategies.tree.options import TreeOptions
from forethought.strategies.tree.proposers import ask_for_steps, propose_steps
from forethought.strategies.tree.puzzle import Puzzle, overrides
from forethought.strategies.tree.puzzles import task_of
from forethought.strategies.tree.searches import SEARCHES

MAX_STEPS = 100  # of the searches that go a state at a time

_ADVICE = {
    "exhausted": "Every path that was kept came to nothing. Raise beam, proposals or max_depth.",
    "max_steps": "The search used up its steps. Raise max_steps.",
    "search_tokens": "The search used up its tokens. Raise search_tokens.",
}


@dataclass(frozen=True, slots=True)
class SearchPlan:
    """The settings of a search as they take effect."""

    search: str
    beam: int
    proposals: int
    propose: str
    judge: str
    max_depth: int
    max_steps: int

    @classmethod
    def of(cls, settings: Settings, info: ModelInfo, defaults: type[Puzzle[Any]] | Puzzle[Any]) -> Self:
        options, reads_labels = settings[TreeOptions], info.reads_labels and can_begin(info)
        if options.judge == "labels" and not reads_labels:
            why = "it thinks before it answers" if info.thinks else "this backend does not give their probabilities"
            raise InputError(f"{info.name} cannot judge by labels: {why}. Set judge to values or votes.")
        search, depth = options.search or defaults.search, options.max_depth or defaults.max_depth
        if search not in SEARCHES:
            raise InputError(f"The puzzle's search cannot be {search!r}. Choose from: {', '.join(SEARCHES)}.")
        beam = options.beam or settings[VoteOptions].branches or defaults.beam
        judge: str = options.judge or ("labels" if reads_labels else "values")
        judge = "verifier" if settings[VerifierOptions].verifier else judge
        if judge == "labels" and "evaluations" in settings.chosen.keys() - settings.shared:
            raise InputError("The judge labels samples nothing, so it cannot honour evaluations. Add --judge values.")
        return cls(
            search=search,
            beam=beam,
            proposals=options.proposals or defaults.proposals,
            propose=options.propose or defaults.propose_by,
            judge=judge,
            max_depth=depth,
            max_steps=options.max_steps or (beam * depth + 1 if search == "beam" else MAX_STEPS),
        )


class TreeSearch(Strategy):
    """Each question is posed as a puzzle, and searched."""

    name = "tree"
    solves_puzzles = True

    @classmethod
    def honours(cls, settings: Settings) -> set[str]:
        options = settings[TreeOptions]
        names = {"question_tokens", "branches", *TreeOptions.names(), *task_of(settings).honours}
        unused = {"branches": bool(options.beam), "proposals": options.propose == "enumerate"}
        unused |= dict.fromkeys(("judge", "evaluations"), bool(settings[VerifierOptions].verifier))
        return {name for name in names if not unused.get(name)} | VerifierOptions.honoured(settings)

    def __init__(self, settings: Settings, info: ModelInfo, exemplars: Sequence[Exemplar] | None = None) -> None:
        super().__init__(settings, info, exemplars)
        self._task = task_of(settings)
        self._plan = plan = SearchPlan.of(settings, info, self._task.puzzle)
        self._verifier = verifier = _stepwise(settings, info)
        self.other_models = [verifier.scorer.settings] if verifier and verifier.scorer.settings else []
        self.first_round = plan.proposals if plan.propose == "samples" else plan.beam
        if plan.propose == "enumerate":
            if not overrides(self._task.puzzle, "moves"):
                raise InputError(f"The moves of {self._task.name} cannot be enumerated. Use propose list or samples.")
            self.notes = ("Code lists every legal move and the model only judges them, so report this run apart.",)

    @property
    def label(self) -> str:
        """Such as "tree-beam-5" or "tree-dfs-3-values"."""
        plan = self._plan
        # A user's puzzle may judge in code, whatever the backend would offer.
        usual = plan.judge == "labels" or (
            self._task.source and not self.settings[TreeOptions].judge and not self._verifier
        )
        extras = [plan.judge] * (not usual) + ["enumerated"] * (plan.propose == "enumerate")
        return "-".join(["tree", plan.search, str(plan.beam), *extras])

    @property
    def config(self) -> dict[str, Any]:
        verifier = {"verifier_id": self._verifier.scorer.id} if self._verifier else {}
        return {"task": self._task.source or self._task.name, **asdict(self._plan), **verifier}

    def openings(self, question: Question) -> list[tuple[Prompt, Sampling]]:
        puzzle = self._task.pose(question, self.settings, self.exemplars)
        ask = ask_for_steps(puzzle, puzzle.start(), self._plan.proposals if self._plan.propose == "list" else 1)
        return [worded(ask, question, self.settings, self.info)]

    async def __call__(self, sampler: Sampler, question: Question) -> Answer:
        asker, exemplars = Asker(sampler, self.settings, question), self.exemplars
        if exemplars and "exemplars" in self._task.honours:
            exemplars = await with_steps(asker, exemplars[: self.settings[PromptOptions].num_fewshot])
        puzzle = self._task.pose(question, self.settings, exemplars)
        return await _search(asker, puzzle, question, self._task.name, self._verifier)


async def search(sampler: Sampler, settings: Settings, puzzle: Puzzle[Any]) -> Answer:
    """Search a puzzle of the user's own."""
    if not isinstance(puzzle, Puzzle):
        raise InputError(f"search takes an instance of a Puzzle, not {type(puzzle).__name__}. For text, use solve.")
    question, verifier = Question(puzzle.goal), _stepwise(settings, sampler.info)
    return await _search(Asker(sampler, settings, question), guarded(puzzle), question, type(puzzle).__name__, verifier)


def _stepwise(settings: Settings, info: ModelInfo) -> Verifier | None:
    verifier = verifier_for(settings, info)
    if verifier and not verifier.scorer.stepwise:
        raise InputError(
            f"The verifier {verifier.scorer.name} scores only whole replies, so it cannot guide a tree. "
            "Use --strategy vote, or set `stepwise = True` on a function that can score unfinished work."
        )
    return verifier


async def _search(
    asker: Asker, puzzle: Puzzle[Any], question: Question, task: str, verifier: Verifier | None
) -> Answer:
    sampler, plan = asker.sampler, SearchPlan.of(asker.settings, asker.sampler.info, puzzle)

    def grew(nodes: Sequence[Node]) -> None:
        sampler.observer.grew(sampler.span, len(nodes) - 1, nodes[-1].depth, asker.tokens)

    judge: StateJudge
    if verifier:
        judge = scored = VerifierJudge(puzzle, asker, verifier, question)
    else:
        judge = JUDGES[plan.judge](puzzle, asker, asker.settings[TreeOptions].evaluations)
    if isinstance(puzzle, Guarded) and not (verifier or judge.relative):
        await puzzle.rehearse()
    propose = partial(propose_steps, puzzle, asker, plan.propose, plan.proposals)
    tree = Explorer(
        puzzle, propose, judge, max_depth=plan.max_depth, max_steps=plan.max_steps, spent=lambda: asker.spent, grew=grew
    )
    tree.root.tokens = asker.tokens  # the exemplars' steps
    await tree.begin()
    await SEARCHES[plan.search](tree, plan.beam)

    finalists = _finalists(tree, puzzle)
    if judge.relative and len(finalists) > 1 and not asker.spent:
        await judge(finalists)
    finalists = ranked(finalists)
    branches = [_branch(puzzle, node) for node in finalists]
    votes, winner = await votes_of(branches, puzzle.kind), None
    if verifier:  # as in a weighted vote, so that a right minority can win
        branches = [replace(branch, score=node.value) for branch, node in zip(branches, finalists, strict=True)]
        poll = Poll(Prior(), {})
        for ballot in map(ballot_of, branches, votes):
            poll.add(ballot, odds(ballot))
        winner = poll.leader
    answer = answer_of(branches, votes, sampler.usage, winner=winner)
    best = finalists[answer.votes.index(answer.value)]
    reason = tree.stop_reason or ("finished" if best.status == "finished" else "exhausted")
    facts = {**asdict(plan), "steps": tree.steps, "cached_values": judge.cached, "unread_verdicts": judge.unread}
    if judge.in_code:
        facts["judge"] = "code"
    trace = {"task": task, "verified": bool(tree.verified), "tree": as_json(tree.nodes, best, puzzle.show, **facts)}
    return replace(
        answer,
        stop_reason=reason,
        no_answer_reason=answer.no_answer_reason and _ADVICE.get(reason, "No finished path states an answer."),
        trace=trace | ({"verifier": verifier.report(sampler, scored.scores)} if verifier else {}),
    )


def _finalists(tree: Explorer, puzzle: Puzzle[Any]) -> list[Node]:
    """The verified node; or else those that are finished; or else the best so far."""
    if tree.verified:
        return [tree.verified]
    statuses = ["finished", "pruned", *["refuted"] * puzzle.keeps_failures]
    for status in statuses:
        if found := [node for node in tree.nodes if node.finished and node.status == status]:
            return found
    unfinished = [node for node in tree.nodes if not node.finished and node.status not in ("merged", "dropped")]
    furthest = max(unfinished[1:], key=lambda n: (not n.hopeless, n.depth, n.value or 0.0), default=tree.root)
    return [furthest]


def _branch(puzzle: Puzzle[Any], node: Node) -> Branch:
    text = reasoning_of(puzzle, node)
    value = None if node.parent is None and node.status == "refuted" else puzzle.answer(node.state)
    found = puzzle.kind.read(text) if value is not None and puzzle.defines("reasoning") else None
    stated = found.stated if found and found.value == value else None  # with its unit
    why = None if value is not None else "no answer found" if node.finished else "unfinished"
    tokens = sum(step.tokens for step in node.path)
    thinking = "\n\n".join(step.thinking for step in node.path if step.thinking)
    verified = {"verified": True, "refuted": False}.get(node.status)
    return Branch(
        text, value, why, "tree", generated_tokens=tokens, stated=stated, thinking=thinking, verified=verified
    )
