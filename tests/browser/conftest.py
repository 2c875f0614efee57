"""Chromium, and one JupyterLab for all the browser tests."""

import pytest
from playwright.sync_api import expect

from tests.support.lab import PATIENCE_MS, chromium, chromium_path, jupyter_lab

expect.set_options(timeout=PATIENCE_MS / 2)


@pytest.fixture(scope="module")
def browser():
    """Closed after each module: Playwright keeps an event loop running, which a plain kickoff would trip over."""
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def lab_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="session")
def lab(lab_folder):
    chromium_path()
    with jupyter_lab(lab_folder) as lab:
        yield lab
