"""Dockerfiles and recipes: what steps do, and when they come from the cache."""

import base64
import gzip

import pytest
from builds.build_client import Build, build_example, upload
from builds.build_images import entry, tar

DOCKERFILE = r"""
ARG BASE=tiny
FROM ${BASE} AS tools
ARG GREETING=hello
RUN mkdir /out && echo "$GREETING from $ORIGIN" >/out/note && chown app /out/note

FROM tiny AS unused
RUN false

FROM tiny
ENV HOME_DIR=/srv/app \
    # a comment within
    PATH="/srv/app/bin:$PATH"
WORKDIR $HOME_DIR
COPY --from=tools /out/note .
COPY --chown=app:staff --chmod=750 src/*.sh bin/
COPY . all
ADD bundle.tar.gz /unpacked
COPY <<EOF /etc/motd
in $HOME_DIR, not \$HOME
EOF
RUN <<EOF
rm -r /etc/skel /bin/vi
mv /unpacked /moved
ln note twin
mkfifo pipe
touch "$(printf 'n%.0s' $(seq 200))"
sleep 600 &
EOF
WORKDIR data
RUN ["sh", "-c", "pwd >where; ! pidof sleep"]
USER app
EXPOSE 80
"""
CHECK = """
id -un; cat where; cd ..; cat note /etc/motd /moved/inside; tool.sh; echo $(find all -type f | sort)
stat -c '%n %U %a %h %F' note bin/tool.sh pipe all; ls /etc/skel /bin/vi /unpacked 2>/dev/null
ls nnn* | wc -c; echo "[$GREETING]"
"""
EXPECTED = """\
app
/srv/app/data
hi from tiny
in /srv/app, not $HOME
packed
tool ran
all/.dockerignore all/Dockerfile all/bundle.tar.gz all/logs/keep.log all/src/tool.sh
note app 644 2 regular file
bin/tool.sh app 750 1 regular file
pipe root 644 1 fifo
all root 755 4 directory
201
[]
"""


def write_context(folder):
    files = {
        # As a Windows editor saves them.
        "Dockerfile": ("\ufeff" + DOCKERFILE.replace("\n", "\r\n")).encode(),
        ".dockerignore": b"\xef\xbb\xbf**/*.key\r\nlogs\r\n!logs/keep.log\r\n",
        "src/tool.sh": b"#!/bin/sh\necho tool ran\n",
        "src/secret.key": b"",
        "logs/old.log": b"",
        "logs/keep.log": b"",
        "bundle.tar.gz": gzip.compress(tar(entry("inside", b"packed\n"))),
    }
    for name, data in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)


def test_a_dockerfile_from_the_command_line(builder, tmp_path):
    write_context(tmp_path)
    command = ("template", "build", "steps:v1", tmp_path, "--build-arg", "GREETING=hi")
    first = builder.cli(*command)
    assert "[3/15] RUN mkdir /out" in first.stderr
    assert first.stderr.count("Starting a sandbox") == 2
    with builder.api.create_sandbox(template=first.stdout.strip()) as sandbox:
        assert sandbox.sh(CHECK) == EXPECTED

    (tmp_path / "src/tool.sh").touch()
    again = builder.cli(*command)
    assert again.stdout == first.stdout and again.stderr.count("Cached") == 3
    assert builder.cli.json("template", "status", "steps")["state"] == "succeeded"
    assert builder.cli("template", "logs", "steps").stdout in again.stderr


def test_the_cache_follows_what_is_copied_and_stays_with_its_tenant(builder):
    dockerfile = "FROM tiny\nCOPY needs /\nRUN head -c9 /dev/urandom | md5sum >/made\nCOPY . /app"

    def made(api, needs, other, **options):
        context = upload(api, tar(entry("needs", needs), entry("other", other)))
        built = Build(api, dockerfile=dockerfile, context=context, **options).wait()
        result, copied = built.run("cat /made /app/other").splitlines()
        assert copied == other.decode()
        return result

    api, stranger = builder.api, builder.api.create_tenant()
    first = made(api, b"1", b"a")
    assert made(api, b"1", b"b") == first
    fresh = [
        made(api, b"2", b"b"),
        made(stranger, b"1", b"a"),
        made(api, b"1", b"a", no_cache=True),
    ]
    assert len({first, *fresh}) == 4
    theirs = Build(stranger, dockerfile=dockerfile, context=upload(api, tar(entry("needs", b"3"))))
    assert "is not here" in theirs.failure()["message"]
    api.request("GET", theirs.path, expect=404)
    api.request("GET", f"{theirs.path}/logs", expect=404)
    api.request("POST", f"{theirs.path}:cancel", expect=404)


def test_a_failed_build_names_the_step_and_changes_nothing(builder):
    good = Build(builder.api, dockerfile="FROM tiny\nENV VERSION=1").wait()
    context = upload(builder.api, tar(entry("file", b"")))
    for lines, step, words in [
        ("RUN echo broken >&2; exit 7", 3, "exited with status 7: broken"),
        ("COPY missing /", 3, 'there is no "missing" to copy'),
        ("COPY --chown=nobody file /\nENV A=b", 3, 'the image has no user "nobody"'),
        ("USER nobody\nRUN true", 4, 'no user "nobody"'),
        ('ENV A="${NEEDED:?say which}"', 3, "NEEDED: say which"),
    ]:
        text = f"FROM tiny\nENV VERSION=2\n{lines}"
        failure = Build(builder.api, good.name, dockerfile=text, context=context).failure()
        assert failure["step"] == step and words in failure["message"]
        assert failure["instruction"] == f"line {step}: {text.splitlines()[step - 1]}"
    assert good.run("echo $VERSION") == "1\n"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "needs one of"),
        ({"image": "tiny", "dockerfile": "FROM tiny"}, "needs one of"),
        ({"image": "Tiny"}, "lower-case"),
        ({"dockerfile": "FROM tiny\n\nONBUILD RUN true"}, "line 3: the instruction ONBUILD"),
        ({"dockerfile": "FROM tiny\nCOPY a b"}, "needs a build context"),
        ({"image": "tiny", "resources": {"memory_mib": 1}}, "memory_mib"),
        ({"image": "tiny", "publish_tags": ["a b"]}, "tag"),
        ({"image": "tiny", "network_policy": {"egress": {"allow": [{"cidr": "x"}]}}}, "cidr"),
        ({"recipe": {"origin": {"from_template": {"base": "seed"}}, "steps": [{}]}}, "steps[0]"),
    ],
)
def test_a_bad_request_is_refused_at_once(builder, body, words):
    reply = builder.api.request("POST", "/v1/templates/refused/builds", body)
    assert reply.status in (400, 422) and words in reply.error["message"]
    assert builder.api.get("/v1/builds?template=refused")["data"] == []


@pytest.mark.full
def test_a_recipe_builds_on_a_template(builder):
    steps = [
        {"env": {"vars": {"MODE": "it's $literal"}}},
        {"copy": {"inline_bytes_base64": base64.b64encode(b"\0\xff").decode(), "dest": "/opt/a"}},
        {"display_name": "setup", "run": {"command": "id -un >~/who", "user": "user"}},
        {"run": {"command": "python3 -c \"import os; os.setxattr('/opt/a', 'user.k', b'\\0v')\""}},
    ]
    recipe = {"origin": {"from_template": {"base": "seed:latest"}}, "steps": steps}
    recipe["build_config"] = {"memory_bytes": 640 << 20}
    path = "/admin/api/v1/templates/from-seed/builds"
    job = builder.api.request("POST", path, {"recipe": recipe}, expect=202).json["job_id"]
    builder.cli("template", "logs", job, "--follow")
    assert builder.api.get(f"{path}/{job}")["content_hash"].startswith("sha256:")

    child = Build(builder.api, dockerfile="FROM template://from-seed\nENV MORE=$MODE!").wait()
    (variant,) = builder.api.get(f"/v1/templates/{child.name}")["variants"]
    assert variant["resources"]["memory_mib"] == 640
    with builder.api.create_sandbox(template=child.name) as sandbox:
        script = """echo $MORE; cat /home/user/who; od -An -tx1 /opt/a
            python3 -c "import os; print(os.getxattr('/opt/a', 'user.k'))" """
        assert sandbox.sh(script) == "it's $literal!\nuser\n 00 ff\nb'\\x00v'\n"


@pytest.mark.full
@pytest.mark.timeout(900, func_only=True)
def test_the_coding_agent_commits_and_runs_code(builder, registry):
    build_example(builder, registry, "coding-agent")
    script = """echo 'int main(void) { return 0; }' >a.c && cc a.c && ./a.out
        git init -q && git add a.c && git commit -qm First && git log --format=%an
        echo $(id -un) $PWD $(sudo id -un) $(node -p 6*7) $(python -c 'print(1)') $(rg -l main .)
        echo ${PATH%%:*}"""
    done = builder.cli("run", "--template", "coding-agent", "--", "sh", "-ec", script)
    assert done.stdout == "Agent\nuser /workspace root 42 1 ./a.c\n/home/user/.local/bin\n"
