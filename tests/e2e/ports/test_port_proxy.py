"""Traffic to a guest's web server through the API's own paths."""

import contextlib
import hashlib
import http.client
import random
import socket
from urllib.parse import urlencode

import pytest
from harness import wait_until
from port_site import Site
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect


def test_request_reaches_a_loopback_server_without_our_credentials(site):
    sent = {"Cookie": "console=1", "X-API-Key": site.api.key, "X-Own": "kept"}
    seen = site.api.call("DELETE", f"{site.proxy}/a%2Fb/../c?token=own&x=%20", headers=sent)
    assert (seen["method"], seen["target"]) == ("DELETE", "/a%2Fb/../c?token=own&x=%20")
    assert seen["fields"]["host"] == "localhost:8000"
    assert seen["fields"]["x-own"] == "kept"
    assert seen["fields"]["x-forwarded-prefix"] == site.proxy
    assert not {"cookie", "authorization", "x-api-key"} & seen["fields"].keys()


def test_server_on_ipv6_loopback(site):
    assert site.api.get(f"{site.ports}/8006/proxy/six")["target"] == "/six"


def test_content_is_confined(site):
    fields = {
        "Set-Cookie": "console=guest",
        "Clear-Site-Data": '"*"',
        "Content-Security-Policy": "default-src *",
        "X-Content-Type-Options": "sniff",
    }
    headers = site.api.request("GET", f"{site.proxy}/fields?{urlencode(fields)}").headers
    guests, ours = headers.get_all("Content-Security-Policy")
    assert guests == "default-src *"
    assert ours.startswith("sandbox ")
    assert "allow-same-origin" not in ours
    assert headers.get_all("X-Content-Type-Options") == ["nosniff"]
    assert "Set-Cookie" not in headers
    assert "Clear-Site-Data" not in headers


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("/next?a", "{}/next?a"),
        ("http://localhost:8000/next", "{}/next"),
        ("next", "next"),
        ("//other.test/", "//other.test/"),
        ("http://localhost:80001/", "http://localhost:80001/"),
    ],
)
def test_redirects_stay_under_the_prefix(site, location, expected):
    reply = site.api.request("GET", f"{site.proxy}/fields?{urlencode({'Location': location})}")
    assert reply.headers["Location"] == expected.format(site.proxy)


def test_large_bodies_arrive_whole(site):
    size = 3_000_001
    expected = random.Random(1).randbytes(size)
    assert site.api.request("GET", f"{site.proxy}/random?{size}").body == expected
    for body in (expected, iter([expected[:5], expected[5:]])):
        seen = site.api.call("PUT", f"{site.proxy}/upload", body=body)
        assert seen["sha256"] == hashlib.sha256(expected).hexdigest()
    head = site.api.request("HEAD", f"{site.proxy}/random?7")
    assert (head.headers["Content-Length"], head.body) == ("7", b"")


def test_burst_of_requests_does_not_use_up_the_connections(site):
    seen = {site.api.post(f"{site.proxy}/burst", {})["client_port"] for _ in range(20)}
    assert len(seen) < 20


def test_response_streams_and_the_guest_sees_the_client_leave(site):
    with site.api.open("GET", f"{site.proxy}/quiet?leaves") as response:
        assert response.readline() == b"first\n"
    wait_until(lambda: "left /quiet?leaves" in site.notes())


def test_response_that_the_guest_cuts_off_does_not_look_whole(site):
    with pytest.raises(http.client.IncompleteRead):
        site.api.request("GET", f"{site.proxy}/cut")


def test_stalled_download_holds_the_guest_back_and_nothing_else(site):
    def bytes_written():
        report = site.sandbox.sh("cat /proc/net/dev | grep lo:")
        return int(report.split(":")[1].split()[0])

    start = bytes_written()
    with site.api.open("GET", f"{site.proxy}/flood"):
        wait_until(lambda: bytes_written() == bytes_written() > start, "the flood to be held back")
        assert bytes_written() - start < 32 << 20
        assert site.api.get(f"{site.proxy}/other")["target"] == "/other"
    wait_until(lambda: "left /flood" in site.notes())


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("8001/proxy/", 502, "nothing listens on port 8001"),
        ("9001/proxy/", 502, "did not answer in HTTP"),
        ("0/proxy/", 400, "1 to 65535"),
        ("65536/proxy/", 400, "1 to 65535"),
        ("8000/proxyish", 404, "no route"),
        ("9000/tunnel", 400, "Upgrade: tcp"),
    ],
)
def test_failures_name_their_cause(site, path, status, words):
    assert words in site.api.request("GET", f"{site.ports}/{path}", expect=status).error["message"]


def test_other_tenants_are_kept_out(site):
    other = site.api.create_tenant()
    other.request("GET", site.proxy, expect=404)
    other.request("POST", f"{site.ports}/8000/shares", expect=404)
    other.request("GET", "/", headers={"Host": site.host()}, expect=401)
    site.api.request("GET", site.proxy, headers={"Authorization": None}, expect=401)


def test_port_session_carries_requests_and_websockets_until_revoked(site):
    session = site.api.post(
        f"{site.sandbox.path}/port-sessions", {"port": 8000, "protocol": "http"}
    )
    assert (session["kind"], session["target_port"]) == ("port", 8000)
    url, token = session["attach"]["url"], session["attach"]["token"]
    bearer = {"Authorization": f"Bearer {token}"}
    seen = site.api.get(f"{url}/path?q=1", headers=bearer)
    assert seen["target"] == "/path?q=1"
    assert token not in str(seen)
    site.api.request("GET", f"{site.ports}/8006/proxy/", headers=bearer, expect=401)

    address = f"{site.api.url.replace('http', 'ws')}{url}/socket"
    with connect(address, subprotocols=["chat", token], proxy=None) as websocket:
        websocket.send("protocols?")
        assert websocket.recv(60) == "chat"
        site.api.delete(f"{site.sandbox.path}/sessions/{session['id']}")
        with pytest.raises(ConnectionClosed):
            websocket.recv(60)
    assert site.api.request("GET", url, headers=bearer).status in (401, 403)


def open_tunnel(api, path, key):
    connection = socket.create_connection(api.address, 60)
    request = f"GET {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {key}\r\n"
    connection.sendall(f"{request}Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n".encode())
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += connection.recv(1) or pytest.fail("the connection ended")
    return int(head.split()[1]), connection


def test_tcp_session_is_a_raw_connection(site):
    body = {"port": 9000, "protocol": "tcp"}
    attach = site.api.post(f"{site.sandbox.path}/port-sessions", body)["attach"]
    status, connection = open_tunnel(site.api, attach["url"], attach["token"])
    with connection:
        connection.sendall(b"abc")
        connection.shutdown(socket.SHUT_WR)
        assert (status, connection.makefile("rb").read()) == (101, b"cba")


@pytest.mark.full
def test_connection_limit_leaves_room_for_commands(site):
    with contextlib.ExitStack() as stack:
        for _ in range(257):
            status, connection = open_tunnel(site.api, f"{site.ports}/9000/tunnel", site.api.key)
            stack.enter_context(connection)
        assert status == 429
        assert site.sandbox.sh("echo alive") == "alive\n"
    wait_until(lambda: site.api.request("GET", site.proxy).status == 200)


def test_deleting_the_sandbox_cuts_its_responses_off(fresh_sandbox):
    site = Site(fresh_sandbox)
    link = site.share()["path_url"]
    with site.api.open("GET", f"{site.proxy}/quiet") as response:
        assert response.readline() == b"first\n"
        fresh_sandbox.delete()
        with pytest.raises(http.client.IncompleteRead):
            response.read()
    site.visit(link, expect=401)
