"""What must hold on every supported CrewAI. `make test-versions` runs this folder with only crewviz and pytest."""

import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    """Real kickoffs write their output files to the current folder."""
    monkeypatch.chdir(tmp_path)
    # Older versions of CrewAI keep their storage here, and ask a new user about tracing.
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.getbasetemp()))
    monkeypatch.setenv("CREWAI_TESTING", "true")


@pytest.fixture
def wire_is_openai(wire, monkeypatch):
    """For projects that name a model and no server."""
    monkeypatch.setenv("OPENAI_BASE_URL", wire.url)
    monkeypatch.setenv("OPENAI_API_BASE", wire.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
