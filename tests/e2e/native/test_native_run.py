"""airlock run and airlock sandbox exec."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import Cli, seed_data_dir, wait_until
from native_support import FlakyProxy


@pytest.fixture
def tenant(api):
    """A client whose list holds only this test's sandboxes, with a CLI to match."""
    client = api.create_tenant()
    client.cli = Cli(AIRLOCK_URL=client.url, AIRLOCK_API_KEY=client.key)
    return client


def sandboxes(tenant):
    return tenant.get("/v1/sandboxes")["data"]


@contextlib.contextmanager
def started(cli, *arguments, script, **options):
    """Yields the CLI's process once the script has printed its first line."""
    with cli.start(*arguments, "--", "sh", "-c", script, **options) as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            yield process
        finally:
            process.kill()


def test_run_passes_on_output_and_the_exit_code_and_deletes(tenant):
    done = tenant.cli("run", "--", "sh", "-c", "id -u; uname -r; echo e >&2; exit 3", expect=3)
    user, kernel = done.stdout.split()
    assert (user, done.stderr) == ("0", "e\n") and kernel[0].isdigit()
    assert sandboxes(tenant) == []


@pytest.mark.vm
def test_run_has_a_kernel_of_its_own(cli):
    assert cli("run", "uname", "-r").stdout.strip() != os.uname().release


def test_twenty_megabytes_come_back_identical(cli):
    data = random.Random(1).randbytes(20_000_000)
    identical = cli("run", "--", "cat", input=data).stdout == data
    assert identical


def test_run_survives_dropped_connections(api, tenant):
    data = random.Random(2).randbytes(4_000_000)
    with contextlib.closing(FlakyProxy(api.address, every=2_500_000)) as proxy:
        echoed = tenant.cli("run", "cat", input=data, env={"AIRLOCK_URL": proxy.url}).stdout
        assert proxy.cuts >= 3
    identical = echoed == data
    assert identical


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["no-such-program"], 127, "no-such-program"),
        (["/etc/passwd"], 126, "/etc/passwd"),
        (["--cwd", "/nowhere", "true"], 125, "/nowhere"),
        (["--timeout", "0.2s", "sleep", "60"], 124, "timed out"),
        (["sh", "-c", "kill -9 $$"], 137, ""),
    ],
)
def test_exit_codes_tell_failures_apart(cli, sandbox, arguments, code, cause):
    assert cause in cli("sandbox", "exec", sandbox.id, *arguments, expect=code).stderr


def test_options_after_the_program_are_the_programs(cli, sandbox):
    done = cli(
        "sandbox", "exec", "-u", "user", sandbox.id, "printf", "%s,", "--help", "", "--", "é"
    )
    assert done.stdout == "--help,,--,é,"


def test_input_may_be_a_file_closed_or_unread(cli, sandbox, tmp_path):
    run = ("sandbox", "exec", sandbox.id)
    (tmp_path / "in").write_text("from a file")
    with (tmp_path / "in").open() as file, cli.start(*run, "cat", stdin=file) as process:
        assert process.communicate() == (b"from a file", b"")
    with cli.start(*run, "cat", stdin=None, preexec_fn=lambda: os.close(0)) as process:
        assert process.communicate() == (b"", b"")
    script = "head -c 1 >/dev/null; exec <&-; sleep 0.2; echo done"
    with (
        open("/dev/zero") as endless,
        cli.start(*run, "sh", "-c", script, stdin=endless) as process,
    ):
        assert (process.communicate(), process.returncode) == ((b"done\n", b""), 0)


@pytest.mark.parametrize("name", ["INT", "TERM", "USR1"])
def test_signals_reach_the_program_even_behind_stuck_input(cli, sandbox, name):
    script = f"trap 'echo caught; exit 9' {name}; echo ready; while :; do sleep 0.1; done"
    with (
        open("/dev/zero") as endless,
        started(cli, "sandbox", "exec", sandbox.id, script=script, stdin=endless) as process,
    ):
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert (process.stdout.read(), process.wait()) == (b"caught\n", 9)


def test_a_closed_output_ends_the_program(api, cli, sandbox):
    with started(cli, "sandbox", "exec", sandbox.id, script="trap '' PIPE; yes") as process:
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")
    wait_until(lambda: not api.get(f"{sandbox.path}/processes")["data"], "yes to be killed")


@pytest.mark.full
def test_a_signal_ends_a_run_whose_output_nobody_reads(cli):
    with started(cli, "run", script="echo ready; yes") as process:
        wait_until(lambda: "pipe_write" in threads_waiting_in(process.pid), "the pipe to fill")
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM


def threads_waiting_in(pid):
    with contextlib.suppress(OSError):
        return " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/wchan"))
    return ""


def test_the_sandbox_goes_when_its_client_is_killed(tenant):
    with started(tenant.cli, "run", script="echo ready; sleep 600"):
        assert len(sandboxes(tenant)) == 1
    wait_until(lambda: not sandboxes(tenant), "the lease to end")


def test_run_fails_when_its_sandbox_is_deleted(tenant):
    with started(tenant.cli, "run", script="echo ready; sleep 600") as process:
        tenant.delete(f"/v1/sandboxes/{sandboxes(tenant)[0]['id']}")
        assert process.wait() == 125
        assert b"delet" in process.stderr.read()


@pytest.mark.vm
def test_run_goes_on_across_a_crash_of_control(start_server):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    server = start_server("--listen", address)
    supervisor = server.process.pid
    children = Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split()
    control = next(pid for pid in children if "control" in Path(f"/proc/{pid}/cmdline").read_text())

    data = random.Random(3).randbytes(3_000_000)
    with tempfile.TemporaryFile() as source:
        source.write(data)
        source.seek(0)
        with server.cli.start("run", "cat", stdin=source) as process:
            echoed = process.stdout.read(500_000)
            os.kill(int(control), signal.SIGKILL)
            identical = echoed + process.stdout.read() == data
            assert (process.wait(), process.stderr.read()) == (0, b"")
    assert identical


def processes_using(data_dir):
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"AIRLOCK_DATA_DIR={data_dir}\0".encode() in environment.read_bytes():
                found.append(environment.parent.name)
    return found


@pytest.mark.vm
def test_runs_without_a_server_share_one_that_stops_after_the_last(server, tmp_path):
    data_dir = tmp_path / "data"
    seed_data_dir(data_dir)
    cli = Cli(AIRLOCK_DATA_DIR=data_dir)
    runs = [cli.start("run", "sh", "-c", "echo ready; cat") for _ in range(2)]
    assert [run.stdout.readline() for run in runs] == [b"ready\n"] * 2
    assert len(cli.json("sandbox", "list")) == 2
    for run in runs:
        assert (run.communicate(b"alive")[0], run.returncode) == (b"alive", 0)
    assert processes_using(data_dir) == []

    with started(cli, "run", script="echo ready; sleep 600", stdin=subprocess.DEVNULL):
        assert processes_using(data_dir)
    wait_until(lambda: not processes_using(data_dir), "the server to stop")


def test_a_server_that_cannot_start_says_why(tmp_path):
    cli = Cli(AIRLOCK_DATA_DIR=tmp_path, AIRLOCK_DRIVER="abacus")
    assert "abacus" in cli("run", "true", expect=125).stderr
    assert processes_using(tmp_path) == []
