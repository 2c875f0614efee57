"""The report, opened from a file with the network off."""

import re

import pytest
from playwright.sync_api import expect

import crewviz
from tests.support.driving import bar_height, button, click_task, hold_at, tab
from tests.support.lab import watched_page
from tests.support.pictures import market_run
from tests.support.showcase import AWKWARD, awkward_crew, chain


@pytest.fixture
def open_report(browser, tmp_path):
    opened = []

    def open_report(run, include_text=True, **options):
        run.to_html(tmp_path / "report.html", include_text=include_text)
        opened.append(watched_page(browser, offline=True, viewport={"width": 1280, "height": 720}, **options))
        page = opened[-1][0]
        page.goto((tmp_path / "report.html").as_uri())
        page.locator(".barlayer .point").first.wait_for(state="attached")
        return page.locator(".cv")

    yield open_report
    for page, errors, outside in opened:
        page.close()
        assert (errors, outside) == ([], [])


def test_it_plays_and_shows_a_script_as_text(open_report):
    report = open_report(crewviz.rehearse(awkward_crew(), outputs={0: AWKWARD}))
    button(report, "Play").click()
    expect(report.locator(".cv-where")).to_have_text("task 2 of 3")
    click_task(report, 2, 3)
    expect(report.locator('[data-anchor="context-0"] .cv-text')).to_have_text(AWKWARD)
    assert report.page.evaluate("window.hacked") is None


@pytest.mark.parametrize("include_text", [True, False])
def test_lenses_calls_and_findings_need_no_kernel(open_report, include_text):
    report = open_report(market_run(), include_text)
    click_task(report, 3, 5)
    told = {"Context": "Implicit", "Pydantic": "no output model", "Memory": "score", "Callbacks": "tokens of context"}
    for lens, text in told.items():
        button(report, lens).click()
        expect(report.locator(".cv-panel")).to_contain_text(text)
    tab(report, "Calls").click()
    report.locator(".cv-call", has_text=re.compile(r"^\s*\d+ task")).click()
    expect(report.locator('.cv-panel [data-anchor="context-0"]')).to_be_attached()
    tab(report, "Calls").click()
    report.locator(".cv-call", has_text="retry").click()
    expect(report.locator(".cv-heading")).to_contain_text("retry")
    assert ("Start with a title." in report.locator(".cv-panel").text_content()) == include_text
    tab(report, "Findings").click()
    expect(report.locator(".cv-panel")).to_contain_text("guardrail-retry-drops-context")
    expect(tab(report, "What if")).to_be_hidden()


def test_a_huge_answer_opens_a_page_at_a_time(open_report):
    report = open_report(crewviz.rehearse(chain(2), outputs={0: "\x00 " + "word " * 1_000_000}))
    card = report.locator('[data-anchor="context-0"]')
    card.click()
    card.locator("[data-more]").click()
    expect(card.locator("[data-more]")).to_contain_text("4,896,00")
    assert card.locator(".cv-text").text_content().startswith("␀ word")


def test_presenting_fits_a_projector_in_large_type(open_report):
    report = open_report(market_run())
    report.page.keyboard.press("p")
    for step in range(1, 6):
        report.page.keyboard.press("ArrowRight")
        expect(report.locator(".cv-where")).to_have_text(f"task {step} of 5")
        story, chart, controls = (
            report.locator(each).bounding_box() for each in (".cv-story", ".cv-chart", ".cv-controls")
        )
        assert story["y"] + story["height"] <= chart["y"] + 1 and chart["y"] + chart["height"] <= controls["y"] + 1
        assert controls["y"] + controls["height"] <= 720 and chart["width"] > 1200
    assert report.locator(".cv-story").evaluate("story => parseFloat(getComputedStyle(story).fontSize)") >= 22


@pytest.mark.parametrize(("motion", "moves"), [("reduce", False), ("no-preference", True)])
def test_reduced_motion_steps_without_moving(open_report, motion, moves):
    report = open_report(market_run(), reduced_motion=motion)
    full = bar_height(report, 4)
    button(report, "Back").click()
    hold_at(report, 100)
    expect(report.locator(".cv-where")).to_have_text("task 5 of 5")
    assert (bar_height(report, 4) < full / 2) == moves
    assert bool(report.locator(".cv-mover").count()) == moves
