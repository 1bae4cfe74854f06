import pytest
from native_support import CheckedApi


@pytest.fixture(scope="module")
def api(server):
    return CheckedApi(server.url, server.key)
