"""Sandbox policies, ceilings and profiles, through the native API."""

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.verification import PolicyBuilder, Store
from harness import wait_until
from scripted_node import Refused, allowing, bound, explain, put_secret


def change(policy):
    return {"network_policy": {"mode": "set", "policy": policy}}


def test_a_sandbox_without_a_policy_reaches_nothing(tenant):
    with tenant.create_sandbox() as sandbox:
        tenant.request("GET", f"{sandbox.path}/network-policy", expect=404)
        answer = explain(sandbox, "https://api.test/")
    assert not answer["allowed"]
    assert answer["message"] == (
        "GET api.test:443/ is denied by rule sandbox:default: no rule allows it"
    )


def test_a_change_is_pushed_before_it_is_acknowledged(tenant, node):
    first = {"egress": {"allow": [{"domain": "a.test"}]}}
    with tenant.create_sandbox(network_policy=first) as sandbox:
        before = tenant.request("GET", f"{sandbox.path}/network-policy", expect=200)
        assert before.json == {
            "version": "v1",
            "egress": {"default_action": "deny", "deny": []} | first["egress"],
        }
        node.refreshed.clear()
        tenant.call("PATCH", sandbox.path, change(allowing("b.test")))
        assert sandbox.id in node.refreshed
        after = tenant.request("GET", f"{sandbox.path}/network-policy", expect=200)
        assert after.headers["ETag"] != before.headers["ETag"]
        assert not explain(sandbox, "a.test")["allowed"]
        assert explain(sandbox, "b.test")["allowed"]
        tenant.call("PATCH", sandbox.path, {"network_policy": {"mode": "inherit_template_default"}})
        assert not explain(sandbox, "b.test")["allowed"]


@pytest.mark.parametrize(
    ("policy", "field"),
    [
        ({}, "egress"),
        (allowing("b.test", {"cidr": "10.0.0.0/33"}), "egress.allow[1].cidr"),
        (allowing("b.test", credentials=[{"host": "b.test", "secret": "no"}]), "credentials[0]"),
        (allowing("b.test", profiles=["unknown"]), "profiles"),
    ],
)
def test_an_invalid_policy_is_refused_whole(tenant, policy, field):
    with tenant.create_sandbox(network_policy=allowing("a.test")) as sandbox:
        created = {"template": "default", "network_policy": policy}
        for reply in (
            tenant.request("PATCH", sandbox.path, change(policy) | {"metadata": {"a": "b"}}),
            tenant.request("POST", "/v1/sandboxes", created),
        ):
            assert reply.status in (400, 422)
            assert reply.details["field"] == f"network_policy.{field}"
        assert explain(sandbox, "a.test")["allowed"]
        assert not explain(sandbox, "b.test")["allowed"]
        assert [(s["id"], s["metadata"]) for s in tenant.get("/v1/sandboxes")["data"]] == [
            (sandbox.id, {})
        ]


def test_a_tenants_ceiling_binds_it_alone(control, tenant):
    path = f"/v1/egress-ceiling?tenant={tenant.tenant['name']}"
    other = control.api.create_tenant()
    with (
        tenant.create_sandbox(network_policy=allowing("*")) as limited,
        other.create_sandbox(network_policy=allowing("*")) as free,
    ):
        control.node.refreshed.clear()
        control.api.call("PUT", path, {"egress": {"allow": ["*.corp.test"]}})
        assert control.node.refreshed == [limited.id]
        assert explain(limited, "git.corp.test")["allowed"]
        assert explain(limited, "a.test")["rule"] == "tenant:default"
        assert explain(free, "a.test")["allowed"]
        assert tenant.get(path) == {"egress": {"allow": ["*.corp.test"]}}
        other.request("GET", path, expect=404)
        tenant.request("PUT", path, {}, expect=403)
        tenant.request("DELETE", path, expect=403)
        control.api.delete(path)
        assert explain(limited, "a.test")["allowed"]


def test_the_installation_can_deny_and_force_interception(start_control):
    api = start_control().api
    policy = {"egress": {"allow": ["*.a.test"]}, "tls_interception_exemptions": ["*.a.test"]}
    with api.create_tenant().create_sandbox(network_policy=policy) as sandbox:
        assert not explain(sandbox, "x.a.test")["inspected"]
        ceiling = {
            "egress": {"deny": [{"host": "bad.a.test", "id": "no-bad"}]},
            "tls_interception": "on",
            "tls_interception_exemptions": ["pinned.a.test"],
        }
        api.call("PUT", "/v1/egress-ceiling", ceiling)
        assert explain(sandbox, "bad.a.test")["rule"] == "installation:no-bad"
        assert explain(sandbox, "x.a.test")["inspected"]
        assert not explain(sandbox, "pinned.a.test")["inspected"]


def test_profiles_add_hosts_and_lose_to_a_deny(start_control):
    api = start_control().api
    tenant = api.create_tenant()
    api.call("PUT", "/v1/egress-profiles/audit", {"default": True, "allow": [{"domain": "a.test"}]})
    api.call("PUT", "/v1/egress-profiles/sensor", {"allow": ["s.test"]})
    tenant.request("PUT", "/v1/egress-profiles/mine", {"allow": ["*"]}, expect=403)
    first = tenant.get("/v1/egress-profiles?limit=1")
    second = tenant.get(f"/v1/egress-profiles?limit=1&cursor={first['next_cursor']}")
    assert [item["name"] for item in first["data"] + second["data"]] == ["audit", "sensor"]
    assert second["next_cursor"] is None

    def reachable(header=None, **fields):
        with tenant.create_sandbox({"X-Space-Egress-Profiles": header}, **fields) as sandbox:
            return [host for host in ("a.test", "s.test") if explain(sandbox, host)["allowed"]]

    assert reachable() == ["a.test"]
    assert reachable("+sensor -audit") == ["s.test"]
    assert reachable(network_policy={"egress": {"deny": "a.test"}, "profiles": ["sensor"]}) == [
        "s.test"
    ]
    for header in ("+unknown", "sensor", "+sensor -sensor", "+"):
        headers = {"X-Space-Egress-Profiles": header}
        tenant.request("POST", "/v1/sandboxes", {"template": "base"}, headers=headers, expect=400)


def test_a_change_that_a_node_missed_is_reported_and_pushed_again(start_control):
    control = start_control()
    with control.api.create_sandbox() as sandbox:
        control.node.is_failing = True
        reply = control.api.request("PUT", "/v1/egress-ceiling", {}, expect=503)
        assert "the change is stored" in reply.error["message"]
        control.node.refreshed.clear()
        control.node.is_failing = False
        wait_until(lambda: sandbox.id in control.node.refreshed, "the retry")


def test_a_gateway_gets_certificates_only_for_what_it_intercepts(tenant, node):
    def public_key(curve):
        key = ec.generate_private_key(curve).public_key()
        form = serialization.PublicFormat.SubjectPublicKeyInfo
        return key.public_bytes(serialization.Encoding.PEM, form).decode()

    key = public_key(ec.SECP256R1())
    ca = x509.load_pem_x509_certificate(tenant.request("GET", "/v1/egress-ca", expect=200).body)
    policy = allowing("*.a.test", tls_interception_exemptions=["pinned.a.test"])
    with tenant.create_sandbox(network_policy=policy) as sandbox:
        for host in ("x.a.test", f"{'y' * 63}.a.test"):
            reply = node.call("certificate", sandbox, host=host, public_key=key)
            leaf = x509.load_pem_x509_certificate(reply["certificate"].encode())
            verifier = PolicyBuilder().store(Store([ca])).build_server_verifier(x509.DNSName(host))
            assert verifier.verify(leaf, []) == [leaf, ca]
            assert 0 <= leaf.not_valid_after_utc.timestamp() - reply["expires_at"] / 1000 < 60
        for host in ("b.test", "pinned.a.test", "*.a.test", "x.a.test,DNS:b.test"):
            with pytest.raises(Refused):
                node.call("certificate", sandbox, host=host, public_key=key)
        for wrong in ("", public_key(ec.SECP384R1())):
            with pytest.raises(Refused, match="P-256"):
                node.call("certificate", sandbox, host="x.a.test", public_key=wrong)


def test_placeholders_stand_in_for_secrets(tenant, node):
    put_secret(tenant, "key", "the-real-value")
    shared = {"credentials": [{"host": "b.test", "secret": "key", "env": ["SHARED", "MINE"]}]}
    tenant.call("PUT", "/v1/scope-policies/project:web", shared)
    with bound(tenant, "project:web/user:ann", secret="key", env="OWN") as sandbox:
        assert node.environments[sandbox.id] == dict.fromkeys(
            ("OWN", "SHARED", "MINE"), "airlock-placeholder"
        )
    with tenant.create_sandbox(scope="project:web", env={"MINE": "kept"}) as sandbox:
        assert node.environments[sandbox.id] == {"SHARED": "airlock-placeholder", "MINE": "kept"}
    with tenant.create_sandbox(scope="project:other") as sandbox:
        assert node.environments[sandbox.id] == {}
