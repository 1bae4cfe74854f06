"""A client of the E2B API that needs no SDK."""

import json
import struct
import uuid


class Guest:
    """A sandbox made through the E2B API."""

    def __init__(self, api, **fields):
        body = {"templateID": "base", "timeout": 600} | fields
        self.api = api
        self.detail = api.request("POST", "/v2/sandboxes", body, expect=201).json
        self.id = self.detail["sandboxID"]
        self.path = f"/sandboxes/{self.id}"
        self.native_path = f"/v1/sandboxes/sbx_{uuid.UUID(self.id)}"
        self.token = self.detail["envdAccessToken"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.api.request("DELETE", self.path, expect=204)

    def request(self, method, path, json_body=None, headers=None, **options):
        own = {"Authorization": None, "E2b-Sandbox-Id": self.id, "X-Access-Token": self.token}
        return self.api.request(method, path, json_body, headers=own | (headers or {}), **options)

    def stream(self, method, body, headers=None):
        """The messages of the reply, of which the last is the outcome."""
        sent = {"Content-Type": "application/connect+json"} | (headers or {})
        rest = self.request("POST", method, body=body, headers=sent, expect=200).body
        messages = []
        while rest:
            flags, length = struct.unpack(">BI", rest[:5])
            messages.append(json.loads(rest[5 : 5 + length]))
            rest = rest[5 + length :]
            assert flags == (0 if rest else 2)
        return messages


def envelope(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def setting(**headers):
    """One domain's rules, which set these headers."""
    return [{"transform": {"headers": headers}}]
