"""One sample, the vote and adaptive on recorded tool calls (BFCL) and short answers (TriviaQA), with no model.

Usage: python benchmarks/structured_replay.py DATA/recorded/structured

For TriviaQA, the policy is chosen on the even rows and reported on the odd ones. It prints the tables of
docs/results/applications.md.
"""

import argparse
import gzip
import json
from itertools import groupby
from pathlib import Path
from statistics import fmean

from forethought.answers.structured import ToolCalls
from forethought.model import ToolCall
from forethought.policies import Ballot, Fixed, More, Poll
from forethought.policies.margin import Margin
from forethought.policies.stopping import THRESHOLDS, Beta
from forethought.replays.pools import Recorded, read_pool
from forethought.replays.replay import prepare
from forethought.report.statistics import mean_interval, wilson
from forethought.tasks import AnswerSpec

SHUFFLES = 40


def on_surest(sureness, right, share=0.8):
    """The accuracy on the surest share. Items that are equally sure are kept in equal part."""
    room, total = share * len(right), 0.0
    for _, tied in groupby(sorted(zip(sureness, right, strict=True), reverse=True), lambda pair: pair[0]):
        verdicts = [verdict for _, verdict in tied]
        total, room = total + min(room, len(verdicts)) * fmean(verdicts), max(room - len(verdicts), 0)
    return total / (share * len(right))


def episode(policy, case, order):
    """Right or not, the share that agree, samples and tokens."""
    poll = Poll(case.prior, {})
    while isinstance(step := policy.step(poll), More):
        for place in order[len(poll.ballots) :][: step.count]:
            ballot = step.cut.on(case.ballots[place]) if step.cut else case.ballots[place]
            poll.add(ballot, policy.weigh(ballot))
    winner, drawn = policy.choose(poll), len(poll.ballots)
    return case.problem.is_right(winner), poll.votes.get(winner, 0) / drawn, drawn, poll.tokens


def played(policy, cases):
    episodes = [[episode(policy, case, order) for order in case.orders.tolist()] for case in cases]
    right, agreement, samples, tokens = zip(*(each for own in episodes for each in own), strict=True)
    return {
        "right": [fmean(each[0] for each in own) for own in episodes],
        "surest": on_surest(agreement, right),
        "samples": fmean(samples),
        "tokens": fmean(tokens),
    }


def show(title, cases, vote, others):
    print(f"\n| {title}, {len(cases)} | Accuracy | Against the vote | Samples | Tokens | On the surest 80% |")
    print("|---|---|---|---|---|---|")
    policies = {"One sample": Fixed(most=1), f"Vote of {vote}": Fixed(most=vote), **others}
    found = {name: played(policy, cases) for name, policy in policies.items()}
    full = found[f"Vote of {vote}"]
    for name, own in found.items():
        gains = [100 * (a - b) for a, b in zip(own["right"], full["right"], strict=True)]
        accuracy = "{:.1%} ({:.0%} to {:.0%})".format(fmean(own["right"]), *mean_interval(own["right"]))
        versus = "" if own is full else "{:+.1f} ({:+.1f} to {:+.1f})".format(fmean(gains), *mean_interval(gains))
        tokens = f"{own['tokens']:.0f}" if own["tokens"] else "not recorded"
        print(f"| {name} | {accuracy} | {versus} | {own['samples']:.1f} | {tokens} | {own['surest']:.1%} |")


def tool_calls(path):
    """Our rules group the calls, and BFCL's own verdicts grade them."""
    kind, problems = ToolCalls(()), []
    for row in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
        listed = [[ToolCall(call["name"], call["arguments"]) for call in calls or ()] for calls in row["calls"]]
        votes = [kind.read_sample("a reply", calls).value for calls in listed]
        right = tuple(vote for vote in dict.fromkeys(votes) if vote and row["correct"][votes.index(vote)])
        ballots = tuple(Ballot(vote, "plain", tokens or 0) for vote, tokens in zip(votes, row["tokens"], strict=True))
        problems.append(Recorded(row["id"], "", "", ballots, right=right))
    cases = prepare(problems, ["plain"], shuffles=SHUFFLES)
    show("BFCL", cases, 5, {"`adaptive`": Margin(most=5)})
    right = played(Fixed(most=5), cases)["right"]
    for name, unanimous in (("unanimous", True), ("split", False)):
        own = [r for r, p in zip(right, problems, strict=True) if (len({b.value for b in p.ballots}) == 1) == unanimous]
        print("{}: {}, {:.1%} right ({:.0%} to {:.0%})".format(name, len(own), fmean(own), *wilson(sum(own), len(own))))


def short_answers(path):
    cases = prepare(read_pool(path, spec=AnswerSpec(kind="text")).problems, shuffles=SHUFFLES)
    tuning, test, tuned = cases[::2], cases[1::2], {}
    for name, family in (("`adaptive`", Margin), ("Beta", Beta)):
        # The most accurate setting that takes at most a third of the samples.
        tried = [family(most=most, threshold=threshold) for most in (10, 14, 20) for threshold in THRESHOLDS]
        found = [(played(policy, tuning), policy) for policy in tried]
        _, best = max((pair for pair in found if pair[0]["samples"] <= 20 / 3), key=lambda pair: sum(pair[0]["right"]))
        tuned[f"{name}, tuned: threshold {best.threshold}, at most {best.most}"] = best
    show("TriviaQA", test, 20, {"Vote of 7": Fixed(most=7), "`adaptive`, at most 20": Margin(most=20), **tuned})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    tool_calls(folder / "bfcl__gpt-oss-120b.jsonl.gz")
    short_answers(folder / "triviaqa__uq-nlg.jsonl.gz")
