"""Tests against each provider's own client. `make test-versions` has an environment with all of the clients."""

import gc

import pytest

from tests.support.provider_wire import ROUTES, ProviderWire


@pytest.fixture
def server():
    # LiteLLM leaves Claude's streams open, and httpcore deadlocks if one is collected while it starts a request.
    gc.disable()
    with ProviderWire() as wire:
        yield wire
    gc.enable()


def pytest_report_header():
    if missing := sorted({route.package for route in ROUTES.values() if not route.is_installed}):
        return f'For the tests that need {", ".join(missing)}, run: make test-versions ARGS="--only providers"'
    return None


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(collector):
    """Leave out each case whose `route` parameter needs a package that is not installed."""
    made = yield
    if not isinstance(made, list) or collector.config.getoption("every_provider"):
        return made
    return [case for case in made if _has_its_package(case)]


def _has_its_package(case):
    route = case.callspec.params.get("route") if hasattr(case, "callspec") else None
    return route is None or ROUTES[route].is_installed
