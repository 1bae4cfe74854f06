"""Server-sent events: resuming, and readers that are slow, stalled or gone."""

import time

import pytest
from harness import wait_until
from native_support import EVENT_ID_BASE, Command, output, until

MEGABYTE = 1_000_000


def has_exited(command):
    return "exit_code" in command.api.get(command.process_path)


@pytest.fixture(scope="module")
def finished(sandbox):
    command = Command(sandbox, "sh", "-c", "echo one; sleep 0.1; echo two >&2; cat", stdin=True)
    return command, command.events()


def test_events_come_in_order_and_the_stream_ends(api, finished):
    command, events = finished
    assert [event.type for event in events] == [
        "attached",
        "process_started",
        "stdout",
        "stderr",
        "process_exited",
        "closed",
    ]
    for event in events:
        assert event.data["type"] == event.type
        assert (event.id is not None) == (event.type in ("stdout", "stderr"))
        api.check(event.data, {"$ref": "#/components/schemas/Event"})
    assert [(event.data["seq"], event.bytes) for event in events[2:4]] == [
        (1, b"one\n"),
        (2, b"two\n"),
    ]
    assert events[4].data == {
        "type": "process_exited",
        "process_id": command.id,
        "exit_code": 0,
        "status": "exited",
        "output_truncated": False,
    }
    assert events[5].data["reason"] == "backend_closed"


def test_a_reconnect_after_the_exit_replays_what_follows_its_id(finished):
    command, events = finished
    assert command.events() == events
    assert command.events(events[2].id) == events[:2] + events[3:]
    assert command.events(events[3].id) == events[:2] + events[4:]


@pytest.mark.parametrize(
    ("cursor", "reason"),
    [
        (7, "cursor_replay_unavailable"),
        (2**63 - 1, "cursor_replay_unavailable"),
        (EVENT_ID_BASE + 999, "cursor_out_of_window"),
    ],
)
def test_an_id_that_was_never_sent_gives_a_full_replay(finished, cursor, reason):
    command, events = finished
    replay = command.events(str(cursor))
    assert replay.pop(2).data == {"type": "resync_required", "reason": reason}
    assert replay == events


@pytest.mark.parametrize("cursor", ["x", "-1", "1.5", str(2**63)])
def test_a_malformed_id_is_refused(finished, cursor):
    reply = finished[0].request(cursor)
    assert (reply.status, reply.json["error"]["code"]) == (400, "invalid_request")


def test_a_token_opens_only_its_own_session_and_never_from_the_url(api, sandbox, finished):
    command, events = finished
    url, token = command.attach["events_url"], command.attach["token"]
    api.request("GET", url, headers=Command(sandbox, "true").headers(), expect=401)
    api.request("GET", "/v1/sandboxes", headers=command.headers(), expect=401)
    for name in ("token", "access_token", "data_plane_token"):
        api.request("GET", f"{url}?{name}={token}", headers=command.headers(), expect=400)
    renewed = api.get(command.session_path)["attach"]["token"]
    assert renewed != token
    for secret in (renewed, api.key):
        api.request("GET", url, headers={"Authorization": f"Bearer {secret}"}, expect=200)


def test_terminals_need_the_websocket(api, sandbox):
    assert Command(sandbox, "sh", pty={"cols": 80, "rows": 24}).request().status == 400
    terminal = api.post(f"{sandbox.path}/terminal-sessions")
    assert terminal["attach"]["events_url"] is None
    api.request("GET", f"/v1/sessions/{terminal['id']}/events", expect=400)


def test_dropping_the_connection_after_each_event_loses_and_repeats_nothing(sandbox):
    command = Command(sandbox, "sh", "-c", "for i in 1 2 3 4; do seq 20000; echo $i >&2; done")
    seen, cursor = [], None
    while not seen or seen[-1].type != "process_exited":
        with command.stream(cursor) as events:
            seen.append(next(e for e in events if e.id or e.type == "process_exited"))
        cursor = seen[-1].id
    assert output(seen) == "".join(f"{n}\n" for n in range(1, 20001)).encode() * 4
    assert output(seen, "stderr") == b"1\n2\n3\n4\n"
    assert [event.data["seq"] for event in seen[:-1]] == list(range(1, len(seen)))


def test_a_lone_slow_reader_loses_nothing(sandbox):
    size = 24 * MEGABYTE
    command = Command(sandbox, "head", "-c", str(size), "/dev/zero")
    with command.stream() as events:
        time.sleep(1.5)
        assert not has_exited(command)
        seen = list(events)
    assert (len(output(seen)), output(seen).count(0)) == (size, size)
    assert seen[-2].data["output_truncated"] is False


def test_a_stalled_reader_holds_up_nobody_and_is_told_what_it_missed(sandbox):
    size = 24 * MEGABYTE
    command = Command(sandbox, "head", "-c", str(size), "/dev/zero")
    with command.stream() as stalled:
        assert sandbox.sh("echo responsive") == "responsive\n"
        with command.stream() as quick:
            ending = [event for event in quick if event.id][-1]
        assert int(ending.id) == EVENT_ID_BASE + size
        late = list(stalled)
    gaps = [event.data["reason"] for event in late if event.type == "resync_required"]
    assert gaps == ["cursor_out_of_window"]
    assert late[-2].data["output_truncated"] is True
    ids = [int(event.id) for event in late if event.id]
    assert ids == sorted(set(ids))


def test_a_stalled_reader_costs_bounded_memory(api, sandbox):
    command = Command(sandbox, "cat", "/dev/zero")
    with command.stream():
        pid = api.get(command.process_path)["pid"]
        written = [None]

        def has_stopped_writing():
            written.append(sandbox.sh(f"sleep 0.3; grep wchar /proc/{pid}/io"))
            return written[-1] == written[-2]

        wait_until(has_stopped_writing, "back-pressure to reach the program")
        assert int(written[-1].split()[1]) < 32 * MEGABYTE
        api.post(f"{command.process_path}:kill")


def test_a_process_outlives_a_reader_that_vanished(sandbox):
    command = Command(sandbox, "sh", "-c", "sleep 0.3; echo done")
    with command.stream() as events:
        until(events, "process_started")
    wait_until(lambda: has_exited(command), "the process to finish")
    assert output(command.events()) == b"done\n"


def test_a_stream_ends_when_its_sandbox_does(fresh_sandbox):
    with Command(fresh_sandbox, "sleep", "600").stream() as events:
        until(events, "process_started")
        fresh_sandbox.delete()
        error, closed = events
    assert (error.data["code"], error.data["retryable"]) == ("backend_stream_error", False)
    assert closed.data["reason"] == "error"
