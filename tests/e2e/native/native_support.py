"""What the tests of the native API share."""

import contextlib
import functools
import re
import socket
import threading
import uuid

import jsonschema
from harness import Api, read_events

EVENT_ID_BASE = 2**52


def made_up_id(prefix):
    return f"{prefix}{uuid.uuid4()}"


def strict(schema):
    """A copy in which an object has no field that the document leaves out."""
    if isinstance(schema, list):
        return [strict(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if "required" in schema else {}
    return closed | {key: strict(value) for key, value in schema.items()}


class CheckedApi(Api):
    """Checks every JSON reply against the server's own OpenAPI document."""

    @functools.cached_property
    def document(self):
        return Api.request(self, "GET", "/openapi.json", expect=200).json

    @functools.cached_property
    def components(self):
        return {"components": strict(self.document["components"])}

    def check(self, value, schema):
        jsonschema.Draft202012Validator(schema | self.components).validate(value)

    def request(self, method, path, json_body=None, **options):
        reply = super().request(method, path, json_body, **options)
        for template, item in self.document["paths"].items():
            pattern = re.sub(r"\{\w+\}", "[^/:]+", template)
            if method.lower() in item and re.fullmatch(pattern, path.split("?")[0]):
                responses = item[method.lower()]["responses"]
                described = responses[str(reply.status) if reply.status < 300 else "default"]
                if reply.headers["Content-Type"] == "application/json":
                    self.check(reply.json, described["content"]["application/json"]["schema"])
        return reply


class Command:
    """A command that has been created. Its first attach starts it."""

    def __init__(self, sandbox, *argv, **fields):
        self.api = sandbox.api
        self.reply = self.api.post(f"{sandbox.path}/commands", {"command": argv} | fields)
        self.id = self.reply["session_id"]
        self.attach = self.reply["attach"]
        self.process_path = f"{sandbox.path}/processes/{self.id}"
        self.session_path = f"{sandbox.path}/sessions/{self.id}"

    def headers(self, after=None):
        return {"Authorization": f"Bearer {self.attach['token']}", "Last-Event-ID": after}

    def request(self, after=None):
        return self.api.request("GET", self.attach["events_url"], headers=self.headers(after))

    @contextlib.contextmanager
    def stream(self, after=None):
        with self.api.open("GET", self.attach["events_url"], headers=self.headers(after)) as reply:
            assert reply.status == 200, reply.read()
            yield read_events(reply)

    def events(self, after=None):
        with self.stream(after) as events:
            return list(events)


def output(events, channel="stdout"):
    return b"".join(event.bytes for event in events if event.type == channel)


def until(events, kind):
    """The events up to and including the first of that kind."""
    seen = []
    for event in events:
        seen.append(event)
        if event.type == kind:
            return seen
    raise AssertionError(f"no {kind} in {seen}")


class FlakyProxy:
    """Forwards TCP on loopback, and cuts every connection each time that `every` bytes passed."""

    def __init__(self, target, every):
        self.target = target
        self.every = every
        self.moved = 0
        self.cuts = 0
        self.open = []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                far = socket.create_connection(self.target)
                self.open += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
                self.moved += len(data)
                if self.moved >= self.every:
                    self.cut()
            sink.shutdown(socket.SHUT_WR)

    def cut(self):
        self.moved = 0
        self.cuts += 1
        doomed, self.open = self.open, []
        for connection in doomed:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut()
