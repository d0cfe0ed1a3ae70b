"""What a search's user should be told beside its figures."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from forethought.optimizer.frontier import scores, unscored
from forethought.optimizer.search import Search

_AGAIN = "Test is scored once, so to search further add --force; stored samples are reused."


def notes(search: Search, summary: Mapping[str, Any]) -> Iterator[str]:
    journal, count = search.journal, len(search.journal.trials)
    if summary["status"] == "capped":
        yield _capped(search)
    if journal.ended == "cap":
        yield f"The search ended after {count} trials, to leave room under the cap for the test. {_AGAIN}"
    if journal.ended == "trials" and count < search.trials:
        yield f"This search ended after {count} trials. {_AGAIN}"
    if count and not summary["frontier"]:
        yield f"No version reached a quality of {search.floor} on validation."
    if bare := [
        name for name, found in (journal.demonstrations or {}).items() if search.space.wanted(name) and not found
    ]:
        yield (
            f"There are no demonstrations for: {', '.join(bare)}. "
            "One needs a training trace that scored well, with a reply that ended within max_tokens."
        )
    if count and set(scores(journal.trials[0].measures)) == {search.bench.evaluator.top}:
        yield (
            "The original has the top score on every validation example, so no version can look better. "
            "Check that the evaluator marks a wrong answer down, or use harder examples."
        )
    if count and not any(score for trial in journal.trials for score in scores(trial.measures)):
        yield (
            "Every version scores 0 on every validation example, so quality played no part in the choice. "
            "Check that the function returns its answer as text, or give an --evaluator that can read its result."
        )
    if search.bench.evaluator.judge and not search.bench.evaluator.reference:
        yield "The judge has no references, so it could not be tested. Read some outputs before you trust its marks."
    if journal.reflections and not journal.instructions:
        yield "No instruction was rewritten: no rewrite did better on the training examples, or none of those failed."
    if repeated := search.splits.repeated:
        yield f"Examples left out of train or validation, since a later split has them too: {repeated}."
    measures = [
        measure for some in (*(t.measures for t in journal.trials), *journal.tests.values()) for measure in some
    ]
    if missed := unscored(measures):
        yield f"The evaluator gave no score to {missed} of {len(measures)} outputs. They count as 0."
    if errors := [measure.error for measure in measures if measure.error]:
        yield f"The workflow failed in {len(errors)} of {len(measures)} runs, which score 0. The first: {errors[0]}"
    if search.bench.unit == "tokens" and len({settings.model for settings in search.space.models}) > 1:
        yield "No model has prices, and some have no known size, so cost is in tokens, whichever model spends them."


def _capped(search: Search) -> str:
    if search.journal.demonstrations is None or search.journal.ended:
        return (
            "The cap is reached before test is scored. A call starts only if the cap has room for all its max_tokens. "
            "The same command continues, with the cap afresh."
        )
    kept = zip(
        search.for_the_test(), search.bench.meter.caps, ("{:,.0f} tokens", "{:.3g} in money", "{:,.0f} s"), strict=True
    )
    needs = " and ".join(form.format(amount) for amount, cap, form in kept if cap < math.inf)
    return f"The cap leaves no room to search, since about {needs} must be kept for the test. Raise it to continue."
