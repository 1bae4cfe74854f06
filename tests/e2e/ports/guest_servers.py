"""Runs in the guest: a web server on 8000 and [::1]:8006, and raw TCP servers on 9000 and 9001."""

import base64
import hashlib
import json
import random
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PAGE = b"""<!doctype html><title>Guest</title><script type="module" src="page.js"></script>"""
SCRIPT = b"""
const socket = new WebSocket(new URL("socket", location.href).href.replace(/^http/, "ws"));
socket.onopen = () => socket.send("ping");
socket.onmessage = ({data}) => {
  let storage = true;
  try { localStorage.length } catch { storage = false }
  const seen = {echo: data, title: document.title, origin, storage, query: location.search};
  fetch("note?" + new URLSearchParams({text: JSON.stringify(seen)}));
};
"""
notes = []


class Web(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, body, status=200, fields=()):
        self.send_response(status)
        for name, value in (*fields, ("Content-Length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def describe(self):
        seen = {
            "method": self.command,
            "target": self.path,
            "fields": {name.lower(): value for name, value in self.headers.items()},
            "sha256": hashlib.sha256(self.read_body()).hexdigest(),
            "client_port": self.client_address[1],
        }
        return json.dumps(seen).encode()

    def echo_frames(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.send_header("Sec-WebSocket-Accept", accept)
        self.end_headers()
        self.close_connection = True
        while start := self.rfile.read(6):  # Short frames only.
            masked = self.rfile.read(start[1] & 0x7F)
            text = bytes(byte ^ start[2 + i % 4] for i, byte in enumerate(masked))
            if text == b"protocols?":
                text = str(self.headers["Sec-WebSocket-Protocol"]).encode()
            self.wfile.write(bytes([start[0], len(text)]) + text)
            if start[0] & 0x0F == 8:
                return

    def stream_forever(self, block):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nfirst\n")
        self.close_connection = True
        try:
            while block:
                self.wfile.write(block)
            self.rfile.read(1)
        except OSError:
            pass
        notes.append(f"left {self.path}")

    def answer(self):
        url = urlsplit(self.path)
        query = parse_qsl(url.query)
        match url.path:
            case "/":
                self.reply(PAGE, fields=[("Content-Type", "text/html")])
            case "/page.js":
                self.reply(SCRIPT, fields=[("Content-Type", "text/javascript")])
            case "/socket":
                self.echo_frames()
            case "/note":
                notes.append(query[0][1])
                self.reply(b"")
            case "/notes":
                self.reply(json.dumps(notes).encode())
            case "/fields":
                self.reply(b"", 302, query)
            case "/random":
                self.reply(random.Random(1).randbytes(int(url.query)))
            case "/quiet" | "/flood":
                self.stream_forever(bytes(65536) if url.path == "/flood" else b"")
            case "/cut":
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart")
                self.close_connection = True
            case _:
                self.reply(self.describe())

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer


class Web6(ThreadingHTTPServer):
    address_family = socket.AF_INET6


class Reverse(socketserver.StreamRequestHandler):
    """Answers only once the client has ended its direction."""

    def handle(self):
        self.wfile.write(self.rfile.read()[::-1])


class SpeakFirst(socketserver.StreamRequestHandler):
    """Ends its own direction first, and then notes how much it is sent."""

    def handle(self):
        self.wfile.write(b"220 not HTTP\r\n\r\n")
        self.connection.shutdown(socket.SHUT_WR)
        notes.append(f"heard {len(self.rfile.read())}")


socketserver.TCPServer.request_queue_size = 512
for server in (
    Web6(("::1", 8006), Web),
    socketserver.ThreadingTCPServer(("127.0.0.1", 9000), Reverse),
    socketserver.ThreadingTCPServer(("127.0.0.1", 9001), SpeakFirst),
    ThreadingHTTPServer(("127.0.0.1", 8000), Web),
):
    threading.Thread(target=server.serve_forever).start()
