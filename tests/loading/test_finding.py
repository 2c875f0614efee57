"""Crews that are harder to reach: after a kickoff, in a subclass, an inner function, a cell or another folder."""

from textwrap import indent

import pytest

import crewviz
from crewviz import LoadError, load_crew
from tests.loading.projects import BEYOND, CREW, IMPORTS, KICKOFF, NEW_CREW, PARTS, crew_class, notebook, one_task

TOWN = {"town": "Tórshavn"}
SECOND = "Crew(agents=[guide], tasks=[Task(description=f'Print {first.raw}', expected_output='Ink.', agent=guide)])"


def block(code, depth=1):
    return indent(code, "    " * depth)


def two_crews(one="one", two="two", start="one.kickoff()"):
    return f"{PARTS}{one} = {NEW_CREW}\nfirst = {start}\n{two} = {SECOND}\n{two}.{KICKOFF}\n{BEYOND}"


LATER = {
    "variables": ({"main.py": IMPORTS + two_crews()}, "two"),
    "one variable": ({"main.py": IMPORTS + two_crews("one", "one")}, "one-2"),
    "one function": ({"main.py": f"{IMPORTS}def main():\n{block(two_crews())}main()"}, "main-2"),
    "cells": ({"a.ipynb": notebook(IMPORTS, *two_crews("one", "one", "await one.akickoff()").splitlines())}, "one-2"),
    "batch": ({"main.py": IMPORTS + two_crews(start="one.kickoff_for_each([{}])[0]")}, "two"),
    "task output": ({"main.py": IMPORTS + two_crews(start="one.kickoff() and route.output")}, "two"),
}


@pytest.mark.parametrize("case", LATER)
def test_a_later_crew_is_offered_and_opens_by_its_name(write, provider, case):
    files, name = LATER[case]
    root = write(files)
    for path in (root, root / next(iter(files))):
        first = load_crew(path)
        assert len(first.crew.tasks) == 2
        assert any(f"Not shown: {name}. " in note for note in first.notes)
        later = load_crew(path, name)
        assert later.inputs == TOWN
        assert "Print <earlier result" in crewviz.rehearse(later).tasks[0].first_prompt.messages[1]["content"]
    with pytest.raises(crewviz.InputError, match="the kickoff at"):
        crewviz.record(later)
    assert (provider.requests, (root / "beyond").exists()) == ([], False)


INIT = f"    def __init__(self):\n{block(PARTS, 2)}        super().__init__(agents=[guide], tasks=[route, leaflet])\n"
SUBCLASS = f"{IMPORTS}class Walks(Crew):\n{INIT}"
OWN_CREW = NEW_CREW.replace("Crew", "Walks")


@pytest.mark.parametrize(
    "files",
    [
        {"walks.py": SUBCLASS},
        {"walks.py": SUBCLASS, "main.py": f"from walks import Walks\nWalks().{KICKOFF}"},
        {"walks.py": f"{IMPORTS}class Base(Crew): ...\nclass Walks(Base):\n{INIT}"},
        {
            "base.py": f"{IMPORTS}class Walks(Crew): ...",
            "main.py": f"{IMPORTS}from base import Walks\n{PARTS}{OWN_CREW}.{KICKOFF}",
        },
        {
            "walks.py": f"{IMPORTS}class Walks(Crew):\n    @classmethod\n    def make(cls):\n{block(PARTS, 2)}"
            f"        return {NEW_CREW.replace('Crew', 'cls')}"
        },
    ],
    ids=["alone", "called elsewhere", "grandchild", "only a base", "class method"],
)
@pytest.mark.parametrize("name", [None, "Walks"])
def test_a_subclass_of_crew(write, files, name):
    loaded = load_crew(write(files), name)
    assert (type(loaded.crew).__name__, loaded.inputs) == ("Walks", TOWN if "main.py" in files else {})
    assert len(crewviz.rehearse(loaded).tasks) == 2


HANDLER = f"def answer(town):\n    return {NEW_CREW}.kickoff({{'town': town}})\n"
LAMBDA = f"lambda town: {NEW_CREW}.kickoff({{'town': town}})"


@pytest.mark.parametrize(
    "code",
    [
        f"def create_app():\n{block(HANDLER)}    return answer",
        f"def create_app():\n    @ui.post('/')\n{block('async ' + HANDLER)}",
        f"def create_app():\n    def page():\n{block(HANDLER, 2)}",
        f"def create_app():\n{block(HANDLER)}    raise SystemExit('No display')",
        f"class App:\n    def __init__(self):\n{block(HANDLER, 2)}",
        f"if __name__ == '__main__':\n{block(HANDLER)}    ui.serve(answer)",
        f"answer = {LAMBDA}",
        f"ui.button(on_click={LAMBDA})",
        f"def create_app():\n    ui.button(on_click={LAMBDA})",
    ],
)
def test_a_crew_in_an_inner_function_or_a_lambda(write, code):
    loaded = load_crew(write({"app.py": f"import absent_ui as ui\n{IMPORTS}{PARTS}{code}\n"}))
    assert (len(loaded.crew.tasks), loaded.inputs) == (2, {"town": "<town>"})


def test_an_error_that_the_caller_is_handling_is_not_taken_for_the_projects(write):
    root = write({"a.py": f"missing\n{CREW}", "b.py": CREW})
    try:
        load_crew(root)
    except LoadError:
        with pytest.raises(LoadError, match=r"a\.py:1: NameError"):
            load_crew(root, "a.py")


def saving(files):
    return [f"%%writefile {name}\n{text}" for name, text in files.items()]


SCRIPT = {"main.py": f"from crew import Walks\nif __name__ == '__main__':\n    Walks().crew().{KICKOFF}"}


@pytest.mark.parametrize(
    "cells",
    [
        [*saving(crew_class()), f"from crew import Walks\nWalks().crew().{KICKOFF}"],
        [*saving(crew_class() | SCRIPT), "!cat main.py", "!python main.py"],
        [*saving(crew_class() | SCRIPT), "!crewai run"],
        [*saving({"walks.py": f"{CREW}crew.{KICKOFF}"}), "%run walks.py"],
        [*saving({"walks.py": f"{CREW}crew.{KICKOFF}"}), "!streamlit run walks.py &>log &"],
        [*saving({"walks.py": IMPORTS + PARTS, "-a walks.py": f"{NEW_CREW}.{KICKOFF}"})],
    ],
    ids=["imported", "python", "crewai run", "%run", "streamlit", "appended, never run"],
)
def test_a_notebook_that_writes_its_files(write, cells):
    loaded = load_crew(write({"walks.ipynb": notebook(*cells)}))
    assert (loaded.inputs, loaded.crew.agents[0].backstory) == (TOWN, "Knows the café by the harbour.")
    assert len(crewviz.rehearse(loaded).tasks) == 2


def test_a_notebooks_cell_wins_over_the_file_that_it_wrote_before(write):
    script = f"{CREW}crew.{KICKOFF}"
    cells = [*saving({"walks.py": script}), "%run walks.py"]
    root = write({"walks.ipynb": notebook(*cells), "walks.py": script.replace("Tórshavn", "Vík")})
    assert load_crew(root).inputs == {"town": "Vík"}
    assert load_crew(root / "walks.ipynb").inputs == TOWN


BUILDER = f"def work():\n    return {NEW_CREW}\n"


@pytest.mark.parametrize(
    "files",
    [
        {"src/walks/walks.py": f"{IMPORTS}from .parts import *\n{BUILDER}", "src/walks/parts.py": IMPORTS + PARTS},
        {"src/walks/crew.py": f"{IMPORTS}from ..parts import *\n{BUILDER}", "src/parts.py": IMPORTS + PARTS},
        {"app/walks/crew.py": f"{IMPORTS}from ..parts import *\n{BUILDER}", "app/parts.py": IMPORTS + PARTS},
        {
            "app/walks/crew.py": f"from .staff import *\n{BUILDER}",
            "app/walks/staff.py": "from ..parts import *",
            "app/parts.py": IMPORTS + PARTS,
        },
        {"crew.py": f"from .parts import *\n{BUILDER}", "parts.py": IMPORTS + PARTS},
    ],
    ids=["named as its folder", "up to src", "up a folder", "a neighbour goes up", "at the root"],
)
def test_relative_imports_in_folders_with_no_init(write, files):
    assert len(load_crew(write({"requirements.txt": "", **files})).crew.tasks) == 2


UV = "[tool.uv.sources]\nshapes = "


@pytest.mark.parametrize("inside", ["", "src/"])
@pytest.mark.parametrize(
    "files",
    [
        {"team/pyproject.toml": UV + '{ path = "../shapes", editable = true }'},
        {"team/pyproject.toml": UV + '[{ path = "../shapes", marker = "os_name == \'posix\'" }]'},
        {
            "team/pyproject.toml": UV + "{ workspace = true }",
            "pyproject.toml": 'tool.uv.workspace.members = ["*", "."]',
        },
        {"team/pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.10"\nshapes = { path = "../shapes" }'},
        {"team/requirements.txt": "crewai\n-e ../shapes[all]\n"},
        {"team/requirements.txt": "../kit", "kit/pyproject.toml": UV + '{ path = "../shapes" }'},
    ],
    ids=["uv", "uv with markers", "workspace", "poetry", "requirements", "through another"],
)
def test_a_dependency_in_another_folder(write, files, inside):
    model = "from pydantic import BaseModel\nclass Leaflet(BaseModel):\n    pages: int\n"
    script = one_task("from shapes import Leaflet", task="output_pydantic=Leaflet")
    root = write({**files, "team/main.py": script, f"shapes/{inside}shapes/__init__.py": model})
    assert list(load_crew(root / "team").crew.tasks[0].output_pydantic.model_fields) == ["pages"]


@pytest.mark.parametrize("text", ["[tool", "tool = 1", UV + "3", UV + '{ path = "../gone" }'])
def test_a_broken_pyproject_does_not_stop_the_load(write, text):
    loaded = load_crew(write({"pyproject.toml": text, "main.py": CREW}))
    assert any("pyproject.toml cannot be read" in note for note in loaded.notes) == (text == "[tool")


def test_a_crew_class_in_a_file_that_is_named_like_a_test(write):
    files = crew_class()
    files["test_crew.py"] = files.pop("crew.py")
    assert load_crew(write(files)).crew.name == "Walks"
