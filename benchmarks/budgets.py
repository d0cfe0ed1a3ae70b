"""Replays that spend exactly the same tokens, each by mixing two settings at random."""

from forethought.replays.replay import Replayed


def tokens(found):
    return found["tokens"].mean()


def mix(cheap, dear, budget):
    share = (budget - tokens(cheap)) / (tokens(dear) - tokens(cheap))
    return Replayed((1 - share) * cheap.figures + share * dear.figures, {})


def at_budget(pairs, settings, budget):
    """The most accurate mixture of any of the pairs, or else the last setting that is under the budget."""
    mixes = [mix(a, b, budget) for a, b in pairs if tokens(a) <= budget < tokens(b)]
    under = [found for found in settings if tokens(found) <= budget]
    return max(mixes, key=lambda found: found["correct"].mean(), default=under[-1] if under else None)
