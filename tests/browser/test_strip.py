"""Many runs in real JupyterLab, and in a report."""

import re
import sys

from playwright.sync_api import expect

import crewviz
from tests.support.lab import watched_page
from tests.support.lab_process import running_lab
from tests.support.run_folders import save_run
from tests.support.sample_traces import all_prior_trace, edited
from tests.support.showcase import AWKWARD


def test_lab_opens_on_the_picture_and_runs_are_picked_by_keyboard(browser, tmp_path):
    for number in range(14):
        save_run(tmp_path / "runs", number, "hive")
    save_run(tmp_path / "runs", 14, AWKWARD, 3, inputs={"<i>": AWKWARD}).rename(tmp_path / "runs/<img src=x>.json")
    (tmp_path / "runs/<u>notes.json").write_text("{}")
    with running_lab([sys.executable, "-m", "crewviz", "lab", "runs"], tmp_path) as lab:
        page, errors, outside = watched_page(browser, viewport={"width": 1400, "height": 1200})
        page.goto(f"{lab.origin}{lab.page}?token={lab.token}")
        bars, caption, panel = (page.locator(name) for name in (".cv-bars", ".cv-caption", ".cv-panel"))
        bars.wait_for()
        expect(caption).to_contain_text("of 14, the typical one")
        expect(page.locator(".cv-left-out")).to_contain_text("<u>notes.json is not a crewviz run file")
        bars.focus()
        for key in ("Home", "ArrowRight", "Enter"):
            page.keyboard.press(key)
        expect(panel).to_contain_text("Answer 0 of run 1.")
        expect(page.locator(".cv-where")).to_have_text("whole run")
        for key in ("Shift+Tab", "Enter", "Tab", "Home", "Enter"):
            page.keyboard.press(key)
        expect(panel).to_contain_text(re.compile("Answer 0 of run (6|13)"))
        page.get_by_role("combobox", name="Crew").select_option(index=1)
        expect(caption).to_contain_text("<img src=x>.json · <i>: ")
        save_run(tmp_path / "runs", 15, AWKWARD, 3)
        page.get_by_role("button", name="Refresh").click()
        expect(caption).to_contain_text("Run 1 of 2")
        assert (page.evaluate("window.hacked"), errors, outside) == (None, [], [])
        page.close()


def test_a_report_opens_any_run_and_an_answer_leads_to_its_place_in_a_long_prompt(browser, tmp_path):
    long = "Nothing here. " * 1000 + "The gate code is 4471."
    answers = [[long if number == 5 else f"Gate {number}00.", "Key in 4,471."] for number in range(8)]
    runs = crewviz.Runs(crewviz.Run(edited(all_prior_trace(each), origin="recording")) for each in answers)
    runs.to_html(tmp_path / "report.html")
    page, errors, outside = watched_page(browser, viewport={"width": 1300, "height": 1100})
    page.goto((tmp_path / "report.html").as_uri())
    page.locator(".cv-odd button").click()
    expect(page.locator(".cv-caption")).to_contain_text("Run 6 of 8")
    page.get_by_role("button", name="Used").click()
    page.get_by_role("link", name="4,471").press("Enter")
    page.wait_for_function("[...(CSS.highlights.get('cv-found') ?? [])].some((range) => String(range) === '4471')")
    assert page.evaluate(
        """() => {
            const [found] = CSS.highlights.get("cv-found");
            const panel = document.querySelector(".cv-panel").getBoundingClientRect();
            const word = found.getBoundingClientRect();
            return word.top > panel.top && word.bottom < panel.bottom;
        }"""
    )
    assert (errors, outside) == ([], [])
    page.close()
