"""What must hold on every supported CrewAI. `make test-versions` runs this folder with only crewviz and pytest."""

import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    """Real kickoffs write their output files to the current folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def wire_is_openai(wire, monkeypatch):
    """For projects that name a model and no server."""
    monkeypatch.setenv("OPENAI_BASE_URL", wire.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
