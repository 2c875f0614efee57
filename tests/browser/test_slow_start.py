"""On a busy machine, widgets miss the two-second deadlines of anywidget and ipywidgets."""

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


# ipywidgets polls for a model every 100 ms. A busy page oversleeps its last poll, and so misses the model's arrival.
OVERSLEEPING = """
    const wait = window.setTimeout;
    window.setTimeout = (work, ms, ...rest) =>
        wait(work, ms === 100 && new Error().stack.includes("get_model") ? 6000 : ms, ...rest);
"""


def test_widgets_come_back_after_a_reload_that_ipywidgets_gave_up_on(browser, lab, lab_folder):
    cells = (
        "import crewviz.course\nrun = crewviz.course.recorded_run()\ncrewviz.explore(run)",
        "crewviz.explore_chain(tasks=5)",
        "crewviz.quiz(run)",
    )
    notebook = open_notebook(browser, lab, write_notebook(lab_folder / "overslept.ipynb", *cells))
    notebook.run_all()
    notebook.explorer(0)
    notebook.page.add_init_script(OVERSLEEPING)
    notebook.save_and_reload()
    notebook.explorer(0)
    expect(notebook.cell(1).get_by_label("Tasks", exact=True)).to_have_value("5")
    expect(notebook.cell(2).locator(".cvq")).to_have_count(1)
    expect(notebook.page.get_by_text("model not found")).to_have_count(0)
    assert notebook.errors == []
    notebook.close()
