"""Clients that know only what is written down."""

import base64
import json
import re
import subprocess
import uuid
from urllib.request import Request, urlopen

from harness import ROOT, wait_until

ABORTING_STATES = [
    "stopped",
    "paused",
    "suspended",
    "failed",
    "deleting",
    "deleted",
    "canceled",
    "expired",
]


def test_the_curl_walk_in_the_docs(server, tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.S))
    done = subprocess.run(
        ["bash", "-eu", "-c", script],
        env=server.cli.environment | server.env,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr) == ("hello\n1\n2\n3\n4\n5\nsucceeded\n", "")
    assert "process_exited" not in (tmp_path / "first.txt").read_text()


def test_a_client_written_for_space(server):
    """It uses none of our additions, and urlopen raises on any status but 2xx."""

    def call(method, path, body=None):
        headers = {"Authorization": f"Bearer {server.key}", "Accept": "application/json"}
        if method != "GET":
            headers["Idempotency-Key"] = uuid.uuid4().hex
        if body:
            headers["Content-Type"] = "application/json"
        data = json.dumps(body).encode() if body else None
        with urlopen(Request(server.url + path, data, headers, method=method)) as response:
            return json.load(response)

    def poll(path, wanted):
        def has_arrived():
            state = call("GET", path)["state"]
            assert state not in ABORTING_STATES
            return state == wanted

        wait_until(has_arrived, f"{path} to be {wanted}")

    handle = call("POST", "/v1/sandboxes", {"template": "seed:latest", "runtime": "fc"})
    sandbox = f"/v1/sandboxes/{handle['sandbox_id']}"
    poll(f"/v1/operations/{handle['operation_id']}", "succeeded")
    poll(sandbox, "running")
    assert call("GET", f"{sandbox}/processes?limit=1")["data"] == []

    spec = {"command": ["sh", "-c", "printf 'one line\n'"], "timeout": "30s"}
    command = call("POST", f"{sandbox}/commands", spec)
    assert command["session_id"].startswith("proc_") and command["process_id"].startswith("proc_")
    attach = command["attach"]
    assert attach["events_url"] == f"/v1/sessions/{command['session_id']}/events"
    assert re.fullmatch("dpt_[0-9a-f]{64}", attach["token"])

    headers = {"Authorization": f"Bearer {attach['token']}", "Accept": "text/event-stream"}
    with urlopen(Request(server.url + attach["events_url"], headers=headers), timeout=45) as stream:
        events = [json.loads(line[5:]) for line in stream if line.startswith(b"data:")]
    by_type = {event["type"]: event for event in events}
    assert not {"error", "resync_required"} & set(by_type)
    assert base64.b64decode(by_type["stdout"]["data_base64"]) == b"one line\n"
    ending = by_type["process_exited"]
    assert (ending["exit_code"], ending["output_truncated"]) == (0, False)

    poll(f"/v1/operations/{call('DELETE', sandbox)['operation_id']}", "succeeded")
