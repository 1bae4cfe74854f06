import io
import random

import httpx
import pytest
from e2b import (
    AuthenticationException,
    FileNotFoundException,
    FilesystemEventType,
    FileType,
    InvalidArgumentException,
    NotEnoughSpaceException,
)
from support import ODD_NAMES, newer_only

CONTENT = random.Random(1).randbytes(700_000)


@pytest.mark.parametrize("name", ODD_NAMES)
def test_odd_names(sandbox, folder, name):
    path = f"{folder}/{name}/{name}"
    assert sandbox.files.write(path, name).path == path
    assert sandbox.files.read(path) == name
    assert httpx.get(sandbox.download_url(path)).text == name
    assert sandbox.files.rename(path, f"{path}2").name == f"{name}2"
    assert [entry.name for entry in sandbox.files.list(folder, depth=2)] == [name, f"{name}2"]
    sandbox.files.remove(f"{folder}/{name}")
    assert sandbox.files.list(folder) == []


def test_odd_names_in_one_form(sandbox, folder):
    sandbox.files.write_files([{"path": f"{folder}/{name}", "data": name} for name in ODD_NAMES])
    entries = sandbox.files.list(folder)
    assert {entry.name: sandbox.files.read(entry.path) for entry in entries} == {
        name: name for name in ODD_NAMES
    }


def test_binary_content(sandbox, folder):
    sandbox.files.write(f"{folder}/a", CONTENT)
    sandbox.files.write(f"{folder}/b", io.BytesIO(CONTENT), gzip=True)
    sandbox.files.write(f"{folder}/empty", b"")
    assert sandbox.files.read(f"{folder}/a", format="bytes") == CONTENT
    assert b"".join(sandbox.files.read(f"{folder}/b", format="stream")) == CONTENT
    assert sandbox.files.read(f"{folder}/empty") == ""


def test_owners_modes_and_links(sandbox, folder):
    sandbox.files.write(f"{folder}/theirs", "abc", user="root")
    sandbox.commands.run("ln -s theirs link", cwd=folder)
    info = sandbox.files.get_info(f"{folder}/theirs")
    assert (info.type, info.size, info.owner, info.group) == (FileType.FILE, 3, "root", "root")
    assert (info.mode, info.permissions) == (0o644, "-rw-r--r--")
    assert sandbox.files.get_info(f"{folder}/link").symlink_target == f"{folder}/theirs"
    assert sandbox.files.write("relative", "x").path == "/home/user/relative"


@newer_only
def test_metadata(sandbox, folder):
    assert sandbox.files.write(f"{folder}/a", "x", metadata={"Kind": "b c"}).metadata == {
        "kind": "b c"
    }
    assert sandbox.files.get_info(f"{folder}/a").metadata == {"kind": "b c"}


def test_watching(sandbox, folder):
    watch = sandbox.files.watch_dir(folder, recursive=True)
    sandbox.files.write(f"{folder}/a", "x")
    sandbox.files.remove(f"{folder}/a")
    events = [(event.name, event.type) for event in watch.get_new_events()]
    watch.stop()
    assert events[0] == ("a", FilesystemEventType.CREATE)
    assert events[-1] == ("a", FilesystemEventType.REMOVE)


def test_bad_input_raises_the_usual_exceptions(sandbox, folder):
    files = sandbox.files
    file = files.write(f"{folder}/file", "x").path
    for call in (files.read, files.get_info, files.list, files.watch_dir):
        with pytest.raises(FileNotFoundException):
            call(f"{folder}/missing")
    with pytest.raises(FileNotFoundException):
        files.rename(f"{folder}/missing", f"{folder}/other")
    for call in (
        lambda: files.read(folder),
        lambda: files.write(folder, "x"),
        lambda: files.write(f"{file}/below", "x"),
        lambda: files.write(f"{folder}/{'n' * 300}", "x"),
        lambda: files.list(file),
        lambda: files.make_dir(file),
        lambda: files.remove(""),
    ):
        with pytest.raises(InvalidArgumentException):
            call()
    for call in (files.read, files.get_info):
        with pytest.raises(AuthenticationException):
            call(file, user="stranger")
    assert not files.make_dir(folder)
    assert not files.exists(f"{file}/below")
    files.remove(f"{folder}/missing")


def test_a_full_disk_leaves_the_old_file(sandbox):
    sandbox.files.write("/run/kept", "old")
    sandbox.commands.run("fallocate -l $(df -B1 --output=avail /run | tail -1) /run/f", user="root")
    try:
        with pytest.raises(NotEnoughSpaceException):
            sandbox.files.write("/run/kept", CONTENT * 10)
        assert sandbox.files.read("/run/kept") == "old"
    finally:
        sandbox.files.remove("/run/f")


def test_signed_urls(sandbox, folder):
    path = f"{folder}/page.html"
    upload = sandbox.upload_url(path, use_signature_expiration=600)
    assert httpx.post(upload, files={"file": b"<b>"}).json()[0]["path"] == path
    download = sandbox.download_url(path)
    page = httpx.get(download)
    assert (page.text, page.headers["X-Content-Type-Options"]) == ("<b>", "nosniff")
    assert "sandbox" in page.headers["Content-Security-Policy"]
    assert httpx.get(upload).status_code == 401
    assert httpx.post(download, files={"file": b"other"}).status_code == 401
    assert httpx.get(download.replace("page.html", "other")).status_code == 401
    assert httpx.get(sandbox.download_url(path, use_signature_expiration=-5)).status_code == 401
