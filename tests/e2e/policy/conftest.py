import pytest
from scripted_node import Control


@pytest.fixture(scope="session")
def control():
    with Control() as running:
        yield running


@pytest.fixture
def start_control():
    """Starts control for this test alone, with the given settings."""
    started = []

    def start(**settings):
        started.append(Control(**settings))
        return started[-1].start()

    yield start
    for server in started:
        server.close()


@pytest.fixture
def node(control):
    return control.node


@pytest.fixture
def tenant(control):
    return control.api.create_tenant()
