"""Tests that need a provider's package skip without it. To run all: make test-versions ARGS="--only providers"."""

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


@pytest.fixture(autouse=True)
def skip_without_its_package(request):
    """For any test that is parametrised by `route`."""
    route = getattr(request.node, "callspec", None) and request.node.callspec.params.get("route")
    if route and not ROUTES[route].is_installed:
        pytest.skip(f"needs {ROUTES[route].package}")
