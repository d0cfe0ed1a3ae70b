"""A search's tree in the report, in a real browser."""

import pytest

from forethought import evaluate
from forethought.report.page import write_report
from forethought.store import Store
from tests.tree.support import Judging, play_24

expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE = "<img src=x.png onerror=window.hit=1>"


def test_the_tree_opens_on_its_winning_path_and_folds(tmp_path, browser):
    (tmp_path / "mine.csv").write_text("puzzle\n4 9 10 13\n")
    model = Judging(lambda request: f"{HOSTILE}\n{play_24(request.prompt.prefix)}", play_24)
    (row,) = evaluate(tmp_path / "mine.csv", model, task="game24", beam=2, store=tmp_path / "store").results()
    with Store(tmp_path / "store") as store:
        write_report(store, store.runs(), tmp_path / "report.html")
    page, errors = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "report.html").as_uri())
    page.locator(".problem > summary").click()

    expect(page.locator(".node.path")).to_have_count(4)
    expect(page.locator(".node.verified.path")).to_contain_text("value 1.00 · 1 token · verified")
    expect(page.locator(".node.pruned").first).to_be_visible()
    expect(page.locator(".node.dropped .step").first).to_have_text(HOSTILE)
    assert page.locator(".node").count() < len(row["tree"]["nodes"])
    page.get_by_text("Unfold all").click()
    expect(page.locator(".node:visible")).to_have_count(len(row["tree"]["nodes"]))
    page.locator(".node > summary").first.click()
    expect(page.locator(".node:visible")).to_have_count(1)
    assert errors == [] and page.evaluate("window.hit") is None
