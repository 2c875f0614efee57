"""A lesson that was run and saved, when its kernel has gone."""

import nbformat
from playwright.sync_api import expect

from tests.support.lab import open_notebook
from tests.support.lessons import NOTEBOOKS


def assert_pictures_show(page, count):
    pictures = page.locator(".cv-resting:visible")
    expect(pictures).to_have_count(count)
    for picture in pictures.all():
        expect(picture).to_contain_text("run this cell")
        assert picture.locator("img").evaluate("image => image.decode().then(() => image.height)") > 150
    expect(page.get_by_text("<Explorer of").locator("visible=true")).to_have_count(0)
    expect(page.get_by_text("model not found").locator("visible=true")).to_have_count(0)


def test_it_keeps_its_pictures_after_a_restart_and_on_another_machine(browser, lab, lab_folder):
    lesson, path = nbformat.read(NOTEBOOKS / "01_the_default.ipynb", as_version=4), lab_folder / "saved.ipynb"
    lesson.cells.append(nbformat.v4.new_code_cell("import crewviz\ncrewviz.explore_chain()"))
    nbformat.write(lesson, path)
    notebook = open_notebook(browser, lab, path.name)
    page = notebook.page
    notebook.run_all()
    live = page.locator(".cv, .cvr-sliders")
    expect(live.last).to_have_class("cvr-sliders")
    expect(page.locator(".cv .barlayer").first).to_be_attached()
    widgets = sum(cell.source.count("crewviz.explore") + cell.source.count("crewviz.quiz(") for cell in lesson.cells)
    expect(live).to_have_count(widgets)
    expect(page.locator(".cv-resting:visible")).to_have_count(0)

    notebook.command("docmanager:save")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    page.reload()
    notebook.wait_for_kernel()
    assert_pictures_show(page, widgets)
    assert path.stat().st_size < 200_000
    assert notebook.outside_requests == []
    notebook.close()

    # Any change breaks the signature, so JupyterLab trusts it no more than a stranger's would.
    shared = nbformat.read(path, as_version=4)
    shared.cells[0].source += " Shared."
    nbformat.write(shared, lab_folder / "shared.ipynb")
    notebook = open_notebook(browser, lab, "shared.ipynb")
    assert_pictures_show(notebook.page, widgets)
    assert notebook.page.locator(".cv-resting style").count() == 0
    notebook.cell(len(shared.cells) - 1).locator(".jp-InputPrompt").click()
    notebook.command("notebook:run-cell")
    expect(notebook.page.locator(".cvr-sliders")).to_be_visible()
    assert_pictures_show(notebook.page, widgets - 1)
    notebook.close()
