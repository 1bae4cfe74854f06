"""TLS and HTTP/2 on the API's one port."""

import contextlib
import hashlib
import http.client
import json
import socket
import ssl
import subprocess

import pytest
from harness import wait_until


def make_pair(folder, name):
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name},IP:127.0.0.1"]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    return certificate, key


def handshake(server, trusted, name):
    context = ssl.create_default_context(cadata=trusted)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["h2", "http/1.1"])
    plain = socket.create_connection(server.api.address, 60)
    return context.wrap_socket(plain, server_hostname=name)


def curl(server, *arguments):
    trust = ["--cacert", server.data_dir / "tls/certificate.pem"]
    command = ["curl", "-sS", "--noproxy", "*", "-m", "60", *trust, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_own_certificate_covers_local_names_and_vouches_for_nothing_else(server):
    path = server.data_dir / "tls/certificate.pem"
    for name in ("localhost", "127.0.0.1", "::1", "8000-sbx-0.sbx.localhost"):
        with handshake(server, path.read_text(), name) as connection:
            assert connection.selected_alpn_protocol() == "http/1.1"
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(server, path.read_text(), "example.test")
    details = subprocess.check_output(["openssl", "x509", "-noout", "-text", "-in", path])
    assert b"CA:FALSE" in details
    assert (server.data_dir / "tls/key.pem").stat().st_mode & 0o077 == 0


def test_https_link_needs_no_dns(server, site):
    origin = server.url.replace("http", "https")
    bearer = f"Authorization: Bearer {server.key}"
    link = curl(server, "-X", "POST", "-H", bearer, f"{origin}{site.ports}/8000/shares")
    url = json.loads(link)["url"]
    assert url.startswith(f"https://{site.host()}/")
    seen = json.loads(curl(server, url.replace("/?", "/page?")))
    assert seen["fields"]["x-forwarded-proto"] == "https"


def test_http2_reaches_a_guest(server, site):
    url = site.share()["path_url"] + "two"
    output = curl(server, "--http2-prior-knowledge", "-d", "x", "-w", "\n%{http_version}", url)
    body, version = output.split("\n")
    assert (version, json.loads(body)["sha256"]) == ("2", hashlib.sha256(b"x").hexdigest())


@pytest.fixture
def remote_address():
    """A source address outside 127/8, on the loopback device of the tests' network namespace."""
    address = "192.0.2.77"
    subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)
    yield address
    subprocess.run(["ip", "address", "delete", f"{address}/32", "dev", "lo"], check=True)


def health_status(server, source, trusted=None):
    options = {"timeout": 60, "source_address": (source, 0)}
    if trusted:
        context = ssl.create_default_context(cafile=trusted)
        connection = http.client.HTTPSConnection(*server.api.address, context=context, **options)
    else:
        connection = http.client.HTTPConnection(*server.api.address, **options)
    with contextlib.closing(connection):
        connection.request("GET", "/healthz")
        return connection.getresponse().status


@pytest.mark.parametrize(
    ("is_given", "required", "status"),
    [(False, None, 200), (False, "true", 403), (True, None, 403), (True, "false", 200)],
)
def test_required_tls_refuses_only_remote_plain_requests(
    start_server, tmp_path, remote_address, is_given, required, status
):
    settings = {"AIRLOCK_TLS_REQUIRED": required} if required else {}
    if is_given:
        certificate, key = make_pair(tmp_path, "given.test")
        settings |= {"AIRLOCK_TLS_CERTIFICATE": certificate, "AIRLOCK_TLS_KEY": key}
    server = start_server(**settings)
    trusted = settings.get("AIRLOCK_TLS_CERTIFICATE", server.data_dir / "tls/certificate.pem")
    assert health_status(server, remote_address) == status
    assert health_status(server, remote_address, trusted) == 200
    assert health_status(server, "127.0.0.1") == 200


def test_given_certificate_reloads_and_survives_a_bad_update(start_server, tmp_path):
    certificate, key = make_pair(tmp_path, "first.test")
    first = certificate.read_text()
    server = start_server(AIRLOCK_TLS_CERTIFICATE=certificate, AIRLOCK_TLS_KEY=key)
    new_certificate, new_key = make_pair(tmp_path, "second.test")
    second = new_certificate.read_text()
    with handshake(server, first, "first.test") as earlier:
        new_certificate.replace(certificate)  # Halfway: the key does not match yet.
        handshake(server, first, "first.test").close()
        wait_until(lambda: "keeping the previous TLS certificate" in server.log)
        key.write_bytes(b"\xef\xbb\xbf" + new_key.read_bytes().replace(b"\n", b"\r\n"))
        handshake(server, second, "second.test").close()
        earlier.sendall(b"GET /readyz HTTP/1.1\r\nHost: a\r\n\r\n")
        assert earlier.recv(12) == b"HTTP/1.1 200"
    assert not (server.data_dir / "tls").exists()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"AIRLOCK_TLS_KEY": "key.pem"}, "set both"),
        ({"AIRLOCK_TLS_CERTIFICATE": "/no/such", "AIRLOCK_TLS_KEY": "/no/such"}, "No such file"),
        ({"AIRLOCK_TLS_CERTIFICATE": __file__, "AIRLOCK_TLS_KEY": __file__}, "PEM"),
        ({"AIRLOCK_DOMAIN": "https://example.test"}, "bare domain name"),
        ({"AIRLOCK_TLS_REQUIRED": "maybe"}, "AIRLOCK_TLS_REQUIRED"),
        ({"AIRLOCK_LISTEN": "8080"}, "HOST:PORT"),
    ],
)
def test_bad_settings_stop_the_server_with_their_cause(cli, tmp_path, settings, words):
    settings = {"AIRLOCK_LISTEN": "127.0.0.1:0"} | settings
    done = cli("serve", "--role", "control", "--data-dir", tmp_path, env=settings, expect=None)
    assert done.returncode != 0
    assert words in done.stderr
