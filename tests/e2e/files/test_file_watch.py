"""File-watch sessions, and change tracking."""

import contextlib
import itertools

import pytest
from harness import read_events


class Watch:
    def __init__(self, files, **fields):
        self.files = files
        route = f"{files.sandbox.path}/file-watch-sessions"
        self.session = files.api.post(route, {"path": files.folder} | fields)

    @contextlib.contextmanager
    def attach(self, **headers):
        attach = self.session["attach"]
        headers["Authorization"] = f"Bearer {attach['token']}"
        with self.files.api.open("GET", attach["events_url"], headers=headers) as response:
            self.events = read_events(response)
            assert next(self.events).type == "attached"
            yield self

    def changes(self):
        """All that has happened so far."""
        self.files.call("symlink", "mark", target="mark")
        seen = (
            (event.data["kind"], event.data["path"].removeprefix(f"{self.files.folder}/"))
            for event in self.events
        )
        return list(itertools.takewhile(lambda change: change[1] != "mark", seen))


def test_each_kind_of_change(files):
    with Watch(files).attach() as watch:
        files.sh("echo >f; chmod 600 f; mv f g; rm g; mkdir d; touch d/unseen")
        assert watch.changes() == [
            ("created", "f"),
            ("modified", "f"),
            ("chmod", "f"),
            ("renamed", "f"),
            ("created", "g"),
            ("removed", "g"),
            ("created", "d"),
        ]


def test_an_upload_shows_under_its_own_name(files):
    with Watch(files).attach() as watch:
        files.put("f", b"new")
        assert watch.changes() == [("created", "f"), ("chmod", "f"), ("modified", "f")]
        files.put("f", b"again")
        assert watch.changes() == [("modified", "f")]


def test_a_recursive_watch_follows_directories_as_they_come_and_go(files):
    files.sh("mkdir -p old/inner")
    with Watch(files, recursive=True).attach() as watch:
        files.sh("mkdir -p a/b/c; echo >a/b/c/f; mv old new")
        assert {("created", "a/b/c/f"), ("modified", "a/b/c/f")} <= set(watch.changes())
        files.sh(f"mkdir new/inner/d; mv a {files.folder}-away; rm {files.folder}-away/b/c/f")
        changes = watch.changes()
        assert changes[:2] == [("created", "new/inner/d"), ("renamed", "a")]
        assert len(changes) == 2


def test_resuming_says_that_changes_were_missed_and_revoking_closes(files):
    files.call("mkdir", "d")
    watch = Watch(files, recursive=True)
    with watch.attach():
        files.call("mkdir", "d/first")
        last = next(watch.events).id
    with watch.attach(**{"Last-Event-ID": last}):
        files.call("mkdir", "d/second")
        resync, change = itertools.islice(watch.events, 2)
        assert resync.data["reason"] == "cursor_replay_unavailable"
        assert (change.data["path"], int(change.id)) == (files.path("d/second"), int(last) + 2)
        files.api.delete(f"{files.sandbox.path}/sessions/{watch.session['id']}")
        assert [event.data.get("reason") for event in watch.events][-1] == "revoked"


def test_only_a_directory_can_be_watched(files):
    for path, status in (("/missing", 404), ("/etc/passwd", 400)):
        url = Watch(files, path=path).session["attach"]["events_url"]
        files.api.request("GET", url, expect=status)


@pytest.fixture
def tracked(files):
    yield files
    assert files.call("changes_disable").json["monitoring_enabled"] is False


def modified(files, **fields):
    reply = files.call("modified", **fields).json
    return reply | {"paths": sorted(change["path"] for change in reply["files"])}


def test_tracking_lists_the_files_that_changed_and_still_exist(tracked):
    tracked.sh("touch before edited")
    assert modified(tracked)["monitoring_enabled"] is False
    began = tracked.call("changes_enable", roots=[tracked.folder]).json["observed_since"]
    tracked.sh("echo >edited; mkdir -p d/e __pycache__; touch d/e/f gone __pycache__/x; rm gone")
    tracked.sh("mv d moved")
    reply = modified(tracked, since=began)
    assert (reply["paths"], reply["overflowed"]) == (["edited", "moved/e/f"], False)
    assert (reply["files"][0]["root"], reply["files"][0]["kinds"]) == (tracked.folder, ["modified"])
    assert modified(tracked, since="2020-01-01T02:00:00.5+02:00")["overflowed"] is True

    cursor = modified(tracked)["cursor"]
    while (later := modified(tracked)["cursor"]) == cursor:
        pass
    tracked.put("next", b"")
    assert modified(tracked, cursor=later)["paths"] == ["next"]


def test_tracking_globs(tracked):
    globs = {"include_globs": ["**/*.py", "top/*"], "exclude_globs": ["**/skip/**/[ab].py"]}
    tracked.call("changes_enable", roots=[tracked.folder], use_default_excludes=False, **globs)
    kept = [".venv/v.py", "a.py", "top/t", "x/skip/c.py", "x/y/a.py"]
    for name in [*kept, "a.pyc", "top/deep/t", "skip/a.py", "x/skip/skip/y/b.py"]:
        tracked.put(name, b"", parents="true")
    assert modified(tracked)["paths"] == kept


def test_tracking_refuses_what_it_cannot_do(files):
    files.call("changes_enable", roots=[files.folder, "/missing"], expect=404)
    files.call("changes_enable", include_globs=["*.{c,h}"], expect=400)
    files.call("modified", since="yesterday", expect=400)
    files.call("modified", window_seconds=1, cursor="1", expect=400)
    assert modified(files)["monitoring_enabled"] is False
