"""Keeps every test offline: CrewAI's own traffic is off and its default model points at loopback."""

import os
import signal
import tempfile

import pytest

_storage = tempfile.TemporaryDirectory(prefix="crewviz-tests-")
os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_TRACING_ENABLED="false",
    CREWAI_DISABLE_VERSION_CHECK="true",
    OTEL_SDK_DISABLED="true",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    CREWAI_STORAGE_DIR=_storage.name,
    OPENAI_BASE_URL="http://127.0.0.1:9/v1",
)
os.environ.pop("OPENAI_API_KEY", None)


@pytest.fixture
def wire():
    """A loopback model server that logs its requests."""
    from tests.support.wire import Wire

    server = Wire()
    yield server
    server.close()


@pytest.fixture
def interruptible():
    """A process started in the background ignores interrupts, unless told otherwise."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
