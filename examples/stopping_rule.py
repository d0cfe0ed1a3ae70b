"""A stopping rule of your own, on one plot with the built-in ones: `python examples/stopping_rule.py [TASK]`.

It also works wherever a policy does: `forethought eval gsm8k --policy examples/stopping_rule.py:lead:k=3`.
"""

import sys

import forethought


def lead(poll, k=2):
    """Stop when the leader is k votes ahead. Returns how many more branches to draw at once."""
    first, second = poll.top_two
    doubted = any("however" in ballot.text.lower() for ballot in poll.ballots)
    wanted = k + doubted + (len(poll.question) > 400)  # doubt and a long question each ask for one vote more
    left = poll.most - len(poll.ballots)
    if first - second > left:  # the votes that are left could not change the answer
        return 0
    return max(wanted - int(first - second), 0)


lead.dial = ("k", [1, 2, 3, 4])

if __name__ == "__main__":
    task = sys.argv[1] if len(sys.argv) > 1 else "gsm8k"
    # Sample once. All that follows is replayed from these samples, with no model.
    vote = forethought.evaluate(task, branches=8, limit=30, label="vote of 8")
    found = forethought.replay(vote.run_id, policy=[lead, "beta", "margin"], max_branches=8, plot="stopping_rule.pdf")

    for policy in found.policies:
        low, high = policy.versus_vote.interval
        print(
            f"{policy.name}: {policy.accuracy:.1%} right with {policy.mean_branches:.1f} branches, "
            f"{100 * low:+.1f} to {100 * high:+.1f} points against the vote"
        )
