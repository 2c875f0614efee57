"""The chain's sliders and the result cards, in real JupyterLab."""

from playwright.sync_api import expect

from tests.support.lab import PATIENCE_MS, open_notebook, write_notebook


def test_sliders_redraw_and_dollar_signs_stay_text(browser, lab, lab_folder):
    cells = (
        "import crewviz\nchain = crewviz.explore_chain(tasks=5)\nchain",
        "crewviz.forecast_chain(800, [2000] * 5).cost_report(crewviz.Price(3, 15), runs_per_day=50)",
    )
    notebook = open_notebook(browser, lab, write_notebook(lab_folder / "results.ipynb", *cells))
    notebook.run_all()
    chain, report = (notebook.cell(index).locator(".cvr") for index in range(2))
    expect(chain).to_contain_text("9,000", timeout=PATIENCE_MS)

    chain.get_by_label("Tokens in each answer").fill("2000")
    expect(chain).to_contain_text("24,000", timeout=PATIENCE_MS)
    assert notebook.execute("print(chain.output_tokens)") == "2000"

    notebook.execute("chain.tasks = 7")
    expect(chain.locator(".cvr-plot .point")).to_have_count(6 * 7, timeout=PATIENCE_MS)
    expect(chain.get_by_label("Tasks", exact=True)).to_have_value("7")

    expect(report).to_contain_text("$0.222")
    assert report.locator("mjx-container").count() == 0
    assert (notebook.errors, notebook.outside_requests) == ([], [])
    notebook.close()
