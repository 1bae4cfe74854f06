"""Control with a node that the test plays, so that it can ask what a gateway would ask."""

import contextlib
import itertools
import json
import queue
import socket
import struct
import threading

from harness import AIRLOCK, Server

HEADER = struct.Struct("<BBHIII")
MAGIC = 0xA17C
OPEN, MESSAGE, DATA, CREDIT, END, CLOSE, HELLO = range(1, 8)
STATUS = {
    "event": "status",
    "node": "node_00000000-0000-7000-8000-000000000000",
    "memory_mib": 1 << 24,
}


class Refused(Exception):
    pass


class Node:
    def __init__(self, path):
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(path))
        self.listener.listen()
        self.ids = None
        self.replies = {}
        self.sending = threading.Lock()
        self.environments = {}
        self.refreshed = []
        self.is_failing = False
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _send(self, kind, stream, value=None):
        payload = b"" if value is None else json.dumps(value).encode()
        with self.sending:
            self.connection.sendall(HEADER.pack(kind, 0, MAGIC, stream, 0, len(payload)) + payload)

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                self.connection, _ = self.listener.accept()
                with contextlib.suppress(OSError), self.connection:
                    self._read_frames(self.connection.makefile("rb"))

    def _read_frames(self, reader):
        while len(header := reader.read(HEADER.size)) == HEADER.size:
            kind, _, _, stream, _, length = HEADER.unpack(header)
            value = json.loads(reader.read(length)) if length else None
            if kind == HELLO:
                self.connection.sendall(header)
            elif kind == OPEN:
                self._answer(stream, value)
            elif kind in (MESSAGE, CLOSE) and stream in self.replies:
                self.replies.pop(stream).put((kind, value))

    def _answer(self, stream, request):
        op, sandbox = request["op"], request.get("sandbox")
        if op == "watch":
            self.ids = itertools.count(stream % 2 + 1, 2)
            for held in self.environments:
                self._send(MESSAGE, stream, {"event": "sandbox", "sandbox": held})
            return self._send(MESSAGE, stream, STATUS)
        if op == "egress.refresh" and self.is_failing:
            return self._send(CLOSE, stream, {"errno": 5, "message": "the node is broken"})
        if op == "egress.refresh":
            self.refreshed.append(sandbox)
        elif op == "create":
            self.environments[sandbox] = request.get("environment") or {}
        elif op == "destroy":
            self.environments.pop(sandbox, None)
        self._send(MESSAGE, stream, {"digest": "sha256:" + "0" * 64})
        self._send(END, stream)
        return self._send(CLOSE, stream)

    def call(self, op, sandbox, **fields):
        stream = next(self.ids)
        reply = self.replies[stream] = queue.Queue()
        self._send(OPEN, stream, {"op": f"egress.{op}", "sandbox": sandbox.id} | fields)
        kind, value = reply.get(timeout=60)
        if kind == CLOSE:
            raise Refused(value["message"])
        self._send(CLOSE, stream)
        return value

    def bindings(self, sandbox):
        return self.call("plan", sandbox)["bindings"]

    def credential(self, sandbox, index=0):
        return self.call("credential", sandbox, binding=self.bindings(sandbox)[index]["id"])


class Control(Server):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.data_dir.mkdir(mode=0o700)
        self.node = Node(self.data_dir / "node.sock")

    def _spawn(self, *command):
        if command[0] == AIRLOCK:
            super()._spawn(AIRLOCK, "serve", "--role", "control", "--listen", "127.0.0.1:0")

    def close(self):
        try:
            super().close()
        finally:
            self.node.close()

    def stored_bytes(self):
        """All that is in the data folder and the log."""
        files = [self.log_path, *self.data_dir.rglob("*")]
        return b"".join(path.read_bytes() for path in files if path.is_file())


def allowing(*hosts, **fields):
    return {"egress": {"default_action": "deny", "allow": hosts}, "tls_interception": "on"} | fields


def bound(api, scope=None, **binding):
    """A sandbox that may reach api.test, with one credential there."""
    policy = allowing("api.test", credentials=[{"host": "api.test"} | binding])
    return api.create_sandbox(network_policy=policy, scope=scope)


def put_secret(api, name, value=None, query="", **fields):
    return api.call("PUT", f"/v1/secrets/{name}{query}", {"value": value} | fields)


def explain(sandbox, url, **fields):
    return sandbox.api.post(f"{sandbox.path}/network-policy:explain", {"url": url} | fields)
