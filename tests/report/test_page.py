"""The report in a real browser."""

from dataclasses import replace

import pytest

from forethought.records import ProgramTrace
from forethought.report.page import write_report
from forethought.store import Store
from tests.report.records import branch, put, result

expect = pytest.importorskip("playwright.sync_api").expect

HOSTILE = "</script><script>window.hit=1</script><img src=x.png onerror=window.hit=1><!--{{ 7 * 7 }}"
MARKDOWN = "## Plan\n1. **Add** 2*3*4\n3. `x`\n\n| a | b |\n|---|--:|\n| $x^2$ | [y](y.html) |"
FORMULAS = [
    r"x^23 + a_1^{n+1} - 2.5y",
    r"\frac12 + \frac{a}{b+1}3 + \frac ab",
    r"\sqrt2x + \sqrt[3]{8} \times 45 + 1",
    r"\left(\vec a + b\right)^2 < f'(x)",
    r"\sum_{i=1}^n \binom{n}{i} \text{ in all}",
    r"\begin{array}{c|c} 1 & 2 \\ 3 & x+y \end{array} \mathbb{R}",
]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    programs = (ProgramTrace("ans = 1 / 0", error="ZeroDivisionError"), ProgramTrace("print(6 * 7)", "42"))
    attack = branch(f"{HOSTILE} \ud800 $\\text{{<img src=x.png>}}$ $\\href{{x.html}}{{y}}$", HOSTILE)
    nested = branch(
        "$" + r"\left(\frac{1}{" * 9 + "x" + r"}\right)" * 9 + "$ $" + r"\left(" * 30 + r"\right)" * 30 + "$"
    )
    filler = branch("Many words. " * 2000)  # so that the problems span several blocks
    results = [
        result(0, [branch("It costs $5 and $6."), branch(r"So $\frac{1}{2}$.", "2"), branch("", programs=programs)]),
        result(1, [attack, branch("", programs=(ProgramTrace(HOSTILE, HOSTILE, HOSTILE),))], HOSTILE, id=HOSTILE),
        result(2, []),
        result(3, [branch(f"${latex}$") for latex in FORMULAS]),
        result(4, [replace(branch("Two.", "2", stated="2 cm"), thinking=HOSTILE), *"21"]),
        result(5, [nested, branch(MARKDOWN), branch("مرحبا بالعالم.")]),
        *(result(n, [filler]) for n in range(6, 60)),
    ]
    with Store(folder / "store.sqlite") as store:
        put(store, results)
        changed = result(7, "2", question="Another question under the same id?")
        put(
            store,
            [result(0, "2"), result(4, "1"), result(6, "1"), changed],
            strategy=HOSTILE,
            settings={HOSTILE: HOSTILE},
        )
        put(store, [result(0, "1", None)], task=HOSTILE, model=HOSTILE)
        put(store, [], task="empty")
        write_report(store, store.runs()[::-1], folder / "report.html")
    return folder / "report.html"


@pytest.fixture
def page(browser, report):
    """Every test also checks that the page asks for nothing, logs no error and runs no model's script."""
    page = browser.new_page(offline=True)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(report.as_uri())
    expect(page.locator("#count")).to_have_text("1–25 of 60")
    yield page
    assert {url.partition("#")[0] for url in requests if not url.startswith("data:")} == {report.as_uri()}
    assert errors == []
    assert page.evaluate("window.hit") is None
    page.close()


def unfold(page, number):
    problem = page.locator(".problem").nth(number)
    problem.locator("summary").first.click()
    return problem


def test_a_problem_opens_onto_its_branches_and_programs(page):
    problem = unfold(page, 0)
    expect(problem.locator(".branch .badge")).to_have_text(["right", "chosen", "wrong", "right"])
    expect(problem.locator(".text").first).to_have_text("It costs $5 and $6.")
    expect(problem.locator("pre")).to_have_text(["ans = 1 / 0", "ZeroDivisionError", "print(6 * 7)", "42"])
    top, bottom = (part.bounding_box() for part in problem.locator("mfrac mn").all())
    assert top["y"] < bottom["y"] and top["x"] == pytest.approx(bottom["x"], abs=1)
    page.check("#source")
    expect(problem.get_by_text(r"$\frac{1}{2}$")).to_be_visible()
    expect(problem.locator("math")).to_be_hidden()


def test_an_answer_is_shown_with_the_unit_that_it_was_scored_with(page):
    expect(page.locator(".problem").nth(4).locator(".value").first).to_have_text("2 cm")


def test_markup_from_models_and_users_stays_text(page):
    problem = unfold(page, 1)
    expect(problem.locator(".text").first).to_contain_text(HOSTILE)
    expect(problem.locator("pre")).to_have_text([HOSTILE] * 3)
    expect(problem.locator("mtext").first).to_have_text("<img src=x.png>")
    expect(page.locator("#task-2 h2")).to_have_text(HOSTILE)
    expect(page.locator("#list :is(img, script, [href]:not(.link)), img:not(figure > img)")).to_have_count(0)


def test_the_policy_stops_a_script_that_the_report_did_not_bring(browser, report, tmp_path):
    tampered = tmp_path / "tampered.html"
    tampered.write_bytes(report.read_bytes().replace(b"<main>", b"<main><script>window.hit=1</script>"))
    page = browser.new_page(offline=True)
    page.goto(tampered.as_uri())
    assert page.locator("main > script").count() == 1 and page.evaluate("window.hit") is None


def test_formulas_are_drawn_with_their_rules(page):
    problem = unfold(page, 3)
    expect(problem.locator("math")).to_have_count(len(FORMULAS))
    expect(problem.locator("mtd").first).to_have_css("border-right-style", "solid")


def test_thinking_is_folded_above_the_reply(page):
    shown = unfold(page, 4).locator(".branch").first
    expect(shown.locator(".text")).to_have_text(["Two."])
    shown.get_by_text("Thinking").click()
    expect(shown.locator(".text")).to_have_text([HOSTILE, "Two."])


def test_deeply_nested_maths_is_drawn(page):
    expect(unfold(page, 5).locator(".branch").first.locator("math:visible")).to_have_count(2)


def test_markdown_is_drawn_and_right_to_left_text_starts_on_the_right(page):
    _, marked, arabic = unfold(page, 5).locator(".text").all()
    expect(marked.locator(".title, li, td")).to_have_text(["Plan", "Add 2*3*4", "x", "x2$x^2$", "[y](y.html)"])
    expect(marked.locator("strong")).to_have_text("Add")
    expect(marked.locator("li").last).to_have_css("list-style-type", '"3. "')
    gap = "(node) => { const all = new Range(); all.selectNodeContents(node); return all.getBoundingClientRect().x }"
    assert arabic.evaluate(gap) > 600


def test_problems_are_paged_filtered_searched_and_ordered(page):
    ids = page.locator(".problem .id")
    page.get_by_role("button", name="Next").first.click()
    expect(ids).to_have_text([f"p{n}" for n in range(25, 50)])
    page.select_option("#outcome", "Wrong, with a right branch")
    expect(ids).to_have_text(["p4"])
    page.select_option("#outcome", "Failed")
    expect(ids).to_have_text(["p2"])
    expect(unfold(page, 0).locator(".error")).to_have_text("The server fell over.")
    page.select_option("#outcome", "All")
    page.fill("#search", "NUMBER 59")
    expect(ids).to_have_text(["p59"])
    page.fill("#search", "p5")
    expect(ids).to_have_text(["p5"])
    page.fill("#search", "zerodivision")
    expect(ids).to_have_text(["p0"])
    page.fill("#search", "")
    page.select_option("#order", "Most branches")
    expect(ids.first).to_have_text("p3")
    page.locator("#task-3 .results a").click()
    expect(page.locator("#count")).to_have_text("No problem matches.")


def test_a_comparison_leads_to_the_problems_that_differ_with_both_runs_side_by_side(page):
    ids, links = page.locator(".problem .id"), page.locator(".differences tbody:visible a")
    expect(links).to_have_text([f"{HOSTILE}, 4 problems", "1", "1"])
    for link, listed in zip(links.all(), (["p0", "p4"], ["p4"], ["p0"]), strict=True):
        link.click()
        expect(ids).to_have_text(listed)
        expect(page.locator("#count")).to_be_in_viewport()
    left, right = unfold(page, 0).locator(".side").all()
    expect(left.locator("h3")).to_have_text(f"A {HOSTILE}, 4 problems wrong")
    expect(left.locator(".branch")).to_have_count(1)
    expect(right.locator(".branch")).to_have_count(3)
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    page.select_option("#outcome", "All")
    expect(ids).to_have_text(["p0", "p4", "p6"])


def test_following_a_difference_keeps_the_run_that_it_was_against(page):
    page.select_option("#baseline-1", index=1)
    page.locator(".differences tbody:visible a").first.click()
    expect(page.locator("#count")).to_contain_text(f"B is {HOSTILE}")
    expect(page.locator("#baseline-1 option:checked")).to_contain_text(HOSTILE)


def test_a_run_of_single_branches_has_no_agreement(page):
    assert page.locator("#task-2 .results thead th").nth(-2).inner_text().startswith("Agreement")
    expect(page.locator("#task-2 .results td").nth(-2)).to_have_text("–")


def test_after_a_reload_or_back_the_tables_are_those_that_the_controls_name(page):
    def names_the_second_run():
        for control in ("#run", "#baseline-1"):
            expect(page.locator(f"{control} option:checked")).to_contain_text(HOSTILE)
        expect(page.locator(".differences tbody:visible th")).to_contain_text("vote-4")
        expect(page.locator("#count")).to_have_text("1–4 of 4")
        expect(page.locator("#metrics-1 table")).to_be_visible()

    page.click("#metrics-1 summary")
    page.select_option("#run", index=1)
    page.select_option("#baseline-1", index=1)
    page.reload()
    names_the_second_run()
    page.goto("about:blank")
    page.go_back()
    names_the_second_run()
    page.go_back()
    expect(page.locator(".differences tbody:visible th")).to_contain_text(HOSTILE)
    page.go_back()
    expect(page.locator("#count")).to_have_text("1–25 of 60")


def test_a_problem_has_a_link_and_is_reached_by_keyboard(page, report):
    opened = page.locator(".problem[open] .id")
    page.get_by_role("button", name="Next").first.press("Enter")
    expect(page.locator("#count")).to_have_text("26–50 of 60")
    for key in ("Tab", "Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    expect(opened).to_have_text("p26")
    link = page.locator(".link:focus").get_attribute("href")
    page.go_back()
    expect(opened).to_have_count(0)
    page.goto("about:blank")
    page.goto(report.as_uri() + link)
    expect(opened).to_have_text("p26")
    expect(opened).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(opened).to_have_count(0)
    expect(page.locator("#count")).to_have_text("26–50 of 60")
    page.goto(f"{report.as_uri()}#run=gone&outcome=toString&page=-3&problem=none&at=(")
    expect(page.locator("#count")).to_have_text("1–25 of 60")


def test_figures_load_and_a_phone_needs_no_sideways_scrolling(page):
    page.set_viewport_size({"width": 360, "height": 700})
    unfold(page, 1)
    widths = page.locator("figure img").evaluate_all("(images) => images.map((image) => image.naturalWidth)")
    assert widths and all(widths)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_css("background-color", "rgb(26, 26, 26)")
