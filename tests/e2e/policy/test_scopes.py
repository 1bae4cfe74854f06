"""The scope rules, across two tenants, against a simple model."""

import random
from dataclasses import dataclass, field

import pytest
from scripted_node import Refused, allowing, explain, put_secret

# Some names are prefixes of others, and one user is in two projects and in none.
GROUPS = {
    "organization": [],
    "project:web": ["project:web"],
    "project:web2": ["project:web2"],
    "project:web/user:ann": ["project:web", "project:web/user:ann"],
    "project:web/user:anna": ["project:web", "project:web/user:anna"],
    "project:web2/user:ann": ["project:web2", "project:web2/user:ann"],
    "user:ann": ["user:ann"],
}
HOSTS = ["a.test", "b.test", "c.test"]
NAMES = ["x", "y", "z"]
STEPS = 40


@dataclass
class Rules:
    denied: list
    allowed: list | None  # None leaves the rest alone
    bound: dict  # host -> the name of a secret

    def permits(self, host):
        return host not in self.denied and (self.allowed is None or host in self.allowed)

    def document(self):
        egress = {"deny": self.denied} | ({} if self.allowed is None else {"allow": self.allowed})
        credentials = [{"host": host, "secret": name} for host, name in self.bound.items()]
        return {"egress": egress, "credentials": credentials}


@dataclass
class Model:
    """One tenant. Each change goes to the server and to the model."""

    api: object
    chains: dict = field(default_factory=dict)  # sandbox -> its scopes, narrowest first
    rules: dict = field(default_factory=dict)  # scope -> Rules
    secrets: dict = field(default_factory=dict)  # (scope, name) -> value

    def add_sandbox(self, group):
        sandbox = self.api.create_sandbox(scope=group, network_policy=allowing(*HOSTS))
        own = f"sandbox:{sandbox.id}"
        self.chains[sandbox] = [own, *reversed(GROUPS[group]), "organization"]
        self.rules[own] = Rules([], HOSTS, {})

    def value(self, sandbox, name):
        found = (self.secrets.get((scope, name)) for scope in self.chains[sandbox])
        return next(filter(None, found), None)

    def expect(self, sandbox, host):
        layers = [self.rules[scope] for scope in self.chains[sandbox] if scope in self.rules]
        if not all(layer.permits(host) for layer in layers):
            return "denied"
        name = next((layer.bound[host] for layer in layers if host in layer.bound), None)
        return (self.value(sandbox, name) or "fails closed") if name else "no credential"

    def change_secret(self, dice, value):
        scope = dice.choice(dice.choice(list(self.chains.values())))
        name = dice.choice(NAMES)
        if (scope, name) in self.secrets and dice.random() < 0.5:
            self.api.delete(f"/v1/secrets/{name}?scope={scope}")
            del self.secrets[scope, name]
        else:
            put_secret(self.api, name, value, f"?scope={scope}")
            self.secrets[scope, name] = value

    def change_group(self, dice):
        scope = dice.choice(list(GROUPS))
        if scope in self.rules and dice.random() < 0.3:
            self.api.delete(f"/v1/scope-policies/{scope}")
            del self.rules[scope]
        else:
            self.rules[scope] = random_rules(dice, dice.choice([None, None, dice.sample(HOSTS, 2)]))
            self.api.call("PUT", f"/v1/scope-policies/{scope}", self.rules[scope].document())

    def change_sandbox(self, dice):
        sandbox = dice.choice(list(self.chains))
        rules = random_rules(dice, dice.sample(HOSTS, dice.randint(2, 3)))
        body = {"network_policy": {"mode": "set", "policy": rules.document()}}
        status = self.api.request("PATCH", sandbox.path, body, headers={"Prefer": "wait"}).status
        sees_all = all(self.value(sandbox, name) for name in rules.bound.values())
        assert status == (202 if sees_all else 400)
        if sees_all:
            self.rules[self.chains[sandbox][0]] = rules


def random_rules(dice, allowed):
    denied = [host for host in HOSTS if dice.random() < 0.12]
    return Rules(denied, allowed, {h: dice.choice(NAMES) for h in HOSTS if dice.random() < 0.5})


def observe(node, sandbox, host):
    answer = explain(sandbox, host)
    if not answer["allowed"]:
        return "denied"
    if not answer["credentials"]:
        return "no credential"
    wanted = {"host": host, "secret": answer["credentials"][0]}
    binding = next(item for item in node.bindings(sandbox) if item["credential"] == wanted)
    try:
        return node.call("credential", sandbox, binding=binding["id"])["masks"][0]
    except Refused as refusal:
        assert "there is no secret" in str(refusal)
        return "fails closed"


@pytest.mark.parametrize(
    "seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 11))]
)
def test_scopes_behave_as_the_model_does(control, seed):
    dice = random.Random(seed)
    models = [Model(control.api.create_tenant()) for _ in range(2)]
    for model in models:
        for group in [*GROUPS, "project:web/user:ann"]:
            model.add_sandbox(group)
    outcomes = set()
    for step in range(STEPS):
        for number, model in enumerate(models):
            model.change_secret(dice, f"value of tenant {number} at step {step}")
            dice.choice([model.change_group, model.change_sandbox])(dice)
        for model in models:
            everyone = list(model.chains)
            for sandbox in everyone if step == STEPS - 1 else dice.sample(everyone, 1):
                for host in HOSTS:
                    expected = model.expect(sandbox, host)
                    assert observe(control.node, sandbox, host) == expected, (step, host)
                    outcomes.add(expected.split()[0])
    assert outcomes == {"denied", "no", "fails", "value"}

    for model, other in (models, reversed(models)):
        listed = model.api.get("/v1/secrets")["data"]
        assert {(secret["scope"], secret["name"]) for secret in listed} == set(model.secrets)
        other.api.request("DELETE", f"/v1/secrets/{listed[0]['id']}", expect=404)
        for sandbox in model.chains:
            sandbox.delete()
