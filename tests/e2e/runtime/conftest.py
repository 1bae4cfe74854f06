import pytest
from harness import Server


@pytest.fixture(scope="module")
def bare_server():
    """With no spare guests, so that each VMM is one of the test's sandboxes."""
    with Server(AIRLOCK_POOL_SIZE=0, AIRLOCK_SLOTS=0) as running:
        yield running
