"""A guest without a VM: a namespace whose eth0 is cabled to a sandbox's tap."""

import contextlib
import http.client
import os
import select
import socket
import ssl
import subprocess
import threading

import dns.message
import dns.query
from harness import Reply, wait_until

from .namespace import Namespace, ip
from .node import gateway_pids

ADDRESS = "169.254.0.21"
GATEWAY = "169.254.0.22"
TIMEOUT = int(os.environ.get("AIRLOCK_TEST_PATIENCE", 30))


def policy(*allow, deny=(), default="deny", **fields):
    egress = {"default_action": default, "allow": list(allow), "deny": list(deny)}
    return {"egress": egress, "tls_interception": "on"} | fields


def read_reply(connection, method="GET"):
    with http.client.HTTPResponse(connection, method=method) as response:
        response.begin()
        return Reply(response.status, response.headers, response.read())


def ask(connection, host, target="/", method="GET", headers=(), body=b""):
    """One request, written as it is given."""
    lines = [f"{method} {target} HTTP/1.1", f"Host: {host}", *headers]
    lines += [f"Content-Length: {len(body)}"] if body else []
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
    return read_reply(connection, method)


def read_to_end(connection):
    """What comes until the connection is closed or reset. Fails if it stays open."""
    received = b""
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        while data := connection.recv(65536):
            received += data
    return received


class Guest:
    def __init__(self, server, internet, document, api=None):
        self.server = server
        self.api = api or server.api
        self.sandbox = self.api.create_sandbox(**({"network_policy": document} if document else {}))
        self.folder = server.data_dir / "egress-node" / self.sandbox.id
        self.trust = self.folder / "trust.pem"
        self.trust.write_text(server.ca_path.read_text() + internet.authority.path.read_text())
        self.outside = Namespace(self.folder / "namespace")
        self.namespace = Namespace()
        self.taps = [self.outside.open_tap("tap0"), self.namespace.open_tap("eth0")]
        self.stack = contextlib.ExitStack()
        self.unplug = os.eventfd(0)
        self.cable = threading.Thread(target=self._carry_frames, daemon=True)
        self.cable.start()
        self.ip(
            f"address add {ADDRESS}/30 dev eth0",
            # An IPv6 address that turns up a second later makes Chromium drop its connections.
            "link set eth0 addrgenmode none",
            "link set eth0 up",
            f"route add default via {GATEWAY}",
        )

    def _carry_frames(self):
        while self.unplug not in (ready := select.select([*self.taps, self.unplug], [], [])[0]):
            for tap in ready:
                with contextlib.suppress(OSError):  # The other end may still be down.
                    os.write(sum(self.taps) - tap, os.read(tap, 70000))

    def close(self):
        if not self.cable.is_alive():
            return
        self.stack.close()
        self.sandbox.delete()
        os.eventfd_write(self.unplug, 1)
        self.cable.join()
        for fd in (*self.taps, self.unplug, self.namespace.fd, self.outside.fd):
            os.close(fd)

    def ip(self, *commands):
        with self.namespace.entered():
            ip(*commands)

    def socket(self, *arguments):
        with self.namespace.entered():
            made = self.stack.enter_context(socket.socket(*arguments))
        made.settimeout(TIMEOUT)
        return made

    def query(self, name, kind="A", resolver=GATEWAY, tcp=False):
        question = dns.message.make_query(name, kind, use_edns=0)
        with self.namespace.entered():
            return (dns.query.tcp if tcp else dns.query.udp)(question, resolver, TIMEOUT)

    def resolve(self, name):
        """None if it gets no address."""
        answer = self.query(name).answer
        return answer[0][0].address if answer else None

    def connect(self, host, port):
        address = host if host[0].isdigit() else self.resolve(host)
        assert address, f"{host} does not resolve"
        connection = self.socket()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.connect((address, port))
        return connection

    def tls_context(self, alpn=("http/1.1",)):
        context = ssl.create_default_context(cafile=self.trust)
        if alpn:
            context.set_alpn_protocols(alpn)
        return context

    def tls(self, host, port=443, sni=..., alpn=("http/1.1",)):
        context = self.tls_context(alpn)
        sni = host if sni is ... else sni
        context.check_hostname = sni == host
        wrapped = context.wrap_socket(self.connect(host, port), server_hostname=sni)
        return self.stack.enter_context(wrapped)

    def https(self, host, *arguments, port=443, **options):
        with self.tls(host, port) as connection:
            return ask(connection, host, *arguments, **options)

    def http(self, host, *arguments, port=80, **options):
        with self.connect(host, port) as connection:
            return ask(connection, host, *arguments, **options)

    def run(self, *command, **options):
        """Runs a program of this machine with the guest's network, resolver and trust."""
        (self.folder / "resolv.conf").write_text(f"nameserver {GATEWAY}\n")
        script = 'mount --bind "$0" /etc/resolv.conf && exec "$@"'
        trust = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
        with self.namespace.entered():
            return subprocess.run(
                ["unshare", "--mount", "sh", "-c", script, self.folder / "resolv.conf", *command],
                env=os.environ | dict.fromkeys(trust, str(self.trust)),
                capture_output=True,
                text=True,
                timeout=2 * TIMEOUT,
                **options,
            )

    def set_policy(self, document):
        change = {"network_policy": {"mode": "set", "policy": document}}
        self.api.call("PATCH", self.sandbox.path, change)

    def log(self):
        return self.api.get(f"{self.sandbox.path}/egress-log?limit=1000")["data"]

    def logged(self, **fields):
        """Waits for an entry with these fields."""

        def find():
            return next((e for e in self.log() if fields.items() <= e.items()), None)

        return wait_until(find, f"a log entry with {fields}", TIMEOUT)

    @property
    def gateway_pid(self):
        return next(iter(gateway_pids(self.folder)), None)
