import base64
import uuid
from urllib.parse import urlencode

import pytest


class Files:
    """The file routes of a sandbox, with paths inside a folder of this test's own."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.api = sandbox.api
        self.folder = f"/home/user/{uuid.uuid4().hex[:8]}"
        self.call("mkdir", self.folder)

    def path(self, name):
        return name if name.startswith(("/", "~")) else f"{self.folder}/{name}"

    def call(self, verb, name=None, expect=200, headers=None, **fields):
        if name is not None:
            fields["path"] = self.path(name)
        route = f"{self.sandbox.path}/files:{verb}"
        return self.api.request("POST", route, fields, expect=expect, headers=headers)

    def route(self, name, **query):
        return f"{self.sandbox.path}/files?{urlencode({'path': self.path(name)} | query)}"

    def put(self, name, body, expect=200, **query):
        return self.api.request("PUT", self.route(name, **query), body=body, expect=expect)

    def get(self, name, expect=200, **headers):
        return self.api.request("GET", self.route(name), expect=expect, headers=headers)

    def write(self, name, data, **fields):
        return self.call("write", name, data_base64=base64.b64encode(data).decode(), **fields)

    def stat(self, name):
        return self.call("stat", name).json["entry"]

    def names(self, name=".", **fields):
        entries = self.call("list", name, **fields).json["entries"]
        return [entry["path"].removeprefix(f"{self.folder}/") for entry in entries]

    def sh(self, script, **fields):
        return self.sandbox.sh(f"set -e; {script}", cwd=self.folder, **fields)


@pytest.fixture(scope="session")
def file_sandbox(api):
    with api.create_sandbox() as created:
        yield created


@pytest.fixture
def files(file_sandbox):
    return Files(file_sandbox)
