import re
import shutil

import numpy as np
import pytest

from steelyard import report
from steelyard.report.figures import amount, share
from support import payments

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("no chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def pages(model, hostile_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    report.write_report(model, folder / "two.html")
    report.write_report(hostile_model, folder / "five.html")
    X, y = payments(400, 1)
    X["<i>by</i>"] = np.resize(["<img src=x onerror=hit=1>", "long" * 40], len(X))
    asked = {"incumbent": X["amount"], "against": model, "by": "<i>by</i>"}
    report.write_report(report.evaluate(model, X, y, **asked), folder / "rivals.html")
    notebook = report.show_report(hostile_model)._repr_html_()
    (folder / "notebook.html").write_text(f"<meta charset=utf-8>{notebook}", encoding="utf-8")
    return folder


@pytest.fixture
def opened(browser, pages):
    """Opens a page offline, and afterwards checks that it asked for nothing and logged nothing."""
    page, events = browser.new_page(offline=True, viewport={"width": 1200, "height": 720}), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: events.append(happened))
    page.on("request", lambda asked: asked.is_navigation_request() or events.append(asked))

    def show(name):
        page.goto((pages / name).as_uri())
        return page

    yield show
    page.close()
    assert events == []


def test_the_page_repeats_and_names_no_address_or_row(model, pages):
    assert (pages / "two.html").read_text(encoding="utf-8") == report.show_report(model).html
    five = (pages / "five.html").read_text(encoding="utf-8")
    assert "://" not in five
    assert "secret" not in five


def test_the_first_screen_answers_a_manager(opened, model):
    page = opened("two.html")
    promise, text = model.promise_, page.inner_text(".hero")
    assert f"Saves {share(promise.savings)}" in text
    assert promise.baseline in text
    assert " to ".join(map(share, promise.savings_interval)) in text
    assert page.locator(".tiles h3").all_text_contents()[:3] == ["Flagged", "Caught", "Missed"]
    tiles = page.locator(".tiles").bounding_box()
    assert tiles["y"] + tiles["height"] < 720
    assert page.locator(".chart svg").count() == 6 + len(model.effects_)


def test_the_managers_part_has_money_and_no_options(model):
    X, y = payments(400, 1)
    page = report.show_report(result := report.evaluate(model, X, y, by="abroad")).html
    manager, validator = page.partition("<main>")[2].split('id="validator"')
    assert f"{amount(result.saving_per_row * result.rows)} " in manager.partition("</section>")[0]
    assert "is a feature of the model" in manager
    assert "--" not in re.sub(r"(?s)<svg.*?</svg>", "", manager)
    assert "--drop" in validator


def test_each_reader_has_a_part(opened):
    page = opened("rivals.html")
    assert "against the incumbent" in page.inner_text(".lead")
    manager, validator = page.inner_text("main").split("FOR A VALIDATOR")
    for text in ("Total cost", "Newly missed", "The old model", "Daily workload"):
        assert text in manager
    for text in ("GINI", "Score bands", "By <i>by</i>", "onerror", "PSI", "method = logistic"):
        assert text in validator
    assert page.locator("img").count() == 0


def test_each_control_changes_the_figures(opened, model):
    page = opened("two.html")
    costs = [page.inner_text("[data-figure=cost]")]
    assert costs == [amount(model.promise_.cost_per_row)]
    for control, key in (("#miss", "End"), ("#alarm", "Home"), ("#capacity", "Home")):
        page.press(control, key)
        costs.append(page.inner_text("[data-figure=cost]"))
    assert len(set(costs)) == 4
    assert page.inner_text("[data-figure=miss]") == "5× as much"


def test_names_show_as_they_were_written_and_do_nothing(opened):
    page = opened("five.html")
    page.press("#capacity", "End")
    text, charts = page.inner_text("main"), "".join(page.locator("svg").all_text_contents())
    for name in (
        "正常",
        "收入",
        "<img src=x onerror=hit=1>",
        "{{ 7*7 }}",
        "<b>id</b>",
        "</script>",
    ):
        assert name in text
    for name in ("мошенничество", "</script>", "$\\bad{$", "_a\\x07b"):
        assert name in charts
    assert page.evaluate("window.hit") is None
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert page.locator(".warnings").bounding_box()["y"] < 720


@pytest.mark.parametrize("name", ["two.html", "five.html", "rivals.html"])
def test_a_phone_needs_no_sideways_scrolling(opened, name):
    page = opened(name)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_controls_work_in_a_notebook(opened):
    frame = opened("notebook.html").frame_locator("iframe")
    frame.locator("#capacity").press("End")
    assert frame.locator("[data-figure=capacity]").inner_text() == "no limit"
