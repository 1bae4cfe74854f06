"""Templates from images: in registries, in OCI layouts and from `docker save`."""

import base64
import contextlib
import datetime
import json
import subprocess
import tarfile
import time
import urllib.parse

import pytest
from builds.build_client import Build, upload
from builds.build_images import Layout, Registry, busybox, entry, link, skopeo, tar, web_server
from builds.build_sample import CHECK, EXPECTED, FIRST, SECOND, SETTINGS
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from harness import Server

LOGIN = {"username": "ann", "password": "dummy-password"}
BASIC = "Basic " + base64.b64encode(b"ann:dummy-password").decode()


@pytest.fixture(scope="module")
def layered(registry):
    layout = registry.layout
    other = layout.image(tar(), platform={"os": "linux", "architecture": "s390x"})
    source = layout.tag(
        "layered", layout.index(other, layout.image(busybox(), FIRST, SECOND, **SETTINGS))
    )
    registry.push(source, "team/layered:v1")
    return source


def test_layers_and_settings_hold_in_a_sandbox(builder, layered):
    first = Build(builder.api, image="team/layered:v1").wait()
    assert first.run(CHECK) == EXPECTED
    again = Build(builder.api, image="team/layered:v1").wait()
    assert again.result["content_hash"] == first.result["content_hash"]
    assert not [line for line in again.log if line.startswith(("Pulling", "Packing"))]


@pytest.mark.parametrize("form", ["docker-archive", "oci-archive", "oci"])
def test_a_saved_image_is_uploaded(builder, tmp_path, form):
    layout = Layout(tmp_path / "source")
    image = layout.image(busybox(), FIRST, SECOND, kinds=["gzip"], **SETTINGS)
    skopeo(layout.tag("layered", image), f"{form}:{tmp_path / 'saved'}")
    builder.cli("template", "build", f"saved-{form}", "--archive", tmp_path / "saved")
    with builder.api.create_sandbox(template=f"saved-{form}") as sandbox:
        assert sandbox.sh(CHECK) == EXPECTED


def test_the_log_names_triggers_that_are_skipped(builder, registry):
    """The layer is no archive, so the build ends before it needs a guest."""
    image = registry.layout.image(b"no archive" * 200, OnBuild=["COPY . /app", "RUN make"])
    registry.push(registry.layout.tag("triggers", image), "team/triggers:v1")
    log = builder.cli("template", "build", "app", "--image", "team/triggers:v1", expect=1).stderr
    assert "Skipping the image's trigger 1 of 2: ONBUILD COPY . /app" in log
    assert "Skipping the image's trigger 2 of 2: ONBUILD RUN make" in log


def test_a_bad_archive_says_what_is_wrong(builder, tmp_path):
    def refusal(*options):
        return builder.cli("template", "build", "bad", "--archive", tmp_path, *options, expect=1)

    assert "neither an OCI layout nor from `docker save`" in refusal().stderr
    layout = Layout(tmp_path)
    layout.tag("arm", layout.image(tar(), platform={"os": "linux", "architecture": "s390x"}))
    layout.tag("text", layout.image(b"no archive" * 200))
    layout.tag("link", layout.image(tar(link("a", "missing", tarfile.LNKTYPE))))
    changed = layout.image(tar(entry("a", b"")))
    layout.tag("changed", changed)
    layer = json.loads(layout.path(changed["digest"]).read_bytes())["layers"][0]
    layout.path(layer["digest"]).write_bytes(tar())
    assert "several images: name one" in refusal().stderr
    for name, words in {
        "arm": "is for linux/s390x",
        "text": "layer 1: cannot read the tar archive",
        "link": "/a: it is a hard link to missing",
        "changed": "does not match its digest",
        "other": "has no image other",
    }.items():
        assert words in refusal("--image", name).stderr


def make_certificate(folder):
    key = rsa.generate_private_key(65537, 2048)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    certificate = draft.sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    (folder / "certificate").write_bytes(certificate.public_bytes(pem))
    (folder / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return key, base64.b64encode(certificate.public_bytes(serialization.Encoding.DER)).decode()


def test_basic_authentication_over_tls(registry, build_settings, tmp_path):
    make_certificate(tmp_path)
    subprocess.run(["htpasswd", "-Bbc", tmp_path / "users", *LOGIN.values()], check=True)
    auth = {"htpasswd": {"realm": "test", "path": str(tmp_path / "users")}}
    tls = {name: str(tmp_path / name) for name in ("certificate", "key")}
    settings = build_settings | {"AIRLOCK_EGRESS_EXTRA_CA": tls["certificate"]}
    with (
        Registry(registry.storage, auth, tls) as guarded,
        Server(standin=True, **settings) as server,
    ):
        host = f"localhost:{guarded.port}"
        image = f"{host}/library/tiny"
        assert "needs registry credentials" in Build(server.api, image=image).failure()["message"]
        wrong = Build(
            server.api, image=image, registry_credentials={host: LOGIN | {"password": "x"}}
        )
        assert "refused the credentials" in wrong.failure()["message"]
        (tmp_path / "auth").write_text(json.dumps({"auths": {host: {"auth": BASIC[6:]}}}))
        server.cli("template", "build", "t", "--image", image, "--registry-auth", tmp_path / "auth")
        stored = b"".join(path.read_bytes() for path in server.data_dir.glob("airlock.db*"))
        assert b"dummy-password" not in stored and "dummy-password" not in server.log


def test_token_authentication(builder, registry, tmp_path):
    key, certificate = make_certificate(tmp_path)

    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    def issue(request):
        if request.headers["Authorization"] != BASIC:
            return 401, {}, b""
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(request.path).query))
        kind, name, action = query["scope"].split(":")
        claims = {"iss": "test", "aud": query["service"], "exp": int(time.time()) + 600}
        claims["access"] = [{"type": kind, "name": name, "actions": [action]}]
        parts = ({"typ": "JWT", "alg": "RS256", "x5c": [certificate]}, claims)
        signed = b".".join(encode(json.dumps(part).encode()) for part in parts)
        token = signed + b"." + encode(key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))
        return 200, {}, json.dumps({"access_token": token.decode()}).encode()

    with web_server(issue) as issuer:
        token = {"realm": f"http://{issuer.host}/token", "service": "a, b", "issuer": "test"}
        token["rootcertbundle"] = str(tmp_path / "certificate")
        with Registry(registry.storage, {"token": token}) as guarded:
            image, api = f"{guarded.host}/library/tiny", builder.api.create_tenant()
            assert "needs registry credentials" in Build(api, image=image).failure()["message"]
            built = Build(api, image=image, registry_credentials={guarded.host: LOGIN}).wait()
            assert built.run("echo $ORIGIN") == "tiny\n"
    assert len(issuer.seen) == 2


@contextlib.contextmanager
def redirecting_registry(layout, address, change=lambda data: data):
    """Asks for a login, and sends every blob to a store at `address`."""

    def serve_blob(request):
        digest = urllib.parse.urlsplit(request.path).path[1:]
        return 200, {}, change(layout.path(digest).read_bytes())

    def serve(request):
        kind, name = request.path.split("/")[-2:]
        if request.headers["Authorization"] != BASIC:
            return 401, {"WWW-Authenticate": 'Basic realm="test"'}, b""
        if kind == "manifests":
            return 200, {}, layout.path(layout.entries[0]["digest"]).read_bytes()
        return 307, {"Location": f"http://{store.host}/{name}?signature={'s' * 3000}"}, b""

    with web_server(serve_blob, address) as store, web_server(serve) as front:
        front.store = store
        front.request = {"image": f"{front.host}/tiny", "registry_credentials": {front.host: LOGIN}}
        yield front


def test_a_redirect_gets_no_credentials(builder, registry):
    with redirecting_registry(registry.layout, "127.0.0.1") as front:
        Build(builder.api.create_tenant(), **front.request).wait()
    assert [authorization for _, authorization in front.store.seen] == [None, None]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data[:-1] + b"x", "does not match sha256:"),
        (lambda data: data[:-1] + b"x" if len(data) > 9999 else data, "does not match sha256:"),
        (lambda data: data * 2 if len(data) > 9999 else data, "the registry sent more than"),
    ],
    ids=["configuration", "layer", "length"],
)
def test_what_a_registry_sends_is_checked(builder, registry, change, words):
    with redirecting_registry(registry.layout, "127.0.0.1", change) as front:
        assert words in Build(builder.api.create_tenant(), **front.request).failure()["message"]


def test_only_granted_private_addresses_are_dialed(builder, registry):
    with redirecting_registry(registry.layout, "127.0.0.2") as front:
        for request in (front.request, {"image": f"{front.store.host}/tiny"}):
            message = Build(builder.api, **request).failure()["message"]
            assert "AIRLOCK_EGRESS_ALLOW_PRIVATE" in message
    assert front.store.seen == []


def test_a_name_is_judged_by_its_address_and_sizes_are_bounded(registry):
    settings = {"AIRLOCK_REGISTRY_MIRRORS": f"http://{registry.host}", "AIRLOCK_BUILD_IMAGE_MIB": 4}
    layout = registry.layout
    registry.push(layout.tag("zeros", layout.image(tar(entry("z", bytes(5 << 20))))), "big/zeros")
    with Server(standin=True, **settings) as server, web_server(None) as private:
        refused = Build(server.api, image=f"localhost:{private.server_port}/tiny").failure()
        assert "AIRLOCK_EGRESS_ALLOW_PRIVATE" in refused["message"] and private.seen == []
        failure = Build(server.api, image="big/zeros").failure()
        assert failure["step"] == 1 and "unpack to more than 4 MiB" in failure["message"]
        assert "no such image" in Build(server.api, image="big/none").failure()["message"]
        server.api.request("POST", "/v1/uploads", body=bytes(5 << 20), expect=413)
        assert upload(server.api, b"").startswith("sha256:e3b0c442")
