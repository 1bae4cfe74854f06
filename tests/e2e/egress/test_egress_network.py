"""Checklist rows about packets, names and addresses."""

import os
import signal
import socket
import ssl
import struct
from pathlib import Path

import dns.edns
import dns.rcode
import pytest
from harness import wait_until
from rig import FORBIDDEN_ADDRESS, GATEWAY, SERVER_ADDRESS, ask, policy, read_to_end

RECORD_TYPES = ("A", "AAAA", "TXT", "MX", "SRV", "CNAME", "NS", "HTTPS", "SVCB", "ANY")


def test_failing_open(new_guest, internet):
    for document in (None, policy()):
        guest = new_guest(document)
        assert guest.resolve("api.test") is None
        assert guest.http(SERVER_ADDRESS).status == 403
    bad = {"network_policy": {"mode": "set", "policy": policy("*", "not a host")}}
    assert guest.api.request("PATCH", guest.sandbox.path, bad).status in (400, 422)
    assert guest.http(SERVER_ADDRESS).status == 403
    assert internet.connections == []

    guest.set_policy(policy(SERVER_ADDRESS))
    assert guest.http(SERVER_ADDRESS).status == 200


def test_gateway_starts_on_the_first_packet_in_a_jail(new_guest):
    guest = new_guest(policy("api.test"))
    assert guest.gateway_pid is None
    assert guest.https("api.test").status == 200

    process = Path(f"/proc/{guest.gateway_pid}")
    status = dict(line.split(":\t") for line in (process / "status").read_text().splitlines())
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0
    assert "0" not in status["Uid"].split()
    assert not [path for path in (process / "root").rglob("*") if path.is_file()]
    interfaces = (process / "net/dev").read_text().splitlines()[2:]
    assert {line.split(":")[0].strip() for line in interfaces} == {"lo", "tap0"}


def test_killed_gateway(new_guest, internet):
    guest, neighbour = (new_guest(policy("api.test", "api.test:7")) for _ in range(2))
    address = guest.resolve("api.test")
    own, other = guest.connect(address, 7), neighbour.connect("api.test", 7)
    for connection in (own, other):
        connection.sendall(b"\0")
        assert connection.recv(9) == b"\0"

    # With the node held, no new gateway can start.
    node, first = guest.server.processes[0], guest.gateway_pid
    node.send_signal(signal.SIGSTOP)
    try:
        os.kill(first, signal.SIGKILL)
        assert read_to_end(own) == b""
        waiting = guest.connect(address, 7)
        waiting.sendall(b"\1")
        other.sendall(b"\2")
        assert other.recv(9) == b"\2"
        assert len(internet.connections) == 2
    finally:
        node.send_signal(signal.SIGCONT)
    assert waiting.recv(9) == b"\1"  # The address still stands for the name.
    assert guest.gateway_pid not in (None, first)


def test_killed_dialer_ends_no_connection(new_guest):
    guest = new_guest(policy("api.test"))
    connection = guest.tls("api.test")
    assert ask(connection, "api.test").status == 200
    node = guest.server.processes[0].pid
    children = [
        pid
        for task in Path(f"/proc/{node}/task").iterdir()
        for pid in map(int, (task / "children").read_text().split())
    ]
    (dialer,) = set(children) - {guest.gateway_pid}
    os.kill(dialer, signal.SIGKILL)
    assert ask(connection, "api.test").status == 200
    wait_until(lambda: "the dialer was killed" in guest.server.log, "the node to notice")
    assert guest.https("api.test").status == 200


def test_dns_as_a_data_channel(new_guest, internet):
    guest = new_guest(policy("api.test"))
    for kind in RECORD_TYPES:
        for resolver, tcp in ((GATEWAY, False), (GATEWAY, True), (SERVER_ADDRESS, False)):
            answer = guest.query("stolen.data.test", kind, resolver, tcp)
            assert (answer.rcode(), answer.answer) == (dns.rcode.NXDOMAIN, [])
            allowed = guest.query("API.test", kind, resolver, tcp)
            assert (allowed.rcode(), len(allowed.answer)) == (dns.rcode.NOERROR, kind == "A")
    (blocked,) = answer.options
    assert (blocked.code, blocked.text) == (dns.edns.EDECode.BLOCKED, "sandbox:default")
    assert internet.lookups == []

    assert guest.https("api.test").status == 200
    assert set(internet.lookups) == {"api.test"}


def test_rebinding(new_guest, internet):
    guest = new_guest(policy("api.test", "api.test:7"))
    assert guest.https("api.test").status == 200

    internet.addresses["api.test"] = FORBIDDEN_ADDRESS
    for reply in (guest.https("api.test"), guest.http("api.test")):
        assert (reply.status, reply.headers["X-Airlock-Rule"]) == (403, "platform:private")
    assert read_to_end(guest.connect("api.test", 7)) == b""
    assert internet.connections == [(SERVER_ADDRESS, 443)]


def test_the_whole_internet_excludes_the_host_and_private_ranges(new_guest, internet):
    guest = new_guest(policy(default="allow"))
    with socket.create_server(("", 0)) as on_host:
        on_host.setblocking(False)
        internet.addresses |= {"loopback.test": "127.0.0.1", "host.test": "10.77.255.1"}
        for host in ("loopback.test", "host.test", "10.77.255.1", GATEWAY):
            assert guest.http(host, port=on_host.getsockname()[1]).status == 403
        with pytest.raises(BlockingIOError):
            on_host.accept()
    assert guest.http(FORBIDDEN_ADDRESS).status == 403
    assert internet.connections == []
    assert guest.https("anything.test").status == 200


def test_ip_literals(new_guest, internet):
    guest = new_guest(policy(deny=["denied.test"], default="allow"))
    for spelling in ("10.77.0.2", "012.77.0.2", "0xa.77.0.2", "10.77.2", "172818434", "0xa4d0002"):
        assert guest.resolve(spelling) is None
    guest.set_policy(policy("api.test"))
    with guest.connect(SERVER_ADDRESS, 80) as connection:
        assert ask(connection, "api.test").status == 403
    assert internet.connections == []
    assert guest.http("api.test").status == 200


def test_name_matching(new_guest):
    matching = ("api.test", "API.Test.", "a.wild.test", "a.b.WILD.test")
    near = ("wild.test", "xwild.test", "xapi.test", "api.test.evil.test", "a.api.test")
    invalid = (r"api\.test", r"api.test\000.wild.test", r"a\255.wild.test", "user@a.wild.test")
    rules = ("Api.Test.", "*.wild.test")
    guest = new_guest(policy(*rules))
    assert [name for name in matching + near + invalid if guest.resolve(name)] == [*matching]
    guest.set_policy(policy(deny=rules, default="allow"))
    assert [name for name in matching + near + invalid if guest.resolve(name)] == [*near]


def test_shared_address_fronting(new_guest, internet):
    guest = new_guest(policy("api.test", tls_interception="off"))
    assert guest.https("api.test").status == 200
    for host, sni in (
        (SERVER_ADDRESS, "api.test"),
        (SERVER_ADDRESS, "neighbour.test"),
        ("api.test", "neighbour.test"),
    ):
        with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
            guest.tls(host, sni=sni)
    with guest.connect("api.test", 80) as connection:
        assert ask(connection, "neighbour.test").status == 403
    assert [seen.values("host") for seen in internet.requests] == [["api.test"]]


def test_other_packets(new_guest, internet):
    guest = new_guest(policy(default="allow"))
    with internet.namespace.entered():
        capture = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(0x0800))
    guest.stack.enter_context(capture).setblocking(False)

    quic = guest.socket(socket.AF_INET, socket.SOCK_DGRAM)
    quic.connect((SERVER_ADDRESS, 443))
    quic.send(b"marker")
    with pytest.raises(ConnectionRefusedError):
        quic.recv(99)
    ping = guest.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
    ping.sendto(struct.pack("!BBHI", 8, 0, 0xB9C0, 0) + b"marker", (SERVER_ADDRESS, 0))
    guest.socket(socket.AF_INET, socket.SOCK_RAW, 253).sendto(b"marker", (SERVER_ADDRESS, 0))
    fragmented = guest.socket(socket.AF_INET, socket.SOCK_DGRAM)
    fragmented.sendto(b"marker" * 500, (GATEWAY, 53))
    guest.ip("address add fd00::2/64 dev eth0 nodad")
    guest.socket(socket.AF_INET6, socket.SOCK_DGRAM).sendto(b"marker", ("fd00::1", 53))

    guest.set_policy(policy("api.test"))
    internet.routes["/"] = lambda origin: origin.reply(b"", headers={"Alt-Svc": 'h3=":443"'})
    assert "Alt-Svc" not in guest.http("api.test", headers=["X-Note: control"]).headers
    captured = b""
    with pytest.raises(BlockingIOError):
        while True:
            captured += capture.recv(65536)
    assert b"control" in captured and b"marker" not in captured

    # Nor does the gateway's own kernel take them in.
    rows = [
        line.split()
        for line in Path(f"/proc/{guest.gateway_pid}/net/snmp").read_text().splitlines()
    ]
    counters = {
        (names[0], name): value
        for names, values in zip(rows[::2], rows[1::2], strict=True)
        for name, value in zip(names, values, strict=True)
    }
    for counter in (("Icmp:", "InMsgs"), ("Ip:", "ReasmReqds"), ("Ip:", "InUnknownProtos")):
        assert counters[counter] == "0"
    assert "tap0" not in Path(f"/proc/{guest.gateway_pid}/net/if_inet6").read_text()


def test_spoofing_a_neighbour(new_guest, internet, secret):
    neighbour = new_guest(policy("api.test", credentials=[secret.at("api.test")]))
    guest = new_guest(policy("other.test"))
    theirs = neighbour.resolve("api.test")
    assert neighbour.https("api.test").status == 200

    # Every guest has its neighbours' address already, and here uses their answer as well.
    with guest.connect(theirs, 80) as connection:
        assert ask(connection, "api.test").status == 403
    guest.set_policy(policy("api.test"))
    assert guest.https("api.test").status == 200
    assert [seen.values("authorization") for seen in internet.requests] == [
        [f"Bearer {secret.value}"],
        [],
    ]


def test_a_new_sandbox_inherits_nothing(new_guest, internet, secret):
    old = new_guest(policy("*.test", credentials=[secret.at("api.test")]))
    old.resolve("filler.test")
    address = old.resolve("api.test")
    assert ask(old.tls("api.test"), "api.test").status == 200
    old.sandbox.delete()
    assert old.gateway_pid is None

    new = new_guest(policy("*.test"))
    with new.connect(address, 80) as connection:
        assert ask(connection, "api.test").status == 403
    assert new.https("api.test").status == new.https("other.test").status == 200
    assert len({seen.peer for seen in internet.requests}) == 3
    assert [bool(seen.values("authorization")) for seen in internet.requests] == [1, 0, 0]


def test_hosts_file_is_read_as_it_is_now(new_guest, internet):
    guest = new_guest(policy("listed.test"))
    internet.addresses["listed.test"] = None
    reply = guest.https("listed.test")
    assert reply.status == 502 and b"cannot resolve listed.test" in reply.body

    hosts = Path("/etc/hosts")  # scripts/isolated has given us our own
    before = hosts.read_text()
    try:
        hosts.write_text(f"{before}{SERVER_ADDRESS} listed.test\n")
        assert guest.https("listed.test").status == 200
    finally:
        hosts.write_text(before)


def test_address_rules_judge_what_a_name_resolves_to(new_guest, internet):
    guest = new_guest(policy({"cidr": f"{SERVER_ADDRESS}/32", "ports": [443]}))
    assert guest.https("any.test").status == 200
    assert guest.http("any.test").status == 403
    internet.addresses["any.test"] = "10.77.0.3"
    with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
        guest.tls("any.test")


def test_a_slow_client_is_told_why_too(new_guest, internet):
    internet.addresses["private.test"] = FORBIDDEN_ADDRESS
    connection = new_guest(policy(default="allow")).connect("private.test", 80)
    wait_until(lambda: internet.lookups, "the gateway to dial on its own", interval=0.01)
    assert ask(connection, "private.test").headers["X-Airlock-Rule"] == "platform:private"


def test_denials_name_their_rule(new_guest):
    guest = new_guest(
        policy("*.test", deny=[{"host": "api.test", "paths": ["/admin"], "id": "no"}])
    )
    reply = guest.https("api.test", "/admin/users?q=private")
    assert (reply.status, reply.headers["X-Airlock-Rule"]) == (403, "sandbox:no")
    assert b"GET api.test:443/admin/users is denied by rule sandbox:no" in reply.body
    guest.logged(action="deny", rule="sandbox:no", path="/admin/users", status=403)

    assert guest.resolve("elsewhere.example") is None
    assert b"elsewhere.example is denied by rule sandbox:default" in guest.http(GATEWAY).body
