import ast
import doctest
import inspect
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import crewviz
from tests.support.building import agent, chain, crew_of, lookup_tool, task

SCRIPT = """
from crewai import Agent, Crew, Task
guide = Agent(role="Guide", goal="Explain {topic}", backstory="Knows the coast.")
write = Task(description="Write", expected_output="Notes", agent=guide)
Crew(agents=[guide], tasks=[write]).kickoff({"topic": "tides"})
"""


def written_docstring(named):
    """From the source: `dataclass` makes one up for a class that has none, and a class inherits its parent's."""
    return ast.get_docstring(ast.parse(textwrap.dedent(inspect.getsource(named))).body[0])


def test_every_public_name_resolves_and_has_a_docstring():
    assert [name for name in crewviz.__all__ if not written_docstring(getattr(crewviz, name))] == []


def test_every_public_function_has_an_example():
    functions = [each for name in crewviz.__all__ if inspect.isfunction(each := getattr(crewviz, name))]
    assert [function.__name__ for function in functions if ">>> " not in function.__doc__] == []


def examples():
    """The docstrings with examples, read from the source so that collecting them imports nothing."""
    for file in sorted(Path(crewviz.__file__).parent.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and ">>> " in (text := ast.get_docstring(node) or ""):
                yield pytest.param(text, id=node.name)


@pytest.mark.parametrize("docstring", list(examples()))
def test_the_example_runs_and_prints_what_it_says(docstring, tmp_path, monkeypatch, request):
    """Examples may use `crewviz`, this `crew`, a `run` of it, a script at `my_project`, `llm` and `real_run`."""
    monkeypatch.chdir(tmp_path)
    guide = agent(llm=crewviz.ScriptedLLM(), goal="Explain {topic}", tools=[lookup_tool()])
    crew = crew_of(*(task(name, guide) for name in ("research", "draft", "edit")))
    (tmp_path / "my_project").mkdir()
    (tmp_path / "my_project" / "main.py").write_text(SCRIPT)
    names = {"crewviz": crewviz, "crew": crew, "run": crewviz.rehearse(crew, {"topic": "tides"})}
    if "real_run" in docstring:
        names["llm"] = request.getfixturevalue("wire").llm()
        names["real_run"] = crewviz.record(chain(3, names["llm"]))
    test, report = doctest.DocTestParser().get_doctest(docstring, names, "example", None, 0), []
    assert "doctest: +SKIP" not in docstring
    assert doctest.DocTestRunner().run(test, out=report.append).failed == 0, "".join(report)


def test_the_stub_for_editors_lists_the_same_names_from_the_same_modules():
    stub = ast.parse(Path(crewviz.__file__).with_suffix(".pyi").read_text())
    listed = {
        alias.asname: node.module for node in stub.body if isinstance(node, ast.ImportFrom) for alias in node.names
    }
    assert listed == crewviz._HOMES


def test_the_manual_names_every_public_name():
    manual = (Path(__file__).parents[1] / "docs" / "interface.md").read_text()
    assert [name for name in crewviz.__all__ if f"`{name}" not in manual] == []


def test_importing_crewviz_imports_nothing_heavy():
    program = "import crewviz, sys; print(sorted({'crewai', 'plotly', 'pydantic', 'networkx'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
