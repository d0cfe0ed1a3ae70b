"""Pools: many recorded samples a problem, from a file or from a stored run."""

import base64
import json
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, TextIO

from pydantic import Base64Bytes, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from forethought.answers import Kind
from forethought.answers.texts import Whole
from forethought.answers.votes import standing_for
from forethought.errors import InputError
from forethought.files import Location
from forethought.loop import Loop
from forethought.model import Prefill
from forethought.policies.ballots import Ballot, ballot_of
from forethought.policies.exits import ExitRule
from forethought.policies.features import Signals, with_signals
from forethought.policies.fitted import Subject
from forethought.policies.predictors import sigmoid
from forethought.replays.exits import exited
from forethought.replays.regrading import Original, regraded
from forethought.sampler import changed
from forethought.store import Result, Store, StoredRun
from forethought.tasks import AnswerSpec
from forethought.tasks.own_kinds import cell_text
from forethought.tasks.tables import read_table

VERSION = 1
GROUP = 64  # figures of a hidden state that share a scale: a few are far larger than the rest

_STATE = ("status", "planned", "adaptive", "verifier_id")  # of a run, repeated on each line of its pool
_RUN = re.compile(r"[0-9a-f]+|latest(:.*)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Recorded:
    """One problem and its samples. Answers that vote together are equal strings."""

    id: str
    question: str
    gold: str | None
    ballots: tuple[Ballot, ...]
    prefill: Prefill = field(default_factory=lambda: Prefill({}, 0))
    prompt_tokens: Mapping[str, int] = field(default_factory=dict)  # by kind
    right: tuple[str, ...] | None = None  # the answers that are right, where that is not just the one spelt as `gold`
    failed: bool = False  # it ended in an error, so it has no samples and counts as wrong
    original: Original = field(default=Original(), compare=False)

    def is_right(self, value: str | None) -> bool:
        return value == self.gold if self.right is None else value in self.right

    def with_signals(self, signals: Signals) -> "Recorded":
        return self if self.failed else replace(self, prefill=with_signals(self.question, self.prefill, signals))


@dataclass(frozen=True, slots=True)
class Pool:
    name: str
    problems: tuple[Recorded, ...]
    subject: Subject = field(default_factory=Subject)
    runs: tuple[str, ...] = ()  # the stored ones that it was read from
    # Of the run that drew the samples:
    status: str | None = None
    planned: int | None = None
    adaptive: bool | None = None
    verifier_id: str | None = None

    @property
    def scored(self) -> bool:
        return any(ballot.score is not None for problem in self.problems for ballot in problem.ballots)

    def notes(self) -> Iterator[str]:
        """What a reader must know of the run before trusting a figure from it."""
        done = len(self.problems)
        if self.planned and done < self.planned:
            yield f"{self.name} is incomplete ({self.status}): its figures cover {done:,} of {self.planned:,} problems."
        if failed := sum(problem.failed for problem in self.problems):
            yield f"{failed:,} of the {done:,} problems of {self.name} failed, and a failure counts as not correct."


def worst_status(pools: Iterable[Pool]) -> str | None:
    """The status of a run that did not finish, if one is behind these pools, and `None` where that is not known."""
    return min((pool.status for pool in pools), key=lambda status: (status == "finished", not status), default=None)


def read_pool(
    source: Location, store: Path | None = None, exit_rule: ExitRule | None = None, *, spec: AnswerSpec | None = None
) -> Pool:
    """A pool file, or a stored run by its id, its label or as "latest".

    With `exit_rule`, its samples stop thinking early. A `spec` has their answers grouped and graded anew.
    """
    path, spec = Path(source).expanduser(), spec or AnswerSpec()
    if not path.is_file():
        with Store(store, create=False) as opened:
            if _RUN.fullmatch(str(source)) or any(run.label == source for run in opened.runs()):
                if exit_rule:
                    raise InputError("A stored run replays early exit from its tokens. Use `eval --draw early-exit`.")
                run = opened.find(str(source))
                return graded_by(spec, replace(from_run(run, opened.results(run.id)), name=run.label or run.id))
    lines = [_line(row, f"Problem {number} of {path}") for number, row in enumerate(read_table(path), 1)]
    if exit_rule:
        lines = [_exited(line, exit_rule, path) for line in lines]
    problems = [_problem(line, str(number)) for number, line in enumerate(lines)]

    def shared(key: str) -> Any:
        distinct = {getattr(line, key) for line in lines} - {None}
        return distinct.pop() if len(distinct) == 1 else None

    name = re.sub(r"(?i)(\.\w+)?(\.gz)?$", "", path.name, count=1)
    subject = Subject(model=shared("model"), prompt=shared("prompt_id"))
    return graded_by(spec, Pool(name, tuple(problems), subject, (), *map(shared, _STATE)), lines)


def from_run(run: StoredRun, results: Iterable[Result]) -> Pool:
    state = run.status, run.planned, run.settings.get("adaptive_branching"), run.settings.get("verifier_id")
    return Pool(run.id, tuple(_from_result(result, run) for result in results), subject_of(run), (run.id,), *state)


def subject_of(run: StoredRun) -> Subject:
    settings = {name: run.settings.get(name) for name in (*Subject.WORDING, *Subject.DECODING, *Subject.FORCING)}
    revision, prompt = run.identity.get("revision"), run.settings.get("prompt_id")
    return Subject(model=run.model, revision=revision, prompt=prompt, settings=settings)


def _from_result(result: Result, run: StoredRun) -> Recorded:
    """With the run's own groups and verdicts. A branch that a policy cut abstains, as it did in the run."""
    if (answer := result.answer) is None:
        return Recorded(result.id, result.question, result.gold, (), failed=True)
    ballots = tuple(ballot_of(branch, branch.value) for branch in answer.branches)
    prompts = {branch.kind: branch.prompt_tokens for branch in answer.branches if branch.prompt_tokens}
    details = {name: answer.trace.get(name, ()) for name in ("hidden", "entropies")}
    prefill = Prefill(answer.signals, next(iter(prompts.values()), 0), **details)
    votes, correct, original = result.groups, result.branch_correct, Original.of(result, run.settings)
    right = [vote for vote in dict.fromkeys(votes) if correct and correct[standing_for(vote, votes, original.stated)]]
    problem = Recorded(result.id, result.question, result.gold, ballots, prefill, prompts, original=original)
    return _with_votes(problem, votes, right)


def graded_by(spec: AnswerSpec, pool: Pool, lines: Sequence["_Line"] = ()) -> Pool:
    """The pool, with answers from elsewhere grouped and graded as a run would, and all of them if `spec` says how."""
    golds = [*{problem.gold for problem in pool.problems if problem.gold}]
    named, problems = spec.answer_kind(golds=golds), []
    with closing(Loop()) as loop:
        for place, problem in enumerate(pool.problems):
            foreign = lines[place] if lines and not lines[place].format_version else None
            is_asked = named or spec.says_how_to_grade
            problems.append(loop.run(_graded(problem, spec, named, foreign)) if foreign or is_asked else problem)
    return replace(pool, problems=tuple(problems))


async def _graded(problem: Recorded, spec: AnswerSpec, named: Kind | None, foreign: "_Line | None") -> Recorded:
    original, votes = problem.original, [ballot.value for ballot in problem.ballots]
    kind, stated = named or original.answer_kind(), [text or None for text in original.stated or votes]
    if (named and named.whole_reply) or (foreign and foreign.are_replies):
        stated = [text and kind.read(text).stated for text in stated]
    # A run's own key or puzzle made its groups, and those are not here to make them again.
    loosely = spec.tolerance or spec.grader_groups or original.user_graded
    regroup = foreign or named or (kind.name != Whole.name and loosely)
    again, right = await regraded(stated, problem.gold, kind, spec, None if regroup else votes)
    if not (foreign or named or spec.grader or original.user_graded):  # a tolerance adds to a benchmark's own rule
        kept = [v for v in dict.fromkeys(again) if v and problem.is_right(votes[standing_for(v, again, stated)])]
        right = [*dict.fromkeys([*right, *kept])]
    return _with_votes(replace(problem, failed=not votes), again, right)


def _with_votes(problem: Recorded, votes: Sequence[str | None], right: Sequence[str | None]) -> Recorded:
    """`right` are the votes that are right. One is spelt as the gold, which mostly tells the verdicts."""
    gold, stated = problem.gold, problem.original.stated or tuple(ballot.value for ballot in problem.ballots)
    if right and gold not in votes:
        votes, right = [gold if vote == right[0] else vote for vote in votes], [gold, *right[1:]]
    ballots = tuple(b if b.value == v else replace(b, value=v) for b, v in zip(problem.ballots, votes, strict=True))
    told = gold is None or set(right) == {gold}.intersection(votes)
    original = replace(problem.original, stated=() if stated == tuple(votes) else stated)
    return replace(problem, ballots=ballots, original=original, right=None if told else tuple(filter(None, right)))


def write_run(file: TextIO, run: StoredRun, results: Iterable[Result]) -> None:
    """A run as a pool, with each branch's text. It is written a result at a time."""
    for result in results:
        texts = [branch.reply for branch in result.answer.branches] if result.answer else []
        write_pool(file, from_run(run, [result]), texts=texts)


def write_pool(file: TextIO, pool: Pool, **more: object) -> None:
    origin = {"model": pool.subject.model, "prompt_id": pool.subject.prompt} | {k: getattr(pool, k) for k in _STATE}
    for problem in pool.problems:
        file.write(json.dumps(_as_line(problem, more | origin), separators=(",", ":")) + "\n")


def _as_line(problem: Recorded, more: Mapping[str, object]) -> dict[str, object]:
    """What is not known is left out."""
    ballots, prefill = problem.ballots, problem.prefill
    optional = {
        "failed": problem.failed,
        "original": changed(problem.original),
        "kinds": [ballot.kind for ballot in ballots],
        "logprobs": [b.logprob for b in ballots] if any(b.logprob is not None for b in ballots) else None,
        "certainty": [b.certainty for b in ballots] if any(b.certainty for b in ballots) else None,
        "verified": [b.verified for b in ballots] if any(b.verified for b in ballots) else None,
        "verifier_scores": [b.score for b in ballots] if any(b.score is not None for b in ballots) else None,
        "verifier_tokens": [b.score_tokens for b in ballots] if any(b.score_tokens for b in ballots) else None,
        "prompt_tokens": dict(problem.prompt_tokens),
        "signals": dict(prefill.signals),
        "signal_tokens": prefill.generated_tokens,
        "hidden": _quantised(prefill.hidden) if prefill.hidden else None,
        **more,
    }
    return {
        "id": problem.id,
        "question": problem.question,
        "gold": problem.gold,
        "answers": [ballot.value for ballot in ballots],
        "tokens": [ballot.tokens for ballot in ballots],
        **({} if problem.right is None else {"right": problem.right}),
        **{name: value for name, value in optional.items() if value},
        "format_version": VERSION,
    }


def _quantised(hidden: Sequence[float]) -> dict[str, Any]:
    groups = [hidden[start : start + GROUP] for start in range(0, len(hidden), GROUP)]
    scales = [float(f"{max(map(abs, group)) / 127:.4g}") or 1.0 for group in groups]
    steps = array("b", (round(x / scale) for group, scale in zip(groups, scales, strict=True) for x in group))
    return {"scales": scales, "int8": base64.b64encode(steps).decode()}


class _Hidden(BaseModel):
    scales: list[Annotated[float, Field(allow_inf_nan=False)]]
    int8: Base64Bytes


_Unknown = Annotated[float | None, BeforeValidator(lambda cell: cell or None)]
_Chance = Annotated[Annotated[float, Field(ge=0, le=1)] | None, BeforeValidator(lambda cell: cell or None)]
_Count = Annotated[int, Field(ge=0, le=2**40), BeforeValidator(lambda cell: cell or 0)]


class _Line(BaseModel):
    """A line as `read_table` gives it, where every value is text and null is ""."""

    model_config = ConfigDict(allow_inf_nan=False)

    answers: list[str]
    are_replies: bool = False  # whole ones, in which the answers are still to be found
    original: Original = Original()
    id: str = ""
    question: str = ""
    gold: str = ""
    right: tuple[str, ...] | None = None
    failed: bool = False
    tokens: list[_Count] = []
    kinds: list[str] = []
    logprobs: list[_Unknown] = []
    certainty: list[tuple[float, ...]] = []
    verified: list[bool] = []
    verifier_scores: list[_Chance] = []
    verifier_rewards: list[_Unknown] = []  # a reward model's own figures, in the place of chances
    verifier_tokens: list[_Count] = []
    texts: list[str] = []
    prompt_tokens: dict[str, _Count] = {}
    signals: dict[str, _Unknown] = {}
    signal_tokens: _Count = 0
    probes: list[list[str]] = []  # for each sample, the answer that it would have given at every `probe_spacing` tokens
    probe_spacing: Annotated[int, Field(ge=1)] = 500
    hidden: _Hidden | None = None
    model: str | None = None
    prompt_id: str | None = None
    status: str | None = None
    planned: int | None = None
    adaptive: bool | None = None
    verifier_id: str | None = None
    format_version: int = 0  # a pool without one was made elsewhere


def _line(row: Mapping[str, Any], where: str) -> _Line:
    cells = {name.strip().lower(): cell for name, cell in row.items() if cell != ""}
    if "format_version" not in cells:  # elsewhere these names may mean anything
        cells = {
            name: cell
            for name, cell in cells.items()
            if name not in ("right", "failed", "verified", "status", "planned", "original")
        }
        if "answers" not in cells and "texts" in cells:
            cells |= {"answers": cells["texts"], "are_replies": True}
        if isinstance(cells.get("answers"), list):  # JSON answers may be written as objects
            cells |= {"answers": [*map(cell_text, cells["answers"])], "gold": cell_text(cells.get("gold", ""))}
    if "answers" not in cells and cells.keys() >= {"pred", "gt"}:
        cells |= _from_qwen(cells)
    try:
        line = _Line.model_validate(cells)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{where} has no usable {'.'.join(map(str, first['loc']))!r}: {first['msg'].lower()}. "
            'A line of a pool is like {"gold": "7", "answers": ["7", null], "tokens": [212, 187]}.'
        ) from None
    if line.format_version > VERSION:
        raise InputError(f"{where} is in pool format {line.format_version}. Upgrade Forethought to read it.")
    for name in (
        "tokens",
        "kinds",
        "logprobs",
        "certainty",
        "verified",
        "verifier_scores",
        "verifier_rewards",
        "verifier_tokens",
    ):
        if (count := len(getattr(line, name))) not in (0, len(line.answers)):
            raise InputError(f"{where} has {len(line.answers)} answers but {count} {name}. Give one for each answer.")
    if line.hidden and len(line.hidden.scales) * GROUP < len(line.hidden.int8):
        raise InputError(f"{where} has too few scales for its hidden state. Give one for every {GROUP} figures.")
    return line


def _from_qwen(cells: Mapping[str, Any]) -> dict[str, Any]:
    """A line as Qwen2.5-Math's evaluation writes it. Where it has verdicts they stand, as a run's own do."""
    answers, verdicts, rewards = (
        own if isinstance(own := cells.get(name, []), list) else [own] for name in ("pred", "score", "pred_score")
    )
    rewards = [each[-1] if each and isinstance(each, list) else each for each in rewards]
    line = {"answers": answers, "gold": cells["gt"], "verifier_rewards": rewards}
    if len(verdicts) != len(answers):
        return line
    right = [answer for answer, verdict in zip(answers, verdicts, strict=True) if str(verdict).lower() in ("true", "1")]
    return line | {"right": right, "format_version": VERSION}


def _exited(line: _Line, rule: ExitRule, path: Path) -> _Line:
    if not len(line.probes) == len(line.tokens) == len(line.answers):
        raise InputError(
            f"Early exit needs `probes` and `tokens` for every sample, and {path} lacks them. Leave it out."
        )
    samples = zip(line.answers, line.tokens, line.probes, strict=True)
    ended = [exited(rule, *sample, line.probe_spacing) for sample in samples]
    return line.model_copy(update={"answers": [a for a, _ in ended], "tokens": [t for _, t in ended]})


def _problem(line: _Line, number: str) -> Recorded:
    columns = {
        "value": [answer or None for answer in line.answers],
        "kind": [kind or "cot" for kind in line.kinds],
        "tokens": line.tokens,
        "logprob": line.logprobs,
        "certainty": line.certainty,
        "verified": line.verified,
        "score": line.verifier_scores or [None if r is None else sigmoid(r) for r in line.verifier_rewards],
        "score_tokens": line.verifier_tokens,
        "text": line.texts if len(line.texts) == len(line.answers) else [],
    }
    given: dict[str, Any] = {name: column for name, column in columns.items() if column}
    ballots = (Ballot(**dict(zip(given, row, strict=True))) for row in zip(*given.values(), strict=True))
    hidden = array("f")
    if line.hidden:
        scales = line.hidden.scales
        hidden.extend(step * scales[place // GROUP] for place, step in enumerate(array("b", line.hidden.int8)))
    prompt_tokens = next(iter(line.prompt_tokens.values()), 0)
    signals = {name: value for name, value in line.signals.items() if value is not None}
    prefill = Prefill(signals, prompt_tokens, line.signal_tokens, hidden=hidden or ())
    known = prefill, line.prompt_tokens, line.right, line.failed, line.original
    return Recorded(line.id or number, line.question, line.gold or None, tuple(ballots), *known)
