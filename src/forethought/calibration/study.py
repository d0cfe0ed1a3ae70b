"""One calibration, from joined problems to its tables."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from forethought.calibration import ablation
from forethought.calibration.examples import Examples, examples_of, identity
from forethought.calibration.fitting import BAND_SIZE, FEWEST, METHODS, Recipe, fit_examples, lacks, require
from forethought.calibration.join import Joined, refuse_unlike
from forethought.calibration.statistics import FEWEST as FEWEST_FOR_INTERVALS
from forethought.calibration.statistics import Data
from forethought.errors import InputError
from forethought.policies.allocation import heuristic_for
from forethought.policies.ballots import Allocator
from forethought.policies.features import LENGTH
from forethought.policies.fitted import Fitted
from forethought.settings import Settings

FORMAT_VERSION = 1
WORTH_SEEING = 0.05  # a difference in AUROC
FEW = 100  # problems


@dataclass(frozen=True)
class Design:
    method: str = "linear"  # the one to save, and whose trust in ballots is reported
    recipe: Recipe = field(default_factory=Recipe)
    branches: int | None = None  # use only so many of a problem's samples
    folds: int = 5
    others: Mapping[str, Allocator] = field(default_factory=dict)  # ready ones, to compare

    def __post_init__(self) -> None:
        if not 2 <= self.folds <= 100:
            raise InputError(f"folds cannot be {self.folds}: it should be from 2 to 100.")
        if self.branches is not None and self.branches < 1:
            raise InputError(f"branches cannot be {self.branches}: it should be at least 1.")


class Calibration:
    """Cross-validated over `joined` or, with `test`, fitted on all of `joined` and reported on that."""

    def __init__(self, joined: Joined, test: Joined | None, plan: Design, note: Callable[[str], None]) -> None:
        self._joined, self._test, self._plan = joined, test, plan
        self._training = examples_of(joined.problems, plan.branches, plan.recipe.seed)
        if len(self._training) < FEWEST:
            raise InputError(f"A calibration needs {FEWEST} problems or more, and has {len(self._training)}.")
        self.examples = examples = self._unseen(note)
        for part in (self._training, examples):
            require(part, plan.method, plan.recipe)
        if plan.branches and examples.most < plan.branches:
            raise InputError(f"No problem has {plan.branches} samples. Lower --branches to {examples.most}.")
        for text in self._warnings():
            note(text)

        methods = [m for m in METHODS if not any(lacks(part, m, plan.recipe) for part in (self._training, examples))]
        # A fold has two problems or more, since problems are ranked within their fold.
        self._folds = max(min(plan.folds, len(examples) // 2), 2)
        everything = [(self._training, np.ones(len(examples), dtype=bool))]
        self._splits = splits = everything if test else list(examples.splits(self._folds, plan.recipe.seed))
        self.predictions = ablation.held_out(examples, splits, methods, plan.recipe, plan.method)
        heuristic, one_fold = heuristic_for(Settings()), np.zeros(len(examples), dtype=np.int64)
        ready = {**({"heuristic": heuristic} if heuristic.can_read(examples.names) else {}), **plan.others}
        self.predictions |= {name: ablation.predict([each], one_fold, examples) for name, each in ready.items()}
        self._allocators = ablation.allocator_rows(examples, self.predictions)
        for text in self._doubts():
            note(text)

    def fit(self) -> Fitted:
        """The chosen method, on all the training problems."""
        return fit_examples(self._training, self._plan.method, self._plan.recipe).about(self._joined.subject)

    def to_dict(self) -> Data:
        examples, reported = self.examples, self._test or self._joined
        return {
            "format_version": FORMAT_VERSION,
            "model": self._joined.subject.model,
            "fitted_on": list(self._joined.names),
            "reported_on": list(reported.names),
            "runs": [*self._joined.runs, *(self._test.runs if self._test else ())],
            "folds": None if self._test else self._folds,
            "status": reported.status,
            "problems": len(examples) + len(examples.failures),
            "failed": len(examples.failures),
            "voted_problems": len(examples.voted) + len(examples.failures),
            "branches": examples.most,
            "success_rate": float(examples.with_failures(examples.rates).mean()),
            "method": self._plan.method,
            "signals": ablation.signal_rows(examples),
            "features": ablation.feature_rows(examples, self._splits, self._plan.recipe),
            "allocators": self._allocators,
            "fixed": ablation.fixed_rows(examples),
            "ballots": ablation.ballot_rows(examples, self.predictions[self._plan.method]),
            "results": list(self.rows()),
        }

    def rows(self) -> Iterator[Data]:
        """The join itself, with the chosen method's held-out prediction."""
        examples, predicted = self.examples, self.predictions[self._plan.method]
        needed, counts = examples.needed, predicted.counts(examples.most)
        for row, problem in enumerate(examples.problems):
            yield {
                "id": problem.id,
                "samples": int(examples.samples[row]),
                "success_rate": float(examples.rates[row]),
                "branches_needed": None if np.isnan(needed[row]) else int(needed[row]),
                "predicted_success": predicted.priors[row].success,
                "allocated_branches": int(counts[row]),
                "signals": dict(zip(examples.names, examples.features[row].tolist(), strict=True)),
            }
        for problem in examples.failures:
            unknown = dict.fromkeys(("branches_needed", "predicted_success", "allocated_branches"))
            yield {"id": problem.id, "samples": 0, "success_rate": 0.0, **unknown, "signals": {}}

    def _unseen(self, note: Callable[[str], None]) -> Examples:
        """The problems to report on: none that any allocator in the table was fitted on."""
        plan, reported = self._plan, self._test or self._joined
        seen: set[str] = set()
        if self._test:
            refuse_unlike(self._joined.names[0], self._joined.subject, self._test.names[0], self._test.subject)
            seen |= set(map(identity, self._training.problems))
        for name, other in plan.others.items():
            if isinstance(other, Fitted):
                other.check(name, reported.subject)
                seen |= other.seen
        problems = [problem for problem in reported.problems if identity(problem) not in seen]
        if (left_out := len(reported.problems) - len(problems)) and len(problems) < FEWEST:
            raise InputError(f"{left_out:,} of these problems were fitted on, which leaves too few. Report on others.")
        if left_out:
            note(f"{left_out:,} problems were fitted on, and are left out of the figures.")
        if not (self._test or left_out):
            return self._training
        examples = examples_of(problems, plan.branches, plan.recipe.seed)
        if self._test and (missing := set(self._training.names) - set(examples.names)):
            raise InputError(f"{reported.names[0]} lacks the signal {min(missing)}. Run `forethought signals` on it.")
        return examples

    def _doubts(self) -> Iterator[str]:
        """Why rows may look alike, or differ only by chance."""
        examples, count = self.examples, len(self.examples)
        gaps = [gap for row in self._allocators if (gap := row["auroc_over_length"]["interval"])]
        noise = max(((high - low) / 2 for low, high in gaps), default=math.inf)
        if not gaps and count < FEW:
            yield f"{count:,} problems are too few to tell the methods apart. Record several hundred."
        elif gaps and noise > WORTH_SEEING and (count < FEW or all(low <= 0 for low, _ in gaps)):
            needed = math.ceil(count * (noise / WORTH_SEEING) ** 2 / 100) * 100
            yield (
                f"{count:,} problems are too few to tell the methods apart: a difference in AUROC of up to {noise:.2f} "
                f"may be chance. About {needed:,} would show one of {WORTH_SEEING}."
            )
        flat = [name for name, predicted in self.predictions.items() if not np.ptp(predicted.counts(examples.most))]
        if len(flat) > 2:
            cause = (
                f"A budget is shared out among groups of {BAND_SIZE} training problems or more."
                if self._plan.recipe.mean_branches
                else "To spread the branches by difficulty, give --mean-branches."
            )
            yield f"{', '.join(flat)} each give every problem one count, so they score as a fixed vote does. {cause}"

    def _warnings(self) -> Iterator[str]:
        examples = self.examples
        if not examples.signals:
            yield "There are no prefill signals here, so every allocator reads the question's length at most."
        if partial := {name for problem in examples.problems for name in problem.prefill.signals} - {*examples.names}:
            yield f"Some problems lack these signals, so they are not used: {', '.join(sorted(partial))}."
        if not np.ptp(examples.columns([LENGTH])):
            yield "The questions are missing or all of one length, so the length control is only a constant."
        if (voted := len(examples.voted)) < len(examples):
            yield f"Votes are scored on the {voted:,} problems that have {examples.most} samples. See --branches."
        if voted < FEWEST_FOR_INTERVALS:
            yield f"A figure from fewer than {FEWEST_FOR_INTERVALS} problems has no interval, and shows little."
        if np.ptp(examples.rates) == 0:
            yield f"Every problem has the success rate {examples.rates[0]:.0%}, so there is nothing to predict."
