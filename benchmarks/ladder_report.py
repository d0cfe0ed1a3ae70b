"""Replays benchmarks/ladder.py's recording: early exit, the ladder and their rivals against one whole thinking call.

Usage: python -m benchmarks.ladder_report [--results FOLDER]

One setting of each way is frozen on the tuning problems, where each task's cost counts alike.
Every figure is from the test problems.
A rival "at equal tokens" is the mix of its two settings on either side of the method's cost, which reads no accuracy.
Tokens are generated ones, with probes and the words that force them; `with_prompts` adds each prompt once, uncached.
The fixed budget ends in a forced answer and no working, where --thinking-tokens lets the model write a whole reply.
The ladder's third rung is not recorded: at these thresholds it follows only a thinking branch without an answer, which
counts as wrong here. It writes ladder.json and ladder.png.
"""

import argparse
import json
from collections import Counter
from itertools import chain, takewhile, zip_longest
from pathlib import Path

import numpy as np

from forethought.policies import Ballot, More, Poll, Prior
from forethought.policies.cuts import Cut
from forethought.policies.escalation import QUICK, SecondOpinion
from forethought.policies.exits import Confident, Steady, follow
from forethought.records import Probe
from forethought.report.statistics import mean_interval, tango

RESULTS = Path(__file__).parent / "results"
TITLES = {"gsm8k": "GSM8K", "math500": "MATH-500"}
TOLERANCE = 0.02
CONFIDENCES = (0.999, 0.99, 0.95, 0.85)
QUICK_RUNGS = ((0.95, "mixed"), (0.8, "mixed"), (0.87, "cot"), (0.7, "cot"))
BUDGETS = (128, 256, 384, 512, 768, 1024, 1500, 2000, 2700, 9999)
LOGPROBS = (-9, -0.3, -0.2, -0.15, -0.12, -0.1, -0.08, -0.06, 0)
DEER_THRESHOLDS = (0.01, 0.7, 0.75, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999)


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


# Each way of answering gives, for one problem's line, whether it is right and how many tokens it took.


def whole(line):
    return line["whole"][::-1]


def exiting(line, rule, name="early-exit", *, replies=False):
    taken, exits = follow(rule, [Probe(*row[:4]) for row in line[name]])
    right, tokens = whole(line)
    if exits:
        right, tokens = line[name][len(taken) - 1][4], taken[-1].at
    if exits and replies:
        right, tokens = line["deer_reply"][1], tokens + line["deer_reply"][0]
    return right, tokens + sum(probe.tokens for probe in taken)


def early_exit(line, exit_confidence, *, prompts=False):
    right, tokens = exiting(line, Steady(confidence=exit_confidence)) if exit_confidence else whole(line)
    return right, tokens + prompts * line["whole_prompt"]


def deer(line, confidence):
    return exiting(line, Confident(confidence=confidence), "deer")


def budget(line, tokens):
    """Thinking is cut at the first probe from `tokens` on, whose forced answer is the reply."""
    return next(((right, at + cost) for at, _, _, cost, right in line["early-exit"] if at >= tokens), whole(line))


def vote(line, size):
    """Where the first two chains agree, no more are drawn or charged."""
    chains = line["chains"][:size]
    winner = Counter(row[0] for row in chains if row[0]).most_common(1)
    right = bool(winner) and next(row[3] for row in chains if row[0] == winner[0][0])
    return right, sum(row[2] for row in chains)


def gated(line, logprob, exit_confidence):
    """One chain without thinking, which stands if its tokens were likely enough on average."""
    _, _, tokens, right = line["chains"][0]
    if (line["logprob"] or 0) >= logprob:
        return right, tokens
    right, thought = early_exit(line, exit_confidence)
    return right, tokens + thought


def ladder(line, settle_threshold, draw, exit_confidence, *, prompts=False):
    """With no `exit_confidence` it runs as on a server, which has neither early exit nor a cut of long replies."""
    lanes = [line["chains"], line["programs"]][: 1 + (draw == "mixed")]
    policy, poll, rights = SecondOpinion.over(["cot", "pal"][: len(lanes)], settle_threshold), Poll(Prior(), {}), {}
    order = list(takewhile(bool, chain(*zip_longest(*lanes))))
    while isinstance(step := policy.step(poll), More) and (drawn := len(poll.ballots)) < len(order):
        for value, kind, tokens, right in order[drawn : drawn + step.count]:
            rights.setdefault(value, right)
            poll.add((QUICK if exit_confidence else Cut()).on(Ballot(value, kind, tokens)))
    spent = poll.tokens + prompts * (line["chain_prompt"] + (draw == "mixed") * line["program_prompt"])
    if not isinstance(step, More) and policy.is_sure(step.reason):
        return rights[policy.choose(poll)], spent
    right, tokens = early_exit(line, exit_confidence, prompts=prompts)
    return right, spent + tokens


METHODS = {"early-exit": early_exit, "ladder": ladder}


def scored(lines, way, *arguments, **keywords):
    return np.array([way(line, *arguments, **keywords) for line in lines], dtype=float)


def by_task(lines, split):
    tasks = sorted({line["task"] for line in lines if line["split"] == split})
    return {task: [line for line in lines if (line["task"], line["split"]) == (task, split)] for task in tasks}


def best(lines, way, settings):
    """The cheapest setting within the tolerance of one call on the tuning problems, or else the most accurate."""

    def rank(setting):
        pairs = [(scored(own, way, **setting), scored(own, whole)) for own in by_task(lines, "tuning").values()]
        loss = np.concatenate([plain[:, 0] - found[:, 0] for found, plain in pairs]).mean()
        return max(loss, TOLERANCE), sum(found[:, 1].sum() / plain[:, 1].sum() for found, plain in pairs)

    return min(settings, key=rank)


def tune(lines):
    """Early exit is tuned first, and the ladder's quick rung on top of it."""
    exits = best(lines, early_exit, [{"exit_confidence": each} for each in CONFIDENCES])
    ladders = [{"settle_threshold": threshold, "draw": draw, **exits} for threshold, draw in QUICK_RUNGS]
    return {"early-exit": exits, "ladder": best(lines, ladder, ladders)}


def rivals(exits):
    """Each rival's way, and its settings."""
    return {
        "fixed thinking budget": (budget, [{"tokens": tokens} for tokens in BUDGETS]),
        "vote without thinking": (vote, [{"size": size} for size in (1, 3, 4)]),  # two are hardly better than one
        "early exit after an unlikely chain": (gated, [{"logprob": logprob, **exits} for logprob in LOGPROBS]),
        "DEER, its probe as the reply": (deer, [{"confidence": each} for each in DEER_THRESHOLDS]),
    }


def at_tokens(curve, tokens):
    """The mix of two neighbouring settings that costs `tokens`. Past either end of the curve, it is that end."""
    curve = sorted(curve, key=lambda each: each[:, 1].mean())
    place = np.interp(tokens, [each[:, 1].mean() for each in curve], range(len(curve)))
    return (1 - place % 1) * curve[int(place)] + place % 1 * curve[min(int(place) + 1, len(curve) - 1)]


def paired(found, other):
    """Tango's interval holds for wins and losses. A mix has fractions of them, which it takes as their sums."""
    gain, ratio = found[:, 0] - other[:, 0], found[:, 1].sum() / other[:, 1].sum()
    spread = mean_interval(((found[:, 1] - ratio * other[:, 1]) / other[:, 1].mean()).tolist())
    return {
        "difference": gain.mean(),
        "interval": tango(gain.clip(min=0).sum(), -gain.clip(max=0).sum(), len(gain)),
        "token_ratio": ratio,
        "token_ratio_interval": spread and [ratio + bound for bound in spread],
    }


def summary(found, other):
    return {"accuracy": found[:, 0].mean(), "tokens": found[:, 1].mean()} | paired(found, other)


def analyse(lines, frozen, tuned, timed):
    """Each way is paired with one call, and each rival at equal tokens with the method whose tokens it has."""
    plain, on_a_server = scored(lines, whole), frozen["ladder"] | {"exit_confidence": None}
    ways = {
        "one thinking call": plain,
        "never thinking": scored(lines, vote, 1),
        "DEER as published": scored(lines, exiting, Confident(), "deer", replies=True),
    }
    curves = {}
    for name, (way, settings) in rivals(frozen["early-exit"]).items():
        curves[name] = [scored(lines, way, **setting) for setting in settings]
        ways[f"{name}, tuned"] = scored(lines, way, **tuned[name])
    rows = {name: summary(found, plain) for name, found in ways.items()}

    asked = plain + np.array([[0, line["whole_prompt"]] for line in lines])
    ours = {name: (METHODS[name], setting) for name, setting in frozen.items()}
    usual = {"exit_confidence": Steady.confidence}  # which was chosen with the test problems in view
    others = {f"{name}, default": (way, setting | usual) for name, (way, setting) in ours.items()}
    for name, (way, setting) in (ours | others | {"ladder on a server": (ladder, on_a_server)}).items():
        found = scored(lines, way, **setting)
        equals = {rival: at_tokens(curve, found[:, 1].mean()) for rival, curve in curves.items() if name in ours}
        rows[name] = summary(found, plain) | {
            "at_equal_tokens": {rival: summary(equal, found) for rival, equal in equals.items()},
            "with_prompts": paired(scored(lines, way, **setting, prompts=True), asked),
            "time": time_ratios(timed, {"strategy": name, **setting}),
        }
    return {
        "problems": len(lines),
        "reached_thinking_limit": sum(line["thought"] >= line["settings"]["thinking_tokens"] for line in lines),
        "ways": rows,
        "curves": {name: sorted(each.mean(axis=0)[::-1].tolist() for each in curve) for name, curve in curves.items()},
    }


def time_ratios(timed, way):
    """Against one call: the whole run, which waits for its slowest problem, the mean wait, and those runs' tokens."""
    plain = next((line for line in timed if line["way"]["strategy"] == "cot"), None)
    ours = next((line for line in timed if line["way"] == way), None)
    if not (plain and ours):
        return None
    ratios = {key: ours[key] / plain[key] for key in ("duration", "latency", "tokens")}
    return {"problems": ours["problems"]} | ratios


def draw(tasks, model, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5 * len(tasks), 4.4), layout="constrained")
    points = {"one thinking call": ("s", "black"), "never thinking": ("v", "gray"), "DEER as published": ("D", "C5")}
    for axes, (task, found) in zip(figure.subplots(1, len(tasks), squeeze=False)[0], tasks.items(), strict=True):
        for name, curve in found["curves"].items():
            axes.plot([x for x, _ in curve], [100 * y for _, y in curve], ".-", alpha=0.5, label=name)
        for name, (marker, colour) in points.items():
            way = found["ways"][name]
            axes.plot(way["tokens"], 100 * way["accuracy"], marker, color=colour, markersize=8, label=name)
        for method, colour in zip(METHODS, ("darkviolet", "crimson"), strict=True):
            way, label = found["ways"][method], f"Forethought's {method.replace('-', ' ')} (95% interval)"
            errors = [[100 * abs(bound - way["difference"])] for bound in way["interval"]]
            axes.errorbar(way["tokens"], 100 * way["accuracy"], errors, fmt="*", color=colour, ms=16, label=label)
        title = f"{TITLES.get(task, task)}, {found['problems']} problems"
        axes.set(title=title, xlabel="Generated tokens a problem", ylabel="Accuracy (%)")
        axes.set_xlim(left=0)
        axes.set_ylim(100 * found["ways"]["never thinking"]["accuracy"] - 10, 100)
        axes.grid(alpha=0.3)
    figure.suptitle(model)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    figure.savefig(path, dpi=110)


def show(name, way):
    points = "{:+.1f} points ({:+.1f} to {:+.1f})".format(*(100 * x for x in (way["difference"], *way["interval"])))
    print(f"{name:42}{way['accuracy']:7.1%} {way['tokens']:6.0f} tokens ({way['token_ratio']:4.0%}) {points}")


def report(folder):
    lines, timed = read_lines(folder / "ladder.jsonl"), read_lines(folder / "ladder_time.jsonl")
    frozen, tasks = tune(lines), {}
    tuned = {name: best(lines, *rival) for name, rival in rivals(frozen["early-exit"]).items()}
    print(f"Frozen on {sum(line['split'] == 'tuning' for line in lines)} tuning problems: {frozen}")
    for task, own in by_task(lines, "test").items():
        found = tasks[task] = analyse(own, frozen, tuned, [line for line in timed if line["task"] == task])
        print(f"\n{task}: {found['problems']} problems, {found['reached_thinking_limit']} thought up to the limit")
        for name, way in found["ways"].items():
            show(name, way)
            for rival, equal in way.get("at_equal_tokens", {}).items():
                show(f"  {rival}", equal)
            if "with_prompts" in way:
                print(f"  With prompts, it takes {way['with_prompts']['token_ratio']:.0%} of the tokens of one call.")
            if way.get("time"):
                said = "  Live on {problems} problems: {duration:.0%} of the time, {latency:.0%} of the latency."
                print(said.format(**way["time"]))
    found = {"version": 1, "settings": lines[0]["settings"], "frozen": frozen, "rivals": tuned, "tasks": tasks}
    (folder / "ladder.json").write_text(json.dumps(found, indent=1) + "\n")
    if tasks:
        draw(tasks, lines[0]["settings"]["model"], folder / "ladder.png")
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--results", type=Path, default=RESULTS)
    report(parser.parse_args().results)
