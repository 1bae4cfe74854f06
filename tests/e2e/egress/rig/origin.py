"""An HTTP/1.1 server that records what reaches it."""

import base64
import hashlib
import http.server
import json
import urllib.parse
from dataclasses import dataclass, field

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


@dataclass
class Seen:
    method: str
    target: str
    headers: list
    peer: tuple
    body: bytes = b""
    trailers: list = field(default_factory=list)

    def values(self, name):
        return [value for key, value in self.headers + self.trailers if key.lower() == name]


class Origin(http.server.BaseHTTPRequestHandler):
    """`self.server` is the Internet. A path in its `routes` is served by that function."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.serve
        raise AttributeError(name)

    def log_message(self, *_):
        pass

    def serve(self):
        target = self.requestline.split()[1]
        self.seen = Seen(self.command, target, self.headers.items(), self.client_address)
        self.server.requests.append(self.seen)
        route = self.server.routes.get(urllib.parse.urlsplit(target).path)
        if route:
            route(self)
        else:
            self.read_body()
            self.reply(b"ok")

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            self.seen.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return self.seen.body
        while size := int(self.rfile.readline(), 16):
            self.seen.body += self.rfile.read(size + 2)[:-2]
        while line := self.rfile.readline().strip():
            self.seen.trailers.append(tuple(line.decode().split(": ", 1)))
        return self.seen.body

    def begin(self, status=200, headers=()):
        self.send_response_only(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body, status=200, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, {"Content-Length": len(body)} | dict(headers))
        if self.command != "HEAD":
            self.wfile.write(body)

    def begin_chunks(self, headers=()):
        self.begin(200, {"Transfer-Encoding": "chunked"} | dict(headers))

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def switch_and_echo(self, accept=None):
        key = self.headers.get("Sec-WebSocket-Key", "") + WEBSOCKET_GUID
        accept = accept or base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        protocol = self.headers["Upgrade"]
        self.begin(
            101, {"Connection": "Upgrade", "Upgrade": protocol, "Sec-WebSocket-Accept": accept}
        )
        self.close_connection = True
        while data := self.rfile.read1(65536):
            self.seen.body += data
            self.wfile.write(data)
