import pytest

from tests.report.conftest import browser  # noqa: F401
from tests.support import ScriptedModel

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = "</script><img src=x.png onerror=window.hit=1>{{ 7 * 7 }}"


def test_the_trace_url_opens_the_branches_and_text_stays_text(serve, browser):  # noqa: F811
    served = serve(ScriptedModel([f"{MARKUP} The answer is 41.", r"$6 \times 7$. The answer is 42.", "42"]))
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)
    page.goto(served.ask(f"What is 6 times 7? {MARKUP}", "vote-3").forethought["trace_url"])
    expect(page.locator(".branch")).to_have_count(3)
    expect(page.locator(".question")).to_contain_text(MARKUP)
    expect(page.locator(".branch").first).to_contain_text(MARKUP)
    expect(page.locator(".vote").first).to_have_text("42 (2 votes)")
    assert (page.locator("img").count(), page.evaluate("window.hit"), errors) == (0, None, [])


def test_a_workflows_page_shows_each_step(serve):
    served = serve(ScriptedModel([f"Let p be the product. {MARKUP}", "The answer is 42."]))
    page = served.fetch("GET", f"/traces/{served.ask('What is 6 times 7?', 'model-solve').id}").text
    assert "<pre>Let p be the product. &lt;/script&gt;" in page
    assert MARKUP not in page
