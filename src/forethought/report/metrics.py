"""What a run achieved and what it cost, and how two runs differ. Every interval is a 95% one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from operator import attrgetter
from statistics import fmean
from typing import Any

from forethought.budget import Bill
from forethought.model import Usage
from forethought.report import statistics
from forethought.scorers.verifier import work_in_all
from forethought.store import Result, StoredRun
from forethought.strategies.tree.puzzles.crossword import shares_right

Summary = dict[str, Any]
Outcomes = Mapping[tuple[str, int], tuple[bool, int]]  # whether a problem was solved, and with how many tokens

BINS = 10  # of consensus
LEVELS = 5  # of measured difficulty
MOST_LABELS = 12  # more distinct difficulties than this are a scale rather than levels


@dataclass(frozen=True, slots=True)
class ProblemScore:
    """The figures of one result, without its texts."""

    key: tuple[str, int]  # ids repeat between files, so the problem itself is part of it
    correct: bool | None
    failed: bool
    timed_out: bool
    unanswered: bool
    cut_branches: int
    stop_reason: str | None
    rung: str | None
    branches: int
    allocated: int | None
    consensus: float
    probability: float | None
    withheld: bool
    labelled: float | None
    measured: float | None  # the share of its branches that are wrong
    at_k: Mapping[int, tuple[float, float]]  # pass@k and maj@k
    usage: Usage
    bill: Bill
    reused: int
    seconds: float
    verified: bool | None = None  # for a puzzle or a search
    grid: tuple[float, float] = (0.0, 0.0)  # the shares of a crossword's letters and words that are right
    verifier: Mapping[str, Any] | None = None  # its work


def score(result: Result) -> ProblemScore:
    answer = result.answer
    trace = answer.trace if answer else {}
    filled = answer.value if answer and trace.get("task") == "crossword" else None
    return ProblemScore(
        key=(result.id, hash((result.question, result.choices, result.gold))),
        correct=result.correct,
        failed=answer is None,
        timed_out=result.timed_out,
        unanswered=answer is not None and answer.value is None,
        cut_branches=sum(branch.finish == "length" for branch in answer.branches) if answer else 0,
        stop_reason=answer.stop_reason if answer else None,
        rung=answer.rung if answer else None,
        branches=answer.num_branches if answer else 0,
        allocated=answer.allocated if answer else None,
        consensus=answer.confidence if answer else 0.0,
        probability=answer.probability if answer else None,
        withheld=answer is not None and answer.withheld is not None,
        labelled=result.difficulty,
        measured=result.branch_correct.count(False) / len(result.branch_correct) if result.branch_correct else None,
        at_k=_problem_at_k(result),
        usage=result.usage,
        bill=result.bill,
        reused=result.reused,
        seconds=result.seconds,
        verified=trace.get("verified"),
        grid=shares_right(filled, result.gold) if filled and result.gold else (0.0, 0.0),
        verifier=trace.get("verifier"),
    )


def summarise(run: StoredRun, results: Iterable[Result]) -> Summary:
    """A run's metrics as plain data, with `None` for whatever is undefined. `results` is read once."""
    return summarise_scores(run, [score(result) for result in results])


def summarise_scores(run: StoredRun, scores: Sequence[ProblemScore]) -> Summary:
    solved = [s for s in scores if not s.failed]
    graded = [s for s in scores if s.correct is not None]
    answered = [s for s in graded if not (s.failed or s.unanswered)]
    correct = sum(bool(s.correct) for s in graded)
    generated = [s.usage.generated_tokens for s in scores]
    verifier = [s.verifier for s in scores if s.verifier]
    return {
        "total": len(scores),
        "graded": len(graded),
        "correct": correct,
        "ungraded": len(scores) - len(graded),
        "failed": len(scores) - len(solved),
        "timed_out": sum(s.timed_out for s in scores),
        "unanswered": sum(s.unanswered for s in scores),
        "cut_branches": sum(s.cut_branches for s in scores),
        "accuracy": correct / len(graded) if graded else None,
        "accuracy_interval": list(statistics.wilson(correct, len(graded))) if graded else None,
        **_at_k(graded),
        **_of_puzzles(run, scores, graded),
        "mean_consensus": _mean([s.consensus for s in solved]),
        "calibration": _calibration([s for s in graded if s.branches > 1], "consensus"),
        "probability": _calibration([s for s in answered if s.probability is not None], "probability"),
        "abstention": _abstention(scores, answered) if run.settings.get("error_rate") else None,
        "mean_branches": _mean([s.branches for s in solved]),
        "branch_counts": {str(n): times for n, times in sorted(Counter(s.branches for s in solved).items())},
        "stop_reasons": dict(Counter(s.stop_reason for s in solved).most_common()),
        "rungs": dict(Counter(s.rung for s in solved if s.rung).most_common()),
        "mean_tokens": _mean(generated),
        "mean_tokens_interval": _token_interval(generated),
        **_costs(run, scores),
        "verifier": work_in_all(verifier) if verifier else None,
        "reused_samples": sum(s.reused for s in scores),
        "duration": run.seconds,
        "latency": _latency([s.seconds for s in solved if not s.reused]),
        "peak_memory": run.peak_memory or None,
        "difficulty": {
            "labelled": _tracking([(s.labelled, s) for s in solved if s.labelled is not None]),
            "measured": _tracking([(s.measured, s) for s in solved if s.measured is not None], binned=True),
        },
    }


def compare(results_a: Iterable[Result], results_b: Iterable[Result]) -> Summary:
    """Run a minus run b, on the graded problems that both have."""
    return compare_outcomes(outcomes(map(score, results_a)), outcomes(map(score, results_b)))


def outcomes(scores: Iterable[ProblemScore]) -> Outcomes:
    return {s.key: (s.correct, s.usage.generated_tokens) for s in scores if s.correct is not None}


def compare_outcomes(a: Outcomes, b: Outcomes) -> Summary:
    pairs = [(a[key], b[key]) for key in a if key in b]
    wins = sum(first > second for (first, _), (second, _) in pairs)
    losses = sum(first < second for (first, _), (second, _) in pairs)
    extra = [first - second for (_, first), (_, second) in pairs]
    extra_interval = statistics.mean_interval(extra)
    tokens_b = sum(tokens for _, (_, tokens) in pairs)
    return {
        "problems": len(pairs),
        "accuracy_a": _mean([first for (first, _), _ in pairs]),
        "accuracy_b": _mean([second for _, (second, _) in pairs]),
        "only_a": wins,
        "only_b": losses,
        "difference": (wins - losses) / len(pairs) if pairs else None,
        "interval": list(statistics.tango(wins, losses, len(pairs))) if pairs else None,
        "p_value": statistics.mcnemar(wins, losses) if pairs else None,
        "token_difference": _mean(extra),
        "token_interval": list(extra_interval) if extra_interval else None,
        "token_ratio": 1 + sum(extra) / tokens_b if tokens_b else None,
    }


def _costs(run: StoredRun, scores: Sequence[ProblemScore]) -> Summary:
    """Money is at each model's own prices, and unknown if one that was used has none."""
    nothing = run.itemised(Usage(), Bill())
    own = sum((run.itemised(s.usage, s.bill) for s in scores), nothing)
    money = {"own": own.money, "spent": run.itemised(run.spent, run.bill).money}
    return {
        "usage": asdict(own.usage),
        "spent": asdict(run.spent),
        "money": None if set(money.values()) == {None} else money,
        "by_model": [
            {"model": model, "usage": asdict(usage), "money": prices.of(usage) if prices else None}
            for (model, prices), usage in own.items()
            if usage != Usage()
        ],
    }


def _of_puzzles(run: StoredRun, scores: Sequence[ProblemScore], graded: Sequence[ProblemScore]) -> Summary:
    checks = [s.verified for s in scores if s.verified is not None]
    grids = [s.grid for s in graded] if run.settings.get("task") == "crossword" else []
    return {
        "verified": sum(checks) if checks else None,
        "letter_accuracy": _mean([letters for letters, _ in grids]),
        "word_accuracy": _mean([words for _, words in grids]),
    }


def _problem_at_k(result: Result) -> dict[int, tuple[float, float]]:
    """Empty unless the branches are independent draws of one kind, in a number that was set beforehand."""
    answer, samples = result.answer, len(result.branch_correct)
    if not answer or not samples or answer.stop_reason not in ("fixed", "greedy"):
        return {}
    if len({branch.kind for branch in answer.branches}) > 1:
        return {}
    right = sum(result.branch_correct)
    return {
        k: (statistics.pass_at(k, right, samples), statistics.majority_at(k, result.groups, result.branch_correct))
        for k in sorted({samples, *(1 << power for power in range(samples.bit_length()))})
    }


def _at_k(graded: Sequence[ProblemScore]) -> Summary:
    """A failed problem scores 0 at every k, as it does in the accuracy."""
    solved = [s.at_k for s in graded if not s.failed]
    if not solved or not all(solved):
        return {"pass_at_k": None, "maj_at_k": None}
    sizes = [k for k in solved[0] if all(k in problem for problem in solved)]

    def estimate(k: int, which: int) -> Summary:
        # No score between 0 and 1 varies more than a coin with the same mean, so Wilson's interval is on the safe side.
        total = sum(problem[k][which] for problem in solved)
        return {"value": total / len(graded), "interval": list(statistics.wilson(total, len(graded)))}

    return {"pass_at_k": {str(k): estimate(k, 0) for k in sizes}, "maj_at_k": {str(k): estimate(k, 1) for k in sizes}}


def _abstention(scores: Sequence[ProblemScore], answered: Sequence[ProblemScore]) -> Summary:
    """Under an error rate: the share of problems that were answered, and the share of graded answers that are wrong."""
    wrong = sum(not s.correct for s in answered)
    return {
        "withheld": sum(s.withheld for s in scores),
        "coverage": _mean([not (s.failed or s.unanswered) for s in scores]),
        "error_rate": wrong / len(answered) if answered else None,
        "error_rate_interval": list(statistics.wilson(wrong, len(answered))) if answered else None,
    }


def _calibration(votes: Sequence[ProblemScore], figure: str) -> Summary | None:
    """How far the figure with this name is from the chance of being right."""
    said = attrgetter(figure)
    if not votes:
        return None
    grouped = defaultdict(list)
    for vote in votes:
        grouped[_bin(said(vote), BINS)].append(vote)
    bins: list[Summary] = []
    for _, members in sorted(grouped.items()):
        right = sum(bool(s.correct) for s in members)
        bins.append(
            {
                "problems": len(members),
                figure: fmean(map(said, members)),
                "accuracy": right / len(members),
                "interval": list(statistics.wilson(right, len(members))),
            }
        )
    return {
        "problems": len(votes),
        "ece": sum(b["problems"] * abs(b["accuracy"] - b[figure]) for b in bins) / len(votes),
        "brier": fmean((said(s) - bool(s.correct)) ** 2 for s in votes),
        "auroc": statistics.auroc([said(s) for s in votes], [bool(s.correct) for s in votes]),
        "bins": bins,
    }


def _tracking(rated: Sequence[tuple[float, ProblemScore]], *, binned: bool = False) -> Summary | None:
    """How the branches that were drawn, and those that the signals asked for, follow a difficulty."""
    if not rated:
        return None
    levels = [level for level, _ in rated]
    low, span = (0.0, 1.0) if binned else (min(levels), max(levels) - min(levels))
    binned = binned or len(set(levels)) > MOST_LABELS
    grouped = defaultdict(list)
    for level, s in rated:
        grouped[_bin((level - low) / span, LEVELS) if binned else level].append((level, s))
    return {
        "branches": _correlation([(level, s.branches) for level, s in rated]),
        "allocated": _correlation([(level, s.allocated) for level, s in rated if s.allocated is not None]),
        "levels": [
            {
                "difficulty": fmean(level for level, _ in members),
                "problems": len(members),
                "mean_branches": fmean(s.branches for _, s in members),
                "accuracy": _mean([s.correct for _, s in members if s.correct is not None]),
            }
            for _, members in sorted(grouped.items())
        ],
    }


def _correlation(pairs: Sequence[tuple[float, int]]) -> Summary | None:
    if (found := statistics.spearman([x for x, _ in pairs], [y for _, y in pairs])) is None:
        return None
    rho, interval = found
    return {"spearman": rho, "interval": list(interval) if interval else None}


def _latency(seconds: Sequence[float]) -> Summary | None:
    if not seconds:
        return None
    median, p95 = (statistics.quantile(seconds, share) for share in (0.5, 0.95))
    return {"problems": len(seconds), "mean": fmean(seconds), "median": median, "p95": p95}


def _token_interval(tokens: Sequence[int]) -> list[float] | None:
    interval = statistics.mean_interval(tokens)
    return [max(interval[0], 0.0), interval[1]] if interval else None


def _bin(share: float, bins: int) -> int:
    return min(int(share * bins + 1e-9), bins - 1)


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
