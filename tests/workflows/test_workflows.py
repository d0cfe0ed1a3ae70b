"""Workflows as strategies."""

import asyncio
import sys
import time
from pathlib import Path

import pytest

from forethought import InputError, Reasoner, evaluate
from forethought.budget import Budget
from forethought.errors import BackendError
from forethought.model import Message, Sample
from forethought.records import Question
from forethought.sampler import Sampler
from forethought.settings import Settings
from forethought.strategies import build_strategy
from tests.support import ScriptedModel

HEAD = 'import asyncio, forethought\nflow = forethought.Workflow("own")\nask = flow.step("ask", "{text}")\n'


def own(body, name="Own.py"):
    Path(name).write_text(HEAD + body)
    return name


def solve(strategy, model, question="What is 2 + 2?", choices=(), **settings):
    with Reasoner(model, strategy=strategy, **settings) as reasoner:
        return reasoner.solve(question, choices)


def test_model_solve_hands_the_model_to_the_solver_and_counts_both():
    model = ScriptedModel(["x = 2 + 2", "So x is 4. The answer is 4."])
    answer = solve("Model-Solve", model)
    assert answer.value == "4"
    assert "x = 2 + 2" in model.requests[1].prompt.messages[-1].content
    assert [(step["step"], step["usage"]["generated_tokens"]) for step in answer.to_dict()["steps"]] == [
        ("model", 5),
        ("solve", 8),
    ]
    assert answer.usage.generated_tokens == 13


def test_a_choice_is_answered_by_its_letter_and_a_cut_reply_abstains():
    assert solve("model-solve", ScriptedModel(["x", "The answer is 4."]), choices=["3", "4"]).value == "B"
    cut = solve("model-solve", ScriptedModel(["x", Sample("The answer is 4", "length", 1, 4)]))
    assert cut.value is None
    assert "max_tokens" in cut.no_answer_reason


def test_eval_resumes_a_workflow_from_the_store():
    Path("own.csv").write_text("question,answer\nOne?,4\nTwo?,5\n")
    first, second = (ScriptedModel(lambda _: "The answer is 4.") for _ in range(2))
    assert evaluate("own.csv", first, strategy="model-solve").accuracy == 0.5
    again = evaluate("own.csv", second, strategy="model-solve")
    assert (again.accuracy, len(first.requests), second.requests) == (0.5, 4, [])
    assert len(next(again.results())["steps"]) == 2


def test_a_loop_is_plain_python_and_each_turn_draws_afresh():
    body = """
@flow.main
def run(question):
    while (reply := ask(text=question)).value != "3":
        pass
    return {"answer": reply, "other": 1}
"""
    model = ScriptedModel([f"The answer is {n}." for n in (1, 2, 3)])
    assert solve(own(body), model, store="store.sqlite").value == "3"
    assert len({request.seed for request in model.requests}) == 3


def test_a_step_may_be_a_program_whose_result_the_next_step_reads():
    body = """
work = flow.step("work", "{text}", instruction="In words!", strategy="pal")
@flow.main
def run(question):
    return ask(text=work(text=question))
"""
    model = ScriptedModel(["def solution():\n    return 6 * 7\n", "Yes. The answer is 42."])
    assert solve(own(body), model).value == "42"
    first, second = (request.prompt.messages[-1].content for request in model.requests)
    assert "In words!" not in first
    assert second.endswith("The answer is 42.")


def test_a_vote_as_the_last_step_keeps_its_tally():
    body = """
vote = flow.step("vote", "{text}", strategy="vote", branches=3)
flow.main(lambda question: vote(text=question))
"""
    answer = solve(own(body), ScriptedModel([f"The answer is {n}." for n in (1, 2, 2)]))
    assert (answer.value, answer.distribution) == ("2", {"2": 2, "1": 1})


def test_a_step_with_a_seed_of_its_own_draws_the_same_whatever_the_runs_seed():
    body = """
fixed = flow.step("fixed", "Again: {text}", seed=7)
flow.main(lambda question: fixed(text=ask(text=question)))
"""
    models = [ScriptedModel(lambda _: "The answer is 4.") for _ in range(2)]
    for seed, model in enumerate(models):
        solve(own(body), model, seed=seed)
    assert [a.seed == b.seed for a, b in zip(*(model.requests for model in models), strict=True)] == [False, True]


def test_a_cap_in_money_counts_a_step_at_its_own_prices():
    body = """
dear = flow.step("dear", "{text}", input_price=0, output_price=1e4)
flow.main(lambda question: dear(text=question))
"""
    Path("own.csv").write_text("question,answer\n" + "".join(f"Problem {n}?,4\n" for n in range(9)))
    model = ScriptedModel(lambda _: "x " * 100)  # a unit of money a call
    evaluate("own.csv", model, strategy=own(body), input_price=0, output_price=0, max_cost=3.5)
    assert len(model.requests) == 3


def test_latex_and_a_users_braces_are_text():
    body = r"""
tex = flow.step("tex", r"{text} as \frac{a}{b} in \boxed{x}, {more}")
flow.main(lambda question: tex(text=question, more="!"))
"""
    solve(own(body), model := ScriptedModel(["1"]), "{more}")
    assert model.requests[0].prompt.messages[-1].content == r"{more} as \frac{a}{b} in \boxed{x}, !"


async def test_steps_see_the_conversation():
    model = ScriptedModel(lambda _: "The answer is 4.")
    history = (Message("user", "Call it x."), Message("assistant", "Done."))
    await build_strategy(Settings(strategy="model-solve"), model.info)(Sampler(model), Question("x?", history=history))
    assert [request.prompt.messages[:2] for request in model.requests] == [history, history]


@pytest.mark.parametrize(
    "body",
    [
        "@flow.main\ndef run(q):\n    while True:\n        try: ask(text=q)\n        except Exception: pass",
        "@flow.main\nasync def run(q):\n    await asyncio.gather(ask(text=q))",
    ],
)
async def test_cancelling_stops_the_step_and_counts_its_tokens(body):
    model, budget = ScriptedModel(lambda _: None), Budget()
    strategy = build_strategy(Settings(strategy=own(body)), model.info)
    task = asyncio.create_task(strategy(Sampler(model, budget=budget), Question("?")))
    deadline = time.monotonic() + 30
    while not model.requests and time.monotonic() < deadline:
        await asyncio.sleep(0.001)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (len(model.requests), model.aborted, budget.spent.cancelled_tokens) == (1, 1, 2)


def test_a_failure_of_the_model_is_not_hidden_by_the_function():
    body = "@flow.main\ndef run(q):\n    try: return ask(text=q)\n    except Exception: return '0'"
    with pytest.raises(BackendError, match="no credit"):
        solve(own(body), ScriptedModel([BackendError("no credit", fatal=True)]))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("flow.main(lambda q: 1 / 0)", r"Own.py, line 4: ZeroDivisionError"),
        ("flow.main(lambda q: ask(txet=q))", r"no \{txet\}. Did you mean 'text'"),
        ("flow.main(lambda q: ask())", "called without text="),
        ("flow.main(lambda a, b: a)", "takes a, b. Give them by name"),
        ("", "needs a step .* and a function"),
        ("def (", r"SyntaxError.*line 4"),
        ("ask(text='now')", "outside a run"),
        ("flow.step('ask', '')", "two steps called 'ask'"),
        ("flow.step('b', '', temprature=0)", "Did you mean 'temperature'"),
        ("other = forethought.Workflow('b')", "makes 2 workflows"),
        ("forethought.optimize(flow)", "__main__"),
        ("@flow.main\nasync def run(q):\n    while True: await ask(text=q)", "over 1,000 calls"),
    ],
)
def test_a_mistake_in_the_file_is_named(body, message):
    with pytest.raises(InputError, match=message):
        solve(own(body), ScriptedModel(lambda _: "1"))


@pytest.mark.parametrize(("kind", "call"), [("def", "ask"), ("async def", "await ask")])
def test_a_loop_that_retries_on_any_error_ends_when_the_model_fails(kind, call):
    body = f"""
@flow.main
{kind} run(q):
    for _ in range(100):
        try: return {call}(text=q)
        except Exception: pass
    open("spun", "w").close()
"""
    with pytest.raises(BackendError, match="no credit"):
        solve(own(body), ScriptedModel([BackendError("no credit", fatal=True)]))
    assert not Path("spun").exists()


@pytest.mark.parametrize("returned", ["reply.strip()", "reply.lower()", "f'Result: {reply}'", "{'answer': str(reply)}"])
def test_a_cut_reply_abstains_however_it_is_reworded(returned):
    flow = own(f"@flow.main\ndef run(q):\n    reply = ask(text=q)\n    return {returned}\n")
    assert solve(flow, ScriptedModel([Sample("So far the answer is 4", "length", 1, 4)])).value is None
    assert solve(flow, ScriptedModel(["So the answer is 4"])).value == "4"


@pytest.mark.parametrize("returned", ["reply", "reply.strip()", "reply.value"])
@pytest.mark.parametrize("choices", [(), ("3", "4", "5", "6")])
def test_an_inner_vote_keeps_its_confidence(returned, choices):
    step = 'vote = flow.step("vote", "{text}", strategy="vote", branches=5)\n'
    flow = own(f"{step}@flow.main\ndef run(q):\n    reply = vote(text=q)\n    return {returned}\n")
    answer = solve(flow, ScriptedModel([f"The answer is {n}." for n in (3, 4, 4, 5, 6)]), choices=choices)
    assert (answer.value, answer.confidence) == ("B" if choices else "4", 0.4)


def test_a_step_whose_setting_would_be_ignored_is_refused():
    flow = own('five = flow.step("five", "{text}", beam=5)\n@flow.main\ndef run(q):\n    return five(text=q)\n')
    with pytest.raises(InputError, match="cannot honour beam"):
        solve(flow, ScriptedModel([]))


@pytest.mark.parametrize(
    "where", ["import tidying\n@flow.main\ndef run(q):\n", "@flow.main\ndef run(q):\n    import tidying\n"]
)
def test_editing_an_imported_module_makes_another_run(where, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.delitem(sys.modules, "tidying", raising=False)
    Path("problems.csv").write_text("question,answer\nWhat is 2 + 2?,4\n")
    flow, runs = own(f"{where}    return tidying.tidy(ask(text=q))\n"), []
    for result in ("reply", "'The answer is 9.'"):
        Path("tidying.py").write_text(f"def tidy(reply):\n    return {result}\n")
        runs.append(evaluate("problems.csv", ScriptedModel(["The answer is 4."]), strategy=flow))
    assert [run.accuracy for run in runs] == [1, 0]
    assert runs[0].run_id != runs[1].run_id
