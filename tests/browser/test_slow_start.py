"""On a busy machine, widgets miss anywidget's two-second deadline for starting."""

from playwright.sync_api import expect

from tests.support.lab import open_notebook, write_notebook


def test_widgets_that_start_late_still_hear_the_kernel(browser, lab, lab_folder):
    cells = (
        "import crewviz.course\nexplorer = crewviz.explore(crewviz.course.recorded_run())\n"
        "explorer.lens = 'context'\nexplorer",
        "chain = crewviz.explore_chain(tasks=5)\nchain",
    )
    notebook = open_notebook(browser, lab, write_notebook(lab_folder / "slow.ipynb", *cells))
    notebook.page.evaluate("() => { const timeout = AbortSignal.timeout; AbortSignal.timeout = () => timeout(0); }")
    notebook.run_all()
    explorer = notebook.explorer(0)
    expect(explorer.locator('[data-lens="context"]')).to_have_attribute("aria-pressed", "true")

    notebook.execute("explorer.lens = 'memory'; chain.tasks = 7")
    expect(explorer.locator('[data-lens="memory"]')).to_have_attribute("aria-pressed", "true")
    expect(notebook.cell(1).get_by_label("Tasks", exact=True)).to_have_value("7")
    assert notebook.errors == []
    notebook.close()
