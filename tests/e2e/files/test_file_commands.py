"""airlock cp and airlock file."""

import json
import os
import random
import signal
import stat
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import Cli, wait_until


def remote(files, name="."):
    return f"{files.sandbox.id}:{files.path(name)}"


def describe(top):
    found = {}
    for path in top.rglob("*"):
        status = path.lstat()
        if path.is_symlink():
            found[path.relative_to(top)] = os.readlink(path)
        else:
            contents = path.is_file() and path.read_bytes()
            found[path.relative_to(top)] = (status.st_mode, status.st_mtime_ns // 10**6, contents)
    return found


def test_a_tree_comes_back_as_it_went(files, cli, tmp_path):
    tree = tmp_path / "tree"
    (tree / "a b/empty").mkdir(parents=True)
    (tree / 'a b/"line\nbreak" 日本').write_bytes(random.Random(1).randbytes(700_000))
    (tree / "nothing").touch()
    (tree / "run.sh").write_text("echo ran")
    (tree / "run.sh").chmod(0o750)
    (tree / "link").symlink_to("a b")
    (tree / "dangling").symlink_to("/no/such")
    os.utime(tree / "a b", (0, 1234567890.5))

    assert cli.json("cp", "-u", "user", tree, remote(files)) == {
        "files": 5,
        "bytes": 700_008,
        "skipped": 0,
    }
    assert files.sh("tree/run.sh; find tree ! -user user") == "ran\n"
    for _ in range(2):
        done = cli("cp", "--progress", remote(files, "tree/."), tmp_path / "back", umask=0o022)
        assert done.stderr.splitlines()[-1].startswith("5 of 5 files, 0.7 of 0.7 MB")
        assert describe(tmp_path / "back") == describe(tree)


def test_where_copies_land(files, cli, tmp_path):
    (tmp_path / "d").mkdir()
    for name in ("f", "a:b", "d/g"):
        (tmp_path / name).write_text(name)
    for *sources, destination in (
        ("f", "renamed"),
        ("f", "new/"),
        ("d", "copy"),
        ("d/", "copy"),
        ("d/.", "new"),
        ("f", "./a:b", "both"),
    ):
        cli("cp", *sources, remote(files, destination), cwd=tmp_path)
    assert files.sh("find * -type f | sort").split() == [
        *("both/a:b", "both/f", "copy/d/g", "copy/g", "new/f", "new/g", "renamed"),
    ]
    out = tmp_path / "out"
    out.mkdir()
    cli("cp", remote(files, "renamed"), remote(files, "new"), out)
    cli("cp", remote(files, "renamed"), out / "other")
    assert sorted(map(str, describe(out))) == ["new", "new/f", "new/g", "other", "renamed"]


def test_what_cannot_be_copied_is_named(files, cli, tmp_path):
    files.sh("mkfifo pipe; touch good \"$(printf 'bad\\377\\033')\"; chmod 6755 good")
    done = cli("cp", remote(files), tmp_path, expect=1)
    assert "skipping pipe" in done.stderr and "not UTF-8" in done.stderr
    assert "\x1b" not in done.stderr
    assert os.listdir(tmp_path) == ["good"]
    assert not (tmp_path / "good").stat().st_mode & (stat.S_ISUID | stat.S_ISGID)


def test_mistakes(files, cli, tmp_path):
    assert "exactly one side" in cli("cp", "a", "b", expect=2).stderr
    assert "No such file" in cli("cp", tmp_path / "none", remote(files), expect=1).stderr
    assert "No such file" in cli("cp", remote(files, "none"), tmp_path, expect=1).stderr
    assert (os.listdir(tmp_path), files.names()) == ([], [])


def test_file_command(files, cli):
    def file(verb, name, *arguments, **options):
        return cli("file", verb, files.sandbox.id, files.path(name), *arguments, **options).stdout

    file("write", "d/f", input=b"\0one")
    file("write", "d/f", "--append", input=b"\xfftwo")
    file("move", "d/f", files.path("d/\x1b[2J"))
    file("update", "d/\x1b[2J", "--mode", "640", "--owner", "user")
    assert file("read", "d/\x1b[2J", input=b"") == b"\0one\xfftwo"
    table = file("list", ".", "--depth", "2")
    assert table.splitlines()[-1].split()[:5] == ["file", "0640", "user", "root", "8"]
    assert "\x1b" not in table
    assert json.loads(file("stat", "d", "--json"))["file_type"] == "directory"
    assert "&signature=v1_" in file("url", "d/f")
    with cli.start("file", "watch", files.sandbox.id, files.folder, "--json") as watch:
        assert json.loads(watch.stdout.readline())["type"] == "attached"
        file("mkdir", "e")
        assert json.loads(watch.stdout.readline())["path"] == files.path("e")
        watch.terminate()
    file("remove", "d", expect=1)
    file("remove", "d", "-r")
    assert files.names() == ["e"]


def entry(path, kind="file", target=None):
    return {"path": path, "file_type": kind, "mode": 0o777, "symlink_target": target}


class MadeUpTree(BaseHTTPRequestHandler):
    """Answers as a server would whose guest lies about /top."""

    def log_message(self, *_):
        pass

    def answer(self, body, missing=0):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + missing))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("stat"):
            self.answer(json.dumps({"entry": entry("/top", "directory")}))
        else:
            events = ({"type": "entry", "entry": listed} for listed in self.server.entries)
            self.answer("".join(f"event: entry\ndata: {json.dumps(e)}\n\n" for e in events))

    def do_GET(self):
        self.answer("from the guest", missing="cut" in self.path or "stall" in self.path)
        if "stall" in self.path:
            self.rfile.read(1)


@pytest.fixture
def liar(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), MadeUpTree) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.cli = Cli(AIRLOCK_URL=f"http://127.0.0.1:{server.server_port}", AIRLOCK_API_KEY="k")
        server.target, server.outside = tmp_path / "target", tmp_path / "outside"
        server.target.mkdir()
        server.outside.mkdir(mode=0o700)
        (server.outside / "victim").write_text("untouched")
        yield server
        server.shutdown()


ESCAPES = {
    "dots": [entry("/top/../../outside/victim")],
    "parent": [entry("/top/..", "directory")],
    "absolute": [entry("/top/OUTSIDE/victim")],
    "elsewhere": [entry("OUTSIDE/victim")],
    "prefix": [entry("/topmost")],
    "through a link": [entry("/top/l", "symlink", "OUTSIDE"), entry("/top/l/victim")],
    "onto a link": [entry("/top/l", "symlink", "OUTSIDE/victim"), entry("/top/l")],
    "directory as link": [entry("/top/l", "symlink", "OUTSIDE"), entry("/top/l", "directory")],
}


@pytest.mark.parametrize("escape", ESCAPES)
def test_a_download_stays_in_its_target(liar, tmp_path, escape):
    entries = json.loads(json.dumps(ESCAPES[escape]).replace("OUTSIDE", str(liar.outside)))

    def outside():
        return {k: v for k, v in describe(tmp_path).items() if k.parts[0] != "target"}

    before = outside()
    # All at once, and then one download for each, so that a link is sure to be there already.
    for number, batch in enumerate([entries, *([one] for one in entries if len(entries) > 1)]):
        liar.entries = batch
        target = liar.target / str(min(number, 1))
        target.mkdir(exist_ok=True)
        done = liar.cli("cp", "sbx:/top", target, expect=None)
        assert outside() == before
    assert done.returncode == (escape != "onto a link")


def test_a_download_that_is_cut_off_or_interrupted_leaves_the_old_file(liar):
    for name in ("cut", "stall"):
        (liar.target / name).write_text("old")
    before = describe(liar.target)
    liar.entries = [entry("/top/cut")]
    liar.cli("cp", "sbx:/top/.", liar.target, expect=1)
    liar.entries = [entry("/top/stall")]
    with liar.cli.start("cp", "sbx:/top/.", liar.target) as copying:
        wait_until(lambda: len(os.listdir(liar.target)) == 3, "the download to begin")
        copying.send_signal(signal.SIGINT)
        assert copying.wait() == 1
    assert describe(liar.target) == before
