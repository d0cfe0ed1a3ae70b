"""Demonstrations from the training examples: the original's best calls (after Khattab et al., 2023), or the truth."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest

from forethought.optimizer.bench import Attempt, Bench
from forethought.optimizer.examples import Example
from forethought.optimizer.space import Space
from forethought.workflows.definition import Workflow
from forethought.workflows.saved import Demonstration
from forethought.workflows.steps import takes_demonstrations

HIGH = 0.8  # of the best score, which a trace needs to give demonstrations
LONGEST = 20_000  # characters in a demonstration


def collect(bench: Bench, workflow: Workflow, train: Sequence[Example], space: Space) -> dict[str, list[Demonstration]]:
    """As many as each step could use, the best first. It stops at the batch of examples that gives enough."""
    names = [name for name, step in space.steps.items() if takes_demonstrations(step.original.settings)]
    attempts: list[Attempt] = []
    found: dict[str, list[Demonstration]] = {name: [] for name in names}
    wanted = {name: space.wanted(name) for name in names}
    while len(attempts) < len(train) and any(len(found[name]) < wanted[name] for name in names):
        attempts += bench.run(workflow, workflow.original, train[len(attempts) : len(attempts) + bench.concurrency])
        top = bench.evaluator.top or max(attempt.measure.score or 0 for attempt in attempts)
        ran = [(attempt, example.truth) for attempt, example in zip(attempts, train, strict=False)]
        good = [(attempt, truth) for attempt, truth in ran if (attempt.measure.score or 0) >= HIGH * top > 0]
        good.sort(key=lambda pair: (-(pair[0].measure.score or 0), pair[0].measure.tokens))
        # Good results that say more than the truth, such as its working, teach more than it would.
        bare = sum(_same(attempt.output.text, truth) for attempt, truth in good if attempt.output and truth)
        teaches = 2 * bare > len(good) if good else len(attempts) == len(train)
        for name in names:
            truths = _truths(name, ran) if teaches else []
            wanted[name] = space.wanted(name, truths=bool(truths))
            found[name] = (truths or _own_calls(name, [attempt for attempt, _ in good]))[: wanted[name]]
    return found


def _own_calls(name: str, attempts: Sequence[Attempt]) -> list[Demonstration]:
    """Each trace's last call of the step, since earlier ones in a loop were not good enough."""
    found = []
    for attempt in attempts:
        own = [call for call in attempt.calls if call["step"] == name and "follows" not in call]
        call = own[-1] if own else {}
        is_whole = (call.get("reply") or call.get("tool_calls")) and not call["truncated"]
        if is_whole and len(call["prompt"] + call["reply"]) <= LONGEST:
            found.append(Demonstration(prompt=call["prompt"], reply=call["reply"], tool_calls=call.get("tool_calls")))
    return list(dict.fromkeys(found))


def _truths(name: str, ran: Sequence[tuple[Attempt, str | None]]) -> list[Demonstration]:
    """Where the step's reply is the whole result, the truth is what it should have been. Each truth comes in turn."""
    by_truth = defaultdict[str, list[Demonstration]](list)
    for attempt, truth in ran:
        if truth and attempt.output and isinstance(attempt.output.output, str) and len(attempt.calls) == 1:
            call = attempt.calls[0]
            is_plain = call["step"] == name and not call.keys() & {"follows", "tool_calls"}
            is_result = _same(call.get("reply", ""), attempt.output.text)
            if is_plain and is_result and len(call["prompt"] + truth) <= LONGEST:
                by_truth[truth].append(Demonstration(prompt=call["prompt"], reply=truth))
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*by_truth.values())))))


def _same(one: str, other: str) -> bool:
    """But for letter case and punctuation."""
    return re.findall(r"[^\W_]+", one.casefold()) == re.findall(r"[^\W_]+", other.casefold())
