"""A vote or a search in the terminal: as it forms, and when it is over."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from forethought.cli.output import console, note, plain
from forethought.cli.tables import verifier_work
from forethought.cli.tree import print_tree
from forethought.model import Chunk
from forethought.records import Answer, Branch
from forethought.report.reasons import STOPS
from forethought.sampler import Observer, SampleSpan, Span, StepSpan

BAR_WIDTH = 24
SHOWN_ANSWERS = 6
LINE = 200  # characters of a branch's answer


@dataclass(slots=True)
class _Row:
    number: int
    tail: str = ""
    tokens: int = 0
    result: Branch | None = None


class LiveVote(Observer):
    """Redraws a table on a terminal; elsewhere it prints a line as each branch ends."""

    live = True

    def __init__(self) -> None:
        self._rows: dict[tuple[StepSpan, int], _Row] = {}  # each step of a workflow numbers its own branches
        self._votes: Mapping[str, int] = {}
        self._search: str | None = None
        self._lock = threading.Lock()  # the table is drawn on another thread
        self._console = console(stderr=True)
        self._spinner = Spinner("dots")
        self._live = Live(console=self._console, get_renderable=self._render, transient=True, refresh_per_second=5)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def started(self, span: Span) -> None:
        if isinstance(span, SampleSpan) and span.branch is not None:
            with self._lock:
                self._rows[span.parent.parent, span.branch] = _Row(span.branch)

    def wrote(self, span: SampleSpan, chunk: Chunk) -> None:
        if span.branch is not None:
            row = self._rows[span.parent.parent, span.branch]
            row.tail = (row.tail * (not chunk.anew) + chunk.thinking + chunk.text)[-400:]
            row.tokens += chunk.tokens

    def voted(self, step: StepSpan, number: int, branch: Branch, votes: Mapping[str, int]) -> None:
        row = self._rows[step, number]
        row.result, row.tokens, self._votes = branch, branch.generated_tokens, votes
        if not self._console.is_terminal:
            note(f"Branch {number + 1}{f' of {step.name}' * bool(step.name)}: {_verdict(branch)}")

    def grew(self, step: StepSpan, states: int, depth: int, tokens: int) -> None:
        self._search = f"Depth {depth}: {states:,} steps proposed, {tokens:,} tokens"
        if not self._console.is_terminal:
            note(self._search)

    def _render(self) -> RenderableType:
        with self._lock:
            rows = list(self._rows.values())
        ended, tokens = sum(row.result is not None for row in rows), sum(row.tokens for row in rows)
        title = f"{ended} of {len(rows)} branches done, {tokens:,} tokens" if rows else "Reading the question"
        self._spinner.update(text=Text(self._search or title))
        table = Table.grid(padding=(0, 2))
        table.add_column(justify="right", style="dim")
        table.add_column(no_wrap=True)
        width = max(self._console.width - 12, 10)
        for row in rows[-max(self._console.height - SHOWN_ANSWERS - 4, 1) :]:
            line = Text(_verdict(row.result), "bold") if row.result else Text(_one_line(row.tail)[-width:], "dim")
            table.add_row(f"{row.number + 1:>4}", line)
        return Group(self._spinner, table, Text(), _bars(self._votes, len(rows)))


def print_answer(answer: Answer) -> None:
    out, tree = console(), answer.trace.get("tree")
    if tree:
        print_tree(tree)
    if answer.value is None or answer.reasoning.strip() != answer.value:
        out.print(plain(answer.reasoning).strip(), end="\n\n", soft_wrap=not out.is_terminal)
    if answer.distribution and answer.num_branches > 1:
        out.print(_bars(answer.distribution, answer.num_branches))
        out.print()
    usage, diversity = answer.usage, answer.diversity
    allocated = f" (the signals asked for {answer.allocated})" if answer.allocated else ""
    fields = answer.field_agreement if answer.num_branches > 1 else {}
    facts = {
        "Agreement": answer.agreement,
        "Fields": ", ".join(f"{_one_line(name)} {part:.0%}" for name, part in fields.items()),
        "Probability": "" if answer.probability is None else f"{answer.probability:.0%} that the answer is right",
        "Verifier": _verifier(answer),
        "Rung": "".join(
            f"{r['name']} ({r['model']})" for r in answer.trace.get("rungs", ()) if r["name"] == answer.rung
        ),
        "Branches": f"{answer.num_branches}{allocated}; {STOPS.get(answer.stop_reason, answer.stop_reason)}",
        "Diversity": "distinct answers {distinct_answers}, text distance {text_distance:.2f}".format(**diversity),
        "Signals": ", ".join(
            f"{name} {answer.signals[name]:.2f}"
            for name in ("entropy_seq", "kl_div_seq", "confidence_seq")
            if name in answer.signals
        )
        + " (approximate)" * answer.signals_approximate,
        "Tokens": f"{usage.prompt_tokens:,} prompt, {usage.generated_tokens:,} generated"
        + " (estimated)" * usage.estimated,
        "Cost": "" if (cost := answer.trace.get("cost")) is None else f"{cost:,.6f}",
    }
    if tree:
        counts = ", ".join(f"{count} {status}" for status, count in tree["counts"].items() if status != "open")
        search = f"{tree['search']}: {counts}; {STOPS[answer.stop_reason]}"
        facts = {"Search": search, "Verifier": facts["Verifier"], "Tokens": facts["Tokens"]}
    if "verified" in answer.trace:
        facts["Verified"] = "yes" if answer.trace["verified"] else "no"
    for name, fact in facts.items():
        if fact:
            out.print(Text.assemble((f"{name:<12}", "dim"), fact), soft_wrap=True)
    result = answer.value if answer.value is not None else f"none. {answer.no_answer_reason}"
    lead = "Answer\n" if "\n" in result else f"{'Answer':<12}"
    out.print(Text(lead + plain(result), "bold"), soft_wrap=True)


def _verifier(answer: Answer) -> str:
    if not (work := answer.trace.get("verifier")):
        return ""
    best = answer.winner and answer.winner.score
    return f"{work['name']}: {'' if best is None else f'{best:.2f} for the winner, '}{verifier_work(work)}"


def _bars(votes: Mapping[str, int], branches: int) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", max_width=50, no_wrap=True)
    for place, (value, count) in enumerate(islice(votes.items(), SHOWN_ANSWERS)):
        bar = Text("#" * max(round(BAR_WIDTH * count / branches), 1), "dim" if place else "green")
        table.add_row(Text(_one_line(value)), bar, str(count))
    if len(votes) > SHOWN_ANSWERS:
        table.add_row("", Text(f"and {len(votes) - SHOWN_ANSWERS} more", "dim"))
    return table


def _verdict(branch: Branch) -> str:
    verdict = f"abstains ({branch.abstained})" if branch.value is None else branch.value
    line = _one_line(verdict)
    return line[:LINE] + "..." * (len(line) > LINE) + ("" if branch.score is None else f" (score {branch.score:.2f})")


def _one_line(text: str) -> str:
    return " ".join(plain(text).split())
