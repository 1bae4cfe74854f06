"""Stores, OAuth2, the layers above a sandbox and drafted policies, with real gateways."""

import pytest
from harness import Server, wait_until
from rig import EgressServer, Guest, Secret, policy, read_to_end


def tokens_seen(internet, target="/"):
    return [seen.values("authorization") for seen in internet.requests if seen.target == target]


def test_oauth2_tokens_are_injected_masked_and_renewed(new_guest, internet, secret):
    def issue(origin):
        origin.read_body()
        count = len(tokens_seen(internet, "/token"))
        origin.reply({"access_token": f"dummy-access-{count}", "expires_in": 3600 * (count - 1)})

    internet.routes["/token"] = issue
    internet.routes["/"] = lambda origin: origin.reply(origin.headers["Authorization"].encode())
    binding = secret.at("api.test", token_url="https://login.test/token", client_id="agent")
    guest = new_guest(policy("api.test", credentials=[binding]))

    def renewed():
        assert guest.https("api.test").body == b"Bearer " + b"*" * len("dummy-access-1")
        return tokens_seen(internet)[-2:] == [["Bearer dummy-access-2"]] * 2

    wait_until(renewed, "the second token")
    assert len(tokens_seen(internet, "/token")) == 2
    assert guest.resolve("login.test") is None


def test_a_store_that_fails_closes_the_request(new_guest, internet, egress_settings):
    stored = {"status": 503}
    internet.routes["/v1/secret/data/model"] = lambda origin: origin.reply(
        {"data": {"data": {"value": stored.get("value")}}}, stored["status"]
    )
    settings = {
        "AIRLOCK_VAULT_ADDR": "http://vault.test",
        "AIRLOCK_VAULT_TOKEN": "dummy",
        "AIRLOCK_SECRET_CACHE_SECONDS": 1,
    }
    with EgressServer(**egress_settings, **settings) as server:
        server.cli("secret", "set", "key", "--from-vault", "model")
        document = policy("api.test", credentials=[{"secret": "key", "host": "api.test"}])
        guest = new_guest(document, server)
        reply = guest.https("api.test")
        assert reply.status >= 500 and tokens_seen(internet) == []
        assert b"the credential key is not available: Vault answered with status 503" in reply.body
        guest.logged(action="error", host="api.test")

        def arrives(value):
            stored.update(status=200, value=value)
            return guest.https("api.test").status == 200 and tokens_seen(internet)[-1] == [
                f"Bearer {value}"
            ]

        wait_until(lambda: arrives("dummy-first"), "the store's value")
        wait_until(lambda: arrives("dummy-rotated"), "the rotation")
        guest.close()


@pytest.mark.parametrize("layer", ["tenant", "organization"])
def test_a_change_above_closes_connections(egress_server, new_guest, internet, layer):
    tenant = egress_server.api.create_tenant()
    document = policy("a.test:7", "b.test:7")
    neighbour = new_guest(document)
    guest = Guest(egress_server, internet, document, tenant)
    try:
        revoked, *kept = [
            guest.connect("a.test", 7),
            guest.connect("b.test", 7),
            neighbour.connect("a.test", 7),
        ]

        def echoes(connection):
            connection.sendall(b"\0")
            return connection.recv(1) == b"\0"

        assert all(map(echoes, [revoked, *kept]))
        limit = {"egress": {"deny": ["a.test"]}}
        if layer == "tenant":
            egress_server.api.call("PUT", f"/v1/egress-ceiling?tenant={tenant.tenant['id']}", limit)
        else:
            tenant.call("PUT", "/v1/scope-policies/organization", limit)
        assert read_to_end(revoked) == b""
        assert all(map(echoes, kept))
        guest.logged(action="deny", rule=f"{layer}:egress.deny[0]")
    finally:
        guest.close()


def test_a_drafted_policy_repeats_the_run_and_nothing_else(egress_server, new_guest, internet):
    secret = Secret(egress_server.api)
    guest = new_guest(policy("*.test", "mail.test:25", credentials=[secret.at("api.test")]))

    def work():
        assert guest.https("api.test", "/v1/chat?stream=1", "POST", body=b"{}").status == 200
        assert guest.http("files.test", "/a/b.txt", port=8080).status == 200
        with guest.connect("mail.test", 25) as connection:
            assert connection.recv(99) == b"220 ready\r\n"

    work()
    for host in ("api.test", "files.test", "mail.test"):
        guest.logged(host=host, kind="connection" if host == "mail.test" else "request")
    draft = egress_server.api.get(f"{guest.sandbox.path}/network-policy:suggest")["policy"]
    guest.set_policy(draft)
    work()
    assert tokens_seen(internet, "/v1/chat?stream=1") == [[f"Bearer {secret.value}"]] * 2
    assert guest.https("api.test", "/v1/chat").status == 403
    assert guest.https("api.test", "/v1/files", "POST").status == 403
    assert guest.http("files.test", "/a/b.txt").status == 403
    assert guest.resolve("other.test") is None


@pytest.mark.vm
@pytest.mark.full
def test_a_finished_run_leaves_its_log_to_draft_from(internet, egress_settings, tmp_path):
    (tmp_path / "key").write_text("dummy-from-a-file\n")
    with Server(AIRLOCK_SECRETS_DIR=tmp_path, **egress_settings) as server:
        server.cli("secret", "set", "KEY", "--from-file", "key")
        fetch = ("--", "curl", "-fsS", "https://api.test/v1/models")
        assert (
            server.cli("run", "--allow", "*.test", "--secret", "KEY@api.test", *fetch).stdout
            == "ok"
        )
        (entry,) = (e for e in server.cli.json("egress", "log") if e["kind"] == "request")
        assert (entry["path"], entry["credentials"]) == ("/v1/models", ["KEY"])
        (tmp_path / "draft.yaml").write_text(server.cli("policy", "suggest").stdout)
        assert server.cli("run", "--policy", tmp_path / "draft.yaml", *fetch).stdout == "ok"
    assert tokens_seen(internet, "/v1/models")[0] == ["Bearer dummy-from-a-file"]
