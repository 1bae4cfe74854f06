"""The WebSocket of a session."""

import base64
import json

import pytest
from harness import Event
from native_support import EVENT_ID_BASE, Command, output, until
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect


class Attached:
    def __init__(self, api, attach, transport="header", after=None):
        headers = {"Last-Event-ID": str(after)} if after else {}
        if transport == "header":
            headers["Authorization"] = f"Bearer {attach['token']}"
        self.socket = connect(
            api.url.replace("http", "ws") + attach["url"],
            additional_headers=headers,
            subprotocols=["other", attach["token"]] if transport == "subprotocol" else None,
            open_timeout=60,
        ).__enter__()
        self.events = (self._event(json.loads(text)) for text in self.socket)
        if transport == "frame":
            self.send("attach", token=attach["token"])

    @staticmethod
    def _event(frame):
        return Event(frame["type"], frame.get("id"), frame)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind} | fields))

    def type(self, data, **fields):
        self.send("input", data_base64=base64.b64encode(data).decode(), **({"seq": 1} | fields))

    def expect(self, kind):
        return until(self.events, kind)[-1].data


@pytest.mark.parametrize("transport", ["header", "subprotocol", "frame"])
def test_input_reaches_the_program(api, sandbox, transport):
    with Attached(api, Command(sandbox, "cat", stdin=True).attach, transport) as attached:
        attached.type(bytes(range(256)), seq=4)
        attached.send("heartbeat", seq=5)
        attached.send("close_stdin", seq=6)
        events = list(attached.events)
    assert output(events) == bytes(range(256))
    answers = [(event.type, event.data["seq"]) for event in events if "accepted" in event.type]
    assert answers == [("input_accepted", 4), ("control_accepted", 5), ("control_accepted", 6)]
    assert [events[0].type, events[-2].type] == ["attached", "process_exited"]
    assert attached.socket.close_code == 1000


def test_a_wrong_token_starts_nothing(api, sandbox):
    command = Command(sandbox, "true")
    wrong = command.attach | {"token": "dpt_" + "0" * 64}
    with pytest.raises(InvalidStatus, match="401"):
        Attached(api, wrong)
    with Attached(api, wrong, "frame") as attached:
        assert attached.expect("error")["code"] == "unauthorized"
    with Attached(api, wrong, "none") as attached:
        attached.type(b"no token")
        assert attached.expect("error")["code"] == "unauthorized"
    assert api.request("GET", command.attach["url"]).status == 400
    assert api.get(command.session_path)["state"] == "pending"


def test_only_the_frame_that_brings_the_token_is_limited_to_4_kib(api, sandbox):
    command = Command(sandbox, "cat", stdin=True)
    frame = json.dumps({"type": "attach", "token": command.attach["token"]})
    with Attached(api, command.attach, "none") as attached:
        attached.socket.send(frame.ljust(4097))
        with pytest.raises(ConnectionClosedError, match="1009"):
            next(attached.events)
    assert api.get(command.session_path)["state"] == "pending"

    with Attached(api, command.attach, "none") as attached:
        attached.socket.send(frame.ljust(4096))
        attached.type(bytes(20000))
        attached.send("close_stdin", seq=2)
        assert output(attached.events) == bytes(20000)


def test_a_bad_frame_is_answered_and_the_socket_goes_on(api, sandbox):
    with Attached(api, Command(sandbox, "sleep", "600").attach) as attached:
        for message, cause in [
            (b"binary", "binary"),
            ("{", "invalid JSON"),
            ("[]", "unknown frame"),
            ('{"type": "dance"}', "dance"),
            ('{"type": "input", "data_base64": "*"}', "base64"),
            ('{"type": "input", "data_base64": "AA=="}', "standard input"),
            ('{"type": "signal", "signal": 0}', "signal"),
            ('{"type": "resize", "cols": 1, "rows": 1}', "terminal"),
        ]:
            attached.socket.send(message)
            assert cause in attached.expect("error")["message"]
        attached.send("signal", seq=9, signal=2)
        assert attached.expect("control_accepted")["seq"] == 9
        assert attached.expect("process_exited")["exit_code"] == 130


def test_there_is_one_writer_and_a_resume_replaces_it(api, sandbox):
    command = Command(sandbox, "cat", stdin=True)
    with Attached(api, command.attach) as first:
        first.type(b"abc", offset=0)
        cursor = first.expect("stdout")["id"]
        assert cursor == EVENT_ID_BASE + 3
        with pytest.raises(InvalidStatus, match="409") as refusal:
            Attached(api, command.attach)
        assert json.loads(refusal.value.response.body)["error"]["retryable"]

        with Attached(api, command.attach, after=cursor) as second:
            assert output(first.events) == b""
            second.type(b"abc", offset=0)
            second.type(b"bcde", offset=1)
            assert output(until(second.events, "stdout")) == b"de"
            second.send("close")
            assert second.expect("closed")["reason"] == "client_closed"

    with Attached(api, command.attach) as third:
        third.type(b"too far", offset=6)
        assert third.expect("error")["details"] == [{"key": "field", "value": "offset"}]
        third.type(b"ef", offset=4)
        third.send("close_stdin", seq=2)
        third.expect("process_exited")
    assert output(command.events()) == b"abcdef"


def test_a_terminal_has_its_size_and_is_resized(api, sandbox):
    session = api.post(f"{sandbox.path}/terminal-sessions", {"size": {"cols": 91, "rows": 37}})
    assert (session["id"][:5], session["scopes"]) == ("term_", ["terminal:connect"])
    with Attached(api, session["attach"]) as attached:
        attached.type(b"stty size\n")
        shown = b""
        while b"37 91" not in shown:
            shown += output(until(attached.events, "stdout"))
        attached.send("resize", cols=50, rows=20)
        attached.type(b"stty size; exit 7\n")
        events = list(attached.events)
    assert b"20 50" in output(events)
    assert events[-2].data["exit_code"] == 7


def test_revoking_closes_the_socket(api, sandbox):
    command = Command(sandbox, "sleep", "600", stdin=True)
    with Attached(api, command.attach) as attached:
        attached.type(bytes(500_000))  # More than its pipe holds, so the write is stuck.
        api.delete(command.session_path)
        assert attached.expect("closed")["reason"] == "revoked"
