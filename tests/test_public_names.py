import ast
import subprocess
import sys
from pathlib import Path

import crewviz


def test_every_public_name_resolves_and_has_a_docstring():
    assert [name for name in crewviz.__all__ if not getattr(crewviz, name).__doc__] == []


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
