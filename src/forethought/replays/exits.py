"""Early exit on recorded samples that hold the answers which they would have given part of the way through."""

from collections.abc import Sequence

from forethought.policies.exits import ExitRule, follow
from forethought.records import Probe

PROBE_TOKENS = 16  # recordings do not say what a probe cost. This covers the words that force it and a short answer


def exited(rule: ExitRule, answer: str, tokens: int, interim: Sequence[str], spacing: int) -> tuple[str, int]:
    """A sample's answer and its tokens, probes included, under the rule. `interim` are `spacing` tokens apart."""
    places = zip(range(spacing, tokens, spacing), interim, strict=False)
    taken, exits = follow(rule, [Probe(at, value.strip() or None, None, PROBE_TOKENS) for at, value in places])
    if exits:
        answer, tokens = taken[-1].value or "", taken[-1].at
    return answer, tokens + PROBE_TOKENS * len(taken)
