"""How long the report of two large runs, and a server's pages over as many traces, take to open and use. Prints JSON.

    python benchmarks/report_open.py [--problems 10000] [--branches 16] [--repeats 5]

One run has that many branches and the other one. The branches are made up: a few hundred characters each, as a
numbered list with random words, bold words and four random formulas. The traces are those of the larger run.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from forethought.budget import Account
from forethought.model import Message, Prompt, Sample, Sampling, Usage
from forethought.records import Answer, Branch
from forethought.report.page import write_report
from forethought.runtime import Runtime
from forethought.sampler import RoundSpan, SampleSpan, StepSpan
from forethought.server import Limits, Offers, Server, Service, bind, offered
from forethought.server.calls import call_of
from forethought.server.traces import Filter, Trace
from forethought.settings import Settings
from forethought.store import Result, RunSpec, Store

TERMS = ("{n}", "{n}{x}", "{x}^{d}", r"\frac{{{n}}}{{{x}}}", r"\sqrt{{{n}}}", "({x} + {n})", "{x}_{d}", r"{n}\pi")
OPERATORS = (" + ", " - ", r" \times ", r" \cdot ")


def formula(chance):
    terms = [
        term.format(n=chance.randrange(2000), x=chance.choice("abnxy"), d=chance.randrange(2, 9))
        for term in chance.choices(TERMS, k=chance.randint(1, 3))
    ]
    return f"{chance.choice(OPERATORS).join(terms)} = {chance.randrange(10_000)}"


def problem(branches, chance, vocabulary):
    def words(count):
        return " ".join(chance.choices(vocabulary, k=count))

    def branch(value):
        steps = "\n".join(f"{n}. **{words(2)}** {words(9)} ${formula(chance)}$." for n in range(1, 5))
        return Branch(f"{steps}\n\nSo the answer is \\boxed{{{value}}}.", value, generated_tokens=len(steps) // 3)

    gold, ease = str(chance.randrange(1000)), chance.random()
    values = tuple(gold if chance.random() < ease else str(chance.randrange(5)) for _ in range(branches))
    return f"{words(35)} ${formula(chance)}$?", gold, tuple(map(branch, values))


def result_of(position, question, gold, drawn):
    values = tuple(branch.value for branch in drawn)
    votes = dict(Counter(values).most_common())
    usage, winner = Usage(80, sum(b.generated_tokens for b in drawn)), next(iter(votes))
    return Result(
        position=position,
        id=f"problem-{position}",
        question=question,
        gold=gold,
        answer=Answer(winner, drawn[values.index(winner)].text, votes, "fixed", drawn, usage, votes=values),
        correct=winner == gold,
        branch_correct=tuple(value == gold for value in values),
        usage=usage,
        spent=usage,
    )


def fill(store, traces, problems, branches):
    """The runs, and the mean length of a branch."""
    chance = random.Random(0)
    vocabulary = ["".join(chance.choices("etaoinshrdlucmfw", k=chance.randint(2, 8))) for _ in range(3000)]
    spec = partial(RunSpec, task="made-up", model="none", planned=problems, task_size=problems)
    runs, characters = [store.open_run(name, spec(strategy=name)) for name in (f"vote-{branches}", "cot")], 0
    for position in range(problems):
        asked, gold, drawn = problem(branches, chance, vocabulary)
        characters += sum(len(branch.text) for branch in drawn)
        results = [result_of(position, asked, gold, some) for some in (drawn, drawn[:1])]
        for run, result in zip(runs, results, strict=True):
            store.put_result(run.id, result, [])
        traces.add(trace_of(results[0]), results[0])
    return runs, characters / problems / branches


def trace_of(result):
    step, answer = StepSpan(None, Account("none")), result.answer
    call = RoundSpan(step, Prompt((Message("user", result.question),)), Sampling(1000), usage=result.usage)
    samples = [Sample(branch.text, "stop", 80, branch.generated_tokens) for branch in answer.branches]
    calls = [call_of(call, [SampleSpan(call, index, sample=sample) for index, sample in enumerate(samples)])]
    return Trace(strategy="vote", question=result.question, confidence=answer.confidence, calls=calls)


def browser_cpu():
    """Seconds over all of the browser's processes. It says more than the clock does on a busy machine."""
    return sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children(recursive=True))


def visit(browser, path, url, problems):
    """Seconds until each step's result is on the page."""
    page, last = browser.new_page(), f"problem-{problems - 1}"
    steps = {  # what is done, and what it brings
        "open": (lambda: page.goto(path.as_uri(), wait_until="commit"), ".problem math"),
        "rest_of_file": (page.wait_for_load_state, ".problem"),
        "search": (lambda: page.fill("#search", last), f".id:text-is('{last}')"),
        "unfold": (lambda: page.click(".problem > summary"), ".branch math"),
        "compare": (lambda: page.click(".differences tbody:visible th a"), "#count:has-text('A is')"),
        "list_traces": (lambda: page.goto(f"{url}/traces"), "td a"),
        "filter_traces": (lambda: page.goto(f"{url}/traces?max_confidence=0.5&min_tokens=100"), "#count"),
        "open_trace": (lambda: page.click("td a"), ".total"),
    }
    seconds = {}
    for name, (step, result) in steps.items():
        cpu, start = browser_cpu(), time.perf_counter()
        step()
        page.locator(result).first.wait_for()
        seconds[name] = time.perf_counter() - start
        seconds[f"{name}_cpu"] = browser_cpu() - cpu
    page.close()
    return seconds


@contextmanager
def serving(store):
    """A server that keeps its traces on disk. No model is asked, so it is given its own address as the model's."""
    with bind("127.0.0.1", 0, None) as listener:
        url, limits = f"http://127.0.0.1:{listener.getsockname()[1]}", Limits(traces=2**30)
        settings = Settings(model="none", base_url=f"{url}/v1", api_key_env="", store=store)
        with Runtime(settings) as runtime:
            service = Service(Offers(offered(settings), runtime.model, limits), runtime, limits)
            server = Server(service, grace=0)
            (thread := threading.Thread(target=server.run, args=([listener],))).start()
            try:
                yield url, service.traces
            finally:
                server.should_exit = True
                thread.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--problems", type=int, default=10_000)
    parser.add_argument("--branches", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--browser", default=shutil.which("chromium"), help="Chromium's executable")
    options = parser.parse_args()

    with (
        tempfile.TemporaryDirectory() as folder,
        Store(Path(folder, "store.sqlite")) as store,
        serving(Path(folder, "served.sqlite")) as (url, traces),
    ):
        runs, characters = fill(store, traces, options.problems, options.branches)
        path, start, cpu = Path(folder, "report.html"), time.perf_counter(), time.process_time()
        write_report(store, runs, path)
        written = {"write_seconds": time.perf_counter() - start, "write_cpu_seconds": time.process_time() - cpu}
        written["megabytes"] = path.stat().st_size / 1e6
        written |= {"traces": traces.count(Filter()), "trace_megabytes": traces.path.stat().st_size / 1e6}
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=options.browser,
                chromium_sandbox=os.geteuid() != 0,
                args=["--disable-background-networking"],
            )
            visits = [visit(browser, path, url, options.problems) for _ in range(options.repeats)]

    series = {f"{step}_seconds": [seconds[step] for seconds in visits] for step in visits[0]}
    timings = {name: {"median": statistics.median(times), "worst": max(times)} for name, times in series.items()}
    print(json.dumps(vars(options) | {"characters_per_branch": characters} | written | timings, indent=2))


if __name__ == "__main__":
    main()
