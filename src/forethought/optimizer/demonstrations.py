"""Demonstrations from the training examples: the original's best calls (after Khattab et al., 2023), or the truth."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest

from forethought.optimizer.bench import Attempt, Bench
from forethought.optimizer.examples import Example
from forethought.optimizer.space import Space
from forethought.usercode import UserCodeError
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
        ran = [*zip(attempts, train, strict=False)]
        good = [(attempt, example) for attempt, example in ran if (attempt.measure.score or 0) >= HIGH * top > 0]
        good.sort(key=lambda pair: (-(pair[0].measure.score or 0), pair[0].measure.tokens))
        # Good results that say more than the truth, such as its working, teach more than it would.
        bare = sum(_same(attempt.output.text, example.truth or "") for attempt, example in good if attempt.output)
        teaches = 2 * bare > len(good) if good else len(attempts) == len(train)
        for name in names:
            truths = _truths(name, ran) if teaches else []
            truths = truths if truths and _takes_the_truth(bench, train) else []
            wanted[name] = space.wanted(name, truths=bool(truths))
            own = truths or _own_calls(name, [attempt for attempt, _ in good])
            found[name] = _usable(own, ran)[: wanted[name]]
    return found


def _usable(shown: Iterable[Demonstration], ran: Sequence[tuple[Attempt, Example]]) -> list[Demonstration]:
    """A prompt that several inputs share does not hold the input, which is then elsewhere, as in the system message."""
    asked = {(call["prompt"], repr(example.inputs)) for attempt, example in ran for call in attempt.calls}
    inputs = Counter(prompt for prompt, _ in asked)
    return [one for one in dict.fromkeys(shown) if inputs[one.prompt] == 1 and len(one.prompt + one.reply) <= LONGEST]


def _own_calls(name: str, attempts: Sequence[Attempt]) -> Iterable[Demonstration]:
    """Each trace's last call of the step, since earlier ones in a loop were not good enough."""
    for attempt in attempts:
        own = [call for call in attempt.calls if call["step"] == name and "follows" not in call]
        call = own[-1] if own else {}
        if (call.get("reply") or call.get("tool_calls")) and not call["truncated"]:
            yield Demonstration(prompt=call["prompt"], reply=call["reply"], tool_calls=call.get("tool_calls"))


def _truths(name: str, ran: Sequence[tuple[Attempt, Example]]) -> list[Demonstration]:
    """Where the step's reply is the whole result, the truth is what it should have been. Each truth comes in turn."""
    by_truth = defaultdict[str, list[Demonstration]](list)
    for attempt, example in ran:
        if example.truth and attempt.output and isinstance(attempt.output.output, str) and len(attempt.calls) == 1:
            call = attempt.calls[0]
            is_plain = call["step"] == name and not call.keys() & {"follows", "tool_calls"}
            if is_plain and _same(call.get("reply", ""), attempt.output.text):
                by_truth[example.truth].append(Demonstration(prompt=call["prompt"], reply=example.truth))
    return list(filter(None, chain.from_iterable(zip_longest(*by_truth.values()))))


def _takes_the_truth(bench: Bench, train: Sequence[Example]) -> bool:
    """Whether the truth has the form of a result. An evaluator may look for it in JSON, say."""
    try:
        return any(bench.marks([(example, example.truth) for example in train if example.truth][:1]))
    except UserCodeError:
        return False


def _same(one: str, other: str) -> bool:
    """But for letter case, spacing, underscores and a full stop."""
    first, second = (text.casefold().replace("_", " ").rstrip(". \n").split() for text in (one, other))
    return first == second
