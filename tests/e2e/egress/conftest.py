import pytest
from rig import GRANTED_RANGE, EgressServer, Guest, Internet, Secret


@pytest.fixture(scope="module")
def shared_internet(tmp_path_factory):
    """For one file: its resolver answers every name, which other tests do not expect."""
    made = Internet(tmp_path_factory.mktemp("internet"))
    yield made
    made.close()


@pytest.fixture
def internet(shared_internet):
    shared_internet.reset()
    return shared_internet


@pytest.fixture(scope="module")
def egress_settings(shared_internet):
    return {
        "AIRLOCK_EGRESS_EXTRA_CA": shared_internet.authority.path,
        "AIRLOCK_EGRESS_ALLOW_PRIVATE": GRANTED_RANGE,
    }


@pytest.fixture(scope="module")
def egress_server(egress_settings):
    with EgressServer(AIRLOCK_LOG_LEVEL="debug", **egress_settings) as running:
        yield running


@pytest.fixture
def new_guest(egress_server, internet):
    """Makes guests for this test: new_guest(policy(...))."""
    guests = []

    def make(document, server=egress_server):
        guests.append(Guest(server, internet, document))
        return guests[-1]

    yield make
    for guest in guests:
        guest.close()


@pytest.fixture
def secret(egress_server):
    return Secret(egress_server.api)
