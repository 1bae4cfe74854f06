"""Builds in real guests: their network, /run, their start commands, and the browsing recipe."""

import json
import struct
import zlib

import pytest
from builds.build_client import Build, build_example
from builds.build_images import Layout, Registry, busybox, entry, link, tar
from builds.build_sample import CHECK, EXPECTED, FIRST, SECOND, SETTINGS
from harness import Server

pytestmark = [pytest.mark.vm, pytest.mark.timeout(900, func_only=True)]

PAGE = b"""<body style="margin: 0; background: red"><h1>Through the gateway</h1>
<script>document.body.style.background = "rgb(0, 128, 255)"</script>"""


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    with Registry(folder / "storage") as running:
        running.layout = Layout(folder / "layout")
        yield running


@pytest.fixture(scope="module")
def builder(egress_settings, registry):
    with Server(AIRLOCK_REGISTRY_MIRRORS=f"http://{registry.host}", **egress_settings) as running:
        yield running


@pytest.fixture(scope="module")
def layered(registry):
    image = registry.layout.image(busybox(), FIRST, SECOND, **SETTINGS)
    registry.push(registry.layout.tag("layered", image), "library/layered")


def test_steps_keep_to_their_policy_and_the_start_is_in_the_snapshot(builder, internet, layered):
    dockerfile = """
        FROM layered
        USER root
        RUN wget -qO /fetched http://allowed.test/a && ! wget -qO- http://other.test/b
        RUN mv /home/app /home/moved && rm /bin/vi
        USER app
        CMD ["httpd", "-f", "-p", "8000", "-h", "/"]
        HEALTHCHECK CMD wget -qO /tmp/ready http://127.0.0.1:8000/fetched
    """
    policy = {"egress": {"allow": [{"domain": "allowed.test"}]}}
    built = Build(builder.api, dockerfile=dockerfile, network_policy=policy).wait()
    assert [seen.target for seen in internet.requests] == ["/a"]
    with builder.api.create_sandbox(template=built.name) as sandbox:
        assert sandbox.sh(CHECK) == EXPECTED
        script = "cat /tmp/ready; wget -qO- http://127.0.0.1:8000/fetched; ls /home /bin/vi; true"
        assert sandbox.sh(script) == "okok/home:\nmoved\n"


@pytest.mark.full
def test_run_starts_as_the_image_has_it(builder, registry):
    layer = tar(entry("run/db", mode=0o2775, uid=1234), entry("run/old"))
    image = registry.layout.image(busybox(), layer)
    registry.push(registry.layout.tag("with-run", image), "library/with-run")
    dockerfile = """
        FROM with-run
        RUN echo kept >/run/db/note && ln -s db /run/link && rmdir /run/old && touch /run/lock/held
    """
    built = Build(builder.api, dockerfile=dockerfile).wait()
    check = "stat -c '%U %a' /run/db; cat /run/link/note; ls /run /run/lock; stat -fc %T /run"
    assert built.run(check).split() == [
        *("app", "2775", "kept"),
        *("/run:", "airlock", "db", "link", "lock", "/run/lock:", "tmpfs"),
    ]


@pytest.mark.full
def test_an_image_whose_run_does_not_fit_in_memory_still_boots(builder, registry):
    layer = tar(entry("run/large", bytes(64 << 20)), link("run/lock", "/nowhere"))
    image = registry.layout.image(busybox(), layer)
    registry.push(registry.layout.tag("large-run", image), "team/large-run:v1")
    built = Build(builder.api, image="team/large-run:v1").wait()
    assert built.run("ls /run").split() == ["airlock", "lock"]


@pytest.mark.full
def test_a_recipe_starts_its_apps(builder):
    app = {
        "name": "web",
        "command": ["sh", "-c", 'echo "$MODE $(id -un) $PWD" >started; sleep 9999'],
        "user": "user",
        "working_directory": "/home/user",
        "env": {"MODE": "it's $literal"},
        "readiness": {"type": "exec", "command": ["test", "-s", "started"]},
    }
    hopeless = {"name": "b", "command": ["false"], "startup_timeout_secs": 1}
    hopeless["readiness"] = {"type": "exec", "command": ["false"]}

    def build(*apps):
        steps = [{"set_runtime": {"schema_version": 1, "apps": apps}}]
        origin = {"from_template": {"base": "seed"}}
        return Build(builder.api, "apps", recipe={"origin": origin, "steps": steps})

    good = build(app | {"startup_policy": "required"}, hopeless).wait()
    failure = build(hopeless | {"startup_policy": "required"}).failure()
    assert failure["step"] == 4 and "ready" in failure["message"]
    assert good.run("cat ~user/started; pgrep -c sleep") == "it's $literal user /home/user\n1\n"


def first_pixel(png):
    """No filter changes the first pixel of the first row."""
    data, at = b"", 8
    while at < len(png):
        length, kind = struct.unpack_from(">I4s", png, at)
        data += png[at + 8 : at + 8 + length] if kind == b"IDAT" else b""
        at += length + 12
    return tuple(zlib.decompress(data)[1:4])


@pytest.mark.full
def test_the_browser_takes_a_screenshot_through_the_gateway(builder, registry, internet, tmp_path):
    build_example(builder, registry, "browser", "--memory", 2048)
    internet.routes["/page"] = lambda origin: origin.reply(PAGE, 200, {"Content-Type": "text/html"})
    created = builder.cli.json("sandbox", "create", "--template", "browser", "--allow", "site.test")
    screenshot = ("sandbox", "exec", created["id"], "--", "screenshot")
    png = builder.cli(*screenshot, "https://site.test/page", input=b"", timeout=300).stdout
    (tmp_path / "page.png").write_bytes(png)
    assert png[:4] == b"\x89PNG" and first_pixel(png) == (0, 128, 255)
    (seen,) = [seen for seen in internet.requests if seen.target == "/page"]
    assert "HeadlessChrome" in seen.values("user-agent")[0]
    assert (
        "ERR_NAME_NOT_RESOLVED" in builder.cli(*screenshot, "https://other.test", expect=1).stderr
    )
    assert "/page" in json.dumps(builder.cli.json("egress", "log", created["id"]))
