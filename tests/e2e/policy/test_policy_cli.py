"""`airlock policy`, `airlock secret`, and policy files as people save them."""

import functools
import json
import re

import pytest
from harness import ROOT, Cli, Sandbox

FILE = """\
# What the agent needs.
egress:
  deny:
    - gist.github.com
  allow:
    - "*.github.com"
    - host: db.corp.test
      ports: [5432, 6000-6010]
credentials:
  - secret: 007
    host: api.github.com
    mask: false
"""
READ = {
    "egress": {
        "deny": ["gist.github.com"],
        "allow": ["*.github.com", {"host": "db.corp.test", "ports": [5432, "6000-6010"]}],
    },
    "credentials": [{"secret": "007", "host": "api.github.com", "mask": False}],
    "tls_interception": "on",
}
SAVED = {
    "clean": FILE.encode(),
    "bom and crlf": FILE.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": FILE.encode("utf-16"),
    "blank lines and spaces": FILE.replace("\n", "  \n\n").encode(),
    "markers": f"---\n{FILE}---\n".encode(),
    "letter case": re.sub(r"\w+:|false", lambda word: word[0].title(), FILE).encode(),
    "json with tabs": json.dumps(READ, indent="\t").encode("utf-8-sig"),
}


@pytest.fixture
def airlock(control, tenant):
    return functools.partial(control.cli, env={"AIRLOCK_API_KEY": tenant.key})


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "policy").write_bytes(SAVED[form])
    assert Cli().json("policy", "check", tmp_path / "policy") == READ


def test_json_may_escape_any_character():
    credential = {"host": "a.test", "secret": "key", "username": "\U0001f642"}
    text = json.dumps({"credentials": [credential]})
    assert Cli().json("policy", "check", "-", input=text)["credentials"] == [credential]


def test_a_printed_policy_reads_back():
    printed = Cli()("policy", "check", "-", input=FILE).stdout
    assert Cli().json("policy", "check", "-", input=printed) == READ


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no policy"),
        ("egress:\n  allow:\n    - *.github.com\n", "line 3: put quotes"),
        ("egress: {}\nEgress: {}\n", "line 2: egress is there twice"),
        ("egress: {}\n---\negress: {}\n", "line 3: a second document"),
        ("egress:\n  alow: [a.test]\n", "egress.alow is not a known field"),
        ("egress:\n  allow: [https://a.test]\n", "egress.allow[0]: must be a host"),
        ("egress:\n  allow:\n  - host: a.test\n    paths:\n", "egress.allow[0].paths is empty"),
        ("egress:\n\tallow: a.test\n", "indent with spaces"),
        ("egress:\n  allow:\xa0a.test\n  deny: b.test\n", "non-breaking space"),
        ("```yaml\negress: {}\n```\n", "remove the ``` lines"),
        ("[" * 1000, "nested more than"),
    ],
)
def test_a_bad_file_names_its_fault(text, cause):
    assert cause in Cli()("policy", "check", "-", input=text, expect=1).stderr


def test_the_policies_in_the_docs_are_valid():
    text = "".join((ROOT / "docs" / page).read_text() for page in ("policy.md", "credentials.md"))
    policies = re.findall(r"```yaml\n(.*?)```", text, re.S)
    assert policies
    for policy in policies:
        Cli()("policy", "check", "-", input=policy)


def test_secrets_come_from_standard_input(airlock, tenant, node):
    airlock("secret", "set", "TOKEN", input="\ufeffdummy-value\r\n")
    assert "is empty" in airlock("secret", "set", "TOKEN", expect=1).stderr
    assert "line break" in airlock("secret", "set", "TOKEN", input="a\nb\n", expect=1).stderr
    assert "dummy-value" not in airlock("secret", "set", "TOKEN", "dummy-value", expect=2).stderr
    assert re.search(r"TOKEN +organization +builtin +1 ", airlock("secret", "list").stdout)

    flags = ("--allow", "api.test", "--secret", "TOKEN@api.test")
    with Sandbox(tenant, airlock("sandbox", "create", *flags).stdout.strip()) as sandbox:
        assert node.credential(sandbox)["value"] == "Bearer dummy-value"
        assert node.environments[sandbox.id] == {"TOKEN": "airlock-placeholder"}
        flags = ("--allow", "api.test", "--secret", "TOKEN@api.test:8443/v1,header=x-api-key")
        airlock("policy", "set", sandbox.id, *flags)
        assert node.credential(sandbox)["value"] == "dummy-value"
        assert "host: api.test:8443" in airlock("policy", "get", sandbox.id).stdout
        airlock("policy", "set", sandbox.id, expect=2)
        airlock("policy", "set", sandbox.id, "--none")
        assert node.bindings(sandbox) == []
    airlock("secret", "delete", "TOKEN")
    assert "there is no secret TOKEN" in airlock("sandbox", "create", *flags, expect=1).stderr


def test_explain(airlock):
    airlock("secret", "set", "TOKEN", "--scope", "project:web", input="dummy-value")
    flags = ("--allow", "*.a.test", "--secret", "TOKEN@x.a.test", "--scope", "project:web/user:ann")
    assert airlock("policy", "explain", *flags, "https://X.a.test/v1?q=1").stdout == (
        "GET x.a.test:443/v1 is allowed by rule sandbox:egress.allow[0]\n"
        "The gateway reads and judges each request.\n"
        "It adds the credential TOKEN\n"
    )
    assert "credential" not in airlock("policy", "explain", *flags, "http://x.a.test/").stdout
    assert "its port" in airlock("policy", "explain", *flags, "ssh://x.a.test", expect=1).stdout

    limit = "egress: {deny: {host: x.a.test, methods: delete, id: keep}}"
    airlock("policy", "scope", "project:web", "--set", "-", input=limit)
    assert "project:web" in airlock("policy", "scope").stdout
    refusal = airlock("policy", "explain", *flags, "-X", "DELETE", "x.a.test", expect=1)
    assert refusal.stdout == "DELETE x.a.test:443/ is denied by rule project:web:keep\n"
    airlock("policy", "scope", "project:web", "--delete")
    airlock("policy", "explain", *flags, "-X", "DELETE", "x.a.test")
