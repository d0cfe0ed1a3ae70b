"""The search: bootstrap on train, choose on validation, and then score the frontier on test, once."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from forethought.errors import BudgetSpent, InputError
from forethought.optimizer.bench import Bench, ScoredExample
from forethought.optimizer.demonstrations import collect
from forethought.optimizer.examples import Example, Splits
from forethought.optimizer.frontier import frontier, is_weak, scores, unscored
from forethought.optimizer.journal import Journal, Trial
from forethought.optimizer.judge import corruptions
from forethought.optimizer.meter import NO_CAP, Amount
from forethought.optimizer.proposals import opening, propose
from forethought.optimizer.reflection import Reflector, parent_among
from forethought.optimizer.space import Genome, Space
from forethought.report.statistics import auroc
from forethought.workflows.definition import Workflow

FIRST_RUNG = 8  # examples that every candidate gets. Each later rung doubles them.
MARGIN = 1.15  # on what the test is expected to take
JUDGE_EXAMPLES, JUDGE_AUROC = 12, 0.75  # a judge is tested on this many references, and must reach this


@dataclass
class Search:
    workflow: Workflow
    space: Space
    splits: Splits
    bench: Bench
    journal: Journal
    trials: int
    floor: float | None = None
    seed: int = 0
    reflector: Reflector | None = None
    saved: Callable[[], None] = lambda: None  # called whenever the journal has grown
    doing: Callable[[str], None] = lambda _: None

    def explore(self) -> None:
        """Add trials until the search ends. Raises `BudgetSpent` if a cap stops it before it has anything to test."""
        journal = self.journal
        if not journal.trials:
            journal.judge_test = self._test_judge()
            if (original := self._try({}, Amount())).status == "failed":
                raise InputError(_why_failed(original.measures, self.bench.evaluator.name))
            journal.trials.append(original)
            journal.evaluator_steps = [name for name in self.bench.evaluator_steps if name in self.workflow.steps]
            self.saved()
        self.space.leave_out(journal.evaluator_steps)
        self.space.offer(journal.instructions)
        if journal.demonstrations is None:
            self.doing("Collecting demonstrations from the training examples")
            journal.demonstrations = collect(self.bench, self.workflow, self.splits.train, self.space)
            self.saved()
        self.space.show(journal.demonstrations)
        while not journal.ended:
            self._advance()

    def test(self, controls: Mapping[str, Workflow]) -> None:
        """Score the original, the frontier and the controls on test, unless the journal has that already."""
        chosen = [self.journal.trials[0], *frontier(self.journal.trials, self.floor)]
        versions = {str(trial.number): (self.workflow, self.space.setups(trial.genome)) for trial in chosen}
        versions |= {name: (control, control.original) for name, control in controls.items()}
        for place, (name, (workflow, setups)) in enumerate(versions.items(), 1):
            if name not in self.journal.tests:
                self.doing(f"Scoring {place} of {len(versions)} on the {len(self.splits.test):,} test examples")
                self.journal.tests[name] = [a.measure for a in self.bench.run(workflow, setups, self.splits.test)]
                self.saved()

    def _test_judge(self) -> dict[str, float]:
        """Refuses a judge that does not mark references above corrupted ones. Gives its AUROC for each corruption."""
        judge, field = self.bench.evaluator.judge, self.bench.evaluator.reference
        if not (judge and field):
            return {}
        self.doing("Testing the judge on references and on corrupted references")
        examples = [*self.splits.train, *self.splits.validation]
        texts = [str(example.fields[field]) for example in examples]
        wrong: dict[str, list[tuple[Example, str]]] = {}
        for place, example in enumerate(examples[:JUDGE_EXAMPLES]):
            for sort, text in corruptions(texts[place], texts[place:] + texts[:place], bool(judge.rubric)):
                wrong.setdefault(sort, []).append((example, text))
        right = self.bench.marks([*zip(examples[:JUDGE_EXAMPLES], texts, strict=False)])
        if 2 * right.count(None) > len(right):
            raise InputError(
                f"The {judge.name} gave no readable score for {right.count(None)} of {len(right)} references. "
                "Choose a stronger model with --judge, or another evaluator."
            )
        found = {}
        for sort, outputs in wrong.items():
            marks = [mark or 0.0 for mark in (*right, *self.bench.marks(outputs))]
            found[sort] = auroc(marks, [place < len(right) for place in range(len(marks))]) or 0.0
        # A rubric may rightly be blind to one sort of corruption, but not to all.
        sort = (max if judge.rubric else min)(found, key=found.__getitem__, default="")
        if sort and found[sort] < JUDGE_AUROC:
            raise InputError(
                f"The {judge.name} cannot tell references from {sort}: its AUROC is {found[sort]:.2f}, where 0.5 is "
                f"chance and {JUDGE_AUROC} is needed. Choose a stronger model with --judge, or another evaluator."
            )
        return found

    def _advance(self) -> None:
        journal = self.journal
        try:
            if len(journal.trials) >= self.trials:
                journal.ended = "trials"
            elif self.reflector and journal.reflections < len(journal.trials) // 2 + len(self.space.steps):
                self._reflect(self.reflector)
            elif (first := opening(self.space, journal.trials)) and self._fits(first):
                journal.trials.append(self._try(first, self.for_the_test(), trusted=True))
            elif (genome := propose(self.space, journal.trials, self.floor, self.seed, self._fits)) is None:
                journal.ended = "space"
            else:
                journal.trials.append(self._try(genome, self.for_the_test()))
        except BudgetSpent:
            if len(journal.trials) == 1 or not self.bench.meter.spent.tokens:
                raise  # ending now would only close the search to a larger cap
            journal.ended = "cap"
        self.saved()

    def _reflect(self, reflector: Reflector) -> None:
        """Rewrite the next step in turn, from training examples alone, and try the rewrite if it did better there."""
        journal, held = self.journal, self.for_the_test()
        draw, count = random.Random(f"{self.seed}.reflection.{journal.reflections}"), journal.reflections
        parent, train = parent_among(journal.trials, draw), draw.sample(self.splits.train, len(self.splits.train))
        setups, step = (
            self.space.setups(parent.genome),
            [*self.space.steps.values()][-1 - count % len(self.space.steps)],
        )
        if not setups[step.name].skip and step.says_wording(setups[step.name].settings):
            self.doing(f"Reflecting on the failures of step {step.name}")
            top = self.bench.evaluator.top or max(1, *(max(scores(trial.measures)) for trial in journal.trials))
            known = journal.instructions.get(step.name, [])
            if (wording := reflector.rewrite(step.name, setups, train, top, count, held)) and wording not in known:
                self.space.offer({step.name: [*known, wording]})
                genome = {**parent.genome, f"{step.name}.instruction": len(known) + 1}
                try:
                    journal.trials.append(self._try(genome, held, trusted=True))
                    journal.instructions[step.name] = [*known, wording]
                finally:
                    self.space.offer({step.name: journal.instructions.get(step.name, [])})
        journal.reflections += 1

    def _fits(self, genome: Genome) -> bool:
        """False for a wider vote than the best version's, if with all its branches it could use up a cap."""
        if self.bench.meter.caps == NO_CAP:
            return True
        best = frontier(self.journal.trials)[0]
        times = self.space.branches(genome) / self.space.branches(best.genome)
        need = self._need(best.measures, times * (len(self.splits.validation) + len(self.splits.test)))
        left = self.bench.meter.left(self.for_the_test())
        return times <= 1 or all(amount <= room for amount, room in zip(need, left, strict=True))

    def _try(self, genome: Genome, held: Amount, trusted: bool = False) -> Trial:
        trials, examples, setups = self.journal.trials, self.splits.validation, self.space.setups(genome)
        trial = Trial(number=len(trials), genome=dict(genome), status="complete", measures=[])
        while trial.status == "complete" and (done := len(trial.measures)) < len(examples):
            self.doing(f"Trial {trial.number} (the last is {self.trials - 1}): {done} of {len(examples)} examples done")
            rung = examples[done : max(2 * done, FIRST_RUNG)]
            trial.measures += [attempt.measure for attempt in self.bench.run(self.workflow, setups, rung, held)]
            if 2 * unscored(trial.measures) > len(trial.measures) or all(m.error for m in trial.measures):
                trial.status = "failed"
            elif trials and len(trial.measures) < len(examples) and is_weak(trial, trials, self.floor, trusted):
                trial.status = "dropped"
        return trial

    def for_the_test(self) -> Amount:
        """What testing would take: the original, the frontier, and one more like the dearest, which may yet join."""
        meter, trials = self.bench.meter, self.journal.trials
        if meter.caps == NO_CAP:
            return Amount()
        tested = {trial.number: trial.measures for trial in [trials[0], *frontier(trials, self.floor)]}.values()
        count = MARGIN * len(self.splits.test)
        each = [self._need(measures, count) for measures in tested]
        return Amount(*(sum(amounts) + max(amounts) for amounts in zip(*each, strict=True)))

    def _need(self, measures: Sequence[ScoredExample], count: float) -> Amount:
        """What this many more examples like these would take."""
        at_once = min(self.bench.concurrency, len(self.splits.test))
        each = [(m.tokens + m.judge_tokens, m.money, m.latency / at_once) for m in measures]
        return Amount(*(count * fmean(column) for column in zip(*each, strict=True)))


def _why_failed(measures: Sequence[ScoredExample], evaluator: str) -> str:
    if all(measure.error for measure in measures):
        return f"The workflow fails on every example. {measures[0].error}"
    share = f"{unscored(measures)} of {len(measures)}"
    return f"The evaluator ({evaluator}) gave no readable score for {share} outputs. Use another."
