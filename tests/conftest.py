"""Keeps every test offline: CrewAI's own traffic is off and its default model points at loopback."""

import gc
import itertools
import os
import signal
import tempfile

import pytest

from tests.support import slow_tests, warm_workers

_UNUSED_RULES = pytest.StashKey[list]()
_folder_numbers = itertools.count()
# A scratch copy links each entry of the temporary folder, and /tmp often has hundreds.
if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
    os.environ["TMPDIR"] = tempfile.tempdir = "/var/tmp"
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


def pytest_addoption(parser):
    parser.addoption("--cold-workers", action="store_true", help="start each project's worker as a new Python")
    parser.addoption("--every-provider", action="store_true", help="collect provider tests whose package is missing")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of `make test`, by the rules in tests/support/slow_tests.py")
    # Each HTTP client reads a file of certificates whole, which takes longer than most tests. A folder is read on need.
    os.environ.pop("SSL_CERT_FILE", None)
    os.environ.setdefault("SSL_CERT_DIR", _storage.name)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector off all that collection imports, which stays for good and takes long to search."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.collect()
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session, items):
    """Mark the slow tests, before `-m` selects by that mark."""
    test_ids = [item.nodeid for item in items]
    slow = slow_tests.find_slow(test_ids)
    for item in items:
        if item.nodeid in slow:
            item.add_marker("slow")
    if _is_whole_suite(session):
        session.stash[_UNUSED_RULES] = slow_tests.find_unused_rules(test_ids)


def _is_whole_suite(session):
    config = session.config
    is_narrowed = any(config.getoption(name, None) for name in ("ignore", "ignore_glob", "lf"))
    return config.args == ["tests"] and not is_narrowed and not session.testsfailed


@pytest.fixture
def unused_rules(request):
    """The rules in `slow_tests.py` that match no test. Empty unless the whole suite was collected."""
    return request.session.stash.get(_UNUSED_RULES, [])


@pytest.fixture(scope="session", autouse=True)
def has_warm_workers(request):
    """Fork the workers that open projects, where that is possible and wanted. The value says whether they are."""
    if request.config.getoption("cold_workers") or not warm_workers.CAN_FORK:
        yield False
    else:
        with warm_workers.forking_workers():
            yield True


@pytest.fixture
def tmp_path(tmp_path_factory):
    """An empty folder with few siblings, since a scratch copy links each entry of every folder above its project."""
    group, place = divmod(next(_folder_numbers), 30)
    folder = tmp_path_factory.getbasetemp() / f"tests{group}" / f"test{place}"
    folder.mkdir(parents=True)
    return folder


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
