"""One tenant cannot hold all of the server's requests."""

import contextlib

from harness import wait_until
from port_site import Site

TOTAL = 16


def test_a_busy_tenant_leaves_room_for_the_rest(start_server):
    other = start_server(AIRLOCK_CONNECTIONS_MAX=TOTAL).api
    busy = other.create_tenant()
    site = Site(busy.create_sandbox())
    link = site.share()["path_url"]
    made = busy.post(f"{site.sandbox.path}/commands", {"command": ["sleep", "600"]})["attach"]
    token = {"Authorization": f"Bearer {made['token']}"}

    with contextlib.ExitStack() as held:
        for _ in range(TOTAL // 4):
            assert held.enter_context(site.open(link + "quiet")).status == 200
        assert b"4 requests to ports" in site.visit(link, expect=429).body
        busy.request("GET", site.proxy, expect=429)
        tunnel = {"Connection": "upgrade", "Upgrade": "tcp"}
        busy.request("GET", f"{site.ports}/9000/tunnel", headers=tunnel, expect=429)

        for headers in [{}, token] * (TOTAL // 4):
            stream = held.enter_context(busy.open("GET", made["events_url"], headers=headers))
            assert stream.status == 200
        refusal = busy.request("GET", "/v1/sandboxes", expect=429)
        assert (refusal.error["code"], refusal.error["retryable"]) == ("rate_limited", True)
        busy.request("GET", made["events_url"], headers=token, expect=429)
        busy.request("GET", "/v2/sandboxes", expect=429)  # E2B's

        busy.request("GET", "/healthz", expect=200)
        other.request("GET", "/v1/sandboxes", expect=200)

    wait_until(lambda: busy.request("GET", site.proxy).status == 200, "the quota to return")
