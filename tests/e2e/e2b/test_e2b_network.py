"""E2B's network options as a real guest meets them, with the gateway tests' small internet."""

import pytest
from e2b_guest import Guest, setting
from egress.rig import GRANTED_RANGE, SERVER_ADDRESS, Internet
from harness import Sandbox

pytestmark = pytest.mark.vm


@pytest.fixture
def internet(tmp_path):
    made = Internet(tmp_path)
    yield made
    made.close()


def test_default_access_denials_and_header_rules(internet, start_server):
    api = start_server(
        AIRLOCK_EGRESS_EXTRA_CA=internet.authority.path,
        AIRLOCK_EGRESS_ALLOW_PRIVATE=GRANTED_RANGE,
        AIRLOCK_POOL_SIZE=0,
    ).api
    api.request("POST", "/secrets", {"name": "Key", "value": "stored"}, expect=201)
    with Guest(api) as guest:
        shell = Sandbox(api, guest.native_path.rpartition("/")[2])

        def reaches(url):
            return shell.exec("curl", "-s", url).stdout == "ok"

        def replace(**options):
            api.request("PUT", f"{guest.path}/network", options, expect=204)

        assert reaches("http://any.test") and reaches(f"http://{SERVER_ADDRESS}")

        replace(denyOut=[SERVER_ADDRESS])
        assert not reaches("http://any.test")

        rules = setting(Authorization="Bearer ${e2b.secrets.Key}", Literal="as given")
        replace(
            denyOut=["0.0.0.0/0"],
            allowOut=["*.api.test"],
            rules={"*.test.test": rules, "a.b.api.test": rules},
        )
        assert reaches("https://a.b.api.test")
        seen = internet.requests[-1]
        assert seen.values("authorization") + seen.values("literal") == [
            "Bearer stored",
            "as given",
        ]
        # A header rule grants no access.
        assert not reaches("https://a.test.test") and not reaches(f"http://{SERVER_ADDRESS}")

        replace(allow_internet_access=False)
        assert not reaches("http://a.b.api.test")
