"""The same gateway, from real guests."""

import contextlib
import io
import os
import signal
import uuid
import zipfile
from pathlib import Path

import pytest
from harness import Server
from rig import SERVER_ADDRESS, Secret, gateway_pids, policy
from rig.git import serve_git

pytestmark = pytest.mark.vm
BLOCK = 16 << 20


@pytest.fixture(scope="module")
def vm_server(egress_settings):
    with Server(AIRLOCK_LOG_LEVEL="debug", **egress_settings) as running:
        yield running


@pytest.fixture(scope="module")
def token(vm_server):
    return Secret(vm_server.api)


@pytest.fixture(scope="module")
def box(vm_server, token):
    document = policy("*.test", "api.test:25", credentials=[token.at("api.test", env=["API_KEY"])])
    with vm_server.api.create_sandbox(network_policy=document) as created:
        yield created


def needles_in(file, ranges, needles):
    found = set()
    for start, end in ranges:
        for at in range(start, end, BLOCK):
            with contextlib.suppress(OSError, OverflowError):
                block = os.pread(file.fileno(), min(BLOCK + 99, end - at), at)
                found |= {needle for needle in needles if needle.encode() in block}
    return found


def needles_in_memory(pid, needles):
    mappings = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    ranges = [[int(end, 16) for end in row[0].split("-")] for row in mappings if "w" in row[1]]
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return needles_in(memory, ranges, needles)


def needles_in_file(path, needles):
    ranges, end = [], 0
    with path.open("rb") as file:
        with contextlib.suppress(OSError):  # Past the last data there is only a hole.
            while True:
                start = os.lseek(file.fileno(), end, os.SEEK_DATA)
                ranges.append((start, end := os.lseek(file.fileno(), start, os.SEEK_HOLE)))
        return needles_in(file, ranges, needles)


def vmm_beside(gateway):
    namespace = os.readlink(f"/proc/{gateway}/ns/net")
    for link in Path("/proc").glob("[0-9]*/ns/net"):
        with contextlib.suppress(OSError):
            if str(link.readlink()) == namespace and int(link.parts[2]) != gateway:
                return int(link.parts[2])
    pytest.fail("no VMM shares the gateway's namespace")


def test_the_token_is_used_and_never_seen(vm_server, box, token, internet, tmp_path):
    marker = uuid.uuid4().hex  # comes with the echoed token, to show that the search works

    def demand_token(origin):
        given = origin.headers["Authorization"]
        origin.reply(f"{marker} {given}".encode(), 200 if given == f"Bearer {token.value}" else 401)

    internet.routes["/"] = demand_token
    serve_git(internet, tmp_path, f"Bearer {token.value}")
    output = box.sh("""set -e; cd
        curl -fsS -H "Authorization: Bearer $API_KEY" https://api.test/ | tee from-curl; echo
        python3 -c 'import urllib.request as r; print(r.urlopen("https://api.test/").read().decode())'
        git clone -q https://api.test/repository 2>/dev/null; test -d repository/.git
        curl -sS -o /dev/null -w '%{http_code}\n' https://other.test/; sync
    """)
    assert output.splitlines() == [f"{marker} Bearer {'*' * len(token.value)}"] * 2 + ["401"]

    needles = {marker, token.value[3:35]}
    (gateway,) = gateway_pids(vm_server.data_dir)
    assert needles_in_memory(vmm_beside(gateway), needles) == {marker}
    files = [path for path in vm_server.folder.rglob("*") if path.is_file()]
    assert {"log", "airlock.db"} <= {path.name for path in files}
    assert set().union(*(needles_in_file(path, needles) for path in files)) == {marker}
    log = vm_server.api.request("GET", f"{box.path}/egress-log").body.decode()
    assert token.name in log and token.value[3:35] not in log


def test_killed_gateway(vm_server, box, internet):
    greet = "bash -c 'exec 3<>/dev/tcp/api.test/25; head -1 <&3'"
    assert box.sh(greet) == "220 ready\r\n"
    (kept,) = gateway_pids(vm_server.data_dir)
    with vm_server.api.create_sandbox(network_policy=policy("api.test:25")) as other:
        address = other.sh("getent hosts api.test").split()[0]
        (killed,) = set(gateway_pids(vm_server.data_dir)) - {kept}

        # A stopped gateway stands for the moment before the next one starts.
        os.kill(killed, signal.SIGSTOP)
        before = len(internet.connections)
        for host in (address, SERVER_ADDRESS):
            attempt = other.exec("timeout", "1", "bash", "-c", f"head -1 </dev/tcp/{host}/25")
            assert attempt.stdout == ""
        assert len(internet.connections) == before
        os.kill(killed, signal.SIGKILL)
        assert other.sh(greet.replace("api.test", address)) == box.sh(greet)
        assert kept in gateway_pids(vm_server.data_dir)


def test_cloned_randomness(vm_server):
    """Each clone's first command reads the kernel's generator."""
    draws = set()
    for _ in range(3):
        with vm_server.api.create_sandbox() as clone:
            draws.add(clone.sh("exec od -An -N16 -tx1 /dev/urandom"))
    assert len(draws) == 3


def test_a_restored_guest_without_a_policy_reaches_nothing(vm_server, internet):
    with vm_server.api.create_sandbox() as closed:
        script = f"head -1 </dev/tcp/{SERVER_ADDRESS}/25; getent hosts api.test"
        assert closed.exec("bash", "-c", script).stdout == ""
    log = vm_server.api.get(f"{closed.path}/egress-log")["data"]
    assert SERVER_ADDRESS in [entry.get("address") for entry in log if entry["action"] == "deny"]
    assert internet.connections == internet.lookups == []


def test_run_with_allow_and_secret(vm_server, token, internet):
    options = ("--allow", "api.test", "--secret", f"{token.name}@api.test")
    script = "curl -fsS https://api.test/; curl -sS https://other.test/; curl -s 169.254.0.22"
    done = vm_server.cli("run", *options, "--", "sh", "-c", script)
    assert done.stdout.startswith("ok") and "other.test is denied by rule" in done.stdout
    assert [seen.values("authorization") for seen in internet.requests] == [
        [f"Bearer {token.value}"]
    ]


@pytest.mark.full
def test_package_managers_trust_the_ca(box, internet):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("a-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: a\nVersion: 1\n")
        archive.writestr("a-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    name = "a-1-py3-none-any.whl"
    internet.routes[f"/{name}"] = lambda origin: origin.reply(wheel.getvalue())
    output = box.sh(f"""set -e; cd /tmp
        pip download -q --no-index --no-deps --disable-pip-version-check https://files.test/{name}
        /usr/lib/apt/apt-helper download-file https://files.test/index from-apt >/dev/null
        cat from-apt; ls *.whl
        python3 -c 'from pip._vendor import requests; print(requests.get("https://files.test/").text)'
    """)
    assert output == f"ok{name}\nok\n"
