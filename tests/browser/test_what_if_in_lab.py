"""Edits and cures in the What if panel, made by keyboard in JupyterLab."""

import pytest
from playwright.sync_api import expect

from tests.support.driving import button, tab
from tests.support.lab import ROOT, open_notebook, write_notebook

CELLS = (
    "crewviz.explore(chain(5, tools=[search]), tool_calls=1, tool_result_tokens=900)",
    "crewviz.explore(chain(30), output_tokens=1500)",
)
_OVERLAPS = """root => {
    const labels = [...root.querySelectorAll(".cv-plot .textpoint text")]
        .filter(each => each.textContent && each.checkVisibility({ opacityProperty: true }))
        .map(each => [each.textContent, each.getBoundingClientRect()]);
    const meet = (a, b) => a.left + 1 < b.right && b.left + 1 < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
    const pairs = labels.flatMap(([text, box], at) =>
        labels.slice(0, at).filter(([, other]) => meet(box, other)).map(([other]) => [other, text]));
    return { labels: labels.length, pairs };
}"""


@pytest.fixture(scope="module")
def notebook(browser, lab, lab_folder):
    notebook = open_notebook(browser, lab, write_notebook(lab_folder / "what_if.ipynb", *CELLS), height=1100)
    notebook.execute(f"import sys; sys.path.insert(0, {str(ROOT)!r})\nimport crewviz")
    notebook.execute(
        "from tests.support.showcase import crew_of, search, task\n"
        "def chain(count, **last):\n"
        "    return crew_of([task(f'step_{n}', **(last if n == count else {})) for n in range(1, count + 1)])"
    )
    notebook.run_all()
    yield notebook
    assert (notebook.errors, notebook.outside_requests) == ([], [])
    notebook.close()


def try_growth_cure(explorer):
    tab(explorer, "Findings").press("Enter")
    button(explorer.get_by_role("group", name="implicit-context-growth"), "Try it").press("Enter")
    expect(explorer.locator(".cv-tried")).to_contain_text("implicit-context-growth")
    expect(explorer.locator(".cv-tried")).to_contain_text("Cured")


def test_edits_and_a_cure_add_up_and_outlast_a_new_rehearsal(notebook):
    explorer = notebook.explorer(0)
    edits, model = explorer.locator(".cv-edits .cv-row"), explorer.get_by_label("Model", exact=True)
    tab(explorer, "What if").press("Enter")
    model.fill("gpt-4.1")
    model.press("Enter")
    expect(edits).to_have_count(1)
    expect(model).to_be_focused()
    explorer.get_by_role("checkbox", name="Cut tool results").press("Space")
    expect(edits).to_have_count(2)
    try_growth_cure(explorer)
    expect(edits).to_have_count(5)

    explorer.get_by_label("Tool calls for each task").select_option("3")
    expect(explorer.locator(".cv-stat").filter(has_text="was").first).to_be_visible()
    expect(explorer.locator(".cv-panel")).to_contain_text("step_5 uses gpt-4.1")
    for name in ("step_5", "step_4"):
        explorer.get_by_role("button", name=f"Undo: {name} reads").press("Enter")
    expect(edits).to_have_count(3)
    expect(explorer.locator(".cv-tried")).to_contain_text("Still found")
    expect(explorer.locator(":focus")).to_have_count(1)
    button(explorer, "Reset").press("Enter")
    expect(explorer.locator(".cv-tried, .cv-edits")).to_have_count(0)


@pytest.mark.parametrize("width", [1400, 1900])
def test_labels_do_not_overlap_at_thirty_tasks(notebook, width):
    notebook.page.set_viewport_size({"width": width, "height": 1100})
    explorer = notebook.explorer(1)
    try_growth_cure(explorer)
    explorer.get_by_role("checkbox", name="Summary task after it").check()
    expect(explorer.locator(".cv-edits .cv-row")).to_have_count(29)
    found = explorer.evaluate(_OVERLAPS)
    assert found["labels"] > 5 and found["pairs"] == []
