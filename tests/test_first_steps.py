"""What a newcomer tries first, with no key."""

import re
from pathlib import Path

import crewviz
from tests.support.scaffold import scaffold

ROOT = Path(__file__).parents[1]


def test_the_readmes_example_shows_a_growing_prompt():
    *set_up, last = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1].splitlines()
    names = {}
    exec("\n".join(set_up), names)
    first, second, third = (task.input_tokens for task in eval(last, names).run.tasks)
    assert first + 1000 < second + 500 < third


def test_the_classic_scaffold_is_explored(tmp_path):
    run = crewviz.explore(scaffold(tmp_path, classic=True)).run
    assert [(task.name, task.status) for task in run.tasks] == [
        ("research_task", "completed"),
        ("reporting_task", "completed"),
    ]
    assert run.tasks[0].output in run.tasks[1].first_prompt.messages[-1]["content"]


def anchors_of(page):
    """Return the anchors that GitHub gives to the headings of a Markdown page."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def test_the_manuals_links_lead_somewhere():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "bench" / "README.md", *(ROOT / "docs").rglob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)]+)", page.read_text("utf-8"))]
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_the_readme_links_to_every_page_of_the_manual():
    readme = (ROOT / "README.md").read_text("utf-8")
    pages = [page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md")]
    assert [page for page in pages if f"]({page})" not in readme] == []
