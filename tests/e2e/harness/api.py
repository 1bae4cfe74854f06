"""A small client of the native API."""

import base64
import contextlib
import http.client
import json
import uuid
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        """The error object, of either shape."""
        return self.json.get("error", self.json)

    @property
    def details(self):
        return {item["key"]: item["value"] for item in self.error.get("details", [])}


@dataclass
class Event:
    type: str
    id: str | None
    data: dict

    @property
    def bytes(self):
        return base64.b64decode(self.data.get("data_base64", ""), validate=True)


@dataclass
class Result:
    exit_code: int
    stdout: str
    stderr: str


def read_events(response):
    """Yields server-sent events until the stream ends."""
    fields = {}
    while line := response.readline():
        name, _, value = line.decode().rstrip("\n").partition(": ")
        if name:
            fields[name] = value
        elif "data" in fields:
            yield Event(fields.get("event"), fields.get("id"), json.loads(fields["data"]))
            fields = {}


class Api:
    """Paths start with /v1. Each request gets a new Idempotency-Key; in `headers`, None removes."""

    def __init__(self, url, key):
        self.url = url
        self.key = key
        self.address = (urlsplit(url).hostname, urlsplit(url).port)

    def open(self, method, path, json_body=None, *, body=None, headers=None, timeout=120):
        """Returns the response with its body unread. Closing it drops the connection."""
        sent = {
            "Authorization": f"Bearer {self.key}",
            "Idempotency-Key": str(uuid.uuid4()),
            "Connection": "close",
        }
        if json_body is not None:
            body = json.dumps(json_body).encode()
            sent["Content-Type"] = "application/json"
        sent = {
            name: value for name, value in (sent | (headers or {})).items() if value is not None
        }
        connection = http.client.HTTPConnection(*self.address, timeout=timeout)
        # The server may refuse a request before it has all been sent.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            connection.request(method, path, body, sent)
        response = connection.getresponse()
        if connection.sock:
            connection.sock.close()  # The response keeps its own reference.
        return response

    def request(self, method, path, json_body=None, *, expect=None, **options):
        with self.open(method, path, json_body, **options) as response:
            reply = Reply(response.status, response.headers, response.read())
        assert expect in (None, reply.status), f"{method} {path}: {reply.status} {reply.body[:999]}"
        return reply

    def call(self, method, path, json_body=None, **options):
        """The JSON of a request that must succeed. An operation is waited for, and must too."""
        headers = {"Prefer": "wait=120"} | options.pop("headers", {})
        reply = self.request(method, path, json_body, headers=headers, **options)
        assert reply.status < 300, f"{method} {path}: {reply.status} {reply.body[:999]}"
        value = reply.json if reply.body else None
        if value and "operation_id" in value:
            assert value.get("operation", {}).get("state") == "succeeded", value
        return value

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def post(self, path, json_body=None, **options):
        return self.call("POST", path, json_body, **options)

    def delete(self, path, **options):
        return self.call("DELETE", path, **options)

    def create_sandbox(self, headers=None, **fields):
        """Returns once it runs. As a context manager, the sandbox deletes itself."""
        handle = self.post("/v1/sandboxes", {"template": "default"} | fields, headers=headers or {})
        return Sandbox(self, handle["sandbox_id"])

    def create_tenant(self):
        """A client for a new tenant, whose record is its `tenant`."""
        tenant = self.post("/v1/tenants", {"name": f"test-{uuid.uuid4().hex[:12]}"})
        other = Api(self.url, tenant["api_key"])
        other.tenant = tenant
        return other


class Sandbox:
    def __init__(self, api, sandbox_id):
        self.api = api
        self.id = sandbox_id
        self.path = f"/v1/sandboxes/{sandbox_id}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.delete()

    def get(self):
        return self.api.get(self.path)

    def delete(self):
        reply = self.api.request("DELETE", self.path, headers={"Prefer": "wait"})
        assert reply.status in (202, 404), reply

    def exec(self, *argv, **fields):
        result = self.api.post(f"{self.path}/exec", {"command": argv} | fields)
        return Result(result["exit_code"], result["stdout"], result["stderr"])

    def sh(self, script, **fields):
        """The standard output of a script that must succeed."""
        result = self.exec("sh", "-c", script, **fields)
        assert result.exit_code == 0, result
        return result.stdout
