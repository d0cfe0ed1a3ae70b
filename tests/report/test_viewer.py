"""What the viewer shows of each kind of run, in a real browser."""

import json

import pytest

from forethought import evaluate
from forethought.model import Sample, ToolCall
from forethought.report.page import write_report
from forethought.report.tree import as_svg
from forethought.store import Store
from tests.strategies.test_thinking_ladder import thinker
from tests.support import ScriptedModel
from tests.tree.support import Judging, play_24

expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE = "<img src=x.png onerror=window.hit=1>"


@pytest.fixture
def view(tmp_path, browser, monkeypatch):
    """Evaluates one problem, and gives the page on which it is open and its row of results."""
    monkeypatch.setattr("forethought.report.page.draw", lambda *_: [])  # drawing is slow, and tested elsewhere
    page, errors = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: errors.append(error))

    def opened(problem, model, **settings):
        (tmp_path / "mine.json").write_text(json.dumps([problem]))
        (row,) = evaluate(tmp_path / "mine.json", model, store=tmp_path / "store", **settings).results()
        with Store(tmp_path / "store") as store:
            write_report(store, store.runs(), tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        page.locator(".problem > summary").click()
        return page, row

    yield opened
    assert errors == [] and page.evaluate("window.hit") is None
    page.close()


def test_the_tree_opens_on_its_winning_path_and_folds(view):
    model = Judging(lambda request: f"{HOSTILE}\n{play_24(request.prompt.prefix)}", play_24)
    page, row = view({"puzzle": "4 9 10 13"}, model, task="game24", beam=2)
    expect(page.locator(".key")).to_contain_text("the answer's path")
    expect(page.locator(".node.path")).to_have_count(4)
    expect(page.locator(".node.verified.path")).to_contain_text("value 1.00 · 1 token · verified")
    expect(page.locator(".node.pruned").first).to_be_visible()
    expect(page.locator(".node.dropped .step").first).to_have_text(HOSTILE)
    assert page.locator(".node").count() < len(row["tree"]["nodes"])
    page.get_by_text("Unfold all").click()
    expect(page.locator(".node:visible")).to_have_count(len(row["tree"]["nodes"]))
    page.locator(".node > summary").first.click()
    expect(page.locator(".node:visible")).to_have_count(1)


def test_an_unsolved_tree_has_no_winning_path_and_an_unread_verdict_no_value(view):
    model = Judging(lambda request: "1+1=2\n" if request.prompt.prefix.count("Numbers:") else "Hm.")
    page, row = view({"puzzle": "1 1 1 2"}, model, task="game24", judge="values")
    expect(page.locator(".node.furthest").last).to_contain_text("no verdict could be read")
    expect(page.locator(".node.path")).to_have_count(0)
    assert "value 0.00" not in page.locator(".tree").inner_text()
    assert "Not solved" in as_svg(row["tree"]) and ' path"' not in as_svg(row["tree"])


def test_rungs_and_an_early_exit(view):
    page, _ = view({"question": "What is a hard 2 + 2?", "answer": "4"}, thinker(), strategy="ladder")
    expect(page.locator(".rungs td:nth-child(1)")).to_have_text(["quick", "thinking answered"])
    expect(page.locator(".rungs td:nth-child(3)")).to_have_text(["4 5", "4"])
    expect(page.locator(".branch > summary")).to_contain_text("exited early, after 512 thinking tokens")
    page.get_by_text("Answers forced").click()
    expect(page.locator(".probes td:first-child")).to_have_text(["9", "9", "4", "4 exit"])


def test_a_verifiers_scores_and_why_the_commonest_answer_lost(view):
    model = ScriptedModel([f"The answer is {value}." for value in (5, 4, 5)])
    problem = {"question": "What is 2 + 2?", "answer": "4"}
    page, _ = view(problem, model, branches=3, verifier=lambda question, reply: 0.9 if "4" in reply else 0.1)
    expect(page.locator(".vote")).to_have_text(["4 (1 vote, wins)", "5 (2 votes)"])
    expect(page.locator(".verdict")).to_contain_text("The count alone did not decide")
    expect(page.locator(".branch:has(.chosen)")).to_contain_text("verifier score 0.90")


def test_json_is_shown_by_its_fields_and_is_no_formula(view):
    replies = [json.dumps({"name": "a^2", "time": time}) for time in ("7pm", "7pm", "19:00")]
    problem = {"question": "When?", "answer": json.loads(replies[-1])}
    page, _ = view(problem, ScriptedModel(replies), kind="json", branches=3)
    cells = ["name", '"a^2"', '"a^2"', "100%", "time", '"7pm"', '"19:00" differs', "67%"]
    expect(page.locator(".fields td")).to_have_text(cells)
    expect(page.locator(".branch pre")).to_have_text(replies)
    expect(page.locator("math")).to_have_count(0)


def test_tool_calls_and_the_conversation_that_led_to_them(view):
    gold = [{"name": "weather", "arguments": {}}]
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Rain?"}]
    problem = {
        "messages": messages,
        "tools": [{"name": "weather"}],
        "answer": gold,
    }
    model = ScriptedModel(lambda _: Sample("Let me see.", "stop", 5, 5, tool_calls=(ToolCall("weather", '{"in":2}'),)))
    page, _ = view(problem, model, branches=1)
    expect(page.locator(".context")).to_have_text("System: Be brief. Tools: weather")
    expect(page.locator(".answer")).to_have_text('weather({"in": 2})')
    expect(page.locator(".branch :is(.text, pre)")).to_have_text(["Let me see.", 'weather({"in":2})'])


def test_an_attached_table_is_drawn_and_a_program_is_shown_once(view, tmp_path):
    (tmp_path / "sales.csv").write_text("city,sold\nA|B,3\nOslo,4\n")
    code = "def solution():\n    # add\n    return 3 + 4"
    problem = {"question": "How many?", "table": "sales.csv", "answer": "7"}
    page, _ = view(problem, ScriptedModel([f"```python\n{code}\n```"]), strategy="pal")
    expect(page.locator(".context :is(th, td)")).to_have_text(["city", "sold", "A|B", "3", "Oslo", "4"])
    assert page.locator(".branch").inner_text().count(code) == 1
