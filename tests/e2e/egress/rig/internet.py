"""Servers in a namespace of their own, one link away, and the resolver that knows their names."""

import contextlib
import socket
import ssl
import threading

import dns.message
import dns.rdatatype
import dns.rrset

from .certificates import Authority
from .namespace import Namespace, ip
from .origin import Origin

GRANTED_RANGE = "10.77.0.0/24"
SERVER_ADDRESS = "10.77.0.2"
FORBIDDEN_ADDRESS = "10.77.1.2"  # the same servers, outside what the operator grants
ECHO_PORT = 7
GREETING_PORT = 25
TLS_GREETING_PORT = 993


def in_background(function, *arguments):
    def run():
        with contextlib.suppress(OSError, ValueError):  # Tests cut connections off all the time.
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()


def echo(connection, to=None):
    while data := connection.recv(65536):
        (to or connection).sendall(data)


class Internet:
    """Every name leads to SERVER_ADDRESS, unless `addresses` says otherwise."""

    def __init__(self, folder):
        self.authority = Authority(folder, "test-ca")
        self.namespace = Namespace()
        self.sockets = []
        self.reset()
        ip(
            f"link add outside type veth peer name inside netns {self.namespace.path}",
            "address add 10.77.255.1/16 dev outside",
            "link set outside up",
        )
        with self.namespace.entered():
            ip(
                f"address add {SERVER_ADDRESS}/16 dev inside",
                f"address add {FORBIDDEN_ADDRESS}/16 dev inside",
                "link set inside up",
                "link set lo up",
            )
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.sni_callback = self._choose_certificate
        for port in (80, 8080):
            self.listen(port, self._serve_http)
        for port in (443, 8443):
            self.listen(port, self._serve_http, tls=True)
        self.listen(ECHO_PORT, echo)
        self.listen(GREETING_PORT, self._greet)
        self.listen(TLS_GREETING_PORT, self._greet, tls=True)
        resolver = socket.socket(type=socket.SOCK_DGRAM)
        resolver.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        resolver.bind(("127.0.0.1", 53))
        self.sockets.append(resolver)
        in_background(self._resolve, resolver)

    def reset(self):
        self.addresses = {}  # name: address, or None for no such name
        self.certificates = {}  # name: the path to present
        self.routes = {"/socket": Origin.switch_and_echo}
        self.lookups = []
        self.connections = []  # (address, port)
        self.requests = []

    def close(self):
        for opened in self.sockets:
            with contextlib.suppress(OSError):
                opened.shutdown(socket.SHUT_RDWR)
            opened.close()
        ip("link delete outside")
        self.namespace.close()

    def listen(self, port, serve, tls=False):
        with self.namespace.entered():
            listener = socket.create_server(("", port), backlog=512)
        self.sockets.append(listener)

        def serve_one(connection):
            if tls:
                connection = self.tls.wrap_socket(connection, server_side=True)
            with connection:
                serve(connection)

        def accept():
            while True:
                connection, _ = listener.accept()
                self.connections.append(connection.getsockname())
                in_background(serve_one, connection)

        in_background(accept)

    def _choose_certificate(self, connection, name, _):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificates.get(name) or self.authority.issue(name or "none"))
        connection.context = context

    def _serve_http(self, connection):
        Origin(connection, connection.getpeername(), self)

    def _greet(self, connection):
        connection.sendall(b"220 ready\r\n")
        echo(connection)

    def _resolve(self, resolver):
        while True:
            data, peer = resolver.recvfrom(4096)
            if not data:
                return
            response = dns.message.make_response(dns.message.from_wire(data))
            question = response.question[0]
            name = question.name.to_text(omit_final_dot=True)
            self.lookups.append(name)
            address = self.addresses.get(name, SERVER_ADDRESS)
            if address is None:
                response.set_rcode(dns.rcode.NXDOMAIN)
            elif question.rdtype == dns.rdatatype.A:
                response.answer.append(dns.rrset.from_text(question.name, 0, "IN", "A", address))
            resolver.sendto(response.to_wire(), peer)
