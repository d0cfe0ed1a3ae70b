"""Runs, comparisons and estimates as text for people."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.cells import cell_len

from forethought.cli.output import plain

Data = dict[str, Any]


def print_table(rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns, and nothing cut to fit: an id has to be whole to be copied."""
    table = [[" ".join(plain(cell).split("\n")) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        )


def share(value: float | None, interval: Sequence[float] | None = None) -> str:
    if value is None:
        return "-"
    return f"{value:.1%} ({interval[0]:.1%} to {interval[1]:.1%})" if interval else f"{value:.1%}"


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1f}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{2 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def difference(paired: Data | None) -> str:
    if not paired or paired["difference"] is None:
        return "-"
    value, *ends = (f"{100 * each:+z.1f}" for each in (paired["difference"], *(paired["interval"] or ())))
    return f"{value} points" + (f" ({ends[0]} to {ends[1]})" if ends else "")


def tokens(usage: Data, money: float | None) -> str:
    text = f"{usage['prompt_tokens']:,} prompt and {usage['generated_tokens']:,} generated tokens"
    if usage["cancelled_tokens"]:
        text += f" ({usage['cancelled_tokens']:,} of them cancelled)"
    return text if money is None else f"{text}, costing {money:,.4f}"


def verifier_work(work: Data) -> str:
    tokens = work["usage"]["prompt_tokens"] + work["usage"]["generated_tokens"]
    counts = {"scored": work["scored"], "failed": work["failed"], "tokens": tokens}
    return ", ".join([*(f"{count:,} {what}" for what, count in counts.items() if count), f"{work['seconds']:.1f} s"])


def print_run(overview: Data) -> None:
    print_table([*_scores(overview["run"], overview["metrics"]), *_costs(overview)])
    for text in overview["notes"]:
        print(text)


def _scores(run: Data, metrics: Data) -> Iterator[tuple[str, str]]:
    yield "Run", f"{run['id']} ({run['status']}): {run['strategy']} on {run['task']} with {run['model']}"
    if run["label"]:
        yield "Label", run["label"]
    yield "Problems", f"{run['done']:,}, {metrics['unanswered']:,} without an answer, {run['failed']:,} failed"
    if metrics["graded"]:
        counted = f"{metrics['correct']:,} of {metrics['graded']:,}"
        yield "Accuracy", f"{share(metrics['accuracy'], metrics['accuracy_interval'])}, {counted}; a 95% interval"
    for name in ("pass", "maj"):
        if len(at_k := metrics[f"{name}_at_k"] or {}) > 1:
            yield f"{name}@k", ", ".join(f"{k}: {share(found['value'])}" for k, found in at_k.items())
    if metrics["mean_branches"]:
        agreeing = f", of which {share(metrics['mean_consensus'])} agree" * (metrics["mean_branches"] > 1)
        yield "Branches", f"{number(metrics['mean_branches'])} a problem{agreeing}"
    if rungs := metrics["rungs"]:
        yield "Answered by", ", ".join(f"{rung} {share(count / run['done'])}" for rung, count in rungs.items())
    if (agreement := metrics["calibration"]) and agreement["auroc"] is not None:
        yield "Agreement", f"AUROC {agreement['auroc']:.3f} for telling right answers from wrong ones"
    if calibration := metrics["probability"]:
        yield "Probability", f"calibration error {calibration['ece']:.3f}, Brier score {calibration['brier']:.3f}"
    if abstention := metrics["abstention"]:
        wrong = share(abstention["error_rate"], abstention["error_rate_interval"])
        yield "Coverage", f"{share(abstention['coverage'])}, with {abstention['withheld']:,} withheld"
        yield "Error rate", f"{wrong} of the answers that were given"


def _costs(overview: Data) -> Iterator[tuple[str, str]]:
    metrics = overview["metrics"]
    money = metrics["money"] or {}
    yield "Own cost", tokens(metrics["usage"], money.get("own"))
    if added := overview.get("this_command"):
        yield "Newly spent", tokens(added["spent"], added["money"])
        yield "Samples", f"{added['new_samples']:,} new, {added['reused_samples']:,} reused from the store"
    else:
        yield "Newly spent", tokens(metrics["spent"], money.get("spent"))
    if work := metrics["verifier"]:
        yield "Verifier", f"{work['name']}: {verifier_work(work)}"
    latency = f", median {duration(metrics['latency']['median'])} a problem" if metrics["latency"] else ""
    memory = f", peak memory {metrics['peak_memory'] / 2**20:,.0f} MiB" if metrics["peak_memory"] else ""
    yield "Time", duration(metrics["duration"]) + latency + memory


def print_estimate(estimate: Data) -> None:
    costs = estimate["expected"], estimate["most"]
    labels = {"samples": "New samples", "prompt_tokens": "Prompt tokens", "generated_tokens": "Generated tokens"}
    print(f"Problems: {estimate['problems']:,}, of which {estimate['stored_problems']:,} are wholly in the store.")
    print_table(
        [
            ["", "Expected", "At most"],
            *([label, *(f"{cost[name]:,}" for cost in costs)] for name, label in labels.items()),
            ["Time", *(duration(cost["seconds"]) for cost in costs)],
            ["Money", *("no prices" if cost["money"] is None else f"{cost['money']:,.4f}" for cost in costs)],
        ]
    )
    for text in estimate["basis"]:
        print(plain(text))
