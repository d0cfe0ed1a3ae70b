"""The server's pages in a real browser."""

import openai
import pytest

from forethought.errors import BackendError
from tests.report.conftest import browser  # noqa: F401
from tests.support import ScriptedModel

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = "</script><img src=x.png onerror=window.hit=1>{{ 7 * 7 }}"
FLOW = """
from forethought import Workflow

flow = Workflow("sums")
guess = flow.step("guess", "{text}", strategy="vote", branches=5)
tell = flow.step("tell", "{text}", system="You are terse.", instruction="Say it in words.")


@flow.main
def main(question):
    return f"{tell(text=guess(text=question).value)} The answer is 99."
"""


@pytest.fixture
def page(browser):  # noqa: F811
    page, errors = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    yield page
    assert (page.locator("img").count(), page.evaluate("window.hit"), errors) == (0, None, [])
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.close()


def test_the_list_leads_to_a_trace_with_its_answer_its_reason_and_its_tokens(serve, page):
    served = serve(ScriptedModel([f"{MARKUP} The answer is 41.", r"$6 \times 7$. The answer is 42.", "7", "7"]))
    reply = served.ask(f"What is 6 times 7? {MARKUP}", "vote-2")
    served.ask("What is 3 plus 4?", "vote-2")
    page.goto(f"http://127.0.0.1:{served.port}/")
    page.get_by_text("Traces kept: 2").click()
    page.get_by_label("Agreement").fill("0.5")
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_contain_text("1–1 of 1")
    page.get_by_role("link", name=MARKUP).click()
    expect(page).to_have_url(reply.forethought["trace_url"])
    expect(page.locator(".question")).to_contain_text(MARKUP)
    expect(page.locator(".branch").first).to_contain_text(MARKUP)
    expect(page.locator(".vote")).to_have_text(["41 (1 vote, wins)", "42 (1 vote)"])
    for words in ("Answer41", "The count is tied", "the count is fixed"):
        expect(page.locator(".verdict")).to_contain_text(words)
    tokens = [str(reply.usage.prompt_tokens), str(reply.usage.completion_tokens)]
    expect(page.locator(":is(.call, .total) .figure")).to_have_text(tokens * 2)


def test_a_workflows_trace_shows_each_steps_vote_and_what_it_was_really_sent(serve, page, tmp_path):
    (tmp_path / "sums.py").write_text(FLOW)
    model = ScriptedModel([*(f"The answer is {value}." for value in (1, 2, 2, 3, 4)), MARKUP])
    served = serve(model, strategy=str(tmp_path / "sums.py"), trust_workflow=True)
    page.goto(served.ask("What is 1 plus 1?", "sums").forethought["trace_url"])
    guess, tell = page.locator(".workflow-step").first, page.locator(".workflow-step").last
    expect(guess.locator(".vote").first).to_have_text("2 (2 votes, wins)")
    expect(guess.locator("summary").first).to_contain_text("20 generated · 5 branches")
    expect(tell.locator(".text")).to_have_text(MARKUP)
    expect(page.locator(".branch > summary")).to_have_text("Output99")
    page.locator(".call > summary").last.click()
    expect(page.locator(".sent")).to_have_text(["You are terse.", "2 Say it in words."])


def test_a_failed_requests_trace_names_the_step_and_keeps_the_calls_before_it(serve, page):
    served = serve(ScriptedModel(["Let p be the product.", BackendError("Down.")]))
    with pytest.raises(openai.InternalServerError) as caught:
        served.ask("What is 6 times 7?", "model-solve")
    page.goto(f"http://127.0.0.1:{served.port}/traces/{caught.value.response.headers['x-forethought-trace']}")
    expect(page.locator(".facts").first).to_contain_text("Status502 Failed in the stepsolve")
    expect(page.locator(".error")).to_contain_text("The model failed.")
    expect(page.locator(".call .unfinished")).to_have_count(1)
    expect(page.locator(".call .figure:last-child")).to_have_text(["5", "0"])
