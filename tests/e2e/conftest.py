"""Fixtures for every end-to-end test. AIRLOCK_BIN picks the binary under test."""

import os

import pytest
from harness import STANDIN, Server


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: slow, so it runs only with --full")
    config.addinivalue_line("markers", "vm: needs a real guest, not the stand-in node")
    if not os.environ.get("AIRLOCK_TEST_ISOLATED") and not config.option.collectonly:
        raise pytest.UsageError("run these tests under scripts/isolated")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("full") and not config.getoption("--full"):
            item.add_marker(pytest.mark.skip(reason="slow: runs with --full"))
        if item.get_closest_marker("vm") and STANDIN:
            item.add_marker(pytest.mark.skip(reason="needs a real guest"))
        if not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(180, func_only=True))


@pytest.fixture(scope="session")
def server():
    """One server with default settings, for the whole run."""
    with Server() as running:
        yield running


@pytest.fixture
def start_server():
    """Starts servers for this test alone: start_server(AIRLOCK_POOL_SIZE="0")."""
    servers = []

    def start(*arguments, **settings):
        servers.append(Server(*arguments, **settings))
        return servers[-1].start()

    yield start
    for started in servers:
        started.close()


@pytest.fixture(scope="session")
def api(server):
    return server.api


@pytest.fixture(scope="session")
def cli(server):
    return server.cli


@pytest.fixture(scope="module")
def sandbox(api):
    """A running sandbox that the tests of one file share."""
    with api.create_sandbox() as created:
        yield created


@pytest.fixture
def fresh_sandbox(api):
    with api.create_sandbox() as created:
        yield created
