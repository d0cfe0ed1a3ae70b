"""A policy of your own: `forethought replay POOL --policy examples/policy.py`."""


def policy(poll):
    """How many more branches to draw at once. 0 stops."""
    first, second = poll.top_two
    return max(3 - int(first - second), 0)
