import pytest


@pytest.fixture
def bench(wire, tmp_path, monkeypatch):
    """Builds crews on the loopback server. Anything that CrewAI does by default goes there too."""
    from tests.support.bench import Bench

    monkeypatch.setenv("OPENAI_BASE_URL", wire.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    monkeypatch.chdir(tmp_path)
    return Bench(wire)
