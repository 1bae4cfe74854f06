import pytest
from port_site import Site


@pytest.fixture(scope="module")
def site(api):
    with api.create_sandbox() as sandbox:
        yield Site(sandbox)
