"""Sandboxes of the code interpreter's template are clones of one running kernel."""

import json

import pytest

pytestmark = [pytest.mark.vm, pytest.mark.timeout(1800, func_only=True)]

PROBE = """
import multiprocessing, os, random, ssl, sys, tempfile
numpy = sys.modules["numpy"]
[
    os.environ["WHO"],
    random.random(),
    numpy.random.random(),
    ssl.RAND_bytes(8).hex(),
    tempfile.mktemp(),
    multiprocessing.current_process().authkey.hex(),
    os.getpid(),
]
"""


def run(api, sandbox, code, language):
    headers = {"X-Access-Token": sandbox["envdAccessToken"]}
    body = {"code": code, "language": language}
    reply = api.request("POST", "/execute", body, headers=headers, expect=200)
    lines = [json.loads(line) for line in reply.body.splitlines()]
    assert "error" not in [line["type"] for line in lines], lines
    return next(line for line in lines if line["type"] in ("result", "stdout"))


def test_each_clone_has_its_own_environment_and_random_numbers(api):
    seen = []
    for name in ("first", "second"):
        spec = {"templateID": "code-interpreter-v1", "envVars": {"WHO": name}, "timeout": 600}
        sandbox = api.post("/sandboxes", spec, timeout=1800)
        try:
            who, *numbers, pid = run(api, sandbox, PROBE, "python")["json"]
            assert (who, run(api, sandbox, "echo $WHO", "bash")["text"]) == (name, f"{name}\n")
            seen.append((set(numbers), pid))
        finally:
            api.delete(f"/sandboxes/{sandbox['sandboxID']}")
    (first, first_pid), (second, second_pid) = seen
    assert first_pid == second_pid, "the kernel was not in the snapshot"
    assert not first & second
