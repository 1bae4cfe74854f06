"""Checklist rows about TLS and HTTP."""

import contextlib
import ssl
import time

import pytest
from rig import Http2, ask, policy, read_reply, read_to_end

UPGRADE = ["Connection: Upgrade", "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ=="]
SMUGGLED = b"GET /smuggled HTTP/1.1\r\nHost: api.test\r\n\r\n"


def client_hello(guest, name):
    outgoing = ssl.MemoryBIO()
    session = guest.tls_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name)
    with contextlib.suppress(ssl.SSLWantReadError):
        session.do_handshake()
    return outgoing.read()[5:]


def with_dummy_ech(hello):
    """Appends the extension that browsers send whether or not a site has ECH."""
    at = 4 + 2 + 32
    for length_size in (1, 2, 1):  # session id, cipher suites, compression
        at += length_size + int.from_bytes(hello[at : at + length_size])
    body = b"\0\0\1\0\1\7\0\x20" + bytes(32) + b"\0\x90" + bytes(144)
    extensions = hello[at + 2 :] + b"\xfe\x0d" + len(body).to_bytes(2) + body
    rest = hello[4:at] + len(extensions).to_bytes(2) + extensions
    return b"\1" + len(rest).to_bytes(3) + rest


def is_answered(guest, host, hello):
    """Sends the hello in many records and segments, and tells a ServerHello from an alert."""
    with guest.connect(host, 443) as connection:
        pieces = [hello[at : at + 61] for at in range(0, len(hello), 61)]
        records = b"".join(b"\x16\3\1" + len(piece).to_bytes(2) + piece for piece in pieces)
        for start, end in ((0, 1), (1, 100), (100, None)):
            connection.sendall(records[start:end])
            time.sleep(0.02)
        return connection.recv(1) == b"\x16"


def test_client_hello(new_guest, internet):
    guest = new_guest(policy("*.test", tls_interception_exemptions=["pinned.test"]))
    for host in ("api.test", "pinned.test"):
        assert is_answered(guest, host, client_hello(guest, host))
        assert not is_answered(guest, host, client_hello(guest, "other.example"))
        with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
            guest.tls(host, sni=None)
        assert guest.query(host, "HTTPS").answer == []
    assert is_answered(guest, "api.test", with_dummy_ech(client_hello(guest, "api.test")))
    assert not is_answered(guest, "pinned.test", with_dummy_ech(client_hello(guest, "pinned.test")))
    assert len(internet.connections) == 1


def test_only_what_must_be_read_is_intercepted(new_guest):
    def is_intercepted(host):
        return guest.tls(host).getpeercert()["issuer"] != ((("commonName", "test-ca"),),)

    guest = new_guest(policy("*.test", tls_interception_exemptions=["pinned.test"]))
    assert is_intercepted("api.test") and not is_intercepted("pinned.test")
    guest.set_policy(policy(default="allow"))
    assert not is_intercepted("api.test")


def test_sni_versus_host(new_guest, internet):
    guest = new_guest(policy("api.test", "other.test"))
    for host, target in (
        ("other.test", "/"),
        ("api.test:8443", "/"),
        ("user@api.test", "/"),
        ("api.test", "https://other.test/"),
        ("other.test", "https://api.test/"),
        ("api.test", "http://api.test/"),
    ):
        with guest.tls("api.test") as connection:
            assert ask(connection, "api.test", "/first").status == 200
            assert ask(connection, host, target).status in (400, 403)
    client = Http2(guest, "api.test")
    assert client.ask(authority="other.test").status == 403
    assert client.ask(headers=[("host", "other.test")]).status != 200
    assert client.ask("/first", authority="API.test:443").status == 200
    assert {seen.target for seen in internet.requests} == {"/first"}


def test_request_smuggling(new_guest, internet):
    guest = new_guest(policy("api.test"))
    chunked = b"Transfer-Encoding: chunked\r\n"
    for ambiguous in (
        b"Content-Length: 5\r\n" + chunked + b"\r\n0\r\n\r\n",
        b"Content-Length: 0\r\nContent-Length: 44\r\n\r\n",
        b"Content-Length: +0\r\n\r\n",
        b"Content-Length : 0\r\n\r\n",
        b"Transfer-Encoding: chunked, identity\r\n\r\n0\r\n\r\n",
        b"X-A: 1\nX-B: 2\r\n\r\n",
        b"X-A: 1\rX-B: 2\r\n\r\n",
        b"X-A: 1\r\n folded\r\n\r\n",
        chunked + b"\r\n1;x\na\r\n0\r\n\r\n",
        chunked + b"\r\n1\r\nab\r\n0\r\n\r\n",
        chunked + b"\r\n0x1\r\na\r\n0\r\n\r\n",
    ):
        with guest.tls("api.test") as connection:
            connection.sendall(b"POST / HTTP/1.1\r\nHost: api.test\r\n" + ambiguous + SMUGGLED)
            assert b"200 OK" not in read_to_end(connection), ambiguous
    for headers in ([("x-a", "1\r\nx-b: 2")], [("transfer-encoding", "chunked")]):
        assert Http2(guest, "api.test").ask(headers=headers).status != 200
    client = Http2(guest, "api.test")
    stream = client.open(method="POST", headers=[("content-length", "0")], end=False)
    client.connection.send_data(stream, SMUGGLED, end_stream=True)
    client.wait(stream)
    assert "/smuggled" not in [seen.target for seen in internet.requests]

    with guest.tls("api.test") as connection:
        connection.sendall(b"POST / HTTP/1.1\r\nHost: api.test\r\n" + chunked + b"\r\n0\r\n\r\n")
        assert read_reply(connection).status == 200


def test_path_normalisation(new_guest, internet):
    guest = new_guest(policy({"host": "api.test", "paths": ["/public"], "methods": ["GET"]}))
    connection = guest.tls("api.test")
    for target in (
        "/private",
        "/publicity",
        "/public/../private",
        "/public/%2e%2E/private",
        "/public/..;/private",
        "/public/..%2fprivate",
        "/public/..%5cprivate",
        "/public/..\\private",
        "/public//private",
        "//public/a",
    ):
        assert guest.https("api.test", target).status in (400, 403), target
    assert ask(connection, "api.test", "/public/a", "DELETE").status == 403
    assert ask(connection, "api.test", "/public/a%20b?up=/../").status == 200
    assert [seen.target for seen in internet.requests] == ["/public/a%20b?up=/../"]


def test_upgrade_and_connect(new_guest, internet):
    guest = new_guest(policy("api.test"))
    internet.routes["/forged"] = lambda origin: origin.switch_and_echo(accept="wrong")

    def upgrade(target, protocol, following):
        connection = guest.tls("api.test")
        reply = ask(connection, "api.test", target, headers=[*UPGRADE, f"Upgrade: {protocol}"])
        with contextlib.suppress(OSError):
            connection.sendall(following)
        return connection, reply.status

    for target, expected in (("/declined", 200), ("/forged", 502)):
        connection, status = upgrade(target, "websocket", SMUGGLED)
        assert (status, read_to_end(connection)) == (expected, b"")
    connection, status = upgrade("/declined", "h2c", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
    assert (status, read_to_end(connection)[:12]) == (200, b"HTTP/1.1 400")
    assert ask(guest.tls("api.test"), "api.test:443", "api.test:443", "CONNECT").status == 403
    for opening in (b"\0\1\2\3", b"SSH-2.0-x\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"):
        connection = guest.connect("api.test", 7)
        connection.sendall(opening)
        assert read_to_end(connection) == b""
    assert [(seen.target, seen.values("upgrade"), seen.body) for seen in internet.requests] == [
        ("/declined", ["websocket"], b""),
        ("/forged", ["websocket"], b""),
        ("/declined", [], b""),
    ]
    assert {port for _, port in internet.connections} == {443}

    connection, status = upgrade("/socket", "websocket", SMUGGLED)
    assert (status, connection.recv(99)) == (101, SMUGGLED)


def test_keep_alive_after_a_policy_change(new_guest, internet):
    def stream_until_closed(origin):
        origin.begin_chunks()
        origin.chunk(b"first")
        origin.rfile.read(1)

    def open_flows(host):
        idle, websocket, raw = guest.tls(host), guest.tls(host), guest.connect(host, 7)
        assert ask(idle, host).status == 200
        headers = [*UPGRADE, "Upgrade: websocket"]
        assert ask(websocket, host, "/socket", headers=headers).status == 101
        raw.sendall(b"\0")
        assert raw.recv(1) == b"\0"
        client = Http2(guest, host)
        streams = [client.open(path) for path in ("/kept", "/dropped")]
        for stream in streams:
            assert client.wait(stream, until=lambda answer: answer.body).body == b"first"
        return idle, websocket, raw, client, streams

    internet.routes |= dict.fromkeys(("/kept", "/dropped"), stream_until_closed)
    guest = new_guest(policy("*.test", "*.test:7"))
    *revoked, revoked_client, (revoked_stream, _) = open_flows("revoked.test")
    idle, websocket, raw, client, (kept, dropped) = open_flows("kept.test")
    guest.set_policy(
        policy({"host": "kept.test", "paths": ["/kept", "/socket"], "ports": [443]}, "kept.test:7")
    )

    for connection in revoked:
        with contextlib.suppress(OSError):
            connection.sendall(SMUGGLED)
        assert read_to_end(connection) == b""
    assert not revoked_client.wait(revoked_stream).ended and revoked_client.is_closed
    assert client.wait(dropped).was_reset and not client.answers[kept].was_reset
    assert ask(idle, "kept.test", "/socket-not").status == 403
    for connection in (websocket, raw):
        connection.sendall(b"still here")
        assert connection.recv(99) == b"still here"
    guest.logged(action="deny", host="revoked.test", port=7)


def test_a_spliced_connection_ends_once_it_must_be_read(new_guest):
    guest = new_guest(policy("api.test", tls_interception="off"))
    connection = guest.tls("api.test")
    assert ask(connection, "api.test").status == 200
    guest.set_policy(policy({"host": "api.test", "methods": ["GET"]}))
    assert read_to_end(connection) == b""
