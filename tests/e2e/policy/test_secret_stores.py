"""Secrets that live outside Airlock: the environment, files, a real Vault, and moto's AWS."""

import json
import shutil
import socket
import subprocess
import urllib.request
import uuid

import boto3
import pytest
from harness import ROOT, wait_until
from moto.server import ThreadedMotoServer
from scripted_node import Refused, allowing, bound, explain, put_secret

VAULT = shutil.which("vault", path=ROOT / "build/tools/vault/bin") or shutil.which("vault")
VAULT_TOKEN = "dummy-root-token"


def refer(api, query="", **source):
    return api.request("PUT", f"/v1/secrets/key{query}", {"source": source})


def value_for(control, api):
    with bound(api, secret="key", header="x-key") as sandbox:
        return control.node.credential(sandbox)["value"]


def test_only_an_operator_refers_to_the_environment(start_control):
    control = start_control(SOME_KEY="from-env", AIRLOCK_VAULT_TOKEN="the-servers-own")
    tenant = control.api.create_tenant()
    for_tenant = f"?tenant={tenant.tenant['name']}"
    assert refer(tenant, store="env", variable="SOME_KEY").status == 403
    assert refer(tenant, "?tenant=default", store="env", variable="SOME_KEY").status == 403
    assert refer(control.api, store="env", variable="AIRLOCK_VAULT_TOKEN").status == 403
    assert refer(control.api, for_tenant, store="env", variable="SOME_KEY").status == 200
    assert value_for(control, tenant) == "from-env"
    assert control.api.get("/v1/secrets")["data"] == []
    refer(control.api, for_tenant, store="env", variable="UNSET_KEY")
    with pytest.raises(Refused, match="UNSET_KEY is not set"):
        value_for(control, tenant)
    assert refer(tenant, store="file", path="a").status == 412


def test_files_stay_in_the_tenants_folder(start_control, tmp_path):
    root = tmp_path / "secrets"
    root.mkdir()
    control = start_control(AIRLOCK_SECRETS_DIR=root, AIRLOCK_SECRET_CACHE_SECONDS=7)
    tenant = control.api.create_tenant()
    name = tenant.tenant["name"]
    own = root / name
    files = {
        own / "..2026_01" / "token": b"\xef\xbb\xbffirst\r\n",
        own / "..2026_02" / "token": b"second\n",
        own / "lines": b"one\ntwo\n",
        own / "binary": b"\xff\xfe",
        root / f"{name}-neighbour" / "token": b"not-yours",
        tmp_path / "outside": b"not-yours",
    }
    for path, contents in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    # Laid out as the kubelet mounts and swaps a Secret.
    (own / "..data").symlink_to("..2026_01")
    (own / "token").symlink_to("..data/token")
    assert refer(tenant, store="file", path=f"{name}/token").status == 200
    with bound(tenant, secret="key") as sandbox:
        assert control.node.credential(sandbox)["value"] == "Bearer first"
        (own / "..data").unlink()
        (own / "..data").symlink_to("..2026_02")
        assert control.node.credential(sandbox)["value"] == "Bearer second"
        assert control.node.credential(sandbox)["ttl_ms"] == 7000

    assert refer(tenant, store="file", path=f"{name}-neighbour/token").status == 403
    for path in (f"{name}/../{name}-neighbour/token", str(tmp_path / "outside"), f"{name}//token"):
        assert refer(tenant, store="file", path=path).status == 400
    (own / "sideways").symlink_to(root / f"{name}-neighbour" / "token")
    (own / "up").symlink_to(tmp_path / "outside")
    causes = {
        "sideways": "leads out",
        "up": "leads out",
        "lines": "line break",
        "binary": "UTF-8",
        "missing": "No such file",
        "..data": "not a regular file",
    }
    for file, cause in causes.items():
        assert refer(tenant, store="file", path=f"{name}/{file}").status == 200
        with pytest.raises(Refused, match=cause) as refusal:
            value_for(control, tenant)
        assert str(tmp_path) not in str(refusal.value)


@pytest.fixture
def vault(tmp_path):
    if not VAULT:
        pytest.skip("Vault is not installed; scripts/setup/policy gets it with micromamba")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    log = tmp_path / "vault.log"
    options = ("-dev", "-dev-no-store-token", f"-dev-root-token-id={VAULT_TOKEN}")
    with log.open("w") as output:
        process = subprocess.Popen(
            [VAULT, "server", *options, f"-dev-listen-address={address}"],
            env={"HOME": str(tmp_path), "CHECKPOINT_DISABLE": "1"},
            stdout=output,
            stderr=output,
        )
    process.url = f"http://{address}"
    try:
        wait_until(lambda: "Development mode should NOT" in log.read_text(), "Vault", 120)
        yield process
    finally:
        process.kill()
        process.wait()


def write_to_vault(vault, path, **data):
    body = json.dumps({"data": data}).encode()
    headers = {"X-Vault-Token": VAULT_TOKEN}
    request = urllib.request.Request(f"{vault.url}/v1/secret/data/{path}", body, headers)
    urllib.request.urlopen(request).close()


def test_vault(start_control, vault, tmp_path):
    token_file = tmp_path / "token"
    token_file.write_text(f"{VAULT_TOKEN}\n")
    control = start_control(AIRLOCK_VAULT_ADDR=vault.url, AIRLOCK_VAULT_TOKEN_FILE=token_file)
    tenant = control.api.create_tenant()
    path = f"airlock/{tenant.tenant['name']}/model"
    write_to_vault(vault, path, value="first", other="by-field")
    write_to_vault(vault, "company/model", value="shared")

    assert refer(tenant, store="vault", path="company/model").status == 403
    for sideways in ("../../company/model", "%2e%2e/%2e%2e/company/model", "a?version=1"):
        assert refer(tenant, store="vault", path=f"{path}/{sideways}").status == 400
    refer(control.api, store="vault", path="company/model")
    assert value_for(control, control.api) == "shared"
    refer(tenant, store="vault", path=path, field="other")
    assert value_for(control, tenant) == "by-field"
    refer(tenant, store="vault", path=f"{path}-missing")
    with pytest.raises(Refused, match="Vault has no secret"):
        value_for(control, tenant)

    refer(tenant, store="vault", path=path)
    assert value_for(control, tenant) == "first"
    write_to_vault(vault, path, value="rotated-in-vault")
    assert value_for(control, tenant) == "rotated-in-vault"
    assert b"rotated-in-vault" not in control.stored_bytes()
    token_file.write_text("expired")
    with pytest.raises(Refused, match="Vault refused"):
        value_for(control, tenant)
    vault.kill()
    vault.wait()
    with pytest.raises(Refused, match="cannot reach Vault"):
        value_for(control, tenant)


@pytest.fixture
def moto():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    server.url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    yield server
    server.stop()


def aws_client(moto, service):
    return boto3.client(
        service,
        endpoint_url=moto.url,
        region_name="eu-west-1",
        aws_access_key_id="dummy",
        aws_secret_access_key="dummy",
    )


def space_policy(reference):
    rule = {
        "rule_id": "model",
        "destination": {"exact_host": "api.test", "path_prefix": "/v1"},
        "credential_header_bindings": [
            {"header_name": "Authorization", "credential_reference_id": reference}
        ],
        "supported_http_methods": ["POST"],
    }
    return allowing({"domain": "api.test"}, network_credential_rules=[rule])


def start_with_aws(start_control, moto, key_id="dummy", key="dummy"):
    return start_control(
        AWS_ENDPOINT_URL_SECRETS_MANAGER=moto.url,
        AWS_ACCESS_KEY_ID=key_id,
        AWS_SECRET_ACCESS_KEY=key,
        AWS_SESSION_TOKEN="",
    )


def test_credential_references(start_control, moto):
    control = start_with_aws(start_control, moto)
    tenant = control.api.create_tenant()
    manager = aws_client(moto, "secretsmanager")
    name = f"airlock/{tenant.tenant['name']}/model"
    arn = manager.create_secret(Name=name, SecretString="Bearer first")["ARN"]
    foreign = manager.create_secret(Name="company/model", SecretString='{"k": "in-json"}')["ARN"]

    def create(secret_arn, request_id="one", **more):
        body = {"provider": "aws_secrets_manager", "request_id": request_id}
        body |= {"secret_arn": secret_arn} | more
        return tenant.request("POST", "/v1/credential-references", body)

    created = create(arn)
    reference = created.json["credential_reference_id"]
    assert (created.status, str(uuid.UUID(reference))) == (201, reference)
    assert create(arn).json == created.json
    assert create(f"{arn}x").status == 409
    assert create(arn, "two", value="v").status == 422
    assert create(arn.replace("eu-west-1", "s3"), "two").status == 400
    refusal = create(foreign, "two")
    assert (refusal.status, refusal.details["field"]) == (403, "secret_arn")
    stolen = {"template": "default", "network_policy": space_policy(reference)}
    control.api.create_tenant().request("POST", "/v1/sandboxes", stolen, expect=400)

    path = f"/v1/credential-references/{reference}"
    with tenant.create_sandbox(network_policy=space_policy(reference)) as sandbox:
        assert explain(sandbox, "api.test/v1/chat", method="POST")["credentials"] == [reference]
        assert control.node.credential(sandbox)["value"] == "Bearer first"
        manager.put_secret_value(SecretId=arn, SecretString="Bearer second")
        assert control.node.credential(sandbox)["value"] == "Bearer second"
        manager.delete_secret(SecretId=arn, ForceDeleteWithoutRecovery=True)
        with pytest.raises(Refused, match="AWS Secrets Manager answered with status"):
            control.node.credential(sandbox)
        tenant.request("DELETE", path, expect=412)
    tenant.request("DELETE", path, expect=204)
    tenant.request("DELETE", path, expect=404)

    source = {"store": "aws_secrets_manager", "secret_id": foreign, "field": "k"}
    put_secret(control.api, "key", source=source)
    assert value_for(control, control.api) == "in-json"


def test_aws_accepts_the_signature(start_control, moto, monkeypatch):
    iam = aws_client(moto, "iam")
    statement = {"Effect": "Allow", "Action": "secretsmanager:*", "Resource": "*"}
    document = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    iam.create_user(UserName="airlock")
    iam.put_user_policy(UserName="airlock", PolicyName="read", PolicyDocument=document)
    keys = iam.create_access_key(UserName="airlock")["AccessKey"]
    arn = aws_client(moto, "secretsmanager").create_secret(Name="signed", SecretString="ok")["ARN"]
    monkeypatch.setattr("moto.settings.INITIAL_NO_AUTH_ACTION_COUNT", 0)

    def read_with(key):
        control = start_with_aws(start_control, moto, keys["AccessKeyId"], key)
        refer(control.api, store="aws_secrets_manager", secret_id=arn)
        return value_for(control, control.api)

    assert read_with(keys["SecretAccessKey"]) == "ok"
    with pytest.raises(Refused, match="status 403"):
        read_with("wrong")
