"""The audit log, and policies drafted from it."""

import json

import pytest
from harness import read_events
from scripted_node import Refused, bound, explain, put_secret

EVENTS = {"Accept": "text/event-stream"}


def request(path, method="GET", host="api.test", **fields):
    entry = {"kind": "request", "action": "allow", "host": host, "port": 443, "protocol": "https"}
    return entry | {"method": method, "path": path, "rule": "sandbox:egress.allow[0]"} | fields


def paths(page):
    return [entry["path"] for entry in page["data"]]


def test_entries_are_paged_private_and_outlive_their_sandbox(control, tenant, node):
    with tenant.create_sandbox() as sandbox, tenant.create_sandbox() as sibling:
        node.call("log", sandbox, entries=[request("/1"), request("/2")])
        node.call("log", sibling, entries=[request("/sibling")])
        node.call("log", sandbox, entries=[request("/3", bytes_sent=5, credentials=["key"])])
    log = f"{sandbox.path}/egress-log"
    first = tenant.get(f"{log}?limit=2")
    rest = tenant.get(f"{log}?limit=2&cursor={first['next_cursor']}")
    assert (paths(first), paths(rest), rest["next_cursor"]) == (["/1", "/2"], ["/3"], None)
    assert {"sandbox_id": sandbox.id, "bytes_sent": 5, "credentials": ["key"]}.items() <= rest[
        "data"
    ][0].items()
    assert paths(tenant.get("/v1/egress-log?tail=2")) == ["/sibling", "/3"]
    other = control.api.create_tenant()
    assert other.get("/v1/egress-log")["data"] == []
    other.request("GET", log, expect=404)
    other.request("GET", log, headers=EVENTS, expect=404)
    other.request("GET", f"{sandbox.path}/network-policy:suggest", expect=404)


def test_a_gateways_entries_are_cleaned(tenant, node):
    with tenant.create_sandbox() as sandbox:
        hostile = request("/a?key=dummy", host="a\x1b[2J\nb", sandbox_id="x", id=1, extra="x")
        node.call("log", sandbox, entries=[hostile, request("/dir/" + "x" * 9000), 7])
    cleaned, long, _ = tenant.get(f"{sandbox.path}/egress-log")["data"]
    assert (cleaned["path"], cleaned["host"], long["path"]) == ("/a", "a?[2J?b", "/dir/")
    assert cleaned["sandbox_id"] == sandbox.id
    assert "extra" not in cleaned


def test_following_resumes_and_ends_with_the_sandbox(tenant, node):
    sandbox = tenant.create_sandbox()
    log = f"{sandbox.path}/egress-log"
    node.call("log", sandbox, entries=[request("/old")])
    with tenant.open("GET", f"{log}?tail=0", headers=EVENTS) as response:
        node.call("log", sandbox, entries=[request("/1"), request("/2")])
        event = next(read_events(response))
    assert event.data["path"] == "/1"
    with tenant.open("GET", log, headers=EVENTS | {"Last-Event-ID": event.id}) as response:
        sandbox.delete()
        events = [(event.type, event.data.get("path")) for event in read_events(response)]
    assert events == [("entry", "/2"), ("closed", None)]


def test_the_log_is_bounded_for_each_sandbox_and_tenant(start_control):
    control = start_control(
        AIRLOCK_EGRESS_LOG_SANDBOX_ENTRIES=3, AIRLOCK_EGRESS_LOG_TENANT_ENTRIES=5
    )
    quiet = control.api.create_tenant()
    control.node.call("log", quiet.create_sandbox(), entries=[request("/quiet")])
    first, second = control.api.create_sandbox(), control.api.create_sandbox()
    control.node.call("log", first, entries=[request(f"/a{n}") for n in range(9)])
    assert paths(control.api.get("/v1/egress-log")) == ["/a6", "/a7", "/a8"]
    control.node.call("log", second, entries=[request(f"/b{n}") for n in range(3)])
    assert paths(control.api.get("/v1/egress-log")) == ["/a7", "/a8", "/b0", "/b1", "/b2"]
    assert paths(quiet.get("/v1/egress-log")) == ["/quiet"]


def test_a_flood_pushes_out_no_siblings_entries(start_control):
    control = start_control(
        AIRLOCK_EGRESS_LOG_SANDBOX_ENTRIES=3, AIRLOCK_EGRESS_LOG_TENANT_ENTRIES=5
    )
    quiet, noisy = control.api.create_sandbox(), control.api.create_sandbox()
    control.node.call("log", quiet, entries=[request("/quiet")])
    for size in (2, 2, 9, 1, 3):
        control.node.call("log", noisy, entries=[request(f"/{n}") for n in range(size)])
    assert paths(control.api.get("/v1/egress-log")) == ["/quiet", "/0", "/1", "/2"]


def test_a_gateway_that_logs_without_end_is_slowed_alone(tenant, node):
    def flood(sandbox):
        for _ in range(400):
            node.call("log", sandbox, entries=[{}] * 256)

    with tenant.create_sandbox() as greedy, tenant.create_sandbox() as neighbour:
        with pytest.raises(Refused, match="AIRLOCK_EGRESS_LOG_RATE"):
            flood(greedy)
        node.call("log", neighbour, entries=[request("/kept")])
        assert paths(tenant.get(f"{neighbour.path}/egress-log")) == ["/kept"]


def test_the_cli_prints_and_follows(control, tenant, node):
    env = {"AIRLOCK_API_KEY": tenant.key}
    sandbox = tenant.create_sandbox()
    denied = {"kind": "dns", "action": "deny", "host": "b.test", "rule": "sandbox:default"}
    node.call("log", sandbox, entries=[request("/v1", status=200, credentials=["key"]), denied])
    lines = control.cli("egress", "log", sandbox.id, env=env).stdout.splitlines()
    assert [line.split(" ", 1)[1] for line in lines] == [
        'allow GET api.test:443/v1 status=200 rule="sandbox:egress.allow[0]" credentials=["key"]',
        'deny  dns b.test rule="sandbox:default"',
    ]
    assert [e["host"] for e in control.cli.json("egress", "log", "--denied", env=env)] == ["b.test"]
    with control.cli.start("egress", "log", "-f", "-n1", "--json", sandbox.id, env=env) as follower:
        assert json.loads(follower.stdout.readline())["host"] == "b.test"
        node.call("log", sandbox, entries=[request("/live")])
        assert json.loads(follower.stdout.readline())["path"] == "/live"
        sandbox.delete()
        assert follower.wait(60) == 0


def test_a_suggested_policy_allows_what_was_seen_and_no_more(control, tenant, node, tmp_path):
    env = {"AIRLOCK_API_KEY": tenant.key}
    put_secret(tenant, "key", "dummy-value")
    with bound(tenant, secret="key") as sandbox:
        entries = [
            request("/v1/chat", "POST", credentials=["key"]),
            request("/", host="denied.test", action="deny", rule="sandbox:default"),
        ]
        node.call("log", sandbox, entries=entries)
        draft = control.cli("policy", "suggest", env=env)
        assert "denied.test:443" in draft.stderr
        (tmp_path / "draft.yaml").write_text(draft.stdout)
        control.cli("policy", "set", sandbox.id, "--policy", tmp_path / "draft.yaml", env=env)
        assert explain(sandbox, "api.test/v1/chat", method="POST")["credentials"] == ["key"]
        assert not explain(sandbox, "api.test/v1/chat")["allowed"]
        for url in ("api.test/v1/files", "api.test:8443/v1/chat", "denied.test"):
            assert not explain(sandbox, url, method="POST")["allowed"]
        wider = control.cli("policy", "suggest", sandbox.id, "--include-denied", env=env)
        assert "denied.test:443" in wider.stdout
