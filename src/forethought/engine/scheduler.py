"""Decides which tokens each step computes. Jobs join, fork and leave between any two steps."""

from array import array
from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from forethought.engine.cache import ROOT, PrefixTree
from forethought.engine.drafts import drafts_for
from forethought.engine.jobs import BranchJob, Job

# Slots that must be free for each running job before another is let in, so that it is not at once put out again.
HEADROOM = 32


@dataclass(eq=False, slots=True)
class Row:
    """One line of the batch: a token sequence, and every job whose tokens so far are exactly these."""

    tokens: list[int]
    jobs: list[Job]
    slots: "array[int]" = field(default_factory=lambda: array("i"))  # of the tokens that are in the cache
    states: dict[int, Any] = field(default_factory=dict)  # of each recurrent layer, after those tokens
    drafted: int = 0  # during a step, this many of its last tokens are only guesses, in lent slots

    @property
    def tip(self) -> int:
        return self.slots[-1] if self.slots else ROOT

    @property
    def pending(self) -> int:
        return len(self.tokens) - len(self.slots)


@dataclass(frozen=True, slots=True)
class RowSpan:
    """The positions of a row that this step computes."""

    row: Row
    positions: range


class Scheduler:
    def __init__(
        self,
        tree: PrefixTree,
        max_jobs: int,
        step_tokens: int,
        *,
        free_tokens: int = 0,
        recurrent: bool = False,
        long_from: int = 0,
    ) -> None:
        """A step of `free_tokens` takes hardly longer than a step of one, so drafts fill narrower steps up to that.

        `long_from` is the length from which the model rotates all of a sequence's keys in another way, if any.
        """
        self.tree = tree
        self.waiting: deque[Row] = deque()
        self.running: list[Row] = []  # oldest first
        self.free_tokens = free_tokens
        self._max_jobs = max_jobs
        self._step_tokens = step_tokens
        self._recurrent = recurrent
        self._long_from = long_from

    def add(self, prompt: Sequence[int], jobs: Sequence[Job]) -> None:
        self.waiting.append(row := Row(list(prompt), list(jobs)))
        self._follow(row)  # it holds what is cached of its prompt, which would otherwise be evicted while it waits

    def remove(self, jobs: Collection[Job]) -> None:
        for row in (*self.running, *self.waiting):
            row.jobs = [job for job in row.jobs if job not in jobs]
            if not row.jobs:
                self.tree.release(row.tip)
        self.running = [row for row in self.running if row.jobs]
        self.waiting = deque(row for row in self.waiting if row.jobs)

    def schedule(self) -> list[RowSpan]:
        """One token for each row that is decoding, as much of the prompts as fits beside them, and then drafts."""
        self._admit()
        while not self._make_room(len(self.running)) and len(self.running) > 1:
            self._put_back(self.running.pop())
        decoding = sum(row.pending == 1 for row in self.running)
        budget = max(self._step_tokens - decoding, self._step_tokens // 4)
        spans = [self._span(row, 1) for row in self.running if row.pending == 1]
        for row in self.running:
            if row.pending and budget:
                # This also follows slots that an earlier row fills in this very step: each layer writes, then reads.
                self._follow(row)
                if count := min(row.pending, budget, self.tree.room):
                    spans.append(self._span(row, count))
                    budget -= count
        # In this order the rows that share a prefix are neighbours.
        return sorted(self._with_drafts(spans), key=lambda span: span.row.slots.tobytes())

    def advance(self, gained: Mapping[Job, Sequence[int]]) -> None:
        """Add the tokens that each job gained. A row forks where its jobs differ, and ends with the last.

        All of a job's tokens but the last were drafted, and so are in the cache already.
        """
        running = []
        for row in self.running:
            if row.pending:
                running.append(row)
                continue
            known = len(row.tokens) - row.drafted
            self._settle(row, max(len(gained[job]) for job in row.jobs) - 1)
            tip = row.tip
            groups: dict[tuple[int, ...], list[Job]] = defaultdict(list)
            for job in row.jobs:
                if not job.done:
                    groups[tuple(gained[job])].append(job)
            rows = [row, *(Row(row.tokens[:], [], row.slots[:], row.states.copy()) for _ in range(len(groups) - 1))]
            for fork, (tokens, jobs) in zip(rows, groups.items(), strict=False):
                fork.tokens[known:], fork.jobs = tokens, jobs
                del fork.slots[len(fork.tokens) - 1 :]
                self.tree.hold(fork.tip)
                if len(fork.tokens) == self._long_from:
                    self._put_back(fork)  # its keys no longer serve
                else:
                    running.append(fork)
            self.tree.release(tip)
        self.running = running

    def _with_drafts(self, spans: list[RowSpan]) -> list[RowSpan]:
        spare = min(self.free_tokens - sum(len(span.positions) for span in spans), self.tree.room)
        if spare <= 0:
            return spans
        rows = {
            span.row: most for span in spans if not span.row.pending and (most := self._longest_draft(span.row)) > 0
        }
        for row, draft in zip(rows, drafts_for(self.tree, [row.tokens for row in rows], spare), strict=True):
            del draft[rows[row] :]
            row.tokens += draft
            row.slots.extend(self.tree.lend() for _ in draft)
            row.drafted = len(draft)
        return [RowSpan(span.row, range(span.positions.start, len(span.row.slots))) for span in spans]

    def _longest_draft(self, row: Row) -> int:
        """A draft stops short of its branches' limit, where the model's positions may end, and of `long_from`."""
        left = max(job.limit - len(job.tokens) if isinstance(job, BranchJob) else 0 for job in row.jobs)
        return (min(left, self._long_from - len(row.tokens)) if self._long_from else left) - 1

    def _settle(self, row: Row, right: int) -> None:
        """The first `right` tokens of the row's draft join the tree, and the rest give their slots back."""
        known = len(row.slots) - row.drafted
        lent, row.drafted = row.slots[known:], 0
        del row.slots[known:]
        for token, slot in zip(row.tokens[known:], lent[:right], strict=False):
            row.slots.append(self.tree.extend(row.tip, token, slot))
        for slot in lent[right:]:
            self.tree.take_back(slot)

    def _admit(self) -> None:
        jobs = sum(len(row.jobs) for row in self.running)
        while self.waiting and jobs < self._max_jobs:
            first = self.waiting[0]
            row = Row(first.tokens[:], first.jobs[: self._max_jobs - jobs])
            self._follow(row)
            jobs += len(row.jobs)
            if not self._make_room(sum(r.pending for r in (*self.running, row)) + HEADROOM * jobs) and self.running:
                self.tree.release(row.tip)
                return
            self.running.append(row)
            del first.jobs[: len(row.jobs)]
            if not first.jobs:
                self.tree.release(self.waiting.popleft().tip)

    def _make_room(self, slots: int) -> bool:
        """Whether so many slots are free, once waiting rows have let go of their prompts as far as is needed."""
        for row in reversed(self.waiting):
            if self.tree.room >= slots:
                break
            self.tree.release(row.tip)
            del row.slots[:]
        return self.tree.room >= slots

    def _put_back(self, row: Row) -> None:
        """The row waits, and then computes again whatever of it is not in the cache."""
        self.tree.release(row.tip)
        self.waiting.appendleft(Row(row.tokens, row.jobs))

    def _follow(self, row: Row) -> None:
        """Skip the tokens that are cached, up to the first whose logits are wanted."""
        if self._recurrent:
            return  # only a running row has a recurrent state, so no token can be skipped
        unread = row.jobs[0].unread
        for token in row.tokens[len(row.slots) : unread.start if unread else -1]:
            if not self.tree.has(row.tip, label := self._label(row, token)):
                break
            row.slots.append(self.tree.extend(row.tip, label))

    def _span(self, row: Row, count: int) -> RowSpan:
        positions = range(len(row.slots), len(row.slots) + count)
        for position in positions:
            row.slots.append(self.tree.extend(row.tip, self._label(row, row.tokens[position])))
        return RowSpan(row, positions)

    def _label(self, row: Row, token: int) -> int:
        """What the tree knows a token by. Long rows and short ones must not share slots."""
        return ~token if 0 < self._long_from <= len(row.tokens) else token
